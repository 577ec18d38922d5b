"""The division of a dense table into regions, which are the units of work of the threads."""

import functools
import itertools

import numpy as np

from .jit import Array
from .table_tiles import LANES, TILE_COLUMNS, TILE_ROWS

#: The products A·x, Aᵀ·x and AᵀA·x.
FORWARD, TRANSPOSE, GRAM = range(3)

# A region with fewer rows would spend more time on its own output than on its entries.
_MIN_REGION_ROWS = 4 * TILE_ROWS


@functools.lru_cache(maxsize=256)
def plan_regions(
    shape: tuple[int, int], mode: int, thread_count: int, max_row_count: int
) -> tuple[Array, int, int]:
    """Return the regions, the number of outputs that they add to, and the width of their tiles.

    A region is (first row, end row, first column, end column, output index). Threads divide the
    longer axis, so that the outputs that they need separately are short.
    """
    row_count, column_count = shape
    if mode != GRAM and column_count > row_count:
        band_count, strip_count = 1, thread_count
    else:
        band_count, strip_count = min(thread_count, -(-row_count // _MIN_REGION_ROWS)), 1
    band_count *= -(-row_count // (band_count * max_row_count))
    bands = _split_range(row_count, band_count, TILE_ROWS)
    strips = _split_range(column_count, strip_count, 2 * LANES)
    regions = np.array(
        [
            (*rows, *columns, strip if mode == FORWARD else band)
            for band, rows in enumerate(bands)
            for strip, columns in enumerate(strips)
        ]
    )
    strip_width = max(end - begin for begin, end in strips)
    tile_count = -(-strip_width // TILE_COLUMNS)
    tile_width = -(-strip_width // (tile_count * 2 * LANES)) * 2 * LANES
    return regions, len(strips if mode == FORWARD else bands), tile_width


def _split_range(length: int, count: int, alignment: int) -> list[tuple[int, int]]:
    """Split a range at multiples of `alignment`, into at most `count` ranges that are not empty."""
    chunk_count = -(-length // alignment)
    count = min(count, chunk_count)
    bounds = (min(chunk_count * i // count * alignment, length) for i in range(count + 1))
    return list(itertools.pairwise(bounds))


def sum_outputs(outputs: Array) -> Array:
    """Sum over the first axis. Many outputs are accumulated in float64."""
    if len(outputs) <= 2:
        return outputs[0] if len(outputs) == 1 else outputs[0] + outputs[1]
    return outputs.sum(axis=0, dtype=np.float64).astype(outputs.dtype, copy=False)
