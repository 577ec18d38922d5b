"""Parsing the values of a text table, after its labels are removed."""

import re
from collections.abc import Iterator

import numpy as np

from fastamp.io.errors import ContentError
from fastamp.io.text.buffer import Lines
from fastamp.io.text.lines import Line
from fastamp.io.text.numbers import (
    MISSING_VALUES,
    is_number,
    normalize_minus_signs,
    parse_number,
)
from fastamp.io.text.parser import parse_rows, parse_texts

_POSSIBLE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def parse_values(rows: list[Line], width: int, source: Lines | None = None) -> np.ndarray:
    """Parse `rows` of `width` numbers, in place if `source` has their lines."""
    parse_row(rows[0], width)
    syntax = detect_decimal_mark(rows), MISSING_VALUES, np.ones(width, bool)
    if source and (lines := source.find_suffixes(rows)):
        values, unparsed_indices = parse_rows(lines, *syntax)
    else:
        values, unparsed_indices = parse_texts(
            [row.text for row in rows], rows[0].delimiter, *syntax
        )
    for index in unparsed_indices:
        values[index] = parse_row(rows[index], width)
    return values


def parse_row(row: Line, width: int) -> np.ndarray:
    """Parse `width` numbers in Python, with an error that gives the line number."""
    cells = row.split_cells()
    for cell in cells:
        if not is_number(cell):
            content = repr(cell[:40]) if cell else "an empty cell"
            raise ContentError(
                f"line {row.number} has {content} where a number is expected; "
                "write a plain number such as -1234.5"
            )
    if len(cells) != width:
        raise ContentError(
            f"line {row.number} has {len(cells)} values where {width} are expected; "
            "write every row in full, or exactly one triangle"
        )
    return np.fromiter(map(parse_number, cells), float)


def detect_decimal_mark(rows: list[Line]) -> str:
    point, comma = (next(find_numbers_with(mark, rows), None) for mark in ".,")
    if point and comma:
        raise ContentError(
            f"line {point[0]} has {point[1]!r} and line {comma[0]} has {comma[1]!r}; "
            "use one decimal mark throughout, and no thousands separators"
        )
    default_mark = "," if rows[0].delimiter == ";" else "."
    mark = "," if comma else "." if point else default_mark
    example = point or comma
    if (
        example
        and mark != default_mark
        and all(_POSSIBLE_THOUSANDS.fullmatch(cell) for _, cell in find_numbers_with(mark, rows))
    ):
        raise ContentError(
            f"line {example[0]} has {example[1]!r}, where {mark!r} may mark decimals or "
            f"thousands; save it with {default_mark!r} for decimals and no thousands separators"
        )
    return mark


def find_numbers_with(mark: str, rows: list[Line]) -> Iterator[tuple[int, str]]:
    """Yield the line number and text of each number that contains `mark`."""
    for row in rows:
        # A cell contains the delimiter only inside quotes.
        if ('"' if mark == row.delimiter else mark) in row.text:
            for cell in row.split_cells():
                if mark in cell and is_number(cell):
                    yield row.number, normalize_minus_signs(cell)[:40]
