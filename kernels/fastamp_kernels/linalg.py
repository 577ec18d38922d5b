"""Linear algebra on small matrices with one row per iteration. It avoids BLAS and its threads."""

import math

import numpy as np

from .jit import Array, jit_internal, jit_kernel
from .pointers import Pointer, offset_pointer
from .simd import add, load, multiply_add, splat, store

# Rows that `add_weighted_rows` reads or writes are padded to a multiple of this.
ROW_ALIGNMENT = 16


@jit_internal
def add_weighted_rows(
    out: Pointer, weights: Pointer, rows: Pointer, stride: int, count: int, width: int
) -> None:
    """Add Σᵢ weights[i]·rows[i] to out[:width], for `count` float64 rows `stride` apart."""
    for j in range(0, width, ROW_ALIGNMENT):
        a, b = load(out, j, out), load(out, j + 4, out)
        c, d = load(out, j + 8, out), load(out, j + 12, out)
        # A second set of accumulators hides the latency of the first.
        e = f = g = h = splat(0.0, out)
        row = offset_pointer(rows, j)
        for i in range(count):
            weight = splat(weights[i], out)
            a, e = e, multiply_add(weight, load(row, 0, out), a)
            b, f = f, multiply_add(weight, load(row, 4, out), b)
            c, g = g, multiply_add(weight, load(row, 8, out), c)
            d, h = h, multiply_add(weight, load(row, 12, out), d)
            row = offset_pointer(row, stride)
        store(out, j, add(a, e))
        store(out, j + 4, add(b, f))
        store(out, j + 8, add(c, g))
        store(out, j + 12, add(d, h))


@jit_internal
def fill_zeros(values: Pointer, count: int) -> None:
    """Set the first `count` elements of `values` to zero."""
    for i in range(count):
        values[i] = 0


@jit_internal
def dot(x: Pointer, y: Pointer, count: int) -> float:
    """Return the inner product of `count` elements of `x` and `y`, accumulated in float64."""
    total = 0.0
    for i in range(count):
        total += np.float64(x[i]) * y[i]
    return total


@jit_kernel
def extend_factor(factor: Array, covariance_row: Array) -> None:
    """Add a row to the Cholesky factor of a covariance that may be singular.

    Entries are clipped to the remaining variance, so a small pivot cannot amplify rounding error.
    """
    row = len(covariance_row) - 1
    remaining_variance = max(covariance_row[row], 0.0)
    for j in range(row):
        entry = covariance_row[j]
        for k in range(j):
            entry -= factor[row, k] * factor[j, k]
        entry = entry / factor[j, j] if factor[j, j] > 0.0 else 0.0
        factor[row, j] = min(
            max(entry, -math.sqrt(remaining_variance)), math.sqrt(remaining_variance)
        )
        remaining_variance = max(remaining_variance - factor[row, j] ** 2, 0.0)
    factor[row, row] = (
        math.sqrt(remaining_variance) if remaining_variance > 1e-14 * covariance_row[row] else 0.0
    )


@jit_kernel
def extend_inverse(
    directions: Array, precisions: Array, covariance_row: Array, means: Array
) -> tuple[float, float]:
    """Add a row to Σ⁻¹ = Uᵀ·diag(precisions)·U, whose unit lower triangular U is `directions`.

    The new row gives the residual of the last variable, regressed on the earlier ones. The result
    is the mean and variance of that residual.
    """
    row = len(covariance_row) - 1
    mean, variance = 0.0, covariance_row[row]
    directions[row, row] = 1.0
    for i in range(row):
        loading = 0.0
        for j in range(i + 1):
            loading += directions[i, j] * covariance_row[j]
        for j in range(i + 1):
            directions[row, j] -= loading * precisions[i] * directions[i, j]
        variance -= loading * loading * precisions[i]
    for j in range(row + 1):
        mean += directions[row, j] * means[j]
    precisions[row] = 1.0 / variance
    return mean, variance
