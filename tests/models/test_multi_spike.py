"""Rank-k samples, against dense linear algebra."""

import pickle

import numpy as np
import pytest

import fastamp as fa
from fastamp.backends.cpu import CPU

PRIOR = fa.priors.Rademacher()


@pytest.mark.parametrize(("sampler", "n"), [("haar", 60), ("dense", 60), ("fast", 520)])
def test_matrix_without_its_spikes_has_the_noise_spectrum(sampler, n):
    model = fa.SpikedModel(np.array([4, 0, 9]), fa.spectra.Uniform(), PRIOR)
    assert (model.snr, model.strength) == ((4.0, 0.0, 9.0), (2.0, 0.0, 3.0))
    sample = model.sample(n, rng=0, sampler=sampler)
    assert sample.signal.shape == (n, 3)
    assert np.linalg.matrix_rank(sample.signal) == 3
    np.testing.assert_allclose(np.abs(sample.signal), 1)
    matrix = pickle.loads(pickle.dumps(sample.matrix)) @ np.eye(n)
    noise = matrix - sample.signal * model.strength @ sample.signal.T / n
    np.testing.assert_allclose(np.linalg.eigvalsh(noise), model.noise.eigenvalues(n), atol=1e-10)


def test_sampler_function_gets_every_spike():
    sample = fa.SpikedModel([4, 1]).sample(20, rng=0, sampler=lambda n, rng: np.eye(n))
    expected = np.eye(20) + sample.signal * [2, 1] @ sample.signal.T / 20
    np.testing.assert_allclose(sample.matrix, expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_secular_outliers_are_the_eigenpairs_outside_the_bulk(seed):
    rng, n = np.random.default_rng(seed), 150
    noise = [fa.spectra.Semicircle(), fa.spectra.Rademacher(), fa.spectra.Interpolated(0.2)][
        seed % 3
    ]
    snrs = rng.choice([3.0, 3.0, 8.0], rng.integers(1, 5))
    secular = fa.SpikedModel(snrs, noise).sample(n, rng=rng).matrix.secular
    values, vectors = np.linalg.eigh(secular.operator.toarray())
    intervals = [*noise.gaps, (noise.support[1], np.inf)]
    is_outlier = np.any([(a + 1e-8 < values) & (values < b - 1e-8) for a, b in intervals], axis=0)
    outliers = sorted(secular.outliers, key=lambda outlier: outlier.value)
    assert outliers
    np.testing.assert_allclose([value for value, _ in outliers], values[is_outlier], atol=1e-10)
    rows = np.array([CPU.transfer_to_host(vector)[0] for _, vector in outliers])
    np.testing.assert_allclose(
        (rows @ vectors[:, is_outlier]) ** 2 / n, np.eye(len(rows)), atol=1e-9
    )


def test_start_has_a_column_for_each_signal():
    sample = fa.SpikedModel([2, 2, 2]).sample(40_000, rng=0, sampler="fast")
    start = sample.start(0.6).vector
    np.testing.assert_allclose(start.T @ sample.signal / 40_000, 0.6 * np.eye(3), atol=0.02)
    np.testing.assert_allclose(start.T @ start / 40_000, np.eye(3), atol=0.02)


def test_measure_finds_every_spike_of_a_sample():
    sample = fa.SpikedModel([4, 16]).sample(3000, rng=0, sampler="fast")
    np.testing.assert_allclose(fa.measure(sample.matrix).strength, [4, 2], atol=0.15)


@pytest.mark.parametrize(
    ("snr", "error", "message"),
    [
        ([], ValueError, "snr is empty"),
        ([1, -2], ValueError, r"snr\[1\] must be finite and at least 0"),
        ([[1, 2]], TypeError, r"snr\[0\] must be a number"),
        ("12", TypeError, "snr must be a number"),
    ],
)
def test_invalid_snr_is_rejected(snr, error, message):
    with pytest.raises(error, match=message):
        fa.SpikedModel(snr)


def test_size_must_exceed_the_rank():
    with pytest.raises(ValueError, match="n must exceed the number of spikes, 3"):
        fa.SpikedModel([1, 2, 3]).sample(3)
