"""Blocks of k vectors against NumPy, through the back end and through every operator."""

import gc
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import fastamp as fa
from fastamp.backends import FunctionDenoiser
from fastamp.backends.block import BlockList
from fastamp.backends.cpu import CPU
from fastamp.operators.conversion import convert_to_operator
from fastamp.operators.deflated import DeflatedOperator


def make_block(array):
    return CPU.transfer_from_host(array.copy(), array.dtype)


def make_block_list(arrays):
    return BlockList(map(make_block, arrays), vector_count=arrays.shape[1])


@given(
    k=st.integers(1, 4),
    block_count=st.integers(0, 40),
    length=st.sampled_from([1, 17, 2049]),
    dtype=st.sampled_from([np.float32, np.float64]),
    denoiser=st.sampled_from(["identity", "kernel", "function"]),
)
def test_combination_and_moments_match_numpy(k, block_count, length, dtype, denoiser):
    rng = np.random.default_rng(0)
    terms, probes = (rng.normal(size=(n, k, length)).astype(dtype) for n in (block_count, 2))
    base, weights = (
        rng.normal(size=(k, length)).astype(dtype),
        rng.normal(size=(k, k * block_count)),
    )
    expected = 0.5 * base.astype(float) + weights @ terms.reshape(-1, length)
    expected_slopes = np.zeros_like(expected)
    if denoiser != "identity":
        expected, expected_slopes = np.tanh(expected), np.cosh(expected) ** -2
    denoiser = {
        "identity": None,
        "kernel": fa.priors.Rademacher().build_denoiser(1.0),
        "function": FunctionDenoiser(lambda r: (np.tanh(r), 1 - np.tanh(r) ** 2)),
    }[denoiser]
    out, slopes = make_block(base), make_block(np.zeros((k, length)))
    moments = CPU.combine_blocks(
        out, make_block_list(terms), weights, make_block_list(probes), out, 0.5, denoiser, slopes
    )
    tolerance, actual = 100 * np.finfo(dtype).eps, CPU.transfer_to_host(out).astype(float)
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    assert_allclose(CPU.transfer_to_host(slopes), expected_slopes, rtol=0, atol=tolerance)
    assert_allclose(moments.slope_sum, expected_slopes.sum(), atol=k * length * tolerance)
    assert_allclose(moments.probe_products, actual @ probes.reshape(-1, length).T, atol=1e-9)
    assert_allclose(moments.inner_products[:, -k:], actual @ actual.T, atol=1e-9)
    assert moments.squared_norm == pytest.approx(np.sum(actual**2), rel=1e-12)


@pytest.mark.parametrize(("start", "stop"), [(0, 2), (-2, None), (1, -1), (0, 0), (None, None)])
def test_selected_range_holds_those_blocks(start, stop):
    arrays = np.random.default_rng(0).normal(size=(4, 3, 10))
    blocks = make_block_list(arrays).select_range(start, stop)
    products = CPU.compute_inner_products(make_block(arrays[0]), blocks).probe_products
    assert_allclose(products, arrays[0] @ arrays[start:stop].reshape(-1, 10).T, atol=1e-13)


def test_released_block_is_zero_as_probe_and_rejected_as_term():
    arrays = np.ones((3, 2, 10))
    blocks, out = make_block_list(arrays), make_block(arrays[0])
    blocks.release(-2)
    products = CPU.compute_inner_products(out, blocks).probe_products
    assert_array_equal(products, [[10, 10, 0, 0, 10, 10]] * 2)
    with pytest.raises(ValueError, match="released"):
        CPU.combine_blocks(out, blocks, np.ones((2, 6)))


def test_unpickled_block_list_reads_its_own_memory():
    arrays = np.random.default_rng(0).normal(size=(3, 2, 1000))
    blocks = make_block_list(arrays)
    copy = pickle.loads(pickle.dumps(blocks))
    for block in blocks:
        CPU.scale_block(block, 0, block)
    del blocks
    gc.collect()
    products = CPU.compute_inner_products(make_block(arrays[0]), copy).probe_products
    assert_allclose(products, arrays[0] @ arrays.reshape(6, -1).T, atol=1e-11)


def test_block_list_rejects_another_vector_count():
    with pytest.raises(ValueError, match=r"must hold 1 vectors, got shape \(2, 5\)"):
        BlockList([make_block(np.ones((2, 5)))])


@pytest.mark.parametrize(
    "kind", ["dense", "float32", "sparse", "external", "haar", "fast", "eigenbasis", "deflated"]
)
def test_product_with_block_matches_dense_array(kind):
    n, model = 520, fa.SpikedModel(4.0, fa.spectra.Uniform())
    vectors = np.random.default_rng(0).normal(size=(3, n))
    array = np.random.default_rng(1).normal(size=(n, n)) / n**0.5
    array += array.T
    if kind in ("haar", "fast"):
        operator = model.sample(n, rng=0, sampler=kind).matrix
        array = np.transpose([operator @ column for column in np.eye(n)])
    elif kind == "eigenbasis":
        operator = model.sample(n, rng=0).matrix.inner
        array = np.diag(model.noise.eigenvalues(n)) + 2 / n * np.outer(*[operator.signal] * 2)
    elif kind == "deflated":
        values, axes = np.linalg.eigh(array)
        removed = make_block_list(axes.T[-2:, None])
        operator = DeflatedOperator(convert_to_operator(array), 0.5, -2.0, values[-2:], removed)
        array = axes[:, :-2] * (-2.0 * (values[:-2] - 0.5)) @ axes[:, :-2].T
    else:
        convert = {"sparse": sparse.csr_array, "external": aslinearoperator}.get(kind, np.asarray)
        operator = convert_to_operator(convert(array), "float32" if kind == "float32" else None)
    product = CPU.transfer_to_host(operator.apply_block(make_block(vectors)))
    assert_allclose(product, vectors @ array, rtol=0, atol=1e-5 if kind == "float32" else 1e-12)
