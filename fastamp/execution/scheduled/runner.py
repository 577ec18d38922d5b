"""Correct AMP's scheduled steps on an operator."""

from typing import NamedTuple

import numpy as np

from fastamp.algorithms import Status
from fastamp.algorithms.workspace import Trend
from fastamp.backends.block import Block, BlockList
from fastamp.execution.block_workspace import BlockWorkspace
from fastamp.execution.trace import Score
from fastamp.onsager.combination import Innovation
from fastamp.onsager.schedule import Plan, ScheduleStep
from fastamp.operators.base import Operator
from fastamp.priors import Prior
from fastamp.utils.arrays import grow_matrix
from fastamp.utils.memory import MemoryGuard
from fastamp.utils.types import Floats
from fastamp_kernels.formulas import classify_step, compute_channel_scale

from .model_check import MAX_Z_SCORE, ROUNDING, has_lost_signal
from .pinning import Pins

_ONE = np.ones(1)


class _Snapshot(NamedTuple):
    estimate: Block
    score: Score
    mmse: float


class _IterateExpansion:
    """The iterates in terms of the vectors f that were fed back: xₜ = aₜYfₜ + Σbₜᵢfᵢ, then pinned.

    So a combination of iterates is Yg + h, for two combinations g and h of the f. That takes one
    pass over one history of vectors, where stored iterates take a second history and pass.
    """

    def __init__(self, operator: Operator, pin_count: int) -> None:
        self._backend = operator.backend
        self._vectors = self._backend.allocate_block((2, operator.size), operator.block_dtype)
        self._product_weights: list[float] = []
        self._memory_weights, self._components = np.zeros((32, 32)), np.zeros((0, pin_count))

    def append_iterate(self, product_weight: float, row: Floats, components: Floats) -> None:
        """Add aₜ, the `row` of b, and the iterate's `components` along the outliers."""
        self._product_weights.append(product_weight)
        self._memory_weights = grow_matrix(self._memory_weights, len(row))
        self._memory_weights[len(row) - 1, : len(row)] = row
        self._components = np.vstack([self._components, components])

    def expand_combination(
        self, weights: Floats, feedback: BlockList
    ) -> tuple[Block, Block, Floats]:
        """Return g and h, which the next call overwrites, and the combination's components."""
        memory_weights = weights @ self._memory_weights[: len(weights), : len(weights)]
        rows = np.array([weights * self._product_weights, memory_weights])
        self._backend.combine_blocks(self._vectors, feedback, rows)
        source, memory = self._vectors.split_vectors()
        return source, memory, weights @ self._components


class OperatorScheduleRunner:
    """Adds iterates and estimates to a workspace, and holds the vectors that are fed back.

    `is_outlier_missing` says that the run lacks an outlier which its assumed model has.
    """

    def __init__(
        self,
        workspace: BlockWorkspace,
        operator: Operator,
        prior: Prior,
        plan: Plan,
        pins: Pins,
        is_outlier_missing: bool,
    ) -> None:
        self.plan, self._workspace, self._prior, self._pins = plan, workspace, prior, pins
        self._operator, self._backend, self._size = operator, operator.backend, operator.size
        self._is_outlier_missing = is_outlier_missing
        first = workspace.get_estimate_block()
        # The estimate of largest mean square since the schedule last rose.
        self._best = _Snapshot(first, Score(0.0, 0.0), 1.0)
        if plan.is_spectral:
            first = self._backend.divide_block(workspace.list_iterates()[0], plan.strength)
        self._feedback = BlockList([first])
        # Iterates that are not returned need not exist. Beside a stored matrix they are small, and
        # a lazily drawn rotation depends on the vectors that it multiplies.
        is_implicit = operator.is_compact and not workspace.keeps_outputs
        self._expansion = _IterateExpansion(operator, len(pins.vectors)) if is_implicit else None
        self._observation = first, 0.0
        self._step: ScheduleStep | None = None
        self._last_on_schedule: _Snapshot | None = None
        self._memory_guard = MemoryGuard("one more iteration", "take fewer, or use dtype=float32")

    def apply_step(self, step: ScheduleStep) -> Trend:
        """Add xₜ and η(k·r; g), where k gives k·r its scheduled norm."""
        workspace, previous_step, self._step = self._workspace, self._step, step
        self._memory_guard.reserve(2 * self._feedback[0].nbytes)
        self._observation = observation, mean_square = self._build_observation(step)
        scale = compute_channel_scale(step.gain, mean_square)
        terms = BlockList([observation])
        slope = workspace.append_output(terms, np.array([scale]), self._prior, step.gain)
        # The multiple of r gives the vector that is fed back the scheduled mean derivative.
        feedback = self._backend.allocate_block(observation.shape, observation.dtype)
        weights, estimate = np.array([step.mmse - scale * slope]), workspace.get_estimate_block()
        self._backend.combine_blocks(feedback, terms, weights, base=estimate)
        self._feedback.append(feedback)
        if step.innovation is Innovation.EXACT_SIGNAL:
            return Trend.LEVEL
        return self._classify_trend(step.mmse, previous_step.mmse if previous_step else 1.0)

    def repeat_step(self) -> None:
        self._workspace.repeat_step()

    def verify_status(self, status: Status) -> Status:
        """Return `status` if the run followed its schedule, or else the cause.

        A run that lost the signal reverts to its last estimate of the scheduled mean square.
        """
        workspace, prior, step = self._workspace, self._prior, self._step
        assert step
        if self._pins.ambiguous_overlap > self._size**-0.5:
            return Status.AMBIGUOUS
        if status is Status.EXACT_RECOVERY:
            is_valid = self._is_spanned_by_outliers()
        else:
            is_valid = prior.is_linear or not has_lost_signal(
                self._backend, prior, *self._observation, step.gain
            )
        if is_valid:
            is_unsupported = status is Status.CONVERGED and self._is_outlier_missing
            return Status.NO_OUTLIER if is_unsupported else status
        if snapshot := self._last_on_schedule:
            workspace.restore_estimate(snapshot.estimate, snapshot.score)
        return Status.UNSTABLE

    def _is_spanned_by_outliers(self) -> bool:
        """Under atoms alone, X = Σ⟨v, X⟩·v/N, and each coefficient is known to O(N^(−½))."""
        workspace, (vectors, signal_products, _) = self._workspace, self._pins
        moments = self._backend.compute_inner_products(workspace.get_estimate_block(), vectors)
        projection = moments.probe_products[0] / self._size @ signal_products
        tolerance = len(vectors) * MAX_Z_SCORE**2 / self._size + ROUNDING
        return bool(projection**2 > (1 - tolerance) * moments.squared_norm / self._size)

    def _build_observation(self, step: ScheduleStep) -> tuple[Block, float]:
        """Return r = Σcᵢxᵢ, and its mean square."""
        backend, workspace, feedback = self._backend, self._workspace, self._feedback
        is_eigenvector = bool(step.jacobian[-1])  # the first iterate of a spectral start
        components = self._pins.signal_products * step.responses
        if not self._expansion:
            if not is_eigenvector:
                iterate = self._build_iterate(feedback[-1], feedback, -step.onsager, components)[0]
                workspace.append_iterate(iterate)
            return workspace.combine_iterates(step.weights)
        if is_eigenvector:
            eigenvector = workspace.list_iterates()[0]
            moments = backend.compute_inner_products(eigenvector, self._pins.vectors)
            components = moments.probe_products[0] / self._size
            self._expansion.append_iterate(0, np.array([self.plan.strength]), components)
            return workspace.combine_iterates(step.weights)
        self._expansion.append_iterate(1, -step.onsager, components)
        if not step.weights[-1] and len(feedback) > 1:  # the weights have not changed
            return self._observation
        del self._observation  # the product reuses its memory
        source, memory, components = self._expansion.expand_combination(step.weights, feedback)
        return self._build_iterate(source, BlockList([memory]), _ONE, components)

    def _build_iterate(
        self, source: Block, terms: BlockList, weights: Floats, components: Floats
    ) -> tuple[Block, float]:
        """Return Y·`source` + `weights`·`terms`, pinned to `components`, and its mean square."""
        backend, eigenvectors = self._backend, self._pins.vectors
        iterate = self._operator.apply_block(source)
        moments = backend.combine_blocks(iterate, terms, weights, eigenvectors, iterate)
        if len(eigenvectors):
            corrections = components - moments.probe_products[0] / self._size
            moments = backend.combine_blocks(iterate, eigenvectors, corrections, base=iterate)
        return iterate, moments.squared_norm / self._size

    def _classify_trend(self, mmse: float, previous_mmse: float) -> Trend:
        if self._prior.is_linear:  # the scaling of r fixes the mean square
            return Trend.LEVEL
        workspace, best = self._workspace, self._best
        latest = _Snapshot(workspace.get_estimate_block(), workspace.get_score(), mmse)
        has_fallen, has_risen, is_best, is_on_schedule = classify_step(
            latest.score.mean_square,
            mmse,
            previous_mmse,
            best.score.mean_square,
            best.mmse,
            self._prior.get_fourth_moment(),
            self._size,
            self._operator.rounding,
        )
        if has_fallen:
            workspace.restore_estimate(best.estimate, best.score)
            return Trend.FALLING
        if is_best:
            self._best = latest
        if is_on_schedule:
            self._last_on_schedule = latest
        return Trend.RISING if has_risen else Trend.LEVEL
