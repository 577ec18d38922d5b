"""One algorithm on one model, and the two ways to run it in the limit."""

import math
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import numpy as np

from fastamp.algorithms import Algorithm, RunOptions
from fastamp.algorithms.base import PosteriorMeanAlgorithm
from fastamp.execution.loop import run_iterations
from fastamp.execution.trace import ZERO_SCORE, AnyScore, RectangularScore, TraceBuilder
from fastamp.measurement.provider import LimitProvider, SingularLimitProvider
from fastamp.models import RectangularModel, SpikedModel
from fastamp.models.rectangular import Model
from fastamp.models.signals import sample_signal
from fastamp.spectra import Spectrum

from .monte_carlo import MonteCarloWorkspace
from .quadrature import QuadratureWorkspace, RectangularQuadratureWorkspace
from .samples import MonteCarloSpace, SampleSpace


@dataclass(frozen=True)
class Problem:
    """`correlation` is the start's, or `None` for a spectral start."""

    model: Model
    algorithm: Algorithm
    correlation: float | None
    cancel_event: Event | None = field(default=None, compare=False)

    @property
    def is_well_specified(self) -> bool:
        """Whether every estimate is a posterior mean under the true model."""
        algorithm, model = self.algorithm, self.model
        return isinstance(algorithm, PosteriorMeanAlgorithm) and algorithm.is_well_specified(
            model.priors, self.noise, model.snr
        )

    @property
    def noise(self) -> Spectrum:
        """The true spectrum."""
        return self.model.spectrum if isinstance(self.model, RectangularModel) else self.model.noise

    def run_quadrature(self, iterations: int, tol: float, size: float = math.inf) -> TraceBuilder:
        """Run a well-specified algorithm, within the limits that a finite `size` sets on it."""
        model, options = self.model, RunOptions(iterations, tol, self.correlation, size)
        if isinstance(model, SpikedModel):
            provider = LimitProvider(self.noise, model.snr)
            workspace = QuadratureWorkspace(provider, self.correlation, size)
            return self._run_to_end(workspace, provider, options)
        shape = model.aspect_ratio, 1.0
        providers = [SingularLimitProvider(self.noise, model.snr, shape, side) for side in (0, 1)]
        sides = RectangularQuadratureWorkspace(providers, self.correlation, size)
        return self._run_to_end(
            sides, providers[0], options, RectangularScore(ZERO_SCORE, ZERO_SCORE)
        )

    def draw_samples(self, sample_count: int, rng: np.random.Generator) -> MonteCarloSpace:
        """Draw the signal of a Monte Carlo prediction."""
        signal = sample_signal(self.model.priors[0], sample_count, np.dtype(float), rng)
        return MonteCarloSpace(signal, rng)

    def run_in_space(
        self,
        space: SampleSpace,
        iterations: int,
        tol: float = 0.0,
        keeps_iterates: bool = False,
        checks_slopes: bool = True,
    ) -> tuple[TraceBuilder, MonteCarloWorkspace]:
        """Run the algorithm on samples of the limit."""
        assert isinstance(self.model, SpikedModel)
        provider = LimitProvider(self.model.noise, self.model.snr)
        workspace = MonteCarloWorkspace(
            self.model,
            provider,
            self.correlation,
            space,
            keeps_iterates=keeps_iterates or self.algorithm.requires_history,
            follows_schedule=self.is_well_specified and not self.algorithm.is_linear,
            checks_slopes=checks_slopes,
        )
        options = RunOptions(iterations, tol, self.correlation)
        return self._run_to_end(workspace, provider, options), workspace

    def _run_to_end(
        self,
        workspace: Any,
        provider: LimitProvider,
        options: RunOptions,
        zero_score: AnyScore = ZERO_SCORE,
    ) -> TraceBuilder:
        trace = TraceBuilder(zero_score)
        for _ in run_iterations(
            self.algorithm, workspace, provider, options, trace, self.cancel_event
        ):
            pass
        return trace
