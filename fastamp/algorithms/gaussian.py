"""Gaussian AMP, which assumes Wigner noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastamp.backends.denoiser import validate_denoiser_output
from fastamp.measurement.provider import SpectralProvider
from fastamp.priors import Prior, Sphere
from fastamp.utils.arrays import make_read_only
from fastamp.utils.types import Floats
from fastamp_kernels.denoisers import vectorize_denoiser
from fastamp_kernels.formulas import infer_wigner_mean

from .base import Algorithm, RunOptions, check_damping, has_estimate_converged
from .records import StepRecord, Steps
from .spike import initialize_for_wigner
from .status import Status
from .workspace import Workspace


@dataclass(frozen=True, repr=False)
class GaussianAMP(Algorithm):
    """xₜ = Yx̂ₜ − βₜx̂ₜ₋₁ and x̂ₜ₊₁ = h(xₜ), with βₜ₊₁ the mean of h′(xₜ) (8).

    By default h is the posterior mean for xₜ = μX + σ·N(0, 1) (92), with σ² = ‖x̂ₜ‖²/N.

    Parameters
    ----------
    prior : Prior, default Sphere()
        The assumed distribution of the signal's entries.
    assumed_snr : float, optional
        λ, which gives μ = √λ·σ². By default μ² = |‖xₜ‖²/N − σ²|.
    denoiser : callable, optional
        `denoiser(x, t) -> (value, slope)` replaces h, with t from 1. A plain function gets whole
        read-only arrays; one jitted by Numba gets one entry at a time.
    damping : float, default 0
        The weight d, under 1, in x̄ₜ = (1 − d)·xₜ + d·x̄ₜ₋₁, which h then takes in place of xₜ. The
        Onsager term and σ² follow, so on Wigner noise the fixed points are unchanged.
    """

    prior: Prior = field(default_factory=Sphere)
    assumed_snr: float | None = None
    denoiser: Callable[[Any, int], tuple[Any, Any]] | None = None
    damping: float = 0.0

    requires_bulk = False

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["damping"] = check_damping(self.damping)
        if not (self.denoiser is None or callable(self.denoiser)):
            raise TypeError(f"denoiser must be a function of (x, t), not {self.denoiser!r}")

    @property
    def requires_history(self) -> bool:  # type: ignore[override]
        return self.damping > 0

    @property
    def is_linear(self) -> bool:
        return self.prior.is_linear and self.denoiser is None

    @property
    def snr_or_nan(self) -> float:
        """`assumed_snr` as the kernels take it, with NaN for `None`."""
        return math.nan if self.assumed_snr is None else self.assumed_snr

    def generate_steps(
        self, workspace: Workspace, provider: SpectralProvider, options: RunOptions
    ) -> Steps:
        if options.correlation is not None:
            moments = workspace.initialize_from_start()
            signal_product = options.correlation * math.sqrt(moments.mean_square)
        elif (outlier := provider.get_outlier()) is not None:
            start, moments = initialize_for_wigner(workspace, outlier, self.assumed_snr, self.prior)
            signal_product = start.mean
            yield start
        else:
            return Status.NO_OUTLIER
        denoiser = self.denoiser and vectorize_denoiser(self.denoiser)
        onsager, slope, t, tol = np.zeros(1), 0.0, 0, options.tol
        average = _Average(self.damping)
        while variance := moments.mean_square:
            t, previous = t + 1, moments
            mean_square = workspace.multiply_estimate(onsager)
            if not math.isfinite(mean_square + slope):
                return Status.UNSTABLE
            signal_product = signal_product if t == 1 else variance
            mean = infer_wigner_mean(mean_square, variance, signal_product, self.snr_or_nan)
            average.append_iterate(mean, previous.gram)
            if denoiser is None:
                weight = average.mean / average.variance
                weights, gain = weight * average.weights, average.mean * weight
                moments = workspace.compute_posterior_mean(weights, self.prior, gain)
                slope = weight * moments.slope
            else:
                value, slopes = validate_denoiser_output(denoiser(average.mix_vector(workspace), t))
                lags = enumerate(average.weights, -len(average.weights))
                terms = {lag: w * slopes for lag, w in lags} if self.damping else {-1: slopes}
                moments = workspace.append_estimate(value, terms)
                slope = moments.slope[-len(average.weights) :].sum()
            has_converged = tol and t > 1 and has_estimate_converged(previous, moments, tol)
            status = Status.CONVERGED if has_converged else None
            yield StepRecord(mean, previous.gram, previous.gram, onsager, onsager, status)
            onsager = (
                np.append(slope * average.weights, 0.0) if self.damping else np.array([slope, 0.0])
            )
        return Status.COLLAPSED


class _Average:
    """The damped iterate x̄: its `weights` on the latest iterates, and its μ and σ²."""

    def __init__(self, damping: float) -> None:
        self._damping, self._is_first = damping, True
        self.weights, self.mean, self.variance = np.ones(1), 0.0, 0.0
        self._vector: Floats | None = None

    def append_iterate(self, mean: float, gram: Floats) -> None:
        """Add an iterate. On Wigner noise its covariances are `gram`, its estimate's row of Δ."""
        damping = 0.0 if self._is_first else self._damping
        self._is_first = False
        if not damping:
            self.mean, self.variance = mean, gram.item(-1)
            return
        covariance = float(self.weights @ gram[-1 - len(self.weights) : -1])
        self.variance *= damping**2
        self.variance += (1 - damping) * ((1 - damping) * gram.item(-1) + 2 * damping * covariance)
        self.mean = (1 - damping) * mean + damping * self.mean
        self.weights = np.append(damping * self.weights, 1 - damping)

    def mix_vector(self, workspace: Workspace) -> Floats:
        """Return x̄ on the host. It must be called once for each iterate."""
        vector, damping = workspace.get_iterate(), self._damping
        if self._vector is not None:
            vector = make_read_only((1 - damping) * vector + damping * self._vector)
        self._vector = vector if damping else None
        return vector
