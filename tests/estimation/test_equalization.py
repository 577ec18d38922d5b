"""Row equalization against NumPy formulas, planted groups and planted signals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import fastamp as fa
from fastamp.estimation.entries import Entries
from fastamp.operators.conversion import convert_to_operator
from fastamp.operators.scaled import scale_operator

SIZE = 400


def sample_noise(rng, n=SIZE):
    entries = rng.standard_normal((n, n))
    return (entries + entries.T) / np.sqrt(2 * n)


def sample_graph(seed, n=SIZE):
    """Return the adjacency matrix of two groups with uneven degrees, and the ±1 labels."""
    rng = np.random.default_rng(seed)
    labels, weights = rng.choice([-1.0, 1.0], n), rng.lognormal(0, 0.6, n)
    rates = np.where(np.equal.outer(labels, labels), 1, 0.15) * np.outer(weights, weights)
    upper = np.triu(rng.random((n, n)) < 14 * rates / rates.mean() / n, 1)
    return (upper | upper.T).astype(float), labels


def compute_span_overlap(vectors, signal):
    basis = np.linalg.qr(vectors).Q
    return np.sum((signal @ basis) ** 2) / (signal @ signal)


def get_entries(matrix):
    return Entries(convert_to_operator(matrix).get_entries())


@pytest.mark.parametrize("center", [0.0, 2.5])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_scaled_operator_matches_dense_formula(center, convert):
    rng = np.random.default_rng(0)
    matrix, scale, block = sample_noise(rng, 37), rng.uniform(0.5, 2, 37), rng.normal(size=(37, 3))
    shift = center * np.eye(37)
    expected = (np.outer(scale, scale) * (matrix - shift) + shift) @ block
    operator = convert_to_operator(convert(matrix))
    assert_allclose(scale_operator(operator, scale, center) @ block, expected, atol=1e-13)
    assert_allclose(operator @ block, matrix @ block, atol=1e-13)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_row_sums_match_dense_formula(convert):
    rng = np.random.default_rng(0)
    matrix, scale = sample_noise(rng, 37), rng.uniform(0.5, 2, 37)
    hollow = np.outer(scale, scale) * (matrix - np.diag(matrix.diagonal()))
    sums = get_entries(convert(matrix)).sum_off_diagonal_squares(scale)
    assert_allclose(sums, np.sum(hollow**2, axis=1))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_folds_are_symmetric_and_partition_off_diagonal_entries(convert):
    n, rng = 100, np.random.default_rng(0)
    entries = get_entries(convert(np.ones((n, n))))
    keys = rng.integers(1 << 64, size=n, dtype=np.uint64) | np.uint64(1)
    held_out = np.array([1 - entries.mask_fold(keys, fold, 5) @ np.eye(n) for fold in range(5)])
    assert_array_equal(held_out, held_out.transpose(0, 2, 1))
    assert_array_equal(held_out.sum(axis=0), 1 + 4 * np.eye(n))
    fractions = (held_out.sum(axis=(1, 2)) - n) / (n * (n - 1))
    assert_allclose(fractions, 0.2, atol=4 * np.sqrt(0.16 / (n * (n - 1) / 2)))


@pytest.mark.parametrize("prior", [fa.priors.Sphere(), fa.priors.SparseGaussian(0.1)], ids=repr)
@pytest.mark.parametrize("snr", [4.0, 400.0])
def test_even_noise_is_not_scaled(prior, snr):
    matrix = fa.SpikedModel(snr, prior=prior).sample(SIZE, rng=0, sampler="dense").matrix
    assert_array_equal(fa.estimate(matrix).row_scale, 1)


@pytest.mark.parametrize("convert", [np.asarray, aslinearoperator])
def test_uneven_noise_is_scaled_and_has_no_prediction(convert):
    rng = np.random.default_rng(0)
    deviations, signal = rng.lognormal(0, 0.5, SIZE), rng.choice([-1.0, 1.0], SIZE)
    matrix = np.outer(deviations, deviations) * sample_noise(rng)
    matrix += 3.5 / SIZE * np.outer(signal, signal)
    result = fa.estimate(convert(matrix), rank=1)
    assert np.corrcoef(np.log(result.row_scale), np.log(deviations))[0, 1] < -0.8
    pca_overlap = compute_span_overlap(np.linalg.eigh(matrix)[1][:, -1:], signal)
    assert compute_span_overlap(result.components, signal) > pca_overlap + 0.05
    assert not result.fits
    assert np.isnan([*result.predicted_overlap, *result.posterior_std[:, 0]]).all()
    assert "unknown" in repr(result)


def test_groups_with_uneven_degrees_are_estimated_better_than_by_pca():
    gains = []
    for seed in range(3):
        matrix, labels = sample_graph(seed)
        bases = fa.estimate(matrix, rank=2).components, np.linalg.eigh(matrix)[1][:, -2:]
        gains.append(np.subtract(*(compute_span_overlap(basis, labels) for basis in bases)))
    assert min(gains) > 0.1


def test_sparse_and_dense_storage_give_same_estimate():
    matrix, _ = sample_graph(0)
    dense, stored = fa.estimate(matrix), fa.estimate(sparse.coo_array(matrix))
    assert dense.methods == stored.methods
    assert_allclose(dense.components, stored.components, atol=1e-6)
