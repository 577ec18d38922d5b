"""Monte Carlo predictions and `expect`, against simulations."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastamp as fa
from fastamp import priors, spectra
from tests.built_in_spectra import SPECTRA

RADEMACHER_PRIOR, SKEWED_PRIOR = priors.Rademacher(), priors.Discrete([-1, 3], [0.8, 0.2])
UNIFORM_MODEL = fa.SpikedModel(3.0, spectra.Uniform(), RADEMACHER_PRIOR)
WISHART_MODEL = fa.SpikedModel(4.0, spectra.MarchenkoPastur(0.25), RADEMACHER_PRIOR)
parametrize_init = pytest.mark.parametrize("init", ["spectral", 0.5])


def denoise_scaled_tanh(x, t):
    value = np.tanh(1.5 * x)
    return value, 1.5 * (1 - value * value)


def denoise_with_damping(history):
    value, slope = denoise_scaled_tanh(history.iterates[-1], history.step)
    slopes = [0.5 * previous_slope for previous_slope in history.slopes]
    slopes[-1] += 0.5 * slope
    return 0.5 * (value + history.estimates[-1]), slopes


def denoise_with_incomplete_slopes(history):
    """Damp the estimate, but omit the chain-rule terms of the previous estimate."""
    value, slope = denoise_scaled_tanh(history.iterates[-1], history.step)
    return 0.5 * (value + history.estimates[-1]), {-1: 0.5 * slope}


def denoise_first_and_latest(history):
    value = np.tanh(history.iterates[-1] - 0.4 * history.iterates[0])
    return value, {-1: 1 - value**2, 0: -0.4 * (1 - value**2)}


def assert_run_matches_prediction(model, algorithm, init, tolerance=0.015):
    options = {"init": init, "iterations": 5, "tol": 0}
    prediction = fa.state_evolution(model, algorithm, **options)
    result = fa.simulate(model, algorithm, 1_000_000, sampler="fast", dtype=np.float32, **options)
    assert prediction.iterations == result.iterations == 5
    expected = [prediction.overlap, prediction.mse]
    assert_allclose([result.overlap, result.mse], expected, rtol=0, atol=tolerance)


@parametrize_init
@pytest.mark.parametrize(
    "model",
    [
        fa.SpikedModel(1.0, spectra.Uniform(), RADEMACHER_PRIOR),
        fa.SpikedModel(1.5, spectra.Rademacher(), RADEMACHER_PRIOR),
        WISHART_MODEL,
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "algorithm",
    [
        fa.GaussianAMP(denoiser=denoise_scaled_tanh),
        fa.CorrectAMP(RADEMACHER_PRIOR, 0.9 * spectra.Quartic(0.0)),
    ],
    ids=["gaussian", "misspecified spectrum"],
)
def test_run_with_misspecified_noise_matches_prediction(model, algorithm, init):
    assert_run_matches_prediction(model, algorithm, init)


@parametrize_init
@pytest.mark.parametrize(
    "algorithm",
    [
        fa.CorrectAMP(SKEWED_PRIOR, assumed_snr=3.0),
        fa.CorrectAMP(RADEMACHER_PRIOR),
        fa.CorrectAMP(),
        fa.CorrectAMP(priors.Discrete([1, -2], [0.7, 0.3])),
        fa.GaussianAMP(SKEWED_PRIOR),
    ],
    ids=["misspecified snr", "symmetric prior", "linear", "opposite skew", "gaussian"],
)
def test_misspecified_run_on_skewed_signal_matches_prediction(algorithm, init):
    model = fa.SpikedModel(2.0, spectra.Uniform(), SKEWED_PRIOR)
    assert_run_matches_prediction(model, algorithm, init)


@parametrize_init
@pytest.mark.parametrize(
    "algorithm",
    [
        fa.AMP(denoise_with_damping),
        fa.AMP(denoise_with_damping, "gaussian"),
        fa.AMP(denoise_first_and_latest, noise=spectra.Semicircle()),
        fa.AMP(denoise_first_and_latest, lambda history: 0.5 * history.jacobian[-1]),
    ],
    ids=["damped", "damped, gaussian", "misspecified spectrum", "onsager function"],
)
def test_run_with_user_update_function_matches_prediction(algorithm, init):
    assert_run_matches_prediction(WISHART_MODEL, algorithm, init)


@parametrize_init
def test_oamp_run_matches_prediction(init):
    model = fa.SpikedModel(2.544025, spectra.Quartic(0.0), RADEMACHER_PRIOR)
    assert_run_matches_prediction(model, fa.OAMP(RADEMACHER_PRIOR), init, 0.005)


def test_seed_determines_prediction_for_python_and_jitted_denoisers():
    def predict_overlaps(denoiser, seed):
        algorithm, options = fa.GaussianAMP(denoiser=denoiser), {"iterations": 4, "samples": 4000}
        return fa.state_evolution(UNIFORM_MODEL, algorithm, rng=seed, **options).overlap

    expected = predict_overlaps(denoise_scaled_tanh, 0)
    assert_allclose(predict_overlaps(numba.njit(denoise_scaled_tanh), 0), expected, atol=1e-10)
    assert np.all(predict_overlaps(denoise_scaled_tanh, 1) != expected)


def test_standard_errors_match_standard_deviation_over_seeds():
    algorithm = fa.GaussianAMP(RADEMACHER_PRIOR)
    options = {"init": 0.5, "iterations": 4, "tol": 0, "samples": 30_000}
    scores, standard_errors = [], []
    for seed in range(40):
        prediction = fa.state_evolution(WISHART_MODEL, algorithm, rng=seed, **options)
        scores.append((prediction.overlap, prediction.mse))
        standard_errors.append((prediction.overlap_error, prediction.mse_error))
    ratios = np.std(scores, axis=0, ddof=1) / np.mean(standard_errors, axis=0)
    assert_allclose(ratios, 1, atol=0.35)  # three standard errors for 40 seeds


@parametrize_init
@pytest.mark.parametrize("prior", [RADEMACHER_PRIOR, SKEWED_PRIOR], ids=["symmetric", "skewed"])
def test_monte_carlo_matches_gauss_hermite_within_standard_errors(prior, init):
    model = fa.SpikedModel(2.0, spectra.Uniform(), prior)
    options = {"init": init, "iterations": 5, "tol": 0}
    monte_carlo, quadrature = (
        fa.state_evolution(model, fa.CorrectAMP(prior), integration=method, **options)
        for method in ("monte-carlo", "gauss-hermite")
    )
    assert np.all(abs(monte_carlo.overlap - quadrature.overlap) < 4 * monte_carlo.overlap_error)
    assert np.all(abs(monte_carlo.mse - quadrature.mse) < 4 * monte_carlo.mse_error)
    assert monte_carlo.overlap_error.max() < 0.005
    assert_array_equal(quadrature.overlap_error, 0)


@pytest.mark.parametrize("noise", SPECTRA, ids=repr)
def test_100_iterations_converge_to_simulated_fixed_point(noise):
    model = fa.SpikedModel(6.0, noise, RADEMACHER_PRIOR)
    algorithm = fa.GaussianAMP(RADEMACHER_PRIOR)
    prediction = fa.state_evolution(model, algorithm, iterations=100, tol=0, samples=10_000)
    result = fa.simulate(model, algorithm, 200_000, sampler="fast")
    assert prediction.iterations == 100
    assert np.ptp(prediction.overlap[50:]) < 0.002
    difference = abs(prediction.overlap[-1] - result.overlap[-1])
    assert difference < 5 * prediction.overlap_error[-1] < 0.03


@pytest.mark.parametrize(
    "denoiser",
    [lambda x, t: (np.sign(x), 0.0), lambda x, t: (np.tanh(x), 1.0)],
    ids=["not Lipschitz", "incorrect slope"],
)
@parametrize_init
def test_slopes_inconsistent_with_derivative_are_rejected(denoiser, init):
    algorithm = fa.GaussianAMP(denoiser=denoiser)
    with pytest.raises(ValueError, match=r"slopes.*derivative"):
        fa.state_evolution(WISHART_MODEL, algorithm, init=init, iterations=4)


@pytest.mark.parametrize(
    ("onsager", "init"), [("correct", "spectral"), ("correct", 0.5), ("gaussian", 0.5)]
)
def test_slopes_without_chain_rule_terms_are_rejected(onsager, init):
    algorithm = fa.AMP(denoise_with_incomplete_slopes, onsager)
    with pytest.raises(ValueError, match=r"slopes.*derivative"):
        fa.state_evolution(WISHART_MODEL, algorithm, init=init, iterations=6)


def test_missing_slopes_are_inferred_when_history_omits_eigenvector():
    algorithm = fa.AMP(denoise_with_incomplete_slopes, "gaussian")
    assert_run_matches_prediction(WISHART_MODEL, algorithm, "spectral")


@pytest.fixture(scope="module")
def uniform_sample():
    return UNIFORM_MODEL.sample(300_000, rng=0, sampler="fast")


@parametrize_init
@pytest.mark.parametrize(
    "algorithm",
    [
        fa.CorrectAMP(RADEMACHER_PRIOR),
        fa.OAMP(RADEMACHER_PRIOR),
        fa.GaussianAMP(),
        fa.AMP(denoise_with_damping),
    ],
    ids=repr,
)
def test_expect_matches_empirical_mean_of_run(uniform_sample, algorithm, init):
    def evaluate_psi(iterates, signal):
        return np.tanh(iterates) * np.tanh(iterates[-1] - signal)

    options = {"iterations": 3, "tol": 0}
    start = init if init == "spectral" else uniform_sample.start(init)
    result = fa.run(uniform_sample.matrix, algorithm, init=start, keep_iterates=True, **options)
    prediction = fa.state_evolution(UNIFORM_MODEL, algorithm, init=init, samples=20_000, **options)
    has_only_latest = isinstance(algorithm, fa.OAMP) and init == 0.5
    iterates = result.iterates[-1:] if has_only_latest else result.iterates
    expected = evaluate_psi(iterates, uniform_sample.signal).mean(axis=1)
    assert_allclose(prediction.expect(evaluate_psi, 300_000), expected, atol=0.01)


def test_expect_rejects_prediction_without_iterates():
    prediction = fa.state_evolution(fa.SpikedModel(0.5), fa.CorrectAMP())
    with pytest.raises(ValueError, match=r"iterate.*no outlier"):
        prediction.expect(lambda x, signal: signal)


def test_expect_rejects_psi_with_incorrect_output_shape():
    prediction = fa.state_evolution(UNIFORM_MODEL, fa.CorrectAMP(RADEMACHER_PRIOR))
    with pytest.raises(ValueError, match=r"psi must.*2000"):
        prediction.expect(lambda x, signal: 1.0, 2000)


@pytest.mark.parametrize("amplitude", [1e-50, 1e40])
def test_overlap_is_independent_of_an_amplitude_beyond_float32(amplitude):
    def predict_overlap(factor):
        def denoise(history):
            scale = factor if history.step > 1 else 1
            value = np.tanh(1.5 * history.iterates[-1] / scale)
            return factor * value, {-1: 1.5 * (1 - value**2) * factor / scale}

        model = fa.SpikedModel(3.0, fa.spectra.Uniform(), fa.priors.Rademacher())
        options = {"init": 0.5, "iterations": 4, "tol": 0, "samples": 10_000}
        return fa.state_evolution(model, fa.AMP(denoise), **options).overlap

    np.testing.assert_allclose(predict_overlap(amplitude), predict_overlap(1.0), atol=1e-5)
