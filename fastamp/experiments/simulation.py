"""Sampling a model and running algorithms on the sample."""

from collections.abc import Sequence
from threading import Event
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from fastamp.algorithms import Algorithm
from fastamp.execution import Result
from fastamp.execution.loop import check_limits, check_sides, check_single_snr
from fastamp.execution.running import estimate_run_memory, start_run
from fastamp.execution.spikes.splitting import split_algorithm
from fastamp.models import Sample, Start
from fastamp.models.limits import Sampler, check_memory, check_sampling
from fastamp.models.multi_spike import MultiSpikeMatrix
from fastamp.models.rectangular import Model, check_model, get_aspect_ratio, get_rank
from fastamp.models.sampled_matrix import SampledMatrix
from fastamp.models.singular_basis import SampledTable
from fastamp.models.start import compute_chance_correlation
from fastamp.operators.conversion import convert_to_operator, convert_to_rectangular
from fastamp.utils.types import Seed
from fastamp.utils.validation import check_number

type SampleInit = Literal["spectral", "random"] | float


def simulate(
    model: Model,
    algorithm: Algorithm,
    n: int,
    *,
    init: SampleInit = "spectral",
    iterations: int = 50,
    tol: float = 1e-6,
    sampler: Sampler = "haar",
    dtype: DTypeLike = np.float64,
    keep_iterates: bool = False,
    rng: Seed = 0,
) -> Result:
    """Sample a model, and run an algorithm on the sample.

    Parameters
    ----------
    model : SpikedModel or RectangularModel
        The true model.
    algorithm : Algorithm
        For example `CorrectAMP(model.prior)`.
    n : int
        The matrix size N, or the row count of a rectangular model.
    init : {"spectral", "random"} or float, default "spectral"
        The top eigenvector, a start independent of the signal, or one with this correlation.
        For a rectangular model the last two start the rows.
    iterations : int, default 50
        The maximum number of denoisings.
    tol : float, default 1e-6
        The relative change at which the run has converged. Zero disables that test alone.
    sampler : {"haar", "fast", "dense"} or callable, default "haar"
        How the noise is drawn; see `SpikedModel.sample`.
    dtype : {float64, float32}, default float64
        The type of the matrix and the vectors.
    keep_iterates : bool, default False
        Whether to return every iterate and estimate.
    rng : int, Generator or None, default 0
        The seed of the sample.

    Returns
    -------
    Result
        The estimate, the status, and the scores and parameters by iteration.

    Examples
    --------
    >>> import fastamp as fa
    >>> print(fa.simulate(fa.SpikedModel(4.0), fa.OptimalSpectral(), 100_000).overlap.round(2))
    [0.75]
    """
    check_simulation(model, [algorithm], n, init, iterations, tol, sampler, dtype)
    sample = model.sample(n, rng=rng, sampler=sampler, dtype=dtype)
    start = _make_start(sample, init)
    arguments = sample.matrix, algorithm, start, iterations, tol, sample.signal, keep_iterates
    return start_run(*arguments, column_signal=sample.column_signal).collect_result()


class SharedSample:
    """One sample and one start, on which any number of algorithms can be scored.

    Each gets its own copy of the operator's state after the shared steps, so its scores do not
    depend on which others ran. Linear ones run in the noise's eigenbasis and skip the rotation, so
    only a result's scores and status are meaningful, not its vectors.
    """

    def __init__(self, sample: Sample, init: SampleInit) -> None:
        convert = convert_to_operator if sample.column_signal is None else convert_to_rectangular
        self._operator, self._sample = convert(sample.matrix), sample
        self._start = self._rotated_start = _make_start(sample, init)
        if isinstance(self._operator, SampledMatrix) and isinstance(self._start, Start):
            vector = self._operator.rotate_to_eigenbasis(self._start.vector)
            self._rotated_start = Start(vector, self._start.correlation)

    def run_algorithm(
        self, algorithm: Algorithm, iterations: int, tol: float, cancel_event: Event | None
    ) -> Result:
        """Score one algorithm."""
        operator, signal, start = self._operator, self._sample.signal, self._start
        if isinstance(operator, SampledMatrix) and algorithm.is_linear:
            operator, signal, start = operator.inner, operator.inner.signal, self._rotated_start
        elif isinstance(operator, SampledMatrix | SampledTable | MultiSpikeMatrix):
            operator = operator.fork()
        arguments = operator, algorithm, start, iterations, tol, signal
        return start_run(
            *arguments, cancel_event=cancel_event, column_signal=self._sample.column_signal
        ).collect_result()


def check_simulation(
    model: Model,
    algorithms: Sequence[Algorithm],
    n: int,
    init: Any,
    iterations: int,
    tol: float,
    sampler: Sampler,
    dtype: DTypeLike,
) -> None:
    """Reject invalid arguments, and runs that cannot fit in memory, before anything is sampled."""
    check_model(model)
    check_sample_init(init)
    aspect_ratio, rank = get_aspect_ratio(model), get_rank(model)
    n, dtype = check_sampling(n, sampler, dtype, aspect_ratio)
    for algorithm in algorithms:
        limits = check_limits(algorithm, iterations, tol)
        check_sides(algorithm, aspect_ratio is not None, "model")
        if rank:
            split_algorithm(algorithm, rank)
        else:
            check_single_snr(algorithm)
        counts = estimate_run_memory(algorithm, *limits, sampler == "fast")
        check_memory(n, sampler, dtype, *counts, aspect_ratio, rank or 1)


def check_sample_init(init: Any) -> SampleInit:
    """Return the name of a start, or its correlation as a float."""
    if not isinstance(init, str):
        return check_number("init, unless it is a name,", init, 0, 1)
    if init not in ("spectral", "random"):
        raise ValueError(f'init must be "spectral", "random" or a correlation, not {init!r}')
    return "spectral" if init == "spectral" else "random"


def describe_start(init: SampleInit, n: int) -> tuple[float | None, float | None]:
    """Return the signal's weight in a start, and its stated correlation; `None` if spectral."""
    if init == "random":
        return 0.0, compute_chance_correlation(n)
    return (None, None) if isinstance(init, str) else (init, init)


def _make_start(sample: Sample, init: SampleInit) -> Literal["spectral"] | Start:
    weight, correlation = describe_start(init, len(sample.signal))
    if weight is None or correlation is None:
        return "spectral"
    return Start(sample.start(weight).vector, correlation)
