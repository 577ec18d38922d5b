"""A distribution's Jacobi matrix: the recurrence of its orthonormal polynomials."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastamp.utils.types import Floats
from fastamp_kernels.jacobi import compute_recurrence


class Jacobi(NamedTuple):
    """A symmetric tridiagonal matrix."""

    diagonal: Floats
    off_diagonal: Floats

    @classmethod
    def from_quadrature(cls, nodes: Floats, weights: Floats, count: int) -> Jacobi:
        """Build up to `count` rows for a discrete distribution."""
        mean = float(np.sum(nodes * weights))
        diagonal, off_diagonal = compute_recurrence(nodes - mean, np.array(weights), count)
        return cls(diagonal + mean, off_diagonal)

    def truncate(self, count: int) -> Jacobi:
        """Return the first `count` rows, or all rows if there are fewer."""
        return Jacobi(self.diagonal[:count], self.off_diagonal[: count - 1])

    def compute_eigenpairs(self) -> tuple[Floats, Floats]:
        """Return the ascending eigenvalues, and the eigenvectors as columns."""
        if len(self.diagonal) == 1:
            return self.diagonal.copy(), np.ones((1, 1))
        # This driver calls no threaded BLAS, whose spin-waiting threads would slow the kernels.
        values, vectors, error_code = lapack.dstev(self.diagonal, self.off_diagonal)
        if error_code:
            raise ArithmeticError("the eigenvalues of a Jacobi matrix did not converge")
        return values, vectors

    def compute_quadrature(self) -> tuple[Floats, Floats]:
        """Return the nodes and weights of the Gauss rule."""
        nodes, vectors = self.compute_eigenpairs()
        return nodes, vectors[0] ** 2

    def evaluate_polynomials(self, points: Floats, degree: int) -> Floats:
        """Return the orthonormal polynomials of degrees 1 to `degree` at `points`, as columns."""
        values = np.ones((degree + 1, len(points)))
        off_diagonal = self.off_diagonal[:degree]
        factors = (points - self.diagonal[:degree, None]) / off_diagonal[:, None]
        ratios = [0.0, *(off_diagonal[:-1] / off_diagonal[1:]).tolist()]
        for k in range(degree):
            values[k + 1] = factors[k] * values[k] - ratios[k] * values[k - 1]
        return values[1:].T

    def match_stieltjes(self, z: float, value: float, slope: float) -> Jacobi:
        """Return this matrix, with one more row if G(z) = `value` and G′(z) = `slope` require it.

        Near the support, a Gauss rule would need thousands of nodes for 1/(z − γ) and its square.
        """
        tail = tail_slope = 0.0
        diagonal, off_diagonal = self.diagonal.tolist(), [1.0, *self.off_diagonal.tolist()]
        for a, b in zip(diagonal[::-1], off_diagonal[::-1], strict=True):
            inverse = 1 / (z - a - tail)
            tail, tail_slope = b * b * inverse, b * b * inverse * inverse * (tail_slope - 1)
        if abs(tail_slope / slope - 1) < 1e-10:
            return self
        # Invert the continued fraction row by row. The new row supplies its tail, b²/(z − a).
        tail, tail_slope = value, slope
        for a, b in zip(diagonal, off_diagonal, strict=True):
            tail, tail_slope = z - a - b * b / tail, 1 + b * b * tail_slope / tail**2
        if not tail > 0 > tail_slope:
            return self
        distance = -tail / tail_slope
        return Jacobi(
            np.append(self.diagonal, z - distance),
            np.append(self.off_diagonal, np.sqrt(tail * distance)),
        )
