"""Passes over a stored matrix's entries: the rows' norms, and a random symmetric mask."""

import numpy as np

from .jit import Array, jit_inline, jit_kernel
from .pointers import get_pointer, offset_pointer
from .pool import partitioned, run_parallel
from .threads import choose_thread_count
from .triangle import get_triangle_partition


@partitioned
@jit_kernel
def _sum_rows(
    partition: int, partition_count: int, a: Array, weights: Array, squares: Array, counts: Array
) -> None:
    """Add each entry below the diagonal to two rows, in the partition's own row of `squares`."""
    n, count, factors = len(a), 0, get_pointer(weights)
    totals = offset_pointer(get_pointer(squares), partition * n)
    begin, end = get_triangle_partition(partition, partition_count, n)
    for i in range(begin, end):
        row, total, factor = offset_pointer(get_pointer(a), i * n), 0.0, factors[i]
        for j in range(i):
            square = np.float64(row[j]) ** 2
            total += square * factors[j]
            totals[j] += square * factor
            count += row[j] != 0
        totals[i] += total
    counts[partition] = 2 * count


def sum_off_diagonal(a: Array, weights: Array) -> tuple[Array, int]:
    """Return each row's weighted sum of squares and the nonzero count, without the diagonal.

    `a` is symmetric.
    """
    partition_count = choose_thread_count(a.nbytes // 2)
    squares, counts = np.zeros((partition_count, len(a))), np.empty(partition_count, np.int64)
    run_parallel(_sum_rows, partition_count, a, weights, squares, counts)
    return squares.sum(axis=0), int(counts.sum())


@jit_kernel
def sum_sparse_off_diagonal(
    starts: Array, columns: Array, values: Array, weights: Array
) -> tuple[Array, int]:
    """Compute `sum_off_diagonal` for a matrix in compressed sparse row form."""
    squares, count = np.zeros(len(starts) - 1), 0
    for i in range(len(squares)):
        for index in range(starts[i], starts[i + 1]):
            if columns[index] != i and values[index] != 0:
                squares[i] += values[index] ** 2 * weights[columns[index]]
                count += 1
    return squares, count


@jit_inline
def _is_kept(keys: Array, i: int, j: int, fold: int, fold_count: int) -> bool:
    """A product of random odd keys is a symmetric hash, whose high bits are uniform."""
    return i != j and np.int64((keys[i] * keys[j]) >> np.uint64(33)) % fold_count != fold


@jit_kernel
def mask_dense(a: Array, keys: Array, fold: int, fold_count: int, out: Array) -> None:
    """Copy `a` to `out`, with zeros on the diagonal and in one of `fold_count` random folds."""
    for i in range(len(a)):
        for j in range(len(a)):
            out[i, j] = a[i, j] if _is_kept(keys, i, j, fold, fold_count) else 0


@jit_kernel
def mask_sparse(
    starts: Array, columns: Array, values: Array, keys: Array, fold: int, fold_count: int
) -> Array:
    """Return the stored values with the mask of `mask_dense`."""
    out = np.empty_like(values)
    for i in range(len(keys)):
        for index in range(starts[i], starts[i + 1]):
            out[index] = values[index] if _is_kept(keys, i, columns[index], fold, fold_count) else 0
    return out
