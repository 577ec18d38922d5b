"""A rectangular matrix's top singular triplet and noise, measured when an algorithm asks."""

import math
from functools import cached_property

import numpy as np

from fastamp.backends.block import Block
from fastamp.operators.rectangular import RectangularOperator
from fastamp.spectra import Empirical, Spectrum

from .provider import SingularProvider
from .singular import SingularMeasurement, SingularSearch

# The squared singular value that represents the noise of a zero matrix.
_MIN_NOISE = 1e-100


def select_singular_provider(operator: RectangularOperator) -> SingularProvider:
    """Return the operator itself if it knows its spectrum, and otherwise measure it."""
    return operator if isinstance(operator, SingularProvider) else MeasuredProvider(operator)


class MeasuredProvider(SingularProvider):
    """Every outlier but the top one counts as noise.

    The noise takes a block of probes. If it has not been requested, one probe finds the outlier.
    """

    is_exact = False

    def __init__(self, operator: RectangularOperator) -> None:
        self._operator, self.shape = operator, operator.shape
        # A higher degree resolves single values at the edge, which the measured noise does not.
        self.max_degree = round(min(operator.shape) ** (1 / 3))
        self._is_noise_requested = False

    def get_noise(self) -> Spectrum:
        self._is_noise_requested = True
        noise, squares = self._block_measurement.noise, self._block_measurement.singular_values**2
        nodes, weights = noise.atoms
        if not noise.mean:  # a filter needs a scale, so an exactly low rank gets rounding error
            nodes = np.array([max(self._operator.rounding**2 * squares.sum(), _MIN_NOISE)])
        counts = weights * max(min(self.shape) - len(squares), 1)
        return Empirical(
            np.append(nodes, squares[1:]), np.append(counts, np.ones_like(squares[1:]))
        )

    def has_outlier(self) -> bool:
        return len(self._measurement.singular_values) > 0

    def get_top_eigenvalue(self) -> float:
        return self._measurement.singular_values.item(0) ** 2

    def get_singular_vector(self, side: int) -> Block:
        vector = self._measurement.vectors[side][0] * math.sqrt(self.shape[side])
        return self._operator.backend.transfer_from_host(vector, self._operator.block_dtype)

    @cached_property
    def _measurement(self) -> SingularMeasurement:
        if not self._is_noise_requested:
            with self._operator.limit_blas_threads():
                search = SingularSearch(self._operator, None, block_size=1)
                measurement = search.measure(min_steps=0)
            if search.has_clear_outlier():  # one probe is too noisy to decide a marginal one
                return measurement
        return self._block_measurement

    @cached_property
    def _block_measurement(self) -> SingularMeasurement:
        with self._operator.limit_blas_threads():
            return SingularSearch(self._operator, None).measure(min_steps=int(self.max_degree) + 1)
