"""Fitting correct AMP's schedule to one matrix: its θ, its outliers, and the model's tests."""

import math

import numpy as np

from fastamp.backends.block import Block, BlockList
from fastamp.measurement.provider import Eigenpair, SpectralProvider
from fastamp.onsager.schedule import Plan
from fastamp.operators.base import Operator
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.theory.principal import (
    find_gap_roots,
    infer_strength_and_overlap,
)

from . import model_check
from .pinning import Pins, orient_outliers
from .spike_fit import SpikeFitter
from .start import CorrelatedStart


class Planner:
    """`start` is `None` for a spectral start."""

    def __init__(
        self,
        operator: Operator,
        provider: SpectralProvider,
        noise: Spectrum,
        assumed_snr: float | None,
        start: CorrelatedStart | None,
    ) -> None:
        self._operator, self._provider, self._noise = operator, provider, noise
        self._start, self._size = start, operator.size
        self._fitter = SpikeFitter(noise, self._size, assumed_snr, start and start.correlation)
        self._has_outlier = self._fitter.expects_outlier(provider)

    def is_spectrum_consistent(self) -> bool:
        """Test the assumed noise against the bulk, and the snr against the top eigenvalue."""
        noise, provider, size = self._noise, self._provider, self._size
        bulk = (
            provider.get_noise()
            if self._has_secondary_outliers()
            else provider.get_approximate_bulk()
        )
        if not (bulk == noise or model_check.is_noise_consistent(noise, bulk, size)):
            return False
        return self._fitter.is_eigenvalue_consistent(provider)

    def fit_plan(self, prior: Prior, top: Block | None) -> tuple[Plan, Pins]:
        """Return the model to schedule, and its outliers. `top` is a spectral start's vector."""
        size, start = self._size, self._start
        (visible,) = self._fitter.fit_outliers([self._provider])
        self._fit = self._fitter.select_spike(self._has_outlier, visible, self._multiply_start)
        spike = self._fit.spike
        outliers, overlaps = [], []
        if top is not None or (visible and spike.overlap):
            vector = self._provider.get_top_eigenvector() if top is None else top
            outliers, overlaps = [Eigenpair(math.inf, vector)], [spike.overlap]
        # A linear denoiser never leaves a spectral start's direction.
        if (start or not prior.is_linear) and self._has_secondary_outliers():
            for outlier in self._provider.find_secondary_outliers():
                outliers.append(outlier)
                overlaps.append(self._compute_overlap(outlier.value, spike.strength))
        plan = Plan(
            self._noise,
            spike.strength,
            is_spectral=not start,
            start_signal_product=start.signal_product
            if start
            else math.sqrt(spike.overlap) / spike.strength,
            start_mean_square=start.mean_square if start else spike.strength**-2,
            outliers=np.array([outlier.value for outlier in outliers]),
            outlier_overlap=sum(overlaps),
            size=size,
        )
        vectors = [outlier.vector for outlier in outliers]
        return plan, orient_outliers(
            self._operator.backend, vectors, np.array(overlaps), prior, start
        )

    def is_signal_consistent(self, prior: Prior, plan: Plan, pins: Pins) -> bool:
        """Test the snr and the prior on the less noisy observation: x₁ or the eigenvector."""
        noise, first, start = self._noise, self._fit.first_iterate, self._start
        if not self._fitter.is_strength_consistent(self._fit):
            return False
        if prior.is_linear:  # a linear denoiser is the same for every prior
            return True
        if first and start:
            strengths, errors = np.array([first]).T
            observation = model_check.describe_first_iterates(
                self._first_iterate, noise, strengths, errors, start
            )
        else:
            observation = model_check.describe_eigenvectors(
                pins.vectors[0], noise, np.array([plan.strength]), pins.signal_products[:1]
            )
        return model_check.is_prior_consistent(self._operator.backend, prior, observation).item()

    def is_outlier_missing(self) -> bool:
        """Check whether an undetected outlier would be more informative than the start."""
        return self._fitter.is_outlier_missing(self._fit, self._provider.is_exact)

    def _has_secondary_outliers(self) -> bool:
        """A gap can hold one, and another spike puts one outside the support."""
        if self._noise.gaps:
            return True
        return not model_check.is_within_support(
            self._noise, self._provider.get_approximate_bulk(), self._size
        )

    def _multiply_start(self) -> float:
        """Keep x₁ = (Y − κ₁)x̂₁, and return ⟨x̂₁, x₁⟩/‖x̂₁‖²."""
        start, backend = self._start, self._operator.backend
        assert start
        self._first_iterate = iterate = self._operator.apply_block(start.vector)
        starts, weights = BlockList([start.vector]), np.array([-self._noise.mean])
        moments = backend.combine_blocks(iterate, starts, weights, starts, iterate)
        return moments.probe_products.item() / (self._size * start.mean_square)

    def _compute_overlap(self, eigenvalue: float, strength: float) -> float:
        """Return C for the model's outlier near `eigenvalue`, or zero if there is none."""
        noise = self._noise
        gaps = [(low, high) for low, high in noise.gaps if low < eigenvalue < high]
        for root in find_gap_roots(noise.evaluate_stieltjes, gaps, strength):
            overlap = infer_strength_and_overlap(noise, root)[1]
            # The root has the same error as the eigenvalue, since θ is measured too.
            tolerance = model_check.compute_outlier_tolerance(noise, strength, overlap, self._size)
            if abs(eigenvalue - root) <= math.sqrt(2) * tolerance:
                return overlap
        return 0.0
