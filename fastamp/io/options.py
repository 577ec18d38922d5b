"""The keyword arguments of `read_matrix`, and the formats that accept each."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fastamp.io.errors import VARIABLE, Argument, ContentError


@dataclass(frozen=True)
class ReadOptions:
    variable: str | None
    symmetric: bool | None
    header: bool | None
    index_column: str | Literal[False] | None
    drop_columns: tuple[str, ...]

    @property
    def has_table_layout(self) -> bool:
        return self.header is not None or self.index_column is not None or bool(self.drop_columns)

    def check_format(self, file_format: str) -> None:
        """Raise if an argument was passed that `file_format` would ignore."""
        has_columns = file_format in ("text", ".parquet")
        if self.variable is not None and file_format not in (".npz", ".mat", ".h5ad"):
            lacking, argument = "named variables", VARIABLE
        elif self.header is not None and file_format != "text":
            lacking, argument = "header line", Argument("header=", "--header and --no-header")
        elif self.index_column is not None and not has_columns:
            lacking, argument = "index column", Argument("index_column=", "--index-column")
        elif self.drop_columns and not has_columns:
            lacking, argument = "columns to drop", Argument("drop_columns=", "--drop-column")
        else:
            return
        raise ContentError(f"a {file_format} file has no {lacking}; omit ", argument)


def validate_options(
    variable: Any, symmetric: Any, header: Any, index_column: Any, drop_columns: Any
) -> ReadOptions:
    if not isinstance(variable, str | None):
        raise TypeError(f"variable must be a str or None, got {type(variable).__name__}")
    if not (index_column is False or isinstance(index_column, str | None)):
        raise TypeError(f"index_column must be a str, False or None, got {index_column!r}")
    is_collection = isinstance(drop_columns, Iterable) and not isinstance(drop_columns, str)
    names = tuple(drop_columns) if is_collection else (drop_columns,)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"drop_columns must be a str or a sequence of str, got {drop_columns!r}")
    symmetric, header = _validate_flag("symmetric", symmetric), _validate_flag("header", header)
    return ReadOptions(variable, symmetric, header, index_column, names)


def _validate_flag(name: str, value: Any) -> bool | None:
    if not isinstance(value, bool | np.bool | None):
        raise TypeError(f"{name} must be True, False or None, got {value!r}")
    return None if value is None else bool(value)
