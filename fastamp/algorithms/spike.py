"""What an algorithm infers from the top eigenpair."""

import math
from typing import NamedTuple

import numpy as np

from fastamp.measurement.provider import SpectralProvider
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.theory.principal import (
    compute_gaussian_overlap,
    infer_strength_and_overlap,
    predict_top_eigenpair,
)

from .records import StepRecord
from .workspace import EstimateMoments, Workspace

#: The sign of an eigenvector needs a likelihood even where the assumed noise gives it no overlap.
MIN_SIGN_OVERLAP = 0.1


class Spike(NamedTuple):
    """θ, and the top eigenvector's overlap C."""

    strength: float
    overlap: float


def predict_spike(noise: Spectrum, snr: float) -> Spike:
    """Return θ and the limit of C for this `snr`."""
    return Spike(math.sqrt(snr), float(predict_top_eigenpair(noise, np.asarray(snr))[1]))


def infer_spike(
    provider: SpectralProvider, noise: Spectrum, assumed_snr: float | None
) -> Spike | None:
    """Return the spike that the outlier implies under these assumed parameters, if any."""
    outlier = provider.get_outlier()
    if outlier is None:
        return None
    if assumed_snr is not None:
        spike = predict_spike(noise, assumed_snr)
    elif outlier > noise.support[1]:
        spike = Spike(*infer_strength_and_overlap(noise, outlier))
    else:
        return None
    return spike if spike.overlap > 0 else None


def infer_snr(provider: SpectralProvider, assumed_snr: float | None) -> float | None:
    """Return `assumed_snr` if it is given, or else θ² from the outlier if there is one."""
    if assumed_snr is not None:
        return assumed_snr
    spike = infer_spike(provider, provider.get_noise(), None)
    return spike and spike.strength**2


def describe_eigenvector(overlap: float, moments: EstimateMoments) -> StepRecord:
    """Return the record of x₀ = v = √C·X + √(1 − C)·N(0, 1), for C = `overlap`."""
    return StepRecord(math.sqrt(overlap), [1 - overlap], moments.gram, [0.0], [0.0])


def predict_wigner_overlap(outlier: float, assumed_snr: float | None) -> float:
    """Return the overlap that the top eigenvector would have under Wigner noise."""
    wigner_snr = (outlier + math.sqrt(max(outlier**2 - 4, 0))) ** 2 / 4
    return float(compute_gaussian_overlap(wigner_snr if assumed_snr is None else assumed_snr))


def initialize_for_wigner(
    workspace: Workspace,
    outlier: float,
    assumed_snr: float | None,
    prior: Prior | None,
    is_hidden: bool = False,
) -> tuple[StepRecord, EstimateMoments]:
    """Take x̂₁ = v, with the overlap that it would have under Wigner noise."""
    overlap = predict_wigner_overlap(outlier, assumed_snr)
    sign_overlap = max(overlap, MIN_SIGN_OVERLAP)
    moments = workspace.initialize_from_eigenvector(1.0, prior, sign_overlap, is_hidden)
    record = describe_eigenvector(overlap, moments)._replace(is_initialization=True)
    return record, workspace.denoise_iterates(np.ones(1))
