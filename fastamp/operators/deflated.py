"""An operator that is shifted and scaled, and has some eigenpairs removed."""

import numpy as np

from fastamp.backends.block import BlockList
from fastamp.utils.types import Floats

from .base import Operator
from .updated import UpdatedOperator


class DeflatedOperator(UpdatedOperator):
    """`scale`·(Y − `center`), with the given eigenvalues of Y replaced by `center`.

    `eigenvectors` holds one unit vector for each of `eigenvalues`.
    """

    def __init__(
        self,
        operator: Operator,
        center: float,
        scale: float,
        eigenvalues: Floats,
        eigenvectors: BlockList,
    ) -> None:
        weights = -scale * (eigenvalues - center)
        super().__init__(operator, weights, eigenvectors, scale, -scale * center)
        self.dtype, self.is_compact, self.vectors_per_product = np.dtype(np.float64), True, 0
