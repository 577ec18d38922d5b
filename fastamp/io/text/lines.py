"""Splitting a line of a text table into cells."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from fastamp.io.errors import ContentError
from fastamp.io.text.numbers import is_number

# In order of preference: a comma may be a decimal mark, and a space part of a name.
_DELIMITERS = "\t;|, "
# Enough characters to classify a line without splitting thousands of cells.
_PREFIX_LENGTH = 1000
_SAMPLE_LINE_COUNT = 20
BLANK_CHARACTERS = _DELIMITERS + '"'


def make_cell_pattern(delimiter: str) -> str:
    """Return the regular expression of one cell, with its quotes and without its delimiter."""
    return rf' *+(?:"(?:[^"]++|"")*+")?[^{delimiter}]*+'


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    text: str
    delimiter: str

    def split_cells(self, max_length: int | None = None) -> list[str]:
        text = self.text[:max_length]
        if self._is_plain(text) and len(text) <= csv.field_size_limit():
            return list(map(str.strip, text.split(self.delimiter)))
        try:
            cells = next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True))
        except csv.Error:
            raise ContentError(
                f"line {self.number} has a cell of over {csv.field_size_limit():,} characters; "
                "separate the values with commas, semicolons, tabs or spaces"
            ) from None
        return list(map(str.strip, cells))

    def replace_cells(self, cells: Iterable[str]) -> Line:
        cells = list(cells)
        text = self.delimiter.join(cells)
        if self._is_plain(text) and text.count(self.delimiter) < len(cells):
            return replace(self, text=text)
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self.delimiter, lineterminator="").writerow(cells)
        return replace(self, text=buffer.getvalue())

    def get_first_cell(self) -> str:
        match = re.match(make_cell_pattern(self.delimiter), self.text)
        return "".join(self.split_cells(min(match.end() if match else 0, _PREFIX_LENGTH))[:1])

    def drop_first_cell(self) -> Line:
        # csv would split and rejoin all N cells; this scans only the first.
        match = re.match(rf"{make_cell_pattern(self.delimiter)}.? *+", self.text)
        return replace(self, text=self.text[match.end() if match else 0 :])

    def drop_padding(self) -> Line:
        """Remove the leading empty cells, of which an upper triangle's row may have thousands."""
        padding = re.match(rf'((""| *+)[{self.delimiter}])*+', self.text)
        return replace(self, text=self.text[padding.end() if padding else 0 :])

    def has_numbers(self) -> bool:
        """Check whether most cells after the first, which may be a name, are numbers."""
        values = self.drop_first_cell().drop_padding()
        cells = [cell for cell in values.split_cells(_PREFIX_LENGTH) if cell]
        return 2 * sum(map(is_number, cells)) >= len(cells) > 0

    def is_blank(self) -> bool:
        return not self.text.lstrip(BLANK_CHARACTERS)

    def is_comment(self) -> bool:
        # "#7,0.5,0.1" is a row with a name.
        text = self.text.lstrip(" ")
        if not text.startswith("#") or text.startswith("#N/A"):
            return False
        return text.startswith("# ") or not self.has_numbers()

    def _is_plain(self, text: str) -> bool:
        """Check whether `str.split` and `str.join` treat `text` as the slower `csv` does."""
        has_padding = self.delimiter == " " and "  " in f" {text} "
        return text != "" and '"' not in text and not has_padding


def detect_delimiter(reversed_texts: Iterable[str]) -> str:
    """Return the delimiter under which numbers cover the most text in the last lines.

    csv.Sniffer requires a constant cell count, which titles and triangles do not have.
    """
    content = (text for text in reversed_texts if text.lstrip(BLANK_CHARACTERS))
    sample = list(
        islice((text for text in content if text.lstrip()[:2] != "# "), _SAMPLE_LINE_COUNT)
    )

    def measure_numbers(delimiter: str) -> int:
        lines = (Line(0, text, delimiter).drop_padding() for text in sample if delimiter in text)
        cells = (cell for line in lines for cell in line.split_cells(_PREFIX_LENGTH))
        return sum(len(cell) + 1 for cell in cells if is_number(cell))

    return max(_DELIMITERS, key=measure_numbers)


def trim_lines(lines: list[Line]) -> list[Line]:
    """Remove blank rows and the empty columns on either side of a table."""
    empty_column_count = min(
        (
            len(text := line.text.lstrip(" ")) - len(text.lstrip(line.delimiter))
            for line in _sample_numeric_rows(reversed(lines))
        ),
        default=0,
    )
    lines = [_trim_line(line, empty_column_count) for line in lines if not line.is_blank()]
    return [line for line in lines if not line.is_comment()]


def _sample_numeric_rows(lines: Iterable[Line]) -> list[Line]:
    content = (line for line in lines if not (line.is_blank() or line.text.lstrip()[:2] == "# "))
    return [line for line in islice(content, _SAMPLE_LINE_COUNT) if line.has_numbers()]


def _trim_line(line: Line, empty_column_count: int) -> Line:
    text = line.text.lstrip(" ").removeprefix(line.delimiter * empty_column_count)
    text = text.rstrip(line.delimiter + " \t")
    end = len(text)
    while text.endswith(line.delimiter + '""', 0, end):
        end -= 3
    return replace(line, text=text[:end])
