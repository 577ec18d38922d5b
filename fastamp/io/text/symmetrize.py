"""Completing a triangle to a symmetric matrix.

Rows of 1 to K values are either a K x K matrix with its diagonal, or a (K + 1) x (K + 1) matrix
without it. The size line, the labels, the values or the padding must determine which.
"""

import numpy as np

from fastamp.io.errors import ContentError
from fastamp.io.named_matrix import NamedMatrix
from fastamp.io.text import labels
from fastamp.io.text.triangle import Triangle
from fastamp.io.text.values import parse_values

# PLINK writes the diagonal of relationships and correlations, but not of distances.
_PLINK_HAS_DIAGONAL = {".rel": True, ".ld": True, ".dist": False, ".mdist": False}


def symmetrize_triangle(triangle: Triangle, size: int | None, suffix: str) -> NamedMatrix:
    """Mirror `triangle`. An omitted diagonal is zero."""
    values, row_count = _parse_triangle(triangle), len(triangle.rows)
    column_names = _parse_header_names(triangle)
    empty_row_name = _find_empty_row_name(triangle, column_names)
    if size is not None:
        has_diagonal: bool | None = size == row_count
    elif column_names:
        has_diagonal = len(column_names) == row_count and empty_row_name not in column_names
    else:
        has_diagonal = _infer_diagonal_from_layout(triangle, empty_row_name)
        if _has_typical_diagonal(values):
            has_diagonal = None if has_diagonal is False else True
        elif has_diagonal is None and not triangle.has_names:
            has_diagonal = _PLINK_HAS_DIAGONAL.get(suffix)
    if has_diagonal is None or (triangle.has_names and not has_diagonal and not empty_row_name):
        raise ContentError(
            f"lines {triangle.rows[0].line.number} to {triangle.rows[-1].line.number} contain a "
            f"triangle that may or may not include the diagonal; start the file with the matrix "
            f"size ({row_count} with the diagonal, {row_count + 1} without) followed by the rows "
            "alone, or write the full matrix"
        )

    row_names = [row.first_cell for row in triangle.rows] if triangle.has_names else None
    if not has_diagonal:
        values = np.pad(values, [(1, 0), (0, 1)] if triangle.is_lower else [(0, 1), (1, 0)])
        if row_names and empty_row_name:
            row_names.insert(0 if triangle.is_lower else row_count, empty_row_name)
    lower = values if triangle.is_lower else values.T
    matrix = np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
    return NamedMatrix(
        matrix, row_names, _resolve_column_names(triangle, row_names, column_names, len(matrix))
    )


def _resolve_column_names(
    triangle: Triangle, row_names: list[str] | None, header_names: list[str], size: int
) -> list[str] | None:
    """Return a name for each of the `size` columns, or None if the header does not label them."""
    if triangle.header is None:
        return None
    if len(header_names) == size:
        line_number = triangle.header.line.number
        if row_names and labels.find_column_order(row_names, header_names, line_number):
            raise ContentError(
                f"line {line_number} has the columns of a triangle out of the row order; "
                "use one order on both axes, or write the full matrix"
            )
        return header_names
    # Without the diagonal, one column has no values, and the header may omit its name.
    if row_names and header_names == (row_names[:-1] if triangle.is_lower else row_names[1:]):
        return row_names.copy()
    return None


def _parse_triangle(triangle: Triangle) -> np.ndarray:
    """Parse the K rows as a K x K matrix with zeros in the other triangle."""
    padded_rows = []
    for row in triangle.rows:
        value_count = row.filled_count - triangle.has_names
        cells = row.line.split_cells()[row.end - value_count : row.end]
        zeros = ["0"] * (len(triangle.rows) - value_count)
        padded_rows.append(
            row.line.replace_cells(cells + zeros if triangle.is_lower else zeros + cells)
        )
    return parse_values(padded_rows, len(padded_rows))


def _parse_header_names(triangle: Triangle) -> list[str]:
    """Return the header's labels, without its corner cell."""
    if (header := triangle.header) is None:
        return []
    cells = header.split_filled_cells()
    named_rows = [*triangle.rows, *filter(None, [triangle.adjacent_row])]
    has_corner = (
        triangle.has_names
        and len(cells) > len(triangle.rows)
        and header.start == triangle.rows[0].start
        and not (header.line.delimiter == " " and header.line.text.startswith(" "))
        and all(row is header or row.first_cell != cells[0] for row in named_rows)
    )
    cells = cells[has_corner:]
    return cells if len(cells) <= len(triangle.rows) + 1 else []


def _find_empty_row_name(triangle: Triangle, column_names: list[str]) -> str | None:
    """Find the name of the row that has no values if the diagonal is omitted."""
    if not triangle.has_names:
        return None
    # R prints a `dist` object with columns a, b, c over rows b, c, d.
    order = slice(None, None, 1 if triangle.is_lower else -1)
    rows, columns = [row.first_cell for row in triangle.rows][order], column_names[order]
    if columns[1 : len(rows)] == rows[:-1] and columns[0] not in rows:
        return columns[0]
    adjacent = triangle.adjacent_row
    return adjacent.first_cell if adjacent and adjacent.filled_count == 1 else None


def _has_typical_diagonal(values: np.ndarray) -> bool:
    """Check whether the diagonal of `values` is that of distances, correlations or covariances."""
    diagonal, magnitudes = values.diagonal(), np.abs(values)
    if ((values == 0) | (values == 1)).all():  # a graph may have any such subdiagonal
        return False
    if (diagonal == 0).all() or (diagonal == 1).all():
        return True
    # Below 1, a dominant diagonal may also be the correlations of neighbouring variables.
    if len(values) < 3 or not (diagonal.min() > 0 and 1 <= diagonal.max() < np.inf):
        return False
    np.fill_diagonal(magnitudes, 0)
    return bool((magnitudes < np.outer(np.sqrt(diagonal), np.sqrt(diagonal))).all())


def _infer_diagonal_from_layout(triangle: Triangle, empty_row_name: str | None) -> bool | None:
    """Return whether a triangle without a header includes the diagonal, or None if ambiguous."""
    rows, adjacent = triangle.rows, triangle.adjacent_row
    if triangle.has_names:
        if empty_row_name is None:
            return True
        # A line that is longer than every name may be a title or a note.
        return False if len(empty_row_name) <= max(len(row.first_cell) for row in rows) else None
    is_padded = len({row.width for row in rows}) == 1 and (
        triangle.is_lower or rows[0].end == rows[-1].end
    )
    if not is_padded:
        return None
    has_empty_row = bool(adjacent and not adjacent.filled_count and adjacent.width == rows[0].width)
    return not has_empty_row if rows[0].width == len(rows) + has_empty_row else None
