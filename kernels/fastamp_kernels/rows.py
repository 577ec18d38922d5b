"""Serial operations on short float64 vectors, which are padded with zeros to `ROW_ALIGNMENT`."""

import numpy as np

from .jit import Array, jit_internal
from .linalg import ROW_ALIGNMENT, dot
from .pointers import get_pointer, get_row_pointer
from .simd import load, multiply, multiply_add, splat, store


def allocate_rows(shape: tuple[int, ...], length: int) -> Array:
    """Return zeros of this leading `shape`, for vectors of this `length`."""
    return np.zeros((*shape, -(-length // ROW_ALIGNMENT) * ROW_ALIGNMENT))


@jit_internal
def multiply_vectors(x: Array, y: Array) -> float:
    """Return the inner product."""
    return dot(get_pointer(x), get_pointer(y), len(x))


@jit_internal
def multiply_rows(out: Array, factor: float, rows: Array, x: Array) -> None:
    """Set each entry of `out` to `factor` times the inner product of that row with `x`."""
    values, last = get_pointer(x), len(out) - 1
    for i in range(0, len(out), 4):  # the last row fills a group of fewer than four
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b = get_row_pointer(rows, i), get_row_pointer(rows, j)
        c, d = get_row_pointer(rows, k), get_row_pointer(rows, m)
        p = q = r = s = 0.0
        for index in range(len(x)):
            value = values[index]
            p, q = p + value * a[index], q + value * b[index]
            r, s = r + value * c[index], s + value * d[index]
        out[i], out[j], out[k], out[m] = factor * p, factor * q, factor * r, factor * s


@jit_internal
def add_rows(out: Array, weights: Array, rows: Array) -> None:
    """Add the first len(`weights`) of `rows`, with these weights, to `out`."""
    target, last = get_pointer(out), len(weights) - 1
    for i in range(0, len(weights), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b = get_row_pointer(rows, i), get_row_pointer(rows, j)
        c, d = get_row_pointer(rows, k), get_row_pointer(rows, m)
        p, q, r, s = weights[i], weights[j] * (j - i), weights[k] * (k - j), weights[m] * (m - k)
        for index in range(len(out)):
            target[index] += p * a[index] + q * b[index] + r * c[index] + s * d[index]


@jit_internal
def combine_pair(out: Array, a: float, x: Array, b: float, y: Array) -> None:
    """Set out = a·x + b·y. `out` may be `x` or `y`."""
    target, first, second = get_pointer(out), get_pointer(x), get_pointer(y)
    for start in range(0, len(out), 4):
        value = multiply(splat(a, target), load(first, start, target))
        store(target, start, multiply_add(splat(b, target), load(second, start, target), value))


@jit_internal
def scale_vector(out: Array, factor: float, x: Array) -> None:
    """Set out = `factor`·x. `out` may be `x`."""
    combine_pair(out, factor, x, 0.0, x)
