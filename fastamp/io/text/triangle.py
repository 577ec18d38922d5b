"""Locating one triangle of a matrix, ragged or padded with empty cells, in a text file."""

from dataclasses import dataclass
from itertools import islice

from fastamp.io.errors import ContentError
from fastamp.io.named_matrix import is_range
from fastamp.io.text import labels
from fastamp.io.text.lines import Line
from fastamp.io.text.numbers import is_number


@dataclass(frozen=True, slots=True)
class Row:
    """A summary of the non-empty cells of a line."""

    line: Line
    first_cell: str
    last_cell: str
    filled_count: int
    start: int  # the column of `first_cell`
    end: int  # the column after `last_cell`
    width: int  # including empty cells
    has_number: bool

    def split_filled_cells(self) -> list[str]:
        return list(filter(None, self.line.split_cells()))


@dataclass(frozen=True)
class Triangle:
    """K rows of 1 to K values, and the lines that determine whether they include the diagonal."""

    rows: list[Row]
    is_lower: bool
    has_names: bool
    # The line next to the shortest row: without the diagonal, a row that has no values.
    adjacent_row: Row | None
    header: Row | None


def find_triangle(lines: list[Line], size: int | None) -> Triangle | None:
    """Return None unless the last numeric rows differ in length by one value."""
    last_rows = list(islice((row for row in map(_scan_line, reversed(lines)) if row.has_number), 2))
    if len(last_rows) < 2:
        return None
    if abs(step := last_rows[0].filled_count - last_rows[1].filled_count) != 1:
        return None
    all_rows = list(map(_scan_line, lines))
    rows, is_lower = _find_rows(all_rows, last_rows[0], step), step == 1
    if len(rows) < 2:
        return None
    preamble = [
        row for row in all_rows if row.filled_count and row.line.number < rows[0].line.number
    ]
    header = next((row for row in preamble[::-1][:2] if _is_header(row, rows)), None)
    has_names = _has_row_names(rows, header, size)
    if has_names:
        rows = [row for row in rows if row.filled_count > 1]
    unmatched_rows = [row for row in preamble if row is not header and _is_data(row)]
    shortest = rows[0 if is_lower else -1]
    if unmatched_rows or shortest.filled_count != 1 + has_names or not _is_aligned(rows):
        if len(rows) < 3:
            return None
        invalid_row = unmatched_rows[-1] if unmatched_rows else shortest
        raise ContentError(
            f"lines {rows[0].line.number} to {rows[-1].line.number} are part of a triangle, but "
            f"line {invalid_row.line.number} does not complete it; write rows "
            "of 1 to N values in consecutive columns, or the full matrix"
        )

    # With names, blank rows are skipped as elsewhere; without, one may be the empty row.
    candidates = [row for row in all_rows if row.filled_count or not has_names]
    index = candidates.index(shortest) - step
    adjacent_row = candidates[index] if 0 <= index < len(candidates) else None
    has_empty_row = adjacent_row is not None and adjacent_row.filled_count <= 1
    if len(rows) < 3 and not (size or header or has_empty_row):  # more likely an invalid square
        return None
    return Triangle(rows, is_lower, has_names, adjacent_row, header)


def _find_rows(all_rows: list[Row], last_row: Row, step: int) -> list[Row]:
    """Find the rows up to `last_row` whose lengths change by `step` from each to the next."""
    rows = [last_row]
    for row in reversed(all_rows[: all_rows.index(last_row)]):
        if not row.filled_count:
            continue
        # Only in a lower triangle is a non-numeric line too short to be the header.
        is_text = not row.has_number and (step < 0 or row.filled_count == 1)
        if is_text or row.filled_count != rows[-1].filled_count - step:
            break
        rows.append(row)
    first_row, *other_rows = reversed(rows)
    # A numeric header with a corner cell continues an upper triangle that has no diagonal.
    is_header = first_row.split_filled_cells()[1:] == [row.first_cell for row in other_rows]
    if other_rows and is_header and not is_number(first_row.first_cell):
        return other_rows
    return [first_row, *other_rows]


def _scan_line(line: Line) -> Row:
    cells = line.split_cells()
    filled_cells = list(filter(None, cells))
    if not filled_cells:
        return Row(line, "", "", 0, 0, 0, len(cells), has_number=False)
    first_cell, last_cell = filled_cells[0], filled_cells[-1]
    start, end = cells.index(first_cell), len(cells) - cells[::-1].index(last_cell)
    has_number = any(map(is_number, filled_cells))
    return Row(line, first_cell, last_cell, len(filled_cells), start, end, len(cells), has_number)


def _is_header(candidate: Row, rows: list[Row]) -> bool:
    cells = candidate.split_filled_cells()
    if not 0 <= len(cells) - len(rows) <= 2:
        return False
    names, first_column = cells[-len(rows) :], [row.first_cell for row in rows]
    if 2 * labels.count_non_numeric(names) > len(names):
        return True
    may_be_labels = labels.is_id_sequence(names) or candidate.start > rows[0].start
    # Above only two rows, numbers may be the first row of a square table with a missing value.
    return len(rows) > 2 and (
        is_range(cells)
        or is_range(names)
        or (may_be_labels and _has_shared_labels(first_column, cells))
    )


def _has_shared_labels(first_column: list[str], header_cells: list[str]) -> bool:
    """Check whether the axes share their labels, except one if the diagonal is omitted."""
    shared_count = len(set(first_column) & set(header_cells))
    return shared_count >= max(len(first_column) - 1, 2)


def _is_data(row: Row) -> bool:
    """Check whether `row` has values, unlike a title such as "Results 2024"."""
    return is_number(row.first_cell) or (row.filled_count > 2 and row.line.has_numbers())


def _has_row_names(rows: list[Row], header: Row | None, size: int | None) -> bool:
    first_column = [row.first_cell for row in rows]
    if len({row.start for row in rows}) > 1:
        return False
    if 2 * labels.count_non_numeric(first_column) > len(rows):
        return True
    if header and _has_shared_labels(first_column, header.split_filled_cells()):
        return True
    shortest, longest = sorted((rows[0], rows[-1]), key=lambda row: row.filled_count)
    # A range in the first column is data if the diagonal is constant, as in the matrix |i - j|.
    may_have_names = shortest.filled_count == 2 or (
        size == len(rows) and len({row.last_cell for row in rows}) > 1
    )
    return may_have_names and labels.is_numeric_label_sequence(
        first_column, longest.split_filled_cells()
    )


def _is_aligned(rows: list[Row]) -> bool:
    """Check whether the values start in one column, or end in one as in a padded upper triangle."""
    is_upper = rows[0].filled_count > rows[-1].filled_count
    is_left_aligned = len({row.end - row.filled_count for row in rows}) == 1
    return is_left_aligned or (is_upper and len({row.end for row in rows}) == 1)
