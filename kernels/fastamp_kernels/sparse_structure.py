"""Validation of a compressed sparse matrix's index arrays, which the other kernels trust."""

import numpy as np

from .jit import Array, jit_kernel

VALID, DUPLICATE, MALFORMED = range(3)


@jit_kernel
def inspect_structure(row_offsets: Array, indices: Array, value_count: int, length: int) -> int:
    """Return whether rows of `length` columns are `VALID`, have a `DUPLICATE`, or are `MALFORMED`.

    A row's indices may be in any order.
    """
    if len(row_offsets) == 0 or row_offsets[0] != 0:
        return MALFORMED
    status, last_rows = VALID, np.full(length, -1)
    for row in range(len(row_offsets) - 1):
        begin, end = row_offsets[row], row_offsets[row + 1]
        if not begin <= end <= min(len(indices), value_count):
            return MALFORMED
        for column in indices[begin:end]:
            if not 0 <= column < length:
                return MALFORMED
            if last_rows[column] == row:
                status = DUPLICATE
            last_rows[column] = row
    return status
