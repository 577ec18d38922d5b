"""Products of a dense table with blocks of vectors.

A Gram product multiplies a panel of rows by the vectors and then, while the panel is cached, by
the result. The partition depends on the thread count, and so does the rounding.
"""

import functools
from typing import Any

import numpy as np

from .jit import Array, jit_inline, jit_internal, jit_kernel
from .linalg import fill_zeros
from .pointers import Pointer, align_pointer, get_pointer, get_row_pointer, offset_pointer
from .pool import partitioned, run_parallel
from .table_gram import multiply_gram_vector
from .table_microkernel import MAX_PANEL_ROWS, PREFETCH_COUNT, list_prefetch_offsets, multiply_tile
from .table_regions import FORWARD, GRAM, TRANSPOSE, plan_regions, sum_outputs
from .table_tiles import (
    LANES,
    TILE_ROWS,
    TILE_SIZE,
    TILE_STRIDE,
    DenseMatrix,
    TileSource,
    allocate_tile_buffers,
    get_tile,
    open_source,
)
from .threads import choose_thread_count

# A float32 sum over more panels would lose accuracy.
_MAX_REGION_PANELS = 128


@jit_internal
def _add_products(target: Pointer, first: Pointer, second: Pointer, count: int) -> None:
    for i in range(count):
        target[i] += first[i] * second[i]


@jit_inline
def _multiply_panel(
    source: TileSource,
    is_general: bool,
    is_transposed: bool,
    panel: tuple[int, int, int, int, int],
    block: tuple[Pointer, Pointer, int],
    buffers: tuple[Any, ...],
) -> None:
    """Multiply a panel by `block`, or add the product of its transpose to `block`."""
    data, (_, column_count) = source[0][:2]
    row_begin, row_end, column_begin, column_end, next_row = panel
    full_vectors, weights, vector_count = block
    tile_width, offsets, converted, vectors, sums, factors = buffers
    prefetch_stride = TILE_ROWS // PREFETCH_COUNT * column_count
    for begin in range(column_begin, column_end, tile_width):
        width, scales = min(tile_width, column_end - begin), offset_pointer(weights, begin)
        for k in range(vector_count):
            vector = offset_pointer(vectors, k * TILE_STRIDE)
            fill_zeros(vector, width + LANES)
            if not is_transposed:
                _add_products(
                    vector, offset_pointer(full_vectors, k * column_count + begin), scales, width
                )
        for row in range(row_begin, row_end, TILE_ROWS):
            if row + TILE_ROWS < row_end:
                next_tile = (row + TILE_ROWS) * column_count + begin
            elif begin + width < column_end:
                next_tile = row_begin * column_count + begin + width
            else:
                next_tile = next_row * column_count + column_begin
            i = row - row_begin
            multiply_tile(
                get_tile(source, row, begin, width, np.bool_(0)),
                is_general,
                is_transposed,
                (width, converted, vectors, offset_pointer(sums, i), offset_pointer(factors, i)),
                (offset_pointer(data, next_tile), prefetch_stride, offsets),
                vector_count,
            )
        for k in range(vector_count if is_transposed else 0):
            target = offset_pointer(full_vectors, k * column_count + begin)
            _add_products(target, offset_pointer(vectors, k * TILE_STRIDE), scales, width)


@partitioned
@jit_kernel
def _multiply_partition(
    partition: int,
    partition_count: int,
    matrix: DenseMatrix,
    mode: int,
    plan: tuple[Array, int, int, Array],
    x: Array,
    outputs: Array,
    tile_buffers: tuple[Array, Array],
    scratch: tuple[Array, Array],
) -> None:
    regions, tile_width, panel_rows, offsets = plan
    source = open_source(
        matrix.entries, matrix.centering, matrix.is_by_row, tile_buffers, partition
    )
    row_count, vector_count = len(matrix.entries), len(x)
    converted = align_pointer(get_row_pointer(scratch[0], partition))
    vectors = offset_pointer(converted, TILE_SIZE)
    factors = offset_pointer(vectors, (vector_count + 1) * TILE_STRIDE)
    sums, inputs = get_row_pointer(scratch[1], partition), get_pointer(x)
    buffers = tile_width, get_pointer(offsets), converted, vectors, sums, factors
    for index in range(partition, len(regions), partition_count):
        region = get_row_pointer(regions, index)
        out = get_row_pointer(outputs, region[4])
        for begin in range(region[0], region[1], panel_rows):
            end = min(begin + panel_rows, region[1])
            scales = offset_pointer(get_pointer(matrix.row_weights), begin)
            fill_zeros(sums, vector_count * MAX_PANEL_ROWS)
            # Phase 0 multiplies by the panel, and phase 1 by its transpose.
            for phase in range(mode == TRANSPOSE, 1 + (mode != FORWARD)):
                for k in range(vector_count * phase):
                    for i in range(end - begin):
                        value = (
                            inputs[k * row_count + begin + i]
                            if mode == TRANSPOSE
                            else scales[i] * sums[k * MAX_PANEL_ROWS + i]
                        )
                        factors[k * MAX_PANEL_ROWS + i] = scales[i] * value
                    for i in range(end - begin, min(end - begin + TILE_ROWS, MAX_PANEL_ROWS)):
                        factors[k * MAX_PANEL_ROWS + i] = 0
                next_row = begin if mode == GRAM and phase == 0 else end
                panel = begin, end, region[2], region[3], next_row
                block = out if phase else inputs, get_pointer(matrix.column_weights), vector_count
                _multiply_panel(source, matrix.is_general, phase == 1, panel, block, buffers)
            for k in range(vector_count if mode == FORWARD else 0):
                for i in range(end - begin):
                    out[k * row_count + begin + i] = scales[i] * sums[k * MAX_PANEL_ROWS + i]


@functools.lru_cache(maxsize=256)
def _plan_product(
    shape: tuple[int, int],
    item_sizes: tuple[int, int],
    vector_count: int,
    mode: int,
    thread_count: int,
) -> tuple[Any, ...]:
    pair_count = -(-vector_count // 2)
    # A taller panel amortises the traffic of more vectors; a shorter one stays cached.
    panel_rows = min(8 * TILE_ROWS * pair_count, MAX_PANEL_ROWS) if mode == GRAM else MAX_PANEL_ROWS
    regions, output_count, width = plan_regions(
        shape, mode, thread_count, _MAX_REGION_PANELS * panel_rows
    )
    step_count = pair_count * width * item_sizes[1] // 32
    offsets = list_prefetch_offsets(step_count, width, shape[1], item_sizes[0])
    return (regions, width, panel_rows, offsets), output_count


def multiply_table(matrix: DenseMatrix, x: Array, mode: int) -> Array:
    """Multiply each row of `x`, which is C-contiguous and has the dtype of `column_weights`."""
    entries, vector_count = matrix.entries, len(x)
    output_length = entries.shape[mode != FORWARD]
    if vector_count == 0:
        return np.empty((0, output_length), x.dtype)
    if mode == GRAM and vector_count == 1:
        return multiply_gram_vector(matrix, x)
    thread_count = choose_thread_count(entries.size * x.itemsize * (vector_count + 3) // 4)
    plan, output_count = _plan_product(
        entries.shape, (entries.itemsize, x.itemsize), vector_count, mode, thread_count
    )
    thread_count = min(thread_count, len(plan[0]))
    outputs = np.zeros((output_count, vector_count, output_length), x.dtype)
    # An odd count of vectors is completed by one whose results are ignored.
    buffer_size = TILE_SIZE + (vector_count + 1) * (TILE_STRIDE + MAX_PANEL_ROWS) + 4 * LANES
    scratch = (
        np.zeros((thread_count, buffer_size), x.dtype),
        np.zeros((thread_count, (vector_count + 2) * MAX_PANEL_ROWS)),
    )
    buffers = allocate_tile_buffers(matrix, thread_count), scratch
    run_parallel(_multiply_partition, thread_count, matrix, mode, plan, x, outputs, *buffers)
    return sum_outputs(outputs)
