"""The outliers and the exact bulk of a small matrix, from one LAPACK tridiagonalization."""

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from fastamp.operators.base import Operator
from fastamp.utils.types import Floats

from .bulk import Bulk
from .cuts import compute_max_cut, score_outliers
from .lanczos import check_magnitude, compute_resolution
from .null_space import NullSpaceDetector
from .outliers import Outlier, count_top_eigenpairs

# Inverse iteration is slow, and can lose orthogonality, on a large cluster.
_MAX_INVERSE_ITERATION_COUNT = 4


class _Tridiagonalization:
    """A = QTQᵀ, with all eigenvalues, ascending, and eigenvectors on request."""

    def __init__(self, array: Floats, scale: float) -> None:
        workspace_size = int(lapack.dsytrd_lwork(len(array), lower=1)[0])
        self._reflectors, diagonal, off_diagonal, self._factors, _ = lapack.dsytrd(
            (array / scale).T, lower=1, lwork=workspace_size, overwrite_a=1
        )
        self._bands = diagonal, off_diagonal
        self.values = scale * eigh_tridiagonal(*self._bands, True, lapack_driver="sterf")

    def compute_eigenvectors(self, side: int, count: int) -> Floats:
        """Return `count` unit vectors as rows, from the end `side` inward."""
        size = len(self.values)
        if not count:
            return np.zeros((0, size))
        first = size - count if side > 0 else 0
        if count <= _MAX_INVERSE_ITERATION_COUNT:
            vectors = eigh_tridiagonal(*self._bands, False, "i", (first, first + count - 1))[1]
        else:
            vectors = lapack.dstevd(*self._bands)[1][:, first : first + count]
        reflectors = self._reflectors[1:, :-1]
        workspace_size = count if count <= _MAX_INVERSE_ITERATION_COUNT else 64 * (count + 65)
        vectors[1:] = lapack.dormqr(
            "L", "N", reflectors, self._factors, vectors[1:], workspace_size
        )[0]
        rows = vectors.T[::-side]
        return rows * np.where(rows.max(axis=1) >= -rows.min(axis=1), 1.0, -1.0)[:, None]


def decompose_operator(
    operator: Operator, min_count: int, detector: NullSpaceDetector
) -> tuple[list[Outlier], Bulk]:
    """Return all outliers, padded from the top to `min_count` eigenpairs, and the bulk."""
    array, size = np.asarray(operator.toarray(), dtype=float), operator.size
    magnitude = max(array.max(), -array.min())
    check_magnitude(magnitude, size)
    reduction = _Tridiagonalization(array, magnitude or 1.0)
    values = reduction.values
    resolution = compute_resolution(operator, values[0], values[-1] - values[0])
    scores = _score_outliers_beside_atoms(values, detector, resolution)

    def build_outliers(side: int, count: int) -> list[Outlier]:
        return [
            Outlier(
                float(values[::-side][k]),
                operator.backend.transfer_from_host(vector.copy(), operator.block_dtype),
                side,
                float(scores[side][k : k + 1].sum()),
            )
            for k, vector in enumerate(reduction.compute_eigenvectors(side, count))
        ]

    bottom = build_outliers(-1, len(scores[-1]))
    inner = values[len(bottom) : size - len(scores[1])]
    bottom = detector.remove_null_vectors(bottom, inner.mean(), inner.var(), resolution)
    top_count = count_top_eigenpairs(scores[1], scores[-1][: len(bottom)], min_count, size - 1)
    outliers = build_outliers(1, top_count) + bottom
    nodes = values[len(bottom) : size - top_count]
    row_norm_variance = 0.0
    if nodes[-1] - nodes[0] > resolution:
        row_norm_variance = _compute_row_norm_variance(operator, array, outliers, nodes.mean())
    return outliers, Bulk(*_merge_atoms(nodes, resolution), row_norm_variance, is_complete=True)


def _score_outliers_beside_atoms(
    values: Floats, detector: NullSpaceDetector, resolution: float
) -> dict[int, Floats]:
    """Score both ends, without an interior atom if the noise has bands on both sides of it.

    A sparse graph and a matrix with repeated rows have such an atom, which would pass for the bulk.
    """
    max_cut, nonzero = compute_max_cut(len(values)), values[np.abs(values) > resolution]
    if len(nonzero) > max_cut and nonzero[0] < 0 < nonzero[-1]:
        values = nonzero
    scores = _score_ends(values, detector, resolution)
    if len(scores[1]) + len(scores[-1]) <= max_cut:
        return scores
    return _score_ends(_merge_atoms(values, resolution)[0], detector, resolution)


def _score_ends(
    values: Floats, detector: NullSpaceDetector, resolution: float
) -> dict[int, Floats]:
    """Return the outliers' scores, by side, for the ascending eigenvalues `values`."""
    scores = {1: np.zeros(0), -1: np.zeros(0)}
    for side in detector.sides:
        candidates = detector.select_range(values[::-side], resolution)
        scores[side] = score_outliers(candidates, side, resolution)
    return scores


def _merge_atoms(values: Floats, resolution: float) -> tuple[Floats, Floats]:
    """Return the distinct values and their multiplicities, as rounding splits a repeated one."""
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > resolution)
    counts = np.diff(starts, append=len(values))
    # Distinct eigenvalues can form a chain of steps that are each below the resolution.
    is_chain = values[starts + counts - 1] - values[starts] > resolution
    starts = np.union1d(starts, np.flatnonzero(np.repeat(is_chain, counts)))
    counts = np.diff(starts, append=len(values))
    return values[starts + counts // 2], counts.astype(float)


def _compute_row_norm_variance(
    operator: Operator, array: Floats, outliers: list[Outlier], center: float
) -> float:
    """Return the relative variance of the squared row norms of the deflated, centered matrix."""
    rows = [operator.backend.transfer_to_host(outlier.vector) for outlier in outliers]
    vectors = np.array(rows, dtype=float).reshape(-1, operator.size)
    noise = np.dot(vectors.T * [center - outlier.value for outlier in outliers], vectors)
    noise += array
    noise.flat[:: operator.size + 1] -= center
    # Deflation removes the fraction of a row's noise that equals its leverage.
    remainders = 1 - np.sum(vectors**2, axis=0)
    has_noise = remainders > operator.rounding**0.5
    squared_norms = np.einsum("ij,ij->i", noise, noise)[has_noise] / remainders[has_noise]
    return float(np.var(squared_norms / (squared_norms.mean() or 1.0)))
