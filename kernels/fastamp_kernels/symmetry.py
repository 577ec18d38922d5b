"""A single-pass search for an entry that is not finite or differs from its transposed entry."""

import numpy as np

from .jit import Array, jit_inline, jit_kernel
from .pointers import Pointer, get_pointer, offset_pointer, prefetch
from .pool import partitioned, run_parallel
from .simd import get_cache_line_length, transpose_square
from .threads import choose_thread_count
from .triangle import get_triangle_partition

# A tile's transpose stays in the L2 cache, and its rows are long enough for the memory.
_TILE_SIZE = 128
# A power of two would cause cache set conflicts.
_TILE_STRIDE = _TILE_SIZE + 8
_PREFETCH_ROWS = 4


@jit_inline
def _is_close(entry: float, transposed_entry: float, rtol: float, atol: float) -> bool:
    a, b = np.float64(entry), np.float64(transposed_entry)
    return bool(abs(a - b) <= rtol * min(abs(a), abs(b)) + atol)


@jit_inline
def _transpose_tile(tile: Pointer, source: Pointer, stride: int, height: int, width: int) -> None:
    for i in range(0, height & -4, 4):
        rows = offset_pointer(source, i * stride)
        for j in range(0, width & -4, 4):
            for k in range(_PREFETCH_ROWS, _PREFETCH_ROWS + 4):
                prefetch(offset_pointer(rows, k * stride + j))
            target = offset_pointer(tile, j * _TILE_STRIDE + i)
            transpose_square(target, _TILE_STRIDE, offset_pointer(rows, j), stride)
    for i in range(height):
        j = width & -4 if i < height & -4 else 0
        while j < width:
            tile[j * _TILE_STRIDE + i] = source[i * stride + j]
            j += 1


@partitioned
@jit_kernel
def _scan_partition(
    partition: int,
    partition_count: int,
    a: Array,
    tolerances: tuple[float, float],
    tiles: Array,
    flat_indices: Array,
) -> None:
    n, entries, (rtol, atol) = len(a), get_pointer(a), tolerances
    tile = offset_pointer(get_pointer(tiles), partition * tiles.shape[1])
    row_begin, row_end = get_triangle_partition(partition, partition_count, n)
    for band_begin in range(row_begin, row_end, _TILE_SIZE):
        height = min(_TILE_SIZE, row_end - band_begin)
        for column_begin in range(0, band_begin + height, _TILE_SIZE):
            width = min(_TILE_SIZE, band_begin + height - column_begin)
            source = offset_pointer(entries, column_begin * n + band_begin)
            _transpose_tile(tile, source, n, width, height)
            for i in range(height):
                offset = (band_begin + i) * n + column_begin
                row, column = (
                    offset_pointer(entries, offset),
                    offset_pointer(tile, i * _TILE_STRIDE),
                )
                for j in range(0, _TILE_SIZE, get_cache_line_length(row)):
                    prefetch(offset_pointer(row, _PREFETCH_ROWS * n + j))
                close_count = 0
                for j in range(width):
                    close_count += _is_close(row[j], column[j], rtol, atol)
                if close_count < width:
                    j = 0
                    while _is_close(row[j], column[j], rtol, atol):
                        j += 1
                    flat_indices[partition] = offset + j
                    return


def find_asymmetry(a: Array, rtol: float, atol: float) -> tuple[int, int] | None:
    """Return an index (i, j) where C-contiguous `a` is not finite or not symmetric, or None."""
    partition_count = choose_thread_count(2 * a.nbytes)
    flat_indices = np.full(partition_count, -1)
    tiles = np.empty((partition_count, _TILE_SIZE * _TILE_STRIDE), a.dtype)
    run_parallel(_scan_partition, partition_count, a, (rtol, atol), tiles, flat_indices)
    return next((divmod(index, len(a)) for index in flat_indices.tolist() if index >= 0), None)
