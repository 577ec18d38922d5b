"""Joint denoising and its iterations, on simulated matrices."""

from functools import cache, partial

import numpy as np
import pytest

import fastamp as fa
from fastamp.estimation import joint
from fastamp.estimation.channel import sample_fitted_points
from fastamp.operators.conversion import convert_to_operator

SIZE = 1200
# A squared cosine's standard error is at most this, and so is that of its prediction.
STANDARD_ERROR = 1 / np.sqrt(SIZE)
DIFFERENCE_ERROR = np.sqrt(2) * STANDARD_ERROR


@cache
def sample_noise():
    entries = np.random.default_rng(0).normal(size=(SIZE, SIZE))
    return (entries + entries.T) / np.sqrt(2 * SIZE)


def sample_matrix(strengths, is_gaussian=False, noise_scale=1.0):
    """Return a spiked Wigner matrix, and its signals as columns."""
    entries = np.random.default_rng(1).normal(size=(SIZE, len(strengths)))
    signals = np.linalg.qr(entries if is_gaussian else np.sign(entries))[0] * np.sqrt(SIZE)
    return noise_scale * sample_noise() + signals * strengths @ signals.T / SIZE, signals


def collect_estimates(matrix, rank):
    operator = convert_to_operator(matrix)
    measurement = fa.measure(operator, outliers=rank)
    rng = np.random.default_rng(0)
    return measurement, list(joint.generate_joint_estimates(operator, measurement, rng))


def compute_span_overlaps(components, signals):
    """Return each component's squared cosine with the signals' span."""
    return np.sum((signals.T @ components) ** 2, axis=0) / np.sum(components**2, axis=0) / SIZE


@pytest.mark.parametrize("strengths", [[2.0], [2.4, 1.9], [2.0, 2.0], [2.2, -2.0]], ids=str)
def test_iterations_improve_on_pca_as_predicted(strengths):
    matrix, signals = sample_matrix(strengths)
    measurement, estimates = collect_estimates(matrix, len(strengths))
    overlaps = np.array([compute_span_overlaps(step.components, signals) for step in estimates])
    spectral = compute_span_overlaps(measurement.eigenvectors, signals)
    assert np.all(overlaps[0] > spectral + 2 * STANDARD_ERROR)
    assert np.all(overlaps[-1] > overlaps[0])
    for estimate, overlap in zip(estimates, overlaps, strict=True):
        assert not estimate.is_gaussian
        np.testing.assert_allclose(estimate.overlap, overlap, atol=2 * DIFFERENCE_ERROR)
        np.testing.assert_allclose(np.mean(estimate.components**2, axis=0), estimate.overlap)


def test_iterations_reach_fixed_point_of_bayes_amp():
    matrix, signals = sample_matrix([2.0, -2.0])
    expected = 0.5
    for _ in range(30):
        expected = 1 - fa.priors.Rademacher().mmse(4 * expected)
    overlaps = compute_span_overlaps(collect_estimates(matrix, 2)[1][-1].components, signals)
    # 1 − overlap is a mean of 2N squared errors, whose variance is about their mean.
    assert overlaps.mean() == pytest.approx(expected, abs=3 * np.sqrt((1 - expected) / SIZE / 2))


def test_posterior_std_matches_errors():
    matrix, signals = sample_matrix([2.0])
    estimate = collect_estimates(matrix, 1)[1][-1]
    errors = estimate.components - signals * np.sign(signals.T @ estimate.components)
    differences = errors**2 - estimate.posterior_std**2
    assert abs(differences.mean()) < 3 * differences.std() / np.sqrt(SIZE)


@pytest.mark.parametrize("options", [{"is_gaussian": True}, {"noise_scale": 0.0}], ids=str)
def test_gaussian_or_noiseless_signals_give_pca(options):
    measurement, (estimate,) = collect_estimates(sample_matrix([3.0, 2.0], **options)[0], 2)
    expected = measurement.eigenvectors * np.sqrt(SIZE * measurement.overlap)
    assert estimate.is_gaussian
    np.testing.assert_allclose(estimate.components, expected)


@pytest.mark.parametrize("overlap", [0.0, 0.01])
def test_eigenvector_at_bulk_edge_is_returned_unchanged(overlap):
    operator = convert_to_operator(sample_matrix([2.5])[0])
    measurement = fa.measure(operator, outliers=2)
    measurement.overlap[1] = overlap
    expected = measurement.eigenvectors[:, 1] * np.sqrt(max(SIZE * overlap, 1))
    for estimate in joint.generate_joint_estimates(operator, measurement, np.random.default_rng(0)):
        np.testing.assert_allclose(estimate.components[:, 1], expected)
        assert estimate.overlap[0] > measurement.overlap[0]


def test_noiseless_spike_does_not_disturb_weaker_one():
    matrix, signals = sample_matrix([1e5, 2.0])
    measurement, estimates = collect_estimates(matrix, 2)
    overlaps = compute_span_overlaps(estimates[-1].components, signals)
    assert overlaps[0] > 1 - 1e-5
    assert overlaps[1] > measurement.overlap[1] + 2 * STANDARD_ERROR


@pytest.mark.parametrize(("scale", "shift"), [(1.0, 0.0), (1e-30, 0.0), (1e6, 3e7)])
def test_estimates_are_invariant_to_scale_and_shift(scale, shift):
    matrix = sample_matrix([2.4, -1.9])[0]
    expected = collect_estimates(matrix, 2)[1]
    actual = collect_estimates(scale * matrix + shift * np.eye(SIZE), 2)[1]
    for first, second in zip(actual, expected, strict=True):
        np.testing.assert_allclose(first.components, second.components, atol=1e-4)


def test_prior_fitted_on_subsample_denoises_all_entries(monkeypatch):
    monkeypatch.setattr(
        joint, "sample_fitted_points", partial(sample_fitted_points, max_count=SIZE // 2)
    )
    matrix, signals = sample_matrix([2.5])
    measurement, estimates = collect_estimates(matrix, 1)
    overlap = compute_span_overlaps(estimates[-1].components, signals)
    assert overlap > measurement.overlap + 2 * STANDARD_ERROR
