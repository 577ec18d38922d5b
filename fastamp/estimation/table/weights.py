"""The noise variance of each row and each column, and the weights that equalize it.

Uneven noise is not rotationally invariant, and its largest rows and columns cause false outliers.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betainccinv, polygamma

from fastamp.measurement.lanczos import derive_generator
from fastamp.measurement.singular import SingularMeasurement, SingularSearch
from fastamp.theory.rectangular import compute_rank_fractions
from fastamp.utils.types import Floats

from ..diagnostics import is_localized
from ..equalization import MIN_ROW_VARIANCE, PROBE_COUNT
from .correlations import estimate_unique_norms
from .local_noise import count_supported_outliers
from .weighted import Pair, PreparedTable, WeightedTable

# A variance under this fraction of the median is raised to it, so that a nearly constant or a
# repeated column cannot dominate. Against a floor of 0.001, that costs 0.01 of overlap in Poisson
# counts, and a floor of 1 costs 0.08 (`python -m bench accuracy -k table-variance-floor`).
_MIN_VARIANCE_RATIO = 0.1
# Even noise is reported as uneven at this many standard errors: at a rate of about 0.1%.
_Z_SCORE = 3.0
# Beyond this ratio of the top squared singular value to the mean, float32 would blur the bulk.
_MAX_FLOAT32_RANGE = 1e4
_PROBE_BLOCK_SIZE = 16
_MAX_ROUNDS = 5
# The rate at which Gaussian signals have a row that is tested for isolation.
_LEVERAGE_RATE = 1e-3


class Equalized(NamedTuple):
    """The noise's relative `variances`, the table weighted by them, and a search that has begun.

    That search's operator has `pilot_weights`.
    """

    variances: Pair[Floats]
    operator: WeightedTable
    search: SingularSearch
    pilot_weights: Pair[Floats]

    def get_search(self, operator: WeightedTable, rank: int | None) -> SingularSearch:
        """Return the search that has begun if it is in `operator`, and otherwise a new one."""
        is_same = _are_equal(operator.weights, self.pilot_weights)
        return self.search if is_same else SingularSearch(operator, rank)


def equalize_table(prepared: PreparedTable, rank: int | None) -> Equalized:
    """Find the clear outliers and equalize what they leave, until the weights are stable."""
    variances = np.ones(prepared.shape[0]), np.ones(prepared.shape[1])
    operator = WeightedTable(prepared, variances)
    for index in range(_MAX_ROUNDS):
        search, pilot_weights = SingularSearch(operator, rank), operator.weights
        pilot = search.measure_clear_outliers()
        top_value = pilot.singular_values.max(initial=0) ** 2
        if operator.block_dtype == np.float32 and top_value > _MAX_FLOAT32_RANGE * pilot.noise.mean:
            table = prepared.table.astype(np.float64)
            return equalize_table(replace(prepared, table=table, column_grams=[]), rank)
        if pilot.noise.mean == 0:
            break
        previous, variances = variances, _estimate_variances(operator, pilot)
        is_stable = all(compare_weights(operator.weights, compute_weights(variances)))
        if index and not is_stable:
            # A large entry is corrected by its row and its column, so full steps would oscillate.
            rows, columns = (
                np.sqrt(old * new) for old, new in zip(previous, variances, strict=True)
            )
            variances = rows / rows.mean(), columns / columns.mean()
        if not _are_equal(weights := compute_weights(variances), operator.weights):
            operator = WeightedTable(prepared, weights)
        if is_stable:
            break
    return Equalized(variances, operator, search, pilot_weights)


def compute_weights(variances: Pair[Floats]) -> Pair[Floats]:
    """Return the weights that equalize noise of these relative variances."""
    rows, columns = (np.maximum(v, _MIN_VARIANCE_RATIO * np.median(v)) ** -0.5 for v in variances)
    return rows, columns


def list_weightings(equalized: WeightedTable) -> list[WeightedTable]:
    """Return the distinct ones among: PCA's weights, equalized columns, and both sides equalized.

    Weights change which directions are the principal ones, so they can lower the accuracy too.
    """
    prepared, (rows, columns) = equalized.prepared, equalized.weights
    operators: list[WeightedTable] = []
    for weights in (prepared.observed_fractions, (np.ones(len(rows)), columns), (rows, columns)):
        if not any(all(compare_weights(operator.weights, weights)) for operator in operators):
            is_equalized = _are_equal(weights, equalized.weights)
            operators.append(equalized if is_equalized else WeightedTable(prepared, weights))
    return operators


def compare_weights(first: Pair[Floats], second: Pair[Floats]) -> Pair[bool]:
    """Return, by side, whether noise that is even under `second` is nearly so under `first`.

    On a side of length n, with m on the other, a variance of 1 + √(n/m) would cause an outlier.
    """

    def is_similar(side: int) -> bool:
        ratios = (first[side] / second[side]) ** 2
        ratios /= ratios.mean()
        max_ratio = 1 + math.sqrt(len(ratios) / len(first[1 - side]))
        return bool(ratios.var() <= MIN_ROW_VARIANCE and ratios.max() <= max_ratio)

    return is_similar(0), is_similar(1)


def _are_equal(first: Pair[Floats], second: Pair[Floats]) -> bool:
    return all(map(np.array_equal, first, second, strict=True))


def _estimate_variances(operator: WeightedTable, pilot: SingularMeasurement) -> Pair[Floats]:
    """Return the unweighted variances of what the outliers of `pilot` leave, with mean 1."""
    shape, has_entries, kurtosis = operator.shape, operator.has_entries, 3.0
    if has_entries:
        sums = operator.squared_norms[1]
        kurtosis = operator.entry_squares[1] @ sums * math.prod(shape) / sums.sum() ** 2
    # A component that lies on a few rows and a few columns is a few large entries of the noise.
    pairs = zip(*pilot.vectors, strict=True)
    is_signal = np.array([not all(map(is_localized, pair)) for pair in pairs], bool)
    variances, probe_variance = [], 0 if has_entries else 2 / PROBE_COUNT
    for side, fraction in enumerate(compute_rank_fractions(shape)):
        # The logarithm of a χ² variable has the trigamma function as its variance.
        degrees = max(shape[1 - side] - int(is_signal.sum()), 1)
        white_variance = float(polygamma(1, degrees / 2)) + probe_variance
        max_error = math.sqrt((2 * math.log(shape[side]) + _Z_SCORE**2) * white_variance)
        # Under rotational invariance, the Gram matrix's diagonal has this relative variance.
        spread = (1 + pilot.noise.variance / pilot.noise.mean**2) / fraction - 1
        excess = max(2 * spread / shape[side] - 2 / shape[1 - side], 0)
        excess += max(kurtosis - 3, 0) / shape[1 - side]
        ratios = _estimate_norms(operator, pilot, is_signal, side, max_error)
        variances.append(_shrink_variances(ratios, white_variance + excess, max_error))
    return variances[0], variances[1]


def _estimate_norms(
    operator: WeightedTable,
    pilot: SingularMeasurement,
    is_signal: Floats,
    side: int,
    max_error: float,
) -> Floats:
    """Return the squared norms of one side's unweighted noise, over their median.

    `max_error` is the largest logarithm of such a ratio that is likely in white noise.
    """
    vectors, values = pilot.vectors[side][is_signal], pilot.singular_values[is_signal]
    explained = np.einsum("l,li,li->i", values**2, vectors, vectors)
    if operator.has_entries:
        totals = operator.squared_norms[side]
        norms = np.maximum(totals - explained, 64 * operator.rounding * totals)
    else:
        norms = _probe_squared_norms(operator, side, vectors)
    # Removing the outliers removes the fraction of a row's noise that equals its leverage.
    leverage = np.einsum("li,li->i", vectors, vectors)
    isolated = _find_isolated_indices(vectors, leverage)
    norms[isolated] += explained[isolated]
    leverage[isolated] = 0
    squared_weights = operator.weights[side] ** 2
    norms /= np.maximum(1 - leverage, _MIN_VARIANCE_RATIO) * squared_weights
    if operator.has_entries:
        # After one event, a Poisson rate has the posterior mean 2 under a flat prior. A lower norm
        # is sampling error: an empty row is not free of noise.
        norms = np.maximum(norms, 2 * _estimate_event_square(operator, pilot, side))
    if np.count_nonzero(norms) < 2:
        return np.ones(len(norms))
    median = np.median(norms[norms > 0])
    even_range = median * math.exp(-max_error), median * math.exp(max_error)
    signals = np.flatnonzero(is_signal)
    unique = estimate_unique_norms(operator, pilot, signals, side, norms, even_range)
    if len(isolated):
        # An isolated row's partners are those that have the rest of its outlier.
        is_own = np.isin(np.abs(vectors).argmax(axis=1), isolated)
        sizes = norms + values[is_own] ** 2 @ vectors[is_own] ** 2 / squared_weights
        arguments = operator, pilot, signals[~is_own], side, sizes, even_range
        unique[isolated] = estimate_unique_norms(*arguments)[isolated]
    return np.minimum(norms, np.maximum(unique, median)) / median


def _estimate_event_square(operator: WeightedTable, pilot: SingularMeasurement, side: int) -> float:
    """Return the part of a typical row's unweighted noise that is one entry, beyond a Gaussian's.

    The outliers that sparse noise causes are not removed: they hold the entries to be measured.
    """
    # Empty rows have equal norms and no entry to measure, so equal norms count once.
    totals, indices = np.unique(operator.squared_norms[side], return_index=True)
    fractions = operator.entry_squares[side][indices] / np.where(totals > 0, totals, 1)
    # For n Gaussian entries, Σy⁴/(Σy²)² has the mean 3/(n + 2).
    excess = fractions - 3 / (operator.shape[1 - side] + 2)
    count = count_supported_outliers(operator, pilot)
    norms = totals - pilot.singular_values[:count] ** 2 @ pilot.vectors[side][:count, indices] ** 2
    return float(np.median(excess * norms / operator.weights[side][indices] ** 2))


def _find_isolated_indices(vectors: Floats, leverage: Floats) -> Floats:
    """Return the rows that cause an outlier by their own variance, and share it with no other.

    In the projector on `vectors`, such a row's diagonal entry outweighs the rest in fourth power.
    """
    count, size = vectors.shape
    # A random subspace's leverages have this beta distribution.
    limit = betainccinv(count / 2, (size - count) / 2, _LEVERAGE_RATE / size)
    candidates = np.argsort(-leverage)[: 2 * count]
    candidates = candidates[leverage[candidates] > limit]
    sums = [np.sum(np.square(np.square(vectors[:, index] @ vectors))) for index in candidates]
    return candidates[2 * leverage[candidates] ** 4 > sums]


def _shrink_variances(ratios: Floats, sampling_variance: float, max_error: float) -> Floats:
    """Shrink the logarithms up to `max_error` by the part of their variance that is error."""
    logarithms = np.log(np.maximum(ratios, _MIN_VARIANCE_RATIO**2))
    excess = logarithms.var() / sampling_variance
    factor = 1 - 1 / excess if excess > 1 + _Z_SCORE * math.sqrt(2 / len(ratios)) else 0.0
    variances = np.exp(np.where(logarithms > max_error, 1, factor) * logarithms)
    return variances / variances.mean()


def _probe_squared_norms(operator: WeightedTable, side: int, outliers: Floats) -> Floats:
    rng, total = derive_generator(side), np.zeros(operator.shape[side])
    for _ in range(PROBE_COUNT // _PROBE_BLOCK_SIZE):
        probes = rng.choice([-1.0, 1.0], (_PROBE_BLOCK_SIZE, operator.shape[1 - side]))
        products = operator.multiply_vectors(probes, side)
        total += np.sum((products - products @ outliers.T @ outliers) ** 2, axis=0)
    return total / PROBE_COUNT
