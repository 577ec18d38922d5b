"""Recognizing the null space of a Gram matrix, which separates from the bulk but is no spike."""

from functools import cached_property
from typing import Any

import numpy as np

from fastamp.operators.base import Operator
from fastamp.utils.types import Floats

from .outliers import Outlier

# A dense matrix of lower rank is taken as spikes without noise, and otherwise as sampling noise.
_MIN_BAND_RANK = 10
# Centering a Gram matrix, or turning it into squared distances, puts at most this many eigenvalues
# on the other side of its null space.
_MAX_OPPOSITE_COUNT = 2
# The relative variance of k ≥ 10 sample eigenvalues is k/N for white data and more for any other.
# It has k(k + 1)/2 degrees of freedom, so it is under this fraction of that with probability 10⁻⁷.
_MIN_SPREAD_FRACTION = 0.25
_COLUMN_COUNT = 8
# Entries saved with six digits move a zero eigenvalue by less than this fraction of its gap.
_ZERO_TOLERANCE = 1e-4
# Entries saved with three decimals spread a correlation matrix's null space over less than this
# fraction of its gap. Under Wigner noise, so narrow a bulk needs every snr to exceed 6400.
_MAX_NULL_WIDTH = 0.05


def is_rounded_null_space(low: Any, high: Any, next_value: Any) -> Any:
    """Check whether eigenvalues from `low` to `high` are zeros, on the scale of `next_value`."""
    return (low < 0) & (high > 0) & (high - low < _MAX_NULL_WIDTH * (next_value - high))


class NullSpaceDetector:
    """The tests for a null space. It multiplies only when the eigenvalues suggest one."""

    def __init__(self, operator: Operator, sample_count: int | None) -> None:
        self._operator, self._tolerance = operator, 64 * np.finfo(operator.dtype).eps
        self._indices = np.unique(np.linspace(0, operator.size - 1, _COLUMN_COUNT).astype(int))
        #: The sides that can have spikes.
        self.sides = (1, -1) if sample_count is None else (1,)
        #: The number of top eigenvalues that can lie outside the null space.
        self.max_rank = operator.size
        if sample_count is not None and sample_count < operator.size:
            self.max_rank = max(sample_count - 1, 0)

    def is_noise_band(self, distances: Floats, opposite_count: int) -> bool:
        """Check whether eigenvalues at these `distances` from an atom could be a sample's range.

        `opposite_count` eigenvalues lie on the atom's other side.
        """
        rank = len(distances)
        if rank < _MIN_BAND_RANK or opposite_count > _MAX_OPPOSITE_COUNT:
            return False
        if np.var(distances / distances.mean()) < _MIN_SPREAD_FRACTION * rank / self._operator.size:
            return False
        # With no more distinct rows than its rank, a matrix is constant on blocks.
        return self._is_dense and self._count_distinct_rows() > rank + opposite_count

    def select_range(self, values: Floats, resolution: float) -> Floats:
        """Return the eigenvalues before the null space. `values` run inward from either end."""
        values = values[: self.max_rank]
        if not len(values):
            return values
        starts = np.flatnonzero(np.abs(np.diff(values, prepend=np.inf)) > resolution)
        lengths = np.diff(starts, append=len(values))
        # An atom of the noise, such as Rademacher's, leaves a comparable mass beyond it.
        atoms = starts[(lengths > 1) & (3 * lengths > 2 * (len(values) - starts))]
        if len(atoms):
            rank, opposite_count = atoms[0], len(values) - atoms[0] - lengths[starts == atoms[0]][0]
        else:
            ranks = 1 + np.flatnonzero(is_rounded_null_space(values[-1], values[1:], values[:-1]))
            rank, opposite_count = next(iter(ranks[ranks >= _MIN_BAND_RANK]), 0), 0
        is_band = self.is_noise_band(values[:rank] - values[rank], opposite_count)
        return values[:rank] if is_band else values

    def remove_null_vectors(
        self, outliers: list[Outlier], bulk_mean: float, bulk_variance: float, resolution: float
    ) -> list[Outlier]:
        """Return `outliers`, without those at the bottom if the lowest is a null vector."""
        bottom = sorted((item for item in outliers if item.side < 0), key=lambda item: item.value)
        if not bottom:
            return outliers
        lowest, distance = bottom[0].value, bulk_mean - bottom[0].value
        is_null = abs(lowest) <= max(resolution, _ZERO_TOLERANCE * distance)
        # Without noise, as in a complete multipartite graph, the lowest eigenvalues are signal.
        if not is_null and bulk_variance > resolution**2:
            is_repeated = len(bottom) > 1 and bottom[1].value - lowest <= resolution
            vector = self._operator.backend.transfer_to_host(bottom[0].vector)
            # Noise rotates a constant spike's eigenvector by sin² ≈ variance/distance². The null
            # vector of a centered Gram matrix is rotated only by the removed diagonal.
            squared_sine = float(vector.var()) * vector.size
            is_constant = squared_sine < min(bulk_variance / distance**2, 1.0) / 4
            is_null = (is_repeated or is_constant) and self._is_hollow and self._is_dense
        return [item for item in outliers if item.side >= 0] if is_null else outliers

    def _count_distinct_rows(self) -> int:
        keys = np.sort(np.sqrt(np.arange(2, len(self._columns) + 2)) @ self._columns)
        return 1 + int(np.sum(np.diff(keys) > 64 * self._operator.rounding * np.abs(keys).max()))

    @property
    def _is_dense(self) -> bool:
        off_diagonal_count = self._is_nonzero.sum() - self._is_diagonal_nonzero.sum()
        return bool(2 * off_diagonal_count > len(self._indices) * (self._operator.size - 1))

    @property
    def _is_hollow(self) -> bool:
        return not self._is_diagonal_nonzero.any()

    @property
    def _is_diagonal_nonzero(self) -> Floats:
        return self._is_nonzero[np.arange(len(self._indices)), self._indices]

    @cached_property
    def _is_nonzero(self) -> Floats:
        magnitudes = np.abs(self._columns)
        return magnitudes > self._tolerance * magnitudes.max(axis=1, keepdims=True)

    @cached_property
    def _columns(self) -> Floats:
        """A few columns of the matrix, as rows."""
        return self._operator.matvec(
            1.0 * (self._indices[:, None] == np.arange(self._operator.size))
        )
