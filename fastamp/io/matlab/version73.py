"""MAT files of version 7.3, which are HDF5 files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastamp.io.errors import ContentError
from fastamp.io.validation import Shape
from fastamp.io.variables import Variable

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MATLAB_HEADER_SIZE = 512
_NUMERIC_CLASSES = {"double", "single", "logical"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def is_hdf5(file: BinaryIO) -> bool:
    prefix = file.read(_MATLAB_HEADER_SIZE + len(_SIGNATURE))
    return prefix.startswith(_SIGNATURE) or prefix[_MATLAB_HEADER_SIZE:] == _SIGNATURE


def list_variables(path: Path) -> dict[str, Variable]:
    try:
        import h5py
    except ImportError:
        raise ContentError(
            "reading a MAT 7.3 file requires h5py; run 'pip install h5py', "
            "or save the file in MATLAB with -v7"
        ) from None
    with h5py.File(path, "r") as file:
        return dict(_walk_group(path, file))


def _walk_group(path: Path, group: Any, prefix: str = "") -> Iterator[tuple[str, Variable]]:
    """Yield the numeric arrays of the root group or of a struct."""
    for key, node in group.items():
        if node is None or "MATLAB_empty" in node.attrs:  # None is a dangling link
            continue
        matlab_class = np.bytes_(node.attrs.get("MATLAB_class", "double")).decode()
        is_dataset = hasattr(node, "dtype")
        if "MATLAB_sparse" in node.attrs:
            shape: Shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            byte_count = 2 * sum(dataset.nbytes for dataset in node.values())
            load = partial(_load_sparse, path, node.name, shape)
            yield prefix + key, Variable(shape, byte_count, load)
        elif matlab_class == "struct" and not is_dataset:
            yield from _walk_group(path, node, f"{prefix}{key}.")
        # The fields of a struct array are datasets of references, without a class.
        elif matlab_class in _NUMERIC_CLASSES and is_dataset and not node.dtype.hasobject:
            load = partial(_load_dense, path, node.name)
            yield prefix + key, Variable(node.shape[::-1], node.nbytes, load)


def _load_dense(path: Path, node_name: str) -> np.ndarray:
    import h5py

    with h5py.File(path, "r") as file:
        return _read_dataset(file[node_name]).T  # MATLAB's order is column-major


def _load_sparse(path: Path, node_name: str, shape: Shape) -> Any:
    import h5py
    from scipy import sparse

    with h5py.File(path, "r") as file:
        group = file[node_name]
        if "data" not in group:  # no entry is stored
            return sparse.csc_array(shape)
        arrays = tuple(_read_dataset(group[key]) for key in ("data", "ir", "jc"))
    return sparse.csc_array(arrays, shape=shape)


def _read_dataset(dataset: Any) -> np.ndarray:
    values = dataset[()]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values
