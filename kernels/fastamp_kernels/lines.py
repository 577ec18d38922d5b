"""Scanning lines of delimited numbers, and validating and parsing them in one pass."""

from typing import Any, NamedTuple

import numpy as np

from .decimals import parse_decimal
from .jit import Array, jit_inline, jit_kernel
from .pointers import get_pointer, offset_pointer

NO_BYTE = -1
DATA_SUFFIX = bytes(7)  # digits are loaded 8 bytes at a time
_NEWLINE, _SPACE = b"\n "
_MAX_KEYWORD_LENGTH = 7
_u64 = np.uint64


class LineSyntax(NamedTuple):
    """The bytes that structure a line, each of which may be `NO_BYTE`."""

    delimiter: int  # a space stands for any run of padding
    padding: int  # ignored around a cell, as a space is
    quote: int
    decimal_mark: int
    integer_count: int  # this many leading cells must be integers


def encode_keywords(keywords: dict[str, float]) -> Array:
    """Return a row for each keyword of up to 7 bytes: its key, and the bits of its value."""
    keys = np.array([int.from_bytes(b"\1" + keyword.encode()) for keyword in keywords], np.uint64)
    return np.column_stack([keys, np.array(list(keywords.values()), float).view(np.uint64)])


def index_columns(is_selected: Array) -> Array:
    """Return the index of each selected cell among the selected ones, and −1 for any other."""
    return np.where(is_selected, is_selected.cumsum() - 1, -1)


@jit_inline
def _skip_padding(text: Array, index: Any, padding: int) -> Any:
    while (text[index] == _SPACE) | (text[index] == padding):
        index += _u64(1)
    return index


@jit_kernel
def parse_lines(
    data: Array,
    starts: Array,
    syntax: LineSyntax,
    columns: Array,
    keywords: Array,
    bits: Array,
    is_parsed: Array,
) -> None:
    """Parse cell j of line i of uint8 `data` into `bits[i, columns[j]]`, unless that is negative.

    The lines begin at `starts`, or are consecutive if that is empty. `data` has a newline after
    each, and then `DATA_SUFFIX`. A line's entry of `is_parsed` is false unless it has
    `len(columns)` cells, and each selected one is a number or a keyword.
    """
    delimiter, padding, quote, decimal_mark, integer_count = syntax
    unquoted_mark = NO_BYTE if decimal_mark == delimiter else decimal_mark
    text, index = get_pointer(data), _u64(0)  # passing an array would count references
    for row in range(len(is_parsed)):
        index, is_valid = _u64(starts[row]) if len(starts) else index, True
        for cell in range(len(columns)):
            if cell:
                end = _skip_padding(text, index, padding)
                if delimiter == _SPACE and end > index and text[end] != _NEWLINE:
                    index = end
                elif text[end] == delimiter:
                    index = end + _u64(1)
                else:
                    is_valid = False
                    break
            start = _skip_padding(text, index, NO_BYTE)  # as in `csv`, only spaces precede a quote
            is_quoted, column = text[start] == quote, columns[cell]
            start = start + _u64(1) if is_quoted else _skip_padding(text, start, padding)
            mark = decimal_mark if is_quoted else unquoted_mark
            value, index, is_valid, is_integer = parse_decimal(text, start, mark)
            if column < 0 or not is_valid:
                index, key, terminator = start, _u64(1), quote if is_quoted else delimiter
                while text[index] != terminator and text[index] != _NEWLINE:
                    index, key = index + _u64(1), key << _u64(8) | _u64(text[index])
                is_valid, is_integer = column < 0, False
                if not is_valid and index - start <= _MAX_KEYWORD_LENGTH:
                    for entry in range(len(keywords)):
                        if keywords[entry, 0] == key:
                            value, is_valid = keywords[entry, 1], True
                            break
            is_valid &= (is_integer or cell >= integer_count) and (
                not is_quoted or text[index] == quote
            )
            if not is_valid:
                break
            index += _u64(is_quoted)
            if column >= 0:
                bits[row, _u64(column)] = value
        index = _skip_padding(text, index, padding)
        is_parsed[row] = is_valid and text[index] == _NEWLINE
        while text[index] != _NEWLINE:
            index += _u64(1)
        index += _u64(1)


@jit_kernel
def count_bytes(
    data: Array, starts: Array, ends: Array, byte: int, merges_runs: bool, counts: Array
) -> None:
    """Count `byte` in each range of `data`. With `merges_runs`, count only the ends of its runs."""
    target = np.uint8(byte)  # narrow types fit more lanes in a vector
    for row in range(len(starts)):
        text, count = offset_pointer(get_pointer(data), starts[row]), np.uint32(0)
        for index in range(ends[row] - starts[row]):
            is_repeated = merges_runs & (text[index + 1] == target)
            count = np.uint32(count + ((text[index] == target) & ~is_repeated))
        counts[row] = count


@jit_kernel
def copy_prefixes(data: Array, starts: Array, delimiter: int, out: Array) -> int:
    """Copy each line of `data` up to `delimiter`, and a newline. Return the length in `out`."""
    source, target, length = get_pointer(data), get_pointer(out), 0
    for index in starts:
        while source[index] != delimiter and source[index] != _NEWLINE:
            target[length] = source[index]
            index, length = index + 1, length + 1
        target[length] = _NEWLINE
        length += 1
    return length
