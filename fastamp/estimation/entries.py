"""What `estimate` reads from a stored matrix's entries, which products alone do not give."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastamp.operators.base import Operator
from fastamp.operators.conversion import convert_to_operator
from fastamp.utils.memory import fits_in_memory
from fastamp.utils.types import Floats
from fastamp_kernels.entries import (
    mask_dense,
    mask_sparse,
    sum_off_diagonal,
    sum_sparse_off_diagonal,
)

_SAMPLED_ROW_COUNT = 16


class Entries:
    """A validated matrix on the host: C-contiguous `rows`, or a float64 CSR array."""

    def __init__(self, rows: Any) -> None:
        self._rows, self._is_csr = rows, sparse.issparse(rows)
        self.diagonal = np.asarray(rows.diagonal(), float)

    @property
    def density(self) -> float:
        """The fraction of the off-diagonal entries that are not zero, however they are stored."""
        size = len(self.diagonal)
        return self._unscaled_sums[1] / max(size * (size - 1), 1)

    @property
    def is_mostly_zero(self) -> bool:
        """Whether most off-diagonal entries are zero."""
        return self.density < 0.5

    def estimate_mean_and_deviation(self) -> tuple[float, float]:
        """Return those of a dense matrix's off-diagonal entries, from evenly spaced rows."""
        size = len(self.diagonal)
        indices = np.linspace(0, size - 1, _SAMPLED_ROW_COUNT).astype(int)
        sample = self._rows[indices][indices[:, None] != np.arange(size)].astype(float)
        return float(sample.mean()), float(sample.std())

    def compress_rows(self) -> Any:
        """Return a dense matrix in compressed sparse row form."""
        # NumPy finds the true entries of a flat mask several times faster than SciPy converts.
        indices = np.flatnonzero(self._rows != 0)
        values, shape = self._rows.ravel()[indices].astype(float), self._rows.shape
        return sparse.csr_array((values, np.divmod(indices, len(self._rows))), shape=shape)

    def sum_off_diagonal_squares(self, scale: Floats | None = None) -> Floats:
        """Return the squared norms of the rows of S·Y·S without its diagonal."""
        return self._unscaled_sums[0] if scale is None else scale**2 * self._sum_rows(scale**2)[0]

    @cached_property
    def _unscaled_sums(self) -> tuple[Floats, int]:
        return self._sum_rows(np.ones(len(self.diagonal)))

    def _sum_rows(self, weights: Floats) -> tuple[Floats, int]:
        rows = self._rows
        if self._is_csr:
            return sum_sparse_off_diagonal(rows.indptr, rows.indices, rows.data, weights)
        return sum_off_diagonal(rows, weights)

    def mask_fold(self, keys: Floats, fold: int, fold_count: int) -> Operator | None:
        """Return Y without its diagonal and one fold of its entries, if that fits in memory."""
        rows = self._rows
        if self._is_csr:
            if not fits_in_memory(4 * rows.data.nbytes):
                return None
            values = mask_sparse(rows.indptr, rows.indices, rows.data, keys, fold, fold_count)
            masked = sparse.csr_array((values, rows.indices, rows.indptr), shape=rows.shape)
            return convert_to_operator(masked)
        if not fits_in_memory(2 * rows.nbytes):
            return None
        masked = np.empty(rows.shape, rows.dtype)
        mask_dense(rows, keys, fold, fold_count, masked)
        return convert_to_operator(masked)
