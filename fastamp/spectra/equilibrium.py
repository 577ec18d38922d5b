"""The equilibrium measure of a polynomial potential V, where its support is one interval.

That interval is m ± 2a for the global minimum of F = E V(m + a·y)/2 − log a, where y has the
arcsine distribution on ±2 (Mhaskar and Saff, 1985). With a·V′(m + a·y) = 2Σvₖ·Tₖ(y/2), the density
of y is Σvₖ·Uₖ₋₁(y/2) times the semicircle's, and F is stationary where v₀ = 0 and v₁ = 1.
"""

import itertools
import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import roots_jacobi

from fastamp.utils.types import Floats

# The density's coefficients in powers of y cancel by up to 2^degree.
_MAX_DEGREE = 24
_MAX_NEWTON_STEPS = 200
# A density that touches zero, as it does where a second interval is about to open, is accepted.
_TOLERANCE = 1e-9


def solve_equilibrium(coefficients: Floats) -> tuple[float, float, Floats]:
    """Return m, a, and the coefficients of the ratio of y's density to the semicircle's."""
    degree = len(coefficients) - 1
    if degree < 2 or degree % 2 or coefficients[-1] < 0:
        raise ValueError(
            "coefficients must give an even degree of at least 2 and a positive leading term, or "
            f"the potential does not confine the eigenvalues; got {coefficients.tolist()}"
        )
    if degree > _MAX_DEGREE:
        raise ValueError(f"coefficients must give a degree of at most {_MAX_DEGREE}, got {degree}")
    potential = Polynomial([0, *coefficients[1:]])
    wells = np.unique(potential.deriv().roots().real)
    unit = coefficients[-1] ** (-1 / degree)
    starts = itertools.product([*wells, wells.mean()], (unit / 16, unit + np.ptp(wells) / 4))
    _, center, scale = min(_minimize_functional(potential, *start) for start in starts)
    # The derivative of Tₖ(y/2) is k·Uₖ₋₁(y/2)/2, and Tₖ's coefficient below is 2vₖ.
    series = np.array(_expand_potential(potential.deriv(), center, scale).coef, float)
    series[1:] /= np.arange(1, degree) * series[1] / 2
    ratio = Chebyshev(series, [-2, 2]).deriv().convert(kind=Polynomial)
    _check_single_interval(ratio, center, scale)
    return center, scale, ratio.coef


def _expand_potential(polynomial: Polynomial, center: float, scale: float) -> Chebyshev:
    return polynomial.convert([center - 2 * scale, center + 2 * scale], Chebyshev)


def _minimize_functional(
    potential: Polynomial, center: float, scale: float
) -> tuple[float, float, float]:
    """Return F, m and a at a local minimum, by Newton's method in m/a and log a."""
    count = potential.degree() + 1
    nodes = 2 * np.cos(np.pi * (np.arange(count) + 0.5) / count)
    basis = np.array([np.ones(count), nodes])
    slope, curvature = potential.deriv(), potential.deriv(2)

    def evaluate_functional(center: float, scale: float) -> float:
        return float(potential(center + scale * nodes).mean()) / 2 - math.log(scale)

    value = evaluate_functional(center, scale)
    for _ in range(_MAX_NEWTON_STEPS):
        points = center + scale * nodes
        gradient = basis @ slope(points) * scale / (2 * count) - [0, 1]
        hessian = basis * curvature(points) @ basis.T * scale**2 / (2 * count) + np.diag([0, 1])
        eigenvalues, vectors = np.linalg.eigh(hessian)
        step = -vectors @ (gradient @ vectors / np.maximum(np.abs(eigenvalues), _TOLERANCE))
        length = np.abs(step).max()
        # F cannot resolve the last steps, which need no line search.
        for fraction in min(1, 1 / (length or 1)) * 0.5 ** np.arange(40):
            trial = float(center + fraction * step[0] * scale), scale * math.exp(fraction * step[1])
            if length < 1e-4 or evaluate_functional(*trial) < value:
                break
        center, scale = trial
        value = evaluate_functional(center, scale)
        if length < _TOLERANCE:
            break
    return value, center, float(scale)


def _check_single_interval(ratio: Polynomial, center: float, scale: float) -> None:
    """Require a density that is not negative, and no lower energy outside its support."""
    extrema = np.append(np.clip(ratio.deriv().roots().real, -2, 2), [-2, 2])
    if ratio(extrema).min() < -_TOLERANCE:
        location = center + scale * extrema[ratio(extrema).argmin()]
        raise _make_interval_error(f"its density would be negative at x = {location:.3g}")
    # An eigenvalue's energy at y exceeds that at the edge by the integral of ratio·√(y² − 4).
    nodes, weights = roots_jacobi(64, 0, 0.5)
    for root in ratio.roots().real:
        distances = (abs(root) - 2) * (nodes + 1) / 2
        if abs(root) > 2:
            terms = weights * ratio(np.copysign(2 + distances, root)) * np.sqrt(4 + distances)
            if terms.sum() < -_TOLERANCE * np.abs(terms).sum():
                raise _make_interval_error(f"a well near x = {center + scale * root:.3g} fills too")


def _make_interval_error(cause: str) -> ValueError:
    return ValueError(
        f"the spectrum of this potential has more than one interval: on one, {cause}. Make the "
        "wells shallower, or subclass Spectrum with the density"
    )
