"""Posterior means η(r; g) = E[X | r] for the channel r = gX + √g·N(0, 1), with their slopes."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from numba.core.errors import TypingError
from numba.extending import is_jitted

from .arguments import require_real
from .elementary import exp, tanh
from .jit import Array, jit_internal, jit_kernel
from .pointers import Pointer, allocate_stack, get_pointer, offset_pointer
from .pool import run_parallel
from .threads import choose_thread_count, get_partition_range

IDENTITY, TANH, MIXTURE = 0, 1, 2
NO_TABLE = np.empty((0, 5))

_CHUNK_SIZE = 256


@jit_kernel
def build_mixture_table(gain: float, means: Array, variances: Array, weights: Array) -> Array:
    """Return one row (a, b, c, m, v) for each component of a Gaussian mixture.

    Given r, the component has log-weight a + br + cr², mean m + vr and variance v.
    """
    if not len(means) == len(variances) == len(weights) > 0:
        raise ValueError("means, variances and weights must have the same length, at least 1")
    table = np.empty((len(means), 5))
    for k in range(len(means)):
        if not math.isfinite(means[k]):
            raise ValueError("means must be finite")
        if not (0 <= variances[k] < math.inf and 0 <= weights[k] < math.inf):
            raise ValueError("variances and weights must be finite and non-negative")
        shrinkage = 1.0 / (1.0 + gain * variances[k])
        mean, variance = means[k] * shrinkage, variances[k] * shrinkage
        table[k, 0] = math.log(weights[k]) + 0.5 * (math.log(shrinkage) - gain * means[k] * mean)
        table[k, 1], table[k, 2] = mean, 0.5 * variance
        table[k, 3], table[k, 4] = mean, variance
    return table


@jit_internal
def check_gain(gain: float) -> None:
    """Raise `ValueError` unless `gain` is finite and non-negative."""
    if not 0 <= gain < math.inf:
        raise ValueError("gain must be finite and non-negative")


@jit_internal
def _denoise_mixture_chunk(table: Array, values: Pointer, slopes: Pointer, count: int) -> None:
    max_logit, reference_mean = allocate_stack(_CHUNK_SIZE, 0.0), allocate_stack(_CHUNK_SIZE, 0.0)
    weight_sum, first_moment = allocate_stack(_CHUNK_SIZE, 0.0), allocate_stack(_CHUNK_SIZE, 0.0)
    second_moment = allocate_stack(_CHUNK_SIZE, 0.0)
    for i in range(count):
        max_logit[i], reference_mean[i] = -np.inf, 0.0
        weight_sum[i], first_moment[i], second_moment[i] = 0.0, 0.0, 0.0
    for k in range(len(table)):
        a, b, c, mean, variance = table[k, 0], table[k, 1], table[k, 2], table[k, 3], table[k, 4]
        for i in range(count):
            r = values[i]
            logit = a + r * (b + r * c)
            reference_mean[i] = mean + variance * r if logit > max_logit[i] else reference_mean[i]
            max_logit[i] = logit if logit > max_logit[i] else max_logit[i]
    # Moments are centred on the most probable component, to avoid cancellation in the variance.
    for k in range(len(table)):
        a, b, c, mean, variance = table[k, 0], table[k, 1], table[k, 2], table[k, 3], table[k, 4]
        for i in range(count):
            r = values[i]
            weight = exp(min(a + r * (b + r * c) - max_logit[i], 0.0))
            offset = mean + variance * r - reference_mean[i]
            weight_sum[i] += weight
            first_moment[i] += weight * offset
            second_moment[i] += weight * (offset * offset + variance)
    for i in range(count):
        normalizer = 1.0 / weight_sum[i]
        offset = first_moment[i] * normalizer
        values[i] = reference_mean[i] + offset
        slopes[i] = second_moment[i] * normalizer - offset * offset


@jit_internal
def denoise_in_place(kind: int, table: Array, values: Pointer, slopes: Pointer, count: int) -> None:
    """Replace float64 `values` r by η(r), and write η′(r). `kind` is `TANH` or `MIXTURE`."""
    if kind == TANH:
        for i in range(count):
            value = tanh(values[i])
            values[i], slopes[i] = value, 1.0 - value * value
    else:
        for start in range(0, count, _CHUNK_SIZE):
            _denoise_mixture_chunk(
                table,
                offset_pointer(values, start),
                offset_pointer(slopes, start),
                min(_CHUNK_SIZE, count - start),
            )


@jit_kernel
def denoise_vector(kind: int, table: Array, r: Array) -> tuple[Array, Array]:
    """Return η(r) and η′(r) as float64 vectors."""
    values, slopes = np.empty(len(r)), np.empty(len(r))
    for i in range(len(r)):
        values[i] = r[i]
    denoise_in_place(kind, table, get_pointer(values), get_pointer(slopes), len(r))
    return values, slopes


@require_real(r=1)
@jit_kernel
def denoise_rademacher(r: Array) -> tuple[Array, Array]:
    """Compute the posterior mean of a ±1 signal, and its derivative.

    Parameters
    ----------
    r : ndarray, shape (n,)
        Outputs of the channel r = gX + √g·N(0, 1), where X is −1 or 1 with equal probability.
        The result does not depend on the gain g.

    Returns
    -------
    values : ndarray of float64, shape (n,)
        η(r) = E[X | r] = tanh r.
    slopes : ndarray of float64, shape (n,)
        η′(r) = 1 − tanh² r, which is also the posterior variance.

    Raises
    ------
    TypeError
        If `r` is not a 1-D array of real numbers.

    Examples
    --------
    >>> values, slopes = denoise_rademacher(np.array([0.0, 1.0]))
    >>> values.round(3), slopes.round(3)
    (array([0.   , 0.762]), array([1.  , 0.42]))
    """
    return denoise_vector(np.intp(TANH), np.empty((0, 5)), r)


@require_real(r=1, gain=0, means=1, variances=1, weights=1)
@jit_kernel
def denoise_mixture(
    r: Array, gain: float, means: Array, variances: Array, weights: Array
) -> tuple[Array, Array]:
    """Compute the posterior mean of a Gaussian mixture signal, and its derivative.

    Parameters
    ----------
    r : ndarray, shape (n,)
        Outputs of the channel.
    gain : float
        The gain g of the channel r = gX + √g·N(0, 1). Finite and non-negative.
    means : ndarray, shape (m,)
        Means of the mixture components.
    variances : ndarray, shape (m,)
        Variances of the components. Zero gives a point mass.
    weights : ndarray, shape (m,)
        Non-negative weights of the components. Only their ratios affect the result.

    Returns
    -------
    values : ndarray of float64, shape (n,)
        η(r) = E[X | r].
    slopes : ndarray of float64, shape (n,)
        η′(r), which is also the posterior variance.

    Raises
    ------
    TypeError
        If an argument is not real or has the wrong number of dimensions.
    ValueError
        If `means`, `variances` and `weights` are empty or differ in length, if one of them or
        `gain` is not finite, or if `gain`, a variance or a weight is negative.

    Examples
    --------
    A standard normal signal has η(r) = r/(1 + g).

    >>> denoise_mixture(np.array([2.0]), 3.0, np.zeros(1), np.ones(1), np.ones(1))
    (array([0.5]), array([0.25]))
    """
    check_gain(gain)
    return denoise_vector(np.intp(MIXTURE), build_mixture_table(gain, means, variances, weights), r)


def vectorize_denoiser(denoiser: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a jitted scalar `denoiser(x, t)` in a loop over x. Return any other unchanged."""
    return _compile_parallel_loop(denoiser) if is_jitted(denoiser) else denoiser


@lru_cache(maxsize=32)
def _compile_parallel_loop(denoiser: Callable[..., Any]) -> Callable[..., Any]:
    # Not cached on disk: Numba cannot key its cache on a user's function.
    @njit(nogil=True, error_model="numpy")
    def denoise_partition(
        partition: int, partition_count: int, x: Array, t: int, values: Array, slopes: Array
    ) -> None:
        begin, end = get_partition_range(partition, partition_count, len(x), 16)
        for i in range(np.uintp(begin), np.uintp(end)):
            values[i], slopes[i] = denoiser(x[i], t)

    def denoise_array(x: Array, t: int) -> tuple[Array, Array]:
        values, slopes = np.empty_like(x), np.empty(len(x))
        try:
            run_parallel(denoise_partition, choose_thread_count(256 * len(x)), x, t, values, slopes)
        except TypingError as error:
            raise TypeError(
                f"the jitted denoiser {denoiser.__name__} must take a scalar x and iteration t, "
                "and return two numbers (value, slope); Numba could not compile that signature"
            ) from error
        return values, slopes

    return denoise_array
