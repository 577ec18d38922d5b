"""Passes over a matrix in its noise's eigenbasis, D + θξξᵀ/N, with D in ascending order.

A rectangular matrix is S + θξηᵀ/√(MN) in its noise's singular basis, with the diagonal σ.
"""

import math

import numpy as np

from .allocation import allocate_pooled
from .jit import Array, jit_kernel
from .pointers import get_pointer, offset_pointer
from .pool import partitioned, run_parallel
from .threads import choose_thread_count, get_partition_range


@partitioned
@jit_kernel
def _interpolate_partition(
    partition: int, partition_count: int, levels: Array, values: Array, out: Array
) -> None:
    n = len(out)
    begin, end = get_partition_range(partition, partition_count, n, 16)
    for k in range(len(levels) - 1):
        low = max(begin, math.ceil(levels[k] * n - 0.5))
        high = min(end, math.ceil(levels[k + 1] * n - 0.5))
        if low < high:
            slope = (values[k + 1] - values[k]) / ((levels[k + 1] - levels[k]) * n)
            first_value = values[k] + slope * (low + 0.5 - levels[k] * n)
            target = offset_pointer(get_pointer(out), low)
            for i in range(high - low):
                target[i] = first_value + slope * i


def interpolate_quantiles(levels: Array, values: Array, count: int, dtype: np.dtype) -> Array:
    """Interpolate `values` linearly at (i + ½)/count. `levels` must ascend from 0 to 1."""
    out = np.empty(count, dtype)
    run_parallel(_interpolate_partition, choose_thread_count(4 * out.nbytes), levels, values, out)
    return out


@partitioned
@jit_kernel
def _multiply_partition(
    partition: int,
    partition_count: int,
    d: Array,
    spike: Array,
    spike_weight: float,
    x: Array,
    out: Array,
) -> None:
    begin, end = get_partition_range(partition, partition_count, len(d), 16)
    d_values = offset_pointer(get_pointer(d), begin)
    spike_values = offset_pointer(get_pointer(spike), begin)
    x_values = offset_pointer(get_pointer(x), begin)
    target = offset_pointer(get_pointer(out), begin)
    for i in range(end - begin):
        target[i] = d_values[i] * x_values[i] + spike_weight * spike_values[i]
    begin, end = get_partition_range(partition, partition_count, len(out) - len(d), 16)
    spike_values = offset_pointer(get_pointer(spike), len(d) + begin)
    target = offset_pointer(get_pointer(out), len(d) + begin)
    for i in range(end - begin):
        target[i] = spike_weight * spike_values[i]


def multiply_diagonal(d: Array, spike: Array, spike_weight: float, x: Array) -> Array:
    """Return Dx + spike_weight·spike, for the len(spike) × len(x) matrix D with diagonal `d`."""
    if len(d) != min(len(spike), len(x)):
        raise ValueError(
            f"d must have the shape of the shorter of spike and x, got {d.shape}, {spike.shape} "
            f"and {x.shape}"
        )
    out = allocate_pooled(spike.shape, x.dtype)
    run_parallel(
        _multiply_partition, choose_thread_count(4 * out.nbytes), d, spike, spike_weight, x, out
    )
    return out


@partitioned
@jit_kernel
def _sum_secular_partition(
    partition: int, partition_count: int, d: Array, spike: Array, gap: float, sums: Array
) -> None:
    begin, end = get_partition_range(partition, partition_count, len(d), 16)
    d_values = offset_pointer(get_pointer(d), begin)
    spike_values = offset_pointer(get_pointer(spike), begin)
    d_max = np.float64(d[-1])
    first_sum = second_sum = 0.0
    for i in range(end - begin):
        distance = (d_max - d_values[i]) + gap
        ratio = spike_values[i] / distance
        first_sum += ratio * spike_values[i]
        second_sum += ratio * ratio
    sums[partition, 0], sums[partition, 1] = first_sum, second_sum


def compute_secular_sums(d: Array, spike: Array, gap: float) -> Array:
    """Return Σξ²/(z − d) and Σξ²/(z − d)² at z = max d + gap."""
    partition_count = choose_thread_count(64 * len(d))
    sums = np.empty((partition_count, 2))
    run_parallel(_sum_secular_partition, partition_count, d, spike, gap, sums)
    return sums.sum(axis=0)


@partitioned
@jit_kernel
def _sum_singular_partition(
    partition: int, partition_count: int, d: Array, xi: Array, eta: Array, gap: float, sums: Array
) -> None:
    d_values, xi_values, eta_values = get_pointer(d), get_pointer(xi), get_pointer(eta)
    d_max = np.float64(d[-1])
    s = d_max + gap
    row = column = cross = row_slope = column_slope = cross_slope = 0.0
    begin, end = get_partition_range(partition, partition_count, len(d), 16)
    for i in range(begin, end):
        sigma, x, y = np.float64(d_values[i]), np.float64(xi_values[i]), np.float64(eta_values[i])
        inverse = 1.0 / ((max(d_max - sigma, 0.0) + gap) * (s + sigma))
        slope = -(s * s + sigma * sigma) * inverse * inverse
        row, row_slope = row + s * inverse * x * x, row_slope + slope * x * x
        column, column_slope = column + s * inverse * y * y, column_slope + slope * y * y
        cross += sigma * inverse * x * y
        cross_slope -= 2.0 * s * sigma * inverse * inverse * x * y
    sums[partition, 0, 0], sums[partition, 1, 0] = row, row_slope
    sums[partition, 0, 1], sums[partition, 1, 1] = column, column_slope
    sums[partition, 0, 2], sums[partition, 1, 2] = cross, cross_slope
    # The longer side has σ = 0 beyond the diagonal.
    side = int(len(eta) > len(xi))
    null_values, null_sum = eta_values if side else xi_values, 0.0
    begin, end = get_partition_range(partition, partition_count, abs(len(xi) - len(eta)), 16)
    for i in range(len(d) + begin, len(d) + end):
        null_sum += np.float64(null_values[i]) ** 2
    sums[partition, 0, side] += null_sum / s
    sums[partition, 1, side] -= null_sum / (s * s)


def compute_singular_sums(d: Array, xi: Array, eta: Array, gap: float) -> Array:
    """Return Σsξ², Σsη² and Σσξη, each over s² − σ², at s = max σ + gap; then their slopes."""
    partition_count = choose_thread_count(64 * len(d))
    sums = np.empty((partition_count, 2, 3))
    run_parallel(_sum_singular_partition, partition_count, d, xi, eta, gap, sums)
    return sums.sum(axis=0)


@jit_kernel
def compute_bin_moments(d: Array, spike: Array, edges: Array) -> Array:
    """Return Σw, Σwδ and Σwδ² for each index range between consecutive `edges`.

    δ is `d` minus its last value in the range. Entry [0] has w = 1, and entry [1] has w = ξ².
    """
    moments = np.empty((2, 3, len(edges) - 1))
    for k in range(len(edges) - 1):
        d_values = offset_pointer(get_pointer(d), edges[k])
        spike_values = offset_pointer(get_pointer(spike), edges[k])
        count = edges[k + 1] - edges[k]
        d_last = np.float64(d_values[count - 1])
        first_sum = second_sum = weight_sum = weighted_first_sum = weighted_second_sum = 0.0
        for i in range(count):
            offset, weight = d_values[i] - d_last, np.float64(spike_values[i]) ** 2
            first_sum, second_sum = first_sum + offset, second_sum + offset * offset
            weight_sum += weight
            weighted_first_sum += weight * offset
            weighted_second_sum += weight * offset * offset
        moments[0, 0, k], moments[0, 1, k], moments[0, 2, k] = count, first_sum, second_sum
        moments[1, 0, k] = weight_sum
        moments[1, 1, k] = weighted_first_sum
        moments[1, 2, k] = weighted_second_sum
    return moments
