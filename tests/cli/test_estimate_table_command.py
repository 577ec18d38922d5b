"""`fastamp estimate` on a data table: its files, report, progress bar and errors."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastamp as fa
from fastamp.cli import main

SIGNAL = np.random.default_rng(0).choice([-1, 1], 120)
ROWS, COLUMNS = [f"cell {index}" for index in range(120)], [f"g{index}" for index in range(40)]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    values = 5 + 0.5 * np.outer(SIGNAL, rng.choice([-1, 1], 40)) + rng.standard_normal((120, 40))
    return pd.DataFrame(values, ROWS, COLUMNS)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch, frame):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("table.csv")

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["estimate", *arguments])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def test_scores_and_loadings_have_names_and_match_library(command, frame):
    expected = fa.estimate(frame.to_numpy())
    status, stdout, stderr = command("table.csv", "-o", "scores.csv", "--plot", "scores.png")
    assert (status, stderr) == (
        0,
        "Saved scores.csv\nSaved scores.loadings.csv\nSaved scores.png\n",
    )
    assert "120 rows, 40 columns, rank 1" in stdout
    scores, loadings = (
        pd.read_csv(name, index_col=0) for name in ("scores.csv", "scores.loadings.csv")
    )
    assert (scores.index.tolist(), loadings.index.tolist()) == (ROWS, COLUMNS)
    np.testing.assert_allclose(scores, expected.scores, atol=1e-9)
    np.testing.assert_allclose(loadings, expected.loadings, atol=1e-9)
    assert abs(np.sign(scores["component_1"]) @ SIGNAL) > 0.9 * 120


def test_uncertainty_is_in_units_of_scores(command, frame):
    expected = fa.estimate(frame.to_numpy())
    command("table.csv", "-o", "scores.npy", "--uncertainty", "u.npy")
    relative_std = np.load("u.npy")[:, :1] / np.load("scores.npy")
    assert np.isfinite(relative_std).all()
    np.testing.assert_allclose(relative_std, expected.posterior_std / expected.components, 1e-6)


@pytest.mark.parametrize("option", ["--center", "--no-center", "--scale"])
def test_singular_value_follows_centering_and_scaling(command, frame, option):
    values = frame.to_numpy() - frame.to_numpy().mean(axis=0) * (option != "--no-center")
    values = values / values.std(axis=0) if option == "--scale" else values
    command("table.csv", option, "--rank", "1", "-o", "scores.npy", "--loadings", "v.npy")
    left, singular_values, right = np.linalg.svd(values, full_matrices=False)
    expected = singular_values[0] * np.outer(left[:, 0], right[0])
    error = np.load("scores.npy") @ np.load("v.npy").T / np.sqrt(40) - expected
    assert np.linalg.norm(error) < 0.4 * np.linalg.norm(expected)


def test_unused_columns_are_reported_by_name(command, frame):
    frame.assign(g3=1.0, g7=np.nan, species="setosa").to_csv("table.csv")
    stdout = command("table.csv", "--drop-column", "species")[1]
    assert stdout.endswith("have zero loadings (2): 'g3', 'g7'.\n")
    report = json.loads(command("table.csv", "--drop-column", "species", "--json")[1])
    assert (report["row_count"], report["column_count"]) == (120, 40)
    assert report["unused_columns"] == ["g3", "g7"]


def test_formula_in_column_name_stays_text(command, frame):
    frame.rename(columns={"g0": "=A1"}).to_csv("table.csv")
    command("table.csv", "--loadings", "v.csv")
    assert Path("v.csv").read_text().splitlines()[1].startswith("'=A1,")


def test_square_table_needs_option(command, frame):
    frame[:40].to_csv("table.csv")
    assert command("table.csv")[2].endswith("for a data table, pass --no-symmetric\n")
    assert "40 rows, 40 columns" in command("table.csv", "--no-symmetric")[1]


def test_rank_zero_writes_names_alone(command, frame):
    command("table.csv", "--rank", "0", "-o", "scores.csv", "--uncertainty", "u.csv")
    assert Path("scores.loadings.csv").read_text().splitlines() == ["name", *COLUMNS]
    assert pd.read_csv("u.csv").columns.tolist() == ["name", "row_scale"]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_bar_is_shown_only_on_a_terminal(command, monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    assert json.loads(command("table.csv", "--json")[1])["rank"] == 1
    assert ("Reading" in stream.getvalue()) == bool(stream.getvalue()) == is_terminal


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["table.csv", "--loadings", "table.csv"], "input file; pass another name as --loadings"),
        (["x.loadings.csv", "-o", "x.csv"], "input file; pass another name as --loadings"),
        (["table.csv", "-o", "x.csv", "--uncertainty", "x.csv"], "both --output and --uncertainty"),
        (["table.csv", "--sample-count", "9"], "omit --sample-count"),
        (["table.csv", "--index-column", "g1", "--no-index-column"], "conflict"),
        (["identity.npy", "--scale"], "has a symmetric matrix, to which --scale does not apply"),
        (["identity.npy", "--loadings", "x.csv"], "omit --loadings"),
        (["text.csv"], "pass --drop-column 'cell type', or --index-column 'cell type'"),
        (["infinite.csv"], "infinite.csv: row 'cell 7', column 'g2' is -inf"),
        (["missing.npy"], "row 2, column 2 is nan; replace it with a finite number; for a data"),
        (["infinite.npz"], "row 8, column 3 is -inf"),
    ],
)
def test_user_error_prints_one_line_and_writes_no_file(command, frame, arguments, cause):
    infinite = frame.iloc[:12, :4].copy()
    infinite.to_csv("x.loadings.csv")
    infinite.assign(**{"cell type": "T"}).to_csv("text.csv")
    infinite.iloc[7, 2] = -np.inf
    infinite.to_csv("infinite.csv")
    sparse.save_npz("infinite.npz", sparse.csr_array(infinite))
    np.save("identity.npy", np.eye(9))
    np.save("missing.npy", np.diag([1, np.nan]))
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    status, stdout, stderr = command(*arguments)
    assert (status, stdout, stderr.count("\n")) == (1, "", 1)
    assert cause in stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == contents
