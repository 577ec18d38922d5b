"""`run`, `iterate` and `simulate`: scores, traces, stopping criteria and argument validation."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import fastamp as fa
from fastamp import Status, priors, spectra

RADEMACHER_PRIOR = priors.Rademacher()
MODEL = fa.SpikedModel(3.0, spectra.Uniform(), RADEMACHER_PRIOR)
TRACE_FIELDS = "mean", "covariance", "gram", "jacobian", "onsager"


def denoise_tanh(history):
    value = np.tanh(history.iterates[-1])
    return value, {-1: 1 - value**2}


VECTOR_ESTIMATORS = [
    fa.GaussianAMP(),
    fa.GaussianAMP(RADEMACHER_PRIOR, 4.0),
    fa.CorrectAMP(),
    fa.CorrectAMP(RADEMACHER_PRIOR),
    fa.CorrectAMP(priors.SparseGaussian(0.05), spectra.Semicircle(), 4.0),
    fa.OAMP(RADEMACHER_PRIOR, assumed_snr=3.0),
    fa.AMP(denoise_tanh),
    fa.AMP(denoise_tanh, "gaussian"),
    fa.OptimalSpectral(),
    fa.GaussianSpectral(4.0),
]
parametrize_algorithm = pytest.mark.parametrize(
    "algorithm", [*VECTOR_ESTIMATORS, fa.MismatchedBayes(4.0)], ids=repr
)
parametrize_init = pytest.mark.parametrize("init", ["spectral", 0.5])


@pytest.fixture(scope="module")
def dense_sample():
    return MODEL.sample(300, rng=0, sampler="dense")


def resolve_init(sample, init):
    """Convert the `init` of `simulate` to the `init` of `run`."""
    return init if init == "spectral" else sample.start(init)


def assert_valid_result(result):
    for name in "mse", "estimate", *TRACE_FIELDS:
        assert np.isfinite(np.asarray(getattr(result, name))).all(), name
    assert np.all((result.overlap >= 0) & (result.overlap <= 1))
    assert len(result.overlap) == max(result.iterations, 1)


@parametrize_algorithm
@parametrize_init
def test_iterate_matches_run(algorithm, init):
    sample = MODEL.sample(2000, rng=0, sampler="fast")
    options = {"init": resolve_init(sample, init), "iterations": 8, "signal": sample.signal}
    result = fa.run(sample.matrix, algorithm, **options)
    steps = []
    for step in fa.iterate(sample.matrix, algorithm, **options):
        steps.append((step.iteration, step.overlap, step.mse, step.status))
        last_estimate = step.estimate.copy()
        step.estimate[:] = 0  # must not affect later steps
    statuses = [None] * (result.iterations - 1) + [result.status]
    iterations = range(1, result.iterations + 1)
    assert steps == list(zip(iterations, result.overlap, result.mse, statuses, strict=True))
    assert_array_equal(last_estimate, result.estimate)


@pytest.mark.parametrize("algorithm", VECTOR_ESTIMATORS, ids=repr)
def test_scores_match_estimates_and_signal_does_not_affect_run(algorithm):
    sample = MODEL.sample(2000, rng=1, sampler="fast")
    signal = sample.signal
    result = fa.run(sample.matrix, algorithm, signal=signal, iterations=6, keep_iterates=True)
    estimates = result.estimates[-result.iterations :]
    m, q = estimates @ signal / 2000, np.mean(estimates**2, axis=1)
    assert_allclose([result.overlap, result.mse], [m**2 / q, (1 + q**2) / 2 - m**2], atol=1e-10)
    assert len(result.iterates) == len(result.mean) == len(result.estimates) - 1

    unscored = fa.run(sample.matrix, algorithm, iterations=6)
    assert unscored.overlap is unscored.mse is unscored.iterates is unscored.estimates is None
    assert_allclose(unscored.estimate, estimates[-1], atol=1e-10)


@pytest.mark.parametrize("signal_scale", [1.0, 0.4, -2.5])
def test_scores_match_their_definitions_for_any_signal_norm(dense_sample, signal_scale):
    """The overlap is the squared cosine, and the mse is ‖x̂x̂ᵀ − XXᵀ‖²/(2N²)."""
    signal = signal_scale * dense_sample.signal
    for step in fa.iterate(dense_sample.matrix, fa.AMP(denoise_tanh), signal=signal, iterations=3):
        cosine = step.estimate @ signal / (np.linalg.norm(step.estimate) * np.linalg.norm(signal))
        residual = np.outer(step.estimate, step.estimate) - np.outer(signal, signal)
        assert_allclose([step.overlap, step.mse], [cosine**2, np.mean(residual**2) / 2], rtol=1e-12)


def test_stored_vectors_satisfy_recursion_with_reported_matrices(dense_sample):
    matrix = dense_sample.matrix
    result = fa.run(matrix, fa.AMP(denoise_tanh), iterations=5, tol=0, keep_iterates=True)
    estimates = result.estimates[:-1]
    assert_allclose(result.iterates, estimates @ matrix - result.onsager @ estimates, atol=1e-4)
    assert_allclose(result.gram, estimates @ estimates.T / 300, atol=1e-12)
    assert_allclose(result.estimates[1:], np.tanh(result.iterates), atol=1e-12)
    expected_jacobian = np.diag(np.mean(1 - estimates[1:] ** 2, axis=1), -1)
    expected_jacobian[0, 0] = np.sqrt(result.gram[0, 0])  # Φ₀₀ = 1/θ, and x̂₀ = v/θ
    assert_allclose(result.jacobian, expected_jacobian, atol=1e-12)


@parametrize_init
@pytest.mark.parametrize(
    "algorithm",
    [fa.GaussianAMP(), fa.CorrectAMP(noise=MODEL.noise), fa.OptimalSpectral(MODEL.noise)],
    ids=repr,
)
def test_explicit_matrices_match_run_in_eigenbasis(algorithm, init):
    sample = MODEL.sample(300, rng=0)
    options = {"init": resolve_init(sample, init), "iterations": 4, "signal": sample.signal}
    expected = fa.run(sample.matrix, algorithm, **options)
    array = sample.matrix @ np.eye(300)
    for matrix in array, sparse.csr_array(array), aslinearoperator(array):
        result = fa.run(matrix, algorithm, **options)
        sign = np.sign(result.estimate @ expected.estimate)
        assert_allclose(sign * result.estimate, expected.estimate, atol=1e-3)
        assert_allclose(result.overlap, expected.overlap, atol=1e-4)


@parametrize_init
@pytest.mark.parametrize(
    "algorithm", [fa.CorrectAMP(RADEMACHER_PRIOR), fa.OAMP(RADEMACHER_PRIOR)], ids=repr
)
def test_trace_matches_prediction_and_empirical_moments(algorithm, init):
    n, options = 400_000, {"iterations": 4, "tol": 0}
    sample = MODEL.sample(n, rng=0, sampler="fast")
    start = resolve_init(sample, init)
    result = fa.run(sample.matrix, algorithm, init=start, keep_iterates=True, **options)
    prediction = fa.state_evolution(MODEL, algorithm, init=init, **options)
    for name in TRACE_FIELDS:
        actual, expected = getattr(result, name), getattr(prediction, name)
        assert np.ma.allclose(actual, expected, rtol=0.02, atol=0.01), name

    # The iterates are μX + N(0, Σ). A run and a prediction share the code that reports μ and Σ.
    mean = result.iterates @ sample.signal / n
    noise = result.iterates - np.outer(mean, sample.signal)
    assert_allclose(mean, result.mean, rtol=10 / np.sqrt(n))
    assert np.ma.allclose(noise @ noise.T / n, result.covariance, rtol=10 / np.sqrt(n), atol=0.002)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-7])
@pytest.mark.parametrize("amplitude", [0.01, 30.0])
@pytest.mark.parametrize("uses_history", [False, True], ids=["GaussianAMP", "AMP"])
def test_run_stops_at_first_relative_change_below_tol(dense_sample, uses_history, amplitude, tol):
    """The criterion is ‖x̂ₜ₊₁ − x̂ₜ‖² < tol·‖x̂ₜ₊₁‖², so it does not depend on `amplitude`."""

    def denoise_iterate(x, t):
        value = np.tanh(2 * x / amplitude)
        return amplitude * value, 2 * (1 - value**2)

    def denoise_history(history):
        value, slope = denoise_iterate(history.iterates[-1], history.step)
        return value, {-1: slope}

    if uses_history:
        algorithm = fa.AMP(denoise_history, "gaussian")
    else:
        algorithm = fa.GaussianAMP(denoiser=denoise_iterate)
    start = fa.Start(amplitude * dense_sample.start(0.5).vector, 0.5)
    result = fa.run(dense_sample.matrix, algorithm, init=start, tol=tol, keep_iterates=True)
    squared_changes = np.sum(np.diff(result.estimates, axis=0) ** 2, axis=1)
    relative_changes = squared_changes / np.sum(result.estimates[1:] ** 2, axis=1)
    assert result.status is Status.CONVERGED
    assert relative_changes[-1] < tol <= relative_changes[:-1].min()


def test_zero_tolerance_disables_convergence_test():
    result = fa.simulate(MODEL, fa.CorrectAMP(RADEMACHER_PRIOR), 2000, iterations=40, tol=0)
    assert result.iterations == 40


def test_random_start_is_standard_normal_with_correlation_inverse_sqrt_n():
    n = 10_000
    sample, algorithm = MODEL.sample(n, rng=0, sampler="fast"), fa.GaussianAMP(assumed_snr=4.0)
    result = fa.run(sample.matrix, algorithm, init="random", iterations=1, keep_iterates=True)
    start = result.estimates[0]
    moments = np.array([np.mean(start * sample.signal), np.mean(start**2), np.mean(start**4)])
    standard_errors = np.sqrt(np.array([1, 2, 96]) / n)
    assert np.all(abs(moments - [0, 1, 3]) < 4 * standard_errors)
    assert result.mean == pytest.approx([2 * np.sqrt(moments[1] / n)])  # μ₁ = √λ·ε·‖x̂₁‖/√N


@pytest.mark.parametrize(
    ("model", "algorithm", "init", "status"),
    [
        (MODEL, fa.CorrectAMP(RADEMACHER_PRIOR), "spectral", Status.CONVERGED),
        (MODEL, fa.GaussianAMP(), 0.5, Status.CONVERGED),
        (fa.SpikedModel(2.0, spectra.Rademacher()), fa.GaussianAMP(), 0.5, Status.ITERATION_LIMIT),
        (fa.SpikedModel(1.0, spectra.Rademacher()), fa.CorrectAMP(), 0.5, Status.EXACT_RECOVERY),
        (MODEL, fa.CorrectAMP(RADEMACHER_PRIOR), 0.0, Status.COLLAPSED),
        (MODEL, fa.GaussianAMP(denoiser=lambda x, t: (0 * x, 0.0)), 0.5, Status.COLLAPSED),
        (MODEL, fa.GaussianAMP(denoiser=lambda x, t: (1e9 * x, 1e9)), 0.5, Status.UNSTABLE),
        (fa.SpikedModel(0.5), fa.CorrectAMP(), "spectral", Status.NO_OUTLIER),
        (fa.SpikedModel(0.5), fa.GaussianAMP(), "spectral", Status.NO_OUTLIER),
        (fa.SpikedModel(0.5), fa.AMP(denoise_tanh), "spectral", Status.NO_OUTLIER),
    ],
)
def test_run_and_prediction_report_expected_status(model, algorithm, init, status):
    result = fa.simulate(model, algorithm, 100_000, init=init, sampler="fast")
    prediction = fa.state_evolution(model, algorithm, init=init, samples=4000)
    assert result.status is prediction.status is status
    assert_valid_result(result)
    for name in "overlap", "mse", "overlap_error", "mse_error":
        assert np.isfinite(getattr(prediction, name)).all(), name


@pytest.mark.parametrize(
    ("value", "slope", "valid_count"), [(np.nan, 0, 2), (np.inf, 0, 2), (1, np.nan, 3)]
)
def test_unstable_run_returns_last_valid_estimate(value, slope, valid_count):
    def denoise_with_fault(x, t):
        return (np.tanh(x), 0.3) if t < 3 else (np.full_like(x, value), slope)

    algorithm = fa.GaussianAMP(denoiser=denoise_with_fault)
    result = fa.simulate(MODEL, algorithm, 1000, keep_iterates=True)
    truncated = fa.simulate(MODEL, algorithm, 1000, iterations=valid_count)
    assert (result.status, result.iterations) == (Status.UNSTABLE, valid_count)
    assert_valid_result(result)
    assert_array_equal(result.estimate, truncated.estimate)
    assert np.isfinite(result.estimates).all()


@parametrize_algorithm
@given(
    snr=st.sampled_from([0, 0.7, 4, 1e4]),
    init=st.sampled_from(["spectral", 0, 0.5, 1]),
    n=st.sampled_from([1, 2, 7, 600]),
    sampler=st.sampled_from(["haar", "fast"]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_extreme_models_give_finite_results(algorithm, snr, n, **options):
    model = fa.SpikedModel(snr, MODEL.noise, RADEMACHER_PRIOR)
    result = fa.simulate(model, algorithm, n, iterations=10, tol=0, **options)
    assert_valid_result(result)
    assert result.estimate.dtype == options["dtype"]


@parametrize_algorithm
def test_200_iterations_at_very_high_snr_give_finite_results(algorithm):
    model = fa.SpikedModel(1e4, spectra.Rademacher(), RADEMACHER_PRIOR)
    assert_valid_result(fa.simulate(model, algorithm, 600, iterations=200, tol=0, sampler="fast"))


@parametrize_algorithm
@pytest.mark.parametrize("n", [1, 2, 7, 30])
@pytest.mark.parametrize("scale", [0, 1], ids=["zero", "identity"])
def test_scalar_matrix_has_no_outlier_and_gives_finite_results(algorithm, n, scale):
    matrix, signal, start = scale * np.eye(n), np.ones(n), fa.Start(1.0 + np.arange(n), 0.5)
    result = fa.run(matrix, algorithm, signal=signal)
    assert_valid_result(result)
    assert result.status is Status.NO_OUTLIER or isinstance(algorithm, fa.MismatchedBayes)
    assert_valid_result(fa.run(matrix, algorithm, init=start, signal=signal))


@parametrize_algorithm
def test_results_are_picklable_and_have_short_repr(algorithm):
    for result in (
        fa.simulate(MODEL, algorithm, 1000, iterations=3, keep_iterates=True),
        fa.state_evolution(MODEL, algorithm, iterations=3, samples=2000),
    ):
        unpickled = pickle.loads(pickle.dumps(result))
        assert unpickled.status is result.status
        assert_array_equal(unpickled.overlap, result.overlap)
        assert_array_equal(unpickled.covariance, result.covariance)
        assert f"overlap={result.overlap[-1]:.4f}" in repr(unpickled)
        assert len(repr(unpickled)) < 100


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"algorithm": fa.CorrectAMP}, r"algorithm must.*Algorithm"),
        ({"init": 0.5}, r"Start\(vector, correlation\)"),
        ({"init": fa.Start(np.ones(3), 0.5)}, r"vector.*length 4"),
        ({"init": fa.Start(np.zeros(4), 0.5)}, r"vector.*zero"),
        ({"signal": [1, np.nan, 1, 1]}, r"signal must be finite.*\b1\b"),
        ({"iterations": 0}, r"iterations must.*at least 1"),
        ({"tol": -1}, r"tol must.*-1"),
    ],
)
@pytest.mark.parametrize("function", [fa.run, fa.iterate])
def test_invalid_arguments_are_rejected_before_first_iteration(function, options, pattern):
    with pytest.raises((TypeError, ValueError), match=pattern):
        function(np.eye(4), **{"algorithm": fa.CorrectAMP(), **options})


def test_simulation_exceeding_available_memory_is_rejected():
    with pytest.raises(MemoryError, match="would fit"):
        fa.simulate(MODEL, fa.CorrectAMP(RADEMACHER_PRIOR), 10**12)


@parametrize_init
@pytest.mark.parametrize("algorithm_class", [fa.CorrectAMP, fa.GaussianAMP, fa.OAMP])
def test_run_frees_vectors_without_garbage_collector(algorithm_class, init):
    model, n = fa.SpikedModel(4.0, prior=RADEMACHER_PRIOR), 100_000
    algorithm = algorithm_class(RADEMACHER_PRIOR)
    fa.simulate(model, algorithm, n, init=init, iterations=5)  # compiles kernels and fills caches
    gc.disable()
    tracemalloc.start()
    try:
        fa.simulate(model, algorithm, n, init=init, iterations=5)
        assert tracemalloc.get_traced_memory()[0] < 8 * n
    finally:
        tracemalloc.stop()
        gc.enable()
