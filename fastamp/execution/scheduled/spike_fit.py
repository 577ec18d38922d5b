"""Choosing the θ of correct AMP's schedule, from the top eigenvalue or from the first iterate."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastamp.algorithms.spike import Spike, predict_spike
from fastamp.measurement.provider import SpectralProvider
from fastamp.spectra import Spectrum
from fastamp.theory.principal import (
    infer_strength_and_overlap,
    infer_strengths_and_overlaps,
    predict_top_eigenpair,
)

from . import model_check
from .model_check import MAX_Z_SCORE


class FirstIterate(NamedTuple):
    """The θ that ⟨x̂₁, x₁⟩ = θ·⟨x̂₁, X⟩²/N implies, with its standard error."""

    strength: float
    error: float


class SpikeFit(NamedTuple):
    """The spike to schedule, whether its outlier is visible, and x₁'s θ if that was needed."""

    spike: Spike
    is_visible: bool
    first_iterate: FirstIterate | None = None


class SpikeFitter:
    """It serves any number of matrices of one `size`. `correlation` is `None` if spectral."""

    def __init__(
        self, noise: Spectrum, size: int, assumed_snr: float | None, correlation: float | None
    ) -> None:
        self._noise, self._size, self._correlation = noise, size, correlation
        self.assumed: Spike | None = None
        if assumed_snr is not None:
            eigenvalue, overlap = map(float, predict_top_eigenpair(noise, np.asarray(assumed_snr)))
            self.assumed = Spike(math.sqrt(assumed_snr), overlap)
            tolerance = model_check.compute_outlier_tolerance(noise, *self.assumed, size)
            self._eigenvalue_range = eigenvalue - tolerance, eigenvalue + tolerance

    def expects_outlier(self, provider: SpectralProvider) -> bool:
        """Check whether the assumed snr gives an outlier, or else whether the matrix has one."""
        return self.assumed.overlap > 0 if self.assumed else provider.has_outlier()

    def is_eigenvalue_consistent(self, provider: SpectralProvider) -> bool:
        """Test the assumed snr against the top eigenvalue."""
        if not (self.assumed and (self.expects_outlier(provider) or provider.has_outlier())):
            return True
        low, high = self._eigenvalue_range
        return low <= provider.get_top_eigenvalue() <= high

    def fit_outliers(self, providers: Sequence[SpectralProvider]) -> list[Spike | None]:
        """Take θ = 1/G(ν) at each matrix's top eigenvalue, if that is an expected outlier."""
        noise, edge = self._noise, self._noise.support[1]
        eigenvalues = np.array(
            [
                item.get_top_eigenvalue() if self.expects_outlier(item) else edge
                for item in providers
            ]
        )
        is_visible = eigenvalues > edge
        if not is_visible.any():
            return [None] * len(providers)
        strengths, overlaps = infer_strengths_and_overlaps(noise, eigenvalues[is_visible])
        if self.assumed:
            # Given both θ and ν, the sample's expected overlap is C at the geometric mean of θ
            # and 1/G(ν), to first order: on Wigner noise, and near any hard edge.
            snrs = self.assumed.strength * strengths
            strengths, overlaps = np.sqrt(snrs), predict_top_eigenpair(noise, snrs)[1]
        spikes = map(Spike, strengths.tolist(), overlaps.tolist(), strict=True)
        return [next(spikes) if flag else None for flag in is_visible.tolist()]

    def select_spike(
        self, expects_outlier: bool, visible: Spike | None, multiply_start: Callable[[], float]
    ) -> SpikeFit:
        """Take the `visible` outlier's spike, unless there is none or x₁ is more precise.

        `multiply_start` returns ⟨x̂₁, x₁⟩/‖x̂₁‖², for x₁ = (Y − κ₁)x̂₁.
        """
        noise, size, correlation = self._noise, self._size, self._correlation
        spike, threshold = visible or self.assumed, 1 / noise.edge_stieltjes
        if correlation is None:
            assert spike
            return SpikeFit(spike, bool(visible))
        if visible:
            start_gain = (visible.strength * correlation) ** 2 / (noise.variance or math.inf)
            if start_gain * (1 - visible.overlap) < visible.overlap:
                return SpikeFit(visible, True)
        elif expects_outlier and threshold:
            spike = Spike(threshold, 0.0)
        first = self._describe_first_iterate(multiply_start(), max(correlation, 1e-50))
        if spike and (self.assumed or first.error > self._compute_error(spike)):
            return SpikeFit(spike, bool(visible), first)
        # A stronger spike would have shown as an outlier.
        upper_bound = math.inf if visible else threshold
        if not upper_bound:
            max_eigenvalue = noise.support[1] + model_check.compute_edge_tolerance(noise, size)
            upper_bound = infer_strength_and_overlap(noise, max_eigenvalue)[0]
        spike = predict_spike(noise, min(abs(first.strength), upper_bound) ** 2)
        return SpikeFit(spike, bool(visible), first)

    def is_strength_consistent(self, fit: SpikeFit) -> bool:
        """Test the assumed snr against the first iterate, if that was measured."""
        first, assumed = fit.first_iterate, self.assumed
        return not (
            first and assumed and abs(first.strength - assumed.strength) > MAX_Z_SCORE * first.error
        )

    def is_outlier_missing(self, fit: SpikeFit, is_exact: bool) -> bool:
        """Check whether an undetected outlier would be more informative than the start."""
        if self._correlation is None or not fit.first_iterate or fit.is_visible:
            return False
        if self.assumed:
            return self.assumed.overlap > self._correlation**2
        # Lanczos misses an outlier near the threshold, and a weak start cannot rule one out.
        is_snr_unknown = MAX_Z_SCORE * fit.first_iterate.error > math.sqrt(self._noise.variance)
        return is_snr_unknown and not is_exact

    def _compute_error(self, spike: Spike) -> float:
        if not spike.overlap:
            return math.inf
        return float(spike.strength * model_check.compute_strength_error(spike.overlap, self._size))

    def _describe_first_iterate(self, product: float, correlation: float) -> FirstIterate:
        # The noise's quadratic form and the start's correlation have errors of order 1/√N.
        variance = model_check.VARIANCE_FACTOR * self._noise.variance
        variance += (2 * product / correlation) ** 2
        error = math.sqrt(variance / self._size)
        return FirstIterate(product / correlation**2, error / correlation**2)
