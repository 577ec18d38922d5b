"""A workspace without vectors, for the algorithms whose coefficients do not depend on them."""

import numpy as np

from fastamp.algorithms import Algorithm, RunOptions
from fastamp.algorithms.workspace import EstimateMoments
from fastamp.execution.loop import run_iterations
from fastamp.execution.trace import Score, TraceBuilder
from fastamp.measurement.provider import SpectralProvider
from fastamp.onsager.filters import Filter
from fastamp.priors import Prior
from fastamp.utils.types import Floats

# A start has mean square 1. A slope of 1 leaves the measured one as a factor of the weights.
_UNIT_MOMENTS = EstimateMoments(np.ones(1), 1.0)


class Recording:
    """The requests that `algorithm` makes of its workspace, and its final `status`."""

    def __init__(
        self, algorithm: Algorithm, provider: SpectralProvider, options: RunOptions
    ) -> None:
        #: The assumed overlap of the eigenvector, if that is used.
        self.overlap: float | None = None
        #: Each estimate's weight of the latest iterate, and its gain.
        self.denoisings: list[tuple[float, float]] = []
        self.filters: list[tuple[Floats, Filter, float]] = []
        self.posterior_snr: float | None = None
        trace = TraceBuilder()
        for _ in run_iterations(algorithm, self, provider, options, trace):  # type: ignore[arg-type]
            pass
        assert trace.status
        self.status = trace.status

    def initialize_from_start(self, is_iterate: bool = False) -> EstimateMoments:
        return _UNIT_MOMENTS

    def initialize_from_eigenvector(
        self, strength: float, prior: Prior | None = None, overlap: float = 0
    ) -> EstimateMoments:
        self.overlap = overlap
        return _UNIT_MOMENTS

    def orient_eigenvector(self, prior: Prior, overlap: float) -> None:
        self.overlap = overlap

    def denoise_iterates(self, weights: Floats) -> EstimateMoments:
        self.denoisings.append((weights.item(), 0.0))
        return _UNIT_MOMENTS

    def compute_posterior_mean(self, weights: Floats, prior: Prior, gain: float) -> EstimateMoments:
        self.denoisings.append((weights.item(), gain))
        return _UNIT_MOMENTS

    def apply_filter(self, weights: Floats, psi: Filter, mean_square: float, carry: float) -> float:
        self.filters.append((weights, psi, mean_square))
        return 1.0

    def append_posterior(self, assumed_snr: float) -> None:
        self.posterior_snr = assumed_snr

    def get_score(self) -> Score:
        return Score(0.0, 1.0)
