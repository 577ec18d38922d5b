"""Converting the lines of a text table to an array."""

import math
from collections.abc import Collection
from itertools import batched

import numpy as np

from fastamp.io.blocks import BLOCK_LENGTH, parse_blocks
from fastamp.io.text.buffer import Lines
from fastamp.io.text.numbers import normalize_minus_signs, parse_number
from fastamp.io.validation import require_matrix_memory
from fastamp_kernels.lines import NO_BYTE, LineSyntax, encode_keywords, index_columns, parse_lines
from fastamp_kernels.pool import run_parallel
from fastamp_kernels.threads import choose_thread_count

_KEYWORDS = ("True", "False", "TRUE", "FALSE", "true", "false", "inf", "-inf", "Inf", "-Inf")


def parse_texts(
    texts: list[str],
    delimiter: str,
    decimal_mark: str,
    missing_values: Collection[str],
    is_selected: np.ndarray,
) -> tuple[np.ndarray, list[int]]:
    """Return a row of the selected cells for each of `texts`, and the indices left unparsed."""
    syntax, keywords = _build_syntax(delimiter, decimal_mark, missing_values)
    batches = batched(texts, 1 + BLOCK_LENGTH // (1 + len(texts[-1])), strict=False)
    block_texts = (normalize_minus_signs("\n".join([*batch, ""])) for batch in batches)
    values, unparsed_indices, start = _allocate_values(len(texts), is_selected), [], 0
    for block in parse_blocks(block_texts, syntax, is_selected, keywords):
        values[start : start + len(block.values)] = block.values
        unparsed_indices += [start + index for index in block.unparsed_indices]
        start += len(block.values)
    return values, unparsed_indices


def parse_rows(
    rows: Lines, decimal_mark: str, missing_values: Collection[str], is_selected: np.ndarray
) -> tuple[np.ndarray, list[int]]:
    """Compute `parse_texts` on the buffer of `rows`, without copying it."""
    syntax, keywords = _build_syntax(rows.delimiter, decimal_mark, missing_values)
    arguments = syntax, index_columns(is_selected), encode_keywords(keywords)
    values, is_parsed = _allocate_values(len(rows), is_selected), np.empty(len(rows), bool)

    def parse_partition(partition: int, count: int) -> None:
        part = slice(len(rows) * partition // count, len(rows) * (partition + 1) // count)
        bits = values[part].view(np.uint64)
        parse_lines(rows.buffer, rows.starts[part], *arguments, bits, is_parsed[part])

    run_parallel(parse_partition, choose_thread_count(16 * values.nbytes))
    indices = np.flatnonzero(~is_parsed)
    if len(indices):  # they may only have Unicode minus signs
        texts = list(rows.select(indices).generate_texts())
        values[indices], remaining = parse_texts(
            texts, rows.delimiter, decimal_mark, missing_values, is_selected
        )
        indices = indices[remaining]
    return values, indices.tolist()


def _build_syntax(
    delimiter: str, decimal_mark: str, missing_values: Collection[str]
) -> tuple[LineSyntax, dict[str, float]]:
    padding = NO_BYTE if delimiter.isspace() else ord("\t")
    syntax = LineSyntax(ord(delimiter), padding, ord('"'), ord(decimal_mark), integer_count=0)
    keywords = dict.fromkeys(sorted(missing_values, key=len), math.nan)
    return syntax, keywords | {keyword: parse_number(keyword) for keyword in _KEYWORDS}


def _allocate_values(row_count: int, is_selected: np.ndarray) -> np.ndarray:
    shape = (row_count, int(is_selected.sum()))
    require_matrix_memory(8 * math.prod(shape), shape)
    return np.empty(shape)
