"""State evolution of a well-specified algorithm, which reads its schedule and holds no vectors."""

import math
from collections.abc import Sequence

import numpy as np

from fastamp.algorithms.workspace import EstimateMoments, ScheduleRunner
from fastamp.execution.trace import RectangularScore, Score
from fastamp.measurement.provider import LimitProvider
from fastamp.onsager.filters import Filter
from fastamp.onsager.schedule import ScheduleStep
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats

from .limit import LimitScheduleRunner


class QuadratureWorkspace:
    """The operations that a `PosteriorMeanAlgorithm` uses, by the identities in `onsager.schedule`.

    A finite `size` applies the limit that this N sets on the length of the schedule.
    """

    def __init__(self, provider: LimitProvider, correlation: float | None, size: float) -> None:
        self._provider, self._correlation, self._size = provider, correlation, size
        self._signal_products: list[float] = []

    def initialize_from_start(self, is_iterate: bool = False) -> EstimateMoments:
        assert self._correlation is not None
        return self._append_estimate(self._correlation, [1.0])

    def initialize_from_eigenvector(
        self, strength: float, prior: Prior | None = None, overlap: float = 0
    ) -> EstimateMoments:
        signal_product = math.sqrt(self._provider.get_overlap()) / strength
        return self._append_estimate(signal_product, [strength**-2])

    def orient_eigenvector(self, prior: Prior, overlap: float) -> None:
        """In the limit the start determines the sign."""

    def start_schedule(
        self, prior: Prior, noise: Spectrum, assumed_snr: float | None
    ) -> ScheduleRunner:
        return LimitScheduleRunner(self._provider, self._correlation, self._size, self._append_step)

    def compute_posterior_mean(self, weights: Floats, prior: Prior, gain: float) -> EstimateMoments:
        mmse = prior.mmse(gain)
        return self._append_estimate(1 - mmse, [*self._signal_products, 1 - mmse], mmse)

    def apply_filter(
        self, weights: Floats, psi: Filter, mean_square: float, carry: float = 0.0
    ) -> float:
        return 1.0

    def get_score(self) -> Score:
        return self._score

    def _append_step(self, step: ScheduleStep) -> None:
        self._score = Score(1 - step.mmse, 1 - step.mmse)

    def _append_estimate(
        self, signal_product: float, gram: list[float], slope: float = 0.0
    ) -> EstimateMoments:
        self._signal_products.append(signal_product)
        self._score = Score(signal_product, gram[-1])
        return EstimateMoments(np.array(gram), slope)


class RectangularQuadratureWorkspace:
    """Implements `RectangularWorkspace`, with a `QuadratureWorkspace` for each side's provider."""

    def __init__(
        self, providers: Sequence[LimitProvider], correlation: float | None, size: float
    ) -> None:
        self._sides = [
            QuadratureWorkspace(providers[0], correlation, size),
            QuadratureWorkspace(providers[1], correlation and 0.0, size),
        ]

    def get_side(self, side: int) -> QuadratureWorkspace:
        return self._sides[side]

    def orient_singular_vectors(self, priors: Sequence[Prior], overlaps: Floats) -> None:
        """In the limit the priors or the start determine the sign, or it does not matter."""

    def apply_filter(self, weights: Floats, psi: Filter, mean_square: float, side: int) -> float:
        return 1.0

    def get_score(self) -> RectangularScore:
        return RectangularScore(*(side.get_score() for side in self._sides))
