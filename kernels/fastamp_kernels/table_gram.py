"""The Gram product of a dense table with one vector, which is bound by memory traffic.

One loop multiplies a group of rows from memory by the vector, and the previous group, which is
cached, by its result. So the memory is never idle.
"""

from typing import Any

import numpy as np

from .jit import Array, jit_inline, jit_kernel
from .pointers import Pointer, allocate_stack, get_pointer, offset_pointer, prefetch
from .pool import partitioned, run_parallel
from .simd import add, get_lane_count, load, multiply_add, splat, store
from .table_microkernel import add_lane_sums
from .table_regions import GRAM, plan_regions, sum_outputs
from .table_tiles import (
    TILE_ROWS,
    DenseMatrix,
    Tile,
    allocate_tile_buffers,
    get_tile,
    load_centered,
    open_source,
    pad_vectors,
)
from .threads import choose_thread_count

# A float32 sum over more rows would lose accuracy.
MAX_REGION_ROWS = 512 * TILE_ROWS
_PREFETCH_VECTORS = 16


@jit_inline
def _multiply_tiles(
    tiles: tuple[Tile, Tile], is_general: bool, width: int, operands: tuple[Pointer, ...]
) -> None:
    current, previous = tiles
    x, y, sums, factors = operands
    zero, lanes = splat(0.0, x), get_lane_count(x)
    totals, scales = allocate_stack(TILE_ROWS, zero), allocate_stack(TILE_ROWS, zero)
    for i in range(TILE_ROWS):
        totals[i], scales[i] = zero, splat(factors[i], zero)
    for step in range((width + lanes - 1) // lanes):
        j = step * lanes
        x_values, y_values = load(x, j, zero), zero
        for i in range(TILE_ROWS):
            prefetch(offset_pointer(current[0], i * current[1] + j + _PREFETCH_VECTORS * lanes))
            entries = load_centered(current, i, j, is_general, zero)
            totals[i] = multiply_add(entries, x_values, totals[i])
            entries = load_centered(previous, i, j, is_general, zero)
            y_values = multiply_add(entries, scales[i], y_values)
        store(y, j, add(y_values, load(y, j, zero)))
    for i in range(0, TILE_ROWS, 2):
        add_lane_sums(sums, i, totals[i], totals[i + 1])


@partitioned
@jit_kernel
def multiply_gram_partition(
    partition: int,
    partition_count: int,
    matrix: DenseMatrix,
    regions: Array,
    tile_width: int,
    x: Array,
    outputs: Array,
    tile_buffers: tuple[Array, Array],
) -> None:
    """Add to `outputs` the products with a padded `x`, without the column weights."""
    source = open_source(
        matrix.entries, matrix.centering, matrix.is_by_row, tile_buffers, 2 * partition
    )
    previous_source = open_source(
        matrix.entries, matrix.centering, matrix.is_by_row, tile_buffers, 2 * partition + 1
    )
    column_count, weights = matrix.entries.shape[1], get_pointer(matrix.row_weights)
    sums, factors = allocate_stack(TILE_ROWS, 0.0), allocate_stack(TILE_ROWS, 0.0)
    for index in range(partition, len(regions), partition_count):
        first, end = regions[index, 0], regions[index, 1]
        last = end - 1 - (end - 1 - first) % TILE_ROWS
        for i in range(TILE_ROWS):
            sums[i] = factors[i] = 0.0
        # The first iteration has zero factors, and the last one's sums are ignored.
        for row in range(first, end + TILE_ROWS, TILE_ROWS):
            current, previous = min(row, last), max(row - TILE_ROWS, first)
            for begin in range(0, column_count, tile_width):
                width = min(tile_width, column_count - begin)
                tiles: Any = (
                    get_tile(source, current, begin, width, np.bool_(0)),
                    get_tile(previous_source, previous, begin, width, np.bool_(0)),
                )
                y = offset_pointer(get_pointer(outputs), index * outputs.shape[1] + begin)
                operands = offset_pointer(get_pointer(x), begin), y, sums, factors
                if matrix.is_general:
                    _multiply_tiles(tiles, np.bool_(1), width, operands)
                elif matrix.is_by_row:
                    _multiply_tiles(tiles, np.bool_(0), width, operands)
                else:  # constant strides let the twelve rows share one load of the centres
                    centering = (*tiles[0][2:4], 0, 1)
                    shared = tiles[0][:2] + centering, tiles[1][:2] + centering
                    _multiply_tiles(shared, np.bool_(0), width, operands)
            for i in range(TILE_ROWS):
                factors[i], sums[i] = sums[i] * weights[current + i] ** 2, 0.0


def multiply_gram_vector(matrix: DenseMatrix, x: Array) -> Array:
    """Return AᵀA times the one row of `x`."""
    shape, thread_count = (
        matrix.entries.shape,
        choose_thread_count(matrix.entries.size * x.itemsize),
    )
    regions, output_count, width = plan_regions(shape, GRAM, thread_count, MAX_REGION_ROWS)
    weights = matrix.column_weights[: shape[1]]
    padded = pad_vectors(x[0] * weights, x.dtype)
    outputs = np.zeros((output_count, len(padded)), x.dtype)
    thread_count = min(thread_count, len(regions))
    run_parallel(
        multiply_gram_partition,
        thread_count,
        matrix,
        regions,
        width,
        padded,
        outputs,
        allocate_tile_buffers(matrix, 2 * thread_count),
    )
    return sum_outputs(outputs)[None, : shape[1]] * weights
