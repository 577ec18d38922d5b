"""Tiles of a dense table, and loads of their centred entries from any storage dtype.

The kernels see a C-contiguous array, which is the transpose of a table in Fortran order. So the
centres belong to the array's columns, or to its rows if `is_by_row`.
"""

from typing import Any, NamedTuple

import numpy as np

from .allocation import allocate_aligned_zeros
from .jit import Array, jit_inline, jit_internal
from .pointers import Pointer, copy_elements, get_pointer, get_row_pointer, offset_pointer
from .simd import (
    SimdVector,
    convert_lanes,
    get_lane_count,
    load,
    make_zero,
    select_nan,
    splat,
    store,
    subtract,
)

#: The pointers and sizes from which `get_tile` finds a tile.
TileSource = Any
#: The entries and their row stride; the centering, and its strides by term, row and column.
Tile = Any

#: The most lanes in a vector.
LANES = 8
TILE_ROWS = 6
TILE_COLUMNS = 512
#: The row stride of a tile's copy. A power of two would cause cache set conflicts.
TILE_STRIDE = TILE_COLUMNS + 2 * LANES
TILE_SIZE = TILE_ROWS * TILE_STRIDE
_WIDEST_LANES = (0.0,) * LANES
ROW_CENTERING_SIZE = 3 * TILE_ROWS * LANES


class DenseMatrix(NamedTuple):
    """A = diag(`row_weights`)·(`entries` − centre)·diag(`column_weights`).

    The weights are padded by `pad_vectors`. `row_weights` is float64, and `column_weights` has the
    dtype of the arithmetic. Without `is_general`, no entry is NaN and no centre has a low term.
    """

    entries: Array
    centering: Array
    is_by_row: bool
    is_general: bool
    row_weights: Array
    column_weights: Array


def pad_vectors(vectors: Array, dtype: Any) -> Array:
    """Copy a vector, or each row of an array, and append the zeros that the kernels read."""
    length = vectors.shape[-1]
    padded = allocate_aligned_zeros((*vectors.shape[:-1], length + -length % LANES + LANES), dtype)
    padded[..., :length] = vectors
    return padded


def pack_centering(center: Array, fill_values: Array, dtype: Any) -> Array:
    """Return the centre as a high and a low term of `dtype`, and the centred fill values."""
    high = center.astype(dtype)
    return pad_vectors(np.array([high, center - high, fill_values - center]), dtype)


def allocate_tile_buffers(matrix: DenseMatrix, count: int) -> tuple[Array, Array]:
    """Return the buffers for `count` calls of `open_source`."""
    return (
        np.empty((count, TILE_SIZE), matrix.entries.dtype),
        np.empty((count, ROW_CENTERING_SIZE), matrix.centering.dtype),
    )


@jit_internal
def open_source(
    entries: Array, centering: Array, is_by_row: bool, buffers: tuple[Array, Array], index: int
) -> TileSource:
    """Return a source of tiles that uses buffer `index`. A tile is valid until the next."""
    table = get_pointer(entries), entries.shape, get_pointer(centering), centering.shape[1]
    return table, is_by_row, get_row_pointer(buffers[0], index), get_row_pointer(buffers[1], index)


@jit_internal
def _copy_tile(source: Pointer, stride: int, row_count: int, width: int, staging: Pointer) -> None:
    for i in range(TILE_ROWS):
        row, copied_count = offset_pointer(staging, i * TILE_STRIDE), width * (i < row_count)
        copy_elements(row, offset_pointer(source, i * stride), copied_count)
        for j in range(copied_count, width + LANES):
            row[j] = 0


@jit_internal
def get_tile(source: TileSource, row: int, begin: int, width: int, requires_zeros: bool) -> Tile:
    """Return the tile of `width` columns at (`row`, `begin`), to be read in whole vectors.

    The surplus entries of a row are the next row's. They are zeros, in a copy, at the end of the
    array or if `requires_zeros`.
    """
    (data, (row_count, stride), centering, term_stride), is_by_row, staging, row_centering = source
    entries = offset_pointer(data, row * stride + begin)
    end = (row + TILE_ROWS - 1) * stride + begin + width + -width % LANES
    if requires_zeros or end > row_count * stride:
        _copy_tile(entries, stride, row_count - row, width, staging)
        entries, stride = staging, TILE_STRIDE
    if not is_by_row:
        return entries, stride, offset_pointer(centering, begin), term_stride, 0, 1
    lanes = convert_lanes(make_zero(_WIDEST_LANES), centering)
    for term in range(3):
        for i in range(TILE_ROWS):
            value = splat(centering[term * term_stride + row + i], lanes)
            store(row_centering, (term * TILE_ROWS + i) * LANES, value)
    return entries, stride, row_centering, TILE_ROWS * LANES, LANES, 0


@jit_inline
def load_centered(tile: Tile, i: int, j: int, is_general: bool, like: SimdVector) -> SimdVector:
    """Load a vector of centred entries. The subtraction has the centering's precision."""
    entries, stride, centering, term_stride, row_stride, column_stride = tile
    wide, index = convert_lanes(like, centering), i * row_stride + j * column_stride
    values = load(entries, i * stride + j, wide)
    centered = subtract(values, load(centering, index, wide))
    if is_general:
        if get_lane_count(centering) == LANES:  # a float64 centre has no low term
            centered = subtract(centered, load(centering, term_stride + index, wide))
        centered = select_nan(values, load(centering, 2 * term_stride + index, wide), centered)
    return convert_lanes(centered, like)
