"""The mismatched posterior's weights at finite N, as contour integrals.

With Y's eigenpairs (νᵢ, uᵢ), ⟨xxᵀ⟩ = Σaᵢuᵢuᵢᵀ and aᵢ = ⟨1/(z − νᵢ)⟩/β, for the inverse temperature
β = √λ. The mean is over a contour to the right of every νᵢ, with weight exp(Nβz/2)·Π(z − νᵢ)^(−½).
Here z is always measured from the top eigenvalue, since the contour passes within O(1/N) of it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastamp.operators.base import Operator
from fastamp.utils.memory import require_memory
from fastamp.utils.roots import find_increasing_roots
from fastamp.utils.types import Floats
from fastamp_kernels.atoms import sum_inverse_powers

# Every eigenvalue's factor decays along a ray less than 45° from the vertical, but not along a
# parabola. The middle of that range makes the trapezoid rule converge fastest.
_TILT, _PARAMETERS = math.tan(math.pi / 8), np.linspace(-5.3, 5.3, 128)[64:]
# The upper half of a hyperbola that is open to the left, and its derivative over i.
_HYPERBOLA = 1j * np.sinh(_PARAMETERS) - _TILT * (np.cosh(_PARAMETERS) - 1)
_TANGENTS = np.cosh(_PARAMETERS) + 1j * _TILT * np.sinh(_PARAMETERS)


class Atoms(NamedTuple):
    """`masses` at these `distances` below the top eigenvalue, with a row for each matrix."""

    distances: Floats
    masses: Floats

    def sum_powers(self, z: Floats) -> Floats:
        """Return Σ masses/(z + distances)ᵖ for p = 1, 2 and 3."""
        sums = np.empty((3, *z.shape), complex)
        sum_inverse_powers(*self, z.astype(complex), sums)
        return sums if np.iscomplexobj(z) else sums.real

    def evaluate_traces(self, z: Floats) -> tuple[Floats, Floats]:
        """Return T(z) = Σ1/(z − νᵢ) and T′(z)."""
        first, second, _ = self.sum_powers(z)
        return first, -second

    def evaluate_log_determinant(self, z: Floats) -> Floats:
        """Return ln det(z − Y) in the upper half-plane, up to a real constant for each matrix."""
        rows = []
        for points, distances, masses in zip(z, *self, strict=True):
            # Ratios to the first node keep the precision that a sum of N logarithms would lose.
            origin = points.real[0]
            scales = 1 / (origin + distances)
            x, y = 1 + np.outer(points.real - origin, scales), np.outer(points.imag, scales)
            parts = np.log(x * x + y * y) / 2, np.arctan2(y, x)
            modulus, angle = (np.einsum("za,a->z", part, masses) for part in parts)
            rows.append(modulus + 1j * angle)
        return np.array(rows)


class Contour:
    """The upper half of each matrix's hyperbola through its saddle, as a row of `nodes`.

    `evaluate_traces(z)` returns T and T′. `set_weights` must precede the means.
    """

    def __init__(
        self, size: int, beta: Floats, evaluate_traces: Callable[[Floats], tuple[Floats, Floats]]
    ) -> None:
        beta, self._exponent = beta[:, None], size * beta

        def evaluate_saddle_equation(z: Floats) -> tuple[Floats, Floats]:
            trace, slope = evaluate_traces(z)
            return size / trace - 1 / beta, -size * slope / trace**2

        low, high = 0.5 / (size * beta), 1.5 / beta
        saddle = find_increasing_roots(evaluate_saddle_equation, low, high, 1e4 * low.min())
        self._width = np.sqrt(-2 / evaluate_traces(saddle)[1])
        self.nodes = saddle + self._width * _HYPERBOLA

    def set_weights(self, log_determinant: Floats, trace: Floats) -> None:
        """Take ln det(z − Y) and T(z) at the nodes."""
        exponent = (self._exponent[:, None] * self.nodes - log_determinant) / 2
        weights = np.exp(exponent - exponent.real[:, :1]) * _TANGENTS
        self._weights = weights / (2 * weights.real.sum(axis=1, keepdims=True))
        if not np.all(abs(self.compute_mean(trace) / self._exponent - 1) < 1e-8):
            raise ArithmeticError("the posterior's contour integral failed its check that Σaᵢ = N")

    def compute_mean(self, values: Floats) -> Floats:
        """Return the mean of a function that is real on the real axis, from its `values`."""
        return 2 * np.sum(self._weights * values, axis=-1).real

    def compute_difference_mean(self, values: Floats, slopes: Floats) -> Floats:
        """Return the double mean of such a function's divided difference."""
        differences = _HYPERBOLA[:, None] - np.append(_HYPERBOLA, _HYPERBOLA.conj())
        np.fill_diagonal(differences, np.inf)
        weights = np.hstack([self._weights, self._weights.conj()])
        kernel = np.einsum("tj,ij->ti", weights, 1 / differences) / self._width
        # The divided difference is symmetric, and a constant does not change it.
        return self.compute_mean(
            2 * (values - values.real[:, :1]) * kernel + self._weights * slopes
        )


def decompose_posterior(operator: Operator, assumed_snr: float) -> tuple[Floats, Floats]:
    """Return the aᵢ and the uᵢ, by ascending eigenvalue."""
    n, beta = operator.size, math.sqrt(assumed_snr)
    job = f"the Bayes estimator of a given matrix, which takes all {n:,} eigenvectors,"
    require_memory(32 * n * n, job, "simulate with the haar or fast sampler, which needs none")
    eigenvalues, eigenvectors = np.linalg.eigh(np.asarray(operator.toarray(), dtype=float))
    if beta == 0 or n == 1:
        return np.ones(n), eigenvectors
    atoms = Atoms(eigenvalues[-1] - eigenvalues[None], np.ones((1, n)))
    contour = Contour(n, np.array([beta]), atoms.evaluate_traces)
    z = contour.nodes
    contour.set_weights(atoms.evaluate_log_determinant(z), atoms.sum_powers(z)[0])
    return contour.compute_mean(1 / (z + atoms.distances.T)) / beta, eigenvectors
