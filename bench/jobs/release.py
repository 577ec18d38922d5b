"""These benchmarks compare whole runs with a past release, with one thread and with a smaller N.

The release's worker imports this module, so it uses only the API that both versions have.
"""

import sys
from functools import cache, partial

import fastamp as fa
from bench.catalog import Baseline, Case, benchmark, grid
from bench.commands import Command
from bench.snapshots import export_revision
from bench.worker import Worker
from fastamp.experiments import estimators

_RELEASE = "95949c1"
_MODEL = fa.SpikedModel(2.0, fa.spectra.Uniform(), fa.priors.Rademacher())
_ITERATION_COUNT = 20
_DTYPES = ["float64", "float32"]


@cache
def _get_release_worker():
    try:
        return Worker(export_revision(_RELEASE)[0])
    except ValueError:
        message = f"skipping the baseline {_RELEASE}: this clone does not have that commit"
        print(f"{message}; run git fetch --unshallow", file=sys.stderr)
        return None


def _create_release_baselines(target, function, *arguments):
    if not (worker := _get_release_worker()):
        return {}
    call = partial(worker.request_call, function, *arguments)
    return {_RELEASE: Baseline(call, target, needs_warmup=True)}


def run_sweep(n, trial_count, estimator):
    algorithms = estimators() if estimator == "all" else estimators([estimator])
    return fa.sweep(_MODEL, algorithms, n, trials=trial_count, progress=False).overlap.tolist()


def run_trial(n, estimator, dtype):
    """Return the final overlap, and the fraction of the iterations that ran."""
    algorithm = estimators([estimator])[estimator](_MODEL)
    options = {"init": 0.5, "iterations": _ITERATION_COUNT, "tol": 0, "sampler": "fast"}
    overlaps = fa.simulate(_MODEL, algorithm, n, dtype=dtype, **options).overlap
    return [float(overlaps[-1]), len(overlaps) / _ITERATION_COUNT]


_SWEEP_TIERS = {
    "smoke": grid(n=500, trials=4, estimator="correct-amp"),
    "full": grid(n=500, trials=1000, estimator=["correct-amp", "all"]),
}


@benchmark("small-sweep", **_SWEEP_TIERS)
def build_small_sweep_case(n, trials, estimator):
    baselines = _create_release_baselines(8, run_sweep, n, trials, estimator)
    # The versions draw different samples, and correct AMP's iteration differs at small N.
    return Case(partial(run_sweep, n, trials, estimator), trials, "trials", baselines, 0.1)


@benchmark("small-sweep-on-two-threads", **_SWEEP_TIERS)
def build_two_thread_sweep_case(n, trials, estimator):
    def run_on_threads(thread_count):
        with fa.threads(thread_count):
            return run_sweep(n, trials, estimator)

    baselines = {"one thread": Baseline(partial(run_on_threads, 1), 1.8)}
    return Case(partial(run_on_threads, 2), trials, "trials", baselines)


@benchmark(
    "large-trial",
    smoke=grid(n=20_000, estimator=["correct-amp", "oamp"], dtype="float64"),
    full=grid(n=10**7, estimator=["correct-amp", "oamp"], dtype=_DTYPES),
)
def build_large_trial_case(n, estimator, dtype):
    target = {"correct-amp": 2, "oamp": 4}[estimator]
    baselines = _create_release_baselines(target, run_trial, n, estimator, dtype)
    candidate = partial(run_trial, n, estimator, dtype)
    return Case(candidate, _ITERATION_COUNT * n, "samples", baselines, 10 / n**0.5)


@benchmark("oamp-growth", smoke=grid(n=100_000, dtype="float64"), full=grid(n=10**7, dtype=_DTYPES))
def build_oamp_growth_case(n, dtype):
    def run_ten_smaller_trials():
        return [run_trial(n // 10, "oamp", dtype) for _ in range(10)][-1]

    # The target allows 13 times the time at 10 times the size.
    baselines = {"10 runs at N/10": Baseline(run_ten_smaller_trials, 10 / 13)}
    candidate = partial(run_trial, n, "oamp", dtype)
    return Case(candidate, _ITERATION_COUNT * n, "samples", baselines, 10 / (n // 10) ** 0.5)


@benchmark("first-simulate", smoke=grid(cache="warm"), full=grid(cache="cold"))
def build_first_simulate_case(cache):
    create_command = partial(Command, "-m", "fastamp", "simulate", cold_cache=cache == "cold")
    baselines = {}
    if worker := _get_release_worker():
        command = create_command(import_paths=worker.snapshot.import_paths)
        baselines[_RELEASE] = Baseline(command, 2, needs_warmup=True)
    return Case(create_command(), 1, "calls", baselines)
