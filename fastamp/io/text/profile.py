"""Inferring the width and the column types of a data table, and comparing a line with them."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from fastamp.io.errors import ContentError
from fastamp.io.text.buffer import Lines
from fastamp.io.text.lines import Line
from fastamp.io.text.numbers import MISSING_CELLS, is_number

# Column types are inferred from about this many cells, in a bounded number of rows.
_SAMPLE_CELL_COUNT, _SAMPLE_ROW_COUNTS = 5000, (5, 100)


class Profile:
    """The width and the column types of the typical row."""

    def __init__(self, lines: Lines) -> None:
        middle = len(lines) // 2
        width = len(lines[middle].split_cells()) if lines else 1
        self.sample_size = int(np.clip(_SAMPLE_CELL_COUNT // width, *_SAMPLE_ROW_COUNTS))
        # The second half is below any header, unless the titles are longer than the table.
        step = max((len(lines) - middle) // self.sample_size, 1)
        rows = _split_numeric_rows(lines, range(middle, len(lines), step))
        rows = rows or _split_numeric_rows(lines, range(min(middle, self.sample_size)))
        if not rows:
            raise ContentError(
                "found no rows of numbers; separate them with commas, semicolons, tabs or spaces"
            )
        widths = Counter(map(len, rows))
        self.width = max(widths, key=lambda width: widths[width] * width)
        columns = list(zip(*(cells for cells in rows if len(cells) == self.width), strict=True))
        self.is_text = list(map(cache(is_mostly_text), columns))  # columns of counts repeat
        self.max_name_length = max(map(len, columns[0]))
        self.numeric_indices = [
            index for index, column in enumerate(columns) if any(column) and not self.is_text[index]
        ]

    def select_cells(self, line: Line) -> list[str]:
        """Return the non-empty cells of `line` in the numeric columns."""
        cells = line.split_cells()
        offset = int(len(cells) == self.width - 1)  # R's header has no corner cell
        indices = (index - offset for index in self.numeric_indices)
        return [cells[index] for index in indices if 0 <= index < len(cells) and cells[index]]

    def is_full(self, line: Line) -> bool:
        """Check whether `line` reaches the last numeric column, and fills half of them."""
        is_wide = len(line.split_cells()) >= max(self.numeric_indices, default=0)
        return is_wide and len(self.select_cells(line)) >= max(len(self.numeric_indices) / 2, 2)

    def is_note(self, line: Line) -> bool:
        """Check whether `line` is text outside the table, as opposed to a row without values."""
        first_cell, *_ = cells = line.split_cells()
        if is_number(first_cell):
            return False
        if len(cells) != self.width:
            return not line.has_numbers()
        if selected := self.select_cells(line):
            has_value = any(is_number(cell) or cell in MISSING_CELLS for cell in selected)
            return not (has_value or self.is_full(line))
        return not self.is_text[0] or len(first_cell) > self.max_name_length + 1


def _split_numeric_rows(lines: Lines, indices: range) -> list[list[str]]:
    rows = (lines[index].split_cells() for index in indices)
    return [cells for cells in rows if any(map(is_number, cells))]


def is_mostly_text(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING_CELLS]
    return 2 * sum(map(is_number, present)) < len(present)
