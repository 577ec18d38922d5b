"""Rank-k runs, against their predictions and against dense linear algebra."""

import numpy as np
import pytest

import fastamp as fa

SIGNS, SPHERE = fa.priors.Rademacher(), fa.priors.Sphere()
WIGNER, UNIFORM = fa.spectra.Semicircle(), fa.spectra.Uniform()
SKEWED = fa.priors.Discrete([-1, 3], [3, 1])
EQUAL, CLOSE, DISTINCT, WEAK = (3, 3, 3), (3, 3.02, 3.05), (3, 5, 2.5), (3, 0.5, 3)


@pytest.mark.parametrize(
    ("snr", "noise", "prior", "algorithm", "init"),
    [
        (EQUAL, UNIFORM, SIGNS, fa.CorrectAMP(SIGNS), "spectral"),
        (DISTINCT, UNIFORM, SIGNS, fa.CorrectAMP(SIGNS), 0.4),
        (CLOSE, UNIFORM, SKEWED, fa.OAMP(SKEWED), "spectral"),
        (DISTINCT, WIGNER, SIGNS, fa.OAMP(SIGNS), "random"),
        (EQUAL, fa.spectra.Rademacher(), SIGNS, fa.CorrectAMP(SIGNS), "spectral"),
        (EQUAL, UNIFORM, SPHERE, fa.CorrectAMP(), 0.4),
        (WEAK, WIGNER, SPHERE, fa.OAMP(SPHERE, WIGNER, WEAK), 0.4),
        (WEAK, WIGNER, SIGNS, fa.OptimalSpectral(), "spectral"),
        (DISTINCT, UNIFORM, SIGNS, fa.GaussianSpectral(DISTINCT), "spectral"),
    ],
)
def test_rank_3_simulation_follows_its_prediction(snr, noise, prior, algorithm, init):
    model, n, limits = fa.SpikedModel(snr, noise, prior), 100_000, {"iterations": 5, "tol": 0}
    result = fa.simulate(model, algorithm, n, init=init, sampler="fast", **limits)
    init = n**-0.5 if init == "random" else init
    prediction = fa.state_evolution(model, algorithm, init=init, **limits)
    assert result.overlap.shape[1] == 3
    np.testing.assert_allclose(result.overlap[-1], prediction.overlap[-1], atol=0.01)
    np.testing.assert_allclose(result.mse[-1], prediction.mse[-1], atol=0.01)


def test_prediction_has_each_spike_in_order():
    prediction = fa.state_evolution(fa.SpikedModel([2, 0.5, 4]), fa.OptimalSpectral())
    np.testing.assert_allclose(prediction.overlap, [[0.5, 0, 0.75]], atol=1e-9)  # (1 − 1/snr)₊
    assert prediction.overlap_error.shape == prediction.mse_error.shape == (1, 3)
    assert prediction.status is prediction.spikes[1].status is fa.Status.NO_OUTLIER
    assert "overlap=[0.5000, 0.0000, 0.7500]" in repr(prediction)
    with pytest.raises(ValueError, match=r"use \.spikes\[index\]"):
        _ = prediction.covariance


@pytest.fixture(scope="module")
def stored():
    sample = fa.SpikedModel([6, 12, 6], UNIFORM, SIGNS).sample(1024, rng=0, sampler="fast")
    return sample, sample.matrix.toarray()


def test_scores_of_a_stored_matrix_match_their_definitions(stored):
    (sample, matrix), algorithm = stored, fa.CorrectAMP(SIGNS)
    result = fa.run(matrix, algorithm, signal=sample.signal, keep_iterates=True)
    estimate, signal, n = result.estimate, sample.signal, len(matrix)
    overlaps = np.sum(estimate * signal, axis=0) ** 2 / np.sum(estimate**2, axis=0) / n
    np.testing.assert_allclose(result.overlap[-1], overlaps)
    prediction = fa.state_evolution(sample.model, algorithm)
    np.testing.assert_allclose(overlaps, prediction.overlap[-1], atol=n**-0.5)
    total_mse = np.sum((estimate @ estimate.T - signal @ signal.T) ** 2) / (2 * n**2)
    assert result.mse[-1].sum() == pytest.approx(total_mse, abs=3 / n)
    np.testing.assert_array_equal(result.estimates[-1], estimate)
    assert result.iterates.shape == (result.iterations, n, 3)


def test_signal_only_orders_the_estimates(stored):
    (sample, matrix), algorithm = stored, fa.OAMP(SIGNS)
    unscored = fa.run(sample.matrix, algorithm)
    scored = fa.run(sample.matrix, algorithm, signal=sample.signal)
    assert unscored.overlap is None
    np.testing.assert_array_equal(unscored.estimate[:, 0], scored.estimate[:, 1])  # the strongest
    np.testing.assert_array_equal(np.sort(unscored.estimate), np.sort(scored.estimate))
    started = fa.run(matrix, algorithm, init=sample.start(0.5))
    assert np.all(np.mean(started.estimate * sample.signal, axis=0) > 0.9)


def test_spectral_estimates_span_the_top_eigenvectors(stored):
    sample, matrix = stored
    result = fa.run(sample.matrix, fa.OptimalSpectral(), signal=sample.signal)
    top = np.linalg.eigh(matrix)[1][:, -3:]
    np.testing.assert_allclose(top @ (top.T @ result.estimate), result.estimate, atol=1e-8)
    span_overlap = np.sum((top.T @ sample.signal) ** 2) / len(matrix)
    assert result.overlap[-1].sum() == pytest.approx(span_overlap, abs=0.02)


def test_linearly_dependent_signals_are_scored_unrotated(stored):
    sample, _ = stored
    signal = sample.signal[:, [1, 1]]
    result = fa.run(sample.matrix, fa.OptimalSpectral(), signal=signal)
    products, squares = signal[:, 0] @ result.estimate, np.sum(result.estimate**2, axis=0)
    np.testing.assert_allclose(result.overlap[-1], products**2 / squares / len(signal))


def test_iterate_takes_the_same_run():
    model = fa.SpikedModel([9, 0.2, 2.5], prior=SIGNS)
    first, second = (model.sample(2000, rng=0) for _ in range(2))
    result = fa.run(first.matrix, fa.CorrectAMP(SIGNS), signal=first.signal)
    steps = list(fa.iterate(second.matrix, fa.CorrectAMP(SIGNS), signal=second.signal))
    assert len({spike.iterations for spike in result.spikes}) == 3
    np.testing.assert_array_equal([step.overlap for step in steps], result.overlap)
    np.testing.assert_array_equal(steps[-1].estimate, result.estimate)
    assert [step.status for step in steps] == [None] * (result.iterations - 1) + [result.status]


def test_sequence_of_one_snr_matches_the_scalar():
    listed, scalar = (
        fa.simulate(fa.SpikedModel(snr, UNIFORM, SIGNS), fa.OAMP(SIGNS), 2000, sampler="fast")
        for snr in ([3], 3)
    )
    np.testing.assert_allclose(listed.overlap, scalar.overlap[:, None], atol=1e-8)


def test_matrix_without_outliers_gives_zero_estimates():
    result = fa.simulate(fa.SpikedModel([0, 0]), fa.CorrectAMP(), 200)
    assert (result.status, result.iterations) == (fa.Status.NO_OUTLIER, 0)
    np.testing.assert_array_equal(result.estimate, np.zeros((200, 2)))
    np.testing.assert_allclose(result.mse, [[0.5, 0.5]])


@pytest.mark.parametrize(
    ("snr", "algorithm", "error", "message"),
    [
        ([2, 3], fa.MismatchedBayes(), TypeError, "no rank-k form"),
        ([2, 3], fa.OAMP(SIGNS, assumed_snr=[1, 2, 3]), ValueError, "or 2 for 2 spikes"),
        (2, fa.CorrectAMP(assumed_snr=[2, 3]), TypeError, "where there is one spike"),
        ([2, 3], fa.CorrectAMP(fa.priors.Discrete([0, 1])), ValueError, "a prior of mean 0"),
    ],
)
def test_unsupported_algorithm_is_rejected(snr, algorithm, error, message):
    with pytest.raises(error, match=message):
        fa.simulate(fa.SpikedModel(snr), algorithm, 100)
    with pytest.raises(error, match=message):
        fa.state_evolution(fa.SpikedModel(snr), algorithm)


def test_correlated_signals_have_no_prediction():
    model = fa.SpikedModel([4, 4], prior=fa.priors.Discrete([0, 1]))
    with pytest.raises(ValueError, match=r"has mean 0\.707"):
        fa.state_evolution(model, fa.OptimalSpectral())


def test_inconsistent_arguments_are_rejected(stored):
    (sample, _), algorithm = stored, fa.CorrectAMP()
    with pytest.raises(ValueError, match=r"signal must have shape \(1024, 3\)"):
        fa.run(sample.matrix, algorithm, init=sample.start(0.5), signal=sample.signal[:, :2])
    with pytest.raises(ValueError, match="more rows than columns"):
        fa.run(sample.matrix, algorithm, signal=sample.signal.T)
    with pytest.raises(ValueError, match="column 1 of signal is all zeros"):
        fa.run(sample.matrix, algorithm, signal=sample.signal * [1, 0, 1])
    with pytest.raises(ValueError, match="needs one spike"):
        fa.auxiliary_amp(sample, fa.GaussianAMP())
