"""The best polynomial Ψ for OAMP, from the spectrum's Jacobi matrix alone.

Let μ be the spectral measure of Y in the signal's direction, that of J + θe₁e₁ᵀ, and let
f = X + N/√e. For Ψ = Σcⱼpⱼ in the noise's orthonormal polynomials, the snr of Ψ(Y)f is at best
g = 1/L − 1, with

    L = min E_μ(Ψ − 1)² + ‖c‖²/e,

at 1 + g times the minimizer. This is a ridge regression. The top outlier is excluded from it: its
eigenvector is handled separately, so Ψ may take the ideal value there at no cost.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastamp.measurement.bulk import Bulk
from fastamp.measurement.gaps import find_gap_degree
from fastamp.spectra import Spectrum
from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats

_DEGREES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
LIMIT_DEGREE = 96
_TEST_SNRS = (0.1, 1.0, 10.0)
# Where the polynomials exceed this, Ψ can take any value at negligible cost.
MAX_CONSTRAINED_VALUE = 1e6


class Filter(NamedTuple):
    """OAMP's Ψ: a polynomial on the bulk, and the multiple of the top eigenvector to add."""

    jacobi: Jacobi
    coefficients: Floats
    outlier_weight: float


def build_filter(
    jacobi: Jacobi, coefficients: Floats, loss: float, overlap: float
) -> tuple[Filter, float]:
    """Scale a regression's minimizer to the Ψ whose output is gX + √g·N(0, 1); return Ψ and g."""
    loss = min(max(loss, 1e-12), 1.0)
    return Filter(jacobi, coefficients / loss, math.sqrt(overlap) / loss), 1 / loss - 1


def compute_max_loss_ratio(size: float) -> float:
    """Return the factor by which a loss may exceed the best: a third of its sampling error."""
    return 1 + 0.3 / math.sqrt(size)


class _RidgeRegression:
    """The regression at one degree, diagonalized so that any e is cheap."""

    def __init__(self, design: Floats, target: Floats) -> None:
        left, self._singular_values, self._right = np.linalg.svd(design, full_matrices=False)
        self._projections = target @ left
        self._min_loss = float(np.sum((target - left @ self._projections) ** 2))

    def compute_loss(self, snr: float) -> float:
        terms = self._projections**2 / (1 + snr * self._singular_values**2)
        return self._min_loss + float(terms.sum())

    def compute_coefficients(self, snr: float) -> Floats:
        values = self._singular_values
        return (snr * values * self._projections / (1 + snr * values**2)) @ self._right


class FilterDesign:
    """Filters for one matrix. `overlap` is its top eigenvector's, or 0 if that is not used."""

    def __init__(self, noise: Spectrum, strength: float, overlap: float, size: float) -> None:
        self._noise, self._strength, self._overlap, self._size = noise, strength, overlap, size

    def optimize_filter(self, snr: float) -> tuple[Filter, float]:
        """Return Ψ for an input of this snr e, and the gain g of its output."""
        if snr == 0:
            jacobi, coefficients = self._noise.compute_jacobi(1), np.zeros(0)
            loss = 1 - self._overlap
        else:
            jacobi, regression = self._regression
            loss, coefficients = regression.compute_loss(snr), regression.compute_coefficients(snr)
        return build_filter(jacobi, coefficients, loss, self._overlap)

    @cached_property
    def _regression(self) -> tuple[Jacobi, _RidgeRegression]:
        """The regression of the lowest degree whose loss is near the best at this N."""
        noise, strength, is_finite = self._noise, self._strength, math.isfinite(self._size)
        max_degree = _DEGREES[-1] if is_finite else LIMIT_DEGREE
        jacobi = (
            noise.compute_jacobis_with_outliers(max_degree + 2, np.array([strength]))[0][0]
            if self._overlap
            else noise.compute_jacobi(max_degree + 2)
        )
        max_degree = min(max_degree, len(jacobi.diagonal) - 1)
        diagonal = jacobi.diagonal + strength * np.eye(1, len(jacobi.diagonal))[0]
        nodes, weights = Jacobi(diagonal, jacobi.off_diagonal).compute_quadrature()
        if self._overlap:
            nodes, weights = nodes[:-1], weights[:-1]
        if is_finite:
            # An outlier in a gap differs from its limit by O(N^(−½)), so Ψ must not be steep there.
            jitter = math.sqrt(noise.variance / self._size)
            nodes, weights = np.append(nodes - jitter, nodes + jitter), np.tile(weights / 2, 2)
        target = np.sqrt(weights)
        design = target[:, None] * jacobi.evaluate_polynomials(nodes, max_degree)
        if not is_finite:
            is_constrained = np.abs(design).max(axis=1, initial=0) < MAX_CONSTRAINED_VALUE
            return jacobi, _RidgeRegression(design[is_constrained], target[is_constrained])
        degree = _select_degree(design, target, compute_max_loss_ratio(self._size))
        if isinstance(noise, Bulk) and (gap_degree := find_gap_degree(noise, int(self._size))):
            degree = min(degree, max(gap_degree - 1, 1))
        return jacobi, _RidgeRegression(design[:, :degree], target)


def _select_degree(design: Floats, target: Floats, max_ratio: float) -> int:
    """Return the first of `_DEGREES` whose loss is within `max_ratio` of the best, at each test e.

    A ridge regression is a plain one with the rows I/√e added. In the triangular factor of that
    system, the target's column has one squared entry for each degree's reduction of the loss.
    """
    row_count, degree = design.shape
    systems = np.zeros((len(_TEST_SNRS), row_count + degree, degree + 1))
    systems[:, :row_count, :degree], systems[:, :row_count, degree] = design, target
    systems[:, row_count:, :degree] = np.eye(degree) / np.sqrt(_TEST_SNRS)[:, None, None]
    reductions = np.linalg.qr(systems, "r")[:, ::-1, degree] ** 2
    losses = np.cumsum(reductions, axis=1)[:, ::-1]
    is_enough = np.all(losses <= max_ratio * losses[:, -1:], axis=0)
    return next(item for item in _DEGREES if is_enough[min(item, degree)])
