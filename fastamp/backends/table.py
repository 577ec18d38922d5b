"""What dense and sparse tables in host memory share.

The kernels read rows, so they see the transpose of a table in Fortran order or in CSC form.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastamp.utils.arrays import make_read_only
from fastamp.utils.types import Floats
from fastamp_kernels.table_regions import FORWARD, GRAM, TRANSPOSE

from .base import TableStatistics
from .block import Block


class HostProducts:
    """The products of a table, from functions of the matrix that the kernels see."""

    def __init__(
        self,
        multiply: Callable[[Floats, int], Floats],
        sum_powers: Callable[[int], tuple[Floats, Floats]],
        is_transposed: bool,
        dtype: np.dtype,
    ) -> None:
        self._multiply, self._sum_powers = multiply, sum_powers
        self._is_transposed, self._dtype = is_transposed, dtype

    def multiply_block(self, block: Block, transpose: bool) -> Block:
        return self._apply_mode(block, FORWARD if transpose == self._is_transposed else TRANSPOSE)

    def multiply_gram(self, block: Block) -> Block:
        return self._apply_mode(block, GRAM)

    def sum_powers(self, power: int) -> tuple[Floats, Floats]:
        return swap_if(self._is_transposed, *self._sum_powers(power))

    def _apply_mode(self, block: Block, mode: int) -> Block:
        return Block(self._multiply(block._data, mode).astype(self._dtype, copy=False))


def swap_if(condition: bool, first: Any, second: Any) -> tuple[Any, Any]:
    """Convert a pair between the table's axes and the kernels'."""
    return (second, first) if condition else (first, second)


def view_for_kernels(array: Floats) -> Floats:
    """Return a read-only contiguous array, so that a dtype has one compiled signature."""
    array = np.ascontiguousarray(array)
    return make_read_only(array.view(np.uint8) if array.dtype == bool else array)


def merge_moments(moments: Floats, row_counts: Floats) -> TableStatistics:
    """Combine groups of each column's entries, without cancellation.

    `moments` has shape (4, groups, columns). It holds a group's count, a pivot that is one of its
    entries, and the sums of the deviations from the pivot and of their squares.
    """
    counts, pivots, sums, squares = moments
    pivot = np.take_along_axis(pivots, counts.argmax(axis=0)[None], 0)[0]
    total = counts.sum(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):  # the caller reports a non-finite moment
        shifts = sums / np.maximum(counts, 1)
        deviations = np.where(counts > 0, pivots - pivot + shifts, 0)
        shift = (counts * deviations).sum(axis=0) / np.maximum(total, 1)
        squares = (squares - sums * shifts + counts * (deviations - shift) ** 2).sum(axis=0)
        variances = np.maximum(squares, 0) / np.maximum(total, 1)
        return TableStatistics(
            pivot + shift, variances, total.astype(np.int64), row_counts.astype(np.int64)
        )
