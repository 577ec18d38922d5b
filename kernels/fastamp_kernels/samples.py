"""Passes over float32 rows of Monte Carlo samples, given by address. Arithmetic is in float64."""

import numpy as np

from .jit import Array, jit_inline, jit_kernel
from .pointers import (
    Pointer,
    allocate_stack,
    cast_address,
    get_pointer,
    get_row_pointer,
    offset_pointer,
)
from .pool import partitioned, run_parallel
from .threads import choose_thread_count, get_partition_range

_CHUNK_SIZE = 1024
_TILE_HEIGHT = 4


@jit_inline
def _get_chunk(addresses: Array, row: int, start: int) -> Pointer:
    """Return a pointer into a row. The last row pads the last tile."""
    address = addresses[min(row, len(addresses) - 1)]
    return offset_pointer(cast_address(address, allocate_stack(1, np.float32(0))), start)


@partitioned
@jit_kernel
def _project_partition(
    partition: int,
    partition_count: int,
    length: int,
    addresses: Array,
    first: int,
    second: int,
    sums: Array,
) -> None:
    x, y = allocate_stack(_CHUNK_SIZE, 0.0), allocate_stack(_CHUNK_SIZE, 0.0)
    begin, end = get_partition_range(partition, partition_count, length, _CHUNK_SIZE)
    for start in range(begin, end, _CHUNK_SIZE):
        count = min(_CHUNK_SIZE, end - start)
        a, b = _get_chunk(addresses, first, start), _get_chunk(addresses, second, start)
        for i in range(count):
            x[i], y[i] = a[i], b[i]
        for row in range(0, len(addresses), _TILE_HEIGHT):
            a, b = _get_chunk(addresses, row, start), _get_chunk(addresses, row + 1, start)
            c, d = _get_chunk(addresses, row + 2, start), _get_chunk(addresses, row + 3, start)
            ax = ay = bx = by = cx = cy = dx = dy = 0.0
            for i in range(count):
                ax, bx, cx, dx = (
                    ax + a[i] * x[i],
                    bx + b[i] * x[i],
                    cx + c[i] * x[i],
                    dx + d[i] * x[i],
                )
                ay, by, cy, dy = (
                    ay + a[i] * y[i],
                    by + b[i] * y[i],
                    cy + c[i] * y[i],
                    dy + d[i] * y[i],
                )
            totals = offset_pointer(get_row_pointer(sums, partition), 2 * row)
            for index, total in enumerate((ax, ay, bx, by, cx, cy, dx, dy)):
                totals[index] += total


@partitioned
@jit_kernel
def _combine_partition(
    partition: int, partition_count: int, addresses: Array, weights: Array, out: Array
) -> None:
    begin, end = get_partition_range(partition, partition_count, len(out), _CHUNK_SIZE)
    for start in range(begin, end, _CHUNK_SIZE):
        count, target = min(_CHUNK_SIZE, end - start), offset_pointer(get_pointer(out), start)
        for i in range(count):
            target[i] = 0.0
        for row in range(0, len(addresses), _TILE_HEIGHT):
            a, b = _get_chunk(addresses, row, start), _get_chunk(addresses, row + 1, start)
            c, d = _get_chunk(addresses, row + 2, start), _get_chunk(addresses, row + 3, start)
            p, q, r, s = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
            for i in range(count):
                target[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]


@partitioned
@jit_kernel
def _narrow_partition(
    partition: int, partition_count: int, vector: Array, out: Array, sums: Array
) -> None:
    begin, end = get_partition_range(partition, partition_count, len(out), _CHUNK_SIZE)
    source, target, squared_norm = get_pointer(vector), get_pointer(out), 0.0
    for i in range(begin, end):
        target[i] = source[i]
        squared_norm += source[i] * source[i]
    sums[partition] = squared_norm


def project_rows(addresses: Array, length: int, first: int, second: int) -> Array:
    """Return the inner products of all rows with row `first`, and those with row `second`."""
    partition_count = choose_thread_count(8 * length * len(addresses))
    sums = np.zeros((partition_count, len(addresses) + 16, 2))  # the surplus separates the threads
    run_parallel(_project_partition, partition_count, length, addresses, first, second, sums)
    return sums[:, : len(addresses)].sum(axis=0).T


def combine_rows(addresses: Array, weights: Array, out: Array) -> None:
    """Set the float64 vector `out` to the weighted sum of the rows."""
    (rows,) = weights.nonzero()
    padded_weights = np.append(weights[rows], np.zeros(_TILE_HEIGHT))
    partition_count = choose_thread_count(out.nbytes * len(rows))
    run_parallel(_combine_partition, partition_count, addresses[rows], padded_weights, out)


def narrow_vector(vector: Array, out: Array) -> float:
    """Round a float64 `vector` to the float32 row `out`, and return its squared norm."""
    sums = np.empty(choose_thread_count(4 * vector.nbytes))
    run_parallel(_narrow_partition, len(sums), vector, out, sums)
    return float(sums.sum())
