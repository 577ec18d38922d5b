"""Compare the estimators on one model: `fastamp simulate` and `fastamp predict`."""

from dataclasses import asdict
from functools import partial

from fastamp.algorithms import Algorithm
from fastamp.execution.evolution.prediction import check_init
from fastamp.experiments.grid import Cell, make_cells
from fastamp.experiments.sweeping import make_settings
from fastamp.experiments.table import Row, is_rectangular, summarize_outcomes
from fastamp.experiments.trials import Outcome, Settings, run_predictions, run_trial
from fastamp.models import SpikedModel
from fastamp.models.rectangular import Model
from fastamp.operators.short_rotation import MAX_SHORT_LENGTH
from fastamp.theory import solve_replica
from fastamp.theory.boundary_values import has_atoms

from . import options as opt
from .compilation import compile_concurrently
from .report import check_plot_options, exit_if_failed, print_rows, save_score_plot
from .specs import parse_init


def simulate_estimators(
    snr: opt.Snr = 4.0,
    noise: opt.ModelNoiseSpec = None,
    prior: opt.PriorSpec = "sphere",
    aspect_ratio: opt.AspectRatio = None,
    column_prior: opt.ColumnPriorSpec = None,
    n: opt.Size = 1e6,
    estimator: opt.Estimators = None,
    assumed_snr: opt.AssumedSnr = None,
    init: opt.Init = "spectral",
    iterations: opt.Iterations = 50,
    tol: opt.Tol = 1e-6,
    sampler: opt.Sampler = "haar",
    dtype: opt.Dtype = "float64",
    seed: opt.Seed = 0,
    per_iteration: opt.PerIteration = False,
    plot: opt.PlotPath = None,
    as_json: opt.Json = False,
) -> None:
    """Run the estimators on one sample, and compare the scores with theory."""
    model = opt.make_model(snr, noise, prior, aspect_ratio, column_prior)
    cells = _make_model_cells(model, estimator, assumed_snr, n)
    settings = make_settings(1, parse_init(init), iterations, tol, sampler, dtype, seed)
    check_plot_options(plot)
    algorithms = [cell.algorithm for cell in cells]
    with compile_concurrently(partial(_run_in_reverse, model, algorithms, cells[0].n, settings)):
        runs = run_trial(model, algorithms, cells[0].n, settings, seed)
        predictions = run_predictions(model, algorithms, settings.adapt_to_prediction(cells[0].n))
    outcomes = zip(cells, runs, predictions, strict=True)
    rows = [summarize_outcomes(cell.key_columns, [run], theory) for cell, run, theory in outcomes]
    print_rows(rows, as_json, per_iteration)
    save_score_plot(rows, plot, "iteration")
    exit_if_failed(rows)


def predict_scores(
    snr: opt.Snr = 4.0,
    noise: opt.ModelNoiseSpec = None,
    prior: opt.PriorSpec = "sphere",
    aspect_ratio: opt.AspectRatio = None,
    column_prior: opt.ColumnPriorSpec = None,
    estimator: opt.Estimators = None,
    assumed_snr: opt.AssumedSnr = None,
    init: opt.Init = "spectral",
    iterations: opt.Iterations = 50,
    tol: opt.Tol = 1e-6,
    seed: opt.Seed = 0,
    per_iteration: opt.PerIteration = False,
    as_json: opt.Json = False,
) -> None:
    """Predict the estimators' overlap and mse for infinite N, and the Bayes-optimal ones."""
    model = opt.make_model(snr, noise, prior, aspect_ratio, column_prior)
    cells = _make_model_cells(model, estimator, assumed_snr, 1)
    settings = make_settings(1, parse_init(init), iterations, tol, "haar", "float64", seed)
    algorithms = [cell.algorithm for cell in cells]
    settings.check_prediction(algorithms)
    check_init(settings.init)
    predictions = run_predictions(model, algorithms, settings)
    optimum = _compute_optimal_scores(model)
    rows = [_make_prediction_row(*pair) | optimum for pair in zip(cells, predictions, strict=True)]
    print_rows(rows, as_json, per_iteration)
    exit_if_failed(rows)


def _run_in_reverse(model: Model, algorithms: list[Algorithm], n: int, settings: Settings) -> None:
    """Call the kernels of `simulate` from last to first, on a sample that takes little memory."""
    run_predictions(model, algorithms[::-1], settings.adapt_to_prediction(n))
    if settings.sampler != "dense":
        run_trial(model, algorithms[::-1], min(n, MAX_SHORT_LENGTH + 1), settings, settings.seed)


def _make_model_cells(
    model: Model, names: list[str] | None, assumed_snr: float | None, n: float
) -> list[Cell]:
    assumed_snrs = [] if assumed_snr is None else [assumed_snr]
    factories = opt.make_estimators(names, assumed_snrs, [model])
    return make_cells(model, factories, n)


def _compute_optimal_scores(model: Model) -> Row:
    """Return the Bayes-optimal scores, or nothing if the replica formula does not apply."""
    if not isinstance(model, SpikedModel) or has_atoms(model.noise):
        return {}
    solution = solve_replica(model)
    return {"bayes_optimal_overlap": solution.overlap, "bayes_optimal_mse": solution.mse}


def _make_prediction_row(cell: Cell, theory: Outcome) -> Row:
    key_columns = {name: value for name, value in cell.key_columns.items() if name != "n"}
    scores = ["overlap", "overlap_error", "mse", "mse_error"]
    scores += ["column_overlap"] * is_rectangular(key_columns)
    final_scores = {name: theory.curves[name][-1] if theory.curves else None for name in scores}
    return {**key_columns, **final_scores, **asdict(theory)}
