"""Passes with orthonormal polynomials p₀ = 1, p₁, … of a diagonal matrix D, at any degree.

A chunk of entries stays in the L1 cache for all degrees. The kernels use the multiples qⱼ = pⱼ/sⱼ
for which qⱼ₊₁ = (uⱼd + vⱼ)·qⱼ − qⱼ₋₁, and take two degrees in each loop.
"""

import numpy as np

from .allocation import allocate_pooled
from .jit import Array, jit_kernel
from .pointers import allocate_stack, get_pointer, offset_pointer
from .pool import partitioned, run_parallel
from .threads import choose_thread_count, get_partition_range

_CHUNK_SIZE = 512


def _scale_recurrence(diagonal: Array, off_diagonal: Array) -> tuple[Array, Array]:
    """Return the rows (uⱼ, vⱼ), padded with zeros to an even count, and the sⱼ."""
    count = len(diagonal)
    scales, steps = np.ones(count), np.zeros((count + count % 2, 2))
    ratios = off_diagonal[:-1] / off_diagonal[1:]
    scales[2::2], scales[3::2] = np.cumprod(ratios[::2]), np.cumprod(ratios[1::2])
    slopes = scales[:-1] / (scales[1:] * off_diagonal)
    steps[: count - 1, 0], steps[: count - 1, 1] = slopes, -diagonal[:-1] * slopes
    return steps, scales


@partitioned
@jit_kernel
def _sum_partition(
    partition: int, partition_count: int, d: Array, steps: Array, x: Array, y: Array, sums: Array
) -> None:
    nodes = allocate_stack(_CHUNK_SIZE, 0.0)
    evens, odds = allocate_stack(_CHUNK_SIZE, 0.0), allocate_stack(_CHUNK_SIZE, 0.0)
    d_values, x_values, y_values = get_pointer(d), get_pointer(x), get_pointer(y)
    begin, end = get_partition_range(partition, partition_count, d.size, _CHUNK_SIZE)
    for start in range(begin, end, _CHUNK_SIZE):
        count = min(_CHUNK_SIZE, end - start)
        for i in range(count):
            nodes[i], odds[i] = d_values[start + i], 0.0
            evens[i] = np.float64(x_values[start + i]) * y_values[start + i]
        for j in range(0, len(steps), 2):
            step = offset_pointer(get_pointer(steps), 2 * j)
            u, v, next_u, next_v = step[0], step[1], step[2], step[3]
            even_sum = odd_sum = 0.0
            for i in range(count):
                even, node = evens[i], nodes[i]
                odd = (u * node + v) * even - odds[i]
                evens[i], odds[i] = (next_u * node + next_v) * odd - even, odd
                even_sum, odd_sum = even_sum + even, odd_sum + odd
            sums[partition, j] += even_sum
            sums[partition, j + 1] += odd_sum


def compute_polynomial_sums(
    d: Array, diagonal: Array, off_diagonal: Array, x: Array, y: Array
) -> Array:
    """Return Σx·y·pⱼ(d) for each row j of the Jacobi matrix with these two diagonals."""
    _check_shapes(d, x, y)
    steps, scales = _scale_recurrence(diagonal, off_diagonal)
    partition_count = choose_thread_count(d.size * (24 + 4 * len(steps)))
    sums = np.zeros((partition_count, len(steps)))
    run_parallel(_sum_partition, partition_count, d, steps, x, y, sums)
    return sums.sum(axis=0)[: len(scales)] * scales


@partitioned
@jit_kernel
def _combine_partition(
    partition: int,
    partition_count: int,
    d: Array,
    steps: Array,
    weights: Array,
    x: Array,
    y: Array,
    out: Array,
) -> None:
    nodes = allocate_stack(_CHUNK_SIZE, 0.0)
    evens, odds = allocate_stack(_CHUNK_SIZE, 0.0), allocate_stack(_CHUNK_SIZE, 0.0)
    xs, ys = allocate_stack(_CHUNK_SIZE, 0.0), allocate_stack(_CHUNK_SIZE, 0.0)
    d_values, x_values, y_values = get_pointer(d), get_pointer(x), get_pointer(y)
    begin, end = get_partition_range(partition, partition_count, d.size, _CHUNK_SIZE)
    for start in range(begin, end, _CHUNK_SIZE):
        count = min(_CHUNK_SIZE, end - start)
        for i in range(count):
            nodes[i], xs[i], ys[i] = d_values[start + i], x_values[start + i], y_values[start + i]
            evens[i] = odds[i] = 0.0
        for j in range(len(steps) - 2, -1, -2):  # Clenshaw's recurrence
            step = offset_pointer(get_pointer(steps), 2 * j)
            u, v, next_u, next_v = step[0], step[1], step[2], step[3]
            weight = offset_pointer(get_pointer(weights), 2 * j)
            a, b, next_a, next_b = weight[0], weight[1], weight[2], weight[3]
            for i in range(count):
                even, node = evens[i], nodes[i]
                odd = (next_u * node + next_v) * even + next_a * xs[i] + next_b * ys[i] - odds[i]
                evens[i], odds[i] = (u * node + v) * odd + a * xs[i] + b * ys[i] - even, odd
        target = offset_pointer(get_pointer(out), start)
        for i in range(count):
            target[i] = evens[i]


def combine_polynomials(
    d: Array, diagonal: Array, off_diagonal: Array, coefficients: Array, x: Array, y: Array
) -> Array:
    """Return Σpⱼ(d)·(aⱼx + bⱼy), for the rows a and b of `coefficients`."""
    _check_shapes(d, x, y)
    steps, scales = _scale_recurrence(diagonal, off_diagonal)
    weights, out = np.zeros_like(steps), allocate_pooled(x.shape, x.dtype)
    weights[: len(scales)] = (coefficients * scales).T
    partition_count = choose_thread_count(d.size * (32 + 8 * len(steps)))
    run_parallel(_combine_partition, partition_count, d, steps, weights, x, y, out)
    return out


def _check_shapes(d: Array, x: Array, y: Array) -> None:
    if not d.shape == x.shape == y.shape:
        raise ValueError(f"d, x and y must have one shape, got {d.shape}, {x.shape} and {y.shape}")
