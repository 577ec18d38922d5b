"""Distinguishing outliers from the edge of the bulk."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fastamp.backends.block import Block, BlockList
from fastamp.operators.base import Operator
from fastamp.utils.types import Floats

from .cuts import propagate_scores
from .lanczos import Lanczos, Ritz, compute_resolution

# A run's threshold is far above the null quantiles, since a false outlier would be its start.
_RUN_THRESHOLD = 3.0
MAX_DETECTED = 32  # by a run, at each end
# In units of the threshold: the score that lets a negative outlier displace a top eigenvalue.
_BOTTOM_PRIORITY_SCORE = 3.0
# Between these scores, the probe or an unconverged Ritz value could change the decision.
MARGINAL_SCORES = (0.7, 1.6)
# A soft edge is this many standard errors short of eigenvalues with probability 0.13% at each cut.
_SPARSE_Z_SCORE = 3.0
# A skewed bulk is also short of them, so a tail must hold under this fraction of the prediction.
_MAX_SPARSE_FRACTION = 0.5
# A probe's weight on one eigenvector is χ²/N, and rarely this many times 1/N.
_MAX_SINGLE_WEIGHT = 15
_EDGE_FRACTION, _MIN_EDGE_COUNT = 0.1, 15
_MIN_EXTENSION_STEPS = 12
FULL_ACCURACY = 1e-9


class Outlier(NamedTuple):
    """An isolated eigenpair: `side` is 1 at the top, −1 at the bottom and 0 in a gap.

    `score` measures its separation from the bulk at either end, in units of the threshold.
    """

    value: float
    vector: Block
    side: int
    score: float

    @property
    def is_detected(self) -> bool:
        """Whether noise alone would rarely leave such a gap."""
        return self.score > 1

    @property
    def is_significant(self) -> bool:
        """Whether it counts toward a requested rank. At the bottom that needs a higher score."""
        return self.score > (1 if self.side > 0 else _BOTTOM_PRIORITY_SCORE)


@dataclass(frozen=True)
class DetectionRule:
    """Which gaps between Ritz values separate outliers."""

    #: The gap score to exceed, for each side that is tested.
    thresholds: dict[int, float]
    #: The most outliers at one end.
    max_count: int
    #: The number of top eigenvalues outside a known null space.
    rank: int
    #: Marginal gaps are refined up to this many steps, which also raises the default limit.
    max_steps: int = 0
    #: The lowest score that is refined. Further steps lower a score, as the edge moves outward.
    min_refined_score: float = 1.0
    #: If positive, a marginal run takes this many steps, and returns its candidates as well.
    marginal_steps: int = 0
    #: Whether one Ritz value may represent a cluster of outliers.
    is_exhaustive: bool = True

    @classmethod
    def for_run(cls, size: int) -> DetectionRule:
        """Return the rule of an AMP run, which needs only a few well-separated outliers."""
        max_count = min(MAX_DETECTED, max(size // 10, 1))
        return cls({1: _RUN_THRESHOLD, -1: _RUN_THRESHOLD}, max_count, size, is_exhaustive=False)


class Assessment(NamedTuple):
    """How certain a run's count of outliers is."""

    #: Whether further steps would leave it as it is.
    is_resolved: bool = True
    #: Whether a score is so near the threshold that another probe could reverse the decision.
    is_marginal: bool = False
    #: Whether an end of the bulk is sparser than a soft edge, as a group of weak outliers makes it.
    has_sparse_tail: bool = False


class Search(NamedTuple):
    """The eigenpairs that Lanczos found, its Ritz values, and the width of the spectrum."""

    outliers: list[Outlier]
    ritz: Ritz
    is_converged: bool
    width: float
    assessment: Assessment


def select_side(outliers: list[Outlier], side: int) -> list[Outlier]:
    """Return those at one end, from the outermost inward."""
    return sorted(
        (item for item in outliers if item.side == side), key=lambda item: -side * item.value
    )


def count_top_eigenpairs(
    top_scores: Floats, bottom_scores: Floats, min_count: int, max_count: int
) -> int:
    """Return the top outliers' count, padded to `min_count` with the significant bottom ones."""
    padded_count = min_count - int(np.sum(bottom_scores > _BOTTOM_PRIORITY_SCORE))
    count = max(int(np.sum(top_scores > 1)), padded_count)
    return min(count, max_count - int(np.sum(bottom_scores > 1)))


def compute_gap_scores(
    ritz: Ritz, side: int, size: int, resolution: float, rule: DetectionRule
) -> Floats:
    """Return the gap that follows each Ritz value from one end inward, over the rule's threshold.

    A gap is measured in the spacing of eigenvalues at a soft edge: the distance from the edge to
    its 10% quantile, over (N/10)^(2/3), with a larger fraction where N is small. The scan ends at
    the rule's `max_count`, and a gap that is not clearly above the residual scores zero.
    """
    if side not in rule.thresholds or not rule.max_count:
        return np.zeros(0)
    values, weights, residuals = (array[::-side] for array in ritz)
    levels, max_count = np.cumsum(weights), min(rule.max_count, len(values) - 1)
    if rule.is_exhaustive:  # the weight of k eigenvalues is χ²ₖ/N
        is_scanned = levels * size <= rule.max_count + 4 * math.sqrt(2 * rule.max_count)
    else:
        is_scanned = weights * size <= min(_MAX_SINGLE_WEIGHT, 0.9 * size)
    cuts = np.arange(np.append(is_scanned[:max_count], False).argmin())
    depth = min(max(_EDGE_FRACTION * rule.rank, _MIN_EDGE_COUNT), 0.7 * rule.rank)
    targets = levels[cuts] + depth / size
    if rule.is_exhaustive:
        quantiles = np.interp(targets, levels - weights / 2, values)
    else:
        quantiles = values.take(np.searchsorted(levels, targets), mode="clip")
    gaps = np.abs(values[cuts] - values[cuts + 1])
    spacings = np.abs(values[cuts + 1] - quantiles) * depth ** (-2 / 3)
    if not residuals.any():
        spacings[weights[cuts + 1] * size > _MAX_SINGLE_WEIGHT] = 0.0  # an atom is a hard edge
    # A cluster's Ritz values converge late, so a looser bound lets the run continue until they do.
    is_resolved = gaps > np.maximum(resolution, (2 if rule.is_exhaustive else 4) * residuals[cuts])
    units = np.maximum(spacings * rule.thresholds[side], resolution)
    return np.divide(gaps, units, out=np.zeros(len(cuts)), where=is_resolved)


def _is_marginal(scores: Floats) -> bool:
    """Check whether there is a candidate gap, and the deepest is not clearly significant."""
    candidates = scores[scores > MARGINAL_SCORES[0]]
    return bool(len(candidates) and candidates[-1] < MARGINAL_SCORES[1])


def _find_sparse_cut(ritz: Ritz, side: int, scores: Floats, size: int, depth: int) -> int | None:
    """Return the cut that may end a group of outliers, beyond those that `scores` detect.

    At a soft edge the number of eigenvalues grows as the distance to the power 3/2. The `depth`
    eigenvalues below a cut thus predict the number above it. Both are measured as χ² variables,
    whose cube roots are nearly normal.
    """
    first = int(np.sum(propagate_scores(scores) > 1))
    values, weights = (array[::-side][first:] for array in ritz[:2])
    counts = size * np.cumsum(weights)
    cuts = np.flatnonzero((counts[:-1] >= 1) & (counts[:-1] <= depth))
    if not (len(scores) and len(cuts)) or counts[-1] < 3 * depth:
        return None
    extents = np.abs(values[0] - (values[cuts] + values[cuts + 1]) / 2)
    quantiles = np.interp(counts[cuts] + depth, counts - size * weights / 2, values)
    with np.errstate(divide="ignore", invalid="ignore"):  # atoms have no extent
        ratios = np.maximum(np.abs(values[0] - quantiles) / extents, 1) ** 1.5 - 1
        fractions = counts[cuts] * ratios / depth
        z_scores = (1 - np.cbrt(fractions)) / np.sqrt(2 * (1 + ratios) / (9 * depth))
    is_sparse = (z_scores > _SPARSE_Z_SCORE) & (fractions < _MAX_SPARSE_FRACTION)
    return first + int(cuts[is_sparse][z_scores[is_sparse].argmax()]) if is_sparse.any() else None


def _list_clear_cuts(ritz: Ritz, side: int, scores: Floats) -> Floats:
    """Return the cuts that stay clearly significant if the edge moves by twice its residual."""
    cuts = np.flatnonzero(scores > MARGINAL_SCORES[1])
    values, residuals = ritz.values[::-side], ritz.residuals[::-side]
    remainders = 1 - 2 * residuals[cuts + 1] / np.abs(values[cuts] - values[cuts + 1])
    return cuts[scores[cuts] * remainders > MARGINAL_SCORES[1]]


def _assess_count(
    ritz: Ritz, gaps: dict[int, Floats], size: int, min_count: int, rule: DetectionRule
) -> Assessment:
    clear_cuts = {side: _list_clear_cuts(ritz, side, gaps[side]) for side in gaps}
    # Beyond a requested count, a weak outlier matters no more than any other eigenvalue.
    if min_count and np.any(clear_cuts[1] >= min_count - 1):
        return Assessment()
    open_cuts, has_sparse_tail = [], False
    for side, scores in gaps.items():
        deepest = np.flatnonzero(scores > rule.min_refined_score)[-1:]
        open_cuts += [(side, cut) for cut in deepest if cut not in clear_cuts[side]]
        if (cut := _find_sparse_cut(ritz, side, scores, size, rule.max_count)) is not None:
            open_cuts.append((side, cut))
            has_sparse_tail = True
    is_resolved = all(_is_gap_converged(ritz, side, cut) for side, cut in open_cuts)
    is_marginal = not is_resolved or any(map(_is_marginal, gaps.values()))
    return Assessment(is_resolved, is_marginal, has_sparse_tail)


def _is_gap_converged(ritz: Ritz, side: int, index: int) -> bool:
    """Check whether the Ritz value at the inner end of a gap is accurate to about 1% of it."""
    values, residuals = ritz.values[::-side], ritz.residuals[::-side]
    return bool(residuals[index + 1] <= 0.1 * abs(values[index] - values[index + 1]))


def find_interior_outliers(ritz: Ritz, size: int, min_distance: float) -> Floats:
    """Return the indices of Ritz values that are single eigenvalues, `min_distance` from others.

    A spurious Ritz value in a gap has almost no weight in the probe, and a residual of the gap's
    size.
    """
    is_single = (ritz.weights * size <= _MAX_SINGLE_WEIGHT) & (ritz.residuals < min_distance)
    indices = np.flatnonzero(is_single | (ritz.weights * size > 1))
    is_separated = np.diff(ritz.values[indices]) > min_distance
    indices = indices[1:-1][is_separated[:-1] & is_separated[1:]]
    return indices[is_single[indices]]


def find_outliers(
    operator: Operator,
    locked: BlockList,
    min_count: int,
    rng: np.random.Generator,
    rule: DetectionRule,
    scope: Literal["top", "ends", "all"] = "ends",
    accuracy: float = FULL_ACCURACY,
) -> Search:
    """Return the outliers of one Lanczos run, padded from the top to `min_count` eigenpairs.

    The scope "top" stops as soon as the top eigenpair has converged, and "all" adds the outliers
    in gaps. Residuals are reduced below `accuracy` times the spectrum's width.
    """
    size, is_top_only = operator.size, scope == "top"
    lanczos = Lanczos(operator, locked, rng)
    # The gap test needs the bulk's edge resolved to its own spacing.
    min_steps = int(np.clip(6 * size ** (1 / 3), 60, 120))
    step_limit = 3 * min_steps
    if rule.is_exhaustive:  # it continues where it finds a candidate, so it can test earlier
        min_steps = int(np.clip(4 * size ** (1 / 3), 40, 120))
    ritz = lanczos.extend_basis(2 * _MIN_EXTENSION_STEPS if is_top_only else min_steps)
    while True:
        width = ritz.values[-1] - ritz.values[0]
        resolution = compute_resolution(operator, ritz.values[0], width)
        gaps = {side: compute_gap_scores(ritz, side, size, resolution, rule) for side in (1, -1)}
        scores = {side: propagate_scores(gaps[side]) for side in gaps}
        counts = {side: int(np.sum(scores[side] > 1)) for side in scores}
        is_decided = len(lanczos) >= min_steps or (is_top_only and counts[1] > 0)
        max_steps = step_limit + 4 * min_count
        if is_top_only:
            counts = {1: min(min_count or min(counts[1], 1), len(ritz.values)), -1: 0}
        else:
            counts[1] = count_top_eigenpairs(scores[1], scores[-1], min_count, len(ritz.values))
        assessment = Assessment()
        if rule.is_exhaustive:
            max_steps = max(step_limit + 4 * sum(counts.values()), rule.max_steps)
            assessment = _assess_count(ritz, gaps, size, min_count, rule)
            is_decided &= assessment.is_resolved or len(lanczos) >= rule.max_steps
        if rule.marginal_steps and assessment.is_marginal:
            counts = {side: int(np.sum(scores[side] > MARGINAL_SCORES[0])) for side in scores}
            # A sparse tail may still fill in, which would save the decomposition.
            is_decided = is_decided or not assessment.has_sparse_tail
            is_decided &= len(lanczos) >= rule.marginal_steps
        selected = [
            (k if side < 0 else -1 - k, side, float(scores[side][k : k + 1].sum()))
            for side in counts
            for k in range(counts[side])
        ]
        if scope == "all":
            bulk = range(counts[-1], len(ritz.values) - counts[1])
            bulk_width = np.ptp(ritz.values[bulk]) if bulk else 0.0
            distance = max(_RUN_THRESHOLD * bulk_width * size ** (-2 / 3) / 2, resolution)
            interior = find_interior_outliers(ritz, size, distance).tolist()
            selected += [(index, 0, 0.0) for index in interior if index in bulk]
        tolerance = max(accuracy, operator.rounding) * width
        has_converged = all(ritz.residuals[index] <= tolerance for index, *_ in selected)
        if lanczos.is_exhausted or len(lanczos) >= max_steps or (is_decided and has_converged):
            break
        ritz = lanczos.extend_basis(max(_MIN_EXTENSION_STEPS, len(lanczos) // 4))
    outliers = [
        Outlier(float(ritz.values[index]), lanczos.build_eigenvector(index), side, score)
        for index, side, score in selected
    ]
    return Search(outliers, ritz, has_converged, float(width), assessment)
