"""Expectations for state evolution: Gauss-Hermite integrals and the Monte Carlo backward pass."""

import math
from functools import cache

import numpy as np

from .arguments import require_real
from .denoisers import build_mixture_table, check_gain
from .elementary import exp
from .jit import Array, jit_inline, jit_kernel
from .pointers import (
    Pointer,
    align_pointer,
    allocate_stack,
    cast_address,
    get_row_pointer,
    offset_pointer,
    prefetch,
)
from .pool import partitioned, run_parallel
from .simd import add, load, multiply, multiply_add, splat, store
from .threads import choose_thread_count, get_partition_range

# The backward pass keeps the adjoints of a block of samples in registers.
_LANES, _BLOCK_VECTORS = 4, 8
_BLOCK_SIZE = _LANES * _BLOCK_VECTORS
_PREFETCH_DISTANCE = 4 * _BLOCK_SIZE


@cache
def gauss_hermite(count: int) -> tuple[Array, Array]:
    """Return the Gauss-Hermite quadrature rule for a standard normal variable.

    Call it outside jitted code. The result is cached, so both arrays are read-only.

    Parameters
    ----------
    count : int
        Number of nodes. The rule is exact for polynomials of degree less than 2·`count`.

    Returns
    -------
    nodes : ndarray of float64, shape (count,)
        The nodes in ascending order.
    weights : ndarray of float64, shape (count,)
        Non-negative weights that sum to 1.

    Raises
    ------
    ValueError
        If `count` is not a positive integer.

    Examples
    --------
    >>> nodes, weights = gauss_hermite(20)
    >>> print(round(weights @ nodes**4, 12))
    3.0
    """
    from scipy.special import roots_hermitenorm

    nodes, weights = roots_hermitenorm(count)
    weights /= weights.sum()
    nodes.flags.writeable = weights.flags.writeable = False
    return nodes, weights


@require_real(gain=0, means=1, variances=1, weights=1, nodes=1, node_weights=1)
@jit_kernel
def mixture_mmse(
    gain: float, means: Array, variances: Array, weights: Array, nodes: Array, node_weights: Array
) -> float:
    """Compute the minimum mean square error for a Gaussian mixture signal.

    The within-component variance is exact. The between-component term of each pair is integrated
    under the component of smaller variance, whose nodes resolve the transition at any gain.

    Parameters
    ----------
    gain : float
        The gain g of the channel r = gX + √g·N(0, 1). Finite and non-negative.
    means : ndarray, shape (m,)
        Means of the mixture components.
    variances : ndarray, shape (m,)
        Variances of the components. Zero gives a point mass.
    weights : ndarray, shape (m,)
        Probabilities of the components. They must sum to 1, which is not checked.
    nodes : ndarray, shape (count,)
        Quadrature nodes for a standard normal variable, from `gauss_hermite`.
    node_weights : ndarray, shape (count,)
        The weights of `nodes`.

    Returns
    -------
    float
        E Var(X | r), the mean square error of `denoise_mixture`.

    Raises
    ------
    TypeError
        If an argument is not real or has the wrong number of dimensions.
    ValueError
        If `nodes` and `node_weights` differ in length, or if `denoise_mixture` would reject
        `gain`, `means`, `variances` or `weights`.

    Examples
    --------
    A standard normal signal has the error 1/(1 + g).

    >>> mixture_mmse(3.0, np.zeros(1), np.ones(1), np.ones(1), *gauss_hermite(20))
    0.25
    """
    if len(nodes) != len(node_weights):
        raise ValueError("nodes and node_weights must have the same length")
    check_gain(gain)
    table = build_mixture_table(gain, means, variances, weights)
    r, max_logit = np.empty(len(nodes)), np.empty(len(nodes))
    weight_sum, between_variance = np.empty(len(nodes)), np.empty(len(nodes))
    mmse = 0.0
    for k in range(len(means)):
        deviation = math.sqrt(gain * (1.0 + gain * variances[k]))
        for i in range(len(nodes)):
            r[i] = gain * means[k] + deviation * nodes[i]
            max_logit[i], weight_sum[i], between_variance[i] = -np.inf, 0.0, 0.0
        for j in range(len(means)):
            a, b, c = table[j, 0], table[j, 1], table[j, 2]
            for i in range(len(nodes)):
                max_logit[i] = max(max_logit[i], a + r[i] * (b + r[i] * c))
        for j in range(len(means)):
            a, b, c = table[j, 0], table[j, 1], table[j, 2]
            offset, slope_difference = table[j, 3] - table[k, 3], table[j, 4] - table[k, 4]
            pair_weight = (
                0.5 if variances[j] == variances[k] else 1.0 * (variances[j] > variances[k])
            )
            for i in range(len(nodes)):
                weight = exp(min(a + r[i] * (b + r[i] * c) - max_logit[i], 0.0))
                weight_sum[i] += weight
                between_variance[i] += (
                    pair_weight * weight * (offset + slope_difference * r[i]) ** 2
                )
        mmse += weights[k] * table[k, 4]
        for i in range(len(nodes)):
            mmse += weights[k] * node_weights[i] * between_variance[i] / weight_sum[i]
    return mmse


@jit_inline
def _sum_rows(totals: Pointer, weights: Pointer, rows: Pointer, begin: int, end: int) -> None:
    """Set the SIMD vectors `totals` to the weighted sum of a range of blocks of samples."""
    zero = splat(0.0, rows)
    for i in range(_BLOCK_VECTORS):
        totals[i] = zero
    for row in range(end - 1, begin - 1, -1):  # row `begin` was stored last
        weight = splat(weights[row], zero)
        for i in range(_BLOCK_VECTORS):
            values = load(rows, row * _BLOCK_SIZE + i * _LANES, zero)
            totals[i] = multiply_add(weight, values, totals[i])


@partitioned
@jit_kernel
def _backpropagate_partition(
    partition: int,
    partition_count: int,
    sample_count: int,
    coefficients: Array,
    estimate_indices: Array,
    weights: Array,
    term_ranges: Array,
    slope_addresses: Array,
    buffers: Array,
    sums: Array,
) -> None:
    iterate_count, term_count = weights.shape
    iterate_adjoints = align_pointer(get_row_pointer(buffers, partition))
    term_adjoints = offset_pointer(iterate_adjoints, iterate_count * _BLOCK_SIZE)
    totals, zero = get_row_pointer(sums, partition), splat(0.0, term_adjoints)
    adjoint, padded = (
        allocate_stack(_BLOCK_VECTORS, zero),
        allocate_stack(_BLOCK_SIZE, np.float32(0)),
    )
    begin, end = get_partition_range(partition, partition_count, sample_count, _BLOCK_SIZE)
    for start in range(begin, end, _BLOCK_SIZE):
        k = term_count - 1
        for s in range(iterate_count, 0, -1):
            if s < iterate_count:
                row = get_row_pointer(coefficients, s)
                _sum_rows(adjoint, row, iterate_adjoints, s, iterate_count)
            else:
                for i in range(_BLOCK_VECTORS):
                    adjoint[i] = splat(1.0, zero)
            while k >= 0 and estimate_indices[k] == s:
                slope = offset_pointer(cast_address(slope_addresses[k], padded), start)
                for i in range(0, _BLOCK_SIZE, 16):  # too many streams for the hardware prefetcher
                    prefetch(offset_pointer(slope, _PREFETCH_DISTANCE + i))
                if end - start < _BLOCK_SIZE:
                    for i in range(_BLOCK_SIZE):
                        padded[i] = slope[i] if start + i < end else 0.0
                    slope = padded
                for i in range(_BLOCK_VECTORS):
                    term = multiply(adjoint[i], load(slope, i * _LANES, zero))
                    store(term_adjoints, k * _BLOCK_SIZE + i * _LANES, term)
                k -= 1
            terms, row = get_row_pointer(term_ranges, s - 1), get_row_pointer(weights, s - 1)
            _sum_rows(adjoint, row, term_adjoints, terms[0], terms[1])
            total = load(totals, (s - 1) * _LANES, zero)
            for i in range(_BLOCK_VECTORS):
                store(iterate_adjoints, (s - 1) * _BLOCK_SIZE + i * _LANES, adjoint[i])
                total = add(total, adjoint[i])
            store(totals, (s - 1) * _LANES, total)


def run_backward_pass(
    sample_count: int,
    coefficients: Array,
    estimate_indices: Array,
    weights: Array,
    slope_addresses: Array,
) -> Array:
    """Return the mean total derivative of the last estimate by the noise in each of t iterates.

    Iterate u contains `coefficients[s, u]` times estimate s, for s ≤ u < t. Term k adds
    `weights[s, k]` times the float32 vector at `slope_addresses[k]` to the derivative of estimate
    `estimate_indices[k]` by iterate s. `estimate_indices` ascends from 1 to t.
    """
    partition_count = choose_thread_count(sample_count * len(weights) * (len(weights) + 16))
    # Each iterate has a contiguous range of terms, of length 1 for a denoiser without memory.
    is_used = weights != 0
    ends = (weights.shape[1] - is_used[:, ::-1].argmax(axis=1)) * is_used.any(axis=1)
    # The surplus in both arrays separates the threads.
    buffers = np.empty((partition_count, (sum(weights.shape) + 8) * _BLOCK_SIZE))
    sums = np.zeros((partition_count, len(weights) + 64, _LANES))
    run_parallel(
        _backpropagate_partition,
        partition_count,
        sample_count,
        coefficients,
        estimate_indices,
        weights,
        np.stack([is_used.argmax(axis=1), ends], axis=1),
        slope_addresses,
        buffers,
        sums,
    )
    return sums[:, : len(weights)].sum(axis=(0, 2)) / sample_count
