"""Test the simulate, predict, sweep, figure and plot commands."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fastamp as fa
from fastamp.cli import main
from fastamp.cli.output import print_json, print_table
from fastamp.cli.specs import parse_grid, parse_noise, parse_prior

DEFAULT_ESTIMATORS = [
    "gaussian-amp",
    "gaussian-spectral",
    "bayes",
    "optimal-spectral",
    "correct-amp",
]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(line, exit_status=0):
        with pytest.raises(SystemExit) as exit_info:
            main(line.split())
        captured = capsys.readouterr()
        assert exit_info.value.code == exit_status, captured.err
        return captured

    return run_command


def parse_strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_default_simulate_matches_theory_without_importing_pandas_or_matplotlib():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fastamp", "simulate"],
        capture_output=True,
        text=True,
        check=True,
    )
    title, _, _, *lines = process.stdout.splitlines()
    assert "N = 1,000,000" in title
    assert [line.split()[0] for line in lines] == DEFAULT_ESTIMATORS
    scores = np.array([line.split()[1:5] for line in lines], float)
    np.testing.assert_allclose(scores[:, ::2], scores[:, 1::2], atol=0.005)
    assert "pandas" not in process.stderr and "matplotlib" not in process.stderr


def test_simulate_matches_library_and_adds_oamp_for_nonspherical_prior(cli):
    captured = cli("simulate --prior rademacher -n 2e3 --init 0.4 --iterations 2 --seed 3 --json")
    rows = parse_strict_json(captured.out)
    assert [row["algorithm"] for row in rows] == [*DEFAULT_ESTIMATORS, "oamp"]
    model = fa.SpikedModel(4.0, fa.spectra.Uniform(), fa.priors.Rademacher())
    algorithm = fa.GaussianAMP(model.prior, 4.0)
    result = fa.simulate(model, algorithm, 2000, init=0.4, iterations=2, rng=3)
    assert rows[0]["mse"] == pytest.approx(result.mse[-1], rel=1e-9)


def test_predict_matches_closed_form(cli):
    line = "predict --noise marchenko-pastur:0.25 --snr 5 --assumed-snr 2 -e bayes"
    (row,) = parse_strict_json(cli(f"{line} --json").out)
    limit = fa.theory.bayes(fa.spectra.MarchenkoPastur(0.25), 5, 2)
    assert (row["mse"], row["assumed_snr"]) == (pytest.approx(limit.mse), 2)
    assert f"{limit.mse:.4f}" in cli(line).out


def test_predict_reports_the_bayes_optimal_scores(cli):
    line = "predict -e optimal-spectral --snr 0.8 --prior sparse-gaussian:0.1 --noise"
    (row,) = parse_strict_json(cli(f"{line} semicircle --json").out)
    scores = row["bayes_optimal_overlap"], row["bayes_optimal_mse"]
    assert scores == pytest.approx((0.612794, (1 - 0.612794**2) / 2), abs=1e-6)
    assert "Bayes-optimal overlap 0.6128, mse 0.3122" in cli(f"{line} semicircle").out
    for options in ("rademacher", "white --aspect-ratio 0.5"):
        assert "bayes" not in cli(f"{line} {options} --json").out


def test_plot_thresholds(cli, tmp_path):
    path = tmp_path / "thresholds.svg"
    cli(f"plot thresholds --prior discrete:0,1:1,{{}} --values 0.01,0.02 -o {path}")
    assert "information threshold" in path.read_text()
    assert "must contain {}" in cli("plot thresholds --prior rademacher", 1).err
    assert "has atoms" in cli("plot thresholds --noise rademacher", 1).err


def test_predict_per_iteration_matches_state_evolution(cli):
    line = "predict -e gaussian-amp --init 0.1 --iterations 3 --per-iteration"
    rows = parse_strict_json(cli(f"{line} --json").out)
    model, algorithm = fa.SpikedModel(4.0, fa.spectra.Uniform()), fa.GaussianAMP(assumed_snr=4)
    prediction = fa.state_evolution(model, algorithm, init=0.1, iterations=3)
    assert [row["overlap"] for row in rows] == pytest.approx(prediction.overlap)
    assert len(cli(line).out.splitlines()) == 3 + 3


def test_sweep_saves_resumes_and_plots(cli, tmp_path):
    line = (
        "sweep --noise uniform --noise sextic --snr 2:4:2 --assumed-snr 2,3 -n 2e2 "
        "-e bayes,correct-amp --trials 2 -o cells.csv --json"
    )
    rows = parse_strict_json(cli(f"{line} --workers 1").out)
    assert len(rows) == len(pd.read_csv("cells.csv")) == 2 * 2 * 3
    assert parse_strict_json(cli(line).out) == rows
    assert "this sweep has seed=1" in cli(f"{line} --seed 1", 1).err
    cli("plot sweep cells.csv --against assumed-snr -o assumed_snr.svg")
    assert "<svg" in (tmp_path / "assumed_snr.svg").read_text()


def test_per_trial_sweep_prints_and_saves_each_trial(cli, tmp_path):
    line = "sweep --snr 3 -n 500 -e optimal-spectral --trials 3 -o trials.csv"
    rows = parse_strict_json(cli(f"{line} --per-trial --json").out)
    assert (
        [row["trial"] for row in rows] == pd.read_csv("trials.csv")["trial"].tolist() == [0, 1, 2]
    )
    (summary,) = parse_strict_json(cli(f"{line} --json").out)
    assert summary["mse"] == pytest.approx(np.mean([row["mse"] for row in rows]))
    assert "trial_rows" not in summary and " trial " in cli(f"{line} --per-trial").out
    cli("plot sweep trials.csv -o trials.png")
    assert (tmp_path / "trials.png").stat().st_size


def test_failed_cell_is_printed_and_sets_exit_status(cli, monkeypatch):
    monkeypatch.setattr(fa.MismatchedBayes, "generate_steps", lambda *_: 1 / 0)
    captured = cli("sweep --snr 3 -n 100 --trials 1 -e bayes,optimal-spectral", 1)
    assert "failed" in captured.out and "converged" in captured.out
    assert captured.err == "bayes: ZeroDivisionError: division by zero\n"


def test_figure_has_three_noises_and_five_estimators(cli, tmp_path):
    rows = pd.DataFrame(parse_strict_json(cli("figure -n 300 --snr 2,4 --trials 2 --json").out))
    assert list(rows.noise.unique()) == [f"Interpolated(t={t})" for t in (0.2, 0.5, 1.0)]
    assert list(rows.algorithm.unique()) == DEFAULT_ESTIMATORS
    assert (tmp_path / "figure2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "line",
    [
        "figure --noise rademacher --oamp -n 200 --snr 3 --trials 1 -o",
        "simulate -n 200 --plot",
        "plot phases --noise uniform -o",
        "plot spectrum --noise interpolated:0.2 -o",
    ],
)
def test_plots_are_saved(cli, tmp_path, line):
    assert cli(f"{line} out.pdf").err == "Saved out.pdf\n"
    assert (tmp_path / "out.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate --noise gauss", "unknown noise"),
        ("simulate --noise marchenko-pastur", "marchenko-pastur:RATIO"),
        ("simulate --prior sparse-gaussian:2", "density"),
        ("simulate -n 1e13", "would fit"),
        ("simulate -n 2.5", "an integer"),
        ("simulate --dtype real", "real"),
        ("simulate --seed -1", "seed"),
        ("predict --snr nan", "snr must be"),
        ("predict --init warm", "init"),
        ("predict -e pca", "unknown estimator"),
        ("sweep --snr 1:2", "FIRST:LAST:COUNT"),
        ("sweep --workers 0", "at least 1"),
        ("sweep --against trials", "--against"),
        ("sweep --plot a.png -o a.png", "two paths"),
        ("sweep -o missing/cells.csv", "does not exist"),
        ("figure -o missing/figure.png", "cannot write"),
        ("figure -o figure.txt", "unsupported image format"),
        ("plot sweep missing.csv", "missing.csv"),
    ],
)
def test_invalid_input_prints_one_error_line(cli, tmp_path, line, message):
    captured = cli(line, 1)
    assert message in captured.err and captured.err.count("\n") == 1
    assert not captured.out and not list(tmp_path.iterdir())


def test_version_option_prints_version(cli):
    assert cli("--version").out == f"fastamp {fa.__version__}\n"


def test_distribution_and_grid_specs_are_parsed():
    assert parse_noise("Marchenko_Pastur:0.25") == fa.spectra.MarchenkoPastur(0.25)
    assert parse_noise("empirical:-1,1:1,3") == fa.spectra.Empirical([-1, 1], [1, 3])
    assert parse_prior("discrete:-1,1") == fa.priors.Rademacher()
    assert parse_prior("gaussian-mixture:0,0:0,1:9,1") == fa.priors.SparseGaussian(0.1)
    assert parse_grid("snr", "0.1:0.4:4,1e3") == [0.1, 0.2, 0.3, 0.4, 1000]


def test_json_is_strict_and_table_text_is_verbatim(capsys):
    print_json({"a": np.array([np.nan, 1.0]), "b": np.float32("inf"), "c": fa.Status.CONVERGED})
    assert parse_strict_json(capsys.readouterr().out) == {
        "a": [None, 1],
        "b": None,
        "c": "converged",
    }
    print_table([{"name": "[bold]" + "x" * 200, "value": 1e-9}])
    assert capsys.readouterr().out.split()[-2:] == ["[bold]" + "x" * 200, "1.0e-09"]


@pytest.mark.parametrize(
    "line",
    ["simulate -n 100", "predict", "predict -e gaussian-amp", "sweep -n 100 -e gaussian-amp"],
)
def test_iterations_above_onsager_capacity_are_rejected_before_output(cli, line):
    captured = cli(f"{line} --iterations 511 --tol 0", exit_status=1)
    assert not captured.out
    assert captured.err.startswith("error: the Onsager memory holds at most 510 iterations")


def test_large_iteration_limit_is_accepted_with_a_tolerance(cli):
    rows = parse_strict_json(cli("simulate -n 1000 --iterations 100000 --json").out)
    assert (
        {row["status"] for row in rows} == {row["theory_status"] for row in rows} == {"converged"}
    )


def test_range_with_too_many_points_is_rejected(cli):
    assert "count of snr must be at most" in cli("sweep --snr 1:2:1e9", exit_status=1).err


@pytest.mark.parametrize("encoding", ["cp1252", "cp437"])
@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} --help" for name in ["", "simulate", "predict", "estimate", "sweep", "figure"]),
        *(f"plot {name} --help" for name in ["sweep", "phases", "thresholds", "spectrum"]),
        "sweep -n 100 --snr 4 --trials 2 -e optimal-spectral",
    ],
)
def test_output_prints_on_a_console_without_unicode(cli, monkeypatch, encoding, line):
    console = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    cli(line)
    text = console.buffer.getvalue().decode(encoding)
    assert "Usage" in text or "converged" in text
    assert "\\u" not in text


def test_disabled_jit_prints_one_error_line():
    script = """
import fastamp as fa, fastamp.cli
try:
    fa.SpikedModel(4.0).sample(10)
except RuntimeError as error:
    print("error:", error)
fastamp.cli.main(["predict"])
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert process.stdout == process.stderr
    assert process.stderr.startswith("error: NUMBA_DISABLE_JIT is set")


def test_rectangular_commands(cli, tmp_path):
    model = "--snr 2.25 --aspect-ratio 0.5 --prior rademacher --column-prior sphere"
    rows = json.loads(cli(f"predict {model} --noise uniform --json").out)
    # From an independent NumPy implementation, for squared singular values uniform on [0, 2].
    expected = [[0.8037051, 0.6862147], [0.9572165, 0.7276995]]
    actual = [[row["overlap"], row["column_overlap"]] for row in rows]
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    output = cli(f"simulate {model} -n 2000").out
    assert "noise white" in output and "M = 2,000" in output and "theory column overlap" in output
    rows = json.loads(
        cli("sweep --snr 3 --aspect-ratio 0.5,2 -n 600 --trials 2 -o s.csv --json").out
    )
    assert rows[0]["theory_overlap"] == pytest.approx(rows[1]["theory_column_overlap"])
    cli("plot sweep s.csv --against aspect-ratio -o s.svg")
    assert "column overlap" in (tmp_path / "s.svg").read_text()
    cli("plot spectrum --aspect-ratio 0.5 -o p.svg")
    assert "squared singular value" in (tmp_path / "p.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--column-prior rademacher", "need --aspect-ratio"),
        ("--noise white", "need --aspect-ratio"),
        ("--aspect-ratio 0", "aspect_ratio must be"),
        ("--aspect-ratio 2 -e correct-amp", "correct-amp needs a symmetric model"),
        ("--aspect-ratio 2 --assumed-snr 3", "does not apply"),
        ("--aspect-ratio 2 --noise empirical:-1,1", "no negative value"),
    ],
)
def test_invalid_rectangular_options(cli, options, message):
    assert message in cli(f"predict {options}", 1).err
