"""The base class of every rectangular matrix inside fastamp.

Side 0 is the rows, whose vectors have length M. Side 1 is the columns, with length N.
"""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse.linalg import LinearOperator

from fastamp.backends.base import Backend
from fastamp.backends.block import Block
from fastamp.utils.blas import limit_blas_threads
from fastamp.utils.types import Floats

_GRAM_BLOCK_SIZE = 32


class RectangularOperator(LinearOperator):
    """A real M × N matrix Y. A subclass defines `apply_block`."""

    #: The side whose Gram product reads the matrix once, if there is one.
    fused_side: int | None = None
    #: Whether it stores far fewer than M·N numbers, so that long vectors dominate memory.
    is_sparse = False
    #: Whether its products are fastamp's own, and not those of a user's `LinearOperator`.
    has_entries = True

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike, backend: Backend) -> None:
        super().__init__(np.dtype(dtype), shape)
        self.backend = backend
        #: The dtype of the blocks in a run.
        self.block_dtype = np.dtype(np.float64)
        #: The relative error of a product.
        self.rounding = float(np.finfo(self.dtype).eps)

    def apply_block(self, block: Block, transpose: bool = False) -> Block:
        """Return the product of Y, or of Yᵀ, with each vector of `block`."""
        raise NotImplementedError

    def apply_gram(self, block: Block, side: int) -> Block:
        """Return the product of YYᵀ for side 0, or of YᵀY for side 1, with each vector."""
        return self.apply_block(self.apply_block(block, side == 0), side == 1)

    def multiply_vectors(self, vectors: Floats, side: int) -> Floats:
        """Map host vectors of the other side, which are the rows of `vectors`, to `side`."""
        block = self.backend.transfer_from_host(vectors, self.block_dtype)
        return self.backend.transfer_to_host(self.apply_block(block, side == 1))

    def multiply_gram(self, vectors: Floats, side: int) -> Floats:
        """Return `apply_gram` of the host vectors that are the rows of `vectors`."""
        block = self.backend.transfer_from_host(vectors, self.block_dtype)
        return self.backend.transfer_to_host(self.apply_gram(block, side))

    def build_gram(self, side: int) -> Floats:
        """Return the Gram matrix of `side` in float64."""
        identity = np.eye(self.shape[side], dtype=self.block_dtype)
        blocks = np.split(identity, range(_GRAM_BLOCK_SIZE, len(identity), _GRAM_BLOCK_SIZE))
        return np.vstack([self.multiply_gram(block, side) for block in blocks], dtype=float)

    def limit_blas_threads(self) -> AbstractContextManager[None]:
        """Return a context that gives BLAS one thread, unless the products may need them."""
        return limit_blas_threads() if self.has_entries else nullcontext()

    def _matmat(self, columns: Floats) -> Floats:
        return self.multiply_vectors(np.asarray(columns).T, 0).T

    def _rmatmat(self, columns: Floats) -> Floats:
        return self.multiply_vectors(np.asarray(columns).T, 1).T
