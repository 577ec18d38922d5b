"""Deciding a marginal count of outliers by the edge's score, without all eigenvalues.

That score needs the first few eigenvalues after a cut, which a longer Lanczos run resolves, and one
quantile further inside, which the bulk's probes give.
"""

import numpy as np

from fastamp.utils.types import Floats

from .bulk import Bulk, BulkSampler
from .cuts import compute_edge_scores
from .outliers import MARGINAL_SCORES, Search, select_side
from .thresholds import EDGE_THRESHOLDS, interpolate_threshold

_FIT_COUNT = 4
# The quantile's sampling error widens the null distribution. This factor keeps the false alarm rate
# of the exact eigenvalues, which `python -m bench accuracy -k false-alarms` checks.
_THRESHOLD_FACTOR = 1.12
# Only an atom gives a Ritz value this weight, and then the quantile does not describe the edge.
_MIN_ATOM_WEIGHT = 0.25


def count_marginal_steps(size: int) -> int:
    """Return the steps that resolve `_FIT_COUNT` eigenvalues at a soft edge."""
    return int(12 * size ** (1 / 3))


def decide_candidates(search: Search, sampler: BulkSampler, size: int, rank: int) -> Search:
    """Score the search's one marginal outlier again, and drop it if it is not detected.

    `rank` is the number of top eigenvalues outside a known null space.
    """
    clear = [item for item in search.outliers if item.score > MARGINAL_SCORES[1]]
    # A few eigenvalues fit the edge too loosely to detect a group, so that remains marginal.
    if len(search.outliers) > len(clear) + 1 or search.ritz.weights.max() > _MIN_ATOM_WEIGHT:
        return search._replace(outliers=[item for item in search.outliers if item.is_detected])
    bulk, outliers = sampler.resolve_bulk(clear), []
    for side in (1, -1):
        end = select_side(search.outliers, side)
        start = len(select_side(clear, side))
        outliers += end[:start]
        if start == len(end):
            continue
        values = np.append(np.zeros(start), _list_quantiles(bulk, side, size - len(clear)))[:rank]
        resolved = side * search.ritz.values[::-side][: len(end) + _FIT_COUNT]
        values[: len(resolved)] = resolved
        threshold = _THRESHOLD_FACTOR * interpolate_threshold(EDGE_THRESHOLDS, rank, side)
        scores = compute_edge_scores(values, 0.0, _FIT_COUNT)[start : len(end)] / threshold
        outliers += [end[start]._replace(score=score) for score in scores.tolist() if score > 1]
    return search._replace(
        outliers=outliers, assessment=search.assessment._replace(is_marginal=False)
    )


def _list_quantiles(bulk: Bulk, side: int, count: int) -> Floats:
    """Return `count` descending eigenvalues of `side` times the bulk."""
    nodes, weights = (array[::-side] for array in bulk.atoms)
    levels = (np.arange(count) + 0.5) / count
    return np.interp(levels, np.cumsum(weights) - weights / 2, side * nodes)
