"""The replica potential and its stationary points.

With m = mmse(g), e = 1/m − 1 − g and v = φ − 1 − g, the potential is I_X(g) + ½·E ln(1 + mv), and
it is stationary where the residual E[v/(1 + mv)] is zero. Both stay finite as e → ∞. The residual
is positive where an iteration of OAMP increases g.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.utils.roots import find_increasing_roots
from fastamp.utils.types import Floats

from .boundary_values import get_boundary_values
from .scalar_channel import get_scalar_channel

_NODE_COUNTS = (512, 1024, 2048, 4096)
# Bounds on the estimated quadrature error of an overlap: to stop refining, and to warn.
_TARGET_ERROR, _MAX_ERROR = 1e-6, 1e-3
_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class FixedPoint:
    """A stationary point of the replica potential, which is a fixed point of OAMP.

    Attributes
    ----------
    gain : float
        The gain g of the equivalent scalar channel r = gX + √g·N(0, 1).
    overlap : float
        The squared correlation 1 − mmse(g) of the estimate with the signal.
    mutual_information : float
        The value of the potential, in nats per entry.
    is_stable : bool
        Whether the iteration converges to this point from nearby gains.
    """

    gain: float
    overlap: float
    mutual_information: float
    is_stable: bool


class ReplicaPotential:
    """The potential of a noise spectrum and a prior, with `node_count` nodes per band."""

    def __init__(self, noise: Spectrum, prior: Prior, node_count: int) -> None:
        self.boundary = get_boundary_values(noise, node_count)
        self.channel = get_scalar_channel(prior)
        #: E|G|², which bounds the gain of a fixed point divided by the snr.
        self.max_gain_ratio = float(self.boundary.weights @ self.boundary.squared_moduli)

    def compute_residual(self, strength: ArrayLike, gain: ArrayLike, mmse: ArrayLike) -> Floats:
        """Return E[v/(1 + mv)], with the broadcast shape of the arguments."""
        deviations, denominators = self._compute_terms(strength, gain, mmse)
        return (deviations / denominators) @ self.boundary.weights

    def compute_residual_slope(self, strength: Floats, gain: Floats, mmse: Floats) -> Floats:
        """Return the derivative of the residual with respect to ln θ."""
        boundary, strengths = self.boundary, strength[..., None]
        slopes = 2 * strengths * (strengths * boundary.squared_moduli - boundary.real_parts)
        return (slopes / self._compute_terms(strength, gain, mmse)[1] ** 2) @ boundary.weights

    def estimate_error(self, strength: float, gain: float) -> float:
        """Return the change in a fixed point's overlap between the two interleaved rules."""
        mmse = self.channel.compute_mmse(gain)
        deviations, denominators = self._compute_terms(strength, gain, mmse)
        signed_weights = self.boundary.signs * self.boundary.weights
        return mmse**2 * abs(float(signed_weights @ (deviations / denominators)))

    def is_resolved(self, strength: float | Floats, gain: Floats) -> Floats:
        """Return whether `gain` exceeds the residual's error at a trivial fixed point, g = 0."""
        return gain > 10 * (abs(self.compute_residual(strength, 0.0, 1.0)) + _EPSILON * strength)

    def find_fixed_points(self, snr: float) -> tuple[FixedPoint, ...]:
        """Return all stationary points, by ascending gain."""
        strength = snr**0.5

        def evaluate(gain: float) -> float:
            return float(self.compute_residual(strength, gain, self.channel.compute_mmse(gain)))

        gains, errors = self.channel.tabulate_mmse(snr * self.max_gain_ratio)
        residuals = self.compute_residual(strength, gains, errors)
        has_outlier = any(low < snr < high for low, high in self.boundary.outlier_intervals)
        is_trivial = self.channel.is_centered and not has_outlier
        if is_trivial:
            is_resolved = self.is_resolved(strength, gains)
            gains, residuals = gains[is_resolved], residuals[is_resolved]
        gains, is_positive = _bracket_roots(evaluate, gains, residuals)
        roots = []
        # Below the first gain there is a stable point, unless the iteration leaves that interval.
        if is_trivial or not is_positive[:1].any():
            is_zero = is_trivial or evaluate(0.0) <= 0
            roots.append((0.0 if is_zero else _find_root(evaluate, 0, gains[0], True), True))
        for index in np.flatnonzero(is_positive[1:] != is_positive[:-1]):
            is_stable = bool(is_positive[index])
            root = _find_root(evaluate, gains[index], gains[index + 1], is_stable)
            roots.append((root, is_stable))
        return tuple(self._build_fixed_point(strength, *root) for root in roots)

    def _build_fixed_point(self, strength: float, gain: float, is_stable: bool) -> FixedPoint:
        mmse = self.channel.compute_mmse(gain)
        deviations, _ = self._compute_terms(strength, gain, mmse)
        logarithms = np.log1p(np.maximum(mmse * deviations, _EPSILON - 1))
        information = self.channel.compute_mutual_information(gain)
        information += float(self.boundary.weights @ logarithms) / 2
        overlap = 0.0 if gain == 0 and self.channel.is_centered else 1 - mmse
        return FixedPoint(gain, overlap, information, is_stable)

    def _compute_terms(
        self, strength: ArrayLike, gain: ArrayLike, mmse: ArrayLike
    ) -> tuple[Floats, Floats]:
        """Return v and 1 + mv, with the nodes along a new last axis."""
        strength, gain, mmse = (np.asarray(array)[..., None] for array in (strength, gain, mmse))
        boundary = self.boundary
        deviations = strength * (strength * boundary.squared_moduli - 2 * boundary.real_parts)
        deviations = deviations - gain
        return deviations, np.maximum(1 + mmse * deviations, _EPSILON)


def refine_quadrature[Result](
    noise: Spectrum, prior: Prior, solve: Callable[[ReplicaPotential], tuple[Result, float]]
) -> Result:
    """Call `solve`, which returns a result and its error, on finer rules until that is small."""
    for node_count in _NODE_COUNTS:
        result, error = solve(ReplicaPotential(noise, prior, node_count))
        if error <= _TARGET_ERROR:
            break
    if not error <= _MAX_ERROR:
        warnings.warn(
            f"the replica formula for {noise} has a quadrature error of about {error:.0e} with "
            f"{node_count} nodes per band; split `bands` where the density has a jump, a kink, a "
            "narrow peak or nearly vanishes",
            RuntimeWarning,
            stacklevel=3,
        )
    return result


def find_extremum(
    function: Callable[[float], float], low: float, high: float, sign: float
) -> tuple[float, float]:
    """Return (x, function(x)) at the maximum of sign·function between `low` and `high`."""
    from scipy.optimize import minimize_scalar  # deferred, to keep `import fastamp` fast

    optimum = minimize_scalar(
        lambda x: -sign * function(x), bounds=(low, high), options={"xatol": 1e-7 * high}
    )
    return float(optimum.x), float(-sign * optimum.fun)


def _find_root(
    residual: Callable[[float], float], low: float, high: float, is_decreasing: bool
) -> float:
    """Return the root between `low` and `high`, by Newton's method with a difference quotient."""
    sign, step = -1 if is_decreasing else 1, 1e-6 * high

    def evaluate(gain: Floats) -> tuple[Floats, Floats]:
        values = sign * np.array([residual(float(gain)), residual(float(gain) + step)])
        return values[0], (values[1] - values[0]) / step

    return float(find_increasing_roots(evaluate, np.array(low), np.array(high), 1e6 * high))


def _bracket_roots(
    residual: Callable[[float], float], gains: Floats, residuals: Floats
) -> tuple[Floats, Floats]:
    """Return gains that separate the roots of `residual`, and whether it is positive at each."""
    # Near a spinodal, two roots lie between adjacent gains. |residual|/g then has a local minimum,
    # and by a parabola's bound its value there is below its second difference.
    ratios = residuals / gains
    signs = np.sign(ratios[1:-1])
    before, middle, after = signs * ratios[:-2], signs * ratios[1:-1], signs * ratios[2:]
    is_candidate = (middle < before) & (middle <= after) & (middle < before + after - 2 * middle)
    gains, is_positive = gains.copy(), residuals > 0
    for index in np.flatnonzero(is_candidate):
        gains[index + 1], ratio = find_extremum(
            lambda gain: residual(gain) / gain, gains[index], gains[index + 2], -signs[index]
        )
        is_positive[index + 1] = ratio > 0
    return gains, is_positive
