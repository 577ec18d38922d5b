"""NumPy's .npy and .npz files, validated by their headers before any data is read."""

import math
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from fastamp.io.errors import ContentError
from fastamp.io.options import ReadOptions
from fastamp.io.validation import Shape, convert_to_csr, format_shape, require_matrix
from fastamp.io.variables import Variable, load_variable
from fastamp.utils.memory import require_memory


class _Header(NamedTuple):
    shape: Shape
    dtype: np.dtype

    @property
    def byte_count(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biufc"


def read_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        header = _read_header(file, path.stat().st_size)
    if not header.is_numeric:
        content = "pickled objects" if header.dtype.hasobject else f"values of type {header.dtype}"
        raise ContentError(
            f"found {content} where numbers are expected; save a plain numeric array"
        )
    require_matrix(header.shape)
    return np.load(path, mmap_mode="r", allow_pickle=False)


def read_npz(path: Path, options: ReadOptions) -> Any:
    headers = {}
    with ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    headers[member.filename[:-4]] = _read_header(file, member.file_size)

    if options.variable is None and {"format", "shape", "data"} <= headers.keys():
        from scipy import sparse

        byte_count = sum(header.byte_count for header in headers.values())
        hint = "use a machine with more memory"
        require_memory(2 * byte_count, "reading this sparse matrix", hint)
        return convert_to_csr(sparse.load_npz(path))

    with np.load(path, allow_pickle=False) as arrays:
        variables = {
            name: Variable(header.shape, header.byte_count, partial(arrays.get, name))
            for name, header in headers.items()
            if header.is_numeric
        }
        return load_variable(variables, options.variable, options.symmetric)


def _read_header(file: IO[bytes], file_size: int) -> _Header:
    major_version, _ = npy.read_magic(file)
    read_array_header = (
        npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
    )
    shape, _, dtype = read_array_header(file)
    header, data_size = _Header(shape, dtype), file_size - file.tell()
    if header.byte_count > data_size and not dtype.hasobject:
        raise ContentError(
            f"the header declares a {format_shape(shape)} array of {header.byte_count:,} bytes and "
            f"the file contains {data_size:,}; copy or save it again"
        )
    return header
