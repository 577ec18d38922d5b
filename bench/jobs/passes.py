"""These benchmarks time each inner kernel separately, to locate a regression."""

import numpy as np

from bench.catalog import Baseline, Case, benchmark, grid
from fastamp_kernels import (
    diagonal,
    expectations,
    fitting,
    gaussians,
    hadamard,
    jacobi,
    polynomials,
    probes,
)
from fastamp_kernels.allocation import allocate_aligned_zeros
from fastamp_kernels.denoisers import TANH
from fastamp_kernels.update import combine_vectors, get_address

_TIERS = {
    "smoke": grid(n=4096),
    "check": grid(n=32_768, threads=1),
    "full": grid(n=[2048, 1 << 18, 1 << 22]),
}


class _AddressTable:
    """A table holds the address of each row of `vectors`, and keeps that memory allocated."""

    def __init__(self, vectors):
        self._buffer = vectors
        self.addresses = np.array([get_address(row) for row in vectors], np.intp)


def _generate_vectors(vector_count, n):
    return np.random.default_rng(0).standard_normal((vector_count, n))


@benchmark("fused-update", **_TIERS)
def build_fused_update_case(n):
    """Time a linear combination of ten vectors, its denoising and ten inner products."""
    vectors, weights, out = _generate_vectors(20, n), np.linspace(0.1, 0.3, 10), np.empty(n)
    row_table, probe_table = _AddressTable(vectors[:10]), _AddressTable(vectors[10:])

    def run_candidate():
        sums = combine_vectors(out, row_table.addresses, weights, probe_table.addresses, kind=TANH)
        return sums[0, :-1]

    def run_numpy():
        value = np.tanh(weights @ vectors[:10])
        return np.append(vectors[10:] @ value, value @ value)

    return Case(
        run_candidate, n, "entries", {"NumPy": Baseline(run_numpy)}, bytes_read=vectors.nbytes
    )


@benchmark("gaussian-draws", **_TIERS)
def build_gaussian_draws_case(n):
    rng = np.random.default_rng(0)

    def run_candidate():
        return gaussians.sample_standard_normal(n, np.dtype(float), rng)[:2048].std()

    baseline = Baseline(lambda: rng.standard_normal(n)[:2048].std())
    return Case(run_candidate, n, "samples", {"NumPy": baseline}, 0.12)


@benchmark("hadamard-round", **_TIERS)
def build_hadamard_round_case(n):
    rng, (x, out) = np.random.default_rng(0), allocate_aligned_zeros((2, n), float)
    rng.standard_normal(out=x)
    permutation = rng.permutation(n // hadamard.CHUNK_SIZE).astype(np.uint32)
    signs = rng.choice([-1.0, 1.0], hadamard.SIGN_OFFSET_COUNT + hadamard.CHUNK_SIZE)

    def run_candidate():
        hadamard.apply_hadamard_round(x, out, permutation, signs, True)
        return out[0]

    return Case(run_candidate, n, "entries", bytes_read=2 * x.nbytes)


@benchmark("diagonal-product", **_TIERS)
def build_diagonal_product_case(n):
    eigenvalues, spike, x = vectors = _generate_vectors(3, n)
    baselines = {"NumPy": Baseline(lambda: eigenvalues * x + 0.5 * spike)}
    return Case(
        lambda: diagonal.multiply_diagonal(eigenvalues, spike, 0.5, x),
        n,
        "entries",
        baselines,
        bytes_read=vectors.nbytes,
    )


@benchmark("polynomial-passes", **_TIERS)
def build_polynomial_passes_case(n):
    """Time OAMP's two passes at degree 32, with the semicircle's polynomials."""
    eigenvalues, (x, y) = np.linspace(-2, 2, n), _generate_vectors(2, n)
    recurrence = np.zeros(33), np.ones(32)

    def run_candidate():
        sums = polynomials.compute_polynomial_sums(eigenvalues, *recurrence, x, y)
        return polynomials.combine_polynomials(eigenvalues, *recurrence, np.stack([sums] * 2), x, y)

    return Case(run_candidate, n, "entries")


@benchmark("secular-sums", **_TIERS)
def build_secular_sums_case(n):
    eigenvalues, spike = np.linspace(-1, 1, n), _generate_vectors(1, n)[0]

    def run_numpy():
        ratio = spike / (1.5 - eigenvalues)
        return ratio @ spike, ratio @ ratio

    baselines = {"NumPy": Baseline(run_numpy)}
    return Case(
        lambda: diagonal.compute_secular_sums(eigenvalues, spike, 0.5),
        n,
        "entries",
        baselines,
        bytes_read=16 * n,
    )


@benchmark("advance-probes", **_TIERS)
def build_advance_probes_case(n):
    products, current, previous = _generate_vectors(6, n).reshape(3, 2, n) / n**0.5
    locked_table = _AddressTable(_generate_vectors(1, n) / n**0.5)
    return Case(
        lambda: probes.advance_probes(products, current, previous, locked_table.addresses),
        2 * n,
        "entries",
    )


@benchmark("backward-pass", smoke=grid(samples=2000), check=grid(samples=10_000, threads=1))
def build_backward_pass_case(samples):
    step_count = 20
    slope_table = _AddressTable(_generate_vectors(step_count, samples).astype(np.float32))
    memory_weights = np.triu(_generate_vectors(step_count, step_count)) / step_count
    arguments = memory_weights, np.arange(1, step_count + 1), np.eye(step_count)
    return Case(
        lambda: expectations.run_backward_pass(samples, *arguments, slope_table.addresses),
        samples,
        "samples",
    )


@benchmark("fit-mixture", smoke=grid(bins=100), check=grid(bins=500))
def build_fit_mixture_case(bins):
    points, free_mask = np.linspace(-3, 3, bins), np.ones((2, 3), bool)
    counts = 100 * np.exp(-abs(points))
    mixture = np.array([[-1, 0.1, 1.5], [1, 1, 1], [0.3, 0.4, 0.3]])
    return Case(
        lambda: fitting.fit_mixture(points, counts, mixture.copy(), free_mask, 0.1, 20, -np.inf),
        bins,
        "bins",
    )


@benchmark("jacobi-recurrence", smoke=grid(rows=8), check=grid(rows=64))
def build_jacobi_recurrence_case(rows):
    nodes, weights = np.linspace(-1, 1, 2048), np.full(2048, 1 / 2048)
    return Case(lambda: jacobi.compute_recurrence(nodes, weights, rows)[1], rows, "rows")
