"""An orthonormal set of long vectors that grows one direction at a time."""

import copy
import math

import numpy as np

from fastamp.backends.base import Backend
from fastamp.backends.block import Block, BlockList
from fastamp.utils.arrays import grow_matrix
from fastamp.utils.types import Floats
from fastamp_kernels.haar import MAX_ROUNDING_ERRORS

# A vector of at least this length is stored without orthogonalization, if forming its direction
# cancels under four digits of a squared norm.
_MIN_UNORTHOGONALIZED_LENGTH, _MAX_CANCELLATION = 1 << 16, 1e4


class OrthonormalBasis:
    """The stored vectors are only well conditioned; a small triangular matrix orthonormalizes them.

    That saves one or both of Gram-Schmidt's passes over memory. Stored vectors never change, so
    copies of a basis share them. Every block holds one vector.
    """

    def __init__(self, length: int, dtype: np.dtype, backend: Backend) -> None:
        self._length, self._dtype, self._backend = length, dtype, backend
        self._vectors, self._whitener = BlockList(), np.zeros((32, 32))
        self._squared_norms: list[float] = []
        self._squared_rounding = (MAX_ROUNDING_ERRORS * float(np.finfo(dtype).eps)) ** 2

    def __len__(self) -> int:
        return len(self._vectors)

    def append_vector(self, vector: Block) -> Floats:
        """Add the direction of `vector` outside the span, and return its coordinates."""
        backend, vectors, gram_row = self._backend, self._vectors, self._compute_gram_row(vector)
        if self._length >= _MIN_UNORTHOGONALIZED_LENGTH:
            coordinates, direction, squared_norm = self._compute_innovation(gram_row)
            magnitude = direction**2 @ [*self._squared_norms[: len(self)], gram_row[-1]]
            if magnitude < _MAX_CANCELLATION * squared_norm:
                weights = direction / math.sqrt(squared_norm)
                self._store_vector(backend.copy_block(vector), weights, gram_row[-1])
                return coordinates
        projection, weights = self._project_vector(gram_row)
        residual = backend.allocate_block(vector.shape, self._dtype)
        moments = backend.combine_blocks(residual, vectors, weights, vectors, vector)
        coordinates = self._append_residual(residual, moments.inner_products[0], projection)
        coordinates[: len(projection)] += projection
        return coordinates

    def append_random_vector(self, rng: np.random.Generator) -> None:
        """Add a direction drawn uniformly from the orthogonal complement."""
        count = len(self)
        while len(self) == count < self._length:
            vector = self._backend.sample_normal((1, self._length), self._dtype, rng)
            if 16 * count > self._length:  # a large fraction of the vector lies in the span
                self.append_vector(vector)
            else:
                self._append_residual(vector, self._compute_gram_row(vector), np.zeros(0))

    def build_vector(self, coordinates: Floats) -> Block:
        """Return the vector with these leading coordinates."""
        out = self._backend.allocate_block((1, self._length), self._dtype)
        weights = coordinates @ self._whitener[: len(coordinates), : len(coordinates)]
        self._backend.combine_blocks(out, self._vectors.select_range(0, len(weights)), weights)
        return out

    def fork(self) -> OrthonormalBasis:
        """Return a copy that grows independently."""
        other = copy.copy(self)
        vars(other).update(_vectors=BlockList(self._vectors), _whitener=self._whitener.copy())
        return other

    def _compute_gram_row(self, vector: Block) -> Floats:
        return self._backend.compute_inner_products(vector, self._vectors).inner_products[0]

    def _project_vector(self, gram_row: Floats) -> tuple[Floats, Floats]:
        """Return a vector's coordinates, and the stored vectors' weights that cancel them."""
        whitener = self._whitener[: len(gram_row) - 1, : len(gram_row) - 1]
        projection = whitener @ gram_row[:-1]
        return projection, -projection @ whitener

    def _compute_innovation(self, gram_row: Floats) -> tuple[Floats, Floats, float]:
        """Return a vector's coordinates, and its residual's weights and squared norm.

        Both arrays end with an entry for the vector itself.
        """
        projection, weights = self._project_vector(gram_row)
        squared_norm = float(gram_row[-1] - projection @ projection)
        norm = math.sqrt(max(squared_norm, 0.0))
        return np.concatenate((projection, [norm])), np.concatenate((weights, [1.0])), squared_norm

    def _append_residual(self, residual: Block, gram_row: Floats, projection: Floats) -> Floats:
        """Store `residual` unless it is the rounding error of subtracting `projection`."""
        coordinates, direction, squared_norm = self._compute_innovation(gram_row)
        tolerance = max(self._squared_rounding * float(projection @ projection), gram_row[-1] / 4)
        if len(self) == self._length or not squared_norm > tolerance:
            return coordinates[:-1]
        self._store_vector(residual, direction / math.sqrt(squared_norm), gram_row[-1])
        return coordinates

    def _store_vector(self, vector: Block, weights: Floats, squared_norm: float) -> None:
        count = len(self)
        self._whitener = grow_matrix(self._whitener, count + 1)
        self._whitener[count, : count + 1] = weights
        self._squared_norms = [*self._squared_norms[:count], squared_norm]
        self._vectors.append(vector)
