"""Checks that a matrix is square, real, finite and symmetric, with errors that give the entry."""

from typing import Any

import numpy as np

from fastamp.utils.types import Floats
from fastamp_kernels.symmetry import find_asymmetry

# This admits a matrix that was computed in float32 or saved with six digits.
_MAX_ASYMMETRY = 1e-5
_SAMPLED_ROW_COUNT = 16
_TABLE_HINT = "; for a data table, pass symmetric=False to estimate"


def check_shape(shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Require a square, real matrix that is not empty."""
    if len(shape) != 2 or shape[0] == 0:
        raise ValueError(f"matrix must be square and not empty, but has shape {shape}")
    if shape[0] != shape[1]:
        raise ValueError(
            f"matrix must be symmetric here, but has shape {shape}, which is not square"
        )
    if dtype.kind == "c":
        raise ValueError("matrix is complex: only real symmetric matrices are supported")
    if dtype.kind not in "biuf":
        raise TypeError(f"matrix must hold real numbers, not {dtype}")


def check_dense(rows: Floats, array: Floats) -> None:
    """Check `array` through `rows`, its C-contiguous form or that of its transpose."""
    if find_asymmetry(rows, _MAX_ASYMMETRY, 0.0) is None:
        return
    # An entry near zero may differ from its transpose by the rounding error of larger entries.
    indices = np.linspace(0, len(rows) - 1, _SAMPLED_ROW_COUNT).astype(int)
    sample = np.nan_to_num(np.abs(rows[indices], dtype=float), posinf=0.0)
    diagonal = np.median(sample[np.arange(_SAMPLED_ROW_COUNT), indices])
    sample[np.arange(_SAMPLED_ROW_COUNT), indices] = 0
    tolerance = _MAX_ASYMMETRY * np.median(sample.max(axis=1)) + 1e-15 * diagonal
    position = find_asymmetry(rows, _MAX_ASYMMETRY, float(tolerance))
    if position is not None:
        raise _make_entry_error(array, *position)


def check_sparse(matrix: Any) -> None:
    """Check a float64 array in canonical compressed sparse row form."""
    if np.isfinite(matrix.data).all():
        transposed = matrix.T.tocsr()
        has_same_pattern = np.array_equal(transposed.indices, matrix.indices)
        if has_same_pattern and np.array_equal(transposed.data, matrix.data):
            return
        excess = (abs(matrix - transposed) - _MAX_ASYMMETRY * abs(matrix)).tocoo()
        is_invalid = excess.data > _MAX_ASYMMETRY * np.median(abs(matrix.data))
    else:
        excess = matrix.tocoo()
        is_invalid = ~np.isfinite(excess.data)
    if is_invalid.any():
        raise _make_entry_error(
            matrix, int(excess.row[is_invalid][0]), int(excess.col[is_invalid][0])
        )


def _make_entry_error(matrix: Any, row: int, column: int) -> ValueError:
    i, j = sorted((row, column))
    upper, lower = float(matrix[i, j]), float(matrix[j, i])
    for position, value in (((i, j), upper), ((j, i), lower)):
        if not np.isfinite(value):
            kind = "NaN" if np.isnan(value) else "infinite"
            hint = _TABLE_HINT if np.isnan(value) else ""
            return ValueError(
                f"matrix must be finite, but entry {position} is {kind} ({value}){hint}"
            )
    hint = "pass (Y + Y.T) / 2 if that is what you mean"
    if upper == 0 or lower == 0:
        hint += ", or Y + Y.T minus its diagonal if only one triangle is filled"
    return ValueError(
        f"matrix is not symmetric: entry {(i, j)} is {upper:.9g} and {(j, i)} is {lower:.9g}; "
        + hint
        + _TABLE_HINT
    )
