"""Read and encode saved sweeps: CSV files with one cell or one trial per line."""

# Lets `inspect.signature` read annotations that name the lazily imported pandas.
from __future__ import annotations

import codecs
import csv
import io
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .table import (
    AGGREGATE_COLUMNS,
    COLUMNS,
    KEY_COLUMNS,
    RECTANGULAR_COLUMNS,
    Row,
    get_row_key,
    make_table,
    merge_trial_rows,
)

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT, FORMAT_1 = "fastamp-sweep-2", "fastamp-sweep-1"
#: `FORMAT` with the columns of rectangular models. Only a file that has one uses it.
RECTANGULAR_FORMAT = "fastamp-sweep-3"
#: One line for each trial, with the columns of rectangular models.
TRIAL_FORMAT = "fastamp-sweep-4"
# `trials` tells whether a cell's lines are complete.
_TRIAL_FIELDS = {**KEY_COLUMNS, "trial": int, "trials": int} | {
    name: dtype for name, dtype in RECTANGULAR_COLUMNS.items() if name not in AGGREGATE_COLUMNS
}
_COMMON_FIELDS = {"settings": str, "cell": str, "curves": dict}
# The format comes last, so that it marks a line as complete.
_METADATA_FIELDS = {**_COMMON_FIELDS, "probe": list, "version": str, "format": str}
_FIELDS: dict[str, dict[str, type]] = {
    FORMAT: COLUMNS | _METADATA_FIELDS,
    FORMAT_1: {**COLUMNS, **_COMMON_FIELDS, "format": str},
    RECTANGULAR_FORMAT: RECTANGULAR_COLUMNS | _METADATA_FIELDS,
    TRIAL_FORMAT: _TRIAL_FIELDS | _METADATA_FIELDS,
}
HEADERS = {name: (",".join(fields) + "\n").encode() for name, fields in _FIELDS.items()}
# A leading apostrophe prevents a spreadsheet from evaluating text as a formula.
_ESCAPED_PREFIXES = ("=", "+", "-", "@", "'")


def read_sweep(
    path: str | os.PathLike[str], *, per_iteration: bool = False, per_trial: bool | None = None
) -> DataFrame:
    """Read the cells that a sweep has saved.

    The file is neither locked nor modified, so the sweep may still be running. A truncated last
    line is ignored.

    Parameters
    ----------
    path : str or path-like
        The `output` file of a sweep, in any of the formats `fastamp-sweep-1` to `fastamp-sweep-4`.
    per_iteration : bool, default False
        Return one row per cell and iteration, numbered from 1 in the column `iteration`.
    per_trial : bool, optional
        Return one row per trial if true, and the means if false. The default is what the file has.

    Returns
    -------
    pandas.DataFrame
        The saved cells in completion order, with the columns that `sweep` returns.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If `path` is not a regular file, is not a sweep, or is corrupt; or if `per_trial` is true
        and the file has only means.
    """
    rows = read_rows(Path(path))
    return make_table(rows, per_iteration, resolve_per_trial(rows, per_trial, path))


def resolve_per_trial(rows: list[Row], per_trial: bool | None, path: object) -> bool:
    """Validate `per_trial` against the saved `rows`. `None` becomes whether they have trials."""
    if per_trial and any("trial_rows" not in row for row in rows):
        raise ValueError(
            f"{path} contains means without their trials, since it was saved without per_trial; "
            "use another file for per-trial rows"
        )
    return any("trial_rows" in row for row in rows) if per_trial is None else per_trial


def encode_rows(rows: Iterable[Row], file_format: str) -> bytes:
    """Encode rows as lines of `file_format`, without the header."""
    text = io.StringIO()
    if file_format == TRIAL_FORMAT:
        rows = (row | trial_row for row in rows for trial_row in row["trial_rows"])
    rows = (row | {"format": file_format} for row in rows)
    lines = ([_encode_field(row.get(name)) for name in _FIELDS[file_format]] for row in rows)
    # Quoting keeps text in one field if a spreadsheet also splits at semicolons.
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(lines)
    return text.getvalue().encode(errors="backslashreplace")


def check_regular_file(path: Path) -> None:
    """Raise `ValueError` if `path` exists and is a directory, a pipe or a device."""
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file; pass a file path")


def read_rows(path: Path) -> list[Row]:
    """Read the complete cells in any format, accepting any line ending, quoting or BOM."""
    import pandas as pd

    check_regular_file(path)
    with path.open("rb") as file:
        prefix = file.read(2 * len(HEADERS[RECTANGULAR_FORMAT]))
        # The process may have been killed before its first row.
        if any(header.startswith(prefix) for header in HEADERS.values()):
            return []
        file_format = _detect_format(prefix, path)
        contents = prefix + file.read()
    fields = _FIELDS[file_format]
    if not contents.endswith((f'"{file_format}"'.encode(), f",{file_format}".encode())):
        # A process killed during a write leaves a truncated line.
        contents = contents[: max(map(contents.rfind, b"\r\n")) + 1] or contents
    try:
        # Read as text, so that floats are parsed exactly and a label such as NA stays a string.
        table = pd.read_csv(io.BytesIO(contents), dtype=str, keep_default_na=False)
        lines = [line for line in table.to_dict("records") if any(line.values())]
        if any(line["format"] != file_format for line in lines):
            raise ValueError(f"not every line is in the format {file_format}")
        rows = [
            {name: _decode_field(line[name], fields[name]) for name in fields} for line in lines
        ]
        return _group_trial_rows(rows) if file_format == TRIAL_FORMAT else rows
    except ValueError as error:
        raise ValueError(
            f"{path} cannot be read: {error}; repair it or choose another file"
        ) from None


def _group_trial_rows(trial_rows: list[Row]) -> list[Row]:
    """Return a row for each cell, without a last cell whose write was interrupted."""
    groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in trial_rows:
        if None in (row["trial"], row["trials"], row["curves"]):
            raise ValueError("a line has an empty trial, trials or curves")
        groups[get_row_key(row), row["cell"]].append(row)
    cell_rows = []
    for group in groups.values():
        group.sort(key=itemgetter("trial"))
        indices, trial_count = [row["trial"] for row in group], group[0]["trials"]
        is_prefix = indices == list(range(len(group)))
        if is_prefix and len(group) == trial_count:
            cell_rows.append(merge_trial_rows(group))
        elif not (is_prefix and len(group) < trial_count and group[-1] is trial_rows[-1]):
            raise ValueError(
                "{algorithm} at snr = {snr} and n = {n} does not have exactly one line for each "
                "of its {trials} trials".format(**group[0])
            )
    return cell_rows


def _detect_format(prefix: bytes, path: Path) -> str:
    header = (prefix.removeprefix(codecs.BOM_UTF8).splitlines() or [b""])[0].replace(b'"', b"")
    for file_format, fields in _FIELDS.items():
        if header == ",".join(fields).encode():
            return file_format
    raise ValueError(
        f"{path} is not a sweep: line 1 is not the comma-separated header of "
        f"{' or '.join(_FIELDS)}; choose another file"
    )


def _encode_field(value: Any) -> Any:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, separators=(",", ":"))
    return f"'{value}" if isinstance(value, str) and value.startswith(_ESCAPED_PREFIXES) else value


def _decode_field(text: str, field_type: type) -> Any:
    if not text:
        return None
    if field_type not in (dict, list):
        return field_type(text.removeprefix("'"))
    if not isinstance(value := json.loads(text), field_type):
        raise ValueError(f"expected a JSON {field_type.__name__}, got {text[:40]!r}")
    return value
