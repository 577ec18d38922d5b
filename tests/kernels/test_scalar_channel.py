"""Elementary functions, denoisers and Gaussian means."""

import math

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fastamp as fa
from fastamp.kernels import (
    denoise_mixture,
    denoise_rademacher,
    gauss_hermite,
    gauss_hermite_mean,
    mixture_mmse,
    monte_carlo_mean,
    tanh,
)
from fastamp_kernels.denoisers import vectorize_denoiser
from fastamp_kernels.elementary import exp, log, sincos
from fastamp_kernels.gaussians import sample_standard_normal

MIXTURE = np.array([-1.0, 0.0, 2.0]), np.array([0.5, 0.0, 0.1]), np.array([0.2, 0.5, 0.3])


def compute_posterior(r, gain, means, variances, weights):
    """Return the posterior mean and variance, and the density of r, by Bayes' rule."""
    r = r[:, None]
    logits = np.log(weights) + stats.norm.logpdf(
        r, gain * means, np.sqrt(gain + gain**2 * variances)
    )
    responsibilities, component_variances = (
        special.softmax(logits, axis=1),
        variances / (1 + gain * variances),
    )
    component_means = means + component_variances * (r - gain * means)
    mean = np.sum(responsibilities * component_means, axis=1)
    variance = np.sum(
        responsibilities * ((component_means - mean[:, None]) ** 2 + component_variances), axis=1
    )
    return mean, variance, np.exp(logits).sum(axis=1)


@njit
def compute_cosine(x):
    return math.cos(x)


@njit
def multiply_entries(z):
    return z[0] * z[2]


@pytest.mark.parametrize(
    "function, reference, points",
    [
        (tanh, np.tanh, np.outer([-1, 1], np.geomspace(1e-300, 1e300, 2001)).ravel()),
        (tanh, np.tanh, np.append(np.linspace(-21, 21, 2001), [np.inf, -np.inf, np.nan])),
        (exp, np.exp, np.linspace(-300, 0, 2001)),
        (log, np.log, np.append(np.geomspace(1e-300, 1e300, 1000), np.linspace(0.5, 2, 1000))),
    ],
)
def test_elementary_functions_are_accurate_to_a_few_ulps(function, reference, points):
    assert_allclose([function(x) for x in points], reference(points), rtol=1e-15)


def test_sincos_matches_numpy():
    angles = np.linspace(-np.pi / 2, np.pi / 2, 501)
    values = np.transpose([sincos(angle) for angle in angles])
    assert_allclose(values, [np.sin(angles), np.cos(angles)], rtol=0, atol=5e-16)


@pytest.mark.parametrize("gain", [1e-3, 1.0, 300.0])
def test_mixture_denoiser_matches_bayes_rule(gain):
    r = np.linspace(-5, 5, 777) * (gain + math.sqrt(gain))
    assert_allclose(
        denoise_mixture(r, gain, *MIXTURE), compute_posterior(r, gain, *MIXTURE)[:2], atol=1e-11
    )


def test_rademacher_denoiser_is_tanh():
    r = np.linspace(-30, 30, 1001)
    assert_allclose(denoise_rademacher(r), [np.tanh(r), np.cosh(r) ** -2], rtol=0, atol=1e-15)


@pytest.mark.parametrize("gain", [0.01, 1.0, 10.0, 300.0])
def test_mixture_mmse_is_mean_posterior_variance(gain):
    r = np.linspace(-9, 9, 100_001) * (gain + math.sqrt(gain))
    _, variance, density = compute_posterior(r, gain, *MIXTURE)
    expected = np.trapezoid(variance * density, r)
    assert mixture_mmse(gain, *MIXTURE, *gauss_hermite(400)) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("count", [20, 200, 500])
def test_gauss_hermite_integrates_moments_and_cosine(count):
    nodes, weights = gauss_hermite(count)
    assert weights.min() >= 0
    assert_allclose([weights @ nodes**k for k in (0, 2, 4, 6)], [1, 1, 3, 15], rtol=1e-12)
    mean = gauss_hermite_mean(compute_cosine, 0.5, 1.2, nodes, weights)
    assert mean == pytest.approx(math.cos(0.5) * math.exp(-0.72), abs=1e-13)


def test_monte_carlo_mean_matches_moments_for_singular_covariance():
    covariance = np.array([[1.0, 2.0, 0.5], [2.0, 4.0, 1.0], [0.5, 1.0, 1.0]])
    mean, error = monte_carlo_mean(
        multiply_entries, np.array([1.0, 0.0, 2.0]), covariance, 100_001, 0
    )
    # By Isserlis' theorem the product has mean 2 + ½ and variance 4 + 1 + 2 + 1 + ¼.
    assert error == pytest.approx(math.sqrt(8.25 / 100_001), rel=0.03)
    assert abs(mean - 2.5) < 4 * error


def test_monte_carlo_seeds_give_independent_means():
    results = [
        monte_carlo_mean(multiply_entries, np.zeros(3), np.eye(3), 5000, seed)
        for seed in range(200)
    ]
    assert stats.kstest([mean / error for mean, error in results], "norm").pvalue > 1e-3


def test_kernels_are_callable_from_jitted_code():
    @njit
    def call_kernels(r, means, variances, weights, nodes, node_weights):
        return (
            tanh(r[1]),
            denoise_rademacher(r)[0][1],
            denoise_mixture(r, 2.0, means, variances, weights)[0][1],
            mixture_mmse(0.0, means, variances, weights, nodes, node_weights),
            gauss_hermite_mean(compute_cosine, 0.0, 1.0, nodes, node_weights),
            monte_carlo_mean(multiply_entries, r, np.zeros((3, 3)), 10, 0)[0],
        )

    r = np.array([3.0, 0.7, 2.0])
    eta = compute_posterior(r, 2.0, *MIXTURE)[0][1]
    expected = math.tanh(0.7), math.tanh(0.7), eta, 1.53 - 0.4**2, math.exp(-0.5), 6.0
    assert_allclose(call_kernels(r, *MIXTURE, *gauss_hermite(20)), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        lambda nodes, weights: denoise_mixture(np.ones(3), 1.0, np.ones(2), *MIXTURE[1:]),
        lambda nodes, weights: mixture_mmse(1.0, *MIXTURE, nodes, weights[1:]),
        lambda nodes, weights: gauss_hermite_mean(compute_cosine, 0.0, 1.0, nodes, weights[1:]),
        lambda nodes, weights: monte_carlo_mean(multiply_entries, np.zeros(3), np.eye(2), 10, 0),
    ],
)
def test_length_mismatch_raises(call):
    with pytest.raises(ValueError, match="same length"):
        call(*gauss_hermite(20))


def test_vectorize_denoiser_applies_jitted_function_elementwise():
    x = np.linspace(-1, 1, 50_001)
    with fa.threads(3):
        result = vectorize_denoiser(njit(lambda x, t: (t * x * x, 2 * t * x)))(x, 3)
    assert_allclose(result, [3 * x * x, 6 * x], rtol=1e-15)


def test_normal_samples_are_iid_and_independent_of_thread_count():
    def sample_normals(thread_count):
        with fa.threads(thread_count):
            return sample_standard_normal(200_003, np.dtype(float), np.random.default_rng(0))

    samples = sample_normals(1)
    assert_array_equal(samples, sample_normals(3))
    assert stats.kstest(samples, "norm").pvalue > 1e-3
    for values in (samples, samples**2):
        for lag in (1, 128, 256):
            assert abs(np.corrcoef(values[lag:], values[:-lag])[0, 1]) < 4 / math.sqrt(len(samples))
