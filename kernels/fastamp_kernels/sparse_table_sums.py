"""Sums over the rows and the columns of a sparse table, in float64."""

import numpy as np

from .jit import Array, jit_kernel
from .pointers import get_pointer, offset_pointer
from .pool import partitioned, run_parallel
from .sparse import find_first_row
from .sparse_table_product import (
    SparseMatrix,
    choose_sparse_thread_count,
    get_entries,
    read_entry,
)


@partitioned
@jit_kernel
def _sum_moments_partition(
    partition: int,
    partition_count: int,
    arrays: tuple[Array, Array, Array],
    is_by_row: bool,
    moments: Array,
    row_missing: Array,
    column_missing: Array,
) -> None:
    indptr, indices, values = get_pointer(arrays[0]), get_pointer(arrays[1]), get_pointer(arrays[2])
    table = get_pointer(moments[0 if is_by_row else partition])
    missing = get_pointer(column_missing[partition])
    for row in range(
        find_first_row(partition, partition_count, arrays[0]),
        find_first_row(partition + 1, partition_count, arrays[0]),
    ):
        for entry in range(indptr[row], indptr[row + 1]):
            column, value = np.intp(indices[entry]), np.float64(values[entry])
            if np.isnan(value):
                get_pointer(row_missing)[row] += 1
                missing[column] += 1
                continue
            sums = offset_pointer(table, 4 * (row if is_by_row else column))
            if sums[0] == 0:
                sums[1] = value
            deviation = value - sums[1]
            sums[0] += 1
            sums[2] += deviation
            sums[3] += deviation * deviation


def sum_sparse_moments(
    arrays: tuple[Array, Array, Array], column_count: int, is_by_row: bool
) -> tuple[Array, Array, Array]:
    """Return the moments of the values in (indptr, indices, values), and NaN counts by both axes.

    The moments have shape (4, groups, rows or columns). They are a group's count, its first value,
    and the sums of the deviations from that value and of their squares.
    """
    row_count = len(arrays[0]) - 1
    thread_count = choose_sparse_thread_count(arrays[2], column_count)
    moments = np.zeros((1, row_count, 4) if is_by_row else (thread_count, column_count, 4))
    missing = np.zeros(row_count, np.int64), np.zeros((thread_count, column_count), np.int64)
    run_parallel(_sum_moments_partition, thread_count, arrays, is_by_row, moments, *missing)
    return moments.transpose(2, 0, 1), missing[0], missing[1].sum(axis=0)


@partitioned
@jit_kernel
def _sum_powers_partition(
    partition: int,
    partition_count: int,
    matrix: SparseMatrix,
    power: int,
    row_sums: Array,
    column_sums: Array,
) -> None:
    """Add the differences between the stored entries' powers and those of zeros in their place."""
    entries, indptr = get_entries(matrix), get_pointer(matrix.indptr)
    weights, offsets = get_pointer(matrix.column_weights), get_pointer(matrix.column_offsets)
    sums = get_pointer(column_sums[partition])
    for row in range(
        find_first_row(partition, partition_count, matrix.indptr),
        find_first_row(partition + 1, partition_count, matrix.indptr),
    ):
        total, row_weight, row_offset = 0.0, matrix.row_weights[row], matrix.row_offsets[row]
        for entry in range(np.intp(indptr[row]), np.intp(indptr[row + 1])):
            column, value = read_entry(entries, row, entry)
            weight, offset = row_weight * weights[column], row_offset * offsets[column]
            stored, implicit = (weight * (value - offset)) ** 2, (weight * offset) ** 2
            difference = stored - implicit if power == 2 else stored**2 - implicit**2
            total += difference
            sums[column] += difference
        row_sums[row] = total


def sum_sparse_powers(matrix: SparseMatrix, power: int) -> tuple[Array, Array]:
    """Return the sums by row and by column of all the entries to the `power` 2 or 4."""
    rows = (matrix.row_weights * matrix.row_offsets) ** power
    columns = (matrix.column_weights * matrix.column_offsets) ** power
    thread_count = choose_sparse_thread_count(matrix.values, len(columns))
    row_sums, column_sums = np.empty(len(rows)), np.zeros((thread_count, len(columns)))
    run_parallel(_sum_powers_partition, thread_count, matrix, power, row_sums, column_sums)
    return (
        np.maximum(row_sums + rows * columns.sum(), 0),
        np.maximum(column_sums.sum(axis=0) + columns * rows.sum(), 0),
    )
