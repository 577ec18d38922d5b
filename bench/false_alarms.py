"""Simulate the null quantiles in `fastamp.measurement.thresholds`, and the rates that they give.

A GOE matrix is similar to a random tridiagonal one, whose first rows are exactly a Lanczos run.
"""

import argparse

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from fastamp.measurement import thresholds
from fastamp.measurement.cuts import compute_edge_scores, compute_max_cut
from fastamp.measurement.lanczos import Ritz
from fastamp.measurement.outliers import DetectionRule, compute_gap_scores
from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats

EDGE_SIZES = (3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20, 24, 32, 48, 64, 150, 300, 600)
GAP_SIZES = (200, 600, 1500, 4000)


def sample_tridiagonal(size: int, row_count: int, rng: np.random.Generator) -> Jacobi:
    """Return the first `row_count` rows of a tridiagonalized GOE matrix."""
    degrees = size - np.arange(1, row_count)
    return Jacobi(np.sqrt(2) * rng.standard_normal(row_count), np.sqrt(rng.chisquare(degrees)))


def simulate_edge_scores(size: int, matrix_count: int, rng: np.random.Generator) -> Floats:
    """Return the largest edge score at both ends of each matrix."""
    scores = []
    for _ in range(matrix_count):
        values = eigvalsh_tridiagonal(*sample_tridiagonal(size, size, rng), lapack_driver="sterf")
        scores += [compute_edge_scores(side * values[::-side], 0.0).max() for side in (1, -1)]
    return np.array(scores)


def simulate_gap_scores(size: int, matrix_count: int, rng: np.random.Generator) -> Floats:
    """Return the largest gap score at both ends of each matrix, once its edges have converged."""
    rule = DetectionRule({1: 1.0, -1: 1.0}, compute_max_cut(size), size)
    scores = []
    for _ in range(matrix_count):
        jacobi = sample_tridiagonal(size, int(9 * size ** (1 / 3)) + 1, rng)
        values, vectors = jacobi.truncate(len(jacobi.off_diagonal)).compute_eigenpairs()
        ritz = Ritz(values, vectors[0] ** 2, np.abs(vectors[-1]) * jacobi.off_diagonal[-1])
        scores += [compute_gap_scores(ritz, side, size, 0.0, rule).max() for side in (1, -1)]
    return np.array(scores)


def format_row(name: str, size: int, scores: Floats, table: dict[int, tuple[float, float]]) -> str:
    """Return the simulated quantiles, and the rates at which `scores` exceed those in `table`."""
    stored = [thresholds.interpolate_threshold(table, size, side) for side in (1, -1)]
    quantiles = [np.quantile(scores, 1 - rate) for rate in thresholds.FALSE_ALARM_RATES.values()]
    columns = [f"{quantile:9.3f}" for quantile in quantiles]
    columns += [f"{np.mean(scores > threshold):9.2%}" for threshold in stored]
    return f"{name:5}{size:6}" + "".join(columns)


def main() -> None:
    """Print one row for each score and size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrices", type=int, default=4000, help="matrices for each size")
    parser.add_argument("--seed", type=int, default=0, help="0 reproduces the stored thresholds")
    options = parser.parse_args()
    print("score     N  quantile (top, bottom); rate at the stored thresholds (top, bottom)")
    for name, simulate_scores, sizes, table in (
        ("edge", simulate_edge_scores, EDGE_SIZES, thresholds.EDGE_THRESHOLDS),
        ("gap", simulate_gap_scores, GAP_SIZES, thresholds.GAP_THRESHOLDS),
    ):
        for size in sizes:
            rng = np.random.default_rng([options.seed, size])
            scores = simulate_scores(size, options.matrices, rng)
            print(format_row(name, size, scores, table), flush=True)


if __name__ == "__main__":
    main()
