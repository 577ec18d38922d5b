"""Noise of two bands, between which each spike has a second eigenvalue."""

from functools import cache

import numpy as np
import pytest

import fastamp as fa
from fastamp import priors, spectra
from fastamp.estimation.isolation import isolate_spike
from fastamp.estimation.refinement import refine_eigenvector
from fastamp.measurement.gaps import find_gap_degree

SIZE = 500
# An error 1 − overlap under 0.03 is a mean of N squares, each of variance under 4 times its mean.
STANDARD_ERROR = np.sqrt(4 * 0.03 / SIZE)


@cache
def sample_rotation():
    return np.linalg.qr(np.random.default_rng(0).standard_normal((SIZE, SIZE))).Q


def sample_matrix(strengths, band_width, prior, seed):
    rng, rotation = np.random.default_rng(seed), sample_rotation()
    eigenvalues = rng.choice([-1, 1], SIZE) + band_width * rng.random(SIZE)
    signals = np.array([prior.sample(SIZE, rng) for _ in strengths]).T
    signals /= np.linalg.norm(signals, axis=0)
    return rotation * eigenvalues @ rotation.T + signals * strengths @ signals.T, signals


def compute_overlaps(components, signals):
    return np.sum(components * signals, axis=0) ** 2 / np.sum(components**2, axis=0)


@pytest.mark.parametrize("prior", [priors.Rademacher(), priors.SparseGaussian(0.2)], ids=repr)
@pytest.mark.parametrize(
    ("strengths", "band_width"), [([3.0], 0.2), ([1.0], 0.02), ([-3.0, 1.5], 0.2)], ids=str
)
def test_signal_is_recovered_as_predicted(strengths, band_width, prior):
    """The noise is nearly two atoms, under which the signal is recovered exactly."""
    for seed in range(3):
        matrix, signals = sample_matrix(strengths, band_width, prior, seed)
        result = fa.estimate(matrix)
        overlaps = compute_overlaps(result.components, signals)
        assert set(result.statuses) == {fa.Status.CONVERGED}
        assert np.all(overlaps > compute_overlaps(result.spectral_components, signals))
        assert np.all(overlaps > 0.97)
        np.testing.assert_allclose(result.predicted_overlap, overlaps, atol=2 * STANDARD_ERROR)


@pytest.mark.parametrize(("strength", "band_width"), [(3.0, 0.2), (1.0, 0.2), (1.5, 0.0)])
def test_oamp_on_measured_bands_recovers_signal(strength, band_width):
    for seed in range(3):
        matrix, signals = sample_matrix([strength], band_width, priors.Rademacher(), seed)
        result = fa.run(matrix, fa.OAMP(priors.Rademacher()), signal=signals[:, 0])
        assert result.status is fa.Status.CONVERGED
        assert result.overlap[-1] > 0.97


def test_unstable_run_returns_estimate_that_its_prediction_describes():
    """A filter of high degree fails on this noise. One denoising gains 0.08 over PCA."""
    prior, errors = priors.Rademacher(), []
    for seed in range(6):
        matrix, signals = sample_matrix([3.0], 0.2, prior, seed)
        operator = fa.SymmetricOperator(matrix)
        component = refine_eigenvector(
            *isolate_spike(operator, fa.measure(operator), 0), prior, True
        )
        if component.status is fa.Status.UNSTABLE:
            overlap = compute_overlaps(component.vector[:, None], signals)
            errors.append(component.predicted_overlap - overlap)
    assert errors
    assert np.abs(errors).max() < 2 * STANDARD_ERROR


@pytest.mark.parametrize("seed", range(4))
def test_skewed_prior_selects_sign(seed):
    prior = priors.Discrete([0, 1], [0.8, 0.2])
    matrix, signals = sample_matrix([-1.0], 0.1, prior, seed)
    result = fa.estimate(matrix, prior=prior)
    component = result.components
    assert result.priors == (prior,)
    assert np.sum(component * signals) / np.linalg.norm(component) > 0.98


@pytest.mark.parametrize("size", [40, 500, 10**6])
@pytest.mark.parametrize(
    "noise",
    [spectra.Semicircle(), spectra.Uniform(), spectra.MarchenkoPastur(0.9), spectra.Quartic(0.0)],
    ids=repr,
)
def test_single_band_has_no_gap(noise, size):
    assert find_gap_degree(noise, size) is None
