"""Returning an estimate from the weighted matrix to the table's own scale."""

from typing import NamedTuple

import numpy as np

from fastamp.utils.types import Floats

from ..channel import MAX_OVERLAP, JointEstimate
from .iteration import Iteration, State
from .weighted import Pair, WeightedTable

# The signal's variance is the noise's to one of these powers: from even to proportional.
_EXPONENTS = (0.0, 0.25, 0.5, 0.75, 1.0)
_MAX_FITTED_POINTS = 20_000


class Signals(NamedTuple):
    """Both sides' estimates in the table's scale, strongest first.

    Column l is component `order[l]` of the weighted matrix, divided by `norms[side, l]`.
    """

    sides: Pair[JointEstimate]
    strength: Floats
    order: Floats
    norms: Floats


def restore_signals(
    operator: WeightedTable, variances: Pair[Floats], iteration: Iteration, state: State, rank: int
) -> Signals:
    """Undo the weights of the first `rank` components, and sort those by their strength."""
    estimates, norms = zip(
        *(restore_side(operator, variances, iteration, state, side) for side in (0, 1)), strict=True
    )
    strength = iteration.measurement.strength * norms[0] * norms[1]
    order = np.argsort(-strength[:rank], kind="stable")
    rows, columns = (
        _select_components(estimate._replace(priors=iteration.list_priors(state, side)), order)
        for side, estimate in enumerate(estimates)
    )
    return Signals((rows, columns), strength[order], order, np.array(norms)[:, order])


def restore_side(
    operator: WeightedTable, variances: Pair[Floats], iteration: Iteration, state: State, side: int
) -> tuple[JointEstimate, Floats]:
    """Return the estimate of one side's unweighted signals, and their root mean squares.

    The denoiser took the variances of the signal and of the noise as even. Where they are s and n,
    the posterior mean of a Gaussian signal with the overlap q is larger by s/(q·s + (1 − q)·n).
    """
    estimate, weights = iteration.build_estimate(state, side), operator.weights[side]
    vectors, overlaps = iteration.measurement.vectors[side], iteration.measurement.overlap[side]
    if not (np.ptp(weights) or np.ptp(variances[side])):
        return estimate, np.ones(len(vectors))
    noise = _weigh_variances(weights, variances[side])
    # Missing entries add noise, but no signal.
    complete_variances = variances[side] * operator.prepared.observed_fractions[side]
    exponents = _fit_exponents(vectors, overlaps, weights, complete_variances, noise)
    components, posterior_std = np.empty((2, *vectors.shape), vectors.dtype)
    overlap, norms = np.empty((2, len(vectors)))
    for index, fraction in enumerate(np.minimum(estimate.overlap, MAX_OVERLAP)):
        signal = _weigh_variances(weights, complete_variances ** exponents[index])
        factor = signal / (fraction * signal + (1 - fraction) * noise) / weights
        mean, std = (array[:, index].astype(float) for array in estimate[:2])
        weighted_square = mean @ mean + std @ std
        mean, std = mean * factor, std * np.sqrt(factor * noise / weights)
        squares = np.array([mean @ mean, std @ std])
        norms[index] = np.sqrt(squares.sum() / weighted_square) if weighted_square else 1.0
        components[index], posterior_std[index] = mean / norms[index], std / norms[index]
        overlap[index] = squares[0] / norms[index] ** 2 / len(mean)
    return estimate._replace(
        components=components.T, posterior_std=posterior_std.T, overlap=overlap
    ), norms


def _weigh_variances(weights: Floats, variances: Floats) -> Floats:
    weighted = weights**2 * variances
    return weighted / weighted.mean()


def _fit_exponents(
    vectors: Floats, overlaps: Floats, weights: Floats, variances: Floats, noise: Floats
) -> list[float]:
    """Return for each unit vector the most likely power of `variances` that its signal has."""
    sample = slice(None, None, len(weights) // _MAX_FITTED_POINTS + 1)
    signals = np.array(
        [_weigh_variances(weights[sample], variances[sample] ** x) for x in _EXPONENTS]
    )
    exponents = []
    for vector, overlap in zip(vectors, np.minimum(overlaps, MAX_OVERLAP), strict=True):
        totals = overlap * signals + (1 - overlap) * noise[sample]
        losses = np.sum(len(vector) * vector[sample] ** 2 / totals + np.log(totals), axis=1)
        exponents.append(_EXPONENTS[losses.argmin()])
    return exponents


def _select_components(estimate: JointEstimate, order: Floats) -> JointEstimate:
    if np.array_equal(order, np.arange(len(estimate.overlap))):
        return estimate
    components, posterior_std, overlap, priors, is_gaussian = estimate
    priors = tuple(priors[index] for index in order)
    return JointEstimate(
        components[:, order], posterior_std[:, order], overlap[order], priors, is_gaussian
    )
