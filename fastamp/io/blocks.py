"""Parsing blocks of text lines on several threads.

SciPy's parser ignores the rest of a line after a valid prefix, and pandas' pads a short line. Here
a kernel parses the common syntax, and lists every other line for the reader to parse or reject.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from fastamp_kernels.lines import (
    DATA_SUFFIX,
    LineSyntax,
    encode_keywords,
    index_columns,
    parse_lines,
)
from fastamp_kernels.threads import thread_count

# A block of this many characters stays in the processor's cache from reading to parsing.
BLOCK_LENGTH = 1 << 19


class ParsedBlock(NamedTuple):
    text: str
    values: np.ndarray  # a row for each line
    unparsed_indices: list[int]  # the lines whose rows are uninitialized


def parse_blocks(
    texts: Iterable[str], syntax: LineSyntax, is_selected: np.ndarray, keywords: dict[str, float]
) -> Iterator[ParsedBlock]:
    """Parse the cells that `is_selected` marks in each line of `texts`, which end in newlines."""
    arguments = np.empty(0, np.intp), syntax, index_columns(is_selected), encode_keywords(keywords)
    column_count = np.count_nonzero(is_selected)

    def parse_block(text: str) -> ParsedBlock:
        data = np.frombuffer(text.encode() + DATA_SUFFIX, np.uint8)
        is_parsed = np.empty(np.count_nonzero(data == ord("\n")), bool)
        values = np.empty((len(is_parsed), column_count))
        parse_lines(data, *arguments, values.view(np.uint64), is_parsed)
        return ParsedBlock(text, values, np.flatnonzero(~is_parsed).tolist())

    with ThreadPoolExecutor(thread_count()) as executor:
        yield from executor.map(parse_block, texts, buffersize=2 * thread_count())
