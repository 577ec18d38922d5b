"""These benchmarks time complete trials: sampling a matrix and running an algorithm on it."""

import numpy as np

import fastamp as fa
from bench.baselines import amp, sampling
from bench.baselines.onsager import SeriesMemory
from bench.catalog import Baseline, Case, benchmark, grid
from bench.inputs import NOISE_SPECTRA, PRIORS
from fastamp.experiments import estimators

_NOISE, _PRIOR, _STEP_COUNT = NOISE_SPECTRA["uniform"], PRIORS["rademacher"], 10
_MODEL = fa.SpikedModel(2.0, _NOISE, _PRIOR)


def _create_trial_case(n, sampler, sample_matrix, baseline_name, dtype="float64"):
    """Time ten steps of correct AMP. The samples differ, so overlaps agree only statistically."""
    algorithm = fa.CorrectAMP(_PRIOR, _NOISE, 2.0)
    cumulants = _NOISE.free_cumulants(2 * _STEP_COUNT)
    options = {"init": 0.5, "iterations": _STEP_COUNT, "tol": 0, "sampler": sampler, "dtype": dtype}

    def run_numpy():
        rng = np.random.default_rng(0)
        signal = rng.choice(np.array([-1, 1], dtype), n)
        start = 0.5 * signal + 0.75**0.5 * rng.standard_normal(n, dtype)
        matrix = sample_matrix(_MODEL.strength, signal, _STEP_COUNT, rng)
        return amp.run_correct_amp(
            matrix, SeriesMemory(cumulants), _MODEL.strength, signal, start, 0.5, _STEP_COUNT
        )[:3]

    baselines = {baseline_name: Baseline(run_numpy)} if n <= 10**7 else {}
    return Case(
        lambda: fa.simulate(_MODEL, algorithm, n, **options).overlap[:3],
        _STEP_COUNT * n,
        "samples",
        baselines,
        10 / n**0.5,
    )


@benchmark(
    "haar-trial",
    smoke=grid(n=10_000),
    check=grid(n=30_000, threads=1) + grid(n=300_000),
    quick=grid(n=[100, 2000, 10_000, 100_000, 1_000_000]),
    full=grid(n=1_000_000, threads=1) + grid(n=10_000_000),
)
def build_haar_trial_case(n):
    return _create_trial_case(n, "haar", sampling.LazyHaarOperator, "NumPy")


@benchmark(
    "fast-trial",
    smoke=grid(n=10_007, dtype=["float64", "float32"]),
    check=grid(n=100_000, dtype=["float64", "float32"], threads=1),
    quick=grid(n=[2000, 10_000, 100_000, 1_000_000], dtype="float32"),
    full=grid(n=[10**7, 10**8], dtype="float32") + grid(n=[10**6, 1_000_003], dtype="float64"),
)
def build_fast_trial_case(n, dtype):
    return _create_trial_case(n, "fast", sampling.DctOperator, "scipy.fft", dtype=dtype)


@benchmark(
    "dense-trial",
    smoke=grid(n=300),
    check=grid(n=500, threads=1),
    full=grid(n=2000),
)
def build_dense_trial_case(n):
    return _create_trial_case(n, "dense", sampling.sample_dense_matrix, "QR and NumPy")


def _denoise_last_iterate(history):
    value = np.tanh(history.iterates[-1])
    return value, {-1: 1 - value**2}


_ESTIMATORS = {
    **estimators(fa.experiments.paper.ESTIMATOR_NAMES),
    "own-rule": lambda _: fa.AMP(_denoise_last_iterate),
}


@benchmark(
    "simulate",
    smoke=grid(n=5000, estimator=list(_ESTIMATORS), prior="sparse"),
    check=grid(n=100_000, estimator=["gaussian-amp", "bayes", "oamp", "own-rule"], prior="sparse")
    + grid(n=100_000, estimator="correct-amp", prior="sphere"),
    full=grid(n=1_000_000, estimator=list(_ESTIMATORS), prior=list(PRIORS)),
)
def build_simulate_case(n, estimator, prior):
    model = fa.SpikedModel(4.0, NOISE_SPECTRA["quartic"], PRIORS[prior])
    algorithm = _ESTIMATORS[estimator](model)
    return Case(
        lambda: fa.simulate(model, algorithm, n, iterations=_STEP_COUNT).overlap, n, "samples"
    )


@benchmark(
    "auxiliary-amp",
    smoke=grid(n=5000),
    check=grid(n=20_000),
    full=grid(n=1_000_000),
)
def build_auxiliary_amp_case(n):
    def run_candidate():
        sample = fa.SpikedModel(4.0, _NOISE).sample(n, rng=0, sampler="fast")
        return fa.auxiliary_amp(sample, fa.GaussianAMP(), init=0.5, iterations=_STEP_COUNT).overlap

    return Case(run_candidate, _STEP_COUNT * n, "samples")


@benchmark("sweep", smoke=grid(n=2000), check=grid(n=10_000), full=grid(n=100_000))
def build_sweep_case(n):
    models = [fa.SpikedModel(snr, NOISE_SPECTRA["interpolated"]) for snr in (2.0, 4.0)]

    def run_candidate():
        return fa.sweep(models, estimators(), n, trials=4, init=0.1, progress=False).mse

    return Case(run_candidate, 8, "trials")


@benchmark(
    "batched-sweep",
    smoke=grid(n=100, estimator="correct-amp"),
    check=grid(n=500, estimator=["correct-amp", "oamp"], threads=1),
    full=grid(n=[100, 3000, 15_000], estimator=["correct-amp", "oamp"]),
)
def build_batched_sweep_case(n, estimator):
    algorithms = estimators([estimator])
    options = {"trials": 64, "init": 0.5, "iterations": _STEP_COUNT, "progress": False}
    return Case(lambda: fa.sweep(_MODEL, algorithms, n, **options).mse, 64, "trials")
