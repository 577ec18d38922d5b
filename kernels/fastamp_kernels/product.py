"""The symmetric product. Each thread has an equal area of the triangle and its own output buffer.

With several vectors, the first one's pass copies a tile to the L1 cache, converted and aligned.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from .arguments import check_product_types
from .elementary import cast_from_bits, cast_to_bits
from .jit import Array, jit_internal, jit_kernel
from .pointers import (
    Pointer,
    align_pointer,
    allocate_stack,
    get_pointer,
    get_row_pointer,
    offset_pointer,
)
from .pool import partitioned, prepare_workers
from .simd import get_cache_line_length
from .threads import choose_thread_count, get_partition_range
from .triangle import PADDING, PANEL_ROWS, get_packed_offset, get_triangle_partition, multiply_panel

_TILE_LINES = 32
_TILE_CAPACITY = PANEL_ROWS * _TILE_LINES * 16
# The vectors' slices stay in the L2 cache for this many rows.
_BAND_ROWS = 16 * PANEL_ROWS
# This is below the default, since a thread's part of a small matrix stays in its own cache.
_BYTES_PER_THREAD = 3 << 16
# A vector's surplus entries cover a panel and the alignment. The gap after a buffer keeps one
# core's hardware prefetcher from taking the lines that another core writes.
_VECTOR_PADDING, _BUFFER_GAP = PANEL_ROWS + 15, 448
_MIN_NORMAL_BITS, _EXPONENT_MASK = 1 << 52, 2047 << 52
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@partitioned
@jit_internal
def _multiply_partition(
    partition: int,
    partition_count: int,
    matrix: tuple[Pointer, int],
    scales: Array | None,
    source: tuple[Pointer, Pointer],
    buffers: Pointer,
    shape: tuple[int, int],
) -> None:
    """Multiply a range of rows by the vectors in `source`, which also has a factor for each.

    The partition's buffer holds its sums, and then its own copy of the vectors.
    """
    (data, n), (vector_count, length) = matrix, shape
    row_begin, row_end = get_triangle_partition(partition, partition_count, n)
    sums = offset_pointer(buffers, partition * (2 * vector_count * length + _BUFFER_GAP))
    inputs = offset_pointer(sums, vector_count * length)
    for j in range(2 * vector_count * length):
        sums[j] = 0
    for k in range(vector_count):
        for j in range(row_end):
            value = source[0][k * n + j]
            inputs[k * length + j] = value if scales is None else value * source[1][k]
    ones, tile = allocate_stack(PANEL_ROWS, inputs[0]), allocate_stack(_TILE_CAPACITY, inputs[0])
    for i in range(PANEL_ROWS):
        ones[i] = 1
    tile_width = _TILE_LINES * get_cache_line_length(inputs)
    width = length if vector_count == 1 else tile_width
    for band_begin in range(row_begin, row_end, _BAND_ROWS):
        band_end = min(band_begin + _BAND_ROWS, row_end)
        for begin in range(0, band_end, width):
            for row in range(band_begin, band_end, PANEL_ROWS):
                if scales is None:
                    stride, offset, row_scales = n, row * n, ones
                else:
                    stride, offset = (row // PADDING + 1) * PADDING, get_packed_offset(row)
                    row_scales = offset_pointer(get_pointer(scales), row)
                rows, is_padded = offset_pointer(data, offset), scales is not None
                panel = rows, stride, n - 1 - row
                ranges = row, begin, min(begin + width, row + PANEL_ROWS - 1)
                if vector_count == 1:
                    multiply_panel(panel, is_padded, ranges, (row_scales, inputs, sums), None, None)
                    continue
                is_last = row + PANEL_ROWS >= band_end
                next_rows = offset_pointer(
                    rows, (band_begin - row) * stride + width if is_last else PANEL_ROWS * stride
                )
                copy = offset_pointer(tile, -begin), tile_width
                for k in range(vector_count):
                    # The passes share the prefetching of the next panel's rows.
                    ahead = (
                        offset_pointer(next_rows, min(k, PANEL_ROWS - 1) * stride),
                        offset_pointer(next_rows, min(k + vector_count, PANEL_ROWS - 1) * stride),
                        offset_pointer(next_rows, min(k + 4, PANEL_ROWS - 1) * stride),
                    )
                    x, y = offset_pointer(inputs, k * length), offset_pointer(sums, k * length)
                    if k == 0:
                        multiply_panel(panel, is_padded, ranges, (row_scales, x, y), copy, ahead)
                    else:
                        converted = copy[0], tile_width, PANEL_ROWS
                        multiply_panel(converted, True, ranges, (row_scales, x, y), None, ahead)
        if scales is None:
            for k in range(vector_count):
                for i in range(band_begin, band_end):
                    sums[k * length + i] += data[i * n + i] * inputs[k * length + i]


@partitioned
@jit_internal
def _sum_buffers(
    partition: int, partition_count: int, totals: Pointer, buffer_count: int, size: int
) -> None:
    """Add a range of each later buffer's sums to the first's."""
    begin, end = get_partition_range(partition, partition_count, size, 16)
    for index in range(1, buffer_count):
        for j in range(begin, end):
            totals[j] += totals[index * (2 * size + _BUFFER_GAP) + j]


@jit_kernel
def _multiply_triangle(
    all_partitions: int,
    partition_count: int,
    data: Array,
    scales: Array | None,
    packing: tuple[float, Array, Array] | None,
    x: Array,
    buffers: Array,
    out: Array,
) -> None:
    """`packing` holds a factor of all `scales`, the diagonal, and space for a number per vector."""
    vector_count, n = x.shape
    length, sums = (n + _VECTOR_PADDING) & -16, align_pointer(get_pointer(buffers))
    factors = allocate_stack(1, 0.0)
    if packing is not None:  # a power of two brings each vector into float32's range
        factors = get_pointer(packing[2])
        for k in range(vector_count):
            source, bits = get_row_pointer(x, k), _MIN_NORMAL_BITS
            for j in range(n):
                bits = max(bits, cast_to_bits(source[j]) & _EXPONENT_MASK)
            factors[k] = 1 / cast_from_bits(bits)
    shape, size = (vector_count, length), vector_count * length
    matrix, vectors = (get_pointer(data), n), (get_pointer(x), factors)
    _multiply_partition(all_partitions, partition_count, matrix, scales, vectors, sums, shape)
    is_large = partition_count * size * buffers.itemsize > _BYTES_PER_THREAD
    _sum_buffers(
        all_partitions * is_large, partition_count if is_large else 1, sums, partition_count, size
    )
    for k in range(vector_count):
        source, target = get_row_pointer(x, k), get_row_pointer(out, k)
        if packing is None:
            for j in range(n):
                target[j] = sums[k * length + j]
        else:
            factor, diagonal = packing[0] / factors[k], get_pointer(packing[1])
            for j in range(n):
                target[j] = factor * sums[k * length + j] + diagonal[j] * source[j]


def multiply_symmetric(a: Array, x: Array) -> Array:
    """Multiply each row of `x` by `a`, reading its lower triangle. Both are C-contiguous."""
    vector_count, n = shape = x.shape
    if a.shape != (n, n):
        raise ValueError(f"a has shape {a.shape}, which does not match x of shape {shape}")
    count, dtype = choose_thread_count(x.nbytes * n // 2, _BYTES_PER_THREAD), x.dtype
    buffers = np.empty(count * (2 * vector_count * (n + _VECTOR_PADDING) + _BUFFER_GAP), dtype)
    out = np.empty(shape, dtype)
    _multiply_triangle(prepare_workers(count), count, a, None, None, x, buffers, out)
    return out


def multiply_packed(data: Array, scales: Array, factor: float, diagonal: Array, x: Array) -> Array:
    """Multiply each row of `x` by `diagonal` plus `factor` times a packed strict triangle.

    `scales` is float32, and has `PANEL_ROWS` surplus entries. The sums are in float32.
    """
    vector_count, n = x.shape
    if n != len(diagonal):
        raise ValueError(f"diagonal has shape {diagonal.shape}, but x has shape {x.shape}")
    count = choose_thread_count(2 * x.size * n, _BYTES_PER_THREAD)
    buffers = np.empty(count * (2 * vector_count * (n + _VECTOR_PADDING) + _BUFFER_GAP), _FLOAT32)
    packing, out = (factor, diagonal, np.empty(vector_count)), np.empty_like(x)
    _multiply_triangle(prepare_workers(count), count, data, scales, packing, x, buffers, out)
    return out


_SHAPE_MESSAGE = "symv requires a square matrix a, and x and out with the same number of rows as a"


def symv(a: Array, x: Array, out: Array) -> Array:
    """Compute ``a @ x`` for a symmetric matrix, reading only one triangle.

    It is multithreaded when called from Python, and serial inside `@njit` code.

    Parameters
    ----------
    a : ndarray, shape (n, n)
        A real symmetric matrix. Symmetry is not checked. It is copied if it is not contiguous.
    x : ndarray, shape (n,) or (n, k)
        A real vector, or k vectors as columns. Inside `@njit` code it must be one vector.
    out : ndarray, same shape as `x`
        A float array that receives the product. It may be `x`.

    Returns
    -------
    ndarray
        `out`. From Python, sums are in float32 if `a` and `x` are both float32, and otherwise in
        float64. Inside `@njit` code they are in the dtype of `out`.

    Raises
    ------
    TypeError
        If `a` or `x` is complex, or `out` is not a float array.
    ValueError
        If `a` is not square, or the shapes do not match.

    Examples
    --------
    >>> symv(np.array([[2.0, 1.0], [1.0, 3.0]]), np.ones(2), np.empty(2))
    array([3., 4.])
    """
    a, x = np.asarray(a), np.asarray(x)
    shape, a_dtype, x_dtype = x.shape, a.dtype, x.dtype
    if len(shape) not in (1, 2) or a.shape != (shape[0], shape[0]) or out.shape != shape:
        raise ValueError(f"{_SHAPE_MESSAGE}; got shapes {a.shape}, {shape} and {out.shape}")
    if out.dtype.kind != "f" or "c" in (a_dtype.kind, x_dtype.kind):
        raise TypeError(
            f"symv requires real a and x and a float out, got {a_dtype}, {x_dtype} and {out.dtype}"
        )
    compute_dtype = _FLOAT32 if a_dtype == x_dtype == _FLOAT32 else _FLOAT64
    rows = np.array(x.T, compute_dtype, order="C", ndmin=2)
    out.T[...] = multiply_symmetric(convert_to_rows(a), rows)
    return out


def convert_to_rows(a: Array) -> Array:
    """Return symmetric `a` as a read-only C-contiguous array, copying it only if necessary."""
    dtype, flags = a.dtype, a.flags
    if not dtype.isnative or dtype.char not in "?bBhHiIlLqQfd":
        return convert_to_rows(a.astype(np.float64))
    rows = a.T if flags.f_contiguous else a.view()
    if not (flags.forc and flags.aligned):
        rows = rows.copy()
    if dtype.char == "?":
        rows = rows.view(np.uint8)
    rows.setflags(False)  # avoids a second compiled signature
    return rows


@overload(symv)
def _overload_symv(a: Any, x: Any, out: Any) -> Callable[..., Any]:
    storage_dtype = check_product_types(a, x, out)

    def multiply_serially(a: Any, x: Any, out: Any) -> Any:
        n = len(x)
        if a.shape != (n, n) or len(out) != n:
            raise ValueError(_SHAPE_MESSAGE)
        rows = np.ascontiguousarray(a.T) if a.flags.f_contiguous else np.ascontiguousarray(a)
        vector, buffers = (
            np.empty((1, n), out.dtype),
            np.empty(2 * (n + _VECTOR_PADDING) + _BUFFER_GAP, out.dtype),
        )
        for i in range(n):
            vector[0, i] = x[i]
        data = rows.view(storage_dtype)
        _multiply_triangle(np.intp(0), np.intp(1), data, None, None, vector, buffers, vector)
        for i in range(n):
            out[i] = vector[0, i]
        return out

    return multiply_serially
