"""Checking that the values in a file are a symmetric matrix or a data table, and nothing else."""

import re
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from fastamp.io.errors import TABLE_HINT, ContentError
from fastamp.io.named_matrix import NamedMatrix, is_range
from fastamp.io.validation import format_shape, is_square, require_matrix, require_square
from fastamp.operators.validation import check_dense, check_sparse

_MAX_BLOCK_SIZE = 500
# A data table has a block that is symmetric by chance with at most this probability.
_FALSE_POSITIVE_RATE = 1e-6
_MIN_EDGE_COUNT = 10
_EDGE_HEADER = re.compile(
    r"source,target|from,to|src,dst|row,col(umn)?|(node|vertex)_?[1a],(node|vertex)_?[2b]", re.I
)


def check_structure(content: NamedMatrix, symmetric: bool | None) -> None:
    """Raise unless `content` has the shape that `symmetric` declares, or could be a data table."""
    shape = content.matrix.shape
    require_matrix(shape)
    if symmetric is False:
        return
    if symmetric:
        require_square(shape)
    if is_square(shape):
        return
    if _is_edge_list(content):
        raise ContentError(
            "found an edge list, with a pair of nodes in each row; save the adjacency matrix, "
            "such as in a .mtx file",
            *TABLE_HINT,
        )
    elif _is_truncated(content):
        raise ContentError(
            f"found a {format_shape(shape)} array that matches a symmetric matrix with missing or "
            "extra rows or columns; save the N x N matrix again",
            *TABLE_HINT,
        )


def require_symmetric(content: NamedMatrix, path: Path) -> None:
    """Raise the error of `estimate`, with the path, if a square matrix is not symmetric."""
    if cause := describe_asymmetry(content.matrix):
        raise ContentError(f"{path}: {cause}", *TABLE_HINT)


def describe_asymmetry(matrix: Any) -> str | None:
    """Return the error of `estimate` if a real square `matrix` is not symmetric."""
    if matrix.dtype.kind == "c":
        return None
    if sparse.issparse(matrix):
        rows = sparse.csr_array(matrix, dtype=float, copy=True)
        rows.sum_duplicates()
        rows.data[~np.isfinite(rows.data)] = 0
        return _get_error_message(check_sparse, rows)
    dtype = np.float32 if matrix.dtype == np.float32 else float
    rows = np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix, dtype)
    if not _get_error_message(check_dense, rows, matrix):
        return None
    rows = np.nan_to_num(np.ascontiguousarray(matrix, dtype), posinf=0, neginf=0)
    return _get_error_message(check_dense, rows, matrix)


def _get_error_message(check: Any, *arguments: Any) -> str | None:
    try:
        check(*arguments)
    except ValueError as error:
        return str(error).partition(TABLE_HINT[0])[0]
    return None


def _is_edge_list(content: NamedMatrix) -> bool:
    """Check whether the first two columns index one set of nodes, with few repeated pairs."""
    matrix = content.matrix
    names = content.column_names or []
    name_pairs = permutations(names if len(names) == 3 else names[:2], 2)
    if any(_EDGE_HEADER.fullmatch(",".join(pair)) for pair in name_pairs):
        return True
    if sparse.issparse(matrix) or matrix.shape[1] > 3 or len(matrix) < _MIN_EDGE_COUNT:
        return False
    pairs = np.real(matrix[:, :2])
    if not ((pairs >= 0) & np.isfinite(pairs) & (pairs == np.floor(pairs, dtype=float))).all():
        return False
    sources, targets = np.unique(pairs[:, 0]), np.unique(pairs[:, 1])
    shared_count = len(np.intersect1d(sources, targets, assume_unique=True))
    pair_count = len(np.unique(pairs[:, 0] + 1j * pairs[:, 1]))
    return 4 * shared_count > min(len(sources), len(targets)) and pair_count >= 0.9 * len(pairs)


def _is_truncated(content: NamedMatrix) -> bool:
    """Check whether one axis has only names of the other, or a square part is symmetric."""
    matrix, size = content.matrix, min(content.matrix.shape)
    shorter, longer = sorted((content.row_names or [], content.column_names or []), key=len)
    if shorter and not is_range(shorter):
        # Two sets of numeric IDs may overlap by chance, so those must also have the same order.
        is_text = not all(map(str.isdecimal, shorter))
        if shorter == longer[:size] or (
            is_text and shorter[0] in longer and set(shorter) <= set(longer)
        ):
            return True
    block_size = min(size, _MAX_BLOCK_SIZE)
    blocks = (
        matrix[row : row + block_size, column : column + block_size]
        for row, column in [(0, 0), np.subtract(matrix.shape, size)]
    )
    return any(
        _is_symmetric_block(block.toarray() if sparse.issparse(block) else np.asarray(block))
        for block in blocks
    )


def _is_symmetric_block(block: np.ndarray) -> bool:
    """Check whether one triangle of `block` mirrors the other beyond chance, or is missing."""
    is_lower = np.tri(len(block), k=-1, dtype=bool)
    lower, upper = np.real(block[is_lower]), np.real(block.T[is_lower])
    if len(block) > 3 and (np.isnan(lower) != np.isnan(upper)).all():
        return bool(np.isnan(lower).all() or np.isnan(upper).all())
    if len(block) < 3 or not np.allclose(lower, upper, atol=0, equal_nan=True):
        return False
    values, counts = np.unique(lower, return_counts=True)
    if len(values) == len(lower) and (values != np.floor(values, dtype=float)).any():
        return True  # a continuous distribution has no ties
    tie_probability = np.sum((counts / len(lower)) ** 2)
    return bool(len(lower) * np.log(tie_probability) < np.log(_FALSE_POSITIVE_RATE))


def require_finite(content: NamedMatrix, path: Path, is_table: bool) -> None:
    """Raise for a value that is not finite, by its row and column. A table may have NaN."""
    matrix = content.matrix
    values = matrix.data if sparse.issparse(matrix) else matrix
    if values.dtype.kind != "f":
        return
    # These reductions allocate nothing, and the first two ignore NaN.
    functions = (np.fmin, np.fmax) if is_table else (np.minimum, np.maximum)
    if np.isfinite([function.reduce(values, axis=None, initial=0) for function in functions]).all():
        return

    def is_invalid(entries: np.ndarray) -> np.ndarray:
        return np.isinf(entries) if is_table else ~np.isfinite(entries)

    if sparse.issparse(matrix):
        index = is_invalid(values).argmax()
        row, column = int(np.searchsorted(matrix.indptr, index, "right")) - 1, matrix.indices[index]
    else:
        row = next(index for index, entries in enumerate(matrix) if is_invalid(entries).any())
        column = is_invalid(matrix[row]).argmax()
    raise ContentError(
        f"{path}: row {_format_label(content.row_names, row)}, column "
        f"{_format_label(content.column_names, column)} is {matrix[row, column]}; "
        f"replace it with a finite number{' or a missing value' * is_table}",
        *(TABLE_HINT if np.isnan(matrix[row, column]) else ()),
    )


def _format_label(names: list[str] | None, index: Any) -> str:
    """Return the quoted name at `index`, or without one its number, from 1."""
    return repr(names[index]) if names and names[index] else str(index + 1)
