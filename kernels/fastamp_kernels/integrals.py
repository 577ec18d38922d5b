"""Gaussian expectations of a user's jitted function. The loop is compiled once per function."""

import math
from collections.abc import Callable

import numpy as np

from .arguments import require_real
from .gaussians import fill_normal
from .jit import Array, jit_internal, jit_uncached
from .linalg import extend_factor

_CHUNK_SIZE = 2048
_SPLITMIX_INCREMENT = 0x9E3779B97F4A7C15 - (1 << 64)
# Tolerance for an entry of a covariance, relative to the entry of largest magnitude.
_RELATIVE_TOLERANCE = 10 * float(np.finfo(np.float32).eps)


@require_real(mean=0, deviation=0, nodes=1, weights=1)
@jit_uncached
def gauss_hermite_mean(
    f: Callable[[float], float], mean: float, deviation: float, nodes: Array, weights: Array
) -> float:
    """Compute the expectation of a function of a Gaussian scalar by quadrature.

    Parameters
    ----------
    f : callable
        A jitted function from a float to a float.
    mean : float
        Mean of the Gaussian variable.
    deviation : float
        Its standard deviation.
    nodes : ndarray, shape (count,)
        Quadrature nodes for a standard normal variable, from `gauss_hermite`.
    weights : ndarray, shape (count,)
        The weights of `nodes`.

    Returns
    -------
    float
        The quadrature estimate of E f(mean + deviation·N(0, 1)).

    Raises
    ------
    TypeError
        If a numeric argument is not real or has the wrong number of dimensions.
    ValueError
        If `nodes` and `weights` differ in length, or `mean` or `deviation` is not finite.

    Examples
    --------
    >>> from numba import njit
    >>> square = njit(lambda z: z * z)
    >>> round(gauss_hermite_mean(square, 1.0, 2.0, *gauss_hermite(20)), 12)
    5.0
    """
    if len(nodes) != len(weights):
        raise ValueError("nodes and weights must have the same length")
    if not (math.isfinite(mean) and math.isfinite(deviation)):
        raise ValueError("mean and deviation must be finite")
    total = 0.0
    for i in range(len(nodes)):
        total += weights[i] * f(mean + deviation * nodes[i])
    return total


@jit_internal
def _factor_covariance(covariance: Array, diagonal_shift: float) -> Array:
    size = len(covariance)
    factor, row = np.zeros((size, size)), np.empty(size)
    for i in range(size):
        for j in range(i + 1):
            row[j] = covariance[i, j]
        row[i] += diagonal_shift
        extend_factor(factor, row[: i + 1])
    return factor


@jit_internal
def _check_gaussian(mean: Array, covariance: Array) -> None:
    """Validate `mean` and `covariance`, since `extend_factor` silently clips invalid entries."""
    size, tolerance = len(mean), 0.0
    for i in range(size):
        if not math.isfinite(mean[i]):
            raise ValueError("mean must be finite")
        for j in range(size):
            if not math.isfinite(covariance[i, j]):
                raise ValueError("covariance must be finite")
            tolerance = max(tolerance, _RELATIVE_TOLERANCE * abs(float(covariance[i, j])))
    # Rounding changes an eigenvalue by at most `size * tolerance`, so this matrix is definite.
    factor = _factor_covariance(covariance, size * tolerance)
    for i in range(size):
        for j in range(i):
            if abs(float(covariance[i, j]) - float(covariance[j, i])) > tolerance:
                raise ValueError("covariance must be symmetric")
        if tolerance > 0 and factor[i, i] == 0:
            raise ValueError("covariance must be positive semidefinite")


@require_real(mean=1, covariance=2, samples=0, seed=0)
@jit_uncached
def monte_carlo_mean(
    f: Callable[[Array], float], mean: Array, covariance: Array, samples: int, seed: int
) -> tuple[float, float]:
    """Estimate the expectation of a function of a Gaussian vector by Monte Carlo sampling.

    Parameters
    ----------
    f : callable
        A jitted function from a float64 vector of length d to a float. The vector is
        overwritten between calls.
    mean : ndarray, shape (d,)
        Mean of the Gaussian vector z.
    covariance : ndarray, shape (d, d)
        Its covariance: symmetric and positive semidefinite, to float32 rounding. It may be
        singular.
    samples : int
        Number of samples, at least 2.
    seed : int
        Seed of the random stream. Equal seeds give equal results.

    Returns
    -------
    estimate : float
        The sample mean of f(z).
    standard_error : float
        The standard error of `estimate`.

    Raises
    ------
    TypeError
        If a numeric argument is not real or has the wrong number of dimensions.
    ValueError
        If `mean` or `covariance` is not finite, if `covariance` has the wrong shape or is not
        symmetric positive semidefinite, or if `samples` is less than 2.

    Examples
    --------
    >>> from numba import njit
    >>> product = njit(lambda z: z[0] * z[1])
    >>> covariance = np.array([[1.0, 0.5], [0.5, 1.0]])
    >>> estimate, standard_error = monte_carlo_mean(product, np.zeros(2), covariance, 10_000, 0)
    >>> abs(estimate - 0.5) < 4 * standard_error
    True
    """
    size = len(mean)
    if covariance.shape != (size, size) or samples < 2:
        raise ValueError(
            "covariance must be square with the same length as mean, and samples at least 2"
        )
    _check_gaussian(mean, covariance)
    factor, row = _factor_covariance(covariance, 0.0), np.empty(size)
    normals, points = np.empty(size * _CHUNK_SIZE), np.empty((size, _CHUNK_SIZE))
    origin = offset_sum = square_sum = 0.0
    for start in range(0, samples, _CHUNK_SIZE):
        # Advancing the key by the increment continues the same stream.
        fill_normal(0, 1, normals, seed + start * size * _SPLITMIX_INCREMENT)
        for i in range(size):
            for k in range(_CHUNK_SIZE):
                points[i, k] = mean[i]
            for j in range(i + 1):
                weight, source = factor[i, j], normals[j * _CHUNK_SIZE :]
                for k in range(_CHUNK_SIZE):
                    points[i, k] += weight * source[k]
        for k in range(min(_CHUNK_SIZE, samples - start)):
            for i in range(size):
                row[i] = points[i, k]
            value = f(row)
            origin = value if start + k == 0 else origin  # avoids cancellation in the variance
            offset_sum = offset_sum + (value - origin)
            square_sum = square_sum + (value - origin) ** 2
    variance = max(square_sum - offset_sum * offset_sum / samples, 0.0) / (samples - 1)
    return origin + offset_sum / samples, math.sqrt(variance / samples)
