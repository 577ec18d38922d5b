"""The one loop that advances every run and every prediction."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from threading import Event
from typing import Protocol

from fastamp.algorithms import Algorithm, RunOptions, Status, StepRecord, Workspace
from fastamp.algorithms.records import PosteriorRecord
from fastamp.measurement.provider import SpectralProvider
from fastamp.onsager.recursion import check_capacity
from fastamp.utils.validation import check_count, check_number, check_type
from fastamp_kernels.formulas import MAX_MEAN_SQUARE, MIN_MEAN_SQUARE

from .trace import AnyScore, TraceBuilder


class ScoredWorkspace(Workspace, Protocol):
    """The operations that need the signal, which an algorithm must not use."""

    def get_score(self) -> AnyScore:
        """Return the score of the latest estimate."""

    def append_posterior(self, assumed_snr: float) -> None:
        """Add the mismatched Bayes estimate."""


def check_limits(algorithm: Algorithm, iterations: int, tol: float) -> tuple[int, float]:
    """Validate the arguments that runs and predictions share; return `iterations` and `tol`."""
    check_type("algorithm", algorithm, Algorithm, "CorrectAMP()")
    iterations, tol = check_count("iterations", iterations), check_number("tol", tol, 0)
    if algorithm.requires_onsager_memory:
        check_capacity(iterations, tol)
    return iterations, tol


def check_sides(algorithm: Algorithm, is_rectangular: bool, name: str) -> None:
    """Require an algorithm of the same kind as the model or the matrix that is called `name`."""
    if is_rectangular and not algorithm.is_rectangular:
        raise TypeError(
            f"{type(algorithm).__name__} needs a symmetric {name}, but this {name} is rectangular; "
            "use RectangularOAMP(row_prior, column_prior)"
        )
    if algorithm.is_rectangular and not is_rectangular:
        raise TypeError(
            f"{type(algorithm).__name__} needs a rectangular {name}, but this {name} is symmetric; "
            "use OAMP(prior), or a RectangularModel"
        )


def check_single_snr(algorithm: Algorithm) -> None:
    """Reject a sequence `assumed_snr` where there is one spike."""
    if isinstance(snr := vars(algorithm).get("assumed_snr"), tuple):
        raise TypeError(f"assumed_snr must be a number where there is one spike, not {snr}")


def run_iterations(
    algorithm: Algorithm,
    workspace: ScoredWorkspace,
    provider: SpectralProvider,
    options: RunOptions,
    trace: TraceBuilder,
    cancel_event: Event | None = None,
) -> Iterator[AnyScore]:
    """Write each valid step to `trace` and yield its score, and finally set `trace.status`.

    Ctrl-C reaches only the main thread, so another thread stops when `cancel_event` is set.
    """
    steps, status = algorithm.generate_steps(workspace, provider, options), None
    while status is None and len(trace.scores) < options.iterations:
        if cancel_event and cancel_event.is_set():
            raise CancelledError
        try:
            record = next(steps)
        except StopIteration as stop:
            status = stop.value or Status.CONVERGED
            break
        if isinstance(record, PosteriorRecord):
            workspace.append_posterior(record.assumed_snr)
        elif record.is_initialization:
            trace.records.append(record)
            continue
        score = workspace.get_score()
        if not score.mean_square < MAX_MEAN_SQUARE:
            status = Status.UNSTABLE
            break
        if isinstance(record, StepRecord):
            trace.records.append(record)
        status = record.status
        if status is None and score.mean_square < MIN_MEAN_SQUARE:
            status = Status.COLLAPSED
        trace.scores.append(score)
        yield score
    trace.status = status or Status.ITERATION_LIMIT
