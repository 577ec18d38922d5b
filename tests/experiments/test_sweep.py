"""Test the contents of a sweep's table."""

import inspect
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastamp as fa
from fastamp.experiments import estimators, plots, read_sweep
from fastamp.experiments.table import expand_iterations, summarize_outcomes
from fastamp.experiments.trials import Outcome

MODEL = fa.SpikedModel(4.0, fa.spectra.Uniform())
RADEMACHER_MODEL = fa.SpikedModel(4.0, fa.spectra.Uniform(), fa.priors.Rademacher())
SCORES = ["overlap", "overlap_error", "mse", "mse_error", "theory_overlap", "theory_mse"]


def make_linear_amp(factor):
    return fa.GaussianAMP(denoiser=lambda x, t: (factor * x, factor))


def test_simulation_and_prediction_match_closed_form():
    models = (fa.SpikedModel(snr) for snr in (3.0, 5.0))
    algorithms = {"pca": fa.OptimalSpectral(), "amp": lambda m: fa.GaussianAMP(assumed_snr=m.snr)}
    table = fa.sweep(models, algorithms, [1e4, 20_000], trials=8)
    assert list(table.snr) == [3] * 4 + [5] * 4
    assert list(table.algorithm) == ["pca", "pca", "amp", "amp"] * 2
    assert list(table.n) == [10_000, 20_000] * 4
    np.testing.assert_equal(
        table.assumed_snr.to_numpy(), np.where(table.algorithm == "amp", table.snr, np.nan)
    )
    np.testing.assert_allclose(table.theory_overlap, 1 - 1 / table.snr, atol=1e-3)
    # With overlap C = 1 − 1/snr and squared norm C, the mse is (1 − C²)/2.
    np.testing.assert_allclose(table.theory_mse, (1 - (1 - 1 / table.snr) ** 2) / 2, atol=1e-3)
    assert (abs(table.overlap - table.theory_overlap) < 5 * table.overlap_error).all()
    assert (abs(table.mse - table.theory_mse) < 5 * table.mse_error).all()
    assert table.overlap_error.max() < 0.005
    assert table.error.isna().all()


def test_means_and_standard_errors_pad_terminated_runs():
    def make_outcome(status, *scores):
        return Outcome({"overlap": np.array(scores), "mse": np.array(scores)}, status, len(scores))

    row = summarize_outcomes(
        {}, [make_outcome("converged", 0.1), make_outcome("unstable", 0.3, 0.7)], Outcome()
    )
    steps = [(step["overlap"], step["overlap_error"]) for step in expand_iterations(row)]
    np.testing.assert_allclose(steps, [(0.2, 0.1), (0.4, 0.3)])
    assert (row["overlap"], row["overlap_error"]) == steps[-1]
    assert (row["iterations"], row["status"]) == (1.5, "converged (1), unstable (1)")


def test_one_trial_has_no_standard_error():
    row = fa.sweep(MODEL, fa.OptimalSpectral(), 500, trials=1).iloc[0]
    assert row.overlap > 0.5 and np.isnan(row.overlap_error)


def test_per_iteration_rows_match_prediction_and_final_scores():
    limits = {"init": 0.3, "iterations": 5, "tol": 0}
    steps = fa.sweep(MODEL, fa.GaussianAMP(), 1000, trials=2, per_iteration=True, **limits)
    final_table = fa.sweep(MODEL, fa.GaussianAMP(), 1000, trials=2, **limits)
    assert list(steps.iteration) == [1, 2, 3, 4, 5]
    prediction = fa.state_evolution(MODEL, fa.GaussianAMP(), **limits)
    np.testing.assert_allclose(steps.theory_mse, prediction.mse)
    assert list(steps[SCORES].iloc[-1]) == list(final_table[SCORES].iloc[0])


@pytest.mark.parametrize(("sampler", "n"), [("haar", 600), ("fast", 600), ("dense", 60)])
def test_cell_is_independent_of_other_cells(sampler, n):
    algorithm = fa.CorrectAMP(RADEMACHER_MODEL.prior, RADEMACHER_MODEL.noise, 4.0)
    options = {"trials": 2, "init": 0.4, "iterations": 4, "sampler": sampler}
    expected = fa.sweep(RADEMACHER_MODEL, algorithm, n, **options)
    algorithms = [fa.OAMP(RADEMACHER_MODEL.prior, RADEMACHER_MODEL.noise, 4.0), algorithm]
    grid_table = fa.sweep([RADEMACHER_MODEL, RADEMACHER_MODEL], algorithms, [40, n], **options)
    assert len(grid_table) == 4
    pd.testing.assert_frame_equal(
        grid_table.tail(1).reset_index(drop=True), expected, check_exact=True
    )
    assert (
        fa.sweep(RADEMACHER_MODEL, algorithm, n, rng=1, **options).overlap[0] != expected.overlap[0]
    )


def test_estimators_use_the_same_samples():
    table = fa.sweep(MODEL, [fa.OptimalSpectral(), fa.GaussianSpectral(9.0)], 500, trials=3)
    assert table.overlap[0] == pytest.approx(table.overlap[1], rel=1e-12)


def test_distinct_objects_with_equal_reprs_get_distinct_names():
    priors = [fa.priors.SparseGaussian(density) for density in (0.5, 0.5 + 1e-9)]
    models = [fa.SpikedModel(4.0, prior=prior) for prior in priors]
    table = fa.sweep(
        models, [make_linear_amp(0.3), make_linear_amp(0.4)], 200, trials=1, iterations=1
    )
    assert table.prior.nunique() == table.algorithm.nunique() == 2
    assert table.mse.nunique() == 4


def test_algorithm_factory_has_one_label_for_all_models():
    models = [fa.SpikedModel(2.0), fa.SpikedModel(4.0)]
    algorithms = [lambda m: fa.GaussianSpectral(m.snr), fa.GaussianSpectral(4.0)]
    table = fa.sweep(models, algorithms, 200, trials=1)
    assert list(table.algorithm.value_counts()) == [2, 2]
    assert list(table.assumed_snr) == [2, 4, 4, 4]


def test_cell_without_prediction_is_simulated_with_a_note():
    row = fa.sweep(MODEL, fa.OAMP(MODEL.prior, assumed_snr=3.5), 1000, trials=2).iloc[0]
    assert row.overlap > 0.5 and np.isnan(row.theory_overlap) and pd.isna(row.error)
    assert "covers OAMP only" in row.note


def test_failed_cell_does_not_affect_other_cells():
    failing_algorithm = fa.GaussianAMP(denoiser=lambda x, t: 1 / 0)
    table = fa.sweep(MODEL, [failing_algorithm, fa.OptimalSpectral()], 300, trials=2)
    assert list(table.status) == ["failed", "converged"]
    assert table.error[0] == "ZeroDivisionError: division by zero"
    assert list(table.overlap.isna()) == [True, False]


@pytest.mark.parametrize(
    ("overrides", "error_type", "message"),
    [
        ({"models": []}, ValueError, "models is empty"),
        ({"models": 4.0}, TypeError, "SpikedModel"),
        ({"algorithms": fa.CorrectAMP}, TypeError, "such as CorrectAMP"),
        ({"algorithms": lambda model: None}, TypeError, "not None"),
        ({"sizes": [100, 0.5]}, ValueError, "n must be"),
        ({"sizes": [100, 1e13]}, MemoryError, "would fit"),
        ({"trials": 0}, ValueError, "trials"),
        ({"init": 2}, ValueError, "init"),
        ({"sampler": "quick"}, ValueError, "sampler"),
        ({"rng": -1}, ValueError, "seed"),
        ({"executor": 4}, TypeError, "Executor"),
    ],
)
def test_invalid_arguments_are_rejected_before_creating_output(
    tmp_path, overrides, error_type, message
):
    arguments = {"models": MODEL, "algorithms": fa.CorrectAMP(), "sizes": 100, "trials": 1}
    with pytest.raises(error_type, match=message):
        fa.sweep(**{**arguments, **overrides}, output=tmp_path / "cells.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_bar_is_shown_only_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    fa.sweep(MODEL, fa.OptimalSpectral(), 100, trials=1)
    assert ("Sweeping" in stream.getvalue()) == bool(stream.getvalue()) == is_terminal


def test_import_does_not_load_table_plot_or_cli_libraries():
    code = "import sys, fastamp; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "matplotlib", "rich", "typer", "dask"} & set(module_names)


def test_public_signatures_are_readable_despite_lazy_imports():
    for function in (fa.sweep, read_sweep, plots.plot_scores, plots.plot_score):
        assert inspect.signature(function).parameters


def predict_mse(t, snr):
    model = fa.SpikedModel(snr, fa.spectra.Interpolated(t))
    return {
        name: fa.state_evolution(model, make_algorithm(model), init=0.1, iterations=40).mse[-1]
        for name, make_algorithm in estimators().items()
    }


@pytest.mark.parametrize("snr", np.arange(1.5, 10.5, 0.5))
def test_predicted_mse_order_matches_figure_2(snr):
    assert np.ptp(list(predict_mse(1.0, snr).values())) < 0.005
    mse = predict_mse(0.2, snr)
    assert mse["gaussian-amp"] > mse["bayes"] > mse["optimal-spectral"] > mse["correct-amp"]
    assert mse["gaussian-spectral"] == pytest.approx(mse["bayes"])
