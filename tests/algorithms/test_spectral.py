"""The spectral estimators against `eigh` and against their closed-form limits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp import spectra


def test_estimates_are_scaled_top_eigenvectors():
    matrix = fa.SpikedModel(4.0).sample(300, rng=1, sampler="dense").matrix
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    outlier, top_eigenvector = eigenvalues[-1], eigenvectors[:, -1]
    strength = (outlier + np.sqrt(outlier**2 - 4)) / 2  # ν = θ + 1/θ for the semicircle
    for estimator, mean_square in [
        (fa.OptimalSpectral(spectra.Semicircle()), 1 - strength**-2),
        (fa.GaussianSpectral(10.0), 0.9),
        (fa.GaussianSpectral(0.5), 0.0),
    ]:
        estimate = fa.run(matrix, estimator).estimate
        scale = np.copysign(np.sqrt(300 * mean_square), estimate @ top_eigenvector)
        assert_allclose(estimate, scale * top_eigenvector, atol=1e-3)


@pytest.mark.parametrize("noise", [spectra.Rademacher(), spectra.MarchenkoPastur(0.25)], ids=repr)
@pytest.mark.parametrize("assumed_snr", [None, 12.0])
def test_runs_and_predictions_match_closed_forms(noise, assumed_snr):
    model, limit = fa.SpikedModel(4.0, noise), fa.theory.spectral(noise, 4.0, assumed_snr)
    sample = model.sample(400_000, rng=0, sampler="fast")
    for estimator, expected_mse in [
        (fa.OptimalSpectral(), limit.optimal_mse),
        (fa.GaussianSpectral(assumed_snr), limit.gaussian_mse),
    ]:
        expected = [[limit.overlap], [expected_mse]]
        prediction = fa.state_evolution(model, estimator)
        result = fa.run(sample.matrix, estimator, signal=sample.signal)
        assert_allclose([prediction.overlap, prediction.mse], expected, atol=1e-9)
        assert_allclose([result.overlap, result.mse], expected, atol=0.015)


def test_misspecified_snr_below_threshold_has_higher_mse_than_zero_estimate():
    model = fa.SpikedModel(0.3)
    for estimator, expected_mse in [(fa.OptimalSpectral(), 0.5), (fa.GaussianSpectral(2.0), 0.625)]:
        for result in fa.simulate(model, estimator, 50_000), fa.state_evolution(model, estimator):
            assert result.status is fa.Status.NO_OUTLIER
            assert result.mse == pytest.approx([expected_mse], abs=0.005)


def test_sample_and_run_can_use_same_seed():
    """If Lanczos started from the signal, it would classify the outlier as an atom."""
    sample = fa.SpikedModel(4.0).sample(1000, rng=0, sampler="dense")
    result = fa.run(sample.matrix, fa.OptimalSpectral(), signal=sample.signal, rng=0)
    assert result.overlap == pytest.approx([0.75], abs=0.05)
