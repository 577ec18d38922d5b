"""All outliers of a large matrix, by Lanczos with locking and restarts."""

import math
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from fastamp.backends.block import NO_BLOCKS, BlockList
from fastamp.operators.base import Operator

from .bulk import BulkSampler
from .cuts import compute_max_cut, propagate_scores, score_outliers
from .lanczos import Lanczos, compute_resolution, derive_generator
from .marginal import count_marginal_steps, decide_candidates
from .null_space import NullSpaceDetector, is_rounded_null_space
from .outliers import (
    MARGINAL_SCORES,
    DetectionRule,
    Outlier,
    Search,
    count_top_eigenpairs,
    find_outliers,
    select_side,
)
from .thresholds import GAP_THRESHOLDS, interpolate_threshold

# Not a small integer, which a caller may have used to draw the matrix.
_SEARCH_SEED = 0x9E3779B97F4A7C15
# A range of up to this rank is computed in full, since one probe cannot estimate its quantiles.
_MAX_COMPUTED_RANK = 200
# Up to this size the probe's noise is large in a score, so the edge's score decides a marginal one.
_MAX_MARGINAL_SIZE = 1500
# Up to this rank LAPACK gives that score. It also checks an empty result, and a given count.
_MAX_UNDECIDED_FALLBACK_SIZE = 600
# The probability that the check for repeated outliers misses one.
_MISS_PROBABILITY = 1e-3
# A run may continue to this many steps, or this many entries in its basis.
_MAX_STEPS, _MAX_BASIS_ENTRIES = 800, 2**27


class Outcome(Enum):
    """How a search ended. It is undecided if all eigenvalues could give another count."""

    DECIDED = auto()
    UNDECIDED = auto()
    UNCONVERGED = auto()


def search_outliers(
    operator: Operator,
    min_count: int,
    detector: NullSpaceDetector,
    sampler: BulkSampler,
    has_fallback: bool,
) -> tuple[list[Outlier], Outcome]:
    """Return all outliers, padded from the top to `min_count`, and how reliable they are.

    With `has_fallback` it returns as unconverged where it would restart.
    """
    size, rank = operator.size, detector.max_rank
    max_marginal_size = _MAX_UNDECIDED_FALLBACK_SIZE if min_count else _MAX_MARGINAL_SIZE
    rule = DetectionRule(
        {side: interpolate_threshold(GAP_THRESHOLDS, rank, side) for side in detector.sides},
        max_count=compute_max_cut(rank),
        rank=rank,
        max_steps=min(size // 8, _MAX_STEPS, _MAX_BASIS_ENTRIES // size),
        min_refined_score=MARGINAL_SCORES[0] if size <= max_marginal_size else 1.0,
    )
    if rank > _MAX_UNDECIDED_FALLBACK_SIZE and size <= max_marginal_size:
        rule = replace(rule, marginal_steps=count_marginal_steps(size))
    is_range_computed = rank <= _MAX_COMPUTED_RANK
    if is_range_computed:
        rule = replace(rule, max_count=0)
    count = max(min_count, rank if is_range_computed else 0)
    search = _search_with_restarts(operator, count, rule, sampler, has_fallback)
    is_empty = not any(outlier.is_detected for outlier in search.outliers)
    is_undecided = is_empty and size <= _MAX_UNDECIDED_FALLBACK_SIZE
    is_undecided |= search.assessment.is_marginal and size <= max_marginal_size
    is_undecided |= search.assessment.has_sparse_tail and not min_count
    if has_fallback and not search.is_converged:
        return [], Outcome.UNCONVERGED
    values, weights, _ = search.ritz
    resolution = compute_resolution(operator, search.width + abs(values[0]), search.width)
    outliers = search.outliers
    top, bottom = (select_side(outliers, side) for side in (1, -1))
    inner = slice(
        np.sum(values <= _get_inner_value(bottom, -1)), np.sum(values < _get_inner_value(top, 1))
    )
    mean, variance, is_atom = float(values[-1]), 0.0, True
    if len(values[inner]):
        mean = np.average(values[inner], weights=weights[inner])
        variance = np.average((values[inner] - mean) ** 2, weights=weights[inner])
        # Rounding can split an atom into several Ritz values.
        atom_weight = weights[inner][values[inner] >= values[inner][-1] - resolution].sum()
        is_atom = atom_weight > 2 / 3 * weights[inner].sum()
        if top:
            is_atom |= is_rounded_null_space(values[inner][0], values[inner][-1], top[-1].value)
    band_size = rank if is_range_computed else sum(outlier.is_detected for outlier in top)
    band = np.array([outlier.value for outlier in top[:band_size]])
    if is_range_computed or (is_atom and detector.is_noise_band(band - mean, len(bottom))):
        scores = score_outliers(band, 1, resolution)
        top = [item._replace(score=float(scores[k : k + 1].sum())) for k, item in enumerate(top)]
    significant_count = sum(outlier.is_significant for outlier in bottom)
    bottom = detector.remove_null_vectors(bottom, mean, variance, resolution)
    if significant_count and not bottom and len(top) < min_count:  # null vectors filled the count
        rule = replace(rule, thresholds={1: rule.thresholds[1]})
        search = _search_with_restarts(operator, min_count, rule, sampler, has_fallback)
        top += [item._replace(score=0.0) for item in select_side(search.outliers, 1)[len(top) :]]
    outcome = Outcome.UNDECIDED if is_undecided else Outcome.DECIDED
    outliers = _trim_padding(top + bottom, min_count, size)
    return outliers, outcome if search.is_converged else Outcome.UNCONVERGED


def _search_with_restarts(
    operator: Operator,
    min_count: int,
    rule: DetectionRule,
    sampler: BulkSampler,
    has_fallback: bool,
) -> Search:
    """Lock the outliers and restart while any are missing: a run finds one vector per eigenvalue.

    The Ritz values in the result are those of the last full run.
    """
    rng = derive_generator(_SEARCH_SEED)
    search = find_outliers(operator, NO_BLOCKS, min_count, rng, rule)
    if rule.marginal_steps and search.assessment.is_marginal:
        # The count must not depend on the caller's seed.
        fixed_sampler = sampler.copy_with_generator(rng)
        search = decide_candidates(search, fixed_sampler, operator.size, rule.rank)
    outliers, width = search.outliers, search.width
    while search.is_converged:
        missing_count = max(
            min_count - sum(item.side > 0 or item.is_significant for item in outliers),
            0,
        )
        locked = BlockList(outlier.vector for outlier in outliers)
        repeat_counts = (
            {} if missing_count else _count_missing(operator, outliers, search, sampler, rng)
        )
        if not (missing_count or any(repeat_counts.values())):
            break
        if has_fallback:
            return search._replace(is_converged=False)
        missing_count = missing_count or repeat_counts.get(1, 0)
        search = find_outliers(operator, locked, missing_count, rng, rule)
        if not search.outliers:
            return search._replace(outliers=outliers, is_converged=False, width=width)
        outliers = _trim_padding(
            _merge_outliers(outliers, search.outliers), min_count, operator.size
        )
        counts = [sum(item.is_detected for item in select_side(outliers, side)) for side in (1, -1)]
        if max(counts) > rule.max_count:  # a band, whose size the probe's weight underestimated
            rule = replace(rule, max_count=rule.max_count // 2)
            return _search_with_restarts(operator, min_count, rule, sampler, has_fallback)
    return search._replace(outliers=outliers, width=width)


def _count_missing(
    operator: Operator,
    outliers: list[Outlier],
    search: Search,
    sampler: BulkSampler,
    rng: np.random.Generator,
) -> dict[int, int]:
    """Return, by side, a lower bound on the eigenvalues that belong among `outliers`.

    It takes as many steps as a Chebyshev polynomial needs to amplify a repeat of an outlier. The
    bulk's probes are used if they take that many.
    """
    values, limits, min_rate = search.ritz.values, {}, math.inf
    resolution = compute_resolution(operator, values[0], search.width)
    ends = {side: select_side(outliers, side) for side in (1, -1)}
    low, high = _get_inner_value(ends[-1], -1), _get_inner_value(ends[1], 1)
    bulk = values[(values > low + resolution) & (values < high - resolution)]
    if not len(bulk):  # the run was exhausted by atoms, and so will this one be
        bulk = values[:1]
    for side, end in ends.items():
        # A repeat of the last padded eigenvalue would not change the result.
        targets = end if end and end[-1].is_detected else end[:-1]
        if not targets:
            continue
        edge, inner = side * bulk[::-side][0], side * end[-1].value
        is_separated = end[-1].is_detected and inner > edge
        limits[side] = (inner + edge) / 2 if is_separated else inner
        limits[side] += resolution if is_separated or not end[-1].is_detected else -resolution
        gap = max(side * targets[-1].value - edge, resolution)
        rate = math.acosh(1 + 2 * gap / (np.ptp(bulk) + resolution)) if resolution else math.inf
        min_rate = min(min_rate, max(rate, 1e-9))
    if not limits:
        return {}

    def count_steps(probe_count: int) -> int:
        # Each of k probes has a component under ε/√N along the repeat with probability εᵏ.
        component = _MISS_PROBABILITY ** (1 / probe_count) / math.sqrt(operator.size)
        return math.ceil(2 - math.log(component) / min_rate)

    if count_steps(sampler.probe_count) <= sampler.min_steps:
        sampler.resolve_bulk(outliers)
        remaining = sampler.ritz_values
    else:
        lanczos = Lanczos(operator, BlockList(outlier.vector for outlier in outliers), rng)
        remaining = lanczos.extend_basis(min(count_steps(1), len(values) + 2)).values
    return {side: int(np.sum(side * remaining > limit)) for side, limit in limits.items()}


def _get_inner_value(end: list[Outlier], side: int) -> float:
    return end[-1].value if end else side * math.inf


def _merge_outliers(previous: list[Outlier], additional: list[Outlier]) -> list[Outlier]:
    """Combine two runs. Each outlier takes the best score of any at or below it."""
    merged = []
    for side in (1, -1):
        end = select_side(previous + additional, side)
        scores = propagate_scores(np.array([item.score for item in end]))
        merged += [
            item._replace(score=float(score)) for item, score in zip(end, scores, strict=True)
        ]
    return merged


def _trim_padding(outliers: list[Outlier], min_count: int, size: int) -> list[Outlier]:
    """Drop the undetected eigenpairs that `min_count` does not need."""
    top, bottom = (select_side(outliers, side) for side in (1, -1))
    scores = [np.array([item.score for item in end]) for end in (top, bottom)]
    return top[: count_top_eigenpairs(scores[0], scores[1], min_count, size - 1)] + bottom
