"""Spectra whose transforms and cumulants have closed forms."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastamp.utils.types import Floats
from fastamp.utils.validation import check_number

from .base import Spectrum
from .jacobi import Jacobi
from .transforms import evaluate_semicircle_stieltjes

_SQRT_3 = math.sqrt(3)


@dataclass(frozen=True)
class Rademacher(Spectrum):
    """The spectrum with atoms of mass ½ at ±1: R(x) = (√(1 + 4x²) − 1)/(2x).

    Examples
    --------
    >>> Rademacher().free_cumulants(6).tolist()
    [0.0, 1.0, 0.0, -1.0, 0.0, 2.0]
    """

    @property
    def support(self) -> tuple[float, float]:
        return -1.0, 1.0

    @property
    def atoms(self) -> tuple[Floats, Floats]:
        return np.array([-1.0, 1.0]), np.array([0.5, 0.5])

    @property
    def bands(self) -> list[tuple[float, float]]:
        return []

    def density(self, x: ArrayLike) -> Floats:
        return np.zeros(np.shape(x))[()]

    def _evaluate_near_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        return 1 / z, -1 / z**2

    def _evaluate_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        root = np.hypot(1, 2 * x)
        return np.asarray(2 * x / (1 + root)), np.asarray(2 / (root * (1 + root)))

    def _compute_cumulants(self, k: int) -> Floats:
        # The even cumulants are signed Catalan numbers, computed by their ratio recurrence.
        indices, cumulants = np.arange(k // 2), np.zeros(k)
        cumulants[1::2] = np.cumprod(np.where(indices, (2 - 4 * indices) / (indices + 1), 1))
        return cumulants


@dataclass(frozen=True)
class Uniform(Spectrum):
    """The uniform spectrum on [−√3, √3]: R(x) = √3·coth(√3x) − 1/x.

    Examples
    --------
    >>> Uniform().edge_stieltjes  # every spike produces an outlier
    inf
    """

    @property
    def support(self) -> tuple[float, float]:
        return -_SQRT_3, _SQRT_3

    def density(self, x: ArrayLike) -> Floats:
        return (np.abs(x) <= _SQRT_3) / (2 * _SQRT_3)

    def _compute_edge_stieltjes(self, side: int) -> float:
        return math.inf

    def _evaluate_near_stieltjes(self, z: Floats) -> tuple[Floats, Floats]:
        lower_offset, upper_offset = z - -_SQRT_3, z - _SQRT_3
        value = (np.log(lower_offset) - np.log(upper_offset)) / (2 * _SQRT_3)
        return value, -1 / (lower_offset * upper_offset)

    def _evaluate_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        # Lambert's continued fraction avoids the closed form's cancellation for |y| ≤ 1.
        y = _SQRT_3 * x
        small_y, large_y = np.clip(y, -1, 1), np.where(abs(y) > 1, y, 1.0)
        ratio = np.zeros_like(y)
        for odd_number in range(21, 1, -2):
            ratio = 1 / (odd_number + small_y**2 * ratio)
        coth, decay = 1 / np.tanh(large_y), np.exp(-2 * abs(large_y))
        value = np.where(abs(y) > 1, coth - 1 / large_y, small_y * ratio)
        large_slope = 1 / large_y**2 - 4 * decay / (1 - decay) ** 2
        slope = np.where(abs(y) > 1, large_slope, 1 - (small_y * ratio) ** 2 - 2 * ratio)
        return np.asarray(_SQRT_3 * value), np.asarray(3 * slope)

    def _compute_cumulants(self, k: int) -> Floats:
        from scipy.special import zeta  # deferred, to keep `import fastamp` fast

        half_orders, cumulants = np.arange(1, k // 2 + 1), np.zeros(k)
        cumulants[1::2] = -2 * zeta(2 * half_orders) * (-3 / np.pi**2) ** half_orders
        return cumulants


@dataclass(frozen=True)
class MarchenkoPastur(Spectrum):
    """The standardised spectrum of a sample covariance matrix: R(x) = x/(1 − √ratio·x).

    Parameters
    ----------
    ratio : float
        Dimension divided by sample size, stored as an attribute of the same name. Above 1, the
        null space is an atom of mass 1 − 1/ratio.

    Raises
    ------
    ValueError
        If `ratio` is not positive and finite.

    Examples
    --------
    >>> MarchenkoPastur(0.25).support
    (-1.5, 2.5)
    """

    ratio: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "ratio", check_number("ratio", self.ratio, 0, strict=True))

    @property
    def _skewness(self) -> float:
        return math.sqrt(self.ratio)

    @property
    def support(self) -> tuple[float, float]:
        low = -1 / self._skewness if self.ratio > 1 else self._skewness - 2
        return low, self._skewness + 2

    @property
    def atoms(self) -> tuple[Floats, Floats]:
        if self.ratio <= 1:
            return super().atoms
        return np.array([-1 / self._skewness]), np.array([1 - 1 / self.ratio])

    @property
    def bands(self) -> list[tuple[float, float]]:
        return [(self._skewness - 2, self._skewness + 2)]

    def density(self, x: ArrayLike) -> Floats:
        low, high = self.bands[0]
        clipped = np.clip(x, low, high)
        root = np.sqrt((clipped - low) * (high - clipped))
        return root / (2 * np.pi * np.maximum(1 + self._skewness * clipped, 1e-300))

    def _compute_edge_stieltjes(self, side: int) -> float:
        inverse = 1 + side * self._skewness
        return 1 / inverse if inverse > 0 else math.inf

    def _evaluate_near_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        return evaluate_semicircle_stieltjes(z - self._skewness)

    def _evaluate_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        inverse = 1 / (1 - self._skewness * x)
        return np.asarray(x * inverse), np.asarray(inverse**2)

    def _compute_cumulants(self, k: int) -> Floats:
        return np.append(0.0, self._skewness ** np.arange(k - 1))

    def _build_jacobi(self, n: int) -> Jacobi:
        return Jacobi(np.append(0.0, np.full(n - 1, self._skewness)), np.ones(n - 1))
