"""Building a matrix from the entries of a Matrix Market file and its symmetry."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from fastamp.io.errors import ContentError
from fastamp.io.matrix_market.entries import Block
from fastamp.io.matrix_market.header import Header
from fastamp.io.validation import convert_to_csr, require_matrix_memory

# Two indices and a value: parsed, mirrored, then copied into compressed rows.
_BYTES_PER_SPARSE_ENTRY = 96
_MIRROR_FUNCTIONS = {"symmetric": np.asarray, "skew-symmetric": np.negative, "hermitian": np.conj}


def assemble_dense(header: Header, blocks: Iterable[Block]) -> np.ndarray:
    require_matrix_memory(2 * header.dtype.itemsize * math.prod(header.shape), header.shape)
    values = np.empty(header.entry_count, header.dtype)
    for block in blocks:
        values[block.positions] = block.values
    if header.symmetry == "general":
        return values.reshape(header.shape, order="F")
    # The file lists the lower triangle by columns, which is the upper one of the transpose by rows.
    is_upper = ~np.tri(
        *header.shape, k=0 if header.symmetry == "skew-symmetric" else -1, dtype=bool
    )
    matrix = np.zeros(header.shape, header.dtype)
    matrix[is_upper] = _mirror_values(values, header)
    matrix.T[is_upper] = values
    return matrix


def assemble_sparse(header: Header, blocks: Iterable[Block]) -> Any:
    from scipy import sparse

    require_matrix_memory(_BYTES_PER_SPARSE_ENTRY * header.entry_count, header.shape)
    count, is_mirrored = header.entry_count, header.symmetry != "general"
    capacity, line_numbers = count * (1 + is_mirrored), []
    indices = np.empty((2, capacity), sparse.get_index_dtype(maxval=max(header.shape)))
    values = np.empty(capacity, header.dtype)
    for block in blocks:
        indices[:, block.positions], values[block.positions] = block.indices - 1, block.values
        line_numbers.append(block.line_numbers)
    (rows, columns), listed_values, end = indices[:, :count], values[:count], count
    if is_mirrored:
        is_off_diagonal = rows != columns
        if header.symmetry == "skew-symmetric":
            is_invalid = ~is_off_diagonal & (listed_values != 0)
            _reject_entries(is_invalid, line_numbers, header, "has a nonzero diagonal entry")
        end += int(np.count_nonzero(is_off_diagonal))
        indices[0, count:end], indices[1, count:end] = (
            columns[is_off_diagonal],
            rows[is_off_diagonal],
        )
        values[count:end] = _mirror_values(listed_values[is_off_diagonal], header)
    matrix = convert_to_csr(sparse.coo_array((values[:end], indices[:, :end]), shape=header.shape))
    if is_mirrored and matrix.nnz < end:  # duplicates were summed
        is_duplicate = np.ones(count, bool)
        index_pairs = np.sort([rows, columns], axis=0)
        is_duplicate[np.unique(index_pairs, axis=1, return_index=True)[1]] = False
        _reject_entries(is_duplicate, line_numbers, header, "has a duplicate entry")
    return matrix


def _mirror_values(values: np.ndarray, header: Header) -> np.ndarray:
    mirror_function: Any = _MIRROR_FUNCTIONS[header.symmetry]
    return mirror_function(values)


def _reject_entries(
    mask: np.ndarray, line_numbers: list[Sequence[int]], header: Header, cause: str
) -> None:
    """Raise for the first entry that `mask` selects, if there is one."""
    if mask.any():
        line_number = next(islice(chain.from_iterable(line_numbers), int(mask.argmax()), None))
        raise ContentError(
            f"line {line_number} {cause}, but a "
            f"{header.symmetry} file lists one triangle only; remove the entry, or change "
            f"'{header.symmetry}' to 'general' in the banner"
        )
