"""The Jacobi matrix, resolvent and R-transform of a discrete distribution."""

import math

import numpy as np

from .jit import Array, jit_kernel
from .linalg import dot
from .pointers import get_pointer


@jit_kernel
def compute_recurrence(nodes: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """Return up to `count` rows of the Jacobi matrix, as (diagonal, off-diagonal).

    It runs Lanczos with reorthogonalisation, and stops early if there are fewer distinct nodes.
    """
    size = len(nodes)
    count = min(count, size)
    basis, diagonal, off_diagonal = np.empty((count, size)), np.zeros(count), np.zeros(count)
    vector, node_bound = np.empty(size), 0.0
    for i in range(size):
        vector[i], node_bound = math.sqrt(weights[i]), max(node_bound, abs(nodes[i]))
    for k in range(count):
        norm = math.sqrt(dot(get_pointer(vector), get_pointer(vector), size))
        if k > 0 and norm <= 1e-12 * node_bound:
            return diagonal[:k], off_diagonal[1:k]
        off_diagonal[k] = norm
        for i in range(size):
            basis[k, i] = vector[i] / norm
            vector[i] = nodes[i] * basis[k, i]
        # Project out the last two rows, which dominate, then all rows to remove rounding error.
        for step in range(-min(k + 1, 2), k + 1):
            j = step if step >= 0 else k + 1 + step
            projection = dot(get_pointer(vector), get_pointer(basis[j]), size)
            diagonal[k] += projection if j == k else 0.0
            for i in range(size):
                vector[i] -= projection * basis[j, i]
    return diagonal, off_diagonal[1:]


@jit_kernel
def evaluate_resolvent(nodes: Array, weights: Array, points: Array) -> tuple[Array, Array]:
    """Return G(z) = Σ weights/(z − nodes) and G′(z) at complex `points`."""
    values, slopes = np.empty_like(points), np.empty_like(points)
    for k in range(len(points)):
        x, y = points[k].real, points[k].imag
        real = imaginary = square_real = square_imaginary = 0.0
        for i in range(len(nodes)):
            offset = x - nodes[i]
            inverse = 1.0 / (offset * offset + y * y)
            a, b = offset * inverse, -y * inverse
            real, imaginary = real + weights[i] * a, imaginary + weights[i] * b
            square_real += weights[i] * (a * a - b * b)
            square_imaginary += weights[i] * 2.0 * a * b
        values[k], slopes[k] = complex(real, imaginary), complex(-square_real, -square_imaginary)
    return values, slopes


@jit_kernel
def solve_far_field_r_transform(
    nodes: Array, weights: Array, mean: float, min_z: float, x: Array
) -> tuple[Array, Array]:
    """Return R(x) and R′(x) from R = S(R + 1/x), with S(z) = mean + Σ weights/(z − nodes).

    They are NaN where x < 0 or z < `min_z`. R − S is concave, so Newton's method is monotone.
    """
    values, slopes = np.full(len(x), np.nan), np.full(len(x), np.nan)
    for k in range(len(x)):
        r = max(mean, min_z - 1.0 / abs(x[k]))
        for step in range(100 if x[k] >= 0 else 0):
            first_sum = second_sum = 0.0
            for i in range(len(nodes)):
                inverse = 1.0 / (1.0 + x[k] * (r - nodes[i]))  # 1/(x·(z − node))
                first_sum = first_sum + weights[i] * inverse
                second_sum = second_sum + weights[i] * inverse**2
            newton_step = (mean + x[k] * first_sum - r) / (1.0 + x[k] ** 2 * second_sum)
            if newton_step < 0 and step == 0:
                break
            if r + newton_step <= r + 1e-16 * abs(x[k] * first_sum):
                values[k], slopes[k] = r, second_sum / (1.0 + x[k] ** 2 * second_sum)
                break
            r += newton_step
    return values, slopes
