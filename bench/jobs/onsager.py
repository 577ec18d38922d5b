"""These benchmarks time the Onsager sums for all iterations of a run."""

import numpy as np

import fastamp as fa
from bench.baselines.onsager import compute_all_rows
from bench.catalog import Baseline, Case, benchmark, grid

_NOISE = fa.spectra.Uniform()


def _generate_inputs(iterations):
    rng = np.random.default_rng(0)
    phi = np.tril(rng.standard_normal((iterations, iterations)), -1) / iterations
    return _NOISE.free_cumulants(2 * iterations), phi, np.cov(rng.random((iterations, 500)))


@benchmark(
    "onsager-series",
    smoke=grid(iterations=5),
    check=grid(iterations=50),
    quick=grid(iterations=[5, 10, 20, 100]),
)
def build_onsager_series_case(iterations):
    inputs = _generate_inputs(iterations)
    baselines = {"row by row": Baseline(lambda: compute_all_rows(*inputs))}
    return Case(lambda: fa.kernels.onsager_series(*inputs), iterations, "rows", baselines)


@benchmark(
    "onsager-memory",
    smoke=grid(iterations=5, form=["series", "quadrature"]),
    check=grid(iterations=50, form=["series", "quadrature"]),
    quick=grid(iterations=[5, 20, 100], form=["series", "quadrature"]),
)
def build_onsager_memory_case(iterations, form):
    cumulants, phi, delta = _generate_inputs(iterations)

    def run_candidate():
        memory = fa.OnsagerMemory(cumulants if form == "series" else _NOISE)
        return [memory.append(phi[t, :t], delta[t, : t + 1]) for t in range(iterations)][-1]

    def run_numpy():
        return [rows[-1] for rows in compute_all_rows(cumulants, phi, delta)]

    return Case(run_candidate, iterations, "rows", {"row by row": Baseline(run_numpy)})
