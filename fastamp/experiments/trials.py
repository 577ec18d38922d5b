"""The tasks of a sweep: one sample's runs, or one model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from threading import Event

import numpy as np

from fastamp.algorithms import Algorithm, RunOptions
from fastamp.execution import Prediction
from fastamp.execution.batch.dispatch import BATCH_ENTRY_COUNT, can_batch, run_batch
from fastamp.execution.batch.run import TrialResult
from fastamp.execution.evolution.limit import NoPredictionError
from fastamp.execution.evolution.prediction import (
    DEFAULT_SAMPLES,
    check_prediction_limits,
    predict_run,
)
from fastamp.execution.running import estimate_run_memory
from fastamp.execution.trace import Trace
from fastamp.models import SpikedModel
from fastamp.models.limits import Sampler, estimate_sample_memory, get_sampler_name
from fastamp.models.rectangular import Model, get_aspect_ratio, get_rank
from fastamp.models.start import compute_chance_correlation
from fastamp.utils.types import Floats, Seed

from .grid import collapse_whitespace
from .simulation import SampleInit, SharedSample, check_simulation, describe_start

_MONTE_CARLO_BYTES = 32 * DEFAULT_SAMPLES * 50
# Fewer trials would not repay the loading of the batch kernels, and their first compilation.
_MIN_BATCHED_TRIALS = 32
# Many batches a cell let many workers share it, but each costs as much as several trials.
_BATCH_COUNT, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 16, 8, 64


@dataclass(frozen=True)
class Settings:
    """The settings that all cells of a sweep share."""

    trials: int
    init: SampleInit
    iterations: int
    tol: float
    sampler: Sampler
    dtype: str
    seed: int

    def __str__(self) -> str:
        values = vars(self) | {"sampler": get_sampler_name(self.sampler)}
        return " ".join(f"{name}={value}" for name, value in values.items())

    def adapt_to_prediction(self, n: int) -> Settings:
        """Return the settings that predict a run at size `n`; a random start gets a correlation."""
        return replace(self, init=compute_chance_correlation(n)) if self.init == "random" else self

    def check_trial(self, model: Model, algorithms: Sequence[Algorithm], n: int) -> None:
        """Reject invalid settings, and a trial that cannot fit in this machine's memory."""
        check_simulation(
            model, algorithms, n, self.init, self.iterations, self.tol, self.sampler, self.dtype
        )
        self.check_prediction(algorithms)

    def get_batch_size(self, model: Model, algorithms: Sequence[Algorithm], n: int) -> int | None:
        """Return the number of trials in a batch, or `None` if they run one at a time.

        It does not depend on the executor, since it can change the scores' last digits.
        """
        if self.trials < _MIN_BATCHED_TRIALS:
            return None
        if not can_batch(model, algorithms, n, self.sampler, self.dtype):
            return None
        size = max(-(-self.trials // _BATCH_COUNT), _MIN_BATCH_SIZE)
        return min(size, BATCH_ENTRY_COUNT // n, _MAX_BATCH_SIZE)

    def check_prediction(self, algorithms: Sequence[Algorithm]) -> None:
        """Reject limits that the predictions cannot reach."""
        for algorithm in algorithms:
            check_prediction_limits(algorithm, self.iterations, self.tol)

    def estimate_memory(self, model: Model, algorithms: Sequence[Algorithm], n: int) -> int:
        """Return the bytes that a trial or its predictions may take."""
        is_compact, dtype = self.sampler == "fast", np.dtype(self.dtype)
        counts = [
            estimate_run_memory(algorithm, self.iterations, self.tol, is_compact)
            for algorithm in algorithms
        ]
        shape = get_aspect_ratio(model), get_rank(model) or 1
        trial_bytes = max(
            estimate_sample_memory(n, self.sampler, dtype, *pair, *shape) for pair in counts
        )
        is_exact = all(algorithm.is_linear or algorithm.is_rectangular for algorithm in algorithms)
        return max(trial_bytes, 0 if is_exact else _MONTE_CARLO_BYTES)


@dataclass(frozen=True)
class Outcome:
    """A run or a prediction without its vectors; or else an `error`, or a `note` on its absence."""

    curves: dict[str, Floats] = field(default_factory=dict)
    status: str | None = None
    iterations: int = 0
    error: str | None = None
    note: str | None = None
    #: Those of the spikes of a rank-k model, in place of all other fields.
    spikes: tuple[Outcome, ...] = ()

    def get_spike(self, index: int | None) -> Outcome:
        """Return one spike's outcome. An error or a note applies to every spike."""
        return self.spikes[index] if self.spikes and index is not None else self

    @classmethod
    def from_trace(cls, trace: Trace) -> Outcome:
        """Keep the scores by iteration, with their standard errors if they have any."""
        if trace.spikes:
            return cls(spikes=tuple(map(cls.from_trace, trace.spikes)))
        errors = ["overlap_error", "mse_error"] if isinstance(trace, Prediction) else []
        columns = [] if trace.column_overlap is None else ["column_overlap"]
        curves = {name: getattr(trace, name) for name in ["overlap", "mse", *columns, *errors]}
        return cls(curves, str(trace.status), trace.iterations)

    @classmethod
    def from_batch(cls, result: TrialResult) -> Outcome:
        """Keep one trial of a batch."""
        overlap, mse, status, iterations = result
        return cls({"overlap": overlap, "mse": mse}, status.value, iterations)

    @classmethod
    def from_error(cls, error: BaseException) -> Outcome:
        """Keep an exception's type and message."""
        return cls(error=collapse_whitespace(f"{type(error).__name__}: {error}"))


def run_trial(
    model: Model,
    algorithms: Sequence[Algorithm],
    n: int,
    settings: Settings,
    rng: Seed,
    cancel_event: Event | None = None,
) -> list[Outcome]:
    """Draw one sample and score every algorithm on it. A failure affects no other."""
    settings.check_trial(model, algorithms, n)
    sample = model.sample(n, rng=rng, sampler=settings.sampler, dtype=settings.dtype)
    shared = SharedSample(sample, settings.init)

    def score_algorithm(algorithm: Algorithm) -> Outcome:
        try:
            result = shared.run_algorithm(
                algorithm, settings.iterations, settings.tol, cancel_event
            )
            return Outcome.from_trace(result)
        except Exception as error:
            return Outcome.from_error(error)

    return [score_algorithm(algorithm) for algorithm in algorithms]


def run_trials(
    model: Model,
    algorithms: Sequence[Algorithm],
    n: int,
    settings: Settings,
    seeds: Sequence[Seed],
    cancel_event: Event | None = None,
) -> list[list[Outcome]]:
    """Return `run_trial` for each of `seeds`, in compiled loops where those apply."""
    outcomes: list[dict[int, Outcome]] = [{} for _ in seeds]
    if settings.get_batch_size(model, algorithms, n):
        assert isinstance(model, SpikedModel)
        weight, correlation = describe_start(settings.init, n)
        options = RunOptions(settings.iterations, settings.tol, correlation, n)
        for index, results in enumerate(run_batch(model, algorithms, seeds, weight, options)):
            for row, result in zip(outcomes, results, strict=True):
                if result:
                    row[index] = Outcome.from_batch(result)
    for row, seed in zip(outcomes, seeds, strict=True):
        if missing := [index for index in range(len(algorithms)) if index not in row]:
            remaining = [algorithms[index] for index in missing]
            reruns = run_trial(model, remaining, n, settings, seed, cancel_event)
            row.update(zip(missing, reruns, strict=True))
    return [[row[index] for index in range(len(algorithms))] for row in outcomes]


def run_predictions(
    model: Model,
    algorithms: Sequence[Algorithm],
    settings: Settings,
    cancel_event: Event | None = None,
) -> list[Outcome]:
    """Predict every algorithm, or note why the theory does not cover it."""

    def predict_algorithm(algorithm: Algorithm) -> Outcome:
        try:
            prediction = predict_run(
                model,
                algorithm,
                settings.init,
                settings.iterations,
                settings.tol,
                settings.seed,
                cancel_event=cancel_event,
            )
        except NoPredictionError as error:
            return Outcome(note=collapse_whitespace(f"no prediction: {error}"))
        except Exception as error:
            return Outcome.from_error(error)
        return Outcome.from_trace(prediction)

    return [predict_algorithm(algorithm) for algorithm in algorithms]
