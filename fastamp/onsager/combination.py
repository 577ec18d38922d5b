"""Reducing all iterates to one scalar channel: c = Σ⁻¹μ and g = c·μ (91), one row at a time."""

import enum

import numpy as np

from fastamp.spectra import Spectrum
from fastamp.utils.arrays import grow_matrix
from fastamp.utils.types import Floats
from fastamp_kernels.schedule import VARIANCE_ROUNDING, extend_combination

# A finite substitute for an infinite gain.
_EXACT_GAIN = 1e12


class Innovation(enum.Enum):
    """What the latest iterate contains beyond the earlier ones."""

    NOISY_SIGNAL = enum.auto()
    NOTHING = enum.auto()
    EXACT_SIGNAL = enum.auto()


class Combination:
    """r = Σ `weights`·x is distributed as gX + √g·N(0, 1), with g = `gain`.

    `rounding` is the relative error of a product, if Σ is measured from vectors.
    """

    def __init__(self, noise: Spectrum, rounding: float = 0.0) -> None:
        self.weights, self.gain, self._noise = np.zeros(0), 0.0, noise
        self._tolerance = max(VARIANCE_ROUNDING, (30 * rounding) ** 2)
        self._means, self._precisions = np.zeros((2, 32))
        self._directions = np.zeros((32, 32))
        self._is_frozen = False

    def append_iterate(self, mean: float, covariance: Floats) -> Innovation:
        """Add an iterate's μ and its row of Σ."""
        t = len(covariance) - 1
        previous, self.weights = self.weights, np.zeros(t + 1)
        self.weights[:t] = previous
        if self._is_frozen:
            return Innovation.NOTHING
        if t == len(self._means):
            self._means = np.resize(self._means, 2 * t)
            self._precisions = np.resize(self._precisions, 2 * t)
            self._directions = grow_matrix(self._directions, 2 * t)
        self._means[t] = mean
        state = self._directions, self._precisions, covariance, self._means, self.weights
        residual_mean, variance, increase = extend_combination(*state, self._tolerance)
        if self._is_exact(t, residual_mean, variance):
            direction = self._directions[t, : t + 1]
            self.weights, self.gain = _EXACT_GAIN / residual_mean * direction, _EXACT_GAIN
            self.freeze_weights()
            return Innovation.EXACT_SIGNAL
        if increase < 0:
            self.freeze_weights()
            return Innovation.NOTHING
        self.gain += increase
        return Innovation.NOISY_SIGNAL

    def freeze_weights(self) -> None:
        """Give all later iterates zero weight. Beyond a singular row, Σ is not a covariance."""
        self._is_frozen = True

    def _is_exact(self, t: int, mean: float, variance: float) -> bool:
        """A mean with zero variance needs so few atoms that the iterates span all polynomials."""
        is_noiseless = mean**2 > max(
            abs(variance) / self._tolerance**0.5, self._tolerance * self._means[t] ** 2
        )
        return is_noiseless and len(self._noise.compute_jacobi(t + 2).diagonal) <= t + 1
