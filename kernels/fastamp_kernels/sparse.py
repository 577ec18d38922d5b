"""The threaded product with a matrix in compressed sparse row form."""

from collections.abc import Sequence

import numpy as np

from .jit import Array, jit_inline, jit_kernel
from .pointers import Pointer, get_pointer, offset_pointer, prefetch
from .pool import partitioned, prepare_workers
from .threads import choose_thread_count

_PREFETCH_DISTANCE = 256
# This is below the default, since each entry also costs a random read.
_BYTES_PER_THREAD = 1 << 15


@jit_inline
def find_first_row(partition: int, partition_count: int, row_offsets: Array) -> int:
    """Return the first row of a partition. Partitions have about equal numbers of entries.

    The last partition includes any trailing empty rows.
    """
    low, high = 0, len(row_offsets) - 1
    while low < high and partition < partition_count:
        middle = (low + high) // 2
        is_before = row_offsets[middle] < row_offsets[-1] * partition // partition_count
        low, high = (middle + 1, high) if is_before else (low, middle)
    return high


@jit_inline
def _multiply_row(indices: Pointer, weights: Pointer, begin: int, end: int, x: Pointer) -> float:
    """Return a row's product with `x`, using scalar loads: SIMD gathers are usually slower."""
    total = 0.0
    for entry in range(begin, end):
        total += weights[entry] * x[np.intp(indices[entry])]
    return total


@partitioned
@jit_kernel
def _multiply_partition(
    partition: int,
    partition_count: int,
    row_offsets: Array,
    columns: Array,
    values: Array,
    x: Array,
    out: Array,
) -> None:
    indices, weights, offsets = get_pointer(columns), get_pointer(values), get_pointer(row_offsets)
    for i in range(
        find_first_row(partition, partition_count, row_offsets),
        find_first_row(partition + 1, partition_count, row_offsets),
    ):
        begin, end = np.intp(offsets[i]), np.intp(offsets[i + 1])
        # The random reads of x stop the hardware from prefetching these two streams.
        for prefetch_index in range(begin + _PREFETCH_DISTANCE, begin + _PREFETCH_DISTANCE + 32, 8):
            prefetch(offset_pointer(weights, prefetch_index))
            prefetch(offset_pointer(indices, prefetch_index))
        get_pointer(out)[i] = _multiply_row(indices, weights, begin, end, get_pointer(x))


def multiply_sparse(matrix: Sequence[Array], x: Array) -> Array:
    """Multiply a contiguous vector `x` by `matrix` = (indptr, indices, data)."""
    row_offsets, columns, values = matrix
    if x.shape != (len(row_offsets) - 1,):
        raise ValueError(f"x must have shape ({len(row_offsets) - 1},), got {x.shape}")
    out = np.empty_like(x)
    count = choose_thread_count(values.nbytes, _BYTES_PER_THREAD)
    _multiply_partition(prepare_workers(count), count, row_offsets, columns, values, x, out)
    return out
