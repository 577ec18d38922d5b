"""State evolution for any assumed parameters, on samples of one entry's history:

    xₜ = zₜ + μₜX + Σᵢ(Bₜᵢ − bₜᵢ)·x̂ᵢ,    μₜ = θ·E[Xx̂ₜ],    z ~ N(0, Σ),

where b is what the algorithm subtracts, and B and Σ come from the true spectrum (Theorem 2, C.4).
"""

import math
from functools import partial
from typing import Any

import numpy as np

from fastamp.algorithms import StepRecord
from fastamp.algorithms.workspace import EstimateMoments, ScheduleRunner
from fastamp.backends.block import Block, Moments
from fastamp.backends.cpu import CPU
from fastamp.execution.block_workspace import Retention
from fastamp.execution.trace import Score
from fastamp.measurement.provider import LimitProvider
from fastamp.models import SpikedModel
from fastamp.onsager.recursion import QuadratureRecursion
from fastamp.onsager.schedule import ScheduleStep
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.theory import bayes
from fastamp.utils.arrays import grow_matrix
from fastamp.utils.types import Floats
from fastamp_kernels.linalg import extend_factor

from .chain import ChainRuleWorkspace
from .limit import LimitScheduleRunner, NoPredictionError
from .samples import SampleSpace

_NO_WEIGHTS = np.empty(0)


class MonteCarloWorkspace(ChainRuleWorkspace):
    """Samples of the limit, which also give the true μ, Σ, Δ, Φ and B.

    With `follows_schedule`, correct AMP has the true parameters. With `checks_slopes`, a user's
    slopes are tested against Stein's identity.
    """

    def __init__(
        self,
        model: SpikedModel,
        provider: LimitProvider,
        correlation: float | None,
        space: SampleSpace,
        keeps_iterates: bool = True,
        follows_schedule: bool = False,
        checks_slopes: bool = True,
    ) -> None:
        super().__init__(CPU, Block(space.signal[None]), Retention(keeps_iterates))
        self._score = Score(0.0, 0.0)
        self._model, self._provider, self._correlation = model, provider, correlation
        self._follows_schedule, self._checks_slopes = follows_schedule, checks_slopes
        self._recursion, self._true_records = QuadratureRecursion(model.noise), list[StepRecord]()
        # Direction 0 is X's. The start's own noise comes next, and then one for each z.
        self._space = space
        self._cholesky, self._loadings = np.zeros((2, 32, 32))
        # The algorithm divides x̂₀ by its assumed θ, and the true recursion by the true θ.
        self._first_scale, self._first_slope = 1.0, 0.0
        self._is_eigenvector_hidden = False

    def get_true_records(self) -> list[StepRecord]:
        """Return the true parameters of each iterate."""
        return self._true_records.copy()

    def initialize_from_eigenvector(
        self,
        strength: float,
        prior: Prior | None = None,
        overlap: float = 0,
        is_hidden: bool = False,
    ) -> EstimateMoments:
        self._is_eigenvector_hidden = is_hidden
        return super().initialize_from_eigenvector(strength, prior, overlap)

    def start_schedule(
        self, prior: Prior, noise: Spectrum, assumed_snr: float | None
    ) -> ScheduleRunner | None:
        if not self._follows_schedule:
            return None
        append_step = partial(self._append_step, prior)
        return LimitScheduleRunner(self._provider, self._correlation, math.inf, append_step)

    def append_posterior(self, assumed_snr: float) -> None:
        limit = bayes(self._model.noise, self._model.snr, assumed_snr)
        self._score = Score(math.sqrt(limit.magnetization), math.sqrt(limit.replica_overlap))

    def _append_step(self, prior: Prior, step: ScheduleStep) -> None:
        if not step.jacobian[-1]:  # the eigenvector is already drawn and recorded
            record = StepRecord(step.mean, step.covariance, step.gram, step.jacobian, step.onsager)
            self.append_iterate(self._sample_iterate(record))
        self.compute_posterior_mean(step.weights, prior, step.gain)

    def _get_start(self) -> Block | None:
        if self._correlation is None:
            return None
        return self._build_vector([self._correlation, math.sqrt(1 - self._correlation**2)])

    def _get_eigenvector(self, strength: float) -> Block:
        overlap, theta = self._provider.get_overlap(), self._model.strength
        if overlap == 0:
            return self._build_vector([0.0, 1.0])
        self._first_scale, self._first_slope = strength / theta, 1 / strength
        jacobian, residual = np.array([1 / theta]), np.array([overlap / theta**2])
        onsager, covariance = self._recursion.append_row(jacobian, residual, is_residual=True)
        record = StepRecord(math.sqrt(overlap), covariance, jacobian**2, jacobian, onsager)
        vector = self._sample_iterate(record)
        self._loadings[0, 0] = self._cholesky[0, 0] / theta
        return vector

    def _negate_eigenvector(self, eigenvector: Block) -> Block:
        # The algorithm's x₀ and x̂₀ are then the negatives of those in the true recursion.
        self._first_scale, self._first_slope = -self._first_scale, -self._first_slope
        return super()._negate_eigenvector(eigenvector)

    def _compute_product(self, onsager_row: Floats) -> tuple[Block, Floats]:
        t = len(self._iterates)
        if len(self._true_records) < t:
            raise NoPredictionError(
                f"at snr={self._model.snr} there is no outlier, so state evolution cannot follow a "
                "spectral start; give init a correlation"
            )
        self._loadings = grow_matrix(self._loadings, t + 1)
        gram = self._gram_row.copy()
        gram[0] *= self._first_scale if t else 1
        self._loadings[t, :t] = loadings = self._coordinates[2 : t + 2]
        jacobian = self._compute_jacobian_row()
        errors = jacobian[:t] @ self._cholesky[:t, :t] - loadings
        if self._is_eigenvector_hidden and self._cholesky[0, 0]:
            # An update may use x̂₁ = v directly. Stein's identity gives the unreported slope.
            jacobian[0] -= errors[0] / self._cholesky[0, 0]
            errors[0] = 0
        self._check_slopes(errors)
        # Δ̄, as the Gram matrix of the residuals after regression on z, cannot become indefinite.
        residual = gram - self._loadings[: t + 1, :t] @ loadings
        true_onsager, covariance = self._recursion.append_row(jacobian, residual, is_residual=True)
        weights = true_onsager.copy()
        weights[0] *= self._first_scale
        weights[t + 1 - len(onsager_row) :] -= onsager_row
        self._record_memory_weights(weights)
        mean = self._model.strength * self._score.signal_product
        record = StepRecord(mean, covariance, gram, jacobian, true_onsager)
        return self._sample_iterate(record, weights), _NO_WEIGHTS

    def _sample_iterate(self, record: StepRecord, weights: Floats = _NO_WEIGHTS) -> Block:
        """Record an iterate's true parameters, and return μX + z plus the weighted estimates."""
        t = len(record.covariance) - 1
        self._true_records.append(record)
        self._cholesky = grow_matrix(self._cholesky, t + 1)
        extend_factor(self._cholesky, record.covariance)
        return self._build_vector([record.mean, 0.0, *self._cholesky[t, : t + 1]], weights)

    def _build_vector(self, coordinates: list[float], weights: Floats = _NO_WEIGHTS) -> Block:
        return Block(self._space.build_vector(np.array(coordinates), weights)[None])

    def _append_block(self, estimate: Block, slope: Any = 0.0) -> EstimateMoments:
        """Store an estimate in the sample space. Only the latest ones also remain as blocks."""
        vector, direction_count = CPU.transfer_to_host(estimate)[0], len(self._iterates) + 3
        self._coordinates, gram = self._space.append_estimate(vector, direction_count)
        self._release_previous_estimate()
        moments = Moments(self._length * np.array([[self._coordinates[0], *gram, 0.0]]))
        return super()._store_estimate(estimate, moments, slope, True)

    def _store_estimate(
        self, estimate: Block, moments: Moments, slope: Any, is_retained: bool
    ) -> EstimateMoments:
        return self._append_block(estimate, slope)

    def _compute_jacobian_row(self) -> Floats:
        row = super()._compute_jacobian_row()
        # x̂₀ is a multiple of x₀, so it also depends on z₀.
        indirect = self._first_slope * float(self._memory_weights[0, : len(row)] @ row)
        row[0] = math.copysign(1, self._first_scale) * row[0] + indirect
        return row

    def _check_slopes(self, errors: Floats) -> None:
        """By Stein's identity, E[z·x̂] = ΣΦᵀ holds if the slopes are the value's derivative."""
        tolerance = (0.03 + 10 / math.sqrt(self._length)) * math.sqrt(self._score.mean_square)
        is_checked = self._has_user_slopes and self._checks_slopes
        if is_checked and np.abs(errors).max(initial=0) > tolerance:
            raise NoPredictionError(
                f"at step {len(self._true_records)} the denoiser's slopes do not match the "
                "derivative of its value, or are too heavy-tailed to average. State evolution "
                "needs a Lipschitz denoiser with its true slopes at each entry, through earlier "
                "estimates too"
            )
