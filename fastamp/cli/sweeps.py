"""Run the estimators over a grid: `fastamp sweep` and `fastamp figure`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Option

from fastamp.experiments.grid import make_cells
from fastamp.experiments.paper import PAPER_ESTIMATOR_NAMES
from fastamp.experiments.scheduling import resolve_executor
from fastamp.experiments.sweeping import make_settings, run_sweep
from fastamp.kernels import thread_count, threads

from . import options as opt
from .report import check_plot_options, exit_if_failed, print_rows, save_score_plot
from .specs import parse_grid, parse_init

_OUTPUT_HELP = "Save cells to this CSV file as they finish, and resume from it."
_PER_TRIAL_HELP = "Print and save one row per trial, instead of the means."
_FIGURE_NOISES = ["interpolated:0.2", "interpolated:0.5", "interpolated:1"]


def sweep_grid(
    snr: opt.Snrs = "1:5:5",
    noise: opt.ModelNoiseSpecs = None,
    prior: opt.PriorSpecs = None,
    aspect_ratio: opt.AspectRatios = None,
    column_prior: opt.ColumnPriorSpecs = None,
    n: opt.Sizes = "1e5",
    estimator: opt.Estimators = None,
    assumed_snr: opt.AssumedSnrs = None,
    trials: opt.Trials = 10,
    init: opt.Init = "spectral",
    iterations: opt.Iterations = 50,
    tol: opt.Tol = 1e-6,
    sampler: opt.Sampler = "haar",
    dtype: opt.Dtype = "float64",
    seed: opt.Seed = 0,
    workers: opt.Workers = None,
    dask: opt.DaskAddress = None,
    output: Annotated[Path | None, Option("--output", "-o", help=_OUTPUT_HELP)] = None,
    per_iteration: opt.PerIteration = False,
    per_trial: Annotated[bool, Option("--per-trial", help=_PER_TRIAL_HELP)] = False,
    plot: opt.PlotPath = None,
    against: opt.AxisName = "snr",
    as_json: opt.Json = False,
) -> None:
    """Average trials over a grid, and compare the scores with theory.

    The default prior is the sphere.
    """
    models = opt.make_models(
        parse_grid("snr", snr),
        noise or [None],
        prior or ["sphere"],
        [] if aspect_ratio is None else parse_grid("aspect ratio", aspect_ratio),
        column_prior or [None],
    )
    assumed_snrs = [] if assumed_snr is None else parse_grid("assumed snr", assumed_snr)
    cells = make_cells(
        models, opt.make_estimators(estimator, assumed_snrs, models), parse_grid("n", n)
    )
    settings = make_settings(trials, parse_init(init), iterations, tol, sampler, dtype, seed)
    check_plot_options(plot, against, output)
    if aspect_ratio is None and against.replace("_", "-") == "aspect-ratio":
        raise ValueError("--against aspect-ratio needs --aspect-ratio")
    with (
        threads(thread_count() if workers is None else workers),
        _connect_to_dask(dask) as executor,
    ):
        rows = run_sweep(cells, settings, executor, output, progress=True, per_trial=per_trial)
    print_rows(rows, as_json, per_iteration, per_trial)
    save_score_plot(rows, plot, against)
    exit_if_failed(rows)


def reproduce_figure(
    output: opt.ImagePath = Path("figure2.png"),
    noise: opt.NoiseSpecs = None,
    prior: opt.PriorSpec = "sphere",
    snr: opt.Snrs = "0.5:10:20",
    n: opt.Sizes = "1e5",
    oamp: Annotated[bool, Option("--oamp", help="Add OAMP to the five estimators.")] = False,
    trials: opt.Trials = 10,
    init: opt.Init = "0.1",
    iterations: opt.Iterations = 40,
    sampler: opt.Sampler = "haar",
    dtype: opt.Dtype = "float64",
    seed: opt.Seed = 0,
    workers: opt.Workers = None,
    dask: opt.DaskAddress = None,
    table: Annotated[Path | None, Option("--table", help=_OUTPUT_HELP)] = None,
    as_json: opt.Json = False,
) -> None:
    """Plot the paper's Figure 2 (interpolated noise, t = 0.2, 0.5, 1), or the same for --noise."""
    sweep_grid(
        snr=snr,
        noise=noise or _FIGURE_NOISES,
        prior=[prior],
        n=n,
        estimator=[*PAPER_ESTIMATOR_NAMES, *["oamp"] * oamp],
        trials=trials,
        init=init,
        iterations=iterations,
        sampler=sampler,
        dtype=dtype,
        seed=seed,
        workers=workers,
        dask=dask,
        output=table,
        plot=output,
        as_json=as_json,
    )


@contextmanager
def _connect_to_dask(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--dask requires Dask: pip install 'dask[distributed]'") from None
    with Client(address, set_as_default=False) as client:
        yield resolve_executor(client)
