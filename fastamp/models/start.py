"""The first estimate of a run."""

from dataclasses import dataclass

from fastamp.utils.types import Floats
from fastamp.utils.validation import check_columns, check_number


@dataclass(frozen=True, eq=False)
class Start:
    """A first estimate x̂₁, to pass as `init`.

    Parameters
    ----------
    vector : array_like of shape (N,) or (N, k)
        The estimate, with a column for each spike of a rank-k matrix.
    correlation : float
        Its correlation with the signal, ε = ⟨x̂₁, X⟩/(‖x̂₁‖·‖X‖), from 0 to 1. All columns have
        the same one.
    """

    vector: Floats
    correlation: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "vector", check_columns("the start's vector", self.vector))
        object.__setattr__(self, "correlation", check_number("correlation", self.correlation, 0, 1))

    def __repr__(self) -> str:
        return f"Start(n={len(self.vector)}, correlation={self.correlation})"


def compute_chance_correlation(n: int) -> float:
    """Return the root mean square correlation of a random vector with the signal."""
    return n**-0.5
