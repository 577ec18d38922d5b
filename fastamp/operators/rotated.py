"""An operator conjugated by a rotation."""

from collections.abc import Callable

import numpy as np

from fastamp.backends.base import map_vectors
from fastamp.backends.block import Block
from fastamp.utils.types import Floats

from .base import Operator
from .rotations import Rotation


class RotatedOperator[Inner: Operator](Operator):
    """O·A·Oᵀ, for the `rotation` O and the `inner` operator A."""

    def __init__(self, inner: Inner, rotation: Rotation) -> None:
        super().__init__(inner.size, inner.dtype, inner.backend)
        self.inner, self.rotation, self.block_dtype = inner, rotation, inner.block_dtype
        self.vectors_per_product = 2 * rotation.vectors_per_product
        self.is_compact = inner.is_compact and not self.vectors_per_product

    def apply_block(self, block: Block) -> Block:
        # One vector at a time, so that a lazily drawn rotation does not depend on the block size.
        return map_vectors(self.backend, self._apply_vector, block)

    def _apply_vector(self, vector: Block) -> Block:
        product = self.inner.apply_block(self.rotation.rotate_vector(vector, transpose=True))
        return self.rotation.rotate_vector(product)

    def _multiply_rows(self, rows: Floats) -> Floats:
        return multiply_normalized(super()._multiply_rows, rows)


def multiply_normalized(multiply: Callable[[Floats], Floats], rows: Floats) -> Floats:
    """Scale a user's `rows` exactly to unit size around `multiply`: a rotation squares them."""
    exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1]
    return np.ldexp(multiply(np.ldexp(rows, -exponents)), exponents)
