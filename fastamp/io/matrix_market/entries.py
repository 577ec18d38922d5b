"""The entries of a Matrix Market file, validated and parsed in blocks of lines."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np

from fastamp.io.blocks import BLOCK_LENGTH, ParsedBlock, parse_blocks
from fastamp.io.errors import ContentError
from fastamp.io.matrix_market.header import MAX_LINE_LENGTH, Header, make_syntax_error
from fastamp_kernels.lines import NO_BYTE, LineSyntax

_UNSIGNED = r"\+?\d++"
_REAL = r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[ed][-+]?\d++)?|nan|inf|infinity)"
_INDEX_TOKENS = {"row": _UNSIGNED, "column": _UNSIGNED}
_VALUE_TOKENS = {
    "real": {"value": _REAL},
    "double": {"value": _REAL},
    "complex": {"real": _REAL, "imaginary": _REAL},
    "integer": {"integer": r"[-+]?\d++"},
    "unsigned-integer": {"unsigned-integer": _UNSIGNED},
    "pattern": {},
}
_KEYWORDS = {keyword: float(keyword) for keyword in ("nan", "NaN", "inf", "-inf")}


class Block(NamedTuple):
    """Consecutive entries. Integers are parsed as float64, which cannot wrap around."""

    positions: slice  # among the file's entries
    indices: np.ndarray  # the rows and the columns, from 1; empty in an array file
    values: np.ndarray
    line_numbers: Sequence[int]


def read_blocks(file: TextIO, header: Header) -> Iterator[Block]:
    """Yield the entries that follow the size line, without mirroring them."""
    tokens = (_INDEX_TOKENS if header.layout == "coordinate" else {}) | _VALUE_TOKENS[header.field]
    integer_count = sum(pattern != _REAL for pattern in tokens.values())
    syntax = LineSyntax(ord(" "), ord("\t"), NO_BYTE, ord("."), integer_count)
    index_count = len(tokens) - len(_VALUE_TOKENS[header.field])
    index_limits = np.array(header.shape, float)[:index_count, None]
    first_line_number, end = header.size_line_number + 1, 0
    for parsed in parse_blocks(_read_texts(file), syntax, np.ones(len(tokens), bool), _KEYWORDS):
        cells, line_numbers = _parse_remaining_lines(parsed, first_line_number, tokens, header)
        start, end = end, end + len(line_numbers)
        if end > header.entry_count:
            raise ContentError(
                f"line {line_numbers[header.entry_count - start]} exceeds the "
                f"{header.entry_count:,} entries that line {header.size_line_number} declares; "
                "correct the size or the symmetry"
            )
        indices, value_cells = cells.T[:index_count].copy(), cells[:, index_count:]
        if (is_invalid := (indices < 1) | (indices > index_limits)).any():
            index = int(is_invalid.any(axis=0).argmax())
            line = parsed.text.split("\n")[line_numbers[index] - first_line_number]
            expected = f"row and column indices from 1 to {header.shape[0]:,}"
            expected += f" and 1 to {header.shape[1]:,}" * (header.shape[1] != header.shape[0])
            raise make_syntax_error(line_numbers[index], line, expected)
        first_line_number += len(parsed.values)
        yield Block(slice(start, end), indices, _convert_values(value_cells), line_numbers)
    if end < header.entry_count:
        raise ContentError(
            f"line {header.size_line_number} declares {header.entry_count:,} entries and the file "
            f"contains {end:,}; copy or save it again"
        )


def _read_texts(file: TextIO) -> Iterator[str]:
    """Yield blocks of whole lines. A line over the length limit is cut, and ends in a NUL."""
    while text := file.read(BLOCK_LENGTH):
        line_tail = file.readline(MAX_LINE_LENGTH)
        if len(line_tail) == MAX_LINE_LENGTH:
            yield f"{text}{line_tail.rstrip()}\0\n"
            return
        text = (text + line_tail).replace("\N{MINUS SIGN}", "-")
        yield text if text.endswith("\n") else text + "\n"


def _parse_remaining_lines(
    block: ParsedBlock, first_line_number: int, tokens: dict[str, str], header: Header
) -> tuple[np.ndarray, Sequence[int]]:
    """Return the cells of the lines that are entries, and their line numbers."""
    cells, indices = block.values, block.unparsed_indices
    line_numbers = range(first_line_number, first_line_number + len(cells))
    if header.field == "unsigned-integer":
        indices = sorted({*indices, *np.flatnonzero(np.signbit(cells[:, -1])).tolist()})
    if not indices:
        return cells, line_numbers
    syntax = re.compile(r"(?ai)[ \t]*+" + r"[ \t]++".join(tokens.values()) + r"[ \t]*+")
    lines, is_entry = block.text.split("\n"), np.ones(len(cells), bool)
    for index in indices:
        line = lines[index]
        if len(line) >= MAX_LINE_LENGTH and line.endswith("\0"):
            raise ContentError(f"line {line_numbers[index]} is too long; write one entry per line")
        if syntax.fullmatch(line):
            cells[index] = list(map(float, line.lower().replace("d", "e").split()))
        elif line.lstrip()[:1] in ("", "%"):
            is_entry[index] = False
        else:
            expected = f"'{' '.join(tokens)}' in this '{header.layout} {header.field}' file"
            raise make_syntax_error(line_numbers[index], line, expected)
    return cells[is_entry], (first_line_number + np.flatnonzero(is_entry)).tolist()


def _convert_values(cells: np.ndarray) -> np.ndarray:
    """Return a value for each row of no cell, a real number, or a complex number's two parts."""
    if cells.shape[1] == 0:
        return np.ones(len(cells))
    return (cells.view(complex) if cells.shape[1] == 2 else cells)[:, 0]
