"""Reducing the probes' sampling error in a measured Jacobi matrix, so that fewer are needed."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats

# The probability of leaving rows unsmoothed that do follow their asymptotic form.
_REJECTION_RATE = 0.01
_MIN_TAIL_LENGTH = 8


class SpectralMoments(NamedTuple):
    """The mean and the variance of the eigenvalues, which a matrix's entries give exactly."""

    mean: float
    variance: float

    def remove_eigenvalues(self, eigenvalues: Floats, size: int) -> SpectralMoments:
        """Return the moments of what remains of `size` eigenvalues without these."""
        distances, count = eigenvalues - self.mean, size - len(eigenvalues)
        shift = -float(distances.sum()) / count
        variance = self.variance * (size / count) - float(np.sum(distances**2 / count))
        return SpectralMoments(self.mean + shift, variance - shift**2)


def smooth_tail(jacobi: Jacobi, size: int, probe_count: int) -> Jacobi:
    """Replace the last rows by their asymptotic form, as far back as a χ² test accepts it.

    On one band, both coefficients of row k tend to constants as 1/k². The diagonal departs from
    that with the variance (2b²/N)·(1/`probe_count` + k²/N), from the probes and from the positions
    of single eigenvalues, and the off-diagonal b with a quarter of it. OAMP's filter would spend a
    high degree on fitting those errors.
    """
    rows, start = np.column_stack([jacobi.diagonal[1:], jacobi.off_diagonal]), 2
    while len(tail := rows[start - 1 :]) >= _MIN_TAIL_LENGTH:
        squared_indices = np.arange(start, len(rows) + 1) ** 2.0
        precisions = size / 2 / np.minimum(1 / probe_count + squared_indices / size, 1)
        weights, decay = precisions / precisions.sum(), 1 / squared_indices
        means, decay = weights @ tail, decay - weights @ decay
        fitted = means + np.outer(decay, weights * decay @ (tail - means) / (weights @ decay**2))
        statistic = precisions @ ((tail - fitted) / means[1]) ** 2 @ [1.0, 4.0]
        if statistic < chdtri(2 * (len(tail) - 2), _REJECTION_RATE):
            tail[:] = fitted
            return Jacobi(np.append(jacobi.diagonal[0], rows[:, 0]), rows[:, 1].copy())
        start *= 2
    return jacobi


def match_moments(jacobi: Jacobi, moments: SpectralMoments) -> tuple[Floats, Floats]:
    """Return the Gauss rule reweighted by 1 + Σ E[pⱼ]·pⱼ, with p₁ and p₂ as control variates."""
    nodes, weights = jacobi.compute_quadrature()
    degree, deviation = min(len(nodes) - 1, 2), math.sqrt(max(moments.variance, 0))
    # Two points with the exact mean and variance integrate any quadratic.
    points = moments.mean + np.array([-deviation, deviation])
    means = jacobi.evaluate_polynomials(points, degree).mean(axis=0)
    factors = 1 + jacobi.evaluate_polynomials(nodes, degree) @ means
    # A linear correction can overshoot at a single eigenvalue far from the rest.
    return nodes, weights * factors if factors.min() > 0 else weights
