"""Orthogonal AMP for a rectangular matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastamp.measurement.provider import SingularProvider
from fastamp.onsager.filters import LIMIT_DEGREE
from fastamp.onsager.rectangular_filters import RectangularFilterDesign, RectangularSpike
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.theory.rectangular import (
    check_squared_spectrum,
    infer_rectangular_spikes,
    predict_top_triplet,
)
from fastamp.utils.types import Floats
from fastamp.utils.validation import check_count, check_number

from .base import PosteriorMeanAlgorithm, RunOptions
from .channel import Channel
from .records import Steps
from .status import Status
from .workspace import RectangularWorkspace

# Predictions have the same bound as runs. If the density is positive at zero, the overlap grows
# with the logarithm of the degree, and no run would reach the prediction of an unbounded one.
_DEFAULT_MAX_DEGREE = 24


@dataclass(frozen=True, repr=False)
class RectangularOAMP(PosteriorMeanAlgorithm):
    """OAMP for Y = θ·uvᵀ/√(MN) + Z, which updates the rows' u and then the columns' v.

    Each side is denoised as in `OAMP`, which gives a divergence-free f. The next iterate of the
    rows is a multiple of the top singular vector, plus p(YYᵀ)·f_u + q(YYᵀ)·Y·f_v on the bulk. That
    of the columns has Yᵀ in place of Y. With two spherical priors it is PCA.

    Parameters
    ----------
    row_prior, column_prior : Prior
        The assumed distributions of the entries of u and of v.
    noise : Spectrum, optional
        The assumed spectrum of the noise's squared singular values. By default it is measured.
    assumed_snr : float, optional
        The assumed snr. By default it is inferred from the outlier.
    max_degree : int, optional
        The maximum degree of p, from 1 to 96; q's is one less. The default is 24. A run takes the
        lowest degree that matters at its size, and each costs a stored matrix two products a side.

    Examples
    --------
    >>> import fastamp as fa
    >>> signs = fa.priors.Rademacher()
    >>> model = fa.RectangularModel(2.25, 0.5, row_prior=signs, column_prior=signs)
    >>> prediction = fa.state_evolution(model, fa.RectangularOAMP(signs, signs))
    >>> print(prediction.overlap[-1].round(3), prediction.column_overlap[-1].round(3))
    0.907 0.775
    """

    row_prior: Prior
    column_prior: Prior
    noise: Spectrum | None = None
    assumed_snr: float | None = None
    max_degree: int | None = None

    requires_history, requires_filters, is_rectangular = False, True, True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise is not None:
            check_squared_spectrum(self.noise)
        if self.max_degree is not None:
            check_number("max_degree", self.max_degree, 1, LIMIT_DEGREE)
            object.__setattr__(self, "max_degree", check_count("max_degree", self.max_degree))

    def is_well_specified(self, priors: Sequence[Prior], noise: Spectrum, snr: float) -> bool:
        # A linear denoiser's moments are the same under every prior.
        pairs = zip(self.priors, priors, strict=True)
        priors = [assumed if assumed.is_linear else true for assumed, true in pairs]
        return super().is_well_specified(priors, noise, snr)

    def generate_steps(  # type: ignore[override]
        self, workspace: RectangularWorkspace, provider: SingularProvider, options: RunOptions
    ) -> Steps:
        noise, priors = self.noise or provider.get_noise(), self.priors
        strength, _, overlaps = spike = self._infer_spike(provider, noise)
        has_outlier, is_spectral = overlaps.all(), options.correlation is None
        if is_spectral and not has_outlier:
            return Status.NO_OUTLIER
        if not has_outlier and self.assumed_snr is None:
            raise ValueError(
                "RectangularOAMP measures the snr from the outlier, and there is none; give "
                "assumed_snr"
            )
        if options.correlation == 0:
            return Status.COLLAPSED
        if has_outlier:
            workspace.orient_singular_vectors(priors, overlaps)
        channels = self._start_channels(workspace, options, strength, overlaps)
        max_degree = int(min(self.max_degree or _DEFAULT_MAX_DEGREE, provider.max_degree))
        design = RectangularFilterDesign(
            noise, provider.shape, spike, max_degree, options.size, options.rounding
        )

        # For each side, the weights of x̂ and the iterate in f, and f's snr.
        weights, snrs, has_iterate = np.zeros((2, 2)), np.zeros(2), [True, is_spectral]
        while True:
            records = []
            for side, channel in enumerate(channels):
                if not has_iterate[side]:
                    psi, gain = design.optimize_filter(snrs, side)
                    if gain == 0 and side == 0:
                        return Status.CONVERGED
                    ratio = workspace.apply_filter(weights, psi, gain * (1 + gain), side)
                    if not channel.accept_iterate(gain, ratio):
                        return Status.UNSTABLE
                records.append(channel.denoise_iterate())
                weights[side], snrs[side] = (
                    channel.measure_source(workspace.compute_gram(side), int(provider.shape[side]))
                    if math.isfinite(options.size) and not priors[side].is_linear
                    else channel.remove_divergence()
                )
            row_status, column_status = (record.status for record in records)
            is_converged = row_status and column_status and row_status != column_status
            status = Status.CONVERGED if is_converged else row_status and column_status
            yield records[0]._replace(status=status)
            has_iterate = [False, False]

    def _infer_spike(self, provider: SingularProvider, noise: Spectrum) -> RectangularSpike:
        """Infer θ from the outlier, or the outlier from `assumed_snr`."""
        outlier, strength = provider.get_outlier(), math.sqrt(self.assumed_snr or 0.0)
        if outlier is None:
            return RectangularSpike(strength, 0.0, np.zeros(2))
        if self.assumed_snr is None:
            strengths, overlaps = infer_rectangular_spikes(noise, provider.shape, outlier**0.5)
            return RectangularSpike(strengths.item(), outlier, overlaps[:, 0])
        limit = predict_top_triplet(noise, provider.shape, strength)
        overlaps = np.array([limit.row_overlap, limit.column_overlap])
        return RectangularSpike(strength, limit.top_singular_value**2, overlaps)

    def _start_channels(
        self,
        workspace: RectangularWorkspace,
        options: RunOptions,
        strength: float,
        overlaps: Floats,
    ) -> list[Channel]:
        """Start from the singular vectors, or from the rows' start and nothing for the columns."""
        channels = []
        for index, prior in enumerate(self.priors):
            side = workspace.get_side(index)
            if options.correlation is None:
                moments = side.initialize_from_eigenvector(strength)
                overlap, scale = overlaps.item(index), 1.0
            else:
                moments = side.initialize_from_start(is_iterate=index == 0)
                overlap, scale = (index == 0) * options.correlation**2, moments.mean_square**0.5
            channels.append(Channel(side, prior, options, moments, overlap, scale))
        return channels
