"""The public interface of `fastamp.io`: arguments, the result type, docstrings and imports."""

import dataclasses
import doctest
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastamp.io
from fastamp.io import NamedMatrix, read_matrix, write_components

COMPONENTS = [[1.0], [-0.5]]


class CustomPath:
    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        return self.path


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path_type", [str, Path, CustomPath])
def test_path_types_are_accepted(path_type):
    write_components(path_type("matrix.npy"), np.eye(2))
    np.testing.assert_array_equal(read_matrix(path_type("matrix.npy")).matrix, np.eye(2))


@pytest.mark.parametrize("path", [None, 3, b"matrix.csv", io.StringIO(), np.eye(2)])
def test_invalid_path_type_is_rejected(path):
    message = f"path must be a str or os.PathLike, got {type(path).__name__}"
    with pytest.raises(TypeError, match=message):
        read_matrix(path)
    with pytest.raises(TypeError, match=message):
        write_components(path, COMPONENTS)


@pytest.mark.parametrize("variable", [0, b"Y", ["Y"]])
def test_invalid_variable_type_is_rejected(variable):
    np.savez("matrix.npz", Y=np.eye(2))
    with pytest.raises(TypeError, match="variable must be a str or None, got"):
        read_matrix("matrix.npz", variable=variable)


def test_variable_error_is_picklable():
    np.savez("matrix.npz", A=np.eye(2), B=np.eye(3))
    with pytest.raises(ValueError, match=r"^matrix\.npz: .*variable=NAME to choose one$") as error:
        read_matrix("matrix.npz")
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


@pytest.mark.parametrize("path", ["out.csv", "out.npy"])
@pytest.mark.parametrize(
    ("components", "names", "error_type", "message"),
    [
        ([1.0, 2.0], None, ValueError, r"\(N, rank\), got \(2,\); .*components\[:, None\]"),
        (np.ones((2, 1, 1)), None, ValueError, r"\(N, rank\), got \(2, 1, 1\)$"),
        ([[1.0], [2.0, 3.0]], None, ValueError, "components .*rows of unequal length"),
        ([[1j]], None, TypeError, "components .*real numbers.*complex128"),
        ([["1"]], None, TypeError, "components .*real numbers"),
        (None, None, TypeError, "components .*got NoneType"),
        (COMPONENTS, ["a"], ValueError, "names must have length 2.*got 1"),
        (COMPONENTS, [], ValueError, "names must have length 2.*got 0"),
        (COMPONENTS, "ab", TypeError, "names must be a sequence.*got str"),
        (COMPONENTS, {"a", "b"}, TypeError, "names must be a sequence.*got set"),
        (COMPONENTS, 2, TypeError, "names must be a sequence.*got int"),
        (COMPONENTS, ["a", 7], TypeError, r"names\[1\] = 7"),
    ],
)
def test_invalid_arguments_write_no_file(tmp_path, path, components, names, error_type, message):
    with pytest.raises(error_type, match=message):
        write_components(path, components, names)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("container", [tuple, iter, np.array, pd.Index])
def test_name_containers_are_accepted(container):
    write_components("out.csv", COMPONENTS, container(["a", "b"]))
    assert Path("out.csv").read_text().splitlines() == ["name,component_1", "a,1.0", "b,-0.5"]


def test_result_is_frozen_and_picklable():
    Path("matrix.csv").write_text(",x,y\na,1,2\nb,2,3\n")
    result = pickle.loads(pickle.dumps(read_matrix("matrix.csv")))
    assert (result.row_names, result.column_names) == (["a", "b"], ["x", "y"])
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.row_names = None


def test_repr_omits_values_and_inner_names():
    assert repr(NamedMatrix(np.eye(4), list("abcd"))) == (
        "NamedMatrix(matrix=<ndarray of shape (4, 4)>, "
        "row_names=['a', ..., 'd'], column_names=None)"
    )


@pytest.mark.parametrize("function", [read_matrix, write_components])
def test_docstring_examples_pass(function):
    [example] = doctest.DocTestFinder().find(function, globs={})
    results = doctest.DocTestRunner().run(example)
    assert results.attempted and not results.failed


def test_only_public_names_are_exported():
    assert fastamp.io.__all__ == ["NamedMatrix", "read_matrix", "write_components"]


def test_import_and_npy_read_load_no_other_reader():
    np.save("matrix.npy", np.eye(2))
    script = "import sys, fastamp.io; fastamp.io.read_matrix('matrix.npy'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    libraries = {"pandas", "h5py", "matplotlib", "typer", "scipy.io"}
    readers = {"fastamp.io.matlab", "fastamp.io.matrix_market", "fastamp.io.text"}
    assert not (libraries | readers).intersection(modules)


@pytest.mark.parametrize(
    "options", [{"symmetric": "no"}, {"header": 0}, {"index_column": 0}, {"drop_columns": [3]}]
)
def test_invalid_option_type_is_rejected(options):
    with pytest.raises(TypeError, match=f"{next(iter(options))} must be"):
        read_matrix("matrix.csv", **options)


@pytest.mark.parametrize(
    "options", [{"header": True}, {"index_column": "a"}, {"drop_columns": "a"}]
)
def test_option_that_format_would_ignore_is_rejected(options):
    np.save("matrix.npy", np.eye(2))
    with pytest.raises(ValueError, match=f"omit {next(iter(options))}=$"):
        read_matrix("matrix.npy", **options)
