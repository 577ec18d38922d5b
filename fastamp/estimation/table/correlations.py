"""The variance that the largest columns share with each other, which is not their own noise.

A signal on a few columns raises their variances, and equalizing those would hide it. All of this
holds for rows too.
"""

import math

import numpy as np

from fastamp.measurement.singular import SingularMeasurement
from fastamp.measurement.singular_rank import FALSE_ALARM_RATE
from fastamp.utils.types import Floats

from .weighted import Pair, WeightedTable

# One block product reads this many columns. A signal on more is spread, and is found as an outlier.
_MAX_COMPARED_COUNT = 16


def estimate_unique_norms(
    operator: WeightedTable,
    pilot: SingularMeasurement,
    removed: Floats,
    side: int,
    norms: Floats,
    even_range: Pair[float],
) -> Floats:
    """Return the squared norm of each column's own noise, or infinity if it has no partner.

    The columns whose `norms` exceed `even_range` are compared, without the outliers `removed`.
    A column's own noise is what its partner does not predict. It is zero, for the caller to raise
    to the median, if the noise is even apart from these few and one signal explains the pair.
    """
    min_even_norm, max_even_norm = even_range
    unique, indices = np.full(len(norms), np.inf), np.flatnonzero(norms > max_even_norm)
    if len(indices) < 2:
        return unique
    # The median is a variance that columns share only if most have it: that is its breakdown point.
    # `python -m bench accuracy -k table-uneven` gives the rates of both errors.
    even_count = np.count_nonzero(norms >= min_even_norm) - len(indices)
    is_mostly_even = 2 * even_count > len(norms) and len(indices) <= _MAX_COMPARED_COUNT
    indices = indices[np.argsort(-norms[indices])[:_MAX_COMPARED_COUNT]]
    squares, correlations = _measure_correlations(operator, pilot, removed, side, indices)
    # The lower eigenvalue of each pair's Gram matrix.
    distances = (
        np.subtract.outer(squares, squares) ** 2 + 4 * np.outer(squares, squares) * correlations**2
    )
    is_even = np.add.outer(squares, squares) - np.sqrt(distances) <= 2 * max_even_norm
    remainders = np.where(is_mostly_even & is_even, 0, squares[:, None] * (1 - correlations**2))
    unique[indices] = remainders.min(axis=1, where=correlations != 0, initial=np.inf)
    return unique


def _measure_correlations(
    operator: WeightedTable, pilot: SingularMeasurement, removed: Floats, side: int, indices: Floats
) -> tuple[Floats, Floats]:
    """Return the columns' unweighted squared norms, and their significant correlations."""
    unit_vectors = np.zeros((len(indices), operator.shape[side]), operator.block_dtype)
    unit_vectors[np.arange(len(indices)), indices] = 1
    residuals = operator.multiply_vectors(unit_vectors, 1 - side)
    del unit_vectors
    entries = pilot.vectors[side][np.ix_(removed, indices)].T
    strengths = pilot.singular_values[removed].astype(entries.dtype)
    residuals -= entries * strengths @ pilot.vectors[1 - side][removed]
    norms = np.einsum("li,li->l", residuals, residuals, dtype=float)
    residuals /= np.sqrt(np.where(norms > 0, norms, 1))[:, None].astype(residuals.dtype)
    # Removing the outliers gives independent noise the covariance of this projector.
    projector = np.eye(len(indices)) - entries @ entries.T
    remainders = np.maximum(projector.diagonal(), operator.rounding)
    correlations = residuals @ residuals.T - projector / np.sqrt(np.outer(remainders, remainders))
    np.fill_diagonal(correlations, 0)
    # A sum of symmetric terms exceeds z times their norm at a rate of at most 2·exp(−z²/2),
    # whatever their tails (Hoeffding's inequality).
    squared_z_score = 2 * math.log(len(indices) * (len(indices) - 1) / FALSE_ALARM_RATE)
    squares = np.square(residuals, out=residuals)
    is_significant = correlations**2 > squared_z_score * (squares @ squares.T)
    return norms / remainders / operator.weights[side][indices] ** 2, correlations * is_significant
