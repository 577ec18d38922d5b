"""The two estimators that rescale the top eigenvector v."""

from dataclasses import dataclass

import numpy as np

from fastamp.measurement.provider import SpectralProvider
from fastamp.spectra import Spectrum
from fastamp.theory.principal import compute_gaussian_overlap

from .base import Algorithm, RunOptions
from .records import Steps
from .spike import describe_eigenvector, infer_snr, infer_spike
from .status import Status
from .workspace import Workspace


class OneShotAlgorithm(Algorithm):
    """An estimator that makes one estimate from the matrix alone."""

    is_one_shot, requires_history = True, False

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def requires_bulk(self) -> bool:
        return vars(self).get("assumed_snr") is None and super().requires_bulk


@dataclass(frozen=True, repr=False)
class OptimalSpectral(OneShotAlgorithm):
    """x̂ = √C·v, the best multiple of the top eigenvector, with its overlap C from the outlier.

    Parameters
    ----------
    noise : Spectrum, optional
        The assumed noise spectrum. By default it is measured.
    """

    noise: Spectrum | None = None

    def generate_steps(
        self, workspace: Workspace, provider: SpectralProvider, options: RunOptions
    ) -> Steps:
        spike = infer_spike(provider, self.noise or provider.get_noise(), None)
        if spike is None:
            return Status.NO_OUTLIER
        return (yield from _rescale_eigenvector(workspace, provider, spike.overlap))


@dataclass(frozen=True, repr=False)
class GaussianSpectral(OneShotAlgorithm):
    """x̂ = √c·v with c = (1 − 1/λ)₊, the best multiple of the top eigenvector for Wigner noise.

    Parameters
    ----------
    assumed_snr : float, optional
        λ. By default it is the snr that the outlier and the measured spectrum imply.
    """

    assumed_snr: float | None = None

    def generate_steps(
        self, workspace: Workspace, provider: SpectralProvider, options: RunOptions
    ) -> Steps:
        snr = infer_snr(provider, self.assumed_snr)
        if snr is None:
            return Status.NO_OUTLIER
        overlap = float(compute_gaussian_overlap(snr))
        return (yield from _rescale_eigenvector(workspace, provider, overlap))


def _rescale_eigenvector(workspace: Workspace, provider: SpectralProvider, overlap: float) -> Steps:
    record = describe_eigenvector(overlap, workspace.initialize_from_eigenvector(1.0))
    workspace.denoise_iterates(np.array([record.mean]))
    status = Status.CONVERGED if provider.has_outlier() else Status.NO_OUTLIER
    yield record._replace(status=status)
    return status
