"""The features of rectangular OAMP's linear step, and their moments under a spike.

To estimate one side's signal from the vectors f of both sides, the features are pⱼ(Gram)·f_side
and qⱼ(Gram)·Y·f_other, where Gram is YYᵀ for side 0. Side 1 has Yᵀ in place of Y.
"""

import numpy as np
from scipy.linalg import svd

from fastamp.spectra import Spectrum
from fastamp.spectra.jacobi import Jacobi
from fastamp.theory.rectangular import Shape, compute_rank_fractions
from fastamp.utils.types import Floats

# A Gauss rule of degree + 2 nodes integrates every product of features. The rest keep the bulk's
# part accurate beside a distant outlier.
_EXTRA_NODE_COUNT = 8
# A value below this fraction of the maximum is a zero with rounding error.
_MIN_RATIO = 1e-14


class FilterBasis:
    """The features that estimate the signal of `side`, with the same side's first.

    They are pⱼ(Gram)·f_side for 1 ≤ j ≤ `same_count`, and `cross_scale`·qⱼ(Gram)·Y·f_other for
    0 ≤ j < `cross_count`, with p₀ = q₀ = 1. Both counts are `degree`, or less if `noise` has too
    few atoms. If the f are independent of the matrix and have mean square 1, the features are
    orthonormal under the mean over entries.
    """

    def __init__(self, noise: Spectrum, shape: Shape, degree: int, side: int) -> None:
        self.side, self._fractions = side, compute_rank_fractions(shape)
        nodes, weights = noise.quadrature(degree + 1)
        roots, fraction = _compute_square_roots(nodes), self._fractions[side]
        masses = fraction * weights / 2
        signed = Jacobi.from_quadrature(
            np.concatenate([roots, -roots, [0]]),
            np.concatenate([masses, masses, [1 - fraction]]),
            max(2 * degree + 1, 2),
        )
        steps = signed.off_diagonal
        #: The recurrence of the signed singular values s with this side's null space. Its
        #: polynomials of degrees 2j and 2j + 1 are pⱼ(s²) and `cross_scale`·s·qⱼ(s²).
        self.jacobi = Jacobi(np.zeros(len(steps) + 1), steps)
        #: The recurrence of p: orthonormal under this side's spectrum with its null space.
        self.same_jacobi = _square_recurrence(np.append(0.0, steps))
        #: The recurrence of q: orthonormal under γ·ρ(dγ), normalised to mass 1.
        self.cross_jacobi = _square_recurrence(steps)
        self.cross_scale = 1 / steps.item(0)
        self.same_count = len(self.same_jacobi.off_diagonal)
        self.cross_count = min(degree, len(self.cross_jacobi.diagonal))
        #: The side whose f each feature reads.
        self.sources = np.repeat([side, 1 - side], [self.same_count, self.cross_count])

    def integrate_products(self, singular_values: Floats, signals: Floats) -> tuple[Floats, Floats]:
        """Return the means of signal·featureᵢ, and of featureᵢ·featureⱼ, over the entries.

        The f are the true `signals` of a spike, from `discretize_bulk`.
        """
        design, target = self.build_regression(singular_values, signals)
        design = np.hstack([design[:, 1::2], design[:, : 2 * self.cross_count : 2]])
        return target @ design, design.T @ design

    def build_regression(self, singular_values: Floats, signals: Floats) -> tuple[Floats, Floats]:
        """Return the true signals' features in the order of `jacobi`, and this side's signal."""
        side, fractions = self.side, self._fractions
        design = self.jacobi.evaluate_polynomials(singular_values, len(self.jacobi.off_diagonal))
        design[:, 1::2] *= signals[side, :, None]
        # In units of this side's entries, the other side's signal has another norm.
        design[:, ::2] *= (
            signals[1 - side, :, None] * (fractions[side] / fractions[1 - side]) ** 0.5
        )
        return design, signals[side]


def discretize_bulk(
    noise: Spectrum, shape: Shape, degree: int, strength: float, outlier: float | None
) -> tuple[Floats, Floats]:
    """Return singular values, and both unit signals' coordinates along their vectors.

    They come from a small matrix with the same spike and the same moments: a diagonal of Gauss
    nodes for each signal, and one index for the null space. If the spike's squared singular value
    `outlier` is given, the small matrix has it too, and it is left out.
    """
    jacobi, fractions = (
        noise.compute_jacobi(degree + _EXTRA_NODE_COUNT),
        compute_rank_fractions(shape),
    )
    if outlier is not None:
        jacobi = jacobi.match_stieltjes(
            outlier, *map(float, noise.evaluate_stieltjes(np.array(outlier)))
        )
    nodes, weights = jacobi.compute_quadrature()
    masses = np.zeros((2, 2 * len(nodes) + 1))
    masses[0, : len(nodes)], masses[1, len(nodes) : -1] = np.outer(fractions, weights)
    masses[:, -1] = 1 - fractions
    row_signal, column_signal = np.sqrt(masses)
    diagonal = _compute_square_roots(np.concatenate([nodes, nodes, [0]]))
    matrix = np.diag(diagonal) + strength * np.outer(row_signal, column_signal)
    # The default driver wakes BLAS's threads, whose spin-waiting would slow the kernels.
    left, singular_values, right = svd(matrix, lapack_driver="gesvd")
    signals = np.array([row_signal @ left, right @ column_signal])
    singular_values[singular_values < _MIN_RATIO * singular_values[0]] = 0
    signals[np.abs(signals) < _MIN_RATIO] = 0
    start = int(outlier is not None)
    return singular_values[start:], signals[:, start:]


def _compute_square_roots(nodes: Floats) -> Floats:
    return np.sqrt(np.where(nodes > _MIN_RATIO * nodes.max(), nodes, 0))


def _square_recurrence(steps: Floats) -> Jacobi:
    """Return BBᵀ, for the bidiagonal B whose rows hold consecutive pairs of `steps`.

    If they are odd in number, the last row is incomplete. No polynomial of the basis reads it.
    """
    first, second = np.append(steps, [0.0] * (len(steps) % 2)).reshape(-1, 2).T
    return Jacobi(first**2 + second**2, second[:-1] * first[1:])
