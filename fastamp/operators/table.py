"""A user's table of samples by features, centred, scaled and imputed without a copy."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from fastamp.backends.base import Backend, StoredTable, TableParameters, TableProducts
from fastamp.backends.block import Block
from fastamp.backends.cpu import CPU
from fastamp.utils.arrays import make_read_only
from fastamp.utils.types import Floats
from fastamp.utils.validation import check_vector

from .external_table import ExternalTable
from .labels import is_frame
from .rectangular import RectangularOperator
from .table_input import check_magnitudes, convert_entries


class Table(RectangularOperator):
    """The immutable matrix Y = diag(`row_scale`)·(X − 1·`column_center`ᵀ)·diag(`column_scale`).

    A missing entry of X is replaced by its column's entry of `fill_values`. The statistics are
    those of X's observed entries; a variance's divisor is the count.
    """

    def __init__(
        self,
        stored: StoredTable,
        backend: Backend,
        is_sparse: bool = False,
        row_names: Any = None,
        column_names: Any = None,
    ) -> None:
        means, variances, column_counts, row_counts = stored.statistics
        super().__init__((len(row_counts), len(column_counts)), np.float64, backend)
        self._stored, self.fused_side, self.nbytes = stored, stored.fused_side, stored.nbytes
        self.row_names, self.column_names = row_names, column_names
        self.is_sparse, self.has_entries = is_sparse, not isinstance(stored, ExternalTable)
        self.column_means = self.fill_values = make_read_only(means)
        #: `None` without `has_entries`.
        self.column_variances: Any = make_read_only(variances) if self.has_entries else None
        self.column_counts, self.row_counts = map(make_read_only, (column_counts, row_counts))
        self.row_scale, self.column_scale = (make_read_only(np.ones(size)) for size in self.shape)
        self.column_center = make_read_only(np.zeros(self.shape[1]))
        self.rounding = stored.rounding

    def transform(
        self,
        row_scale: ArrayLike | None = None,
        column_center: ArrayLike | None = None,
        column_scale: ArrayLike | None = None,
        fill_values: ArrayLike | None = None,
    ) -> Self:
        """Return a view in which the given parameters replace the current ones."""
        parameters = row_scale, column_center, column_scale, fill_values
        attributes = {}
        for name, values in zip(TableParameters._fields, parameters, strict=True):
            if values is not None:
                vector = check_vector(name, values, len(getattr(self, name)))
                attributes[name] = make_read_only(vector.astype(np.float64))
        return self._replace_attributes(**attributes)

    def astype(self, dtype: DTypeLike) -> Self:
        """Return a view whose products are computed in `dtype`: float32 or float64."""
        dtype = np.dtype(dtype)
        if dtype not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, got {dtype}")
        rounding = max(float(np.finfo(dtype.name).eps), self._stored.rounding)
        return self._replace_attributes(dtype=dtype, block_dtype=dtype, rounding=rounding)

    def apply_block(self, block: Block, transpose: bool = False) -> Block:
        self._check_length(block, 0 if transpose else 1)
        return self._products.multiply_block(block, transpose)

    def apply_gram(self, block: Block, side: int) -> Block:
        if side != self.fused_side:
            return super().apply_gram(block, side)
        self._check_length(block, side)
        return self._products.multiply_gram(block)

    def sum_squares(self, power: int = 2) -> tuple[Floats, Floats]:
        """Return the row sums and the column sums of Y's entries to the `power` 2 or 4."""
        if power not in (2, 4):
            raise ValueError(f"power must be 2 or 4, got {power!r}")
        return self._products.sum_powers(int(power))

    @cached_property
    def _products(self) -> TableProducts:
        parameters = TableParameters(*(getattr(self, name) for name in TableParameters._fields))
        return self._stored.bind_parameters(parameters, self.block_dtype)

    def _replace_attributes(self, **attributes: Any) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self), **attributes)
        other.__dict__.pop("_products", None)
        return other

    def _check_length(self, block: Block, side: int) -> None:
        if block.shape[1] != self.shape[side]:
            raise ValueError(
                f"the vectors must have length {self.shape[side]} for a table of shape "
                f"{self.shape}, got {block.shape[1]}"
            )


def convert_to_table(matrix: Any) -> Table:
    """Validate an array, sparse matrix, DataFrame or `LinearOperator`, and wrap it."""
    if isinstance(matrix, Table):
        return matrix
    if isinstance(matrix, LinearOperator):
        external = ExternalTable(matrix)
        return Table(external, external.backend)
    names = (matrix.index, matrix.columns) if is_frame(matrix) else (None, None)
    entries = convert_entries(matrix)
    stored = CPU.store_table(entries)
    check_magnitudes(entries, stored.statistics, *names)
    return Table(stored, CPU, sparse.issparse(entries), *names)
