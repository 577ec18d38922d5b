"""Sweeps with a row for each trial: their tables, files and plots."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import fastamp as fa
from fastamp.experiments import plots, read_sweep, sweeping
from fastamp.experiments.table import (
    make_table,
    merge_trial_rows,
    summarize_outcomes,
    summarize_trials,
    tabulate_trials,
)
from fastamp.experiments.trials import Outcome

SIGNS = fa.priors.Rademacher()
MODELS = [fa.SpikedModel(3.0, prior=SIGNS), fa.RectangularModel(3.0, 0.5, None, SIGNS, SIGNS)]
assert_tables_equal = partial(pd.testing.assert_frame_equal, check_exact=True)


def select_algorithm(model):
    return (fa.OAMP if isinstance(model, fa.SpikedModel) else fa.RectangularOAMP)(*model.priors)


def run_sweep(models=MODELS, label="=oamp", **options):
    options = {"trials": 3, "init": 0.3, "iterations": 8, "tol": 1e-3} | options
    return fa.sweep(models, {label: select_algorithm}, 300, **options)


@pytest.fixture(scope="module")
def table():
    return run_sweep(per_trial=True)


def test_trials_average_to_summary(table):
    summary = run_sweep()
    assert table["trial"].tolist() == [0, 1, 2] * 2 and table["mse"].nunique() == 6
    for column in ("overlap", "mse", "column_overlap", "iterations", "theory_mse"):
        means = table[column].to_numpy().reshape(2, 3).mean(axis=1)
        np.testing.assert_allclose(means, summary[column], rtol=1e-14)
    first_trials = table.query("trial == 0")
    assert first_trials["mse"].tolist() == run_sweep(trials=1)["mse"].tolist()


@pytest.mark.parametrize("seed", range(8))
def test_random_outcomes_aggregate_identically_by_every_route(seed):
    rng = np.random.default_rng(seed)

    def sample_outcome():
        length, status = int(rng.integers(1, 5)), str(rng.choice(["converged", "diverged"]))
        curves = {"overlap": rng.random(length), "mse": rng.random(length)}
        return Outcome(error="Error") if rng.random() < 0.15 else Outcome(curves, status, length)

    rows = []
    for n in range(1, 4):
        keys = {
            "noise": "z",
            "prior": "x",
            "snr": 1.0,
            "algorithm": "a",
            "assumed_snr": None,
            "n": n,
        }
        outcomes = [sample_outcome() for _ in range(rng.integers(1, 5))], sample_outcome()
        rows.append(merge_trial_rows(tabulate_trials(keys, *outcomes)))
        expected = summarize_outcomes(keys, *outcomes)
        assert {name: rows[-1][name] for name in expected} == expected
    pd.testing.assert_frame_equal(
        summarize_trials(make_table(rows, per_trial=True))
        .astype(object)
        .fillna(-1)
        .infer_objects(),
        make_table(rows).astype(object).fillna(-1).infer_objects(),
        check_dtype=False,
    )


def test_iterations_of_trials_average_to_summary():
    options = {"trials": 6, "iterations": 30, "tol": 1e-5, "per_iteration": True}
    steps = run_sweep(per_trial=True, **options)
    assert steps.groupby("aspect_ratio", dropna=False)["iterations"].nunique().max() > 1  # padded
    pd.testing.assert_frame_equal(summarize_trials(steps), run_sweep(**options))


def test_file_has_a_line_per_trial_and_resumes_as_either_table(table, tmp_path, monkeypatch):
    path, summary = tmp_path / "trials.csv", run_sweep()
    run_sweep(MODELS[0], per_trial=True, output=path)
    assert_tables_equal(run_sweep(output=path), summary)  # the new cell's trials are saved too
    saved = pd.read_csv(path)
    assert saved["trial"].tolist() == [0, 1, 2] * 2 and set(saved["algorithm"]) == {"'=oamp"}
    assert_tables_equal(read_sweep(path), table)
    assert_tables_equal(read_sweep(path, per_trial=False), summary)
    contents = path.read_bytes()
    monkeypatch.setattr(sweeping, "run_trials", None)
    assert_tables_equal(run_sweep(per_trial=True, output=path), table)
    assert_tables_equal(run_sweep(output=path), summary)
    renamed = run_sweep(label="new", per_trial=True, output=path)
    assert_tables_equal(renamed, table.assign(algorithm="new"))
    assert path.read_bytes() == contents


@pytest.mark.parametrize("tail_length", [0, 30])
def test_cell_with_interrupted_write_is_recomputed(table, tmp_path, tail_length):
    path = tmp_path / "trials.csv"
    run_sweep(per_trial=True, output=path)
    *lines, last_line = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines, last_line[:tail_length]]))
    assert len(read_sweep(path)) == 3
    assert_tables_equal(run_sweep(per_trial=True, output=path), table)
    assert path.read_bytes() == b"".join([*lines, last_line])


def test_file_without_requested_trials_is_rejected_and_unchanged(tmp_path):
    summary_path, edited_path = tmp_path / "means.csv", tmp_path / "trials.csv"
    run_sweep(MODELS[0], output=summary_path)
    assert set(pd.read_csv(summary_path)["format"]) == {"fastamp-sweep-2"}
    run_sweep(per_trial=True, output=edited_path)
    lines = edited_path.read_bytes().splitlines(keepends=True)
    edited_path.write_bytes(b"".join(lines[:3] + lines[4:]))
    for path, message in [(summary_path, "without per_trial"), (edited_path, "of its 3 trials")]:
        contents = path.read_bytes()
        with pytest.raises(ValueError, match=message):
            run_sweep(per_trial=True, output=path)
        with pytest.raises(ValueError, match=message):
            read_sweep(path, per_trial=True)
        assert path.read_bytes() == contents


def test_plot_shows_mean_of_trials(table):
    trials = table.head(3)
    points = plots.plot_score(trials, "mse").containers[0].lines[0]
    assert points.get_ydata().tolist() == pytest.approx([trials["mse"].mean()])
    assert "3 trials" in plots.plot_scores(trials).legends[0].get_title().get_text()
