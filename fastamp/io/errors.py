"""The exceptions that the readers raise. `read_matrix` adds the path to their messages."""

import shlex
from typing import NamedTuple


class Argument(NamedTuple):
    """An argument that an error message recommends, in the syntax of each interface."""

    python: str
    command_line: str


VARIABLE = Argument("variable=", "--variable ")
TABLE_HINT = ("; for a data table, pass ", Argument("symmetric=False", "--no-symmetric"))
NO_INDEX_COLUMN = Argument("index_column=False", "--no-index-column")
HEADER, NO_HEADER = Argument("header=True", "--header"), Argument("header=False", "--no-header")


def make_index_argument(name: str) -> Argument:
    return Argument(f"index_column={name!r}", f"--index-column {shlex.quote(name)}")


def make_drop_argument(names: list[str]) -> Argument:
    options = " ".join(f"--drop-column {shlex.quote(name)}" for name in names)
    return Argument(f"drop_columns={names!r}", options)


class ContentError(ValueError):
    """Invalid file content. Its strings and `Argument`s form one line with the cause and a hint."""

    def format_message(self, syntax: str) -> str:
        """Join the parts, with each `Argument` in `syntax`, which is one of its field names."""
        parts = (part if isinstance(part, str) else getattr(part, syntax) for part in self.args)
        return "".join(parts).rstrip()

    def __str__(self) -> str:
        return self.format_message("python")


class ColumnError(ContentError):
    """A column of a data table is not a feature, or may not be."""


class ShapeError(ContentError):
    """The content is not square, so it may be a data table."""
