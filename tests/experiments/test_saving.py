"""Test saving and resuming a sweep."""

import csv
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fastamp as fa
from fastamp.experiments import read_sweep

MODELS = [fa.SpikedModel(snr, fa.spectra.Uniform()) for snr in (2.0, 4.0)]
ALGORITHMS = {"pca": fa.OptimalSpectral(), "amp": fa.CorrectAMP()}


class CountingExecutor(ThreadPoolExecutor):
    submit_count = 0

    def submit(self, *args):
        self.submit_count += 1
        return super().submit(*args)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cells.csv"


def run_sweep(output, algorithms=ALGORITHMS, models=MODELS, **options):
    options = {"trials": 2, "init": 0.3, "iterations": 5, **options}
    return fa.sweep(models, algorithms, 300, output=output, **options)


def assert_tables_equal(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def sort_rows(table):
    return table.sort_values(["snr", "algorithm"], kind="stable", ignore_index=True)


def test_file_is_readable_by_pandas_and_floats_round_trip(path):
    table = run_sweep(path)
    csv_table = sort_rows(pd.read_csv(path, converters={"mse": float}))
    assert_tables_equal(csv_table[["mse", "n"]], sort_rows(table)[["mse", "n"]])
    assert set(csv_table.format) == {"fastamp-sweep-2"}
    assert set(csv_table.version) == {fa.__version__}
    assert_tables_equal(sort_rows(read_sweep(path)), sort_rows(table))
    iteration_table = run_sweep(None, per_iteration=True)
    assert_tables_equal(sort_rows(read_sweep(path, per_iteration=True)), sort_rows(iteration_table))


def test_rerun_computes_only_missing_cells(path):
    run_sweep(path, models=MODELS[1])
    with CountingExecutor() as executor:
        assert_tables_equal(run_sweep(path, executor=executor), run_sweep(None))
        assert executor.submit_count == 3  # two trials and the theory, for one model
        saved = path.read_bytes()
        assert len(run_sweep(path, {"amp": fa.CorrectAMP()}, executor=executor)) == 2
        assert (executor.submit_count, path.read_bytes()) == (3, saved)


def test_file_truncated_at_any_offset_resumes(path):
    labels = {'λ, "pca"': fa.OptimalSpectral(), "amp": fa.CorrectAMP()}
    expected, contents = run_sweep(path, labels), path.read_bytes()
    offsets = [0, 10, contents.index("λ".encode()) + 1, *range(len(contents) - 3, len(contents))]
    for offset in [*offsets, *np.random.default_rng(0).integers(len(contents), size=12)]:
        path.write_bytes(contents[:offset])
        assert_tables_equal(run_sweep(path, labels), expected)
        assert sorted(path.read_bytes().splitlines()) == sorted(contents.splitlines())


def test_killed_sweep_resumes_to_the_same_table(path):
    expression = (
        "fa.sweep([fa.SpikedModel(2 + k / 8) for k in range(60)], "
        "[fa.CorrectAMP(), lambda m: fa.GaussianSpectral(m.snr)], 2000, trials=3, output=output)"
    )
    script = path.with_name("no_main_guard.py")
    script.write_text(f"import fastamp as fa\noutput = {str(path)!r}\n{expression}\n")
    with subprocess.Popen([sys.executable, script]) as child:
        line_count = np.random.default_rng().integers(3, 40)
        while child.poll() is None and (
            not path.exists() or path.read_text().count("\n") < line_count
        ):
            time.sleep(0.002)
        child.kill()
    assert 0 < len(read_sweep(path)) < 120
    assert_tables_equal(
        *(eval(expression, {"fa": fa, "output": output}) for output in (path, None))
    )
    assert len(pd.read_csv(path)) == 120


@pytest.mark.parametrize(
    "overrides",
    [
        {"trials": 3},
        {"rng": 1},
        {"init": "spectral"},
        {"iterations": 6},
        {"tol": 0},
        {"sampler": "fast"},
        {"dtype": "float32"},
    ],
)
def test_file_with_other_settings_is_rejected_and_unchanged(path, overrides):
    run_sweep(path)
    path.write_bytes(saved := path.read_bytes()[:-40])
    with pytest.raises(
        ValueError, match=f"this sweep has {next(iter(overrides)).replace('rng', 'seed')}="
    ):
        run_sweep(path, **overrides)
    assert path.read_bytes() == saved


@pytest.mark.parametrize("contents", [b"a,b\n1,2\n", b"notes", b"\n", b"\x93NUMPY\xff\x00"])
def test_non_sweep_file_is_rejected_and_unchanged(path, contents):
    path.write_bytes(contents)
    with pytest.raises(ValueError, match="is not a sweep"):
        run_sweep(path)
    assert path.read_bytes() == contents


@pytest.mark.parametrize("replacement", [(b"sweep-2", b"sweep-3"), (b",300,", b","), (b"{", b"")])
def test_corrupt_or_newer_file_is_rejected_and_unchanged(path, replacement):
    run_sweep(path)
    path.write_bytes(saved := path.read_bytes().replace(*replacement, 1))
    with pytest.raises(ValueError, match="cannot be read"):
        run_sweep(path)
    assert path.read_bytes() == saved


def test_invalid_output_path_is_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        run_sweep(tmp_path / "missing" / "cells.csv")
    with pytest.raises(ValueError, match="not a regular file"):
        run_sweep(tmp_path)


def test_different_function_with_a_saved_label_is_rejected(path):
    run_sweep(path, fa.GaussianAMP(denoiser=lambda x, t: (x / 2, 1 / 2)), MODELS[0], iterations=1)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match="new label"):
        run_sweep(
            path, fa.GaussianAMP(denoiser=lambda x, t: (x / 3, 1 / 3)), MODELS[0], iterations=1
        )
    assert path.read_bytes() == saved


def test_failed_cell_is_recorded_and_retried(path):
    factor_path = path.with_name("factor.txt")

    def denoiser(x, t):
        factor = float(factor_path.read_text())
        return factor * x, factor

    algorithms = {"custom": fa.GaussianAMP(denoiser=denoiser), "pca": fa.OptimalSpectral()}
    run_sweep(path, algorithms, MODELS[0], iterations=1)
    assert list(pd.read_csv(path).status) == ["failed", "converged"]
    factor_path.write_text("0.5")
    resumed, expected = (
        run_sweep(output, algorithms, MODELS[0], iterations=1) for output in (path, None)
    )
    assert_tables_equal(resumed, expected)
    assert list(pd.read_csv(path).status) == ["converged", "iteration limit"]


def test_labels_are_escaped_for_spreadsheets_and_round_trip(path):
    labels = ["=1+1", "+a", "-b", "@c", "'d", "NA", "\t=two\nlines"]
    run_sweep(
        path, {label: fa.GaussianSpectral(2 + k) for k, label in enumerate(labels)}, MODELS[0]
    )
    with path.open(newline="") as file:
        written = [row["algorithm"] for row in csv.DictReader(file)]
    assert written == ["'=1+1", "'+a", "'-b", "'@c", "''d", "NA", "'=two lines"]
    assert list(read_sweep(path).algorithm) == [*labels[:-1], "=two lines"]


def test_second_writer_is_rejected_while_file_is_locked(path):
    expression = (
        f"fa.sweep(fa.SpikedModel(4.0), fa.CorrectAMP(), 300, trials=2, output={str(path)!r})"
    )
    errors = []

    class SecondWriterExecutor(ThreadPoolExecutor):
        def submit(self, *arguments):
            if not errors:
                command = [sys.executable, "-c", f"import fastamp as fa; {expression}"]
                errors.append(subprocess.run(command, capture_output=True, text=True).stderr)
                (link := path.with_name("link.csv")).symlink_to(path)
                with pytest.raises(BlockingIOError):
                    run_sweep(link)
            return super().submit(*arguments)

    with SecondWriterExecutor() as executor:
        table = run_sweep(path, executor=executor)
    assert "is locked by another sweep" in errors[0]
    assert_tables_equal(run_sweep(path), table)
    assert len(read_sweep(path)) == len(table)


def test_value_error_in_a_prediction_fails_the_cell_and_is_retried(path):
    def denoiser(x, t):
        if len(x) > max_length:
            raise ValueError("too long")
        return x / 2, 0.5

    max_length = 1000
    row = run_sweep(path, fa.GaussianAMP(denoiser=denoiser), MODELS[0]).iloc[0]
    assert (row.status, row.error) == ("failed", "ValueError: too long")
    max_length = np.inf
    row = run_sweep(path, fa.GaussianAMP(denoiser=denoiser), MODELS[0]).iloc[0]
    assert row.theory_overlap > 0 and pd.isna(row.error)
    assert len(read_sweep(path)) == 1
