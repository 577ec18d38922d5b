"""A rectangular `LinearOperator` as the storage of a table."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from fastamp.backends.base import Backend, TableParameters, TableStatistics
from fastamp.backends.block import Block
from fastamp.backends.cpu import CPU
from fastamp.utils.types import Floats

from .rectangular import RectangularOperator
from .table_input import check_table_shape


class ExternalTable:
    """A matrix that is known by its products alone. No entry is missing."""

    fused_side: int | None = None
    nbytes = 0

    def __init__(self, operator: LinearOperator) -> None:
        check_table_shape(operator.shape)
        dtype = np.dtype(operator.dtype)
        if dtype.kind not in "biuf":
            raise TypeError(f"the operator must be real, but has dtype {dtype}")
        self._operator = operator
        self.backend: Backend = CPU
        self.rounding = float(np.finfo(np.float32 if dtype == np.float32 else np.float64).eps)
        if isinstance(operator, RectangularOperator):
            self.backend, self.rounding = operator.backend, operator.rounding
        row_count, column_count = operator.shape
        try:
            sums = self.multiply_vectors(np.ones((1, row_count)), True)[0]
        except NotImplementedError as error:
            raise TypeError("a rectangular operator must define rmatvec") from error
        self.statistics = TableStatistics(
            sums / row_count,
            np.full(column_count, np.nan),
            np.full(column_count, row_count),
            np.full(row_count, column_count),
        )

    def multiply_vectors(self, vectors: Floats, transpose: bool) -> Floats:
        """Return a new float64 array of the products with the rows of `vectors`."""
        operator = self._operator
        # The copies guard against an operator that works in place or reuses its output.
        if len(vectors) == 1:
            multiply = operator.rmatvec if transpose else operator.matvec
            products = np.array(multiply(vectors[0].copy()), np.float64)[None]
        else:
            multiply = operator.rmatmat if transpose else operator.matmat
            products = np.array(multiply(vectors.copy().T).T, np.float64, order="C")
        if not np.isfinite(products).all():
            raise ValueError("the operator returned NaN or infinity; its entries must be finite")
        return products

    def bind_parameters(self, parameters: TableParameters, dtype: np.dtype) -> _ExternalProducts:
        return _ExternalProducts(self, parameters, dtype)


class _ExternalProducts(NamedTuple):
    table: ExternalTable
    parameters: TableParameters
    dtype: np.dtype

    def multiply_block(self, block: Block, transpose: bool) -> Block:
        row_scale, center, column_scale, _ = self.parameters
        vectors = self.table.backend.transfer_to_host(block)
        vectors = vectors * (row_scale if transpose else column_scale)
        products = self.table.multiply_vectors(vectors, transpose)
        if transpose:
            products -= np.outer(vectors.sum(axis=1), center)
        else:
            products -= np.einsum("kj,j->k", vectors, center)[:, None]
        products *= column_scale if transpose else row_scale
        return self.table.backend.transfer_from_host(products, self.dtype)

    def multiply_gram(self, block: Block) -> Block:
        raise NotImplementedError("a LinearOperator has no fused side")

    def sum_powers(self, power: int) -> tuple[Floats, Floats]:
        raise TypeError("sum_squares requires the entries, which a LinearOperator does not have")
