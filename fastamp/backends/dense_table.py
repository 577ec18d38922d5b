"""A dense table in host memory, which is centred as its entries are loaded."""

from functools import partial

import numpy as np

from fastamp.utils.types import Floats
from fastamp_kernels.table_product import multiply_table
from fastamp_kernels.table_sums import MOMENTS, sum_table
from fastamp_kernels.table_tiles import DenseMatrix, pack_centering, pad_vectors

from .base import TableParameters, TableStatistics
from .table import HostProducts, merge_moments, swap_if, view_for_kernels

# Scales are applied to the vectors, so intermediate values differ from the product's by a scale
# and a deviation. This bound on each leaves half of float32's exponent range to the product.
_MAX_SINGLE_MAGNITUDE = 2.0**30
# A centre's low term is dropped below this fraction of the entries, which is two float32 roundings.
_MAX_CENTER_ERROR = 2.0**-23
_MAX_SEARCH_ENTRIES = 1 << 18


class DenseTable:
    """A contiguous array of real numbers, in place."""

    rounding = float(np.finfo(np.float64).eps)

    def __init__(self, array: Floats) -> None:
        self._is_transposed = not array.flags.c_contiguous
        self._entries = view_for_kernels(array.T if self._is_transposed else array)
        self.fused_side: int | None = 0 if self._is_transposed else 1
        self.nbytes = array.nbytes
        self._has_missing = array.dtype.kind == "f"  # until the entries have been counted
        self.statistics = self._compute_statistics(array)
        self._has_missing = bool(self.statistics.column_counts.min() < len(array))

    def bind_parameters(self, parameters: TableParameters, dtype: np.dtype) -> HostProducts:
        means, variances, counts, row_counts = self.statistics
        row_scale, center, column_scale, fill_values = parameters
        is_complete = counts == len(row_counts)
        parameters = parameters._replace(fill_values=np.where(is_complete, center, fill_values))
        deviations = np.hypot(np.sqrt(variances), means - center)
        is_single = dtype == np.float32 and _is_within_single_range(
            (deviations, row_scale, column_scale), (means, parameters.fill_values)
        )
        matrix = self._build_matrix(parameters, np.dtype(np.float32 if is_single else np.float64))
        low_terms = matrix.centering[1, : len(center)]
        if (np.abs(low_terms) > _MAX_CENTER_ERROR * deviations).any():
            matrix = matrix._replace(is_general=True)
        return HostProducts(
            partial(_multiply_vectors, matrix),
            partial(self._sum_powers, parameters),
            self._is_transposed,
            dtype,
        )

    def _build_matrix(self, parameters: TableParameters, dtype: np.dtype) -> DenseMatrix:
        row_scale, center, column_scale, fill_values = parameters
        row_weights, column_weights = swap_if(self._is_transposed, row_scale, column_scale)
        return DenseMatrix(
            self._entries,
            pack_centering(center, fill_values, np.promote_types(self._entries.dtype, dtype)),
            self._is_transposed,
            self._has_missing,
            pad_vectors(row_weights, np.float64),
            pad_vectors(column_weights, dtype),
        )

    def _sum_powers(self, parameters: TableParameters, power: int) -> tuple[Floats, Floats]:
        rows, columns = sum_table(self._build_matrix(parameters, np.dtype(np.float64)), power)
        return rows[0], columns[0]

    def _compute_statistics(self, array: Floats) -> TableStatistics:
        row_count, column_count = array.shape
        pivots = _find_pivots(array)
        parameters = TableParameters(np.ones(row_count), pivots, np.ones(column_count), pivots)
        with np.errstate(invalid="ignore", over="ignore"):  # the caller reports the entry
            matrix = self._build_matrix(parameters, np.dtype(np.float64))
            rows, columns = swap_if(self._is_transposed, *sum_table(matrix, MOMENTS))
        moments = np.array([row_count - columns[2], pivots, columns[1], columns[0]])
        return merge_moments(moments[:, None], column_count - rows[2])


def _multiply_vectors(matrix: DenseMatrix, vectors: Floats, mode: int) -> Floats:
    return multiply_table(matrix, vectors.astype(matrix.column_weights.dtype, copy=False), mode)


def _is_within_single_range(factors: tuple[Floats, ...], offsets: tuple[Floats, ...]) -> bool:
    """Return whether float32 holds the entries and the vectors, to which the scales are applied."""
    return all(np.abs(values).max() < _MAX_SINGLE_MAGNITUDE**2 for values in offsets) and all(
        np.abs(values).max() < _MAX_SINGLE_MAGNITUDE
        and np.abs(values).min(where=values != 0, initial=1) > 1 / _MAX_SINGLE_MAGNITUDE
        for values in factors
    )


def _find_pivots(array: Floats) -> Floats:
    """Return an observed entry of each column, or 0. A median of three avoids one outlier."""
    first, middle, last = array[0], array[len(array) // 2], array[-1]
    pivots = np.fmax(np.fmin(first, last), np.fmin(np.fmax(first, last), middle)).astype(np.float64)
    columns, begin = np.flatnonzero(np.isnan(pivots)), 1
    while len(columns) and begin < len(array):
        end = begin + min(begin, 1 + _MAX_SEARCH_ENTRIES // len(columns))
        pivots[columns] = np.fmax.reduce(array[begin:end, columns])
        columns, begin = columns[np.isnan(pivots[columns])], end
    pivots[columns] = 0
    return pivots
