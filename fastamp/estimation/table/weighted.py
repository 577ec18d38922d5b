"""The matrix that is analyzed: a table's informative rows and columns, centered and weighted."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastamp.backends.block import Block
from fastamp.operators.rectangular import RectangularOperator
from fastamp.operators.table import Table
from fastamp.utils.types import Floats

type Pair[T] = tuple[T, T]

# Smaller tables are multiplied in float64, since their time is not spent in the products.
_MIN_FLOAT32_ENTRY_COUNT = 2**20


class _ColumnGram(NamedTuple):
    row_weights: Floats
    columns: Floats
    matrix: Floats


@dataclass(frozen=True, eq=False)
class PreparedTable:
    """The rows and columns `indices` of a table, in units where the mean variance is 1.

    A centered row or column is divided by its `observed_fractions`, which undoes the attenuation of
    its signal by mean imputation. `column_scale` is the standardization that the user asked for.
    """

    table: Table
    indices: Pair[Floats]
    observed_fractions: Pair[Floats]
    column_scale: Floats
    unit: float
    is_centered: bool
    on_product: Callable[[], None]
    #: The Gram matrices of its columns so far, without their weights. Its folds share the list.
    column_grams: list[_ColumnGram] = field(default_factory=list)

    @classmethod
    def from_table(
        cls, table: Table, center: bool, scale: bool, on_product: Callable[[], None]
    ) -> PreparedTable:
        """Drop the empty rows, and the columns that are zero after centering or have no scale."""
        row_count, column_count = table.shape
        if scale and not table.has_entries:
            raise ValueError("scale=True needs the entries, which a LinearOperator does not have")
        variances = table.column_variances if table.has_entries else np.ones(column_count)
        squares = variances if center else variances + table.column_means**2
        rows = np.flatnonzero(table.row_counts)
        columns = np.flatnonzero(variances if scale else squares)
        column_scale = np.where(variances > 0, variances, 1) ** (-0.5 if scale else 0.0)
        # Without centering, the imputed means carry the signal.
        counts = table.row_counts[rows], table.column_counts[columns]
        fractions = [
            count / count.mean() if center and len(count) else 0 * count + 1.0 for count in counts
        ]
        unit = math.sqrt(np.sum((squares * column_scale**2)[columns] / len(columns))) or 1.0
        if table.has_entries and row_count * column_count >= _MIN_FLOAT32_ENTRY_COUNT:
            table = table.astype(np.float32)
        fraction_pair = fractions[0], fractions[1]
        return cls(table, (rows, columns), fraction_pair, column_scale, unit, center, on_product)

    @property
    def shape(self) -> Pair[int]:
        """The counts of the rows and columns that are kept."""
        return len(self.indices[0]), len(self.indices[1])

    @property
    def observed_fraction(self) -> float:
        """The factor by which imputation attenuates the signal as a whole."""
        return float(self.table.column_counts[self.indices[1]].mean() / self.shape[0])

    def expand_vectors(self, vectors: Floats, side: int) -> Floats:
        """Insert zeros along the last axis, for the rows or columns that were dropped."""
        length = self.table.shape[side]
        if vectors.shape[-1] == length:
            return vectors
        expanded = np.zeros((*vectors.shape[:-1], length), vectors.dtype)
        expanded[..., self.indices[side]] = vectors
        return expanded


class WeightedTable(RectangularOperator):
    """A prepared table whose rows and columns are multiplied by `weights`."""

    def __init__(self, prepared: PreparedTable, weights: Pair[Floats]) -> None:
        table = prepared.table
        super().__init__(prepared.shape, table.dtype, table.backend)
        self.prepared, self.weights = prepared, weights
        self.block_dtype, self.rounding = table.block_dtype, table.rounding
        self.fused_side, self.is_sparse = table.fused_side, table.is_sparse
        self.has_entries = table.has_entries

    @cached_property
    def view(self) -> Table:
        """The whole table, with a scale of zero where it is dropped."""
        prepared, table = self.prepared, self.prepared.table
        row_scale, column_scale = (
            prepared.expand_vectors(self.weights[side] / prepared.observed_fractions[side], side)
            for side in (0, 1)
        )
        column_scale = column_scale * prepared.column_scale / prepared.unit
        center = table.column_means if prepared.is_centered else None
        view = table.transform(row_scale, center, column_scale)
        if center is None or np.ptp(row_scale[prepared.indices[0]]) == 0:
            return view
        # The unweighted mean would spread the noisiest rows over all others, as a false spike.
        shift = view.multiply_vectors(row_scale[None], 1)[0] / (row_scale @ row_scale)
        center = center + shift / np.where(column_scale > 0, column_scale, np.inf)
        return view.transform(column_center=center, fill_values=center)

    @cached_property
    def squared_norms(self) -> Pair[Floats]:
        """Those of each row, and of each column."""
        return self._sum_powers(2)

    @cached_property
    def entry_squares(self) -> Pair[Floats]:
        """Σy⁴/Σy² over each row and each column: the square of the entries that carry its norm."""
        pairs = zip(self._sum_powers(4), self.squared_norms, strict=True)
        rows, columns = (sums / np.where(norms > 0, norms, 1) for sums, norms in pairs)
        return rows, columns

    def select_columns(self, mask: Floats) -> WeightedTable:
        """Return the table of the columns in `mask`."""
        (rows, columns), fractions = self.prepared.indices, self.prepared.observed_fractions
        prepared = replace(
            self.prepared,
            indices=(rows, columns[mask]),
            observed_fractions=(fractions[0], fractions[1][mask]),
        )
        return WeightedTable(prepared, (self.weights[0], self.weights[1][mask]))

    def _sum_powers(self, power: int) -> Pair[Floats]:
        """Return the sums of the entries to this `power` over each row, and over each column."""
        row_sums, column_sums = self.view.sum_squares(power)
        rows, columns = self.prepared.indices
        self.prepared.on_product()
        return row_sums[rows], column_sums[columns]

    def apply_block(self, block: Block, transpose: bool = False) -> Block:
        side = int(transpose)
        return self._select(self.view.apply_block(self._expand(block, 1 - side), transpose), side)

    def apply_gram(self, block: Block, side: int) -> Block:
        return self._select(self.view.apply_gram(self._expand(block, side), side), side)

    def build_gram(self, side: int) -> Floats:
        """Derive the columns' from an earlier one with the same row weights, if there is one."""
        if side == 0:
            return super().build_gram(side)
        grams, columns = self.prepared.column_grams, self.prepared.indices[1]
        weights = np.outer(self.weights[1], self.weights[1])
        for gram in grams:
            has_columns = np.isin(columns, gram.columns).all()
            if has_columns and np.array_equal(gram.row_weights, self.weights[0]):
                indices = np.searchsorted(gram.columns, columns)
                return gram.matrix[np.ix_(indices, indices)] * weights
        matrix = super().build_gram(side)
        grams.append(_ColumnGram(self.weights[0], columns, matrix / weights))
        return matrix

    def _expand(self, block: Block, side: int) -> Block:
        vectors = self.prepared.expand_vectors(self.backend.transfer_to_host(block), side)
        return self.backend.transfer_from_host(vectors, self.block_dtype)

    def _select(self, block: Block, side: int) -> Block:
        self.prepared.on_product()
        if block.shape[1] == self.shape[side]:
            return block
        vectors = self.backend.transfer_to_host(block).take(self.prepared.indices[side], axis=1)
        return self.backend.transfer_from_host(vectors, self.block_dtype)
