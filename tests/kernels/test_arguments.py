"""The public kernels reject a bad argument by name, from Python and from jitted code."""

import numpy as np
import pytest
from numba import njit

from fastamp import kernels

ONES, IDENTITY = np.ones(2), np.eye(2)
NAN_VECTOR = np.array([1.0, np.nan])


@njit
def multiply_entries(z):
    return z[0] * z[1]


@njit
def call_symv(a, x, out):
    return kernels.symv(a, x, out)


@pytest.mark.parametrize(
    ("mean", "covariance", "message"),
    [
        (NAN_VECTOR, IDENTITY, "mean must be finite"),
        (ONES, [[1, np.nan], [0, 1]], "covariance must be finite"),
        (ONES, [[1, 0], [0, np.inf]], "covariance must be finite"),
        (ONES, [[1, 0.5], [0, 1]], "covariance must be symmetric"),
        (ONES, [[1, 1.001], [1.001, 1]], "positive semidefinite"),
        (ONES, [[-1, 0], [0, 1]], "positive semidefinite"),
        (ONES, [[0, 1], [1, 0]], "positive semidefinite"),
    ],
)
def test_monte_carlo_mean_rejects_invalid_gaussian(mean, covariance, message):
    with pytest.raises(ValueError, match=message):
        kernels.monte_carlo_mean(multiply_entries, mean, np.array(covariance, float), 100, 0)


@pytest.mark.parametrize("rank", [0, 1, 3, 30])
def test_monte_carlo_mean_accepts_rounded_singular_covariance(rank):
    factor = np.random.default_rng(rank).standard_normal((30, rank)).astype(np.float32)
    covariance = (factor @ factor.T).astype(float)
    mean, error = kernels.monte_carlo_mean(multiply_entries, np.zeros(30), covariance, 10_000, 0)
    assert abs(mean - covariance[0, 1]) <= 5 * error
    variance = covariance[0, 0] * covariance[1, 1] + covariance[0, 1] ** 2
    assert error == pytest.approx(np.sqrt(variance / 10_000), rel=0.1)


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        (kernels.denoise_rademacher, [IDENTITY], TypeError, "r must be a 1-D array"),
        (kernels.denoise_rademacher, [1j * ONES], TypeError, "r must be .* real"),
        (kernels.denoise_mixture, [ONES, ONES, ONES, ONES, ONES], TypeError, "gain must be a real"),
        (kernels.denoise_mixture, [ONES, -1.0, ONES, ONES, ONES], ValueError, "gain"),
        (kernels.denoise_mixture, [ONES, 1.0, NAN_VECTOR, ONES, ONES], ValueError, "means"),
        (kernels.denoise_mixture, [ONES, 1.0, ONES, ONES, -ONES], ValueError, "weights"),
        (kernels.mixture_mmse, [np.nan, *[ONES] * 5], ValueError, "gain"),
        (kernels.onsager_series, [np.ones(4), ONES, IDENTITY], TypeError, "phi must be a 2-D"),
        (
            kernels.onsager_series,
            [np.ones(4), 0 * IDENTITY, np.nan * IDENTITY],
            ValueError,
            "delta",
        ),
        (kernels.gauss_hermite_mean, [kernels.tanh, np.nan, 1.0, ONES, ONES], ValueError, "mean"),
        (call_symv, [IDENTITY, ONES, np.ones(2, int)], TypeError, "out must be a float"),
        (call_symv, [1j * IDENTITY, ONES, ONES], TypeError, "a must be .* real"),
        (call_symv, [IDENTITY, IDENTITY, ONES], TypeError, "x must be a 1-D"),
        (njit(lambda r: kernels.denoise_rademacher(r)), [IDENTITY], TypeError, "r must be"),
    ],
)
def test_error_names_the_argument(function, arguments, error, message):
    with pytest.raises(error, match=rf"\A.*{message}.*\Z"):
        function(*arguments)


def test_jitted_symv_multiplies_boolean_matrix_by_integer_vector():
    rng = np.random.default_rng(0)
    upper = np.triu(rng.random((37, 37)) < 0.5)
    matrix, vector = upper | upper.T, rng.integers(-9, 9, 37)
    np.testing.assert_array_equal(call_symv(matrix, vector, np.empty(37)), matrix @ vector)
