"""Deterministic predictions against independent recursions and published values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import fastamp as fa
from fastamp import Status, priors, spectra
from tests.built_in_spectra import SPECTRA

RADEMACHER_PRIOR, SPHERE = priors.Rademacher(), priors.Sphere()


def run_on_jacobi_matrices(noise, snr, correlation, iteration_count):
    """Score linear Gaussian AMP at N = ∞, where Y is blockdiag(J + θe₁e₁ᵀ, J) and X is e₁."""
    diagonal, off_diagonal = noise.compute_jacobi(iteration_count + 2)
    jacobi = np.diag(diagonal) + np.diag(off_diagonal, 1) + np.diag(off_diagonal, -1)
    matrix, unit_vector = block_diag(jacobi, jacobi), np.eye(len(jacobi))[0]
    matrix[0, 0] += np.sqrt(snr)
    estimate = np.kron([correlation, np.sqrt(1 - correlation**2)], unit_vector)
    onsager_term, scores = 0.0, []
    for _ in range(iteration_count):
        x, variance = matrix @ estimate - onsager_term, estimate @ estimate
        squared_mean = abs(x @ x - variance)
        slope = np.sqrt(squared_mean) / (squared_mean + variance)
        estimate, onsager_term = slope * x, slope * estimate
        m, q = estimate[0], estimate @ estimate
        scores.append((m**2 / q, (1 + q**2) / 2 - m**2))
    return np.transpose(scores)


@given(st.sampled_from(SPECTRA), st.floats(2.5, 20), st.floats(0.1, 1))
def test_linear_gaussian_amp_matches_run_on_jacobi_matrices(noise, snr, correlation):
    model = fa.SpikedModel(snr, noise)
    prediction = fa.state_evolution(model, fa.GaussianAMP(), init=correlation, iterations=20, tol=0)
    assert prediction.integration == "exact"
    expected = run_on_jacobi_matrices(noise, snr, correlation, 20)
    assert_allclose([prediction.overlap, prediction.mse], expected, atol=1e-8)


def test_correct_amp_on_wigner_noise_matches_scalar_recursion():
    """m ← E tanh(λm + √(λm)·N), from the eigenvector's overlap 1 − 1/λ."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    m, expected = 0.75, []
    for _ in range(12):
        m = np.tanh(4 * m + np.sqrt(4 * m) * nodes) @ weights / weights.sum()
        expected.append(m)
    model = fa.SpikedModel(4.0, prior=RADEMACHER_PRIOR)
    prediction = fa.state_evolution(model, fa.CorrectAMP(RADEMACHER_PRIOR), iterations=12, tol=0)
    assert_allclose(prediction.overlap, expected, atol=1e-6)
    assert_allclose(prediction.mse, (1 - np.square(expected)) / 2, atol=1e-6)  # q = m


# The overlap at iteration 5 and snr 4, from a separate implementation of (86) to (90).
@pytest.mark.parametrize(
    ("noise", "prior", "init", "expected_overlap"),
    [
        (spectra.Uniform(), SPHERE, 0.5, 0.7841422346),
        (spectra.Uniform(), RADEMACHER_PRIOR, "spectral", 0.9254088243),
        (spectra.MarchenkoPastur(0.25), RADEMACHER_PRIOR, 0.5, 0.8504402242),
        (spectra.MarchenkoPastur(0.25), RADEMACHER_PRIOR, "spectral", 0.8394557079),
        (spectra.Interpolated(0.2), SPHERE, 0.5, 0.8398553168),
        (spectra.Interpolated(0.2), RADEMACHER_PRIOR, "spectral", 0.956131164),
    ],
)
def test_correct_amp_matches_reference_values(noise, prior, init, expected_overlap):
    model = fa.SpikedModel(4.0, noise, prior)
    prediction = fa.state_evolution(model, fa.CorrectAMP(prior), init=init, iterations=5, tol=0)
    assert prediction.overlap[-1] == pytest.approx(expected_overlap, abs=1e-6)


@pytest.mark.parametrize("noise", SPECTRA, ids=repr)
@pytest.mark.parametrize("init", ["spectral", 0.5])
def test_exact_integration_matches_gauss_hermite_for_sphere_prior(noise, init):
    model, options = fa.SpikedModel(4.0, noise), {"init": init, "iterations": 4, "tol": 0}
    exact, quadrature = (
        fa.state_evolution(model, fa.CorrectAMP(), integration=method, **options)
        for method in ("exact", "gauss-hermite")
    )
    for name in "overlap", "mse", "mean", "covariance", "gram":
        assert_allclose(getattr(exact, name), getattr(quadrature, name), atol=1e-6, err_msg=name)
    # After a spectral start every iterate is a multiple of v, so only ΦΣ and BΔ are determined.
    assert_allclose((exact.jacobian - quadrature.jacobian) @ exact.covariance, 0, atol=1e-6)
    assert_allclose((exact.onsager - quadrature.onsager) @ exact.gram, 0, atol=1e-6)


# Bayes-optimal overlaps for Quartic(0) noise: stored outputs of the code of Barbier, Camilli,
# Mondelli and Sáenz (PNAS 2023), github.com/fcamilli95/Structured-PCA-.
@pytest.mark.parametrize(
    ("prior", "snr", "expected_overlap"),
    [
        (RADEMACHER_PRIOR, 1.0816, 0.49562588),
        (RADEMACHER_PRIOR, 2.544025, 0.83638699),
        (RADEMACHER_PRIOR, 4.6225, 0.96504293),
        (RADEMACHER_PRIOR, 14.554225, 0.99994904),
        (SPHERE, 0.8122515625, 0.33188692),
        (SPHERE, 6.5856390625, 0.86617615),
    ],
)
@pytest.mark.parametrize("init", ["spectral", 0.5])
def test_oamp_converges_to_published_replica_overlap(prior, snr, expected_overlap, init):
    model = fa.SpikedModel(snr, spectra.Quartic(0.0), prior)
    prediction = fa.state_evolution(model, fa.OAMP(prior), init=init, tol=1e-10)
    assert prediction.status is Status.CONVERGED
    assert prediction.overlap[-1] == pytest.approx(expected_overlap, abs=1e-6)


@pytest.mark.parametrize("noise", SPECTRA, ids=repr)
@pytest.mark.parametrize("init", ["spectral", 0.5])
def test_100_iterations_are_stable_and_preserve_estimator_ranking(noise, init):
    def predict_final_overlap(algorithm):
        model = fa.SpikedModel(4.0, noise, algorithm.prior)
        prediction = fa.state_evolution(model, algorithm, init=init, iterations=100, tol=0)
        assert prediction.iterations == 100 or prediction.status is Status.EXACT_RECOVERY
        assert np.all((prediction.overlap > 0) & (prediction.overlap <= 1))
        if not isinstance(algorithm, fa.GaussianAMP):
            assert np.all(np.diff(prediction.overlap) > -1e-9)
        return prediction.overlap[-1]

    pca_overlap = fa.theory.spectral(noise, 4.0).overlap
    assert predict_final_overlap(fa.GaussianAMP(SPHERE)) == pytest.approx(pca_overlap, abs=1e-6)
    assert predict_final_overlap(fa.CorrectAMP(SPHERE)) > pca_overlap - 1e-9
    oamp_overlap = predict_final_overlap(fa.OAMP(RADEMACHER_PRIOR))
    correct_amp_overlap = predict_final_overlap(fa.CorrectAMP(RADEMACHER_PRIOR))
    assert pca_overlap < correct_amp_overlap < oamp_overlap + 0.005


@pytest.mark.parametrize("noise", [spectra.Rademacher(), spectra.MarchenkoPastur(2.0)], ids=repr)
@pytest.mark.parametrize(
    "algorithm", [fa.CorrectAMP(assumed_snr=8.0), fa.CorrectAMP(noise=spectra.Uniform())], ids=repr
)
def test_100_misspecified_iterations_give_finite_scores(noise, algorithm):
    model = fa.SpikedModel(4.0, noise)
    prediction = fa.state_evolution(model, algorithm, init=0.5, iterations=100, tol=0)
    assert np.isfinite([prediction.overlap, prediction.mse]).all()


@pytest.mark.parametrize("snr", [0.1, 0.7, 3.0, 100.0])
def test_rademacher_noise_gives_exact_recovery_at_iteration_three(snr):
    model = fa.SpikedModel(snr, spectra.Rademacher())
    prediction = fa.state_evolution(model, fa.CorrectAMP(), init=0.5)
    assert (prediction.status, prediction.iterations) == (Status.EXACT_RECOVERY, 3)
    assert_allclose([prediction.overlap[-1], prediction.mse[-1]], [1, 0], atol=1e-9)


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"model": 4.0}, r"model must.*SpikedModel"),
        ({"init": "random"}, r"init must.*random"),
        ({"init": 1.5}, r"init.*at most 1"),
        ({"samples": 10}, r"samples must.*at least 2000"),
        ({"integration": "simpson"}, r"integration.*'simpson'"),
        ({"integration": "exact"}, r"integration.*'exact'"),
        (
            {"algorithm": fa.GaussianAMP(RADEMACHER_PRIOR), "integration": "gauss-hermite"},
            r"integration.*'gauss-hermite'",
        ),
        ({"algorithm": fa.OAMP(SPHERE)}, r"OAMP.*prior"),
        ({"algorithm": fa.OAMP(RADEMACHER_PRIOR, spectra.Uniform())}, r"OAMP.*noise"),
        ({"algorithm": fa.OAMP(RADEMACHER_PRIOR, assumed_snr=3.0)}, r"OAMP.*snr"),
    ],
)
def test_invalid_and_unsupported_arguments_are_rejected(options, pattern):
    model = fa.SpikedModel(4.0, prior=RADEMACHER_PRIOR)
    defaults = {"model": model, "algorithm": fa.CorrectAMP(RADEMACHER_PRIOR)}
    with pytest.raises((TypeError, ValueError), match=pattern):
        fa.state_evolution(**defaults | options)
