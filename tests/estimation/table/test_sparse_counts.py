"""Counts so sparse that many rows are empty."""

import numpy as np
import pytest
from scipy import sparse

import fastamp as fa
from fastamp.estimation.table.weighted import PreparedTable
from fastamp.estimation.table.weights import equalize_table
from fastamp.operators.table import convert_to_table
from tests.estimation.table.planted import compute_overlap


def sample_rates(shape, mean, spread, rng):
    rates = rng.lognormal(0, spread, shape[1])
    return np.broadcast_to(mean * rates / rates.mean(), shape)


@pytest.mark.parametrize(
    ("shape", "mean", "spread"),
    [((1500, 50), 0.003, 0), ((80, 200), 0.003, 0), ((600, 20), 0.02, 2), ((4000, 60), 0.08, 2.5)],
)
def test_independent_counts_have_no_component(shape, mean, spread):
    rng = np.random.default_rng(0)
    tables = [rng.poisson(sample_rates(shape, mean, spread, rng)) for _ in range(4)]
    tables += [sparse.csr_array(table > 0) for table in tables]
    assert [fa.estimate(table).rank for table in tables] == [0] * 8


def test_empty_rows_do_not_get_unbounded_weights():
    counts = np.random.default_rng(0).poisson(0.002, (2000, 150))
    prepared = PreparedTable.from_table(convert_to_table(counts), True, False, lambda: None)
    # All rows have one rate. The variance of a row of d entries is estimated as at most d.
    weights = equalize_table(prepared, None).operator.weights[0]
    assert (weights.max() / weights.min()) ** 2 <= counts.sum(axis=1).max()


def test_given_rank_of_sparse_noise_is_not_reported_as_detected():
    result = fa.estimate(np.random.default_rng(0).poisson(0.003, (1500, 50)), rank=2)
    assert set(result.statuses) == {fa.Status.NO_OUTLIER}


def test_groups_in_sparse_counts_are_the_only_component():
    rng = np.random.default_rng(0)
    rows, columns = (rng.choice([-1.0, 1.0], (size, 1)) for size in (1500, 100))
    counts = rng.poisson(sample_rates((1500, 100), 0.02, 1.5, rng) * (1 + rows * columns.T))
    result = fa.estimate(sparse.csr_array(counts))
    assert result.rank == 1
    # One entry reveals a row's group, and an empty row reveals nothing.
    assert compute_overlap(result.components, rows) > counts.any(axis=1).mean() / 2


def test_strong_signal_that_fills_a_small_table_is_kept():
    rng = np.random.default_rng(0)
    tables = np.outer(rng.standard_normal(10), [4, 2, 1, 1, 1]) + rng.normal(0, 0.1, (4, 10, 5))
    assert [fa.estimate(table).rank for table in tables] == [1] * 4
