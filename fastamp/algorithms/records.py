"""What an algorithm yields after each step."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastamp.utils.types import Floats

from .status import Status


class StepRecord(NamedTuple):
    """The parameters of one iterate xₜ, as the algorithm assumed them, after xₜ was denoised.

    Each row ends at the diagonal, and may omit its first entries.

    Parameters
    ----------
    mean : float
        μₜ, the multiple of the signal in the iterate.
    covariance : array_like
        The row of Σ, the covariance of the iterates' noise.
    gram : array_like
        The row of Δ for the estimate x̂ₜ that produced the iterate.
    jacobian : array_like
        The row of Φ, that estimate's mean derivatives by the iterates.
    onsager : array_like
        The row of B, the Onsager coefficients.
    status : Status, optional
        Given on the last step, to end the run.
    gain : float, default 0
        The gain of the denoising, if it was a posterior mean.
    is_initialization : bool, default False
        Whether the step only prepared the start, and so does not count as an iteration.
    """

    mean: float
    covariance: Any
    gram: Any
    jacobian: Any
    onsager: Any
    status: Status | None = None
    gain: float = 0.0
    is_initialization: bool = False


class PosteriorRecord(NamedTuple):
    """The estimate Σaᵢuᵢuᵢᵀ, whose weights `contour` defines for this `assumed_snr`."""

    assumed_snr: float
    status: Status = Status.CONVERGED


#: A generator returns a status if it stops without another estimate.
type Steps = Generator[StepRecord | PosteriorRecord, None, Status]


def repeat_record(record: StepRecord) -> StepRecord:
    """Return the record of a copy of this record's iterate."""
    return record._replace(
        covariance=[*record.covariance, record.covariance[-1]],
        gram=[*record.gram, record.gram[-1]],
        jacobian=[*record.jacobian, 0.0],
        onsager=[*record.onsager, 0.0],
    )


def build_matrix(rows: Sequence[Any], is_symmetric: bool) -> Floats:
    """Stack the rows of records. Omitted entries are zero, or masked if `is_symmetric`."""
    shape = len(rows), len(rows)
    values, is_known = np.zeros(shape), np.zeros(shape, bool)
    for index, row in enumerate(rows):
        columns = slice(index + 1 - len(row), index + 1)
        values[index, columns], is_known[index, columns] = row, True
    if not is_symmetric:
        return values
    values, is_known = values + np.tril(values, -1).T, is_known | is_known.T
    return values if is_known.all() else np.ma.masked_array(values, ~is_known)
