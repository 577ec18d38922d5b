"""The banner, comments and size line of a Matrix Market file."""

import re
from dataclasses import dataclass
from functools import partial
from typing import TextIO

import numpy as np

from fastamp.io.errors import ContentError
from fastamp.io.validation import require_matrix

# Bounds the memory used on a corrupt file without line breaks.
MAX_LINE_LENGTH = 1 << 23
_BANNER = re.compile(
    r"%%?MatrixMarket\s+matrix\s+(?!array\s+pattern)(coordinate|array)"
    r"\s+(real|double|complex|integer|unsigned-integer|pattern)"
    r"\s+(general|symmetric|skew-symmetric|hermitian)"
    r"(?!.*(?:symmetric|hermitian))(?:\s.*)?",  # a comment may follow, but no second symmetry
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class Header:
    layout: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    entry_count: int
    size_line_number: int

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(complex if self.field == "complex" else float)


def read_header(file: TextIO) -> Header:
    """Read up to and including the size line."""
    raw_lines = enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1)
    lines = ((line_number, line.strip()) for line_number, line in raw_lines if not line.isspace())
    line_number, line = next(lines, (1, ""))
    if not (banner := _BANNER.fullmatch(line)):
        expected = "a banner such as '%%MatrixMarket matrix coordinate real symmetric'"
        raise make_syntax_error(line_number, line, expected)
    layout, field, symmetry = map(str.lower, banner.groups())

    end_of_file = (line_number + 1, "")
    line_number, line = next((item for item in lines if not item[1].startswith("%")), end_of_file)
    size_fields = ["rows", "columns"] if layout == "array" else ["rows", "columns", "entries"]
    if not re.fullmatch(r"\s+".join([r"\+?\d{1,18}"] * len(size_fields)), line, re.ASCII):
        raise make_syntax_error(line_number, line, f"the size line '{' '.join(size_fields)}'")
    size, column_count, *counts = map(int, line.split())
    shape = (size, column_count)
    require_matrix(shape, f" (line {line_number} declares the size)")
    if symmetry != "general" and size != column_count:
        raise make_syntax_error(line_number, line, f"a square size in this '{symmetry}' file")

    if layout == "coordinate":
        entry_count = counts[0]
    elif symmetry == "general":
        entry_count = size * column_count
    else:
        entry_count = size * (size - 1 if symmetry == "skew-symmetric" else size + 1) // 2
    return Header(layout, field, symmetry, shape, entry_count, line_number)


def make_syntax_error(line_number: int, line: str, expected: str) -> ContentError:
    return ContentError(f"line {line_number} has {line.strip()[:60]!r}; expected {expected}")
