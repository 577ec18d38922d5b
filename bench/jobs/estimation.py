"""These benchmarks time `measure`, and `estimate` with its default options."""

from functools import cache

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import eigsh, svds

import fastamp as fa
from bench.catalog import Baseline, Case, benchmark, grid
from bench.inputs import (
    generate_genotypes,
    generate_signed_graph,
    generate_spiked_matrix,
    generate_spiked_table,
)


@benchmark(
    "measure",
    smoke=grid(n=200),
    check=grid(n=500),
    quick=grid(n=2000),
    full=grid(n=[100, 4000]),
)
def build_measure_case(n):
    matrix = generate_spiked_matrix(n)[0]
    baselines = {"eigvalsh": Baseline(lambda: np.linalg.eigvalsh(matrix)[-1])}
    return Case(lambda: fa.measure(matrix).eigenvalues[0], n * n, "entries", baselines)


@benchmark(
    "estimate",
    smoke=grid(n=300, noise="uniform"),
    check=grid(n=500, noise="uniform"),
    quick=grid(n=1000, noise=["uniform", "marchenko-pastur"]),
    full=grid(n=4000, noise=["uniform", "marchenko-pastur"])
    + grid(n=3001, noise=["interpolated", "quartic"])
    + grid(n=8000, noise="marchenko-pastur"),
)
def build_estimate_case(n, noise):
    matrix = generate_spiked_matrix(n, noise)[0]
    target = {1000: 1, 4000: 2}.get(n)
    baselines = {"eigsh alone": Baseline(lambda: eigsh(matrix, 1, which="LA")[0][0], target)}
    return Case(lambda: fa.estimate(matrix).eigenvalues[0], n * n, "entries", baselines, 1e-5)


@benchmark("multi-spike-estimate", smoke=grid(n=300, rank=2), full=grid(n=4000, rank=[2, 3]))
def build_multi_spike_estimate_case(n, rank):
    rng = np.random.default_rng(n)
    signals, strengths = rng.choice([-1.0, 1.0], (n, rank)), np.linspace(3, 1.6, rank)
    matrix = rng.standard_normal((n, n)) / (2 * n) ** 0.5 + signals * strengths @ signals.T / (
        2 * n
    )
    matrix = matrix + matrix.T
    baselines = {
        "eigsh alone": Baseline(lambda: eigsh(matrix, 1, which="LA")[0][0], 2),
        "eigsh, all spikes": Baseline(lambda: eigsh(matrix, rank, which="LA")[0].max()),
    }
    return Case(lambda: fa.estimate(matrix).eigenvalues[0], n * n, "entries", baselines, 1e-5)


@benchmark(
    "sparse-estimate",
    smoke=grid(n=2000),
    quick=grid(n=10_000),
    full=grid(n=[100_000, 1_000_000]),
)
def build_sparse_estimate_case(n):
    matrix = generate_signed_graph(n)[0]

    @cache
    def equalize_matrix():
        """The baseline gets the equalized matrix, built once."""
        scale = diags_array(fa.estimate(matrix).row_scale)
        return (scale @ matrix @ scale).tocsr()

    baselines = {"eigsh alone": Baseline(lambda: eigsh(equalize_matrix(), 1, which="LA")[0][0])}
    return Case(lambda: fa.estimate(matrix).eigenvalues[0], matrix.nnz, "entries", baselines, 1e-4)


@benchmark(
    "table-estimate",
    smoke=grid(m=100, n=200),
    quick=grid(m=1092, n=2000),
    full=grid(m=500, n=[100, 20_000]) + grid(m=20_000, n=500),
)
def build_table_estimate_case(m, n):
    table = generate_genotypes(m, n)

    def run_scipy():
        return svds(table, 4, rng=0)[1][-1]

    def run_fastamp():
        return fa.estimate(table, rank=4).eigenvalues[0] ** 0.5

    baselines = {"svds alone": Baseline(run_scipy, 1 / 3 if (m, n) == (1092, 2000) else None)}
    return Case(run_fastamp, m * n, "entries", baselines, 0.1)


@benchmark(
    "amppca",
    smoke=grid(m=100, n=200, rank=3),
    quick=grid(m=1000, n=4000, rank=3),
    full=grid(m=5000, n=20_000, rank=[0, 3, 10]) + grid(m=100_000, n=500, rank=10),
)
def build_amppca_case(m, n, rank):
    from sklearn.decomposition import PCA

    from fastamp.sklearn import AMPPCA

    table = generate_spiked_table(m, n, rank)

    def compute_top_deviation(transformer):
        return transformer.fit_transform(table)[:, 0].std()

    target = 1 if n == 20_000 else None
    baselines = {"PCA(10)": Baseline(lambda: compute_top_deviation(PCA(10)), target)}
    return Case(lambda: compute_top_deviation(AMPPCA(10)), m * n, "entries", baselines, 0.1)
