"""Spectra of matrix ensembles with a polynomial potential: a polynomial times a semicircle."""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

from fastamp.utils.types import Floats
from fastamp.utils.validation import check_number, check_vector

from .base import Spectrum
from .cumulants import compute_free_cumulants
from .equilibrium import solve_equilibrium
from .transforms import evaluate_semicircle_stieltjes


def _compute_catalan(k: int) -> int:
    """Return the k-th Catalan number, which is moment 2k of the semicircle."""
    return math.comb(2 * k, k) // (k + 1)


class _Potential(Spectrum):
    """A spectrum with the density P(x²)·√(4a² − x²)/(2π), unless `_scaled_density` is replaced."""

    _center = 0.0

    def _compute_density_parameters(self) -> tuple[Decimal, list[Decimal]]:
        """Return a² and P's coefficients by ascending degree, in the current decimal precision."""
        raise NotImplementedError

    @cached_property
    def _scaled_density(self) -> tuple[float, Floats]:
        """The scale a, and the polynomial ratio of the density of γ/a to the semicircle's."""
        a_squared, factors = self._compute_density_parameters()
        coefficients = np.zeros(2 * len(factors) - 1)
        coefficients[::2] = [factor * a_squared ** (j + 1) for j, factor in enumerate(factors)]
        return math.sqrt(a_squared), coefficients

    @cached_property
    def _stieltjes_series(self) -> Floats:
        """The coefficients of G of γ/a in powers of the semicircle's G, free of cancellation."""
        series = np.zeros(len(self._scaled_density[1]) + 1)
        for degree, coefficient in enumerate(self._scaled_density[1]):
            for k in range(degree // 2 + 1):
                path_count = math.comb(degree, k) - (math.comb(degree, k - 1) if k else 0)
                series[degree - 2 * k + 1] += coefficient * path_count
        return series

    @property
    def support(self) -> tuple[float, float]:
        radius = 2 * self._scaled_density[0]
        return self._center - radius, self._center + radius

    def density(self, x: ArrayLike) -> Floats:
        a, coefficients = self._scaled_density
        w = np.clip((np.asarray(x) - self._center) / a, -2, 2)
        return polynomial.polyval(w, coefficients) * np.sqrt((2 - w) * (2 + w)) / (2 * np.pi * a)

    def _evaluate_near_stieltjes(self, z: Floats) -> tuple[Floats, Floats]:
        a, series = self._scaled_density[0], self._stieltjes_series
        u, slope = evaluate_semicircle_stieltjes((z.real - self._center) / a + 1j * (z.imag / a))
        series_slope = polynomial.polyval(u, series[1:] * np.arange(1, len(series)))
        return polynomial.polyval(u, series) / a, series_slope * slope / a**2

    def _compute_cumulants(self, k: int) -> Floats:
        return compute_free_cumulants(self._compute_exact_moments, k)

    def _compute_exact_moments(self, count: int) -> list[Decimal]:
        a_squared, factors = self._compute_density_parameters()
        moments = [Decimal(0)] * count
        for half_order in range(1, count // 2 + 1):
            for j, factor in enumerate(factors):
                k = half_order + j
                moments[2 * half_order - 1] += factor * a_squared ** (k + 1) * _compute_catalan(k)
        return moments


@dataclass(frozen=True)
class Semicircle(_Potential):
    """The spectrum of Wigner matrices, with density √(4 − x²)/(2π) and R(x) = x.

    Examples
    --------
    >>> Semicircle().moments(6)[1::2].round(6).tolist()
    [1.0, 2.0, 5.0]
    """

    def _compute_density_parameters(self) -> tuple[Decimal, list[Decimal]]:
        return Decimal(1), [Decimal(1)]

    def _evaluate_near_self_energy(self, z: Floats) -> tuple[Floats, Floats]:
        return evaluate_semicircle_stieltjes(z)

    def _evaluate_r_transform(self, x: Floats) -> tuple[Floats, Floats]:
        return x.copy(), np.ones_like(x)

    def _compute_cumulants(self, k: int) -> Floats:
        return (np.arange(k) == 1).astype(float)


@dataclass(frozen=True)
class Quartic(_Potential):
    """The spectrum for the potential μx²/2 + cx⁴/4, with c chosen for variance 1.

    Parameters
    ----------
    mu : float
        Coefficient μ, from 0 to 1, stored as an attribute of the same name. μ = 1 gives the
        semicircle.

    Raises
    ------
    ValueError
        If `mu` is outside [0, 1].

    Examples
    --------
    >>> Quartic(0).free_cumulants(4).round(6).tolist()
    [0.0, 1.0, 0.0, -0.3125]
    """

    mu: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "mu", check_number("mu", self.mu, 0, 1))

    def _compute_density_parameters(self) -> tuple[Decimal, list[Decimal]]:
        mu = Decimal(self.mu)
        c = (8 - 9 * mu + ((4 - 3 * mu) ** 3).sqrt()) / 27
        a_squared = 2 / (mu + (mu * mu + 12 * c).sqrt())
        return a_squared, [mu + 2 * a_squared * c, c]


@dataclass(frozen=True)
class Sextic(_Potential):
    """The spectrum for the potential cx⁶/6, with c = 27/80 for variance 1.

    Examples
    --------
    >>> round(Sextic().support[1] ** 2, 6)
    2.666667
    """

    def _compute_density_parameters(self) -> tuple[Decimal, list[Decimal]]:
        c, a_squared = Decimal(27) / 80, Decimal(2) / 3
        return a_squared, [6 * c * a_squared**2, 2 * c * a_squared, c]


@dataclass(frozen=True, init=False)
class Potential(_Potential):
    """The limiting spectrum of matrices with the density exp(−N·Tr V(Z)/2), for a polynomial V.

    It is neither centred nor rescaled.

    Parameters
    ----------
    coefficients : array_like of shape (degree + 1,)
        V(x) = Σ `coefficients[k]`·xᵏ, stored as a tuple. The degree must be even and at most 24,
        and the leading coefficient positive.

    Raises
    ------
    ValueError
        If V does not confine the eigenvalues, or if they occupy more than one interval.

    Examples
    --------
    >>> [round(edge, 6) for edge in Potential([0, -1, 0.5]).support]
    [-1.0, 3.0]
    """

    coefficients: tuple[float, ...]

    def __init__(self, coefficients: ArrayLike) -> None:
        values = np.trim_zeros(check_vector("coefficients", coefficients).astype(float), "b")
        center, scale, ratio = solve_equilibrium(values)
        attributes = {"_center": center, "_scaled_density": (scale, ratio)}
        vars(self).update(attributes, coefficients=tuple(values.tolist()))

    def _compute_cumulants(self, k: int) -> Floats:
        return super()._compute_cumulants(k) + self._center * (np.arange(k) == 0)

    def _compute_exact_moments(self, count: int) -> list[Decimal]:
        """Return the moments about the center of the support."""
        scale, ratio = self._scaled_density
        moments = [
            Decimal(scale) ** order
            * sum(
                Decimal(factor) * _compute_catalan((order + degree) // 2)
                for degree, factor in enumerate(ratio.tolist())
                if (order + degree) % 2 == 0
            )
            for order in range(count + 1)
        ]
        return [moment / moments[0] for moment in moments[1:]]
