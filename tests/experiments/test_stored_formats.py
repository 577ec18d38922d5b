"""Test that files from released versions are read completely and resume without recomputation."""

import csv
import shutil
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastamp as fa
from fastamp.cli import main
from fastamp.experiments import read_sweep
from tests.experiments.data.saved_sweep import ALGORITHMS, MODELS, OPTIONS, denoise_tanh

DATA_DIRECTORY = Path(__file__).parent / "data"
parametrize_formats = pytest.mark.parametrize("path", [1, 2], indirect=True)


class RejectingExecutor(Executor):
    def submit(self, *arguments):
        pytest.fail("a saved cell was recomputed")


@pytest.fixture
def path(request, tmp_path):
    source = DATA_DIRECTORY / f"format_{getattr(request, 'param', 1)}.csv"
    return Path(shutil.copy(source, tmp_path / "cells.csv"))


def read_lines(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def resume_sweep(path, models=MODELS, algorithms=ALGORITHMS):
    return fa.sweep(models, algorithms, output=path, executor=RejectingExecutor(), **OPTIONS)


def assert_same_rows(actual, expected):
    tables = (
        table.sort_values(["snr", "algorithm"], ignore_index=True) for table in (actual, expected)
    )
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@parametrize_formats
def test_file_is_read_completely_and_plotted(path):
    contents, lines, table = path.read_bytes(), read_lines(path), read_sweep(path)
    assert len(table) == len(MODELS) * len(ALGORITHMS)
    assert list(table.mse) == [float(line["mse"]) for line in lines]
    assert set(table.algorithm) == set(ALGORITHMS)
    assert read_sweep(path, per_iteration=True).iteration.max() == OPTIONS["iterations"]
    with pytest.raises(SystemExit, match="0"):
        main(["plot", "sweep", str(path), "-o", str(path.with_suffix(".png"))])
    assert path.with_suffix(".png").stat().st_size > 0
    assert path.read_bytes() == contents


@parametrize_formats
def test_file_resumes_without_recomputation(path):
    expected = read_sweep(path)
    for _ in range(2):
        assert_same_rows(resume_sweep(path), expected)
    assert_same_rows(read_sweep(path), expected)


@pytest.mark.parametrize("path", [2], indirect=True)
def test_seeds_are_unchanged(path):
    # The top eigenvector depends on the sample alone, not on any algorithm's details.
    algorithms = {"=pca, λ": fa.OptimalSpectral()}
    saved = read_sweep(path).query("algorithm in @algorithms").sort_values("snr")
    recomputed = fa.sweep(MODELS, algorithms, **OPTIONS).sort_values("snr")
    np.testing.assert_allclose(recomputed.overlap, saved.overlap, rtol=1e-7)


def test_migration_keeps_a_backup_and_every_cell(path):
    path.chmod(0o600)
    original, saved = path.read_bytes(), read_lines(path)
    fa.sweep(
        [MODELS[0], fa.SpikedModel(9.0)], {"correct": ALGORITHMS["correct"]}, output=path, **OPTIONS
    )
    backup = path.with_name("cells.csv.bak")
    assert (backup.read_bytes(), backup.stat().st_mode) == (original, path.stat().st_mode)
    *migrated, added = read_lines(path)
    for old, new in zip(saved, migrated, strict=True):
        assert {name for name in old if old[name] != new[name]} == {"cell", "format"}
        assert (new["version"], new["format"]) == ("0.1.0", "fastamp-sweep-2")
    assert (added["snr"], added["version"]) == ("9.0", fa.__version__)
    # Cells outside the grid of the migrating sweep are matched by a later one.
    assert len(resume_sweep(path)) == len(saved)


def test_migration_does_not_overwrite_an_earlier_backup(path):
    original = path.read_bytes()
    path.with_name("cells.csv.bak").write_text("earlier")
    resume_sweep(path)
    assert path.with_name("cells.csv.bak").read_text() == "earlier"
    assert path.with_name("cells.csv.2.bak").read_bytes() == original


@parametrize_formats
@pytest.mark.parametrize(
    "algorithms",
    [
        {"denoiser": fa.GaussianAMP(denoiser=partial(denoise_tanh, gain=0.75))},
        {"correct": lambda model: fa.OAMP(model.prior, model.noise, model.snr)},
        {"correct": lambda model: replace(ALGORITHMS["correct"](model), prior=fa.priors.Sphere())},
    ],
)
def test_different_algorithm_with_a_saved_label_is_rejected(path, algorithms):
    contents = path.read_bytes()
    with pytest.raises(ValueError, match="new label"):
        resume_sweep(path, MODELS[0], algorithms)
    assert path.read_bytes() == contents


@parametrize_formats
@pytest.mark.parametrize(
    "options",
    [
        {"lineterminator": "\r\n"},
        {"lineterminator": "\r"},
        {"lineterminator": "\r\n\r\n"},
        {"quoting": csv.QUOTE_ALL},
    ],
)
@pytest.mark.parametrize("ending", ["", "\n", "\n,,,,\n"])
def test_file_rewritten_by_an_editor_resumes(path, options, ending):
    expected = read_sweep(path)
    text = pd.read_csv(path, dtype=str, keep_default_na=False).to_csv(index=False, **options)
    path.write_text(text.rstrip() + ending, encoding="utf-8-sig", newline="")
    assert_same_rows(read_sweep(path), expected)
    resume_sweep(path, MODELS[0], {"=pca, λ": fa.OptimalSpectral()})
    assert_same_rows(read_sweep(path), expected)


@parametrize_formats
def test_read_only_file_resumes_if_it_is_complete(path, monkeypatch):
    contents = path.read_bytes()
    monkeypatch.setattr("os.access", lambda *_: False)  # permission bits do not stop root
    assert_same_rows(resume_sweep(path), read_sweep(path))
    with pytest.raises(PermissionError, match="read-only"):
        resume_sweep(path, fa.SpikedModel(9.0))
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], contents)


@pytest.mark.parametrize("base", [fa.spectra.Spectrum, fa.priors.Prior])
def test_base_classes_have_no_public_cached_property(base):
    """A cached value is an instance attribute, so a public one would change the saved repr."""
    members = {name: getattr(base, name) for name in dir(base) if not name.startswith("_")}
    assert not [name for name, member in members.items() if isinstance(member, cached_property)]
