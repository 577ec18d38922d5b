"""A user's own SciPy `LinearOperator`."""

import numpy as np
from scipy.linalg import norm
from scipy.sparse.linalg import LinearOperator

from fastamp.backends.base import Backend, map_vectors
from fastamp.backends.block import Block

from .base import Operator
from .validation import check_shape


class ExternalOperator(Operator):
    """A `LinearOperator` on host vectors, whose symmetry two random products test."""

    is_compact = True

    def __init__(self, operator: LinearOperator, backend: Backend) -> None:
        dtype = np.dtype(operator.dtype)
        check_shape(operator.shape, dtype)
        size = operator.shape[0]
        super().__init__(size, np.float32 if dtype == np.float32 else np.float64, backend)
        self._operator = operator
        probes = np.random.default_rng(0).standard_normal((2, size))
        products = self._multiply_rows(probes)
        forward, backward = np.sum(probes * products[::-1], axis=1)
        if abs(forward - backward) > 1e-4 * norm(products.ravel()):
            raise ValueError(
                f"the operator is not symmetric: for random x and y, x·Ay is {forward:.6g} and "
                f"y·Ax is {backward:.6g}"
            )

    def apply_block(self, block: Block) -> Block:
        return map_vectors(self.backend, self._apply_vector, block)

    def _apply_vector(self, vector: Block) -> Block:
        # Both copies guard against an operator that works in place or reuses its output.
        entries = self.backend.transfer_to_host(vector)[0].copy()
        product = np.array(self._operator.matvec(entries), dtype=np.float64)
        if not np.isfinite(product).all():
            raise ValueError("the operator returned NaN or infinity; its entries must be finite")
        return self.backend.transfer_from_host(product, product.dtype)
