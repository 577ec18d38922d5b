"""The auxiliary AMP (33) against Gaussian AMP and against state evolution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp import priors, spectra

MODEL = fa.SpikedModel(3.0, spectra.Rademacher(), priors.Rademacher())


@pytest.mark.parametrize("algorithm", [fa.GaussianAMP(), fa.GaussianAMP(MODEL.prior)], ids=repr)
def test_distance_to_gaussian_amp_scales_as_inverse_sqrt_n(algorithm):
    def compute_squared_distance(n, seed):
        sample = MODEL.sample(n, rng=seed, sampler="fast")
        options = {"init": sample.start(0.5), "iterations": 4}
        gaussian = fa.run(sample.matrix, algorithm, tol=0, keep_iterates=True, **options)
        auxiliary = fa.auxiliary_amp(sample, algorithm, rng=seed, **options)
        return np.mean((auxiliary.iterates - gaussian.iterates) ** 2)

    sizes = 600, 60_000
    squared_distances = [[compute_squared_distance(n, seed) for seed in range(8)] for n in sizes]
    distances = np.sqrt(np.mean(squared_distances, axis=1))
    exponent = np.log(distances[1] / distances[0]) / np.log(sizes[1] / sizes[0])
    assert exponent == pytest.approx(-0.5, abs=0.15)


def test_noise_iterates_are_orthogonal_to_signal_and_have_predicted_covariance():
    n, algorithm = 200_000, fa.GaussianAMP(MODEL.prior)
    sample = MODEL.sample(n, rng=0, sampler="fast")
    noise = fa.auxiliary_amp(sample, algorithm, iterations=4).noise_iterates
    prediction = fa.state_evolution(MODEL, algorithm, init=0.5, iterations=4, tol=0)
    assert_allclose(noise @ sample.signal / n, 0, atol=0.01)
    assert_allclose(noise @ noise.T / n, prediction.covariance, atol=0.015)


@pytest.mark.parametrize(
    ("algorithm", "init", "pattern"),
    [
        (fa.CorrectAMP(), 0.5, r"algorithm must.*GaussianAMP"),
        (fa.GaussianAMP(), "spectral", r"correlation or a Start"),
        (fa.GaussianAMP(), fa.Start(np.full(100, 3.0), 0.5), r"mean square 1\b.*\b9\b"),
    ],
)
def test_unsupported_arguments_are_rejected(algorithm, init, pattern):
    with pytest.raises((TypeError, ValueError), match=pattern):
        fa.auxiliary_amp(MODEL.sample(100, rng=0), algorithm, init=init)
