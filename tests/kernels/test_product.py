"""Dense, packed and sparse products, and the symmetry check."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastamp as fa
from fastamp.kernels import symv
from fastamp_kernels.packing import pack_triangle
from fastamp_kernels.product import convert_to_rows, multiply_packed
from fastamp_kernels.sparse import multiply_sparse
from fastamp_kernels.symmetry import find_asymmetry
from fastamp_kernels.triangle import PANEL_ROWS


@njit
def call_jitted_symv(a, x, out):
    return symv(a, x, out)


def sample_symmetric(n, seed=0):
    a = np.random.default_rng(seed).standard_normal((n, n))
    return a + a.T


@given(st.integers(1, 300), st.integers(1, 9), st.sampled_from([np.float64, np.float32]))
def test_symv_matches_numpy(n, vector_count, dtype):
    a, x = (
        sample_symmetric(n).astype(dtype),
        sample_symmetric(max(n, 9), 1)[:n, :vector_count].astype(dtype),
    )
    product = symv(a, x, np.empty_like(x))
    assert_allclose(product, a.astype(float) @ x, rtol=0, atol=20 * n * np.finfo(dtype).eps)


@pytest.mark.parametrize("thread_count", [1, 2, 3, 5])
def test_symv_reads_one_triangle_on_any_number_of_threads(thread_count):
    a, x = sample_symmetric(1003), sample_symmetric(1003, 1)[:, :5]
    lower_only = np.where(np.tri(1003, dtype=bool), a, np.nan)
    with fa.threads(thread_count):
        assert_allclose(symv(lower_only, x, np.empty_like(x)), a @ x, rtol=0, atol=1e-11)


@given(st.integers(1, 700), st.integers(1, 7), st.integers(1, 16))
def test_symv_ignores_upper_triangle_at_any_size(n, vector_count, thread_count):
    a, x = sample_symmetric(n), np.random.default_rng(1).standard_normal((n, vector_count))
    with fa.threads(thread_count):
        product = symv(np.where(np.tri(n, dtype=bool), a, np.nan), x, np.empty_like(x))
    assert_allclose(product, a @ x, rtol=0, atol=1e-11)


@given(st.integers(1, 700), st.integers(1, 7), st.integers(1, 16))
def test_packed_block_product_scales_each_vector(n, vector_count, thread_count):
    a, x = sample_symmetric(n), np.random.default_rng(1).standard_normal((n, vector_count))
    scales = np.geomspace(1e-200, 1e200, vector_count)
    with fa.threads(thread_count):
        product = fa.SymmetricOperator(a, "float32") @ (x * scales)
    assert_allclose(product / scales, a @ x, rtol=0, atol=20 * n * np.finfo(np.float32).eps)


@pytest.mark.parametrize("product", [symv, call_jitted_symv])
@pytest.mark.parametrize("n", [1, 2, 7, 1001])
def test_symv_output_may_alias_input(product, n):
    a, x = sample_symmetric(n), np.arange(1.0, n + 1) / n
    expected = a @ x
    assert product(a, x, x) is x
    assert_allclose(x, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("product", [symv, call_jitted_symv])
def test_symv_accepts_strided_arguments(product):
    a, vectors = sample_symmetric(60)[::2, ::2], sample_symmetric(30, 1)
    product(a, vectors[:, -1], vectors[:, 0])
    assert_allclose(vectors[:, 0], a @ vectors[:, -1], rtol=0, atol=1e-12)


@pytest.mark.parametrize("product", [symv, call_jitted_symv])
@pytest.mark.parametrize(
    "shape, x_length, out_length", [((8, 8), 7, 8), ((8, 8), 8, 7), ((8, 8), 9, 9), ((8, 9), 8, 8)]
)
def test_symv_rejects_wrong_lengths(product, shape, x_length, out_length):
    with pytest.raises(ValueError, match="square matrix a, and x and out"):
        product(np.ones(shape), np.ones(x_length), np.ones(out_length))


@pytest.mark.parametrize("x_dtype, out_dtype", [(complex, float), (float, int)])
def test_symv_rejects_lossy_dtypes(x_dtype, out_dtype):
    with pytest.raises(TypeError, match="real a and x and a float out"):
        symv(np.eye(3), np.ones(3, x_dtype), np.ones(3, out_dtype))


@pytest.mark.parametrize("dtype, rounding, max_value", [("float32", 0.0, 1), ("int16", 0.5, 32767)])
@given(n=st.integers(1, 110))
def test_packing_rounds_each_entry_to_row_scale(dtype, rounding, max_value, n):
    a = sample_symmetric(n)
    packed = pack_triangle(convert_to_rows(a), np.dtype(dtype))
    assert_allclose(packed.scales[:n], abs(np.tril(a, -1)).max(axis=1) / max_value, rtol=1e-15)
    scales = np.pad(packed.scales, (0, PANEL_ROWS)).astype(np.float32)
    stored = multiply_packed(packed.data, scales, 1.0, np.zeros(n), np.eye(n))
    tolerance = rounding * packed.scales[:n, None] + 3e-7 * abs(a)
    assert np.all(abs(np.tril(stored) - np.tril(a, -1)) <= tolerance)
    assert_allclose(stored, stored.T, rtol=3e-7)


@given(st.integers(1, 300), st.data(), st.sampled_from([np.nan, np.inf, -np.inf, 100.0]))
def test_find_asymmetry_locates_invalid_entry(n, data, value):
    a, (i, j) = sample_symmetric(n), data.draw(st.tuples(*[st.integers(0, n - 1)] * 2))
    assert find_asymmetry(convert_to_rows(a), 0.0, 0.0) is None
    a[i, j] = value
    index = find_asymmetry(convert_to_rows(a), 1e-5, 0.0)
    if i == j and value == 100:
        assert index is None
    else:
        assert sorted(index) == sorted((i, j))


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("density", [0.0, 0.4])
def test_sparse_product_matches_dense_product(thread_count, density):
    rng = np.random.default_rng(0)
    dense = rng.integers(1, 9, (500, 500)) * (rng.random((500, 500)) < density)
    dense[:3] = dense[200:260] = dense[-5:] = 0
    a, x = sparse.csr_array(dense, dtype=float), rng.integers(-9, 9, 500).astype(float)
    with fa.threads(thread_count):
        assert_array_equal(multiply_sparse((a.indptr, a.indices, a.data), x), dense @ x)
