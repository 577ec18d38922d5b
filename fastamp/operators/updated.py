"""An operator plus a symmetric low-rank term."""

import numpy as np

from fastamp.backends.base import map_vectors
from fastamp.backends.block import Block, BlockList
from fastamp.utils.types import Floats

from .base import Operator


class UpdatedOperator(Operator):
    """`scale`·Y + `shift` + Σwᵢvᵢvᵢᵀ, for the `weights` w and the `vectors` v."""

    def __init__(
        self,
        operator: Operator,
        weights: Floats,
        vectors: BlockList,
        scale: float = 1.0,
        shift: float = 0.0,
    ) -> None:
        super().__init__(operator.size, operator.dtype, operator.backend)
        self.block_dtype, self.rounding = operator.block_dtype, operator.rounding
        self.is_compact = operator.is_compact
        self.vectors_per_product = operator.vectors_per_product
        self._operator, self._scale, self._shift = operator, scale, shift
        self._weights, self._vectors = np.asarray(weights, float), vectors

    def apply_block(self, block: Block) -> Block:
        return map_vectors(self.backend, self._apply_vector, block)

    def _apply_vector(self, vector: Block) -> Block:
        product = self._operator.apply_block(vector)
        weights = self.backend.compute_inner_products(vector, self._vectors).inner_products[0]
        weights[:-1] *= self._weights
        weights[-1] = self._shift
        terms = BlockList([*self._vectors, vector])
        self.backend.combine_blocks(product, terms, weights, base=product, base_weight=self._scale)
        return product
