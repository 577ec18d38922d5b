"""Correct AMP: the Onsager terms of the true spectrum, and the posterior mean of all iterates."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fastamp.measurement.provider import SpectralProvider
from fastamp.onsager.combination import Combination, Innovation
from fastamp.onsager.recursion import QuadratureRecursion
from fastamp.onsager.schedule import generate_schedule
from fastamp.priors import Prior, Sphere
from fastamp.spectra import Spectrum
from fastamp_kernels.formulas import has_converged

from .base import PosteriorMeanAlgorithm, RunOptions
from .records import StepRecord, Steps, repeat_record
from .spike import infer_spike
from .status import Status
from .workspace import EstimateMoments, ScheduleRunner, Trend, Workspace

_ZERO = np.zeros(1)


@dataclass(frozen=True, repr=False)
class CorrectAMP(PosteriorMeanAlgorithm):
    """xₜ = Yx̂ₜ − ΣBₜᵢx̂ᵢ (82), and x̂ₜ₊₁ = E[X | x₁, …, xₜ] (90).

    The iterates are distributed as μX + N(0, Σ).

    Parameters
    ----------
    prior : Prior, default Sphere()
        The assumed distribution of the signal's entries.
    noise : Spectrum, optional
        The assumed noise spectrum. By default it is measured.
    assumed_snr : float, optional
        The assumed snr. By default it is inferred from the outlier or, without one, from the first
        iterate.
    stabilize : bool, default True
        Whether to take the coefficients from state evolution, and set the iterates' components
        along the outliers' eigenvectors to their limits. Otherwise, or if the matrix contradicts
        `prior`, `noise` or `assumed_snr`, the coefficients are measured from the iterates.
    """

    prior: Prior = field(default_factory=Sphere)
    noise: Spectrum | None = None
    assumed_snr: float | None = None
    stabilize: bool = True

    requires_onsager_memory = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.stabilize, bool | np.bool):
            raise TypeError(f"stabilize must be True or False, got {self.stabilize!r}")

    @property
    def requires_bulk(self) -> bool:
        # The same Lanczos run finds the outliers in gaps.
        return self.noise is None or (self.stabilize and bool(self.noise.gaps))

    @property
    def requires_all_outliers(self) -> bool:
        return self.stabilize

    def specialize_to_limit(self, snr: float) -> Self:
        return replace(self, assumed_snr=snr, stabilize=True)  # both forms have the same limit

    def generate_steps(
        self, workspace: Workspace, provider: SpectralProvider, options: RunOptions
    ) -> Steps:
        noise, prior, snr = self.noise or provider.get_noise(), self.prior, self.assumed_snr
        if options.correlation is not None:
            moments = workspace.initialize_from_start()
            if options.correlation == 0:
                return Status.COLLAPSED
            phi_00, signal_product = 0.0, options.correlation * math.sqrt(moments.mean_square)
        elif spike := infer_spike(provider, noise, snr):
            moments = workspace.initialize_from_eigenvector(spike.strength, prior, spike.overlap)
            phi_00, signal_product = 1 / spike.strength, math.sqrt(spike.overlap) / spike.strength
        else:
            return Status.NO_OUTLIER
        if self.stabilize and (runner := workspace.start_schedule(prior, noise, snr)):
            return (yield from self._follow_schedule(runner, options.tol))
        if snr is None:
            spike = infer_spike(provider, noise, None)
            strength = spike and spike.strength
        else:
            strength = math.sqrt(snr)
        start = moments, np.array([phi_00]), signal_product
        return (yield from self._measure_coefficients(workspace, options, noise, strength, *start))

    def _follow_schedule(self, runner: ScheduleRunner, tol: float) -> Steps:
        plan, mean_squares = runner.plan, list[float]()
        for step in generate_schedule(plan, self.prior):
            if tol > 0 and len(mean_squares) >= plan.max_steps:
                return Status.ITERATION_LIMIT
            is_stationary = step.innovation is Innovation.NOTHING and self.is_linear
            if tol > 0 and mean_squares and is_stationary:
                return runner.verify_status(Status.CONVERGED)
            trend, status = runner.apply_step(step), None
            rows = step.mean, step.covariance, step.gram, step.jacobian, step.onsager
            if trend is Trend.FALLING:
                break
            mean_squares.append(1 - step.mmse)
            if step.innovation is Innovation.EXACT_SIGNAL:
                status = runner.verify_status(Status.EXACT_RECOVERY)
            elif trend is Trend.LEVEL and plan.has_converged(self.prior, mean_squares, tol):
                status = runner.verify_status(Status.CONVERGED)
            yield StepRecord(*rows, status, step.gain)
        # Sampling noise now exceeds the gain, so the best estimate is kept.
        status = runner.verify_status(Status.CONVERGED)
        is_last = tol > 0 or status is Status.UNSTABLE
        record = StepRecord(*rows, status if is_last else None, step.gain)
        while True:
            yield record
            runner.repeat_step()
            record = repeat_record(record)

    def _measure_coefficients(
        self,
        workspace: Workspace,
        options: RunOptions,
        noise: Spectrum,
        strength: float | None,
        moments: EstimateMoments,
        jacobian: np.ndarray,
        signal_product: float,
    ) -> Steps:
        """Run equation (82) as printed, with μₜ = θ‖x̂ₜ‖²/N."""
        recursion, combination = QuadratureRecursion(noise), Combination(noise, options.rounding)
        mean_squares: list[float] = []
        while True:
            gram, status = moments.gram, None
            onsager, covariance = recursion.append_row(jacobian, gram)
            # A spectral start's first iterate is the eigenvector.
            mean_square = 1.0 if jacobian[-1] else workspace.multiply_estimate(onsager)
            if not math.isfinite(mean_square + covariance[-1]):
                return Status.UNSTABLE
            if strength is None:
                mean = math.sqrt(max(mean_square - covariance[-1], 0.0))
                strength = mean / signal_product
            else:
                mean = strength * signal_product
            innovation = combination.append_iterate(mean, covariance)
            if innovation is Innovation.NOTHING and options.tol > 0 and mean_squares:
                return Status.CONVERGED
            weights, gain = combination.weights, combination.gain
            if not math.isfinite(gain):
                return Status.UNSTABLE
            moments = workspace.compute_posterior_mean(weights, self.prior, gain)
            signal_product = moments.mean_square
            mean_squares.append(signal_product)
            if innovation is Innovation.EXACT_SIGNAL:
                is_signal = math.isclose(signal_product, 1, rel_tol=math.sqrt(options.rounding))
                status = Status.EXACT_RECOVERY if is_signal else Status.UNSTABLE
            elif has_converged(mean_squares, options.tol, 0.0):
                status = Status.CONVERGED
            yield StepRecord(mean, covariance, gram, jacobian, onsager, status, gain)
            jacobian = np.concatenate((moments.slope * weights, _ZERO))
