"""Sums over the rows and the columns of a dense table's centred entries, in float64."""

from typing import Any

import numpy as np

from .jit import Array, jit_inline, jit_kernel
from .pointers import allocate_stack, get_pointer, get_row_pointer, offset_pointer, prefetch
from .pool import partitioned, run_parallel
from .simd import (
    add,
    get_lane_count,
    load,
    make_zero,
    multiply,
    reduce_add,
    select_nan,
    splat,
    store,
)
from .table_regions import TRANSPOSE, plan_regions, sum_outputs
from .table_tiles import (
    LANES,
    TILE_ROWS,
    DenseMatrix,
    Tile,
    allocate_tile_buffers,
    get_tile,
    load_centered,
    open_source,
)
from .threads import choose_thread_count

#: The weights, the sums, and the stride between the sums of two terms.
Axis = Any

#: In place of a power: the sums of squares, of entries and of NaN indicators, with unit weights.
#: The first two are valid only for the axis to which the centres belong.
MOMENTS = 0

_SINGLE_LANES = (np.float32(0),) * LANES
_HALF_ROWS = TILE_ROWS // 2
_ACCUMULATOR_COUNT = 3 * _HALF_ROWS
# The columns' sums stay in the L1 cache for this many rows.
_PANEL_ROWS = 16 * TILE_ROWS


@jit_inline
def _sum_tile(
    tile: Tile, width: int, power: int, is_general: bool, rows: Axis, columns: Axis
) -> None:
    """Add to the sums. `MOMENTS` counts NaN and applies the weights only if `is_general`."""
    entries, stride = tile[0], tile[1]
    zero, one = splat(0.0, rows[0]), splat(1.0, rows[0])
    lanes, term_count = get_lane_count(zero), 2 + is_general if power == MOMENTS else 1
    by_row, by_column = allocate_stack(_ACCUMULATOR_COUNT, zero), allocate_stack(3, zero)
    for first in range(0, TILE_ROWS, _HALF_ROWS):
        for index in range(_ACCUMULATOR_COUNT):
            by_row[index] = zero
        for step in range((width + lanes - 1) // lanes):
            j = step * lanes
            by_column[0] = by_column[1] = by_column[2] = zero
            for i in range(_HALF_ROWS):
                row = first + i
                prefetch(offset_pointer(entries, (row + TILE_ROWS) * stride + j))
                values = load_centered(tile, row, j, is_general, zero)
                if is_general or power != MOMENTS:
                    values = multiply(values, splat(rows[0][row], zero))
                    values = multiply(values, load(columns[0], j, zero))
                is_missing = select_nan(load(entries, row * stride + j, zero), one, zero)
                squares = multiply(values, values)
                terms = multiply(squares, squares) if power == 4 else squares, values, is_missing
                for term in range(3):
                    by_row[3 * i + term] = add(by_row[3 * i + term], terms[term])
                    by_column[term] = add(by_column[term], terms[term]) if i else terms[term]
            for term in range(3):
                if term < term_count:
                    index = term * columns[2] + j
                    store(columns[1], index, add(by_column[term], load(columns[1], index, zero)))
        for index in range(_ACCUMULATOR_COUNT):
            if index % 3 < term_count:
                rows[1][index % 3 * rows[2] + first + index // 3] += reduce_add(by_row[index])


@jit_inline
def _may_have_nan(tile: Tile, width: int) -> bool:
    total = zero = make_zero(_SINGLE_LANES)
    for step in range((width + LANES - 1) // LANES):
        column_sums = zero
        for i in range(TILE_ROWS):
            column_sums = add(column_sums, load(tile[0], i * tile[1] + step * LANES, zero))
        total = add(total, column_sums)
    return np.isnan(reduce_add(total))


@partitioned
@jit_kernel
def _sum_partition(
    partition: int,
    partition_count: int,
    matrix: DenseMatrix,
    power: int,
    regions: Array,
    tile_width: int,
    row_sums: Array,
    column_sums: Array,
    tile_buffers: tuple[Array, Array],
) -> None:
    source = open_source(
        matrix.entries, matrix.centering, matrix.is_by_row, tile_buffers, partition
    )
    region, is_general = get_row_pointer(regions, partition), matrix.is_general
    row_out = get_row_pointer(row_sums, partition % len(row_sums))
    column_out = get_row_pointer(column_sums, region[4])
    for panel in range(region[0], region[1], _PANEL_ROWS):
        for begin in range(region[2], region[3], tile_width):
            width = min(tile_width, region[3] - begin)
            weights = offset_pointer(get_pointer(matrix.column_weights), begin)
            columns = weights, offset_pointer(column_out, begin), column_sums.shape[2]
            is_ragged = width % LANES > 0
            for row in range(panel, min(panel + _PANEL_ROWS, region[1]), TILE_ROWS):
                tile = get_tile(source, row, begin, width, np.bool_(0))
                weights = offset_pointer(get_pointer(matrix.row_weights), row)
                rows = weights, offset_pointer(row_out, row), row_sums.shape[2]
                # Constant arguments specialise the inlined loops.
                if power == MOMENTS:
                    has_surplus = row + TILE_ROWS > region[1] or (is_ragged and matrix.is_by_row)
                    if has_surplus or (is_general and _may_have_nan(tile, width)):
                        # A zero weight would not cancel the next row's NaN or infinity.
                        tile = get_tile(source, row, begin, width, is_ragged)
                        _sum_tile(tile, width, np.intp(MOMENTS), np.bool_(1), rows, columns)
                    else:
                        _sum_tile(tile, width, np.intp(MOMENTS), np.bool_(0), rows, columns)
                elif is_general:
                    exponent = 4 if power == 4 else 2
                    _sum_tile(tile, width, exponent, np.bool_(1), rows, columns)
                elif power == 2:
                    _sum_tile(tile, width, np.intp(2), np.bool_(0), rows, columns)
                else:
                    _sum_tile(tile, width, np.intp(4), np.bool_(0), rows, columns)


def sum_table(matrix: DenseMatrix, power: int) -> tuple[Array, Array]:
    """Return the sums by row and by column: one row for the `power` 2 or 4, three for `MOMENTS`."""
    row_count, column_count = shape = matrix.entries.shape
    thread_count = choose_thread_count(8 * matrix.entries.size)
    regions, band_count, width = plan_regions(shape, TRANSPOSE, thread_count, row_count)
    term_count = 3 if power == MOMENTS else 1
    row_sums = np.zeros((len(regions) // band_count, term_count, len(matrix.row_weights)))
    column_sums = np.zeros((band_count, term_count, len(matrix.column_weights)))
    run_parallel(
        _sum_partition,
        len(regions),
        matrix,
        power,
        regions,
        width,
        row_sums,
        column_sums,
        allocate_tile_buffers(matrix, len(regions)),
    )
    return sum_outputs(row_sums)[:, :row_count], sum_outputs(column_sums)[:, :column_count]
