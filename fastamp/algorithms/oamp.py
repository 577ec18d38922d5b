"""Orthogonal AMP."""

import math
from dataclasses import dataclass

from fastamp.measurement.provider import SpectralProvider
from fastamp.onsager.damping import DampedGains
from fastamp.onsager.filters import FilterDesign
from fastamp.priors import Prior
from fastamp.spectra import Spectrum

from .base import PosteriorMeanAlgorithm, RunOptions, check_damping
from .channel import Channel
from .records import Steps
from .spike import infer_spike
from .status import Status
from .workspace import Workspace


@dataclass(frozen=True, repr=False)
class OAMP(PosteriorMeanAlgorithm):
    """From r = gX + √g·N(0, 1): x̂ = η(r; g), f = x̂ − mean(η′)·r, and then r ← Ψ(Y)f.

    Ψ has mean zero over the spectrum, so no memory is needed. It is a polynomial, of the lowest
    degree that matters at this N, and each degree costs a stored matrix one product.

    Parameters
    ----------
    prior : Prior
        The assumed distribution of the signal's entries.
    noise : Spectrum, optional
        The assumed noise spectrum. By default it is measured.
    assumed_snr : float, optional
        The assumed snr. By default it is inferred from the outlier.
    damping : float, default 0
        The previous iterate's weight d, under 1: r/g ← (1 − d)·Ψ(Y)f + d·r/g, with each term scaled
        to be X plus noise. It slows convergence, and keeps its fixed points.

    References
    ----------
    Dudeja, Liu and Ma, arXiv 2405.18081.
    """

    prior: Prior
    noise: Spectrum | None = None
    assumed_snr: float | None = None
    damping: float = 0.0

    requires_history, requires_filters = False, True

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["damping"] = check_damping(self.damping)

    def generate_steps(
        self, workspace: Workspace, provider: SpectralProvider, options: RunOptions
    ) -> Steps:
        noise, prior = self.noise or provider.get_noise(), self.prior
        spike = infer_spike(provider, noise, self.assumed_snr)
        if options.correlation is not None:
            if spike is None and self.assumed_snr is None:
                raise ValueError(
                    "OAMP measures the snr from the outlier, and there is none; give assumed_snr"
                )
            moments = workspace.initialize_from_start(is_iterate=True)
            if spike:
                workspace.orient_eigenvector(prior, spike.overlap)
            overlap, scale = options.correlation**2, math.sqrt(moments.mean_square)
        elif spike is not None:
            moments = workspace.initialize_from_eigenvector(spike.strength, prior, spike.overlap)
            overlap, scale = spike.overlap, 1.0
        else:
            return Status.NO_OUTLIER
        if overlap * scale == 0:
            return Status.COLLAPSED

        strength = spike.strength if spike else math.sqrt(self.assumed_snr or 0.0)
        design = FilterDesign(noise, strength, spike.overlap if spike else 0.0, options.size)
        channel = Channel(workspace, prior, options, moments, overlap, scale)
        gains, is_spectral = None, options.correlation is None
        if self.damping:
            gains = DampedGains(prior, self.damping, channel.gain, is_spectral)
        while True:
            yield channel.denoise_iterate()
            weights, snr = channel.remove_divergence()
            if snr == 0 and spike is None:
                return Status.CONVERGED
            psi, gain = design.optimize_filter(snr)
            if gain == 0:
                return Status.CONVERGED
            # The filtered vector has the mean `gain`·X, which is 1 − d of the next iterate's.
            mean = gain / (1 - self.damping)
            carry = self.damping * mean / channel.mean if gains else 0.0
            ratio = workspace.apply_filter(weights, psi, gain * (1 + gain), carry)
            gain = gains.append_filter(psi, gain, snr) if gains else gain
            if not channel.accept_iterate(gain, ratio, gain / mean):
                return Status.UNSTABLE
