"""A SciPy sparse matrix on the threaded product."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from fastamp.backends.base import Backend
from fastamp.backends.block import Block
from fastamp.utils.types import Floats

from .base import Operator
from .validation import check_shape, check_sparse


class SparseOperator(Operator):
    """A validated sparse matrix, in compressed sparse row form."""

    is_compact = True

    def __init__(self, matrix: Any, backend: Backend) -> None:
        check_shape(matrix.shape, matrix.dtype)
        super().__init__(matrix.shape[0], np.float64, backend)
        rows = sparse.csr_array(matrix, dtype=np.float64)
        if not rows.has_canonical_format:
            rows = rows.copy()  # SciPy would sort the user's arrays in place
            rows.check_format()
            rows.sum_duplicates()
        elif rows.nnz and not 0 <= rows.indices.min() <= rows.indices.max() < self.size:
            raise ValueError(f"the sparse matrix has a column index outside 0 to {self.size - 1}")
        check_sparse(rows)
        self._rows, self._stored = rows, backend.store_sparse(rows)

    def get_entries(self) -> Any:
        return self._rows

    def scale_copy(self, scale: Floats) -> SparseOperator:
        """Return S·Y·S for the diagonal matrix S of `scale`, sharing this one's index arrays."""
        rows, other = copy.copy(self._rows), copy.copy(self)
        values = scale[rows.indices]
        values *= np.repeat(scale, np.diff(rows.indptr))
        values *= rows.data
        rows.data = values
        other._rows, other._stored = rows, self.backend.store_sparse(rows)  # noqa: SLF001
        return other

    def apply_block(self, block: Block) -> Block:
        return self._stored.multiply_block(block)
