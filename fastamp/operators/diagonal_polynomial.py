"""Polynomials of a diagonal matrix plus a low-rank term, in a few passes at any degree."""

from collections.abc import Sequence

import numpy as np

from fastamp.backends.base import Backend
from fastamp.backends.block import Block, BlockList
from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats


class DiagonalPolynomials:
    """Polynomials of Y = D + Σθᵢξᵢξᵢᵀ/N, which has k terms and the `diagonal` D.

    The `probes` w are the ξᵢ, and `values` are the θᵢ. If `is_deflated`, they are instead k
    eigenvectors that are projected out, and their eigenvalues νᵢ: the (νᵢ − D)wᵢ span the ξᵢ.

    Every vector of the recurrence is A(D)·x + ΣBᵢ(D)·wᵢ, for polynomials A and Bᵢ. So it runs on
    their coefficients, between the passes that gather its inner products and that evaluate it.
    """

    def __init__(
        self,
        diagonal: Block,
        probes: Sequence[Block],
        values: Sequence[float],
        is_deflated: bool,
        backend: Backend,
    ) -> None:
        self._diagonal, self._probes, self._values = diagonal, probes, np.array(values)
        self._is_deflated, self._backend = is_deflated, backend
        self._probe_moments: dict[bytes, list[Floats]] = {}

    def apply_polynomial(self, jacobi: Jacobi, coefficients: Floats, vector: Block) -> Block:
        """Return Σcⱼpⱼ(Y)·`vector` for the orthonormal polynomials p₁, p₂, … of `jacobi`."""
        backend, jacobi = self._backend, jacobi.truncate(len(coefficients) + 1)
        if (key := np.concatenate(jacobi).tobytes()) not in self._probe_moments:
            self._probe_moments[key] = [self._compute_moments(jacobi, w) for w in self._probes]
        moments = np.stack([self._compute_moments(jacobi, vector), *self._probe_moments[key]], 1)
        weights, terms = (
            self._run_recurrence(jacobi, coefficients, moments),
            [vector, *self._probes],
        )
        if len(terms) % 2:  # a pass takes two terms
            weights, terms = np.pad(weights, ((0, 1), (0, 0))), [*terms, vector]
        total, *others = (
            backend.combine_polynomials(
                self._diagonal, jacobi, weights[i : i + 2], *terms[i : i + 2]
            )
            for i in range(0, len(terms), 2)
        )
        if others:
            backend.combine_blocks(total, BlockList(others), np.ones(len(others)), base=total)
        return total

    def _compute_moments(self, jacobi: Jacobi, vector: Block) -> Floats:
        """Return ⟨wᵢ, pⱼ(D)·`vector`⟩/N, with a row for each probe."""
        sums = [
            self._backend.compute_polynomial_sums(self._diagonal, jacobi, vector, probe)
            for probe in self._probes
        ]
        return np.array(sums) / vector.shape[1]

    def _run_recurrence(self, jacobi: Jacobi, coefficients: Floats, moments: Floats) -> Floats:
        """Return the coefficients of A and each Bᵢ as rows, which `moments` has for each probe."""
        rank, shape = len(moments), moments.shape[1:]
        upper = np.diag(jacobi.off_diagonal, 1)
        multiplier = np.diag(jacobi.diagonal) + upper + upper.T  # multiplies a polynomial by D
        previous, current, total = np.zeros((3, *shape))
        factors = np.zeros(moments.shape)
        current[0, 0], factors[:, 1:, 0] = 1, np.eye(rank)
        if self._is_deflated:
            current[1:, 0] = -np.linalg.solve(moments[:, 1:, 0], moments[:, 0, 0])
            factors = self._values[:, None, None] * factors - factors @ multiplier
        moments, factors = moments.reshape(rank, -1), factors.reshape(rank, -1)
        if self._is_deflated:
            # The low-rank term is also the one that keeps a product orthogonal to the eigenvectors.
            # In that form it removes the rounding errors that their eigenvalues would amplify.
            moments = -np.linalg.solve(moments @ factors.T, moments)
        else:
            moments = self._values[:, None] * moments
        steps = np.append(jacobi.off_diagonal, 0.0)
        for j, coefficient in enumerate(coefficients):
            product = current @ multiplier - jacobi.diagonal[j] * current - steps[j - 1] * previous
            source = product if self._is_deflated else current
            product += (moments @ source.ravel() @ factors).reshape(shape)
            previous, current = current, product / steps[j]
            total += coefficient * current
        return total
