"""These benchmarks time the denoisers and the Gaussian expectations."""

import math

import numpy as np
from numba import njit
from scipy.special import softmax

from bench.catalog import Baseline, Case, benchmark, grid
from fastamp import kernels

_TIERS = {
    "smoke": grid(n=1000),
    "check": grid(n=20_000),
    "quick": grid(n=[100, 2000, 1_000_000]),
}
_MEANS, _VARIANCES, _WEIGHTS = np.array([[-1.0, 0.0, 1.5], [0.1, 0.0, 0.4], [0.3, 0.45, 0.25]])


def _denoise_mixture_numpy(r, gain):
    shrinkage = (1 / (1 + gain * _VARIANCES))[:, None]
    mean, variance = _MEANS[:, None] * shrinkage, _VARIANCES[:, None] * shrinkage
    log_weights = np.log(_WEIGHTS[:, None] * shrinkage**0.5) - gain * _MEANS[:, None] * mean / 2
    responsibilities = softmax(log_weights + r * (mean + r * (variance / 2)), axis=0)
    component_means = mean + variance * r
    value = np.einsum("kn,kn->n", responsibilities, component_means)
    return value, np.einsum("kn,kn->n", responsibilities, component_means**2 + variance) - value**2


@benchmark("denoise-rademacher", **_TIERS)
def build_denoise_rademacher_case(n):
    r = 2 * np.random.default_rng(0).standard_normal(n)

    def run_numpy():
        value = np.tanh(r)
        return value, 1 - value * value

    return Case(lambda: kernels.denoise_rademacher(r), n, "entries", {"NumPy": Baseline(run_numpy)})


@benchmark("denoise-mixture", **_TIERS)
def build_denoise_mixture_case(n):
    r, mixture = 2 * np.random.default_rng(0).standard_normal(n), (_MEANS, _VARIANCES, _WEIGHTS)
    baselines = {"NumPy": Baseline(lambda: _denoise_mixture_numpy(r, 2.0))}
    return Case(lambda: kernels.denoise_mixture(r, 2.0, *mixture), n, "entries", baselines)


@benchmark("mixture-mmse", smoke=grid(nodes=200), check=grid(nodes=200))
def build_mixture_mmse_case(nodes):
    points, weights = kernels.gauss_hermite(nodes)

    def run_candidate():
        return kernels.mixture_mmse(2.0, _MEANS, _VARIANCES, _WEIGHTS, points, weights)

    def run_numpy():
        r = 2.0 * _MEANS[:, None] + np.sqrt(2.0 + 4.0 * _VARIANCES[:, None]) * points
        return _WEIGHTS @ _denoise_mixture_numpy(r.ravel(), 2.0)[1].reshape(r.shape) @ weights

    return Case(run_candidate, nodes, "nodes", {"NumPy": Baseline(run_numpy)}, 1e-7)


@njit
def _square_tanh(z):
    return kernels.tanh(z) ** 2


@njit
def _multiply_tanh(z):
    return kernels.tanh(z[0]) * kernels.tanh(z[1])


@benchmark("gauss-hermite-mean", smoke=grid(nodes=200), check=grid(nodes=2000))
def build_gauss_hermite_mean_case(nodes):
    points, weights = quadrature = kernels.gauss_hermite(nodes)
    baselines = {"NumPy": Baseline(lambda: weights @ np.tanh(1.0 + 2.0 * points) ** 2)}
    return Case(
        lambda: kernels.gauss_hermite_mean(_square_tanh, 1.0, 2.0, *quadrature),
        nodes,
        "nodes",
        baselines,
    )


@benchmark("monte-carlo-mean", smoke=grid(samples=10_000), check=grid(samples=200_000))
def build_monte_carlo_mean_case(samples):
    mean, covariance = np.ones(2), np.array([[1.0, 0.5], [0.5, 1.0]])

    def run_candidate():
        return kernels.monte_carlo_mean(_multiply_tanh, mean, covariance, samples, 0)

    def run_numpy():
        normals = np.random.default_rng(0).standard_normal((2, samples))
        values = np.tanh(mean[:, None] + np.linalg.cholesky(covariance) @ normals).prod(axis=0)
        return values.mean(), values.std() / math.sqrt(samples)

    return Case(
        run_candidate, samples, "samples", {"NumPy": Baseline(run_numpy)}, 8 / math.sqrt(samples)
    )
