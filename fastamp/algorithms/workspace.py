"""The operations that an algorithm may use. `execution` implements them."""

import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from fastamp.backends.denoiser import Denoiser
from fastamp.onsager.filters import Filter
from fastamp.onsager.schedule import Plan, ScheduleStep
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats

from .status import Status


class EstimateMoments(NamedTuple):
    """A new estimate's row of Δ, which may omit its first entries, and its mean slope."""

    gram: Floats
    slope: Any = 0.0

    @property
    def mean_square(self) -> float:
        """‖x̂‖²/N."""
        return self.gram.item(-1)


class Trend(enum.Enum):
    """How a scheduled step changed the estimate's mean square, beyond its sampling error."""

    RISING = enum.auto()
    LEVEL = enum.auto()
    FALLING = enum.auto()


class ScheduleRunner(Protocol):
    """Applies the steps of correct AMP's schedule for `plan` to a workspace."""

    plan: Plan

    def apply_step(self, step: ScheduleStep) -> Trend:
        """Add an iterate and an estimate. On a falling trend the estimate is the best so far."""

    def repeat_step(self) -> None:
        """Add the latest iterate and estimate again."""

    def verify_status(self, status: Status) -> Status:
        """Return the schedule's final `status`, or the one that applies to this run instead."""


class Workspace(Protocol):
    """The iterates and estimates of one run, or their distribution in one prediction.

    Iterate xₜ comes from estimate x̂ₜ, and x̂ₜ₊₁ from the iterates so far. Weights are aligned with
    the latest vectors, so one weight is enough for an algorithm without memory. Every method that
    adds an estimate returns its moments: `.gram` is its row of Δ, `.mean_square` is ‖x̂‖²/N, and
    `.slope` is the denoiser's mean derivative.
    """

    def initialize_from_start(self, is_iterate: bool = False) -> EstimateMoments:
        """Take the correlated start as x̂₁.

        Parameters
        ----------
        is_iterate : bool, default False
            Whether to take it as a first iterate too, as an algorithm with filters does.

        Returns
        -------
        EstimateMoments
            The start's moments.
        """

    def initialize_from_eigenvector(
        self,
        strength: float,
        prior: Prior | None = None,
        overlap: float = 0,
        is_hidden: bool = False,
    ) -> EstimateMoments:
        """Take x₀ = v and x̂₀ = v/θ, for the top eigenvector v of squared norm N.

        The first iterate then exists, so the next operation is a denoising.

        Parameters
        ----------
        strength : float
            θ.
        prior : Prior, optional
            If given, v gets the sign that is more likely under it.
        overlap : float, default 0
            The assumed overlap of v, for that likelihood.
        is_hidden : bool, default False
            Whether later estimates may depend on v without reporting a slope by x₀.

        Returns
        -------
        EstimateMoments
            The moments of x̂₀.
        """

    def orient_eigenvector(self, prior: Prior, overlap: float) -> None:
        """After a correlated start, choose the sign of the eigenvector that filters use.

        Parameters
        ----------
        prior : Prior
            The assumed prior.
        overlap : float
            The eigenvector's assumed overlap.
        """

    def multiply_estimate(self, onsager_row: Floats) -> float:
        """Add the iterate xₜ = Yx̂ₜ − Σbᵢx̂ᵢ.

        Parameters
        ----------
        onsager_row : ndarray
            The coefficients b of the latest estimates, ending with that of x̂ₜ.

        Returns
        -------
        float
            ‖xₜ‖²/N.
        """

    def apply_filter(
        self, weights: Floats, psi: Filter, mean_square: float, carry: float = 0.0
    ) -> float:
        """Add the iterate Ψ(Y)·(a·x̂ + b·x), for the latest estimate and iterate.

        Parameters
        ----------
        weights : ndarray of shape (2,)
            a and b.
        psi : Filter
            Ψ.
        mean_square : float
            The expected mean square, to which the iterate is rescaled.
        carry : float, default 0
            The multiple of the latest iterate that is then added.

        Returns
        -------
        float
            The mean square of its component in the bulk before rescaling, over the expected one.
        """

    def denoise_iterates(
        self, weights: Floats, denoiser: Denoiser | None = None
    ) -> EstimateMoments:
        """Add the estimate η(Σcᵢxᵢ).

        Parameters
        ----------
        weights : ndarray
            The weights c of the latest iterates.
        denoiser : Denoiser, optional
            η. By default the identity.

        Returns
        -------
        EstimateMoments
            The estimate's moments.
        """

    def compute_posterior_mean(self, weights: Floats, prior: Prior, gain: float) -> EstimateMoments:
        """Add the estimate E[X | r], for r = Σcᵢxᵢ assumed to be gX + √g·N(0, 1).

        Parameters
        ----------
        weights : ndarray
            The weights c of the latest iterates.
        prior : Prior
            The assumed distribution of X.
        gain : float
            g.

        Returns
        -------
        EstimateMoments
            The estimate's moments.
        """

    def get_iterate(self) -> Floats:
        """Return the latest iterate.

        Returns
        -------
        ndarray of shape (N,)
            A read-only host vector.
        """

    def get_estimate(self) -> Floats:
        """Return the latest estimate.

        Returns
        -------
        ndarray of shape (N,)
            A read-only host vector.
        """

    def append_estimate(self, value: Any, slopes: Mapping[int, Any]) -> EstimateMoments:
        """Add an estimate that was computed on the host.

        Parameters
        ----------
        value : array_like of shape (N,)
            The estimate.
        slopes : mapping of int to float or array_like
            Its nonzero derivatives, by the index of the iterate. The latest has index −1.

        Returns
        -------
        EstimateMoments
            The estimate's moments. `.slope` has an entry for each iterate.
        """

    def start_schedule(
        self, prior: Prior, noise: Spectrum, assumed_snr: float | None
    ) -> ScheduleRunner | None:
        """After initialization, prepare correct AMP's schedule for the assumed model.

        Parameters
        ----------
        prior : Prior
            The assumed prior.
        noise : Spectrum
            The assumed noise.
        assumed_snr : float or None
            The assumed snr. `None` measures it.

        Returns
        -------
        ScheduleRunner or None
            `None` if the matrix contradicts an assumed parameter.
        """


class RectangularWorkspace(Protocol):
    """The iterates and estimates of both sides of a matrix: side 0 is the rows, 1 the columns."""

    def get_side(self, side: int) -> Workspace:
        """Return one side's starts and denoisings. A correlated start is zero for the columns."""

    def compute_gram(self, side: int) -> Floats:
        """Return the 2 × 2 mean products of the latest estimate and iterate. Only a run has it."""

    def orient_singular_vectors(self, priors: Sequence[Prior], overlaps: Floats) -> None:
        """Give the outlier's two vectors the sign that the `priors` and the start make likely."""

    def apply_filter(self, weights: Floats, psi: Filter, mean_square: float, side: int) -> float:
        """Add an iterate of `side`, as `Workspace.apply_filter` does.

        Row s of `weights` gives side s's f. Even degrees of `psi` read `side`, odd ones the other.
        """
