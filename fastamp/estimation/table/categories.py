"""The rank of a one-hot table, which counts the associations between its factors.

A level's indicator is a draw of multinomial noise around its frequency p. The levels of a factor
exclude each other, which gives them significant correlations, although they share no signal.
Under the weights 1/√p of correspondence analysis, that noise is white in all but one direction of
each factor, and its variance is 1. In that direction it is the frequency of the omitted levels.
"""

import math

import numpy as np
from scipy.special import xlog1py

from fastamp.measurement.singular import SingularMeasurement, measure_singular_values
from fastamp.measurement.singular_rank import FALSE_ALARM_RATE, compute_white_noise_limit
from fastamp.utils.types import Floats

from .weighted import PreparedTable, WeightedTable

_BLOCK_SIZE = 16


def limit_categorical_rank(
    prepared: PreparedTable, measurement: SingularMeasurement, rank: int
) -> int:
    """Return `rank`, or the number of associations if the table is one-hot and that is lower."""
    if not (rank and _is_binary(prepared)):
        return rank
    (row_count, level_count), columns = prepared.shape, prepared.indices[1]
    variances, dimension = prepared.table.column_means[columns], float(level_count)
    if factor_count := _count_factors(prepared):
        # A direction has sampling correlations only with those of the other factors.
        dimension = max((level_count - factor_count) * (1 - 1 / factor_count), 1)
    elif (is_level := _find_exclusive_columns(prepared, measurement.vectors[1][:rank])).any():
        variances = np.where(is_level, variances, prepared.table.column_variances[columns])
    else:
        return rank
    scales = np.sqrt(variances) * prepared.column_scale[columns] / prepared.unit
    operator = WeightedTable(prepared, (np.ones(row_count), 1 / scales))
    limit = compute_white_noise_limit((row_count, dimension))
    return int(np.sum(measure_singular_values(operator, rank).singular_values ** 2 > limit))


def _is_binary(prepared: PreparedTable) -> bool:
    table, columns = prepared.table, prepared.indices[1]
    if not table.has_entries:
        return False
    # Only a column of zeros and ones has this variance, among those with entries in that range.
    means, variances = table.column_means[columns], table.column_variances[columns]
    return np.allclose(variances, means * (1 - means), rtol=1e-9, atol=0)


def _count_factors(prepared: PreparedTable) -> int:
    """Return the number of ones in every row, or 0. A single factor may lack its reference."""
    ones = prepared.expand_vectors(np.ones((1, prepared.shape[1])), 1)
    sums = np.round(prepared.table.multiply_vectors(ones, 0))
    return int(sums.max()) if sums.max() == max(sums.min(), 1) else 0


def _find_exclusive_columns(prepared: PreparedTable, loadings: Floats) -> Floats:
    """Return whether each column shares no row with some others, significantly against chance.

    The columns are read in the order of their leverage in `loadings`, until a block has no such
    column. A component that exclusion causes lies on them.
    """
    (row_count, column_count), columns = prepared.shape, prepared.indices[1]
    frequencies, is_exclusive = prepared.table.column_means[columns], np.zeros(column_count, bool)
    min_evidence = 1 + math.log(column_count / FALSE_ALARM_RATE)
    remaining = np.argsort(-np.einsum("li,li->i", loadings, loadings))
    while len(remaining):
        indices, remaining = remaining[:_BLOCK_SIZE], remaining[_BLOCK_SIZE:]
        unit_vectors = (columns[indices, None] == np.arange(prepared.table.shape[1])).astype(float)
        counts = prepared.table.multiply_gram(unit_vectors, 1)[:, columns]
        # An independent column misses n given rows at the rate (1 − p)ⁿ. A union bound over the
        # sets of partners costs log N for each member, and a factor e for the set's size.
        evidence = -xlog1py(row_count * frequencies, -frequencies[indices, None])
        evidence = np.where(counts < 0.5, np.maximum(evidence - math.log(column_count), 0), 0)
        pairs = (evidence > 0) & (evidence.sum(axis=1, keepdims=True) > min_evidence)
        if not pairs.any():
            break
        is_exclusive[indices] |= pairs.any(axis=1)
        is_exclusive |= pairs.any(axis=0)
    return is_exclusive
