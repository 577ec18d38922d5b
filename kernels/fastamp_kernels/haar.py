"""A lazily drawn Haar rotation of short vectors, in one serial call.

`bases` holds orthonormal rows V and U with OV = U, and has at least one more row than is in use.
Row k of a new image comes from the Gaussian stream `keys[k]`. Vectors are those of `rows`.
"""

import math

import numpy as np

from .gaussians import fill_normal
from .jit import Array, jit_internal, jit_kernel
from .rows import add_rows, multiply_rows, multiply_vectors, scale_vector

#: A residual under this many rounding errors of its vector is no new direction.
MAX_ROUNDING_ERRORS = 4
_SQUARED_ROUNDING = (MAX_ROUNDING_ERRORS * float(np.finfo(np.float64).eps)) ** 2


@jit_internal
def _orthonormalize_row(rows: Array, count: int) -> Array:
    """Orthonormalize row `count` against the earlier ones, and return its coordinates.

    The last of those `count` + 1 is zero if the row lies in the span of the others.
    """
    row, coordinates, weights = rows[count], np.zeros(count + 1), np.zeros(count)
    initial = squared_norm = multiply_vectors(row, row)
    # A projection that cancels half of the squared norm is repeated, and twice is enough.
    for _ in range(2):
        multiply_rows(weights, -1.0, rows, row)
        add_rows(row, weights, rows)
        for i in range(count):
            coordinates[i] -= weights[i]
        previous, squared_norm = squared_norm, multiply_vectors(row, row)
        if squared_norm > previous / 2 and squared_norm > _SQUARED_ROUNDING * initial:
            coordinates[count] = math.sqrt(squared_norm)
            scale_vector(row, 1 / coordinates[count], row)
            break
    return coordinates


@jit_kernel
def rotate_in_place(
    bases: Array, count: int, keys: Array, length: int, vector: Array, transpose: int
) -> int:
    """Multiply `vector` by O, or by Oᵀ if `transpose` is 1. Return the new count of rows in use."""
    source, target = bases[transpose], bases[1 - transpose]
    scale_vector(source[count], 1.0, vector)
    coordinates = _orthonormalize_row(source, count)
    if coordinates[count] > 0 and count < length:
        fill_normal(np.intp(0), np.intp(1), target[count, :length], keys[count])
        _orthonormalize_row(target, count)
        count += 1
    for i in range(len(vector)):
        vector[i] = 0.0
    add_rows(vector, coordinates[:count], target)
    return count
