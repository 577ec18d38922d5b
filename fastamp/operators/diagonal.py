"""A diagonal matrix plus a rank-one term."""

from fastamp.backends.base import Backend
from fastamp.backends.block import Block, BlockList

from .base import Operator


class DiagonalLowRankOperator(Operator):
    """D + θξξᵀ/N, for the `diagonal` of D, the `factor` ξ and the `strength` θ."""

    is_compact = True

    def __init__(self, diagonal: Block, factor: Block, strength: float, backend: Backend) -> None:
        super().__init__(factor.shape[1], factor.dtype, backend)
        self.diagonal, self.factor, self.strength = diagonal, factor, strength
        self.block_dtype, self._probes = factor.dtype, BlockList([factor])

    def apply_block(self, block: Block) -> Block:
        products = self.backend.compute_inner_products(block, self._probes).probe_products[:, 0]
        weights = self.strength * products / self.size
        return self.backend.multiply_diagonal(self.diagonal, self.factor, weights, block)
