"""One run of Gaussian AMP on a small stored matrix, in the loop of the batches."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastamp.algorithms import Algorithm, GaussianAMP, RunOptions, StepRecord
from fastamp.execution.results import Result, Step
from fastamp.operators.base import Operator
from fastamp.utils.types import Floats
from fastamp_kernels.gaussian_trials import run_gaussian_amp
from fastamp_kernels.rows import allocate_rows

from .gaussian import has_gaussian_kernel
from .run import MAX_STEP_ENTRY_COUNT, STATUSES, convert_to_mixture

# Beyond this N a product is shared between threads, and takes longer than a step's Python.
_MAX_SIZE = 600


class DenseRun(NamedTuple):
    """A finished run, with the two methods of `PendingRun`. `estimates` has a row for each step."""

    result: Result
    estimates: Floats

    def collect_result(self) -> Result:
        return self.result

    def generate_steps(self) -> Iterator[Step]:
        result, count = self.result, len(self.estimates)
        curves = (
            [None] * count if curve is None else curve.tolist()
            for curve in (result.overlap, result.mse)
        )
        for iteration, (row, *scores) in enumerate(zip(self.estimates, *curves, strict=True), 1):
            status = result.status if iteration == count else None
            yield Step(iteration, scores[0], scores[1], status, [row.copy])


def can_run_dense(operator: Operator, algorithm: Algorithm, iterations: int) -> bool:
    """Check whether `run_dense` takes this matrix and algorithm."""
    n, rows = operator.size, operator.get_entries()
    if not (n <= _MAX_SIZE and iterations * n <= MAX_STEP_ENTRY_COUNT):
        return False
    return type(rows) is np.ndarray and rows.dtype.kind == "f" and has_gaussian_kernel(algorithm)


def run_dense(
    operator: Operator,
    algorithm: Algorithm,
    start: Floats,
    signal: Floats | None,
    options: RunOptions,
) -> DenseRun | None:
    """Return the run from a correlated start, or `None` if it needs the general loop."""
    n, rows, iterations = operator.size, operator.get_entries(), options.iterations
    assert isinstance(algorithm, GaussianAMP)
    vectors = allocate_rows((iterations + 2,), n)
    scores, parameters = np.empty((2, iterations, 2))
    vectors[0, :n], vectors[1, :n] = start if signal is None else signal, start
    prior, estimates = convert_to_mixture(algorithm.prior), vectors[1:]
    settings = algorithm.snr_or_nan, options.correlation, options.tol
    count, code = run_gaussian_amp(
        rows, n, vectors[0], prior, *settings, estimates, scores, parameters
    )
    if code not in STATUSES:
        return None
    overlap, mse = (None, None) if signal is None else scores[:count].T.copy()
    records = _Records(estimates[:count, :n], parameters[:count])
    result = Result(overlap, mse, STATUSES[code], count, records, estimates[count, :n].copy())
    return DenseRun(result, estimates[1 : count + 1, :n])


class _Records(Sequence[StepRecord]):
    """The steps' records, which few callers read, built on request."""

    def __init__(self, estimates: Floats, parameters: Floats) -> None:
        self._estimates, self._parameters = estimates, parameters

    def __len__(self) -> int:
        return len(self._estimates)

    def __getitem__(self, index: Any) -> Any:
        t, estimates = range(len(self))[index], self._estimates
        gram = estimates[: t + 1] @ estimates[t] / estimates.shape[1]
        onsager = [self._parameters[t - 1, 1], 0.0] if t else [0.0]
        return StepRecord(self._parameters[t, 0], gram, gram, onsager, onsager)
