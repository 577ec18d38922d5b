"""Products of a sparse table with blocks of vectors, in float64.

Eight vectors are packed so that their values at one index fill a cache line. A product is bound by
the loads of those lines, not by reading the entries, which it does once for each group of eight.
"""

from typing import Any, NamedTuple

import numpy as np

from .allocation import allocate_aligned_zeros
from .jit import Array, jit_inline, jit_kernel
from .pointers import allocate_stack, get_pointer
from .pool import partitioned, run_parallel
from .simd import get_lane_count, load, make_zero, multiply, multiply_add, splat, store
from .sparse import find_first_row
from .table_regions import FORWARD, TRANSPOSE, sum_outputs
from .threads import choose_thread_count

# One cache line of float64.
_GROUP_SIZE = 8


class SparseMatrix(NamedTuple):
    """A = diag(`row_weights`)·(D − `row_offsets`·`column_offsets`ᵀ)·diag(`column_weights`).

    D is in compressed sparse row form. If `is_adjusted`, a stored value's `shifts` is subtracted,
    and NaN is replaced by `fill_values`. Both are indexed by row if `is_by_row`, or by column.
    """

    indptr: Array
    indices: Array
    values: Array
    shifts: Array
    fill_values: Array
    is_by_row: bool
    is_adjusted: bool
    row_weights: Array
    column_weights: Array
    row_offsets: Array
    column_offsets: Array


@jit_inline
def get_entries(matrix: SparseMatrix) -> tuple[Any, ...]:
    """Return the pointers and flags that `read_entry` needs."""
    indices, values = get_pointer(matrix.indices), get_pointer(matrix.values)
    shifts, fill_values = get_pointer(matrix.shifts), get_pointer(matrix.fill_values)
    return indices, values, shifts, fill_values, matrix.is_by_row, matrix.is_adjusted


@jit_inline
def read_entry(entries: tuple[Any, ...], row: int, entry: int) -> tuple[Any, Any]:
    """Return the column and the value of a stored entry of D."""
    indices, values, shifts, fill_values, is_by_row, is_adjusted = entries
    column, value = np.intp(indices[entry]), np.float64(values[entry])
    if is_adjusted:
        index = row if is_by_row else column
        value = fill_values[index] if np.isnan(value) else value - shifts[index]
    return column, value


@partitioned
@jit_kernel
def _multiply_partition(
    partition: int,
    partition_count: int,
    matrix: SparseMatrix,
    mode: int,
    lanes: tuple[float, ...],
    row_vectors: Array,
    column_vectors: Array,
    outputs: Array,
) -> None:
    """Multiply one group of vectors. `row_vectors` is the input or the output along the rows.

    The last index of `column_vectors` and of `outputs` holds the rank-one term.
    """
    entries, zero, indptr = get_entries(matrix), make_zero(lanes), get_pointer(matrix.indptr)
    weights, offsets = get_pointer(matrix.row_weights), get_pointer(matrix.row_offsets)
    (vector_count, row_count), rows = row_vectors.shape, get_pointer(row_vectors)
    x, y = get_pointer(column_vectors), get_pointer(outputs[partition])
    size, last = get_lane_count(zero), len(matrix.column_weights)
    scalars, total = allocate_stack(_GROUP_SIZE, 0.0), zero
    store(scalars, 0, zero)
    for row in range(
        find_first_row(partition, partition_count, matrix.indptr),
        find_first_row(partition + 1, partition_count, matrix.indptr),
    ):
        begin, end = np.intp(indptr[row]), np.intp(indptr[row + 1])
        weight, offset = splat(weights[row], zero), splat(-offsets[row], zero)
        if mode == TRANSPOSE:
            for k in range(vector_count):
                scalars[k] = rows[k * row_count + row]
            factors = load(scalars, 0, zero)
        else:
            factors = multiply(offset, load(x, last * size, zero))
            for entry in range(begin, end):
                column, value = read_entry(entries, row, entry)
                factors = multiply_add(splat(value, zero), load(x, column * size, zero), factors)
            factors = multiply(factors, weight)
        if mode == FORWARD:
            store(scalars, 0, factors)
            for k in range(vector_count):
                rows[k * row_count + row] = scalars[k]
            continue
        factors = multiply(factors, weight)
        total = multiply_add(offset, factors, total)
        for entry in range(begin, end):
            column, value = read_entry(entries, row, entry)
            sums = multiply_add(splat(value, zero), factors, load(y, column * size, zero))
            store(y, column * size, sums)
    if mode != FORWARD:
        store(y, last * size, total)


def choose_sparse_thread_count(values: Array, output_length: int) -> int:
    """Return the thread count for a pass in which each thread has an output of its own."""
    # The extra outputs, at a cache line an index, take at most two bytes for each entry.
    return min(choose_thread_count(64 * values.size), 1 + values.size // (32 * output_length))


def multiply_sparse_table(matrix: SparseMatrix, x: Array, mode: int) -> Array:
    """Multiply each row of the C-contiguous `x`, and return the products in its dtype."""
    length = len(matrix.row_weights if mode == FORWARD else matrix.column_weights)
    out, size = np.empty((len(x), length), x.dtype), 1 if len(x) == 1 else _GROUP_SIZE
    for begin in range(0, len(x), size):
        _multiply_group(matrix, x[begin : begin + size], mode, size, out[begin : begin + size])
    return out


def _multiply_group(matrix: SparseMatrix, x: Array, mode: int, size: int, out: Array) -> None:
    weights, offsets = matrix.column_weights, matrix.column_offsets
    packed = allocate_aligned_zeros((1 if mode == TRANSPOSE else len(weights) + 1, size), float)
    if mode != TRANSPOSE:
        np.multiply(x.T, weights[:, None], out=packed[:-1, : len(x)])
        packed[-1] = np.einsum("j,jk->k", offsets, packed[:-1])
    output_length = 1 if mode == FORWARD else len(weights) + 1
    thread_count = choose_sparse_thread_count(matrix.values, output_length)
    outputs = allocate_aligned_zeros((thread_count, output_length, size), float)
    vectors = out if mode == FORWARD else x, packed, outputs
    run_parallel(_multiply_partition, thread_count, matrix, mode, (0.0,) * size, *vectors)
    if mode != FORWARD:
        for vector, sums in zip(out, sum_outputs(outputs).T, strict=False):
            np.multiply(sums[:-1] + sums[-1] * offsets, weights, out=vector)
