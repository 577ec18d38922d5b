"""A dense matrix that multiplies through a packed copy, and keeps its exact entries."""

import math
from typing import Literal

import numpy as np

from fastamp.backends.block import Block, BlockList
from fastamp.utils.types import Floats

from .base import Operator
from .dense import SymmetricOperator
from .updated import UpdatedOperator

_FLOAT32_ROUNDING = 2.0**-23
# A row's int16 step is at most 6.5/32767 of its root mean square, rounding errs by 1/√12 of a step,
# and a matrix of independent errors has twice the norm of a row.
_INT16_ERROR = 2 * 6.5 / 32767 / 12**0.5


class NarrowOperator(Operator):
    """`exact` in `storage`, with the constant `offset` of all entries kept in full precision.

    `row_norm` is the root mean square of the rows' norms, without the diagonal and the offset.
    """

    def __init__(
        self,
        exact: SymmetricOperator,
        storage: Literal["float32", "int16"],
        row_norm: float,
        offset: float = 0.0,
    ) -> None:
        size = exact.size
        super().__init__(size, exact.dtype, exact.backend)
        self.exact = exact
        # Quantization changes the matrix once, and each product rounds only as float32 does.
        self.quantization_error = _INT16_ERROR * row_norm if storage == "int16" else 0.0
        if offset:
            offset = float(exact.dtype.type(offset))  # as the subtraction rounds it
            self.has_rounded_entries = exact.has_rounded_entries
            ones = BlockList([self.backend.transfer_from_host(np.ones(size), self.block_dtype)])
            remainder = SymmetricOperator(exact.toarray() - offset, storage)
            self._packed: Operator = UpdatedOperator(remainder, np.array([offset]), ones)
            # That rounding is relative to the remainder, whose Frobenius norm bounds it.
            self.quantization_error += 8 * _FLOAT32_ROUNDING * math.sqrt(size) * row_norm
        else:
            self._packed, self.rounding = exact.pack_copy(storage), _FLOAT32_ROUNDING

    def apply_block(self, block: Block) -> Block:
        return self._packed.apply_block(block)

    def toarray(self) -> Floats:
        return self.exact.toarray()
