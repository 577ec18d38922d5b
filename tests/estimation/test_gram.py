"""Covariance matrices against the planted population direction and Paul's (2007) formula."""

import numpy as np
import pytest

import fastamp as fa

SIZE = 300


def sample_data(sample_count, spike, seed):
    rng = np.random.default_rng(seed)
    direction = rng.standard_normal(SIZE)
    direction /= np.linalg.norm(direction)
    scores = np.sqrt(spike) * rng.standard_normal(sample_count)
    return rng.standard_normal((sample_count, SIZE)) + np.outer(scores, direction), direction


def compute_hollow_covariance(variables):
    covariance = np.cov(variables)
    return covariance - np.diag(covariance.diagonal())


@pytest.mark.parametrize("compute_matrix", [np.cov, np.corrcoef, compute_hollow_covariance])
@pytest.mark.parametrize("sample_count", [100, 900])
def test_sample_count_gives_overlap_with_population_direction(compute_matrix, sample_count):
    ratio, rows = SIZE / sample_count, []
    spike = 4 * np.sqrt(ratio)
    for seed in range(8):
        data, direction = sample_data(sample_count, spike, seed)
        result = fa.estimate(compute_matrix(data.T), rank=1, sample_count=sample_count)
        component = result.components[:, 0] / np.linalg.norm(result.components)
        rows.append([*result.predicted_overlap, (component @ direction) ** 2])
    predicted, measured = np.mean(rows, axis=0)
    assert predicted == pytest.approx(measured, abs=0.05)
    if compute_matrix is np.cov:
        assert predicted == pytest.approx((1 - ratio / spike**2) / (1 + ratio / spike), abs=0.05)


def test_covariance_without_sample_count_has_no_prediction():
    result = fa.estimate(np.cov(sample_data(100, 8.0, 0)[0].T))
    assert result.rank == 1
    assert np.isnan(result.predicted_overlap).all()
    assert "sample_count" in result.notes[0]


def test_units_of_variables_do_not_hide_spike():
    data, direction = sample_data(900, 3.0, 0)
    units = np.random.default_rng(1).lognormal(0, 1, SIZE)
    result = fa.estimate(np.cov((data * units).T), sample_count=900)
    assert result.rank == 1
    assert np.corrcoef(result.components[:, 0], direction)[0, 1] ** 2 > 0.75
