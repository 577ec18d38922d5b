"""The error bars, labels and warnings of an `Estimate`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fastamp as fa
from fastamp import priors

SIZE = 400


def sample_model(prior, seed=0):
    return fa.SpikedModel(4.0, prior=prior).sample(SIZE, rng=seed, sampler="dense")


def compute_errors(result, signal):
    component = result.components[:, 0]
    return component * np.sign(component @ signal) - signal


def test_intervals_under_gaussian_prior_have_nominal_coverage():
    coverages = []
    for seed in range(12):
        sample = sample_model(priors.Sphere(), seed)
        result = fa.estimate(sample.matrix)
        half_width = stats.norm.ppf(0.95) * result.posterior_std[:, 0]
        coverages.append(np.mean(abs(compute_errors(result, sample.signal)) < half_width))
    assert 0.87 < np.mean(coverages) < 0.93


@pytest.mark.parametrize("prior", [priors.Rademacher(), priors.SparseGaussian(0.2)], ids=repr)
def test_mean_posterior_variance_matches_squared_error(prior):
    rows = []
    for seed in range(12):
        sample = sample_model(prior, seed)
        result = fa.estimate(sample.matrix, rank=1)
        errors = compute_errors(result, sample.signal)
        rows.append(np.mean(result.posterior_std**2) - np.mean(errors**2))
    assert abs(np.mean(rows)) < 4 * stats.sem(rows) < 0.05


def test_component_inside_bulk_has_no_prediction():
    result = fa.estimate(sample_model(priors.Sphere()).matrix, rank=2)
    assert result.statuses[1] is fa.Status.NO_OUTLIER
    assert_array_equal(np.isnan(result.predicted_overlap), [False, True])
    assert_array_equal(np.isnan(result.posterior_std).all(axis=0), [False, True])


def test_frame_columns_are_matched_by_label_and_names_are_returned():
    matrix, names = sample_model(priors.Rademacher()).matrix, [f"gene {i}" for i in range(SIZE)]
    order = np.random.default_rng(0).permutation(SIZE)
    frame = fa.estimate(pd.DataFrame(matrix, names, names).iloc[:, order]).to_frame()
    assert list(frame.index) == names
    assert_allclose(frame[["component_1"]], fa.estimate(matrix).components, atol=1e-10)


def test_prior_that_fits_is_used_without_warning():
    prior = priors.SparseGaussian(0.2)
    result = fa.estimate(sample_model(prior).matrix, prior=prior)
    assert (result.priors, result.notes) == ((prior,), ())


def test_unconverged_eigensolver_warns_and_gives_no_prediction(monkeypatch):
    monkeypatch.setattr("fastamp.measurement.search._MAX_STEPS", 0)
    path = sparse.eye_array(4000, k=1) + sparse.eye_array(4000, k=-1)
    with pytest.warns(fa.EstimationWarning, match="did not converge"):
        result = fa.estimate(path, rank=1)
    assert result.statuses == (fa.Status.ITERATION_LIMIT,)
    assert np.isnan(result.predicted_overlap).all()


@pytest.mark.parametrize("factor", [2, 4, 10])
def test_large_row_gives_no_spike_with_prediction(factor):
    scale = np.where(np.arange(150) == 0, factor, 1)
    for seed in range(5):
        noise = fa.SpikedModel(0.0).sample(150, rng=seed, sampler="dense").matrix
        assert np.isnan(fa.estimate(np.outer(scale, scale) * noise).predicted_overlap).all()
