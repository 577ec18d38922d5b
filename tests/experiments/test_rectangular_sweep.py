"""Sweeps of rectangular models: their columns, their files and their plots."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fastamp as fa
from fastamp.experiments import estimators, plots, read_sweep, sweeping

SIGNS = fa.priors.Rademacher()
MODEL = fa.RectangularModel(3.0, 0.5, None, SIGNS, SIGNS)
# These differ only in the parameters that a symmetric model lacks.
MODELS = [MODEL, replace(MODEL, aspect_ratio=2), replace(MODEL, column_prior=fa.priors.Sphere())]


def run_sweep(models, algorithms=None, **options):
    algorithms = algorithms or estimators(["optimal-spectral", "oamp"])
    return fa.sweep(models, algorithms, 3000, trials=2, sampler="fast", **options)


@pytest.fixture(scope="module")
def table():
    return run_sweep(MODELS)


def test_both_sides_follow_theory(table):
    assert table["aspect_ratio"].tolist() == [0.5, 0.5, 2, 2, 0.5, 0.5]
    assert set(table["noise"]) == {"white"}
    for score in ("overlap", "column_overlap", "mse"):
        np.testing.assert_allclose(table[score], table[f"theory_{score}"], atol=1.5 / 3000**0.5)
    expected = [fa.theory.compute_rectangular_limits(model).column_overlap for model in MODELS]
    np.testing.assert_allclose(table["theory_column_overlap"][::2], expected)


def test_symmetric_file_gains_rectangular_cells_and_resumes(table, tmp_path, monkeypatch):
    path, symmetric = tmp_path / "sweep.csv", fa.SpikedModel(3.0)
    first = run_sweep(symmetric, output=path)
    assert "aspect_ratio" not in path.read_text()
    pd.testing.assert_frame_equal(run_sweep(MODELS, output=path), table)
    assert set(pd.read_csv(path)["format"]) == {"fastamp-sweep-3"}
    path.write_bytes(path.read_bytes()[:-20])
    assert len(read_sweep(path)) == 7
    run_sweep(MODELS, output=path)

    monkeypatch.setattr(sweeping, "run_trials", None)
    pd.testing.assert_frame_equal(run_sweep(MODELS, output=path), table)
    pd.testing.assert_frame_equal(run_sweep(symmetric, output=path), first)
    with pytest.raises(ValueError, match="different parameters"):
        run_sweep(MODEL, {"oamp": fa.RectangularOAMP(SIGNS, SIGNS, None, 3.0, 2)}, output=path)
    mixed = read_sweep(path, per_iteration=True)
    assert len(plots.plot_scores(mixed).axes) == 9


def test_plot_has_the_columns_overlap(table):
    figure = plots.plot_scores(table, "aspect_ratio")
    assert [ax.get_ylabel() for ax in figure.axes[:3]] == ["MSE", "overlap", "column overlap"]
    points = figure.axes[2].containers[1].lines[0]
    np.testing.assert_array_equal(points.get_ydata(), table["column_overlap"][[1, 3]])
