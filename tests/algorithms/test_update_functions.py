"""Gaussian AMP, correct AMP and user-defined update functions against NumPy loops."""

import numba
import numpy as np
import pytest
from numpy.linalg import matrix_power
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp import priors, spectra

MODEL = fa.SpikedModel(3.0, spectra.Uniform(), priors.Rademacher())
SIZE, ITERATION_COUNT = 400, 4


@pytest.fixture(scope="module")
def sample():
    return MODEL.sample(SIZE, rng=0, sampler="dense")


def run_algorithm(sample, algorithm, init=0.5):
    init = sample.start(init) if isinstance(init, float) else init
    return fa.run(
        sample.matrix, algorithm, init=init, iterations=ITERATION_COUNT, tol=0, keep_iterates=True
    )


def denoise_scaled_tanh(x, t):
    value = np.tanh((1 + t / 4) * x)
    return value, (1 + t / 4) * (1 - value * value)


def denoise_latest_iterate(history):
    value, slope = denoise_scaled_tanh(history.iterates[-1], history.step)
    return value, {-1: slope}


def run_reference_gaussian_amp(matrix, start, denoiser):
    """Return the estimates of (8). `denoiser(x, t, estimate)` also gets the estimate x̂ₜ."""
    estimates, beta = [0 * start, start], 0.0
    for t in range(1, ITERATION_COUNT + 1):
        x = matrix @ estimates[-1] - beta * estimates[-2]
        value, slope = denoiser(x, t, estimates[-1])
        estimates.append(value)
        beta = np.mean(slope)
    return estimates[1:]


@pytest.mark.parametrize("start_scale", [1.0, 1.7, None], ids=["unit", "scaled", "spectral"])
@pytest.mark.parametrize("assumed_snr", [None, 5.0])
@pytest.mark.parametrize("prior", [priors.Sphere(), priors.Rademacher()], ids=repr)
def test_gaussian_amp_with_default_denoiser_matches_reference(
    sample, prior, assumed_snr, start_scale
):
    means, variances, mean_slopes = [], [], []

    def compute_posterior_mean(x, t, estimate):
        variance = np.mean(estimate**2)
        if assumed_snr is None:
            mean = np.sqrt(abs(np.mean(x**2) - variance))
        elif t > 1:
            mean = np.sqrt(assumed_snr) * variance
        elif start_scale is None:
            mean = np.sqrt(assumed_snr - 1)  # √λ·√c, with c = 1 − 1/λ
        else:
            mean = np.sqrt(assumed_snr) * 0.5 * start_scale
        if isinstance(prior, priors.Sphere):
            slope = mean / (mean**2 + variance)
            value = slope * x
        else:
            value = np.tanh(mean / variance * x)
            slope = mean / variance * np.mean(1 - value**2)
        means.append(mean)
        variances.append(variance)
        mean_slopes.append(slope)
        return value, slope

    start = sample.start(0.5).vector
    init = "spectral" if start_scale is None else fa.Start(start_scale * start, 0.5)
    result = run_algorithm(sample, fa.GaussianAMP(prior, assumed_snr), init)
    estimates, rows = result.estimates[-ITERATION_COUNT - 1 :], slice(-ITERATION_COUNT, None)
    start = estimates[0] if start_scale is None else init.vector
    expected = run_reference_gaussian_amp(sample.matrix, start, compute_posterior_mean)
    assert_allclose(estimates, expected, atol=1e-10)
    assert_allclose(result.mean[rows], means)
    assert_allclose(np.diag(result.covariance)[rows], variances)
    assert_allclose(result.onsager[rows, rows], np.diag(mean_slopes[:-1], -1))


@pytest.mark.parametrize("init", [0.5, "spectral"])
@pytest.mark.parametrize(
    "algorithm",
    [
        fa.GaussianAMP(denoiser=denoise_scaled_tanh),
        fa.GaussianAMP(denoiser=numba.njit(denoise_scaled_tanh)),
        fa.AMP(denoise_latest_iterate, "gaussian"),
        fa.AMP(denoise_latest_iterate, lambda history: history.jacobian[-1]),
    ],
    ids=["python", "jitted", "AMP", "AMP with onsager function"],
)
def test_gaussian_amp_with_user_denoiser_matches_reference(sample, algorithm, init):
    estimates = run_algorithm(sample, algorithm, init).estimates[-ITERATION_COUNT - 1 :]
    expected = run_reference_gaussian_amp(
        sample.matrix, estimates[0], lambda x, t, _: denoise_scaled_tanh(x, t)
    )
    assert_allclose(estimates, expected, atol=1e-10)
    if init == "spectral":
        top_eigenvector = np.linalg.eigh(sample.matrix)[1][:, -1]
        assert abs(estimates[0] @ top_eigenvector) == pytest.approx(np.sqrt(SIZE))


def run_reference_correct_amp(matrix, start, denoiser):
    """Return the fields of a `Result` for (82) to (84), with Σ from (89)."""
    kappa = MODEL.noise.free_cumulants(2 * ITERATION_COUNT)
    phi = np.zeros((ITERATION_COUNT + 1, ITERATION_COUNT + 1))
    estimates, iterates = np.array([start]), []
    for t in range(1, ITERATION_COUNT + 1):
        powers = [matrix_power(phi[:t, :t], j) for j in range(t)]
        delta = estimates @ estimates.T / len(start)
        b = sum(kappa[j] * powers[j] for j in range(t))
        sigma = sum(
            kappa[i + j + 1] * powers[i] @ delta @ powers[j].T for i in range(t) for j in range(t)
        )
        iterates.append(matrix @ estimates[-1] - b[-1] @ estimates)
        value, phi[t, :t] = denoiser(np.array(iterates), sigma, delta)
        estimates = np.vstack([estimates, value])
    return {
        "estimates": estimates,
        "iterates": np.array(iterates),
        "covariance": sigma,
        "gram": delta,
        "jacobian": phi[:-1, :-1],
        "onsager": b,
    }


def assert_fields_match(result, expected_fields, tolerance):
    for name, expected in expected_fields.items():
        assert_allclose(getattr(result, name), expected, atol=tolerance, err_msg=name)


def test_correct_amp_computes_posterior_mean_given_all_iterates():
    def compute_iterate_means(delta):
        return np.sqrt(MODEL.snr) * np.append(0.5, np.diag(delta)[1:])

    def compute_posterior_mean(iterates, sigma, delta):
        weights = np.linalg.solve(sigma, compute_iterate_means(delta))
        value = np.tanh(weights @ iterates)
        return value, weights * np.mean(1 - value**2)

    sample = MODEL.sample(200_000, rng=0, sampler="fast")
    start = sample.start(0.5).vector
    expected = run_reference_correct_amp(sample.matrix, start, compute_posterior_mean)
    expected["mean"] = compute_iterate_means(expected["gram"])
    algorithm = fa.CorrectAMP(MODEL.prior, MODEL.noise, MODEL.snr, stabilize=False)
    assert_fields_match(run_algorithm(sample, algorithm), expected, 1e-8)


@pytest.mark.parametrize("returns_dict", [False, True])
def test_update_function_of_all_iterates_matches_reference(sample, returns_dict):
    def denoise_reference(iterates, sigma, delta):
        weights = 1 / np.sqrt(np.diag(sigma))
        value = np.tanh(weights @ iterates)
        return value, weights * np.mean(1 - value**2)

    def denoise_history(history):
        assert history.step == len(history.iterates) == len(history.estimates)
        weights = 1 / np.sqrt(np.diag(history.covariance))
        value = np.tanh(weights @ history.iterates)
        slopes = [weight * (1 - value**2) for weight in weights]
        return value, dict(enumerate(slopes)) if returns_dict else slopes

    expected = run_reference_correct_amp(sample.matrix, sample.start(0.5).vector, denoise_reference)
    mean_squares = np.mean(expected["iterates"] ** 2, axis=1)
    expected["mean"] = np.sqrt(abs(mean_squares - np.diag(expected["covariance"])))
    result = run_algorithm(sample, fa.AMP(denoise_history, noise=MODEL.noise))
    assert_fields_match(result, expected, 1e-9)


@pytest.mark.parametrize("init", ["spectral", 0.5])
def test_update_function_reproduces_correct_amp_from_history(init):
    def compute_posterior_mean(history):
        weights = np.linalg.solve(history.covariance, history.mean)
        value = np.tanh(weights @ history.iterates)
        return value, [weight * (1 - value**2) for weight in weights]

    options = {"init": init, "iterations": 3}
    result = fa.simulate(MODEL, fa.AMP(compute_posterior_mean), 400_000, sampler="fast", **options)
    prediction = fa.state_evolution(MODEL, fa.CorrectAMP(MODEL.prior), **options)
    assert_allclose([result.overlap, result.mse], [prediction.overlap, prediction.mse], atol=0.01)


def denoise_in_place(x, t):
    x *= 2
    return x, 2.0


@pytest.mark.parametrize(
    ("algorithm", "pattern"),
    [
        (fa.GaussianAMP(denoiser=lambda x, t: x), r"\(value, slope\)"),
        (fa.GaussianAMP(denoiser=lambda x, t: (x[1:], 1.0)), r"value.*\(399,\)"),
        (fa.GaussianAMP(denoiser=lambda x, t: (x, x[1:])), r"slope.*\(399,\)"),
        (fa.GaussianAMP(denoiser=lambda x, t: (1j * x, 1.0)), "real"),
        (fa.GaussianAMP(denoiser=denoise_in_place), "read-only"),
        (fa.GaussianAMP(denoiser=numba.njit(lambda x, t: x)), "two numbers"),
        (fa.AMP(lambda history: (history.iterates[-1], 1.0)), r"slope.* 1 iterate"),
        (fa.AMP(lambda history: (history.iterates[-1], {3: 1.0})), r"slope.* 1 iterate"),
        (fa.AMP(lambda history: (history.iterates[-1], {"x": 1.0})), r"slope.* 1 iterate"),
        (fa.AMP(denoise_latest_iterate, lambda history: [0.0, 0.0]), r"\b1\b.*\(2,\)"),
    ],
)
def test_invalid_user_function_is_rejected(sample, algorithm, pattern):
    with pytest.raises((TypeError, ValueError), match=pattern):
        run_algorithm(sample, algorithm)


@pytest.mark.parametrize(
    ("make_algorithm", "pattern"),
    [
        (lambda: fa.CorrectAMP(priors.Rademacher), r"prior must.*Prior"),
        (lambda: fa.CorrectAMP(noise=[0, 1]), r"noise must.*Spectrum"),
        (lambda: fa.MismatchedBayes(-1), r"assumed_snr must.*at least 0"),
        (lambda: fa.GaussianAMP(denoiser="tanh"), r"denoiser must.*tanh"),
        (lambda: fa.AMP(None), r"denoiser must.*None"),
        (lambda: fa.AMP(denoise_latest_iterate, "wigner"), r"onsager must.*wigner"),
    ],
)
def test_invalid_algorithm_parameter_is_rejected(make_algorithm, pattern):
    with pytest.raises((TypeError, ValueError), match=pattern):
        make_algorithm()
