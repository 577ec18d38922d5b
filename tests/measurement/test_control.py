"""The reduction of the probes' errors, against spectra whose Jacobi matrices are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastamp import spectra
from fastamp.measurement.control import SpectralMoments, match_moments, smooth_tail
from fastamp.spectra.jacobi import Jacobi

SIZE, PROBE_COUNT, ROW_COUNT = 2000, 3, 24


def measure_jacobi(eigenvalues, seed):
    """A probe's weights on the eigenvectors are χ² variables."""
    weights = np.random.default_rng(seed).chisquare(PROBE_COUNT, SIZE)
    return Jacobi.from_quadrature(eigenvalues, weights / weights.sum(), ROW_COUNT)


@pytest.mark.parametrize(
    "noise", [spectra.Semicircle(), spectra.Uniform(), spectra.MarchenkoPastur(0.25)], ids=repr
)
def test_smoothing_removes_most_of_the_error_on_one_band(noise):
    expected, errors = np.concatenate(noise.compute_jacobi(ROW_COUNT)), np.zeros(2)
    for seed in range(20):
        measured = measure_jacobi(noise.eigenvalues(SIZE), seed)
        for index, jacobi in enumerate((measured, smooth_tail(measured, SIZE, PROBE_COUNT))):
            errors[index] += np.sum((np.concatenate(jacobi) - expected) ** 2)
    assert errors[1] < errors[0] / 4


def test_two_bands_are_not_smoothed():
    band = np.linspace(1, 2, SIZE // 2)
    measured = measure_jacobi(np.r_[-band, band], 0)
    smoothed = smooth_tail(measured, SIZE, PROBE_COUNT)
    assert_array_equal(np.concatenate(smoothed), np.concatenate(measured))


@pytest.mark.parametrize("seed", range(5))
def test_reweighted_rule_has_the_moments_of_the_bulk(seed):
    rng = np.random.default_rng(seed)
    bulk, outliers = rng.gamma(5, size=SIZE) + rng.normal(), rng.normal(0, 100, seed)
    values = np.r_[bulk, outliers]
    moments = SpectralMoments(values.mean(), values.var()).remove_eigenvalues(outliers, len(values))
    nodes, weights = match_moments(measure_jacobi(bulk, seed), moments)
    assert_allclose(weights @ np.vander(nodes, 3), np.vander(bulk, 3).mean(axis=0))
