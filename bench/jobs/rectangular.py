"""These benchmarks time rectangular OAMP, on n rows and 2n columns with two ±1 signals."""

import numpy as np

import fastamp as fa
from bench.baselines import rectangular, sampling
from bench.catalog import Baseline, Case, benchmark, grid
from bench.inputs import PRIORS

_PRIOR, _SNR, _STEP_COUNT = PRIORS["rademacher"], 2.25, 8
_ALGORITHM = fa.RectangularOAMP(_PRIOR, _PRIOR)
_MODELS = {
    name: fa.RectangularModel(_SNR, 0.5, noise, _PRIOR, _PRIOR)
    for name, noise in [("white", None), ("uniform", 1 + fa.spectra.Uniform() / 3**0.5)]
}
_ROTATIONS = {
    "fast": ("scipy.fft", sampling.DctOperator),
    "haar": ("NumPy", sampling.LazyHaarOperator),
}


@benchmark(
    "rectangular-trial",
    smoke=grid(n=5000, sampler=["fast", "haar"], noise="white"),
    check=grid(n=50_000, sampler="fast", noise=list(_MODELS), threads=1),
    quick=grid(n=[10_000, 100_000], sampler=["fast", "haar"], noise="white"),
    full=grid(n=1_000_000, sampler=["fast", "haar"], noise=list(_MODELS)),
)
def build_rectangular_trial_case(n, sampler, noise):
    """The samples differ, so the overlaps agree only statistically."""
    model, (name, rotation_type) = _MODELS[noise], _ROTATIONS[sampler]
    options = {"init": 0.5, "iterations": _STEP_COUNT, "tol": 0, "sampler": sampler}

    def run_numpy():
        rng = np.random.default_rng(0)
        signals = rng.choice([-1.0, 1.0], n), rng.choice([-1.0, 1.0], 2 * n)
        start = 0.5 * (0.5 * signals[0] + 0.75**0.5 * rng.standard_normal(n))
        table = rectangular.RotatedTable(rotation_type, model.strength, signals, _STEP_COUNT, rng)
        return rectangular.run_bayes_amp(
            table.multiply, model.strength, signals[0], start, _STEP_COUNT
        )

    return Case(
        lambda: fa.simulate(model, _ALGORITHM, n, **options).overlap[-1],
        _STEP_COUNT * 3 * n,
        "samples",
        {name: Baseline(run_numpy)} if noise == "white" else {},
        3 / n**0.5,
    )


@benchmark(
    "rectangular-run",
    smoke=grid(n=300, noise=["given", "measured"]),
    check=grid(n=300, noise="measured"),
    quick=grid(n=1000, noise=["given", "measured"]),
    full=grid(n=[300, 4000], noise="given") + grid(n=4000, noise="measured"),
)
def build_rectangular_run_case(n, noise):
    """The baseline is always given the noise and the snr."""
    spectrum = _MODELS["white"].spectrum
    algorithm = (
        fa.RectangularOAMP(_PRIOR, _PRIOR, spectrum, _SNR) if noise == "given" else _ALGORITHM
    )
    rng, strength = np.random.default_rng(0), _SNR**0.5
    rows, columns = rng.choice([-1.0, 1.0], n), rng.choice([-1.0, 1.0], 2 * n)
    matrix = rng.normal(np.outer(strength / (2**0.5 * n) * rows, columns), (2 * n) ** -0.5)
    baseline = Baseline(
        lambda: rectangular.run_spectral_bayes_amp(matrix, strength, rows, _STEP_COUNT)
    )
    return Case(
        lambda: fa.run(matrix, algorithm, iterations=_STEP_COUNT, signal=rows).overlap[-1],
        matrix.size,
        "entries",
        {"svds and NumPy": baseline},
        1 / n**0.5,
    )


@benchmark("rectangular-prediction", smoke=grid(noise="white"), check=grid(noise=list(_MODELS)))
def build_rectangular_prediction_case(noise):
    return Case(lambda: fa.state_evolution(_MODELS[noise], _ALGORITHM).overlap, 1, "predictions")
