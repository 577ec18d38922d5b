"""The best filter for rectangular OAMP."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fastamp.spectra import Spectrum
from fastamp.spectra.jacobi import Jacobi
from fastamp.theory.rectangular import Shape
from fastamp.utils.types import Floats

from .filters import (
    MAX_CONSTRAINED_VALUE,
    Filter,
    build_filter,
    compute_max_loss_ratio,
)
from .rectangular import FilterBasis, discretize_bulk

# A Gauss rule for a normal error. With fewer nodes a polynomial can be large between its roots.
_OFFSETS, _MASSES = np.polynomial.hermite_e.hermegauss(7)
_MASSES /= _MASSES.sum()


class RectangularSpike(NamedTuple):
    """θ, the top squared singular value that it causes, and its two vectors' overlaps, or zeros."""

    strength: float
    outlier: float
    overlaps: Floats


class RectangularFilterDesign:
    """Filters for one matrix, by the ridge regression of `onsager.filters` on both sides' f.

    `size` is min(M, N), or infinity for the limit. `rounding` is the relative error of a product.
    """

    def __init__(
        self,
        noise: Spectrum,
        shape: Shape,
        spike: RectangularSpike,
        max_degree: int,
        size: float,
        rounding: float,
    ) -> None:
        self._noise, self._shape, self._spike = noise, shape, spike
        self._max_degree, self._size, self._rounding = max_degree, size, rounding
        # A side's number of features never falls, so that the iteration cannot cycle between two.
        self._counts = [0, 0]

    def optimize_filter(self, snrs: Floats, side: int) -> tuple[Filter, float]:
        """Return Ψ for the inputs f = signal + N(0, 1)/√`snrs`, and the gain of its output."""
        overlap = self._spike.overlaps.item(side)
        if snrs.any():
            jacobi, signal_rows, noise_rows = self._regressions[side]
            scales = np.sqrt(snrs)[(side + 1 + np.arange(noise_rows.shape[1] - 1)) % 2]
            # With the target as the last column, one factorization gives the loss at every degree.
            rows = np.vstack([signal_rows * np.append(scales, 1), noise_rows])
            factor = _compute_triangular_factor(rows)
            losses = np.cumsum(factor[::-1, -1] ** 2)[::-1]
            is_near_best = losses <= compute_max_loss_ratio(self._size) * losses[-1]
            if count := max(self._counts[side], int(is_near_best.argmax())):
                self._counts[side] = count
                coefficients = solve_triangular(factor[:count, :count], factor[:count, -1])
                loss = losses.item(count)
                return build_filter(jacobi, scales[:count] * coefficients, loss, overlap)
        return build_filter(self._noise.compute_jacobi(1), np.zeros(0), 1 - overlap, overlap)

    @cached_property
    def _regressions(self) -> list[_Regression]:
        bases = [FilterBasis(self._noise, self._shape, self._max_degree, side) for side in (0, 1)]
        strength, outlier, overlaps = self._spike
        values, signals = discretize_bulk(
            self._noise,
            self._shape,
            self._max_degree,
            strength,
            outlier if overlaps.all() else None,
        )
        build = self._build_finite if math.isfinite(self._size) else self._build_limit
        with np.errstate(over="ignore", invalid="ignore"):  # both discard the largest values
            return [build(basis, values, signals) for basis in bases]

    def _build_limit(self, basis: FilterBasis, values: Floats, signals: Floats) -> _Regression:
        rows = np.column_stack(basis.build_regression(values, signals))
        rows = rows[np.abs(rows).max(axis=1) < MAX_CONSTRAINED_VALUE]
        return _Regression(basis.jacobi, rows, np.eye(rows.shape[1] - 1, rows.shape[1]))

    def _build_finite(self, basis: FilterBasis, values: Floats, signals: Floats) -> _Regression:
        """Add the errors of order N^(−½), which matter at outliers below the bulk or in gaps."""
        noise, size, jacobi = self._noise, self._size, basis.jacobi
        # Such an outlier differs from its limit, in proportion to its distance from the bulk.
        nodes, weights = noise.quadrature(2)
        distances = np.sqrt((values[:, None] - np.sqrt(np.abs(nodes))) ** 2 @ weights)
        values = (values + np.outer(_OFFSETS, distances * (values > 0) / math.sqrt(size))).ravel()
        design, target = basis.build_regression(values, np.kron(np.sqrt(_MASSES), signals))
        masses = np.repeat(_MASSES, len(distances))[values != 0]
        # Larger polynomials would have to cancel beyond the precision of the products.
        polynomials = jacobi.evaluate_polynomials(values[values != 0], design.shape[1])
        is_bounded = np.abs(np.vstack([polynomials, design])).max(axis=0) < self._rounding**-0.5
        count = int(np.append(is_bounded, False).argmin())
        design, polynomials = design[:, :count], polynomials[:, :count]
        # Along each singular vector, f's noise and its signal's sampling error have a mass of 1/N.
        # The basis accounts for a mass of 1/Σpₖ² around it, which is nearly zero at an outlier.
        excess = np.maximum(1 / size - 1 / (1 + np.sum(polynomials**2, axis=1)), 0) * masses
        errors = np.column_stack([np.sqrt(excess)[:, None] * polynomials, np.zeros(len(excess))])
        # Each side's f has its own errors, so the even and the odd features must not cancel.
        is_even = np.arange(count + 1) % 2
        errors = np.vstack([errors[excess > 0] * mask for mask in (is_even, 1 - is_even)])
        signal_rows = np.vstack([np.column_stack([design, target]), errors])
        noise_rows = np.vstack([np.eye(count, count + 1), errors])
        return _Regression(jacobi, *map(_compute_triangular_factor, (signal_rows, noise_rows)))


class _Regression(NamedTuple):
    """The rows of [features, signal] for the inputs' signals, and for their noises at snr 1."""

    jacobi: Jacobi
    signal_rows: Floats
    noise_rows: Floats


def _compute_triangular_factor(rows: Floats) -> Floats:
    """Return R of a QR decomposition. Narrow panels keep BLAS's spin-waiting threads asleep."""
    return np.triu(lapack.dgeqrt(min(4, *rows.shape), rows)[0][: rows.shape[1]])
