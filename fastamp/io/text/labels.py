"""Distinguishing labels from values, and pairing row labels with column labels."""

from itertools import pairwise

from fastamp.io.errors import ContentError
from fastamp.io.named_matrix import is_range
from fastamp.io.text.numbers import is_integer, is_number, parse_number


def is_label_sequence(cells: list[str], adjacent_values: list[str]) -> bool:
    """Check whether `cells` are distinct and include a non-numeric one, or are numeric labels."""
    if not all(map(is_number, cells)):
        return is_distinct(cells)
    return is_numeric_label_sequence(cells, adjacent_values)


def is_numeric_label_sequence(cells: list[str], adjacent_values: list[str]) -> bool:
    """Check whether `cells` are a range, or distinct integers next to non-integers."""
    return is_range(cells) or (is_id_sequence(cells) and not all(map(is_integer, adjacent_values)))


def is_distinct(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells)


def is_id_sequence(cells: list[str]) -> bool:
    return is_distinct(cells) and all(map(is_integer, cells))


def is_increasing(cells: list[str]) -> bool:
    """Check whether the numbers in `cells` strictly increase, as positions or wavelengths do."""
    return all(left < right for left, right in pairwise(map(parse_number, cells)))


def count_non_numeric(cells: list[str]) -> int:
    return sum(not is_number(cell) for cell in cells if cell)


def find_column_order(
    row_names: list[str], column_names: list[str], header_line_number: int
) -> list[int] | None:
    """Return the column index for each row, or None if the columns are in the row order."""
    shared_names = set(row_names) & set(column_names)
    pairs = zip(row_names, column_names, strict=True)
    moved_names = [column for row, column in pairs if row != column and column in shared_names]
    if not moved_names:  # R rewrites some column names, "a-b" as "a.b", without moving them
        return None
    if len(shared_names) < len(row_names):
        raise ContentError(
            f"line {header_line_number} has column {moved_names[0]!r} out of the row order, "
            "and the names do not match; use the same distinct names for rows and columns"
        )
    indices = {name: index for index, name in enumerate(column_names)}
    return [indices[name] for name in row_names]
