"""These benchmarks time runs on a stored matrix.

Only the first steps are compared with the baselines, because later ones depend on the schedule.
"""

from scipy.sparse.linalg import eigsh

import fastamp as fa
from bench.baselines import amp
from bench.baselines.onsager import SeriesMemory
from bench.catalog import Baseline, Case, benchmark, grid
from bench.inputs import NOISE_SPECTRA, PRIORS, generate_spiked_matrix, generate_start

_PRIOR, _NOISE = PRIORS["rademacher"], NOISE_SPECTRA["uniform"]
_COMPARED_STEP_COUNT = 2
_TIERS = {
    "smoke": grid(n=200, iterations=5, given=["operator", "array"]),
    "check": grid(n=200, iterations=20, given="array"),
    "quick": grid(n=[100, 2000, 8000], iterations=20, given="operator"),
    "full": grid(n=[200, 2000, 8000], iterations=[5, 20, 100], given="array")
    + grid(n=[1000, 4000], iterations=20, given="operator")
    + grid(n=8000, iterations=20, given="operator", threads=1),
}


def _create_candidate(n, algorithm, iterations, input_type):
    matrix, signal = generate_spiked_matrix(n)
    matrix = fa.SymmetricOperator(matrix) if input_type == "operator" else matrix
    options = {"init": generate_start(signal), "iterations": iterations, "tol": 0, "signal": signal}

    def run_candidate():
        result = fa.run(matrix, algorithm, **options)
        assert result.iterations == iterations, (
            f"expected {iterations} iterations, got {result.iterations}"
        )
        return result.overlap[:_COMPARED_STEP_COUNT]

    return run_candidate


@benchmark("correct-amp", **_TIERS)
def build_correct_amp_case(n, iterations, given):
    return _create_correct_amp_case(n, iterations, given, stabilize=True)


@benchmark(
    "plain-correct-amp",
    smoke=grid(n=200, iterations=2, given="array"),
    full=grid(n=200, iterations=20, given="array") + grid(n=8000, iterations=20, given="operator"),
)
def build_plain_correct_amp_case(n, iterations, given):
    """Time the baseline's recursion, with no outlier search or parameter validation."""
    return _create_correct_amp_case(n, iterations, given, stabilize=False)


def _create_correct_amp_case(n, iterations, input_type, stabilize):
    matrix, signal = generate_spiked_matrix(n)
    cumulants, start = _NOISE.free_cumulants(2 * iterations), generate_start(signal).vector

    def run_numpy():
        memory = SeriesMemory(cumulants)
        overlaps = amp.run_correct_amp(matrix, memory, 2.0, signal, start, 0.5, iterations)
        return overlaps[:_COMPARED_STEP_COUNT]

    algorithm = fa.CorrectAMP(_PRIOR, _NOISE, 4.0, stabilize=stabilize)
    run_candidate = _create_candidate(n, algorithm, iterations, input_type)
    bytes_read, baselines = iterations * matrix.nbytes / 2, {"NumPy": Baseline(run_numpy)}
    return Case(run_candidate, iterations * n * n, "entries", baselines, 3 / n**0.5, bytes_read)


@benchmark("gaussian-amp", **_TIERS)
def build_gaussian_amp_case(n, iterations, given):
    matrix, signal = generate_spiked_matrix(n)
    start = generate_start(signal).vector
    baseline = Baseline(
        lambda: amp.run_gaussian_amp(matrix, signal, start, iterations)[:_COMPARED_STEP_COUNT],
        2 if (n, iterations) == (200, 20) else None,
    )
    run_candidate = _create_candidate(n, fa.GaussianAMP(_PRIOR), iterations, given)
    bytes_read = iterations * matrix.nbytes / 2
    return Case(
        run_candidate, iterations * n * n, "entries", {"NumPy": baseline}, bytes_read=bytes_read
    )


@benchmark("iterate", smoke=grid(n=200), check=grid(n=200), quick=grid(n=2000))
def build_iterate_case(n):
    matrix, signal = generate_spiked_matrix(n)
    start, algorithm = generate_start(signal), fa.GaussianAMP(_PRIOR)

    def run_candidate():
        steps = fa.iterate(matrix, algorithm, init=start, iterations=20, tol=0, signal=signal)
        return [step.overlap for step in steps]

    baseline = Baseline(lambda: amp.run_gaussian_amp(matrix, signal, start.vector, 20))
    return Case(run_candidate, 20 * n * n, "entries", {"NumPy": baseline}, 1e-6)


@benchmark("top-eigenvector", smoke=grid(n=200), quick=grid(n=2000), full=grid(n=8000))
def build_top_eigenvector_case(n):
    matrix, signal = generate_spiked_matrix(n)

    def run_candidate():
        return fa.run(matrix, fa.GaussianSpectral(4.0), signal=signal).overlap[0]

    def run_scipy():
        return amp.compute_overlap(eigsh(matrix, 1, which="LA", tol=1e-9)[1][:, 0], signal)

    return Case(run_candidate, n * n, "entries", {"eigsh": Baseline(run_scipy)}, 1e-6)
