"""What a run returns."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

from fastamp.algorithms import Status
from fastamp.utils.types import Floats

from .trace import Trace


@dataclass(frozen=True, eq=False, repr=False)
class Result(Trace):
    """A finished run.

    Its `mean`, `covariance`, `gram`, `jacobian` and `onsager` are what the algorithm assumed and
    used. They have a row for each iterate; after a spectral start, row 0 is the eigenvector's. The
    scores of `MismatchedBayes` are those of the matrix ⟨xxᵀ⟩, whose top component is `estimate`.

    For a rectangular matrix `mse` is ‖ûv̂ᵀ − uvᵀ‖²/(2MN), and needs both signals. The attributes
    that begin with `column_` describe v̂, and are `None` for a symmetric matrix. The others
    describe the rows' û.

    For a rank-k matrix the scores and vectors gain a last axis with an entry for each spike, and
    `mean` to `onsager` are in `spikes`.

    Attributes
    ----------
    overlap : ndarray or None
        The squared cosine with the signal after each denoising, or `None` without a `signal`.
    mse : ndarray or None
        ‖x̂x̂ᵀ − XXᵀ‖²/(2N²) after each denoising, or `None` without a `signal`.
    status : Status
        Why the run stopped.
    iterations : int
        The number of denoisings.
    estimate : ndarray of shape (N,)
        The last estimate, or zero if there was none.
    iterates : ndarray or None
        With `keep_iterates`, a row for each xₜ.
    estimates : ndarray or None
        With `keep_iterates`, a row for each x̂ₜ, from the start to the last.
    column_overlap, column_estimate, column_iterates, column_estimates : ndarray or None
        The same for the columns. `column_overlap` needs a `column_signal`.
    spikes : tuple of Result
        For a rank-k matrix, the rank-one result of each spike; otherwise empty.
    """

    estimate: Floats
    iterates: Floats | None = None
    estimates: Floats | None = None
    _: KW_ONLY
    column_estimate: Floats | None = None
    column_iterates: Floats | None = None
    column_estimates: Floats | None = None


@dataclass(frozen=True, eq=False)
class Step:
    """One denoising of a run.

    For a rank-k matrix `overlap`, `mse` and `estimate` gain a last axis, over the spikes.

    Attributes
    ----------
    iteration : int
        Its number, from 1. It is 0 if the run made no estimate.
    overlap : float or None
        The estimate's squared cosine with the signal, or `None` without a `signal`.
    mse : float or None
        ‖x̂x̂ᵀ − XXᵀ‖²/(2N²), or `None` without a `signal`.
    status : Status or None
        Why the run stopped, or `None` on all but the last step.
    column_overlap : float or None
        For a rectangular matrix with a `column_signal`, the columns' squared cosine.
    """

    iteration: int
    overlap: float | Floats | None
    mse: float | Floats | None
    status: Status | None
    _exports: Sequence[Callable[[], Floats]] = field(repr=False)
    column_overlap: float | None = None

    @cached_property
    def estimate(self) -> Floats:
        """The estimate, as a copy that the caller may modify."""
        return self._exports[0]()

    @cached_property
    def column_estimate(self) -> Floats | None:
        """The same for the columns of a rectangular matrix, and otherwise `None`."""
        return self._exports[1]() if self._exports[1:] else None
