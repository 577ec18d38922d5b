"""What the schedule knows of a correlated start."""

import math
from typing import NamedTuple

from fastamp.backends.block import Block


class CorrelatedStart(NamedTuple):
    """x̂₁, its mean square, and its stated correlation with the signal."""

    vector: Block
    mean_square: float
    correlation: float

    @property
    def signal_product(self) -> float:
        """⟨x̂₁, X⟩/N."""
        return self.correlation * math.sqrt(self.mean_square)
