"""One spike of a matrix, as a rank-one matrix that knows its own outliers."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastamp.backends.block import Block, BlockList
from fastamp.measurement.lanczos_provider import LanczosProvider
from fastamp.measurement.provider import Eigenpair
from fastamp.models.eigenbasis import ProviderOperator
from fastamp.operators.base import Operator
from fastamp.operators.diagonal_polynomial import DiagonalPolynomials
from fastamp.operators.updated import UpdatedOperator
from fastamp.spectra import Spectrum
from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats


class Decomposition(NamedTuple):
    """An operator's bulk and all its outliers. Unless `is_exact`, one near the bulk is missed."""

    operator: Operator
    noise: Spectrum
    outliers: Sequence[Eigenpair]
    is_exact: bool
    bulk_polynomials: DiagonalPolynomials | None = None


class IsolatedSpike(UpdatedOperator, ProviderOperator):
    """The operator with no outliers but `own`, which are orthogonal and in the span of them all.

    The rest of that span moves to the bulk's lower edge; the bulk's mean may lie in a gap.
    """

    def __init__(self, decomposition: Decomposition, own: Sequence[Eigenpair]) -> None:
        operator, self._noise, outliers, self.is_exact, self._bulk_polynomials = decomposition
        low, high = self._noise.support
        weights = [low - value for value, _ in outliers] + [value - low for value, _ in own]
        vectors = BlockList(vector for _, vector in [*outliers, *own])
        super().__init__(operator, np.array(weights) / operator.size, vectors)
        self._top = next((outlier for outlier in own if outlier.value > high), None)
        self._secondary_outliers = [outlier for outlier in own if outlier is not self._top]

    def apply_polynomial(
        self, jacobi: Jacobi, coefficients: Floats, vector: Block, eigenvector: Block | None
    ) -> Block:
        """Take the bulk's part from its polynomials, if there are any, and add the moved part."""
        if not (self._bulk_polynomials and eigenvector and self._top):
            return super().apply_polynomial(jacobi, coefficients, vector, eigenvector)
        backend, edge = self.backend, np.array(self._noise.support[:1])
        product = self._bulk_polynomials.apply_polynomial(jacobi, coefficients, vector)
        weights = backend.compute_inner_products(vector, self._vectors).probe_products[0]
        weights *= jacobi.evaluate_polynomials(edge, len(coefficients)) @ coefficients / self.size
        weights[-1] *= -1  # the last vector is `eigenvector`, in the span of the others
        backend.combine_blocks(product, self._vectors, weights, base=product)
        return product

    def get_noise(self) -> Spectrum:
        return self._noise

    def has_outlier(self) -> bool:
        return self._top is not None

    def get_top_eigenvalue(self) -> float:
        return self._top.value if self._top else self._noise.support[1]

    def get_top_eigenvector(self) -> Block:
        return self._top.vector if self._top else self._edge_eigenvector

    def find_secondary_outliers(self) -> list[Eigenpair]:
        return self._secondary_outliers

    @cached_property
    def _edge_eigenvector(self) -> Block:
        return LanczosProvider(self, 0, False, 0).get_top_eigenvector()
