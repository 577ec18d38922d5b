"""Conversion of a user's table to a layout that the kernels read, and errors that name an entry."""

import numbers
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np
from scipy import sparse

from fastamp.backends.base import TableStatistics
from fastamp.utils.memory import require_memory
from fastamp.utils.types import Floats
from fastamp_kernels.sparse_structure import DUPLICATE, MALFORMED, inspect_structure

from .labels import is_frame

# Each holds every value of those before it.
_NESTED_DTYPES = (np.int8, np.int16, np.float32, np.float64)
_REAL_TYPES = (numbers.Real, Decimal, np.bool_)


def convert_entries(matrix: Any) -> Any:
    """Return a contiguous array, or a CSR or CSC array without duplicates. NaN is missing."""
    if sparse.issparse(matrix):
        return _convert_sparse(matrix)
    if is_frame(matrix):
        return _convert_frame(matrix)
    array = np.asarray(matrix)
    if array.dtype.kind in "SU" and not isinstance(matrix, np.ndarray):
        array = np.array(matrix, object)  # one string has turned the numbers into strings
    check_table_shape(array.shape)
    mask = np.ma.getmask(matrix) if np.ma.is_masked(matrix) else None
    if array.dtype.kind == "c":  # report an entry with an imaginary part, if there is one
        row, column = np.unravel_index(np.argmax(array.imag != 0), array.shape)
        position = _describe_position(int(row), int(column), None, None)
        raise _make_type_error(position, array[row, column], array.dtype)
    if array.dtype.kind not in "biuf":
        return _stack_columns(array.shape, lambda: _generate_array_columns(array, mask))
    dtype = _get_storage_dtype(array.dtype)
    if mask is None and array.flags.forc and dtype == array.dtype:
        return array
    dtype = dtype if mask is None else np.promote_types(dtype, np.float32)
    _require_copy(array.size * dtype.itemsize)
    with np.errstate(over="ignore"):  # `check_magnitudes` reports it
        array = array.astype(dtype)
    if mask is not None:
        np.copyto(array, np.nan, where=mask)
    return array


def check_table_shape(shape: tuple[int, ...]) -> None:
    """Require two dimensions, neither of them empty."""
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"matrix must be 2-D and not empty, but has shape {shape}")


def check_magnitudes(
    entries: Any, statistics: TableStatistics, row_names: Any, column_names: Any
) -> None:
    """Require that the sum of each column's squares is finite."""
    means, variances, counts, _ = statistics
    with np.errstate(over="ignore", invalid="ignore"):
        is_finite = np.isfinite((means**2 + variances) * counts)
    if is_finite.all():
        return
    column = int(np.argmin(is_finite))
    values = entries[:, [column]]
    values = (values.toarray() if sparse.issparse(values) else values).ravel()
    row = int(np.nanargmax(np.abs(values)))
    position = _describe_position(row, column, row_names, column_names)
    if np.isinf(values[row]):
        raise ValueError(f"{position} is infinite ({values[row]}); use NaN for a missing value")
    raise ValueError(
        f"{position} is {values[row]:.3g}, so the column's sum of squares overflows float64; "
        "rescale the column"
    )


def _describe_position(row: int, column: int, row_names: Any, column_names: Any) -> str:
    if column_names is None:
        return f"column {column}, row {row}"
    # `tolist` gives Python scalars, whose repr has no type name.
    return f"column {column_names.tolist()[column]!r}, row {row_names.tolist()[row]!r}"


def _require_copy(byte_count: int) -> None:
    hint = "a contiguous array of one dtype, or a CSR or CSC matrix, is used in place"
    require_memory(byte_count, "a copy of the table", hint)


def _get_storage_dtype(dtype: np.dtype) -> np.dtype:
    """Return the nearest dtype that the processor reads."""
    return np.dtype({"e": "f", "g": "d"}.get(dtype.char, dtype.char))


def _convert_sparse(matrix: Any) -> Any:
    check_table_shape(matrix.shape)
    if matrix.dtype.kind not in "biuf":
        raise _make_sparse_type_error(matrix)
    dtype = _get_storage_dtype(matrix.dtype)
    if matrix.format not in ("csr", "csc"):
        _require_copy(matrix.nnz * (dtype.itemsize + 8))
        matrix = matrix.tocsr()
    length = matrix.shape[matrix.format == "csr"]
    status = inspect_structure(matrix.indptr, matrix.indices, len(matrix.data), length)
    if status == MALFORMED or len(matrix.indptr) != matrix.shape[matrix.format == "csc"] + 1:
        raise ValueError(
            f"the sparse matrix is malformed: indptr must ascend from 0 to at most the number of "
            f"entries, and indices must be in 0 to {length - 1}"
        )
    if status == DUPLICATE or dtype != matrix.dtype:
        _require_copy(matrix.nnz * (dtype.itemsize + matrix.indices.itemsize))
        # A new matrix has no cached `has_canonical_format`, which may be stale.
        with np.errstate(over="ignore"):
            arrays = matrix.data.astype(dtype), matrix.indices.copy(), matrix.indptr.copy()
        matrix = type(matrix)(arrays, matrix.shape)
        matrix.sum_duplicates()
    return matrix


def _make_sparse_type_error(matrix: Any) -> TypeError:
    entries = matrix.tocoo()
    if entries.nnz == 0:
        return TypeError(f"matrix must hold real numbers, not {matrix.dtype}")
    index = np.argmax(np.iscomplex(entries.data))
    position = _describe_position(entries.row[index], entries.col[index], None, None)
    return _make_type_error(position, entries.data[index], matrix.dtype)


def _make_type_error(position: str, value: Any, dtype: Any) -> TypeError:
    return TypeError(
        f"matrix must hold real numbers, but {position} is {str(value)!r} of type {dtype}; "
        "drop the column or encode it as numbers"
    )


def _convert_frame(frame: Any) -> Any:
    import pandas as pd

    check_table_shape(frame.shape)
    dtypes = set(frame.dtypes)
    if len(dtypes) == 1 and all(
        isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes
    ):
        # A row is a view only in a frame of one block.
        first_row = frame.iloc[:1].to_numpy()
        if not np.may_share_memory(first_row, frame.iloc[:, 0].to_numpy()):
            _require_copy(len(frame) * first_row.nbytes)
        return convert_entries(frame.to_numpy())
    if all(
        isinstance(dtype, pd.SparseDtype) and dtype.kind in "biuf" and dtype.fill_value in (0,)
        for dtype in dtypes
    ):
        return _convert_sparse(frame.sparse.to_coo())
    return _stack_columns(frame.shape, lambda: _generate_frame_columns(frame))


def _stack_columns(
    shape: tuple[int, ...], generate_columns: Callable[[], Iterator[Floats]]
) -> Floats:
    """Copy the columns to an array of the narrowest dtype that holds them exactly."""
    dtypes = list(_NESTED_DTYPES)
    with np.errstate(over="ignore", invalid="ignore"):
        for values in generate_columns():
            while len(dtypes) > 1 and not np.array_equal(
                values, values.astype(dtypes[0]), equal_nan=True
            ):
                del dtypes[0]
        _require_copy(shape[0] * shape[1] * np.dtype(dtypes[0]).itemsize)
        array = np.empty(shape, dtypes[0], order="F")
        for column, values in enumerate(generate_columns()):
            array[:, column] = values
    return array


def _generate_frame_columns(frame: Any) -> Iterator[Floats]:
    for column, (_, series) in enumerate(frame.items()):
        if series.dtype.kind in "biuf":
            yield series.to_numpy(np.float64, na_value=np.nan)
        else:
            yield _convert_objects(series, column, frame.index, frame.columns)


def _generate_array_columns(array: Floats, mask: Floats | None) -> Iterator[Floats]:
    for column, values in enumerate(array.T):
        values = values if mask is None else np.where(mask[:, column], None, values)
        yield _convert_objects(values, column, None, None)


def _convert_objects(values: Any, column: int, row_names: Any, column_names: Any) -> Floats:
    """Convert a column whose dtype is not real. Only an object column can hold real numbers."""
    import pandas as pd

    objects, is_object = np.asarray(values, object), values.dtype == object
    is_missing = pd.isna(objects)
    converted = np.full(len(objects), np.nan)
    if is_missing.all():
        return converted
    is_invalid = ~is_missing
    if is_object:
        is_real = {kind: issubclass(kind, _REAL_TYPES) for kind in set(map(type, objects))}
        is_invalid &= ~np.array([is_real[type(value)] for value in objects])
    if is_invalid.any():
        row = int(np.argmax(is_invalid))
        position = _describe_position(row, column, row_names, column_names)
        dtype = type(objects[row]).__name__ if is_object else values.dtype
        raise _make_type_error(position, objects[row], dtype)
    converted[~is_missing] = objects[~is_missing]
    return converted
