"""A sparse table in host memory, which is centred by a rank-one term in float64."""

from functools import partial
from typing import Any

import numpy as np

from fastamp.utils.arrays import make_read_only
from fastamp_kernels.sparse_table_product import SparseMatrix, multiply_sparse_table
from fastamp_kernels.sparse_table_sums import sum_sparse_moments, sum_sparse_powers

from .base import TableParameters
from .table import HostProducts, merge_moments, swap_if, view_for_kernels


class SparseTable:
    """A CSR or CSC matrix without duplicate entries, in place."""

    rounding = float(np.finfo(np.float64).eps)

    def __init__(self, matrix: Any) -> None:
        self._is_transposed = matrix.format == "csc"
        indptr, indices, values = map(
            view_for_kernels, (matrix.indptr, matrix.indices, matrix.data)
        )
        self._arrays = indptr, indices, values
        self.fused_side: int | None = 0 if self._is_transposed else 1
        self.nbytes = sum(array.nbytes for array in self._arrays)
        row_count, column_count = matrix.shape
        moments, *missing = sum_sparse_moments(
            self._arrays, row_count if self._is_transposed else column_count, self._is_transposed
        )
        row_missing, column_missing = swap_if(self._is_transposed, *missing)
        zeros = np.zeros((4, 1, column_count))
        zeros[0, 0] = row_count - column_missing - moments[0].sum(axis=0)
        self._is_full, self._has_missing = zeros[0, 0] == 0, bool(column_missing.any())
        moments = np.concatenate([zeros, moments], axis=1)
        self.statistics = merge_moments(moments, column_count - row_missing)

    def bind_parameters(self, parameters: TableParameters, dtype: np.dtype) -> HostProducts:
        row_scale, center, column_scale, fill_values = map(make_read_only, parameters)
        # A column with an implicit zero has a centred norm of at least |centre|, which bounds the
        # cancellation. The others have no such bound, so they are centred entry by entry.
        shifts = np.where(self._is_full, center, 0.0)
        matrix = SparseMatrix(
            *self._arrays,
            shifts,
            fill_values - shifts,
            self._is_transposed,
            self._has_missing or bool(shifts.any()),
            *swap_if(self._is_transposed, row_scale, column_scale),
            *swap_if(self._is_transposed, np.ones(len(row_scale)), center - shifts),
        )
        return HostProducts(
            partial(multiply_sparse_table, matrix),
            partial(sum_sparse_powers, matrix),
            self._is_transposed,
            dtype,
        )
