"""The public Gram product, from Python and from jitted code."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from fastamp.kernels import multiply_gram


@njit
def call_jitted_gram(a, x, out):
    return multiply_gram(a, x, out)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 5), (5, 1), (13, 1030), (3100, 9)])
@pytest.mark.parametrize("product", [multiply_gram, call_jitted_gram])
def test_gram_product_matches_numpy_and_may_overwrite_its_input(product, shape):
    rng = np.random.default_rng(0)
    a, x = rng.standard_normal(shape), rng.standard_normal(shape[1])
    expected = a.T @ (a @ x)
    assert_allclose(product(a, x, x), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, np.flipud, np.ndarray.tolist])
def test_gram_product_takes_any_layout_and_several_vectors(convert):
    rng = np.random.default_rng(0)
    a, x = rng.standard_normal((20, 7)), rng.standard_normal((7, 3))
    assert_allclose(multiply_gram(convert(a), x, np.empty_like(x)), a.T @ a @ x)


@pytest.mark.parametrize("product", [multiply_gram, call_jitted_gram])
def test_gram_product_rejects_wrong_arguments(product):
    a, x = np.ones((3, 2)), np.ones(2)
    with pytest.raises(ValueError, match="a row for each column"):
        product(a, np.ones(3), np.ones(3))
    with pytest.raises(TypeError, match="float"):
        product(a, x, np.ones(2, int))
