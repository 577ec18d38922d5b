"""Block Lanczos on a Gram matrix: one run gives its top eigenpairs and a quadrature of the rest."""

import numpy as np
from scipy.linalg import eigh

from fastamp.operators.rectangular import RectangularOperator
from fastamp.utils.memory import MemoryGuard
from fastamp.utils.types import Floats

from .lanczos import Ritz


class BlockLanczos:
    """A reorthogonalized run on the Gram matrix of `side`. Vectors are rows.

    The Ritz weights are those of the min(M, N) squared singular values, on either side.
    """

    def __init__(
        self, operator: RectangularOperator, side: int, block_size: int, rng: np.random.Generator
    ) -> None:
        self._operator, self.side, self._block_size, self._rng = operator, side, block_size, rng
        self._is_long_side = operator.shape[side] > min(operator.shape)
        self._memory_guard = MemoryGuard("the Lanczos basis", "pass a smaller rank")
        self._basis = np.empty((0, operator.shape[side]), operator.block_dtype)
        self._projection, self.basis_size = np.empty((0, 0)), 0
        probes = rng.standard_normal((block_size, min(operator.shape))).astype(self._basis.dtype)
        probes /= np.linalg.norm(probes)
        # A product takes the probes to the long side without adding weight on its null space.
        self._start = operator.multiply_vectors(probes, side) if self._is_long_side else probes
        self._residual = self._start

    def extend_basis(self, step_count: int) -> Ritz:
        """Take `step_count` more block products."""
        width = self._block_size
        self._reserve_vectors(self.basis_size + step_count * width)
        for _ in range(step_count):
            start, stop = self.basis_size, self.basis_size + width
            self._basis[start:stop] = block = self._orthonormalize(self._residual)
            self._residual = self._operator.multiply_gram(block, self.side)
            recent = slice(max(start - width, 0), stop)
            self._projection[start:stop, recent] = self._project_out(self._residual, recent)
            self.basis_size = stop
        size = self.basis_size
        values, self._coordinates = eigh(self._projection[:size, :size], driver="evd")
        last, first = self._coordinates[-width:], self._coordinates[:width]
        squared_residuals = np.sum(last * (_compute_gram(self._residual) @ last), axis=0)
        weights = np.sum((self._start @ self._basis[:width].T @ first) ** 2, axis=0)
        if self._is_long_side:
            weights /= np.maximum(values, self._operator.rounding * values[-1]) + 1e-300
        return Ritz(values, weights, np.sqrt(np.maximum(squared_residuals, 0)))

    def build_eigenvectors(self, count: int) -> Floats:
        """Return the top `count` Ritz vectors."""
        coordinates = self._coordinates[:, ::-1][:, :count].T.astype(self._basis.dtype)
        return coordinates @ self._basis[: self.basis_size]

    def _reserve_vectors(self, count: int) -> None:
        if count > len(self._basis):
            basis = np.empty((2 * count, self._basis.shape[1]), self._basis.dtype)
            basis[: self.basis_size] = self._basis[: self.basis_size]
            self._projection = np.pad(self._projection, (0, len(basis) - len(self._basis)))
            self._basis = basis
        self._memory_guard.reserve((count - self.basis_size) * self._basis[0].nbytes)

    def _project_out(self, block: Floats, indices: slice) -> Floats:
        coefficients = block @ self._basis[indices].T
        block -= coefficients @ self._basis[indices]
        return coefficients

    def _orthonormalize(self, block: Floats) -> Floats:
        """Return an orthonormal block outside the basis. Random vectors replace lost directions."""
        while True:
            block, _ = self._whiten(block)
            self._project_out(block, slice(self.basis_size))
            block, min_squared_norm = self._whiten(block)
            if min_squared_norm > 0.5:  # no cancellation has amplified the rounding errors
                return block

    def _whiten(self, block: Floats) -> tuple[Floats, float]:
        values, vectors = np.linalg.eigh(_compute_gram(block))
        is_lost = values <= 1e-14 * values[-1]
        block = (vectors / np.sqrt(np.where(is_lost, 1, values))).T.astype(block.dtype) @ block
        if is_lost.any():
            shape = int(is_lost.sum()), block.shape[1]
            block[is_lost] = self._rng.standard_normal(shape) / np.sqrt(shape[1])
        return block, float(values[0])


def _compute_gram(block: Floats) -> Floats:
    block = np.asarray(block, float)
    return block @ block.T
