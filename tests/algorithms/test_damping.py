"""Damped Gaussian AMP and OAMP against simulations, a naive loop and the undamped fixed points."""

import numpy as np
import pytest

import fastamp as fa
from fastamp import priors, spectra
from fastamp.experiments.parameters import describe_parameters

SIGNS, SPARSE = priors.Rademacher(), priors.SparseGaussian(0.2)
SKEWED = fa.SpikedModel(4.0, spectra.MarchenkoPastur(0.25), SIGNS)
WIGNER = fa.SpikedModel(2.0, spectra.Semicircle(), SIGNS)


def denoise_by_tanh(x, t):
    return np.tanh(x), 1 - np.tanh(x) ** 2


@pytest.mark.parametrize(
    ("model", "algorithm", "init"),
    [
        (SKEWED, fa.OAMP(SIGNS, damping=0.5), "spectral"),
        (SKEWED, fa.OAMP(SIGNS, damping=0.8), 0.3),
        (fa.SpikedModel(0.9, prior=SPARSE), fa.OAMP(SPARSE, assumed_snr=0.9, damping=0.5), 0.7),
        (fa.SpikedModel(4.0, spectra.Uniform()), fa.OAMP(priors.Sphere(), damping=0.5), 0.5),
        (WIGNER, fa.GaussianAMP(SIGNS, 2.0, damping=0.5), "spectral"),
        (WIGNER, fa.GaussianAMP(denoiser=denoise_by_tanh, damping=0.4), 0.3),
        (fa.SpikedModel(2.0, spectra.Rademacher()), fa.GaussianAMP(damping=0.5), 0.5),
    ],
)
def test_simulation_follows_prediction(model, algorithm, init):
    options = {"init": init, "iterations": 6, "tol": 0}
    result = fa.simulate(model, algorithm, 200_000, sampler="fast", rng=0, **options)
    prediction = fa.state_evolution(model, algorithm, **options)
    np.testing.assert_allclose(result.overlap, prediction.overlap, atol=0.012)
    np.testing.assert_allclose(result.mse, prediction.mse, atol=0.012)


def test_oamp_iterates_have_predicted_noise_variance():
    """The overlaps are stationary in the assumed gain, so only this tests the covariances."""
    sample = SKEWED.sample(400_000, rng=1, sampler="fast")
    algorithm = fa.OAMP(SIGNS, SKEWED.noise, SKEWED.snr, damping=0.6)
    result = fa.run(
        sample.matrix, algorithm, init=sample.start(0.6), iterations=8, keep_iterates=True
    )
    iterates = np.asarray(result.iterates)
    means = iterates @ sample.signal / len(sample.signal)
    variances = np.mean((iterates / means[:, None] - sample.signal) ** 2, axis=1)
    np.testing.assert_allclose(variances, result.covariance.diagonal() / result.mean**2, rtol=0.025)


@pytest.mark.parametrize(("model", "kind"), [(SKEWED, fa.OAMP), (WIGNER, fa.GaussianAMP)])
def test_damping_changes_path_but_not_fixed_point(model, kind):
    plain, damped = (
        fa.state_evolution(model, kind(SIGNS, damping=damping), init=0.3, samples=50_000)
        for damping in (0, 0.3)
    )
    assert abs(damped.overlap[2] - plain.overlap[2]) > 0.01
    assert damped.overlap[-1] == pytest.approx(plain.overlap[-1], abs=0.005)


def test_gaussian_amp_equals_naive_loop():
    sample = WIGNER.sample(200, rng=0, sampler="dense")
    start, algorithm = sample.start(0.5), fa.GaussianAMP(denoiser=denoise_by_tanh, damping=0.4)
    estimate, field, memory, slope = start.vector, 0.0, 0.0, 0.0
    for keep in (0.0, 0.4, 0.4, 0.4, 0.4):
        field = (1 - keep) * (sample.matrix @ estimate - slope * memory) + keep * field
        memory = (1 - keep) * estimate + keep * memory
        estimate, slope = np.tanh(field), np.mean(1 - np.tanh(field) ** 2)
    result = fa.run(sample.matrix, algorithm, init=start, iterations=5, tol=0)
    np.testing.assert_allclose(result.estimate, estimate, atol=1e-12)


@pytest.mark.parametrize("kind", [fa.OAMP, fa.GaussianAMP])
def test_damping_is_validated_and_identifies_sweep_cell(kind):
    for damping in (1, -0.1, "0.5"):
        with pytest.raises((TypeError, ValueError), match="damping"):
            kind(SIGNS, damping=damping)
    assert "damping" not in describe_parameters(kind(SIGNS)).text + repr(kind(SIGNS))
    assert "damping=0.5" in describe_parameters(kind(SIGNS, damping=0.5)).text
