"""Separating outliers from the bulk where all eigenvalues are known. Cut k has k outliers."""

import math

import numpy as np

from fastamp.utils.types import Floats

from .thresholds import EDGE_THRESHOLDS, interpolate_threshold

# The scale comes from this fraction of the eigenvalues, or from at least this count. A larger
# fraction lowers its variance, but biases it on an edge that is not the semicircle's.
_EDGE_FRACTION, _MIN_EDGE_COUNT = 0.05, 15
_FIT_COUNT = 8


def compute_max_cut(size: int) -> int:
    """Return the most outliers at one end. A larger group is a band of the noise."""
    return min(size // 3, int(5 * math.sqrt(size)))


def compute_edge_scores(values: Floats, resolution: float, fit_count: int = _FIT_COUNT) -> Floats:
    """Return the score of each cut of the descending `values`, infinite above an atom.

    Eigenvalue j of a soft edge lies near E − s·(j − ¼)^⅔. With E and s fitted to the `fit_count`
    eigenvalues that follow cut k, its score is (λₖ − E)/s.
    """
    size = len(values)
    cuts = np.arange(1, compute_max_cut(size) + 1)
    depths = np.clip((size - cuts + 1) // 2, 2, max(int(_EDGE_FRACTION * size), _MIN_EDGE_COUNT))
    fit_counts = np.minimum(depths // 2, fit_count)
    locations = (np.arange(size) + 0.75) ** (2 / 3)
    mean_locations = np.cumsum(locations)[fit_counts - 1] / fit_counts
    offsets = np.arange(fit_count)
    weights = (offsets < fit_counts[:, None]) / fit_counts[:, None]
    windows = values.take(cuts[:, None] + offsets, mode="clip")
    distances = np.sum(weights * (values[cuts - 1, None] - windows), axis=1)
    spans = values[cuts - 1] - values[cuts + depths - 1] - distances
    scales = spans / (locations[depths - 1] - mean_locations)
    gaps = values[cuts - 1] - values[cuts]
    # A hard edge would be overshot, so E is at most half again its expected distance from λₖ₊₁.
    excess = np.maximum(distances - scales * mean_locations, gaps - 1.5 * scales * locations[0])
    # The fit can straddle the end of a band, so half of the excess must be a gap at the cut itself.
    excess = np.minimum(excess, 2 * gaps)
    is_atom = values[cuts] - values[cuts + depths - 1] <= resolution
    scores = np.divide(excess, scales, out=np.full(len(cuts), np.inf), where=~is_atom & (spans > 0))
    return np.where(gaps > resolution, scores, 0.0)


def propagate_scores(scores: Floats) -> Floats:
    """Give each eigenvalue the best score at or below it: all beyond a cut are outliers."""
    return np.maximum.accumulate(scores[::-1])[::-1]


def score_outliers(values: Floats, side: int, resolution: float) -> Floats:
    """Return the scores over the threshold, down to the deepest significant cut.

    `values` run inward from the end `side`, and each takes the best cut at or below it.
    """
    if len(values) < 3:
        return np.zeros(0)
    threshold = interpolate_threshold(EDGE_THRESHOLDS, len(values), side)
    scores = propagate_scores(compute_edge_scores(side * values, resolution) / threshold)
    return scores[scores > 1]
