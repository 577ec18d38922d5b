import csv
import tempfile
from pathlib import Path

import numpy as np
import pytest

from fastamp.io import write_components
from fastamp.io.writing import validate_output_path

COMPONENTS = np.random.default_rng(0).standard_normal((3, 2))


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("name", ["out.npy", "OUT.NPY"])
@pytest.mark.parametrize("rank", [0, 2])
def test_npy_round_trips(tmp_path, name, rank):
    write_components(tmp_path / name, COMPONENTS[:, :rank], ["a", "b", "c"])
    np.testing.assert_array_equal(np.load(tmp_path / name), COMPONENTS[:, :rank], strict=True)
    assert list(tmp_path.iterdir()) == [tmp_path / name]


@pytest.mark.parametrize("names", [None, ["a", 'b, "x"', "é"]])
@pytest.mark.parametrize("rank", [0, 2])
def test_csv_round_trips(tmp_path, names, rank):
    write_components(tmp_path / "out.csv", COMPONENTS[:, :rank], names)
    header, *rows = read_rows(tmp_path / "out.csv")
    if names:
        assert [row.pop(0) for row in (header, *rows)] == ["name", *names]
    assert header == ["component_1", "component_2"][:rank]
    np.testing.assert_array_equal(np.array(rows, float), COMPONENTS[:, :rank], strict=True)


@pytest.mark.parametrize(
    "name", [*(f"{prefix}A1" for prefix in "=+-@\t\r"), "=1", "-1+2", "-inf", "-", "-1e", "-1\n=2"]
)
def test_formula_name_is_escaped(tmp_path, name):
    write_components(tmp_path / "out.csv", np.array([[-1.0]]), [name])
    assert read_rows(tmp_path / "out.csv")[1] == [f"'{name}", "-1.0"]


@pytest.mark.parametrize("name", ["-1", "+2", "-0.5", "-.5", "-1e-3"])
def test_numeric_name_is_written_unchanged(tmp_path, name):
    write_components(tmp_path / "out.csv", np.array([[-1.0]]), [name])
    assert read_rows(tmp_path / "out.csv")[1] == [name, "-1.0"]


def test_output_validation_creates_no_file(tmp_path):
    validate_output_path(tmp_path / "out.csv", tmp_path / "in.npy")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("out.xlsx", ValueError, r"\.npy or \.csv"),
        ("missing/out.csv", FileNotFoundError, "missing does not exist"),
        ("directory.csv", IsADirectoryError, "is a directory"),
        ("in.csv", ValueError, "is the input file"),
    ],
)
def test_invalid_outputs_are_rejected(tmp_path, name, error, message):
    (tmp_path / "directory.csv").mkdir()
    (tmp_path / "in.csv").touch()
    with pytest.raises(error, match=message):
        validate_output_path(tmp_path / name, tmp_path / "in.csv")


@pytest.mark.parametrize("create_link", [Path.symlink_to, Path.hardlink_to])
def test_link_to_input_is_rejected(tmp_path, create_link):
    (tmp_path / "in.npy").touch()
    create_link(tmp_path / "out.npy", tmp_path / "in.npy")
    with pytest.raises(ValueError, match="is the input file"):
        validate_output_path(tmp_path / "out.npy", tmp_path / "in.npy")


def test_unwritable_directory_is_rejected(tmp_path, monkeypatch):
    def deny_access(**_):  # permission bits do not apply to root
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(tempfile, "TemporaryFile", deny_access)
    with pytest.raises(PermissionError, match=r"cannot write .*out\.csv: Permission denied"):
        validate_output_path(tmp_path / "out.csv", tmp_path / "in.npy")
