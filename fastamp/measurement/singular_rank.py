"""Counting the singular values that stand clear of the noise."""

import math

import numpy as np

from fastamp.theory.rectangular import Shape
from fastamp.utils.types import Floats

from .cuts import compute_edge_scores, propagate_scores
from .lanczos import Ritz
from .thresholds import EDGE_THRESHOLDS, interpolate_threshold

#: The rate at which noise alone gives an outlier.
FALSE_ALARM_RATE = 0.01
#: The edge is fitted to 15 singular values, from at most the upper half. That needs twice as many.
MIN_SPECTRUM_SIZE = 30
# The 99% quantile of the Tracy-Widom distribution for real matrices.
_TRACY_WIDOM_QUANTILE = 2.02
# With eight probes, one eigenvector's weight exceeds this at a rate of 10⁻⁷, and a group's less.
_WEIGHT_Z_SCORE = 10.0


def score_singular_values(ritz: Ritz, shape: tuple[int, int], resolution: float) -> Floats:
    """Return each outlier's score over the threshold, from Ritz values of the Gram matrix."""
    size = min(shape)
    values, weights, residuals = (array[::-1] for array in ritz)
    values = np.where(values > resolution, values, 0.0)
    # A cut is resolved if every Ritz value above it is an eigenvalue that lies above it too.
    is_resolved = 2 * np.maximum.accumulate(residuals)[:-1] < -np.diff(values)
    # The probes' weight on k eigenvectors is k/size, with a relative error of at most 1/(2√k).
    counts = np.arange(1, len(values))
    is_resolved &= np.cumsum(weights)[:-1] * size < counts + _WEIGHT_Z_SCORE * np.sqrt(counts) / 2
    resolved_count = int(np.flatnonzero(is_resolved).max(initial=-1)) + 1
    multiplicities = np.maximum(weights * size, 1)
    multiplicities[:resolved_count] = 1
    indices = np.cumsum(multiplicities) - (multiplicities + 1) / 2
    # The edge of the singular values is nearer to the semicircle's than that of their squares.
    spectrum = np.interp(np.arange(size), indices, np.sqrt(values))
    scores = np.zeros(0)
    if size >= 3 and values[0] > 0:
        scores = compute_edge_scores(spectrum, resolution / spectrum[0])[:resolved_count]
        # A false alarm rate of 1% lies halfway between the tabulated 2% and 0.5%.
        threshold = (
            math.prod(interpolate_threshold(EDGE_THRESHOLDS, size, s) for s in (1, -1)) ** 0.5
        )
        scores = np.where(is_resolved[: len(scores)], scores / threshold, 0)
        scores = propagate_scores(np.nan_to_num(scores))
    candidates = [scores[scores > 1]]
    if size < MIN_SPECTRUM_SIZE and values[0] > 0:
        scores = values / values.sum() * math.prod(shape) / compute_white_noise_limit(shape)
        candidates.append(scores[scores > 1])
    scores = max(candidates, key=len)
    # Where most singular values are zero, so is the noise. Doubled rows leave half of them.
    if not len(scores) and resolved_count == np.count_nonzero(values) < size / 2 - 1:
        return np.full(resolved_count, np.inf)
    return scores


def compute_white_noise_limit(shape: Shape) -> float:
    """Return the squared singular value that N(0, 1) entries exceed at a rate of 1%.

    It is Johnstone's (2001), with both dimensions reduced by ½ for small matrices (Ma, 2012).
    """
    roots = np.sqrt(np.array(shape) - 0.5)
    return roots.sum() ** 2 + _TRACY_WIDOM_QUANTILE * roots.sum() * np.sum(1 / roots) ** (1 / 3)
