"""Detecting the layout of a text table, and selecting its parser."""

from pathlib import Path

import numpy as np

from fastamp.io.columns import assemble_table
from fastamp.io.compression import get_content_suffix
from fastamp.io.errors import (
    NO_HEADER,
    NO_INDEX_COLUMN,
    TABLE_HINT,
    ColumnError,
    ContentError,
    ShapeError,
)
from fastamp.io.named_matrix import NamedMatrix
from fastamp.io.options import ReadOptions
from fastamp.io.patterns import is_integral
from fastamp.io.structure import describe_asymmetry
from fastamp.io.text.buffer import Lines, read_lines
from fastamp.io.text.data_table import TextColumns
from fastamp.io.text.layout import find_layout
from fastamp.io.text.lines import trim_lines
from fastamp.io.text.phylip import is_size_line, split_size_line
from fastamp.io.text.square import parse_square
from fastamp.io.text.symmetrize import symmetrize_triangle
from fastamp.io.text.triangle import find_triangle
from fastamp.io.validation import is_square

# Titles, notes and labels make the line count of a symmetric matrix differ from its cell count.
_MAX_EXTRA_LINE_COUNT = 100
_SAMPLE_ROW_COUNT = 100


def read_text(path: Path, options: ReadOptions) -> NamedMatrix:
    """Read a symmetric matrix if the text is one, and otherwise a data table."""
    all_lines = read_lines(path)
    lines = all_lines.drop_comments()
    lines.check_quotes()
    content = lines.drop_blank_lines()

    def parse_data_table() -> NamedMatrix:
        layout = find_layout(content, all_lines, options.header)
        result = assemble_table(TextColumns(layout), options)
        if result.row_names is None:
            layout.check_blank_rows(result.matrix)
        return result

    if options.symmetric is False or options.has_table_layout:
        return parse_data_table()
    if options.symmetric:
        return _reject_numeric_border(_parse_symmetric(lines, get_content_suffix(path)))
    if not _may_be_square(content):
        return parse_data_table()

    def parse_oblong_table() -> NamedMatrix | None:
        """Numeric labels and missing values can make a data table resemble an invalid square."""
        try:
            table = parse_data_table()
        except ColumnError:
            raise
        except ContentError:
            return None
        return None if is_square(table.matrix.shape) else table

    try:
        square = _parse_symmetric(lines, get_content_suffix(path))
    except ShapeError:
        return parse_data_table()
    except ContentError as error:
        if table := parse_oblong_table():
            return table
        raise ContentError(*error.args, *TABLE_HINT) from None
    if describe_asymmetry(square.matrix):
        return parse_oblong_table() or square
    return _reject_numeric_border(square)


def _reject_numeric_border(square: NamedMatrix) -> NamedMatrix:
    """Raise if the first row and column may be labels after a number in the corner."""
    border, interior = square.matrix[0, 1:], square.matrix[1:_SAMPLE_ROW_COUNT, 1:]
    if square.names or len(border) < 3 or not is_integral(border):
        return square
    is_distinct = len(np.unique(border)) == len(border)
    if is_distinct and not is_integral(interior):
        raise ContentError(
            "the first row and column have distinct integers that may be labels or values; "
            "empty the first cell for labels, or pass ",
            NO_HEADER,
            " and ",
            NO_INDEX_COLUMN,
            " for values",
        )
    return square


def _may_be_square(content: Lines) -> bool:
    """Check cheaply whether the lines have the proportions of a square or a triangle."""
    if len(content) <= 2 or is_size_line(content[0]):
        return True
    cells, later_cells = (content[len(content) * part // 4].split_cells() for part in (2, 3))
    filled_count = sum(map(bool, cells))
    # The middle row of a triangle has half of the values.
    is_ragged = abs(sum(map(bool, later_cells)) - filled_count) > len(content) // 8
    sizes = (len(cells), filled_count * (1 + is_ragged))
    return any(abs(len(content) - size) <= _MAX_EXTRA_LINE_COUNT for size in sizes)


def _parse_symmetric(all_lines: Lines, suffix: str) -> NamedMatrix:
    size, lines = split_size_line(list(all_lines))
    if triangle := find_triangle(lines, size):
        result = symmetrize_triangle(triangle, size, suffix)
    else:
        # The rows after a size line are rewritten, so they are not in the file's buffer.
        result = parse_square(trim_lines(lines), all_lines if size is None else None)
    if size not in (None, len(result.matrix)):
        raise ContentError(
            f"the first line declares the size {size:,}, but the matrix has {len(result.matrix):,} "
            "rows; correct or remove the size"
        )
    return result
