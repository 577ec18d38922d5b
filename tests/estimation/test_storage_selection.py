"""Narrow and compressed storage against the exact entries."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import eigsh

import fastamp as fa
from fastamp.estimation.entries import Entries
from fastamp.estimation.equalization import Measurer
from fastamp.estimation.storage import compress_if_sparse
from fastamp.operators.narrow import NarrowOperator
from fastamp.operators.scaled import scale_operator

SIZE = 400


@pytest.fixture(autouse=True)
def lower_minimum_sizes(monkeypatch):
    monkeypatch.setattr("fastamp.estimation.storage._MIN_PACKED_SIZE", SIZE)
    monkeypatch.setattr("fastamp.estimation.storage._MIN_INT16_SIZE", SIZE)


@cache
def sample_sign_matrix():
    """Its entries take four values, so their int16 errors are correlated with the signal."""
    rng = np.random.default_rng(0)
    upper, signal = np.triu(rng.choice([-1.0, 1.0], (SIZE, SIZE)), 1), rng.choice([-1, 1], SIZE)
    return (upper + upper.T) / np.sqrt(SIZE) + 3 / SIZE * np.outer(signal, signal)


def measure_array(matrix, may_pack=True):
    return Measurer(
        fa.SymmetricOperator(matrix), Entries(matrix), None, None, may_pack
    ).measure_scaled(None)


@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_int16_storage_keeps_eigenvalues_and_strengths(offset):
    matrix = sample_sign_matrix() + offset
    packed, expected = measure_array(matrix), measure_array(matrix, False).measurement
    assert packed.operator.quantization_error > 0
    outliers = eigsh(matrix, 2 if offset else 1, which="LA", rng=0)[0][::-1]
    assert_allclose(packed.measurement.eigenvalues, outliers, rtol=1e-8)
    assert_allclose(packed.measurement.strength, expected.strength, rtol=1e-3)


@pytest.mark.parametrize("offset", [100.0, 1e4])
def test_large_offset_biases_neither_the_bulk_nor_the_rows(offset):
    packed = measure_array(sample_sign_matrix() + offset)
    assert packed.rows.excess_variance < 0.01
    expected = np.linalg.eigvalsh(sample_sign_matrix() + offset)[:-2].var()
    assert abs(packed.measurement.noise.variance - expected) < 3 * np.sqrt(2 / (3 * SIZE))


def test_noise_below_packing_error_is_measured_in_float64():
    factor = np.random.default_rng(1).standard_normal(SIZE)
    equalized = measure_array(sample_sign_matrix() + 100 * np.outer(factor, factor))
    assert not isinstance(equalized.operator, NarrowOperator)
    assert len(equalized.measurement.eigenvalues) == 2


def test_quantization_error_bounds_spectral_norm_on_gaussian_entries():
    entries = np.random.default_rng(0).standard_normal((SIZE, SIZE))
    matrix = (entries + entries.T) / np.sqrt(2 * SIZE)
    operator = NarrowOperator(fa.SymmetricOperator(matrix), "int16", 1.0)
    error = np.linalg.norm(operator @ np.eye(SIZE) - matrix, 2)
    assert operator.quantization_error / 4 < error < operator.quantization_error


def test_scaled_narrow_operator_returns_exact_entries():
    matrix, scale = sample_sign_matrix(), np.linspace(0.5, 2, SIZE)
    operator = NarrowOperator(fa.SymmetricOperator(matrix), "float32", 1.0)
    shift = 2.5 * np.eye(SIZE)
    expected = np.outer(scale, scale) * (matrix - shift) + shift
    assert_allclose(scale_operator(operator, scale, 2.5).toarray(), expected, atol=1e-14)


@pytest.mark.parametrize(("density", "is_compressed"), [(0.02, True), (0.2, False)])
def test_array_of_mostly_zeros_is_compressed(density, is_compressed):
    upper = sparse.random_array((SIZE, SIZE), density=density / 2, rng=0).toarray()
    matrix = upper + upper.T
    operator, _ = compress_if_sparse(fa.SymmetricOperator(matrix), Entries(matrix))
    assert sparse.issparse(operator.get_entries()) == is_compressed
    assert_array_equal(sparse.csr_array(operator.get_entries()).toarray(), matrix)
