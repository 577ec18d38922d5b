"""The algorithms' scalar formulas. Each is plain Python, and compiles into its calling kernels."""

import math
from typing import Any

from numba.extending import register_jitable

#: An estimate outside this range of mean squares has collapsed or diverged.
MIN_MEAN_SQUARE, MAX_MEAN_SQUARE = 1e-200, 1e100
#: The factor by which a filtered vector's mean square may differ from its prediction.
MAX_MEAN_SQUARE_RATIO = 2


@register_jitable
def compute_overlap(product: float, square: float, signal_square: float) -> float:
    """Return the squared cosine, from ⟨x̂, X⟩/N, ‖x̂‖²/N and ‖X‖²/N."""
    return min(product * product / (square * signal_square), 1.0) if square else 0.0


@register_jitable
def compute_mse(product: float, square: float, signal_square: float) -> float:
    """Return ‖x̂x̂ᵀ − XXᵀ‖²/(2N²), from the same means."""
    return max((signal_square * signal_square + square * square) / 2 - product * product, 0.0)


@register_jitable
def has_estimate_converged(previous: float, product: float, latest: float, tol: float) -> bool:
    """Check whether two estimates, of these mean squares and product, differ by under `tol`."""
    return latest - 2 * product + previous < tol * latest


@register_jitable
def infer_wigner_mean(
    mean_square: float, variance: float, signal_product: float, assumed_snr: float
) -> float:
    """Return Gaussian AMP's μ: √λ·E[x̂X], or from the iterate's norm if `assumed_snr` is NaN."""
    if math.isnan(assumed_snr):
        return math.sqrt(abs(mean_square - variance))
    return math.sqrt(assumed_snr) * signal_product


@register_jitable
def has_converged(mean_squares: Any, tol: float, min_mean_square: float) -> bool:
    """Require two consecutive steps to gain under `tol`, since a single one can stall.

    The last of `mean_squares` must also be within √`tol` of `min_mean_square`, or above it.
    """
    if len(mean_squares) < 3:
        return False
    first, second, third = mean_squares[-3], mean_squares[-2], mean_squares[-1]
    is_level = abs(third - second) + abs(second - first) < tol * third
    return is_level and third >= min_mean_square - math.sqrt(tol)


@register_jitable
def compute_channel_scale(gain: float, mean_square: float) -> float:
    """Return the factor that gives a vector of this `mean_square` that of gX + √g·N(0, 1)."""
    return math.sqrt(gain * (1 + gain) / mean_square) if mean_square else 1.0


@register_jitable
def classify_step(
    mean_square: float,
    mmse: float,
    previous_mmse: float,
    best_mean_square: float,
    best_mmse: float,
    fourth_moment: float,
    size: float,
    rounding: float,
) -> tuple[bool, bool, bool, bool]:
    """Return whether a scheduled estimate fell, rose, is the best so far, and is on schedule.

    A posterior mean's mean square cannot fall, so a fall shows that errors are growing. A mean of
    X·D has the standard error √(E X⁴·E D²/N) at most. D is X − η for the level of the mean square,
    and the scheduled change in η for a difference between two steps.
    """
    unit_variance = fourth_moment / size
    level_error = math.sqrt(unit_variance * max(mmse, 1 / size))
    change_error = math.sqrt(unit_variance * max(best_mmse - mmse, rounding))
    is_schedule_rising = previous_mmse - mmse > level_error
    return (
        mean_square < best_mean_square - change_error and not is_schedule_rising,
        mean_square > best_mean_square + level_error,
        mean_square > best_mean_square or is_schedule_rising,
        mean_square > 1 - mmse - level_error,
    )


@register_jitable
def rescale_filtered(
    measured: float, outlier_weight: float, mean_square: float, margin: float
) -> tuple[float, float]:
    """Return the factor that gives OAMP's iterate its `mean_square`, and a ratio that should be 1.

    The iterate is a vector in the bulk, of `measured` mean square, plus `outlier_weight` times the
    eigenvector. The ratio is `measured` over its expected value, with `margin` added to both.
    """
    total = measured + outlier_weight * outlier_weight
    expected, margin = mean_square - outlier_weight * outlier_weight, margin + 1e-3 * mean_square
    scale = math.sqrt(mean_square / total) if total else 0.0
    return scale, (measured + margin) / (expected + margin) if mean_square else 1.0
