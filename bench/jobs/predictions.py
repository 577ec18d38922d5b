"""These benchmarks time state evolution and the closed-form limits."""

import numpy as np
from numba import njit

import fastamp as fa
from bench.baselines import predictions
from bench.catalog import Baseline, Case, benchmark, grid
from bench.inputs import NOISE_SPECTRA, PRIORS

_NOISE, _PRIOR = NOISE_SPECTRA["uniform"], PRIORS["rademacher"]
_MODEL = fa.SpikedModel(1.0, _NOISE, _PRIOR)


@njit
def _denoise_jitted(x, t):
    value = fa.kernels.tanh(1.5 * x)
    return value, 1.5 * (1 - value * value)


def _denoise_numpy(x, t):
    value = np.tanh(1.5 * x)
    return value, 1.5 * (1 - value * value)


def _create_predictor(model, algorithm, iterations, init=0.5, **options):
    options |= {"init": init, "iterations": iterations, "tol": 0}
    return lambda: fa.state_evolution(model, algorithm, **options).overlap


@benchmark(
    "monte-carlo-evolution",
    smoke=grid(iterations=5, samples=20_000, denoiser=["jitted", "plain"]),
    check=grid(iterations=10, samples=50_000, denoiser="jitted", threads=1),
    quick=grid(iterations=20, samples=200_000, denoiser="jitted"),
    full=grid(iterations=[5, 20], samples=200_000, denoiser=["jitted", "plain"])
    + grid(iterations=20, samples=200_000, denoiser="jitted", threads=1)
    + grid(iterations=[50, 100], samples=20_000, denoiser="jitted"),
)
def build_monte_carlo_evolution_case(iterations, samples, denoiser):
    algorithm = fa.GaussianAMP(denoiser=_denoise_jitted if denoiser == "jitted" else _denoise_numpy)
    predict_overlap = _create_predictor(_MODEL, algorithm, iterations, samples=samples)
    arguments = _NOISE.free_cumulants(2 * iterations), 1.0, 0.5, iterations, samples
    target = 10 if (iterations, samples) == (20, 200_000) else None
    baseline = Baseline(lambda: predictions.predict_gaussian_amp(*arguments)[:5], target)
    baselines = {"NumPy, forward derivatives": baseline}
    return Case(
        lambda: predict_overlap()[:5], samples * iterations, "samples", baselines, 25 / samples**0.5
    )


@benchmark(
    "gauss-hermite-evolution",
    smoke=grid(iterations=5),
    check=grid(iterations=20),
    quick=grid(iterations=[5, 50]),
)
def build_gauss_hermite_evolution_case(iterations):
    predict_overlap = _create_predictor(_MODEL, fa.CorrectAMP(_PRIOR), iterations)
    arguments = _NOISE.free_cumulants(2 * iterations), 1.0, 0.5, iterations
    baseline = Baseline(lambda: predictions.predict_correct_amp(*arguments))
    return Case(predict_overlap, iterations, "steps", {"NumPy": baseline}, 1e-5)


@benchmark(
    "exact-evolution",
    smoke=grid(iterations=5),
    check=grid(iterations=20),
    quick=grid(iterations=[5, 100]),
)
def build_exact_evolution_case(iterations):
    predict_overlap = _create_predictor(fa.SpikedModel(4.0, _NOISE), fa.GaussianAMP(), iterations)
    return Case(predict_overlap, iterations, "steps")


@benchmark(
    "oamp-evolution",
    smoke=grid(noise="quartic"),
    check=grid(noise="quartic", threads=1),
    quick=grid(noise=list(NOISE_SPECTRA)),
)
def build_oamp_evolution_case(noise):
    model = fa.SpikedModel(4.0, NOISE_SPECTRA[noise], _PRIOR)
    return Case(_create_predictor(model, fa.OAMP(_PRIOR), 20, "spectral"), 20, "steps")


@benchmark(
    "spectral-theory",
    smoke=grid(points=10),
    check=grid(points=100),
    quick=grid(points=[1, 2000]),
)
def build_spectral_theory_case(points):
    noise, snrs = NOISE_SPECTRA["quartic"], np.linspace(4, 10, points)
    quadrature = noise.quadrature(64)
    baseline = Baseline(
        lambda: [predictions.predict_spectral_overlap(*quadrature, snr) for snr in snrs]
    )
    return Case(
        lambda: fa.theory.spectral(noise, snrs).overlap, points, "points", {"brentq": baseline}
    )


@benchmark(
    "bayes-theory",
    smoke=grid(points=10),
    check=grid(points=100),
    quick=grid(points=[1, 2000]),
)
def build_bayes_theory_case(points):
    snrs = np.linspace(4, 10, points)
    return Case(lambda: fa.theory.bayes(NOISE_SPECTRA["quartic"], snrs).mse, points, "points")


@benchmark(
    "free-cumulants",
    smoke=grid(order=20),
    check=grid(order=20),
    quick=grid(order=120),
)
def build_free_cumulants_case(order):
    return Case(lambda: fa.spectra.Quartic(0.5).free_cumulants(order), order, "cumulants")
