"""PHYLIP distance matrices: a size line, wrapped rows and names of 10 characters."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

from fastamp.io.errors import ContentError
from fastamp.io.text.labels import is_distinct
from fastamp.io.text.lines import Line
from fastamp.io.text.numbers import is_number

_NAME_WIDTH = 10
_SIZE_LINE = re.compile(r"\s*+([1-9]\d{0,8})[\s,;|]*+", re.ASCII)


def split_size_line(lines: list[Line]) -> tuple[int | None, list[Line]]:
    """Return the size on the first line and one line for each row, or None and `lines`."""
    content = [line for line in lines if not line.is_blank()]
    if len(content) < 3 or not (match := _SIZE_LINE.fullmatch(content[0].text)):
        return None, lines
    size, (size_line, *rows) = int(match[1]), content
    has_names = not _has_leading_number(rows[0].text)
    widths = [sum(map(bool, row.split_cells())) for row in rows[:2]]
    if not has_names and widths == [2, 3]:  # the integer is the first row of a triangle
        return None, lines

    rows = _unwrap_rows(rows, size)
    # A triangle without names and without its diagonal has no line for its empty row.
    if len(rows) == size or (
        len(rows) == size - 1 and not has_names and widths[0] in (1, size - 1)
    ):
        return size, _normalize_rows(rows)
    if has_names:
        raise ContentError(
            f"line {size_line.number} declares the PHYLIP size {size:,}, but the "
            f"{len(rows):,} lines below it are not that many rows; correct or remove the size, "
            "and keep one matrix"
        )
    return None, lines


def is_size_line(line: Line) -> bool:
    return _SIZE_LINE.fullmatch(line.text) is not None


def _has_leading_number(text: str) -> bool:
    token = re.search(r'[^\s,;|"]+', text)
    return token is not None and is_number(token[0])


def _unwrap_rows(lines: list[Line], size: int) -> list[Line]:
    """Join each continuation line to its row, if that gives `size` rows."""
    criteria: list[Callable[[str], bool]] = [
        lambda text: not text[0].isspace(),
        lambda text: not _has_leading_number(text),
    ]
    for is_row_start in criteria if len(lines) > size else []:
        starts = [index for index, line in enumerate(lines) if is_row_start(line.text)]
        if len(starts) == size and starts[0] == 0:
            groups = (lines[start:end] for start, end in pairwise([*starts, len(lines)]))
            return [
                Line(group[0].number, " ".join(line.text for line in group), " ")
                for group in groups
            ]
    return lines


def _normalize_rows(rows: list[Line]) -> list[Line]:
    """Split `rows` at the delimiter, at any whitespace or after a fixed-width name."""
    if _has_matrix_shape(rows):
        return rows
    for split_text in (str.split, _split_fixed_width):
        candidate = [
            replace(row, delimiter="\t").replace_cells(split_text(row.text)) for row in rows
        ]
        if _has_matrix_shape(candidate):
            return candidate
    return rows


def _split_fixed_width(text: str) -> list[str]:
    return [text[:_NAME_WIDTH].strip(), *text[_NAME_WIDTH:].split()]


def _has_matrix_shape(rows: list[Line]) -> bool:
    """Check whether each row is one name and numbers, in the shape of a square or a triangle."""
    names, widths = [], []
    for row in rows:
        cells = [cell for cell in row.split_cells() if cell]
        if not all(map(is_number, cells[1:2])):
            return False
        names += [cell for cell in cells[:1] if not is_number(cell)]
        widths.append(len(cells))
    width_differences = {right - left for left, right in pairwise(widths)}
    is_square = width_differences == {0} and widths[0] - len(rows) in (0, 1)
    # "Strain 1", "Strain 2" must not become one repeated name and a column of values.
    is_triangle = width_differences in ({1}, {-1}) and is_distinct(names)
    return is_square or is_triangle
