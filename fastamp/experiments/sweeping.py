"""Compare simulation with theory over a grid of models, algorithms and sizes."""

# Lets `inspect.signature` read annotations that name the lazily imported pandas.
from __future__ import annotations

import math
import numbers
import os
import pickle
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import closing, nullcontext
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from fastamp.algorithms import Algorithm
from fastamp.models.limits import Sampler, compute_column_count
from fastamp.models.rectangular import Model, get_aspect_ratio, get_rank
from fastamp.utils.types import Seed
from fastamp.utils.validation import check_count, check_number

from .checkpoint import open_checkpoint
from .grid import AlgorithmSpecs, Cell, make_cells
from .progress import open_progress_bar
from .scheduling import Task, is_local, resolve_executor, run_tasks, serialize_object
from .simulation import SampleInit, check_sample_init
from .table import Row, make_table, summarize_outcomes, tabulate_trials
from .trials import Outcome, Settings, run_predictions, run_trials

if TYPE_CHECKING:
    from pandas import DataFrame

# The prediction's task index, which sorts before those of the trials.
_PREDICTION_INDEX = -1
# A sampler function's memory use is unknown, so assume four float64 arrays: Z, Y and temporaries.
_USER_NOISE_ENTRY_BYTES = 4 * 8


def sweep(
    models: Model | Iterable[Model],
    algorithms: AlgorithmSpecs,
    sizes: float | Iterable[float],
    *,
    trials: int,
    executor: Any = None,
    output: str | os.PathLike[str] | None = None,
    init: SampleInit = "spectral",
    iterations: int = 50,
    tol: float = 1e-6,
    sampler: Sampler = "haar",
    dtype: DTypeLike = np.float64,
    rng: Seed = 0,
    per_iteration: bool = False,
    per_trial: bool = False,
    progress: bool = True,
) -> DataFrame:
    """Simulate and predict every algorithm on every model at every size.

    A cell is one model, algorithm and size. Cells with the same model and size use the same
    samples. A cell that raises an exception gets the status "failed", and the sweep continues.

    Parameters
    ----------
    models : SpikedModel, RectangularModel or iterable of them
        The models to sample. Duplicates are dropped.
    algorithms : Algorithm, callable, iterable or dict
        One algorithm, an iterable of them, or a dict from label to algorithm. Each may instead be
        a function that takes the model and returns the algorithm.
    sizes : int or iterable of int
        Matrix sizes N, or row counts of rectangular models. An integral float such as 1e6 is
        accepted. Duplicates are dropped.
    trials : int
        Number of samples per model and size.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the trials, and is not shut down. The default is a pool of `thread_count()` threads.
    output : str or path-like, optional
        CSV file to which completed cells are appended. If it exists, only missing and failed
        cells are computed.
    init : {"spectral", "random"} or float, default "spectral"
        The start: the top eigenvector, a random vector, or a vector with this correlation with
        the signal.
    iterations : int, default 50
        Maximum number of iterations per run.
    tol : float, default 1e-6
        Convergence tolerance. 0 disables the convergence test.
    sampler : {"haar", "fast", "dense"} or callable, default "haar"
        Sampling method, or a function `sampler(n, rng)` that returns the noise matrix, as in
        `SpikedModel.sample`. The predictions use each model's `noise` in either case.
    dtype : {numpy.float64, numpy.float32}, default numpy.float64
        Floating-point type of the samples.
    rng : int, numpy.random.Generator or None, default 0
        Root seed. A `Generator` or `None` yields a new seed per call, which prevents resuming.
    per_iteration : bool, default False
        Return one row per cell and iteration, numbered from 1 in the column `iteration`.
    per_trial : bool, default False
        Return and save one row per cell and trial, numbered from 0 in the column `trial`. It has
        that trial's scores and status, and no `trials` or standard errors of simulated scores.
    progress : bool, default True
        Show a progress bar if standard error is a terminal.

    Returns
    -------
    pandas.DataFrame
        One row per cell, in argument order, with these columns:

        - `noise`, `prior`, `snr`, `algorithm`, `assumed_snr`, `n`: the cell.
        - `trials`, `iterations`: the number of samples, and the mean iteration count.
        - `overlap`, `mse`: means over the trials.
        - `theory_overlap`, `theory_mse`: the predictions of `state_evolution`.
        - Each of these four scores with the suffix `_error`: its standard error.
        - `status`, `theory_status`: why the runs and the prediction terminated.
        - `note`: why there is no prediction, if the theory does not cover the cell.
        - `error`: the exception of a failed cell.

        With a rectangular model, `prior` and `overlap` describe the rows. The table then also has
        `aspect_ratio`, `column_prior`, `column_overlap`, `column_overlap_error` and
        `theory_column_overlap`.

        A rank-k model has a row for each spike, with that spike's `snr`. The table then also has
        `snrs`, all of the model's as text, and `spike`, the index from 0.

    Raises
    ------
    TypeError
        If an argument has the wrong type, or a cell cannot be pickled for a process pool.
    ValueError
        If an argument is empty or out of range; or if `output` is not a valid sweep file, has
        other settings or a different cell under the same labels, or lacks the trials that
        `per_trial` needs.
    MemoryError
        If a local trial would exceed the available memory.
    OSError
        If `output` cannot be written. `BlockingIOError` means that another sweep has locked it.

    Examples
    --------
    >>> import fastamp as fa
    >>> models = [fa.SpikedModel(snr) for snr in (2.0, 4.0)]
    >>> table = fa.sweep(models, {"pca": fa.OptimalSpectral()}, 1000, trials=3)
    >>> table["theory_overlap"].round(2).tolist()
    [0.5, 0.75]
    """
    return make_table(
        run_sweep(
            make_cells(models, algorithms, sizes),
            make_settings(trials, init, iterations, tol, sampler, dtype, rng),
            resolve_executor(executor),
            None if output is None else Path(output),
            progress,
            per_trial,
        ),
        per_iteration,
        per_trial,
    )


def make_settings(
    trials: int, init: Any, iterations: int, tol: float, sampler: Any, dtype: DTypeLike, rng: Seed
) -> Settings:
    """Validate and normalize the settings, so that equal values serialize identically."""
    seed = rng if isinstance(rng, numbers.Integral) else np.random.default_rng(rng).integers(2**63)
    check_count("the seed", seed, 0)
    return Settings(
        check_count("trials", trials),
        check_sample_init(init),
        check_count("iterations", iterations),
        check_number("tol", tol, 0),
        sampler,
        np.dtype(dtype).name,
        int(seed),
    )


def run_sweep(
    cells: Sequence[Cell],
    settings: Settings,
    executor: Executor | None,
    output: Path | None,
    progress: bool,
    per_trial: bool,
) -> list[Row]:
    """Return one row per cell. Rows missing from `output` are computed and appended to it."""
    for cell in cells:
        # A remote worker checks its own memory.
        min_size = min(
            math.ceil(get_aspect_ratio(cell.model) or 1) + (get_rank(cell.model) or 0), cell.n
        )
        settings.check_trial(
            cell.model, [cell.algorithm], cell.n if is_local(executor) else min_size
        )
        if isinstance(executor, ProcessPoolExecutor):
            _check_serializable(cell.algorithm, cell.model)
    if isinstance(executor, ProcessPoolExecutor):
        _check_serializable(settings.sampler)
    context = open_checkpoint(output, settings, cells, per_trial) if output else nullcontext()
    with context as checkpoint:
        per_trial = checkpoint.per_trial if checkpoint else per_trial
        rows = dict(checkpoint.completed_rows) if checkpoint else {}
        pending = [cell for cell in cells if cell not in rows]
        with closing(_compute_rows(pending, settings, executor, progress, per_trial)) as batches:
            for batch in batches:
                if checkpoint:
                    checkpoint.append_rows(batch)
                rows.update(batch)
    return [{**rows[cell], **cell.key_columns} for cell in cells]


def _compute_rows(
    cells: Sequence[Cell],
    settings: Settings,
    executor: Executor | None,
    progress: bool,
    per_trial: bool,
) -> Generator[dict[Cell, Row]]:
    """Yield the rows of each model and size when its last task completes."""
    groups: dict[Hashable, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[cell.sample_key].append(cell)
    # With an executor, the caller limits how many calls of a sampler function run concurrently.
    entry_bytes = _USER_NOISE_ENTRY_BYTES if callable(settings.sampler) and not executor else 0
    tasks = (
        task for group in groups.values() for task in _generate_tasks(group, settings, entry_bytes)
    )
    # Dense sampling calls BLAS, which already uses every core.
    results = run_tasks(tasks, executor, sequential=settings.sampler == "dense")
    outcomes: dict[Hashable, dict[int, dict[str, Outcome]]] = defaultdict(dict)
    tasks_per_group = settings.trials + 1
    with (
        closing(results),
        open_progress_bar(len(groups) * tasks_per_group, progress) as advance_progress,
    ):
        for (sample_key, trials), result in results:
            labels = _index_algorithms(group := groups[sample_key])
            if isinstance(result, BaseException):
                result = [[Outcome.from_error(result)] * len(labels)] * len(trials)
            for trial, values in zip(trials, result, strict=True):
                outcomes[sample_key][trial] = dict(zip(labels, values, strict=True))
            if len(outcomes[sample_key]) == tasks_per_group:
                yield _summarize_group(group, outcomes.pop(sample_key), per_trial)
            advance_progress(len(trials))


def _index_algorithms(group: list[Cell]) -> dict[str, Algorithm]:
    """Return the algorithms by label. The cells of a rank-k model's spikes share one run."""
    return {cell.key_columns["algorithm"]: cell.algorithm for cell in group}


def _generate_tasks(group: list[Cell], settings: Settings, entry_bytes: int) -> Iterator[Task]:
    """Yield the prediction and the trials, which reserve `entry_bytes` more per matrix entry."""
    model, n, sample_key = group[0].model, group[0].n, group[0].sample_key
    algorithms = list(_index_algorithms(group).values())
    function = partial(_list_predictions, model, algorithms, settings.adapt_to_prediction(n))
    yield Task(
        (sample_key, [_PREDICTION_INDEX]), function, settings.estimate_memory(model, algorithms, 1)
    )
    entry_count = n * compute_column_count(n, get_aspect_ratio(model) or 1)
    trial_bytes = settings.estimate_memory(model, algorithms, n) + entry_bytes * entry_count
    batch_size = settings.get_batch_size(model, algorithms, n) or 1
    for trials in batched(range(settings.trials), batch_size, strict=False):
        keys = [(trial, group[0].seed_key) for trial in trials]
        seeds = [np.random.SeedSequence(settings.seed, spawn_key=key) for key in keys]
        function = partial(run_trials, model, algorithms, n, settings, seeds)
        yield Task((sample_key, trials), function, trial_bytes)


def _list_predictions(*arguments: Any, **options: Any) -> list[list[Outcome]]:
    """Return the predictions in the form of a batch of one trial."""
    return [run_predictions(*arguments, **options)]


def _summarize_group(
    group: list[Cell], outcomes: dict[int, dict[str, Outcome]], per_trial: bool
) -> dict[Cell, Row]:
    def list_outcomes(cell: Cell) -> list[Outcome]:
        label, spike = cell.key_columns["algorithm"], cell.key_columns.get("spike")
        return [outcomes[trial][label].get_spike(spike) for trial in sorted(outcomes)]

    return {
        cell: summarize_outcomes(cell.key_columns, runs, theory)
        | ({"trial_rows": tabulate_trials(cell.key_columns, runs, theory)} if per_trial else {})
        for cell, (theory, *runs) in zip(group, map(list_outcomes, group), strict=True)
    }


def _check_serializable(*values: object) -> None:
    try:
        serialize_object(values)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(
            f"{' or '.join(map(str, values))} cannot be sent to a process pool ({error}); define "
            "its functions and classes in a module, or use the default executor"
        ) from None
