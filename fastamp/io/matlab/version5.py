"""The numeric variables of a MAT file of version 5 to 7.

SciPy cannot list a file that holds an object, loads a struct only as a whole, and can crash on a
corrupt tag. This reader skips every element that is not a struct or a numeric array.
"""

import io
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from fastamp.io.matlab.elements import ElementStream
from fastamp.io.validation import Shape
from fastamp.io.variables import Variable

_HEADER_SIZE = 128
_ARRAY_TYPE = 14
_STRUCT_CLASS, _SPARSE_CLASS, _DENSE_CLASSES = 2, 5, range(6, 16)
_CLASS_MASK, _LOGICAL_FLAG, _COMPLEX_FLAG = 0xFF, 0x200, 0x800


def list_variables(file: BinaryIO) -> dict[str, Variable]:
    file.seek(_HEADER_SIZE - 2)
    byte_order = "<" if file.read(2) == b"IM" else ">"
    variables: dict[str, Variable] = {}
    offset, file_size = _HEADER_SIZE, file.seek(0, io.SEEK_END)
    while offset < file_size:
        stream = ElementStream(file, offset, byte_order)
        variables.update(_walk_array(stream, _read_array_size(stream)))
        offset = stream.next_offset
    return variables


def _read_array_size(stream: ElementStream) -> int:
    data_type, byte_count = stream.read_tag()
    if data_type != _ARRAY_TYPE:
        raise ValueError(f"data type {data_type} where an array is expected")
    return byte_count


def _walk_array(
    stream: ElementStream, byte_count: int, field_path: str | None = None
) -> Iterator[tuple[str, Variable]]:
    """Yield the array at the stream's position if it is numeric, or the fields of a struct."""
    if byte_count == 0:
        return
    flags = int(stream.read_array()[0])
    array_class = flags & _CLASS_MASK
    if array_class not in (_STRUCT_CLASS, _SPARSE_CLASS, *_DENSE_CLASSES):
        return
    shape = tuple(stream.read_array().tolist())
    stored_name = _decode_name(stream.read_array())
    name = field_path or stored_name
    if not name:  # MATLAB's internal data for objects and function handles
        return
    if array_class != _STRUCT_CLASS:
        load = partial(_load_array, stream, stream.position, flags, shape)
        yield name, Variable(shape, byte_count * (2 if array_class == _SPARSE_CLASS else 1), load)
    elif math.prod(shape) == 1:
        name_length, names = int(stream.read_array()[0]), stream.read_array()
        for start in range(0, len(names), name_length or 1):
            field_size = _read_array_size(stream)
            field_end = stream.position + field_size
            field_name = _decode_name(names[start : start + name_length])
            yield from _walk_array(stream, field_size, f"{name}.{field_name}")
            stream.skip_to(field_end)


def _decode_name(characters: np.ndarray) -> str:
    return characters.tobytes().partition(b"\0")[0].decode("latin-1")


def _load_array(source: ElementStream, position: int, flags: int, shape: Shape) -> Any:
    stream = ElementStream(source.file, source.offset, source.byte_order)
    stream.skip_to(position)
    if flags & _CLASS_MASK == _SPARSE_CLASS:
        matrix = _read_sparse(stream, flags, shape)
    else:
        matrix = _read_values(stream, flags).reshape(shape, order="F")
    stream.verify_checksum()
    return matrix


def _read_sparse(stream: ElementStream, flags: int, shape: Shape) -> Any:
    from scipy import sparse

    row_indices, column_starts = stream.read_array(), stream.read_array()[: shape[1] + 1]
    entry_count = column_starts[-1]
    if flags & _LOGICAL_FLAG:  # MATLAB tags these as float64 but stores one byte for each
        data = stream.read_element()[1]
        values = (data.view(float) if len(data) == 8 * entry_count else data) != 0
    else:
        values = _read_values(stream, flags)
    return sparse.csc_array(
        (values[:entry_count], row_indices[:entry_count], column_starts), shape=shape
    )


def _read_values(stream: ElementStream, flags: int) -> np.ndarray:
    values = stream.read_array()
    return values + 1j * stream.read_array() if flags & _COMPLEX_FLAG else values
