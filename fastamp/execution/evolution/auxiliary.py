"""The auxiliary AMP of the proof of Theorem 2, which runs on the noise alone and uses X."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastamp.algorithms import GaussianAMP, RunOptions, StepRecord
from fastamp.backends.block import Block, BlockList
from fastamp.execution.block_workspace import Retention
from fastamp.execution.loop import check_limits, check_sides, check_single_snr, run_iterations
from fastamp.execution.pending import Exporter, PendingRun, RunSide
from fastamp.execution.results import Result
from fastamp.execution.trace import Score, TraceBuilder
from fastamp.measurement.provider import LimitProvider
from fastamp.models import Sample, Start
from fastamp.onsager.recursion import QuadratureRecursion, check_capacity
from fastamp.operators.base import Operator
from fastamp.operators.conversion import convert_to_operator
from fastamp.utils.types import Floats, Seed
from fastamp.utils.validation import check_type, check_vector

from .chain import ChainRuleWorkspace
from .problem import Problem
from .samples import CoordinateSpace


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AuxiliaryResult(Result):
    """A `Result` whose `estimates` are the x̃ₜ, and whose `iterates` are the uₜ of (45).

    Attributes
    ----------
    noise_iterates : ndarray
        A row for each z̃ₜ.
    """

    noise_iterates: Floats


class _AuxiliaryWorkspace(ChainRuleWorkspace):
    """`limits` holds the true and the assumed record of each step in the state evolution."""

    def __init__(
        self,
        operator: Operator,
        sample: Sample,
        start: Start,
        limits: list[tuple[StepRecord, StepRecord]],
    ) -> None:
        backend, dtype = operator.backend, operator.block_dtype
        signal = check_vector("the sample's signal", sample.signal, operator.size)
        super().__init__(backend, backend.transfer_from_host(signal, dtype), Retention())
        self._operator, self._strength, self._limits = operator, sample.model.strength, limits
        self._start = backend.transfer_from_host(start.vector, dtype)
        self._recursion = QuadratureRecursion(sample.model.noise)
        self._noise_iterates: list[Block] = []

    def list_noise_iterates(self) -> list[Block]:
        return self._noise_iterates.copy()

    def _get_start(self) -> Block:
        return self._start

    def _compute_product(self, onsager_row: Floats) -> tuple[Block, Floats]:
        backend, probes, t = self._backend, self._probes, len(self._iterates)
        coefficients = self._recursion.append_row(self._compute_jacobian_row(), self._gram_row)[0]
        noise = self._operator.apply_block(probes[-1])
        spike_weight = self._strength * self._score.signal_product
        backend.combine_blocks(noise, probes, -np.append(spike_weight, coefficients), base=noise)
        self._noise_iterates.append(noise)
        true, assumed = self._limits[t]
        weights = true.onsager.copy()
        weights[t + 1 - len(assumed.onsager) :] -= assumed.onsager
        self._record_memory_weights(weights)
        iterate = backend.allocate_block(self._shape, self._dtype)
        backend.combine_blocks(iterate, BlockList([probes[0]]), np.array([true.mean]), base=noise)
        return iterate, weights


def auxiliary_amp(
    sample: Sample,
    algorithm: GaussianAMP,
    *,
    init: Start | float = 0.5,
    iterations: int = 10,
    rng: Seed = 0,
) -> AuxiliaryResult:
    """Run z̃ₜ = Zx̃ₜ − Σbₜᵢx̃ᵢ and x̃ₜ₊₁ = h(uₜ), with uₜ = z̃ₜ + ΣBₜᵢx̃ᵢ + μₜX − β̄ₜx̃ₜ₋₁ (33), (45).

    b is the correct Onsager term for this iteration on Z; B, μ and β̄ come from the state evolution
    of `algorithm`. The uₜ are within O(N^(−½)) of Gaussian AMP's iterates from the same start.

    Parameters
    ----------
    sample : Sample
        The matrix, its signal and its model.
    algorithm : GaussianAMP
        The algorithm that defines h.
    init : Start or float, default 0.5
        A start of mean square 1, or the correlation to pass to `sample.start`.
    iterations : int, default 10
        The number of denoisings.
    rng : int, Generator or None, default 0
        The seed of the state evolution's samples.

    Returns
    -------
    AuxiliaryResult
        A `Result` with all its iterates and estimates, and the z̃ₜ as `noise_iterates`.
    """
    check_type("sample", sample, Sample, "SpikedModel(4.0).sample(1000)")
    check_type("algorithm", algorithm, GaussianAMP, "GaussianAMP()")
    check_sides(algorithm, sample.column_signal is not None, "sample")
    if sample.signal.ndim > 1:
        raise ValueError(f"auxiliary_amp needs one spike, but snr is {sample.model.snr}")
    check_single_snr(algorithm)
    iterations = check_limits(algorithm, iterations, 0)[0]
    check_capacity(iterations, 0)
    model, start = sample.model, _validate_start(sample, init)
    # The Monte Carlo error of the parameters must stay below the finite-N error.
    count = max(2 * len(sample.signal), 200_000)
    problem, generator = Problem(model, algorithm, start.correlation), np.random.default_rng(rng)
    space = CoordinateSpace() if algorithm.is_linear else problem.draw_samples(count, generator)
    assumed, limit = problem.run_in_space(space, iterations)
    limits = list(zip(limit.get_true_records(), assumed.records, strict=False))

    operator = convert_to_operator(sample.matrix)
    workspace: Any = _AuxiliaryWorkspace(operator, sample, start, limits)
    options = RunOptions(len(assumed.scores), 0, start.correlation, operator.size)
    trace = TraceBuilder(Score(0.0, 0.0, workspace.get_score().signal_mean_square))
    provider = LimitProvider(model.noise, model.snr)
    scores = run_iterations(algorithm, workspace, provider, options, trace)
    exporter = Exporter(operator.backend, operator.size, operator.block_dtype)
    result = PendingRun(scores, trace, [RunSide(workspace, exporter)]).collect_result()
    noise_iterates = exporter.export_rows(workspace.list_noise_iterates())
    return AuxiliaryResult(**vars(result), noise_iterates=noise_iterates)


def _validate_start(sample: Sample, init: Start | float) -> Start:
    """Return the start, which must be one that the state evolution describes (7)."""
    if isinstance(init, str):
        raise ValueError(f"the auxiliary AMP needs a correlation or a Start as init, not {init!r}")
    start, n = init if isinstance(init, Start) else sample.start(init), len(sample.signal)
    mean_square = np.mean(check_vector("the start's vector", start.vector, n) ** 2, dtype=float)
    if abs(mean_square - 1) > 8 / math.sqrt(n):
        raise ValueError(
            f"the start's vector must have mean square 1, not {mean_square:.3g}; rescale it"
        )
    return start
