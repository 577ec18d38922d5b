"""Writing the estimated components."""

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Set
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fastamp.io.atomic import write_atomically
from fastamp.io.validation import convert_to_path

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
# Stricter than a number in an input file: a spreadsheet evaluates "-inf" as a formula.
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def validate_output_path(path: Path, input_path: Path, option: str = "--output") -> None:
    """Raise if the output `path` cannot be written or would replace `input_path`."""
    _check_suffix(path)
    if path.exists() and input_path.exists() and path.samefile(input_path):
        raise ValueError(f"output {path} is the input file; pass another name as {option}")
    if path.is_dir():
        raise IsADirectoryError(f"output {path} is a directory; pass a file name")
    directory = path.resolve().parent
    if not directory.is_dir():
        raise FileNotFoundError(
            f"directory {directory} does not exist; create it or choose another"
        )
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise _make_write_error(path, error) from None


def write_components(
    path: str | os.PathLike[str], components: ArrayLike, names: Iterable[str] | None = None
) -> None:
    """Write estimated components to a .npy or .csv file.

    Parameters
    ----------
    path : str or os.PathLike
        The output file, whose suffix selects the format. An existing file is replaced atomically,
        and keeps its permissions.
    components : array_like of shape (N, rank)
        Real values, one column for each component, such as `Estimate.components`, `scores` or
        `loadings`. The rank may be 0.
    names : iterable of str, optional
        The name of each of the N rows, such as `NamedMatrix.names`. A .csv file has them in a
        first column, ``name``. A .npy file does not store them.

    Raises
    ------
    TypeError
        If `path` is not a path, `components` are not real numbers, or `names` are not strings.
    ValueError
        If the suffix is not .npy or .csv, `components` is not two-dimensional, or the length of
        `names` is not N.
    OSError
        If the file cannot be written. An existing file is then unchanged.

    See Also
    --------
    read_matrix : Read a matrix and its names.

    Notes
    -----
    A name that a spreadsheet would evaluate as a formula, such as ``=A1``, is written with a
    leading apostrophe.

    Examples
    --------
    >>> from pathlib import Path
    >>> from fastamp.io import write_components
    >>> write_components("components.csv", [[1.0], [-0.5]], names=["a", "b"])
    >>> Path("components.csv").read_text().splitlines()
    ['name,component_1', 'a,1.0', 'b,-0.5']
    """
    path = convert_to_path(path)
    _check_suffix(path)
    components = _validate_components(components)
    names = None if names is None else _validate_names(names, len(components))
    header = [f"component_{index + 1}" for index in range(components.shape[1])]
    write_columns(path, components, header, names)


def write_columns(
    path: Path, values: np.ndarray, header: list[str], names: list[str] | None
) -> None:
    """Write validated `values` atomically. Only a .csv file has the `header` and row `names`."""
    try:
        with write_atomically(path) as temporary_path:
            if path.suffix.lower() == ".csv":
                _write_csv(temporary_path, values, header, names)
            else:
                with temporary_path.open("wb") as file:  # given a name, NumPy appends to ".NPY"
                    np.save(file, values, allow_pickle=False)
    except OSError as error:
        raise _make_write_error(path, error) from None


def _validate_components(components: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(components)
    except ValueError:
        raise ValueError(
            "components must have shape (N, rank), got rows of unequal length"
        ) from None
    if array.dtype.kind not in "iuf":
        raise TypeError(
            "components must be an array of real numbers, "
            f"got {type(components).__name__} with dtype {array.dtype}"
        )
    if array.ndim != 2:
        hint = "; pass one component as components[:, None]" if array.ndim == 1 else ""
        raise ValueError(f"components must have shape (N, rank), got {array.shape}{hint}")
    return array


def _validate_names(names: Iterable[str], row_count: int) -> list[str]:
    if isinstance(names, str | bytes | Set) or not np.iterable(names):
        raise TypeError(f"names must be a sequence of str or None, got {type(names).__name__}")
    names = list(names)
    for index, name in enumerate(names):
        if not isinstance(name, str):
            raise TypeError(f"names must contain only str, got names[{index}] = {name!r}")
    if len(names) != row_count:
        raise ValueError(
            f"names must have length {row_count}, the row count of components, got {len(names)}"
        )
    return names


def _write_csv(path: Path, values: np.ndarray, header: list[str], names: list[str] | None) -> None:
    rows: Iterable[list] = map(np.ndarray.tolist, values)
    if names is not None:
        header = ["name", *header]
        rows = ([_escape_formula(name), *row] for name, row in zip(names, rows, strict=True))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(chain([header], rows))


def _escape_formula(name: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `name` as a formula."""
    is_formula = name.startswith(_FORMULA_PREFIXES) and not _PLAIN_NUMBER.fullmatch(name)
    return f"'{name}" if is_formula else name


def _check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".npy", ".csv"):
        raise ValueError(f"output {path} has an unknown format; end its name in .npy or .csv")


def _make_write_error(path: Path, error: OSError) -> OSError:
    return type(error)(f"cannot write {path}: {error.strerror or error}; choose another directory")
