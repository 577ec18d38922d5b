"""OAMP's linear step for k signals: regressing them on polynomials of the matrix applied to f."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats

from .channel import combine_rows


class BulkRegression:
    """The regression of the signals on features, each one polynomial applied to one row of f.

    For signal l, `means[l, i]` and `second_moments[l, i, j]` integrate polynomials i and j over
    its part in the bulk. `alignments[i]` is E[xfᵀ] for the f that polynomial i is applied to.
    """

    def __init__(self, means: Floats, second_moments: Floats, alignments: Sequence[Floats]) -> None:
        indices = np.repeat(np.arange(len(alignments)), [item.shape[1] for item in alignments])
        alignment = np.hstack([np.zeros((len(means), 0)), *alignments])
        self._cross_moments = means[:, indices] * alignment
        # The features' Gram matrix if f = αᵀx + noise that is independent of the matrix.
        moments = second_moments[:, indices][:, :, indices]
        noise = (np.eye(len(indices)) - alignment.T @ alignment) * (indices[:, None] == indices)
        self._gram = np.einsum("lab,la,lb->ab", moments, alignment, alignment) + noise

    def predict_overlap(self) -> Floats:
        """Return the overlap matrix that the regression adds under the model."""
        return self._solve(self._gram) @ self._cross_moments.T

    def regress_signal(self, features: Floats) -> tuple[Floats, Floats]:
        """Return the regression on the rows of `features`, and its overlap matrix."""
        # The predicted Gram matrix keeps the overlaps under 1. The measured one replaces it where
        # it is larger, as outliers that were not projected out make it.
        excess, vectors = np.linalg.eigh(features @ features.T / features.shape[1] - self._gram)
        coefficients = self._solve(self._gram + vectors * np.maximum(excess, 0) @ vectors.T)
        return combine_rows(coefficients, features), coefficients @ self._cross_moments.T

    def _solve(self, gram: Floats) -> Floats:
        return self._cross_moments @ np.linalg.pinv(gram, hermitian=True)


def generate_polynomials(
    multiply: Callable[[Floats], Floats], jacobi: Jacobi, start: Floats, outliers: Floats
) -> Iterator[Floats]:
    """Yield P·pⱼ(Y)·`start` from p₀ = 1, where P projects out the unit rows `outliers`."""

    def project(rows: Floats) -> Floats:
        projection = -(rows @ outliers.T) @ outliers
        return np.add(projection, rows, out=projection)

    previous, current, off_diagonal = 0 * start[:, :1], project(start), 0.0
    del start
    yield current
    for diagonal, norm in zip(jacobi.diagonal.tolist(), jacobi.off_diagonal.tolist(), strict=False):
        product = multiply(current)
        product -= diagonal * current
        product -= off_diagonal * previous
        product /= norm
        previous, current, off_diagonal = current, project(product), norm
        del product
        yield current
