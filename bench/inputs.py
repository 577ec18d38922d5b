"""This module generates the benchmarks' inputs in O(N²) time."""

import atexit
import shutil
import tempfile
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy import fft, sparse

import fastamp as fa

NOISE_SPECTRA = {
    "uniform": fa.spectra.Uniform(),
    "marchenko-pastur": fa.spectra.MarchenkoPastur(0.25),
    "interpolated": fa.spectra.Interpolated(0.2),
    "quartic": fa.spectra.Quartic(0.0),
}
PRIORS = {
    "sphere": fa.priors.Sphere(),
    "rademacher": fa.priors.Rademacher(),
    "sparse": fa.priors.SparseGaussian(0.1),
}


def generate_genotypes(row_count: int, column_count: int) -> np.ndarray:
    """Return standardized allele counts of five populations (Balding and Nichols, 1995)."""
    rng = np.random.default_rng(0)
    ancestral, drift = rng.uniform(0.1, 0.9, column_count), np.geomspace(0.15, 0.005, 5)[:, None]
    frequencies = rng.beta(ancestral * (1 / drift - 1), (1 - ancestral) * (1 / drift - 1))
    counts = rng.binomial(2, frequencies[rng.integers(5, size=row_count)])
    return (counts - counts.mean(axis=0)) / counts.std(axis=0)


def generate_spiked_table(row_count: int, column_count: int, rank: int) -> np.ndarray:
    """Return float32 white noise, plus `rank` ±1 spikes whose strengths θ are from 6 to 2."""
    rng = np.random.default_rng(0)
    table = rng.standard_normal((row_count, column_count), np.float32)
    rows, columns = (rng.choice(np.float32([-1, 1]), (size, rank)) for size in table.shape)
    table += rows * np.linspace(6, 2, rank, dtype=np.float32) / min(table.shape) ** 0.5 @ columns.T
    return table


@lru_cache(maxsize=2)
def generate_spiked_matrix(
    n: int, noise: str = "uniform", snr: float = 4.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return Y and its ±1 signal. Random signs and DCTs approximate the Haar rotation."""
    rng = np.random.default_rng(n)
    matrix = np.diag(rng.permutation(NOISE_SPECTRA[noise].eigenvalues(n)))
    for _ in range(2):
        matrix = fft.dctn(matrix, norm="ortho", overwrite_x=True, workers=-1)
        signs = rng.choice([-1.0, 1.0], n)
        matrix *= signs
        matrix *= signs[:, None]
    signal = rng.choice([-1.0, 1.0], n)
    for row in range(n):
        matrix[row, : row + 1] += snr**0.5 / n * signal[row] * signal[: row + 1]
        matrix[:row, row] = matrix[row, :row]
    return matrix, signal


@lru_cache(maxsize=1)
def generate_signed_graph(n: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the adjacency matrix of a signed graph of mean degree 20, and its ±1 signal.

    With probability 0.75, an edge's sign is the product of the signal at its endpoints.
    """
    rng = np.random.default_rng(n)
    signal = rng.choice([-1.0, 1.0], n)
    endpoints = rng.integers(n, size=(2, 10 * n), dtype=np.int32)
    signs = signal[endpoints].prod(axis=0) * rng.choice([1.0, -1.0], 10 * n, p=[0.75, 0.25])
    directed_adjacency = sparse.csr_array((signs, tuple(endpoints)), shape=(n, n))
    return directed_adjacency + directed_adjacency.T, signal


def generate_start(signal: np.ndarray, correlation: float = 0.5) -> fa.Start:
    """Return the start εX + √(1 − ε²)·g, where ε is `correlation` and g is standard normal."""
    noise = np.random.default_rng(1).standard_normal(len(signal))
    return fa.Start(correlation * signal + (1 - correlation**2) ** 0.5 * noise, correlation)


@cache
def get_temporary_directory() -> Path:
    """Return a directory that is deleted when the process exits."""
    directory = tempfile.mkdtemp(prefix="fastamp-bench-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)
