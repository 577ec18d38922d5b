"""Running an algorithm on a matrix."""

import math
from collections.abc import Iterator, Sequence
from threading import Event
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastamp.algorithms import Algorithm, GaussianAMP, RunOptions
from fastamp.measurement.lanczos import derive_generator
from fastamp.measurement.lanczos_provider import select_provider
from fastamp.measurement.singular_provider import select_singular_provider
from fastamp.models import Start
from fastamp.models.eigenbasis import EigenbasisMatrix
from fastamp.models.limits import scale_counts_by_rank
from fastamp.models.multi_spike import MultiSpikeMatrix
from fastamp.models.sampled_matrix import RotatedProvider, SampledMatrix
from fastamp.models.singular_basis import SampledTable
from fastamp.models.start import compute_chance_correlation
from fastamp.operators.base import Operator
from fastamp.operators.conversion import convert_to_operator, convert_to_rectangular
from fastamp.operators.dense import SymmetricOperator
from fastamp.operators.rectangular import RectangularOperator
from fastamp.utils.memory import require_memory
from fastamp.utils.types import Floats, Seed
from fastamp.utils.validation import check_columns, check_vector

from .batch.dense import DenseRun, can_run_dense, run_dense
from .block_workspace import Retention
from .loop import check_limits, check_sides, check_single_snr, run_iterations
from .operator_workspace import OperatorWorkspace
from .pending import Exporter, PendingRun, RunSide
from .rectangular_workspace import SideInputs, TableWorkspace
from .results import Result, Step
from .spikes.lockstep import PendingSpikes
from .spikes.matching import match_signals
from .spikes.splitting import split_algorithm, split_problem
from .trace import TraceBuilder

type Init = Literal["spectral", "random"] | Start
type AnyOperator = Operator | RectangularOperator

# A run with a tolerance may stop long before its limit. Beyond this, memory is checked as it grows.
_EXPECTED_ITERATIONS = 50
_START_STREAM = 2


def run(
    matrix: Any,
    algorithm: Algorithm,
    *,
    init: Init = "spectral",
    iterations: int = 50,
    tol: float = 1e-6,
    signal: ArrayLike | None = None,
    column_signal: ArrayLike | None = None,
    keep_iterates: bool = False,
    rng: Seed = 0,
) -> Result:
    """Run an algorithm on a matrix.

    It estimates k spikes if the start or else `signal` is N × k; without either, if `assumed_snr`
    has k entries or `matrix` is the operator of a rank-k sample.

    Parameters
    ----------
    matrix : array_like, sparse matrix or LinearOperator
        A real symmetric matrix. An array or a memory map is used in place. `RectangularOAMP` takes
        any real M × N matrix, and does not centre it.
    algorithm : Algorithm
        For example `CorrectAMP(prior)`.
    init : {"spectral", "random"} or Start, default "spectral"
        The first estimate: the top eigenvector, a vector independent of the signal, or your own.
        For a rectangular matrix the last two start the rows.
    iterations : int, default 50
        The maximum number of denoisings.
    tol : float, default 1e-6
        The relative change at which the run has converged. Zero disables that test alone.
    signal : array_like, optional
        The true signal, with an entry for each row. Its values are used only for the scores, and
        to order the spikes of a rank-k matrix.
    column_signal : array_like, optional
        The same for the columns of a rectangular matrix.
    keep_iterates : bool, default False
        Whether to return every iterate and estimate.
    rng : int, Generator or None, default 0
        The seed of a random start, and of the Lanczos probes that measure the matrix.

    Returns
    -------
    Result
        The estimate, the status, and the scores and parameters by iteration.

    Examples
    --------
    >>> import fastamp as fa
    >>> sample = fa.SpikedModel(9.0, prior=fa.priors.Rademacher()).sample(2000, rng=0)
    >>> result = fa.run(sample.matrix, fa.CorrectAMP(sample.model.prior), signal=sample.signal)
    >>> bool(result.overlap[-1] > 0.95)
    True
    """
    arguments = matrix, algorithm, init, iterations, tol, signal, keep_iterates, rng
    return _select_run(*arguments, column_signal).collect_result()


def iterate(
    matrix: Any,
    algorithm: Algorithm,
    *,
    init: Init = "spectral",
    iterations: int = 50,
    tol: float = 1e-6,
    signal: ArrayLike | None = None,
    column_signal: ArrayLike | None = None,
    rng: Seed = 0,
) -> Iterator[Step]:
    """Take the same run as `run`, one denoising at a time.

    It computes one step ahead, since only the next step can show that this one was the last.
    Gaussian AMP on a small array is computed in advance, in one kernel call.

    Parameters
    ----------
    matrix : array_like, sparse matrix or LinearOperator
        A real symmetric matrix, or any real M × N matrix for `RectangularOAMP`.
    algorithm : Algorithm
        For example `CorrectAMP(prior)`.
    init : {"spectral", "random"} or Start, default "spectral"
        The first estimate.
    iterations : int, default 50
        The maximum number of denoisings.
    tol : float, default 1e-6
        The relative change at which the run has converged. Zero disables that test alone.
    signal : array_like, optional
        The true signal, with an entry for each row. Its values are used only for the scores, and
        to order the spikes of a rank-k matrix.
    column_signal : array_like, optional
        The same for the columns of a rectangular matrix.
    rng : int, Generator or None, default 0
        The seed of a random start, and of the Lanczos probes.

    Returns
    -------
    iterator of Step
        Each estimate with its scores. The last has the status.
    """
    arguments = matrix, algorithm, init, iterations, tol, signal, False, rng
    return _select_run(*arguments, column_signal).generate_steps()


def _select_run(
    matrix: Any,
    algorithm: Algorithm,
    init: Init,
    iterations: int,
    tol: float,
    signal: ArrayLike | None,
    keep_iterates: bool,
    rng: Seed,
    column_signal: ArrayLike | None,
) -> DenseRun | PendingRun | PendingSpikes:
    """Take the compiled loop where it applies, and otherwise set up the general one."""
    is_plain = column_signal is None and not keep_iterates and type(algorithm) is GaussianAMP
    if is_plain and isinstance(init, Start) and isinstance(matrix, np.ndarray | SymmetricOperator):
        matrix = convert_to_operator(matrix)
        if dense_run := _run_compiled(matrix, algorithm, init, iterations, tol, signal):
            return dense_run
    arguments = matrix, algorithm, init, iterations, tol, signal, keep_iterates, rng
    return start_run(*arguments, column_signal=column_signal)


def start_run(
    matrix: Any,
    algorithm: Algorithm,
    init: Init,
    iterations: int,
    tol: float,
    signal: ArrayLike | None,
    keep_iterates: bool = False,
    rng: Seed = 0,
    cancel_event: Event | None = None,
    column_signal: ArrayLike | None = None,
) -> PendingRun | PendingSpikes:
    """Validate the arguments of `run`, and set it up without taking a step."""
    iterations, tol = check_limits(algorithm, iterations, tol)
    if not (isinstance(init, Start) or (isinstance(init, str) and init in ("spectral", "random"))):
        raise TypeError(
            f'init must be "spectral", "random" or Start(vector, correlation), not {init!r}'
        )
    if isinstance(matrix, Operator | RectangularOperator):
        check_sides(algorithm, isinstance(matrix, RectangularOperator), "matrix")
    if algorithm.is_rectangular:
        check_single_snr(algorithm)
        options, signals = RunOptions(iterations, tol, None), (signal, column_signal)
        return _start_rectangular_run(
            matrix, algorithm, init, options, signals, keep_iterates, rng, cancel_event
        )
    if column_signal is not None:
        raise TypeError(f"column_signal is for a rectangular matrix's algorithm, not {algorithm}")
    operator, settings = convert_to_operator(matrix), (iterations, tol, keep_iterates, rng)
    rank = _infer_rank(operator, algorithm, init, signal)
    if rank is None:
        check_single_snr(algorithm)
        return _start_symmetric_run(operator, algorithm, init, signal, *settings, cancel_event)
    algorithms = split_algorithm(algorithm, rank)
    _check_run_memory(operator, algorithm, iterations, tol, keep_iterates, rank)
    columns = None if signal is None else _convert_columns("signal", signal, operator, rank)
    start = _convert_spike_starts(init, algorithm, operator, rng, rank)
    problems, top_vectors = split_problem(operator, algorithms, start, iterations, rng)
    if columns is not None:
        problems = match_signals(problems, top_vectors, columns)
    return PendingSpikes(
        [
            _start_symmetric_run(spike, item, start or "spectral", column, *settings, cancel_event)
            for spike, item, start, column in problems
        ]
    )


def _run_compiled(
    operator: Operator,
    algorithm: Algorithm,
    start: Start,
    iterations: int,
    tol: float,
    signal: ArrayLike | None,
) -> DenseRun | None:
    """Return a rank-one run that took one kernel call, or `None` if it needs the general loop."""
    options = RunOptions(*check_limits(algorithm, iterations, tol), start.correlation)
    if not can_run_dense(operator, algorithm, options.iterations):
        return None
    if _infer_rank(operator, algorithm, start, signal) is not None:
        return None
    check_single_snr(algorithm)
    signal = None if signal is None else _convert_signal(signal, operator)
    vector = _convert_vector("the start's vector", start.vector, operator)
    return run_dense(operator, algorithm, vector, signal, options)


def _start_symmetric_run(
    operator: Operator,
    algorithm: Algorithm,
    init: Init,
    signal: ArrayLike | None,
    iterations: int,
    tol: float,
    keep_iterates: bool,
    rng: Seed,
    cancel_event: Event | None,
) -> PendingRun:
    signal = None if signal is None else _convert_signal(signal, operator)
    start, correlation = _convert_start(init, algorithm, operator, rng)
    _check_run_memory(operator, algorithm, iterations, tol, keep_iterates)

    keeps_history = keep_iterates or algorithm.requires_history
    # Beside a stored matrix the estimates are small, and they complete Δ.
    retention = Retention(keeps_history, keeps_history or not operator.is_compact, keep_iterates)
    exporter = Exporter(operator.backend, operator.size, operator.block_dtype)
    if isinstance(operator, RotatedProvider) and algorithm.is_linear:
        # A linear update commutes with the rotation, which is then needed only at the two ends.
        signal, start = (
            None if vector is None else operator.rotate_to_eigenbasis(vector)
            for vector in (signal, start)
        )
        operator, exporter = operator.inner, exporter._replace(rotation=operator.rotation)
    pinned_steps = iterations if algorithm.requires_all_outliers else 0
    provider = select_provider(operator, rng, algorithm.requires_bulk, pinned_steps)
    workspace = OperatorWorkspace(operator, provider, retention, signal, start, correlation)
    options = RunOptions(iterations, tol, correlation, operator.size, operator.rounding)
    trace = TraceBuilder(workspace.get_score())
    scores = run_iterations(algorithm, workspace, provider, options, trace, cancel_event)
    return PendingRun(
        scores, trace, [RunSide(workspace, exporter, signal is not None)], keep_iterates
    )


def _start_rectangular_run(
    matrix: Any,
    algorithm: Algorithm,
    init: Init,
    options: RunOptions,
    signals: Sequence[ArrayLike | None],
    keep_iterates: bool,
    rng: Seed,
    cancel_event: Event | None,
) -> PendingRun:
    operator = convert_to_rectangular(matrix)
    start, correlation = _convert_start(init, algorithm, operator, rng)
    _check_run_memory(operator, algorithm, options.iterations, options.tol, keep_iterates)
    inputs, exporters = [], []
    for side, (signal, prior) in enumerate(zip(signals, algorithm.priors, strict=True)):
        signal = None if signal is None else _convert_signal(signal, operator, side)
        rotation = operator.rotations[side] if isinstance(operator, SampledTable) else None
        inputs.append(SideInputs(signal, None if side else start, rotation))
        exporters.append(Exporter(operator.backend, operator.shape[side], operator.block_dtype))
        if isinstance(operator, SampledTable) and prior.is_linear:
            # As for a symmetric matrix, a linear side stays in the noise's basis.
            signal, vector = (operator.rotate_to_inner(v, side) for v in inputs[side][:2])
            inputs[side] = SideInputs(signal, vector, None)
            exporters[side] = exporters[side]._replace(rotation=rotation)
    operator = operator.inner if isinstance(operator, SampledTable) else operator
    provider = select_singular_provider(operator)
    retention = Retention(keep_iterates, keep_iterates, keep_iterates)
    workspace: Any = TableWorkspace(operator, provider, retention, inputs, correlation)
    options = options._replace(
        correlation=correlation, size=min(operator.shape), rounding=operator.rounding
    )
    trace = TraceBuilder(workspace.get_score())
    scores = run_iterations(algorithm, workspace, provider, options, trace, cancel_event)
    sides = [
        RunSide(workspace.get_side(side), exporters[side], signals[side] is not None)
        for side in (0, 1)
    ]
    return PendingRun(scores, trace, sides, keep_iterates)


def estimate_run_memory(
    algorithm: Algorithm, iterations: int, tol: float, is_compact: bool
) -> tuple[int, int]:
    """Return the number of vectors that a run holds, and of its products with a rotation."""
    step_count = min(iterations, _EXPECTED_ITERATIONS) if tol else iterations
    step_count = 1 if algorithm.is_one_shot else step_count
    if is_compact and vars(algorithm).get("stabilize"):  # a schedule stores no iterates
        vector_count = step_count + 7
    elif algorithm.requires_history:
        vector_count = 2 * step_count + 4
    else:
        vector_count = 9 if is_compact else step_count + 8
    return vector_count, 1 if algorithm.is_linear else step_count + 1


def _check_run_memory(
    operator: AnyOperator,
    algorithm: Algorithm,
    iterations: int,
    tol: float,
    keep_iterates: bool,
    rank: int | None = None,
) -> None:
    # For each side, the number of vectors that a product adds to the operator's storage.
    if isinstance(operator, Operator):
        is_compact, growths = operator.is_compact, [operator.vectors_per_product]
    elif isinstance(operator, SampledTable):
        is_compact, growths = True, [2 * item.vectors_per_product for item in operator.rotations]
    else:
        is_compact, growths = True, [0, 0]
    count, product_count = estimate_run_memory(algorithm, iterations, tol, is_compact)
    count = max(count, 4 * keep_iterates * iterations)
    if rank:
        count, product_count = scale_counts_by_rank(count, product_count, rank)
    entry_count = sum(
        length * (count + min(growth * product_count, 2 * length))
        for length, growth in zip(operator.shape, growths, strict=False)
    )
    hint = 'take fewer iterations, or sample with sampler="fast", dtype=float32 or a smaller N'
    require_memory(entry_count * operator.block_dtype.itemsize, "this run", hint)


def _convert_vector(name: str, values: ArrayLike, operator: AnyOperator, side: int = 0) -> Floats:
    vector = np.asarray(check_vector(name, values, operator.shape[side]), operator.block_dtype)
    if not vector.any():
        raise ValueError(f"{name} is all zeros")
    return vector


def _infer_rank(
    operator: Operator, algorithm: Algorithm, init: Init, signal: ArrayLike | None
) -> int | None:
    """Return the number of spikes to estimate, or `None` for a rank-one run with plain vectors."""
    for name, values in ("the start's vector", getattr(init, "vector", None)), ("signal", signal):
        if values is not None:
            return check_columns(name, values).shape[1] if np.ndim(values) == 2 else None
    if isinstance(snrs := vars(algorithm).get("assumed_snr"), tuple):
        return len(snrs)
    return operator.secular.rank if isinstance(operator, MultiSpikeMatrix) else None


def _convert_columns(name: str, values: ArrayLike, operator: Operator, rank: int) -> Floats:
    array, shape = np.asarray(values), (operator.size, rank)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape} for {rank} spikes, not {array.shape}")
    return np.transpose(
        [_convert_vector(f"column {j} of {name}", array[:, j], operator) for j in range(rank)]
    )


def _convert_spike_starts(
    init: Init, algorithm: Algorithm, operator: Operator, rng: Seed, rank: int
) -> Start | None:
    if init == "random":
        init = _sample_random_start(operator, rng, (rank,))
    if not isinstance(init, Start) or algorithm.is_one_shot:
        return None
    vectors = _convert_columns("the start's vector", init.vector, operator, rank)
    return Start(vectors, init.correlation)


def _sample_random_start(operator: AnyOperator, rng: Seed, columns: tuple[int, ...] = ()) -> Start:
    """`columns` is () for a vector, and (k,) for k spikes."""
    generator, backend = derive_generator(rng, _START_STREAM), operator.backend
    length = operator.shape[0]
    block = backend.sample_normal((math.prod(columns), length), operator.block_dtype, generator)
    vectors = backend.transfer_to_host(block).T.reshape(length, *columns)
    return Start(vectors, compute_chance_correlation(length))


def _convert_signal(values: ArrayLike, operator: AnyOperator, side: int = 0) -> Floats:
    """Validate `signal`. A sample's own is recognized, since its rotation is already known."""
    own = operator.signal if isinstance(operator, SampledMatrix | EigenbasisMatrix) else None
    own = operator.signals[side] if isinstance(operator, SampledTable) else own
    if own is not None and values is own:
        return own
    vector = _convert_vector(("signal", "column_signal")[side], values, operator, side)
    return own if own is not None and np.array_equal(vector, own) else vector


def _convert_start(
    init: Init, algorithm: Algorithm, operator: AnyOperator, rng: Seed
) -> tuple[Floats | None, float | None]:
    """Return the start's vector and correlation, which are `None` for a spectral start."""
    if init == "random":
        init = _sample_random_start(operator, rng)
    if not isinstance(init, Start) or algorithm.is_one_shot:
        return None, None
    return _convert_vector("the start's vector", init.vector, operator), init.correlation
