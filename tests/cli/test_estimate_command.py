"""`fastamp estimate`, from a file to its report and its components."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.io

import fastamp as fa
from fastamp.cli import main


@pytest.fixture(scope="module")
def sample():
    model = fa.SpikedModel(4.0, fa.spectra.Uniform(), fa.priors.Rademacher())
    return model.sample(300, rng=0, sampler="dense")


@pytest.fixture
def command(capsys, tmp_path, monkeypatch, sample):
    monkeypatch.chdir(tmp_path)
    np.save("y.npy", sample.matrix)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(["estimate", *arguments])
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def test_report_and_components_match_library(command, sample, tmp_path):
    expected = fa.estimate(sample.matrix)
    status, stdout, _ = command("y.npy", "-o", "x.npy", "--plot", "x.png")
    assert status == 0
    assert "rank 1" in stdout
    assert f"{expected.predicted_overlap[0]:.4f}" in stdout
    np.testing.assert_allclose(np.load("x.npy"), expected.components, atol=1e-9)
    assert (tmp_path / "x.png").read_bytes().startswith(b"\x89PNG")


def test_json_report_uses_prior_and_rank_options(command, sample):
    scipy.io.mmwrite("y.mtx", sample.matrix)
    report = json.loads(command("y.mtx", "--prior", "rademacher", "--rank", "1", "--json")[1])
    assert report["priors"] == ["Rademacher()"]
    assert report["snr"] == [pytest.approx(4, abs=0.8)]


@pytest.mark.parametrize("layout", ["both axes", "header only", "index only", "numbered rows"])
def test_names_are_written_to_output(command, sample, layout):
    names = [f"gene {k}" for k in range(300)]
    frame = pd.DataFrame(sample.matrix, None if layout == "numbered rows" else names, names)
    frame.to_csv("y.csv", header=layout != "index only", index=layout != "header only")
    command("y.csv", "-o", "x.csv")
    table = pd.read_csv("x.csv")
    assert table["name"].tolist() == names
    assert abs(np.sign(table["component_1"]) @ sample.signal) > 0.9 * 300


def test_overlap_is_omitted_if_model_does_not_fit(command, sample):
    weights = np.geomspace(0.1, 3, 300)
    np.save("scaled.npy", weights[:, None] * sample.matrix * weights)
    stdout = command("scaled.npy", "--rank", "1")[1]
    assert "does not fit" in stdout
    assert "overlap" not in stdout
    report = json.loads(command("scaled.npy", "--rank", "1", "--json")[1])
    assert report["predicted_overlap"] == [None]


def test_variable_option_selects_matrix(command):
    np.savez("y.npz", A=np.eye(40), B=np.eye(50))
    assert json.loads(command("y.npz", "--variable", "B", "--json")[1])["n"] == 50


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["variable=1.npz"], "pass --variable NAME to choose one"),
        (
            ["variable=1.npz", "--variable", "C"],
            "pass --variable NAME with one of 'A' (2 x 2), 'B' (3 x 3)",
        ),
        (["y.npy", "--variable", "A"], "omit --variable"),
    ],
)
def test_variable_error_names_option(command, arguments, hint):
    np.savez("variable=1.npz", A=np.eye(2), B=np.eye(3))
    status, _, stderr = command(*arguments)
    assert status == 1
    assert stderr.startswith(f"error: {arguments[0]}: ")
    assert stderr.endswith(f"; {hint}\n")


def test_rank_zero_is_reported(command):
    np.save("identity.npy", np.eye(40))
    status, stdout, _ = command("identity.npy", "-o", "x.npy", "--plot", "x.png")
    assert (status, np.load("x.npy").shape) == (0, (40, 0))
    assert "No eigenvalue stands clear" in stdout


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["y.npy", "-o", "y.npy"], "is the input"),
        (["rectangular.npy", "--symmetric"], "symmetric"),
        (["missing.npy"], "missing.npy"),
    ],
)
def test_user_error_prints_one_line_and_preserves_input(command, sample, arguments, cause):
    np.save("rectangular.npy", np.ones((3, 5)))
    status, stdout, stderr = command(*arguments)
    assert (status, stdout, stderr.count("\n")) == (1, "", 1)
    assert cause in stderr
    np.testing.assert_array_equal(np.load("y.npy"), sample.matrix)


def test_uncertainty_matches_library(command, sample):
    expected = fa.estimate(sample.matrix)
    command("y.npy", "--uncertainty", "u.csv")
    table = pd.read_csv("u.csv")
    assert table.columns.tolist() == ["posterior_std_1", "row_scale"]
    np.testing.assert_allclose(table, np.c_[expected.posterior_std, expected.row_scale], atol=1e-9)
