"""`MismatchedBayes` against direct sampling, closed forms and its limit as N → ∞."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import hyp1f1

import fastamp as fa
from fastamp import spectra


def compute_matrix_scores(posterior_mean, signal):
    """Return the overlap and the mse of a matrix estimate of XXᵀ, from their definitions."""
    spike, n = np.outer(signal, signal), len(signal)
    overlap = np.sum(posterior_mean * spike) / (n * np.linalg.norm(posterior_mean))
    return [overlap], [np.sum((posterior_mean - spike) ** 2) / (2 * n**2)]


@pytest.mark.parametrize("assumed_snr", [0.05, 1.0, 4.0])
def test_posterior_mean_matches_importance_sampling_at_size_four(assumed_snr):
    sample = fa.SpikedModel(2.0, spectra.Uniform()).sample(4, rng=0, sampler="dense")
    x = np.random.default_rng(1).standard_normal((400_000, 4))
    x *= 2 / np.linalg.norm(x, axis=1, keepdims=True)
    density = np.exp(np.sqrt(assumed_snr) * np.sum(x @ sample.matrix * x, axis=1) / 2)
    density /= density.sum()
    outer_products = x[:, :, None] * x[:, None, :]
    sampled_mean = np.tensordot(density, outer_products, 1)
    standard_error = np.sqrt(np.tensordot(density**2, (outer_products - sampled_mean) ** 2, 1))

    estimator = fa.MismatchedBayes(assumed_snr)
    weights, eigenvectors = estimator.weights(sample.matrix)
    posterior_mean = eigenvectors * weights @ eigenvectors.T
    assert np.all(abs(posterior_mean - sampled_mean) < 4 * standard_error)
    result = fa.run(sample.matrix, estimator, signal=sample.signal)
    expected = compute_matrix_scores(posterior_mean, sample.signal)
    assert_allclose([result.overlap, result.mse], expected, rtol=1e-10)


@pytest.mark.parametrize("assumed_snr", [0.01, 0.44, 9.0])
@pytest.mark.parametrize(("n", "multiplicity"), [(2, 1), (3, 2), (10, 3), (200, 1)])
def test_weights_for_two_distinct_eigenvalues_match_closed_form(n, multiplicity, assumed_snr):
    """The fraction of ‖x‖² in the top eigenspace has an exponentially tilted beta distribution.

    Its normalising constant is Kummer's function ₁F₁(multiplicity/2; n/2; tilt).
    """
    gap, is_top = 1.5, np.arange(n) >= n - multiplicity
    a, b, tilt = multiplicity / 2, n / 2, n * np.sqrt(assumed_snr) * gap / 2
    numerators = np.where(is_top, hyp1f1(a + 1, b + 1, tilt), hyp1f1(a, b + 1, tilt))
    weights, _ = fa.MismatchedBayes(assumed_snr).weights(np.diag(gap * is_top - 0.7))
    assert_allclose(weights, numerators / hyp1f1(a, b, tilt), rtol=1e-8)


@given(st.lists(st.floats(-10, 10), min_size=1, max_size=40), st.floats(-6, 4))
def test_weights_are_positive_increasing_and_sum_to_n(eigenvalues, log_snr):
    weights, _ = fa.MismatchedBayes(10**log_snr).weights(np.diag(eigenvalues))
    assert weights.sum() == pytest.approx(len(eigenvalues), rel=1e-7)
    assert weights[0] > 0
    assert np.all(np.diff(weights) > -1e-7)


@pytest.mark.parametrize("noise", [spectra.Rademacher(), spectra.MarchenkoPastur(0.25)], ids=repr)
@pytest.mark.parametrize(
    ("snr", "assumed_snr"), [(3, 3), (3, 0.2), (0.3, 6), (0, 4), (3, 0), (1, 1), (1, 1e-4)]
)
def test_scores_and_estimate_match_explicit_posterior_mean(noise, snr, assumed_snr):
    """A `haar` sample is scored without eigenvectors, and an array with them."""
    n, estimator = 150, fa.MismatchedBayes(assumed_snr)
    sample = fa.SpikedModel(snr, noise).sample(n, rng=0)
    array = sample.matrix @ np.eye(n)
    weights, eigenvectors = estimator.weights(array)
    expected = compute_matrix_scores(eigenvectors * weights @ eigenvectors.T, sample.signal)
    top_eigenvalue = np.linalg.eigvalsh(array)[-1]
    for matrix, tolerance in (array, 1e-10), (sample.matrix, 1e-5):
        result = fa.run(matrix, estimator, signal=sample.signal)
        assert_allclose([result.overlap, result.mse], expected, rtol=0, atol=tolerance)
        # The estimate is √a₁·u₁, where u₁ is not unique if the top eigenvalue is repeated.
        assert result.estimate @ result.estimate == pytest.approx(weights[-1], rel=10 * tolerance)
        assert_allclose(array @ result.estimate, top_eigenvalue * result.estimate, atol=1e-10)


@pytest.mark.parametrize(
    ("noise", "snr", "assumed_snr"),
    [
        (spectra.Uniform(), 3.0, 12.0),
        (spectra.Semicircle(), 0.3, 6.0),
        (spectra.MarchenkoPastur(0.25), 3.0, 0.2),
    ],
    ids=["informative", "condensed without outlier", "uninformative"],
)
def test_mse_converges_to_limit_as_n_grows(noise, snr, assumed_snr):
    model, estimator = fa.SpikedModel(snr, noise), fa.MismatchedBayes(assumed_snr)
    expected_mse = fa.theory.bayes(noise, snr, assumed_snr).mse

    def compute_mean_error(n):
        results = [fa.simulate(model, estimator, n, sampler="fast", rng=seed) for seed in range(4)]
        return np.mean([abs(result.mse[0] - expected_mse) for result in results])

    assert compute_mean_error(200_000) < min(0.005, compute_mean_error(100) / 4)
    assert fa.state_evolution(model, estimator).mse == pytest.approx([expected_mse])


def test_prediction_on_wigner_noise_matches_closed_form():
    """Q = (1 − 1/√(λλ*))² and M = √Q·(1 − 1/λ*), so λ* = 4 and λ = 9 give √Q = 5/6."""
    replica_overlap, magnetization = (5 / 6) ** 2, 5 / 6 * 0.75
    prediction = fa.state_evolution(fa.SpikedModel(4.0), fa.MismatchedBayes(9.0))
    assert prediction.overlap == pytest.approx([0.75])
    assert prediction.mse == pytest.approx([(1 + replica_overlap - 2 * magnetization) / 2])


def test_default_assumed_snr_is_inferred_from_outlier():
    sample = fa.SpikedModel(4.0).sample(300, rng=0)
    outlier = sample.matrix.get_top_eigenvalue()
    strength = (outlier + np.sqrt(outlier**2 - 4)) / 2  # ν = θ + 1/θ for the semicircle
    result, expected = (
        fa.run(sample.matrix, fa.MismatchedBayes(assumed_snr), signal=sample.signal)
        for assumed_snr in (None, strength**2)
    )
    assert_allclose([result.overlap, result.mse], [expected.overlap, expected.mse], rtol=1e-8)


def test_weights_require_assumed_snr_or_outlier():
    with pytest.raises(ValueError, match="assumed_snr"):
        fa.MismatchedBayes().weights(np.eye(30))


@pytest.mark.parametrize("n", [100, 100_000])
@pytest.mark.parametrize("assumed_snr", [1e-4, 0.98, 1.0, 1.02, 1e4])
def test_mse_matches_limit_across_phase_transition(n, assumed_snr):
    model, estimator = fa.SpikedModel(1.0, spectra.Uniform()), fa.MismatchedBayes(assumed_snr)
    expected_mse = fa.theory.bayes(model.noise, 1.0, assumed_snr).mse
    mean_mse = np.mean([fa.simulate(model, estimator, n, rng=seed).mse[0] for seed in range(5)])
    assert mean_mse == pytest.approx(expected_mse, abs=2 / n**0.5)
