"""The public Gram product, on the kernels of a dense table."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from .arguments import check_product_types
from .jit import Array
from .product import convert_to_rows
from .table_gram import MAX_REGION_ROWS, multiply_gram_partition
from .table_product import multiply_table
from .table_regions import FORWARD, GRAM, TRANSPOSE
from .table_tiles import (
    LANES,
    ROW_CENTERING_SIZE,
    TILE_COLUMNS,
    TILE_SIZE,
    DenseMatrix,
    pad_vectors,
)

_SHAPE_MESSAGE = "multiply_gram requires a 2-D a, and x and out with a row for each column of a"


def multiply_gram(a: Array, x: Array, out: Array) -> Array:
    """Compute ``a.T @ (a @ x)``, reading `a` from memory once.

    It is multithreaded when called from Python, and serial inside `@njit` code.

    Parameters
    ----------
    a : ndarray, shape (m, n)
        A real matrix, which is not converted to the dtype of the sums. In Fortran order it is read
        twice from Python, and copied inside `@njit` code. It is copied if it is not contiguous.
    x : ndarray, shape (n,) or (n, k)
        A real vector, or k vectors as columns. Inside `@njit` code it must be one vector.
    out : ndarray, same shape as `x`
        A float array that receives the product. It may be `x`.

    Returns
    -------
    ndarray
        `out`. The sums are in float32 if `out` is float32, and otherwise in float64.

    Raises
    ------
    TypeError
        If `a` or `x` is not real, or `out` is not a float array.
    ValueError
        If the shapes do not match.

    Examples
    --------
    >>> multiply_gram(np.array([[1.0, 2.0], [0.0, 1.0], [1.0, 0.0]]), np.ones(2), np.empty(2))
    array([4., 7.])
    """
    a, x = np.asarray(a), np.asarray(x)
    if a.ndim != 2 or x.ndim not in (1, 2) or len(x) != a.shape[1] or out.shape != x.shape:
        raise ValueError(f"{_SHAPE_MESSAGE}; got shapes {a.shape}, {x.shape} and {out.shape}")
    if out.dtype.kind != "f" or not {a.dtype.kind, x.dtype.kind} <= set("biuf"):
        raise TypeError(
            "multiply_gram requires real a and x and a float out, "
            f"got {a.dtype}, {x.dtype} and {out.dtype}"
        )
    if a.size == 0 or x.size == 0:
        out[...] = 0
        return out
    a = a if a.flags.forc else np.ascontiguousarray(a)
    entries, dtype = convert_to_rows(a), np.float32 if out.dtype == np.float32 else np.float64
    matrix = DenseMatrix(
        entries,
        pad_vectors(np.zeros((1, entries.shape[1])), np.promote_types(entries.dtype, dtype)),
        False,
        False,
        pad_vectors(np.ones(len(entries)), np.float64),
        pad_vectors(np.ones(entries.shape[1]), dtype),
    )
    vectors = np.array(x.T, dtype, order="C", ndmin=2)
    for mode in (TRANSPOSE, FORWARD) if a.flags.f_contiguous else (GRAM,):
        vectors = multiply_table(matrix, vectors, mode)
    out[...] = vectors.T.reshape(out.shape)
    return out


@overload(multiply_gram)
def _overload_multiply_gram(a: Any, x: Any, out: Any) -> Callable[..., Any]:
    storage_dtype = check_product_types(a, x, out)

    def multiply_serially(a: Any, x: Any, out: Any) -> Any:
        row_count, length = a.shape
        if len(x) != length or len(out) != length:
            raise ValueError(_SHAPE_MESSAGE)
        entries = np.ascontiguousarray(a).view(storage_dtype)
        zeros, weights = np.zeros((1, length + LANES), out.dtype), np.ones(row_count + LANES)
        vector, total = np.zeros(length + LANES, out.dtype), np.zeros(length)
        matrix = DenseMatrix(entries, zeros, False, False, weights, vector)
        buffers = (
            np.empty((2, TILE_SIZE), storage_dtype),
            np.empty((2, ROW_CENTERING_SIZE), out.dtype),
        )
        for j in range(length):
            vector[j] = x[j]
        region, width = np.zeros((1, 2), np.intp), np.intp(TILE_COLUMNS)
        for begin in range(0, row_count, MAX_REGION_ROWS):
            region[0, 0], region[0, 1] = begin, min(begin + MAX_REGION_ROWS, row_count)
            sums = np.zeros(zeros.shape, out.dtype)
            multiply_gram_partition(
                np.intp(0), np.intp(1), matrix, region, width, vector, sums, buffers
            )
            for j in range(length):
                total[j] += sums[0, j]
        for j in range(length):
            out[j] = total[j]
        return out

    return multiply_serially
