"""The product of one tile of a dense table with a block of vectors.

Six rows by two vectors fill 12 of AVX2's 16 registers, with 8 loads for 12 multiply-adds. The pass
for the first pair of vectors converts the entries, and keeps them in the L1 cache for the others.
"""

from typing import Any

import numpy as np

from .jit import Array, jit_inline, jit_internal
from .pointers import Pointer, allocate_stack, offset_pointer, prefetch
from .simd import (
    SimdVector,
    add,
    convert_lanes,
    get_lane_count,
    load,
    multiply_add,
    reduce_add_pair,
    splat,
    store,
)
from .table_tiles import TILE_ROWS, TILE_STRIDE, Tile, load_centered

#: The tile's width; its converted copy; the vectors' slices along its columns; and along its rows,
#: the float64 sums of a product and the factors of a transposed one.
Operands = Any
#: The next tile's entries, the offset between its thirds, and `list_prefetch_offsets`.
Prefetch = Any

#: The stride between two vectors' sums or factors.
MAX_PANEL_ROWS = 32 * TILE_ROWS
#: An iteration reads half a cache line of each row, so a single pass must prefetch this many.
PREFETCH_COUNT = TILE_ROWS // 2

_CONVERTED, _SIMPLE, _GENERAL = map(np.intp, range(3))


def list_prefetch_offsets(step_count: int, width: int, stride: int, item_size: int) -> Array:
    """Spread the cache lines of a third of a tile's rows over the iterations of all its passes."""
    row_count = TILE_ROWS // PREFETCH_COUNT
    line_count = row_count * (-(-width * item_size // 64) + 1)
    lines = np.arange(step_count) * min(line_count, step_count) // step_count
    return lines % row_count * stride + lines // row_count * (64 // item_size)


@jit_inline
def add_lane_sums(sums: Pointer, index: int, first: SimdVector, second: SimdVector) -> None:
    """Add the sums of two vectors' lanes to `sums[index]` and to the next element."""
    totals = convert_lanes(reduce_add_pair(first, second), sums)
    store(sums, index, add(totals, load(sums, index, totals)))


@jit_inline
def _multiply_pair(
    tile: Tile, form: int, is_transposed: bool, operands: Operands, upcoming: Prefetch, k: int
) -> None:
    width, converted, vectors, sums, factors = operands
    next_entries, prefetch_stride, offsets = upcoming
    zero, lanes = splat(0.0, converted), get_lane_count(converted)
    pair = offset_pointer(vectors, k * TILE_STRIDE)
    offsets = offset_pointer(offsets, k // 2 * ((width + lanes - 1) // lanes))
    even, odd = allocate_stack(TILE_ROWS, zero), allocate_stack(TILE_ROWS, zero)
    for i in range(TILE_ROWS):
        even[i] = splat(factors[k * MAX_PANEL_ROWS + i], zero) if is_transposed else zero
        odd[i] = splat(factors[(k + 1) * MAX_PANEL_ROWS + i], zero) if is_transposed else zero
    for step in range((width + lanes - 1) // lanes):
        j = step * lanes
        for i in range(PREFETCH_COUNT):
            prefetch(offset_pointer(next_entries, offsets[step] + i * prefetch_stride))
        first, second = load(pair, j, zero), load(pair, TILE_STRIDE + j, zero)
        for i in range(TILE_ROWS):
            if form == _CONVERTED:
                entries = load(converted, i * TILE_STRIDE + j, zero)
            else:
                entries = load_centered(tile, i, j, form == _GENERAL, zero)
                store(converted, i * TILE_STRIDE + j, entries)
            if is_transposed:
                first = multiply_add(entries, even[i], first)
                second = multiply_add(entries, odd[i], second)
            else:
                even[i] = multiply_add(entries, first, even[i])
                odd[i] = multiply_add(entries, second, odd[i])
        if is_transposed:
            store(pair, j, first)
            store(pair, TILE_STRIDE + j, second)
    if not is_transposed:
        for i in range(0, TILE_ROWS, 2):
            add_lane_sums(sums, k * MAX_PANEL_ROWS + i, even[i], even[i + 1])
            add_lane_sums(sums, (k + 1) * MAX_PANEL_ROWS + i, odd[i], odd[i + 1])


@jit_inline
def _multiply_pairs(
    tile: Tile,
    is_general: bool,
    is_transposed: bool,
    operands: Operands,
    upcoming: Prefetch,
    vector_count: int,
) -> None:
    if is_general:
        _multiply_pair(tile, _GENERAL, is_transposed, operands, upcoming, np.intp(0))
    else:
        _multiply_pair(tile, _SIMPLE, is_transposed, operands, upcoming, np.intp(0))
    for k in range(2, vector_count, 2):
        _multiply_pair(tile, _CONVERTED, is_transposed, operands, upcoming, k)


@jit_internal
def multiply_tile(
    tile: Tile,
    is_general: bool,
    is_transposed: bool,
    operands: Operands,
    upcoming: Prefetch,
    vector_count: int,
) -> None:
    """Add tile·vectors to the sums, or tileᵀ·factors to the vectors if `is_transposed`."""
    # Constant arguments specialise the inlined loops. Literals would make Numba compile each anew.
    if is_transposed:
        _multiply_pairs(tile, is_general, np.bool_(1), operands, upcoming, vector_count)
    else:
        _multiply_pairs(tile, is_general, np.bool_(0), operands, upcoming, vector_count)
