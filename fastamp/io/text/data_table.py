"""Reading the columns of a data table from its lines."""

import re

import numpy as np

from fastamp.io.columns import get_name
from fastamp.io.errors import ContentError, make_drop_argument, make_index_argument
from fastamp.io.text.layout import Layout, check_width
from fastamp.io.text.lines import Line, make_cell_pattern
from fastamp.io.text.numbers import MISSING_CELLS, is_number, parse_cells
from fastamp.io.text.parser import parse_rows
from fastamp.io.text.values import detect_decimal_mark, find_numbers_with, parse_row, parse_values

# The decimal mark is taken from about this many cells, unless another one follows.
_SAMPLE_CELL_COUNT = 2000
# Cells that are each in quotes, without a delimiter or another quote inside, as R writes names.
_QUOTED_LINES = re.compile(r'(?:"[^"\n]*+"\n)*+"[^"\n]*+"')


class TextColumns:
    """The `ColumnSource` of a text table."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._rows = layout, layout.rows
        self.names, self.is_text, self.row_count = layout.names, layout.is_text, len(layout.rows)
        # pandas and R leave the corner cell above the row names empty.
        self.label_indices = [0] if self.names and not self.names[0] else []

    def read_labels(self, index: int, row_count: int | None = None) -> list[str]:
        """Extract one cell from each row, without splitting the others."""
        rows = self._rows.get_range(0, row_count)
        if (position := self._layout.columns[index]) == 0 and rows.delimiter != " ":
            joined = rows.join_prefixes()
            if '"' not in joined or _QUOTED_LINES.fullmatch(joined):
                return list(map(str.strip, joined.replace('"', "").split("\n")))
        cell = make_cell_pattern(rows.delimiter)
        match = re.compile(rf"(?:{cell}.?){{{position}}}({cell})").match
        cells = [match(text)[1].strip() for text in rows.generate_texts()]  # type: ignore[index]
        return [
            cell[1:-1].replace('""', '"').strip() if cell[:1] == '"' == cell[-1] else cell
            for cell in cells
        ]

    def read_sample(self, index: int, row_count: int) -> np.ndarray:
        return parse_cells(self.read_labels(index, row_count))

    def read_values(self, indices: list[int]) -> np.ndarray:
        rows = self._rows
        sample_size = 1 + _SAMPLE_CELL_COUNT // len(indices)
        sample = [self._select_cells(row, indices) for row in rows.get_range(0, sample_size)]
        mark, is_selected = detect_decimal_mark(sample), np.zeros(self._layout.width, bool)
        is_selected[np.add(indices, self._layout.columns.start)] = True
        values, unparsed_indices = parse_rows(rows, mark, MISSING_CELLS, is_selected)
        for index in unparsed_indices:
            row = self._select_cells(rows[index], indices)
            if any(find_numbers_with("." if mark == "," else ",", [row])):
                break
            values[index] = parse_row(row, len(indices))
        else:
            return values
        # The sample did not show the decimal mark, so detect it from every row.
        return parse_values([self._select_cells(row, indices) for row in rows], len(indices))

    def _select_cells(self, row: Line, indices: list[int]) -> Line:
        """Return `row` with the validated cells at `indices` alone, and NA for a missing one."""
        check_width(row, self._layout.width)
        cells = row.split_cells()[self._layout.columns.start :]
        for index in indices:
            if cells[index] in MISSING_CELLS:
                cells[index] = "NA"
            elif not is_number(cells[index]):
                name = get_name(self, index)
                raise ContentError(
                    f"line {row.number} has {cells[index][:40]!r} in column {name!r}; "
                    "write a plain number such as -1234.5, or NA, or pass ",
                    make_index_argument(name) if index == 0 else make_drop_argument([name]),
                )
        return row.replace_cells(cells[index] for index in indices)
