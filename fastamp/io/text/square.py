"""A square text table: separating titles, headers and row names from the values.

Labels may be numbers themselves. They are recognised because the matrix is square, and because
its rows and columns have the same labels.
"""

from typing import NamedTuple

from fastamp.io.errors import ContentError, ShapeError
from fastamp.io.named_matrix import NamedMatrix, is_range
from fastamp.io.text import labels
from fastamp.io.text.buffer import Lines
from fastamp.io.text.lines import Line
from fastamp.io.text.numbers import is_integer, is_number
from fastamp.io.text.values import parse_row, parse_values
from fastamp.io.validation import require_square


class _Table(NamedTuple):
    preamble: list[Line]  # titles and headers
    rows: list[Line]  # without their labels
    row_names: list[str] | None
    label_column_count: int


def parse_square(lines: list[Line], source: Lines | None) -> NamedMatrix:
    preamble, rows = _split_preamble(lines)
    sample_cells = rows[len(rows) // 2].split_cells()
    table = _split_two_id_columns(preamble, rows, sample_cells) or _split_labels(
        preamble, rows, sample_cells
    )
    size = len(sample_cells) - table.label_column_count
    if len(table.rows) != size:
        try:
            for row in (table.rows[0], table.rows[-1]):
                parse_row(row, size)
        except ContentError as error:
            raise ShapeError(*error.args) from None
        hint = ", with any labels on both axes" if abs(len(table.rows) - size) == 1 else ""
        require_square((len(table.rows), size), hint)
    values = parse_values(table.rows, size, source)

    if (header := _find_header(table)) is None:
        return NamedMatrix(values, table.row_names)
    column_names = header.split_cells()[-size:]
    if table.row_names and (
        column_order := labels.find_column_order(table.row_names, column_names, header.number)
    ):
        values = values[:, column_order]
        column_names = [column_names[index] for index in column_order]
    return NamedMatrix(values, table.row_names, column_names)


def _split_preamble(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """Return the lines above the numeric rows, and those rows without the footer."""
    end = len(lines)
    while end and _is_non_numeric(lines[end - 1]):
        end -= 1
    if not end:
        raise ContentError(
            "found no rows of numbers; separate them with commas, semicolons, tabs or spaces"
        )
    start = next(index for index, line in enumerate(lines) if not _is_non_numeric(line))
    width = len(lines[(start + end) // 2].split_cells())
    while start < end - 1 and (_is_non_numeric(lines[start]) or _is_title(lines[start], width)):
        start += 1
    return lines[:start], lines[start:end]


def _is_non_numeric(line: Line) -> bool:
    return not line.has_numbers() and not is_number(line.get_first_cell())


def _is_title(line: Line, width: int) -> bool:
    """Detect a title such as "Results 2024": it has a number, but fewer cells than a header."""
    cells = line.split_cells()
    return len(cells) < width - 1 and not is_number(cells[0])


def _split_two_id_columns(
    preamble: list[Line], rows: list[Line], sample_cells: list[str]
) -> _Table | None:
    """Split off two columns such as PLINK's FID and IID, if the table has them."""
    header_count = len(rows) - (len(sample_cells) - 2)
    if header_count not in (0, 1, 2) or len(sample_cells) < 4:
        return None
    headers, rows = rows[:header_count], rows[header_count:]
    if any(is_number(header.drop_first_cell().get_first_cell()) for header in headers):
        return None
    family_ids = [row.get_first_cell() for row in rows]
    rows = [row.drop_first_cell() for row in rows]
    sample_ids = [row.get_first_cell() for row in rows]
    preamble = preamble + headers
    header_cells = {cell for line in preamble for cell in line.split_cells()}
    if any(is_number(cell) and not is_integer(cell) for cell in family_ids) or not (
        "IID" in header_cells
        or 2 * labels.count_non_numeric(sample_ids) > len(rows)
        or labels.is_numeric_label_sequence(sample_ids, rows[0].split_cells() + sample_cells[2:])
    ):
        return None
    joined_ids = list(map("_".join, zip(family_ids, sample_ids, strict=True)))
    names = max(
        (sample_ids, family_ids, joined_ids),
        key=lambda ids: (labels.is_distinct(ids), header_cells.issuperset(ids)),
    )
    return _Table(preamble, [row.drop_first_cell() for row in rows], names, 2)


def _split_labels(preamble: list[Line], rows: list[Line], sample_cells: list[str]) -> _Table:
    """Split off a numeric header and a column of row names, where the table has them."""
    if _has_numeric_header(rows, len(sample_cells)):
        preamble, rows = [*preamble, rows[0]], rows[1:]
    first_column = [row.get_first_cell() for row in rows]
    if _has_row_names(first_column, preamble, sample_cells):
        return _Table(preamble, [row.drop_first_cell() for row in rows], first_column, 1)
    return _Table(preamble, rows, None, 0)


def _has_numeric_header(rows: list[Line], width: int) -> bool:
    cells, first_column = rows[0].split_cells(), sorted(row.get_first_cell() for row in rows[1:])
    corner, *names = cells
    if not first_column:
        return False
    # A symmetric matrix also repeats its first row in its first column, but starts with a number.
    if not corner or (not is_number(corner) and sorted(names) == first_column):
        if all(map(is_number, names)) and not (
            labels.is_id_sequence(names) or (not corner and labels.is_increasing(names))
        ):
            content = repr(corner[:40]) if corner else "an empty cell"
            raise ContentError(
                f"line {rows[0].number} starts with {content}, which may precede a row of labels "
                "or replace a value; write the number, or label the rows and columns with names"
            )
        return True
    if len(cells) != len(first_column):
        return False
    if width == len(cells):
        return labels.is_label_sequence(cells, rows[1].split_cells())
    return width == len(cells) + 1 and (sorted(cells) == first_column or is_range(cells))


def _has_row_names(first_column: list[str], preamble: list[Line], sample_cells: list[str]) -> bool:
    size, width = len(first_column), len(sample_cells)
    header = preamble[-1].split_cells() if preamble else []
    if len(header) >= width and header[0] == "":
        return True
    non_numeric_count = labels.count_non_numeric(first_column)
    if width != size + 1:
        return 2 * non_numeric_count > size
    return (
        non_numeric_count > 0
        or set(first_column) <= set(header)
        or labels.is_label_sequence(first_column, sample_cells[1:])
    )


def _find_header(table: _Table) -> Line | None:
    """Find the line with a label per column and the most row names; the last one in a tie."""
    widths = range(len(table.rows), len(table.rows) + table.label_column_count + 1)
    candidates = [line for line in reversed(table.preamble) if len(line.split_cells()) in widths]
    names = set(table.row_names or ())
    return max(candidates, key=lambda line: len(names & set(line.split_cells())), default=None)
