"""An operator whose rows and columns are rescaled."""

import numpy as np

from fastamp.backends.block import Block, BlockList
from fastamp.utils.types import Floats

from .base import Operator
from .sparse import SparseOperator


def scale_operator(operator: Operator, scale: Floats, center: float) -> Operator:
    """Return S·(Y − `center`)·S + `center`, where S is the diagonal matrix of `scale`."""
    # A sparse product is cheap enough for two more passes over the vector to matter.
    if isinstance(operator, SparseOperator) and center == 0:
        return operator.scale_copy(scale)
    return _ScaledOperator(operator, scale, center)


class _ScaledOperator(Operator):
    def __init__(self, operator: Operator, scale: Floats, center: float) -> None:
        super().__init__(operator.size, np.float64, operator.backend)
        self.block_dtype, self.rounding = operator.block_dtype, operator.rounding
        self.has_rounded_entries = operator.has_rounded_entries
        self.is_compact, self._operator = operator.is_compact, operator
        self._scale = self.backend.transfer_from_host(scale, self.block_dtype)
        self._shift = self.backend.transfer_from_host(center * (1 - scale**2), self.block_dtype)
        self._is_centered = center != 0

    def apply_block(self, block: Block) -> Block:
        product = self._operator.apply_block(self._multiply(self._scale, block))
        product = self._multiply(self._scale, product)
        if self._is_centered:
            count = block.shape[0]
            terms = BlockList([self._multiply(self._shift, block)], count)
            self.backend.combine_blocks(product, terms, np.eye(count), base=product)
        return product

    def toarray(self) -> Floats:
        scale, shift = map(self.backend.transfer_to_host, (self._scale, self._shift))
        array = self._operator.toarray() * scale
        array *= scale.T
        array.flat[:: self.size + 1] += shift[0]
        return array

    def _multiply(self, diagonal: Block, block: Block) -> Block:
        return self.backend.multiply_diagonal(diagonal, diagonal, np.zeros(block.shape[0]), block)
