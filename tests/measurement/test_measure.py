"""`measure` against a full eigendecomposition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import fastamp as fa
from fastamp import spectra

SIZE, PROBE_COUNT = 600, 8
NOISE_SPECTRA = [
    spectra.Semicircle(),
    spectra.Rademacher(),
    spectra.Uniform(),
    spectra.MarchenkoPastur(0.25),
    spectra.MarchenkoPastur(2.0),
    spectra.Sextic(),
    spectra.Interpolated(0.2),
]


def sample_dense_matrix(snr, noise):
    return fa.SpikedModel(snr, noise).sample(SIZE, rng=1, sampler="dense").matrix


def compute_probe_error(terms):
    """Return the standard error of a stochastic trace estimate of `terms.mean()`."""
    return terms.std() * np.sqrt(2 / (PROBE_COUNT * SIZE))


@pytest.mark.parametrize("noise", NOISE_SPECTRA, ids=repr)
def test_outlier_and_bulk_match_eigh(noise):
    matrix = sample_dense_matrix(16.0, noise)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    measurement = fa.measure(matrix)
    assert_allclose(measurement.eigenvalues, eigenvalues[-1:], rtol=1e-10)
    assert abs(measurement.eigenvectors[:, 0] @ eigenvectors[:, -1]) == pytest.approx(1, abs=1e-10)
    for order, moment in enumerate(measurement.noise.moments(4), 1):
        terms = eigenvalues[:-1] ** order
        assert abs(moment - terms.mean()) < 4 * compute_probe_error(terms) + 2 / SIZE

    # θ = 1/G(ν) and C = −G(ν)²/G′(ν). The error of C follows from linearising in both means.
    resolvent = 1 / (eigenvalues[-1] - eigenvalues[:-1])
    stieltjes, negative_slope = resolvent.mean(), np.mean(resolvent**2)
    assert measurement.strength[0] == pytest.approx(1 / stieltjes, rel=0.03)
    relative_error = compute_probe_error(2 * resolvent / stieltjes - resolvent**2 / negative_slope)
    expected_overlap = stieltjes**2 / negative_slope
    assert measurement.overlap[0] == pytest.approx(expected_overlap, rel=4 * relative_error)


@pytest.mark.parametrize("noise", NOISE_SPECTRA, ids=repr)
def test_pure_noise_has_no_outlier(noise):
    assert fa.measure(sample_dense_matrix(0.0, noise)).eigenvectors.shape == (SIZE, 0)


def test_float32_storage_preserves_atom_positions():
    operator = fa.SymmetricOperator(sample_dense_matrix(0.3, spectra.Rademacher()), "float32")
    assert_allclose(fa.measure(operator).noise.support, [-1, 1], atol=1e-4)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, aslinearoperator])
def test_negative_and_repeated_outliers_are_detected(convert):
    diagonal = np.concatenate([[-5, 3, 3], np.linspace(-1, 1, SIZE - 3)])
    measurement = fa.measure(convert(np.diag(diagonal)))
    eigenvectors = measurement.eigenvectors
    assert_allclose(measurement.eigenvalues, [-5, 3, 3], rtol=1e-9)
    assert_allclose(eigenvectors.T @ eigenvectors, np.eye(3), atol=1e-9)
    # The uniform distribution on [−1, 1] has G(ν) = artanh(1/ν).
    assert_allclose(measurement.strength, 1 / np.arctanh([-1 / 5, 1 / 3, 1 / 3]), rtol=0.012)


def test_requested_outlier_count_is_filled_from_bulk():
    matrix = sample_dense_matrix(9.0, spectra.Semicircle())
    measurement = fa.measure(matrix, outliers=3)
    assert_allclose(measurement.eigenvalues, np.linalg.eigvalsh(matrix)[:-4:-1], rtol=1e-8)
    assert measurement.detected.tolist() == [True, False, False]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_whose_square_is_out_of_float64_range_is_rejected(scale):
    with pytest.raises(ValueError, match="rescale"):
        fa.measure(scale * sample_dense_matrix(9.0, spectra.Uniform()))
