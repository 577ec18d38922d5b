"""Packed float32 or int16 storage of the strict lower triangle, with one scale per row."""

from typing import NamedTuple

import numpy as np

from .elementary import cast_from_bits, cast_to_bits
from .jit import Array, jit_internal, jit_kernel
from .pointers import Pointer, get_pointer, offset_pointer
from .pool import partitioned, run_parallel
from .threads import choose_thread_count
from .triangle import get_packed_offset, get_triangle_partition

_INT16_MAX = 32767
# An entry above this multiple of its row's root mean square is excluded, since it would increase
# the quantisation step of the whole row.
_MAX_RMS_RATIO = 6.5
_MAX_EXCLUDED_FRACTION = 1 / 16


class PackedTriangle(NamedTuple):
    """Entry (i, j) is `scales[i]` times its value in `data`, or omitted if above `limits[i]`."""

    data: Array
    scales: Array
    limits: Array
    excluded_counts: Array  # number of entries in each row whose magnitude exceeds the limit


@jit_internal
def _find_max_magnitude(row: Pointer, count: int, limit: float) -> float:
    """Return the largest magnitude in `row` that is at most `limit`."""
    # Non-negative floats sort as their bit patterns, and an integer maximum vectorises.
    max_bits = 0
    for j in range(count):
        magnitude = abs(np.float64(row[j]))
        max_bits = max(max_bits, cast_to_bits(magnitude if magnitude <= limit else 0.0))
    return cast_from_bits(max_bits)


@jit_internal
def _choose_int16_limit(row: Pointer, count: int, limit: float) -> float:
    """Reduce `limit` to exclude large entries, up to `_MAX_EXCLUDED_FRACTION` of the row."""
    accepted_limit = initial_limit = limit
    while limit > 1e-300:
        square_sum, included_count, inverse_scale = 0.0, 0, 1.0 / limit
        for j in range(count):
            entry = np.float64(row[j])
            is_included = abs(entry) <= limit
            square_sum += ((entry if is_included else 0.0) * inverse_scale) ** 2
            included_count += int(is_included)
        if included_count == 0 or count - included_count > 1 + _MAX_EXCLUDED_FRACTION * count:
            break
        accepted_limit = limit
        next_limit = _MAX_RMS_RATIO * np.sqrt(square_sum / included_count) / inverse_scale
        if next_limit > 0.9 * limit:
            break
        limit = max(next_limit, 1e-300)
    if limit <= 1e-300:
        return 0.0
    return (
        _find_max_magnitude(row, count, accepted_limit)
        if accepted_limit < initial_limit
        else initial_limit
    )


@partitioned
@jit_kernel
def _pack_partition(
    partition: int,
    partition_count: int,
    a: Array,
    data: Array,
    limits: Array,
    excluded_counts: Array,
) -> None:
    n, is_int16 = len(a), data.itemsize == 2
    row_begin, row_end = get_triangle_partition(partition, partition_count, n)
    for i in range(row_begin, row_end):
        width = get_packed_offset(i + 1) - get_packed_offset(i)
        row = offset_pointer(get_pointer(a), i * n)
        target = offset_pointer(get_pointer(data), get_packed_offset(i))
        limit = _find_max_magnitude(row, i, np.inf)
        if is_int16 and limit > 1e-300:
            limit = _choose_int16_limit(row, i, limit)
        inverse_scale = (_INT16_MAX if is_int16 else 1.0) / limit if limit > 1e-300 else 0.0
        excluded_count = 0
        for j in range(i):
            entry = np.float64(row[j])
            is_included = abs(entry) <= limit
            scaled = entry * inverse_scale if is_included else 0.0
            target[j] = np.rint(scaled) if is_int16 else scaled
            excluded_count += not is_included
        for j in range(i, width):
            target[j] = 0
        limits[i], excluded_counts[i] = limit, excluded_count


def pack_triangle(a: Array, dtype: np.dtype) -> PackedTriangle:
    """Pack a C-contiguous array."""
    data = np.empty(get_packed_offset.py_func(len(a)), dtype)
    limits, excluded_counts = np.empty(len(a)), np.empty(len(a), np.int64)
    run_parallel(_pack_partition, choose_thread_count(a.nbytes), a, data, limits, excluded_counts)
    return PackedTriangle(
        data, limits / (_INT16_MAX if dtype == np.int16 else 1), limits, excluded_counts
    )
