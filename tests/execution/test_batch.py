"""The compiled loops against the general one, which the other tests compare with theory."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp.algorithms import RunOptions
from fastamp.backends.cpu import CPU
from fastamp.execution.batch.dispatch import can_batch, run_batch
from fastamp.experiments import trials
from fastamp.experiments.simulation import describe_start
from fastamp.operators.rotations import HaarRotation
from fastamp.operators.short_rotation import ShortHaarRotation
from fastamp.priors import Discrete, Rademacher, SparseGaussian, Sphere
from fastamp.spectra import MarchenkoPastur, Quartic, Semicircle, Uniform

SIGNS, BITS, SEEDS = Rademacher(), Discrete([0, 1], [3, 1]), range(6)


def list_algorithms(model, init):
    prior, noise, snr = model.prior, model.noise, model.snr
    return [
        fa.GaussianAMP(prior),
        fa.GaussianAMP(prior, snr),
        fa.CorrectAMP(prior),
        fa.CorrectAMP(prior, noise, snr),
        fa.OAMP(prior, noise, snr),
        *([fa.OAMP(prior)] if init == "spectral" else []),
        fa.OptimalSpectral(),
        fa.GaussianSpectral(snr),
        fa.MismatchedBayes(),
    ]


def make_settings(init="spectral", iterations=20, tol=1e-6):
    return trials.Settings(32, init, iterations, tol, "haar", "float64", 0)


def assert_same_outcome(actual, expected):
    assert (actual.status, actual.iterations, actual.error) == (
        expected.status,
        expected.iterations,
        expected.error,
    )
    for name, curve in expected.curves.items():
        # Correct AMP's Σ⁻¹ amplifies rounding errors.
        assert_allclose(actual.curves[name], curve, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "n", "init", "iterations", "tol"),
    [
        (fa.SpikedModel(2.0, Uniform(), SIGNS), 500, "spectral", 20, 1e-6),
        (fa.SpikedModel(4.0, Semicircle(), Sphere()), 200, 0.1, 25, 1e-6),
        (fa.SpikedModel(1.2, Semicircle(), SIGNS), 301, 0.5, 12, 0.0),
        (fa.SpikedModel(0.6, Semicircle(), SIGNS), 200, 0.3, 20, 1e-6),
        (fa.SpikedModel(1.1, Semicircle(), Sphere()), 64, "spectral", 10, 0.0),
        (fa.SpikedModel(3.0, MarchenkoPastur(0.25), SparseGaussian(0.2)), 150, "random", 15, 1e-6),
        (fa.SpikedModel(3.0, Quartic(0.0), BITS), 100, "spectral", 8, 0.0),
        (fa.SpikedModel(3.0, Uniform(), BITS), 100, 0.2, 8, 1e-6),
        (fa.SpikedModel(9.0, Uniform(), SIGNS), 7, "spectral", 10, 0.0),
    ],
)
def test_kernels_finish_every_trial_with_the_general_loops_scores(model, n, init, iterations, tol):
    algorithms, (weight, correlation) = list_algorithms(model, init), describe_start(init, n)
    options = RunOptions(iterations, tol, correlation, n)
    batches = list(run_batch(model, algorithms, SEEDS, weight, options))
    for seed in SEEDS:
        outcomes = trials.run_trial(
            model, algorithms, n, make_settings(init, iterations, tol), seed
        )
        for results, expected in zip(batches, outcomes, strict=True):
            assert_same_outcome(trials.Outcome.from_batch(results[seed]), expected)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (fa.CorrectAMP(SIGNS, assumed_snr=40.0), make_settings()),
        (fa.CorrectAMP(SparseGaussian(0.02)), make_settings()),
        (fa.CorrectAMP(Sphere()), make_settings(0.5, 35, 0.0)),
        (fa.CorrectAMP(SIGNS), make_settings(0.0)),
        (fa.CorrectAMP(SIGNS, stabilize=False), make_settings()),
        (fa.GaussianAMP(SIGNS, damping=0.5), make_settings()),
    ],
    ids=["wrong snr", "wrong prior", "long", "uninformative start", "measured", "damped"],
)
def test_trials_that_leave_the_common_path_run_in_the_general_loop(algorithm, settings):
    model, n, algorithms = fa.SpikedModel(9.0, Uniform(), SIGNS), 2000, [algorithm]
    weight, correlation = describe_start(settings.init, n)
    options = RunOptions(settings.iterations, settings.tol, correlation, n)
    assert list(run_batch(model, algorithms, [0, 1], weight, options)) == [[None, None]]
    algorithms.append(fa.OptimalSpectral())
    for seed, row in enumerate(trials.run_trials(model, algorithms, n, settings, [0, 1])):
        expected_row = trials.run_trial(model, algorithms, n, settings, seed)
        for actual, expected in zip(row, expected_row, strict=True):
            assert_same_outcome(actual, expected)


def test_an_error_in_a_batch_affects_no_other_algorithm():
    model, algorithms = fa.SpikedModel(0.2, prior=SIGNS), [fa.OAMP(SIGNS), fa.GaussianAMP(SIGNS)]
    ((failed, completed),) = trials.run_trials(model, algorithms, 50, make_settings(0.5), [0])
    assert "give assumed_snr" in failed.error
    assert completed.error is None and completed.iterations > 0


def test_subclasses_and_python_denoisers_are_not_batched():
    class Subclass(fa.GaussianAMP):
        pass

    class Signs(Rademacher):
        def denoise(self, r, gain):
            return np.sign(r), np.zeros_like(r)

    arguments = 100, "haar", np.dtype(float)
    assert can_batch(fa.SpikedModel(2.0), [fa.GaussianAMP(SIGNS)], *arguments)
    assert not can_batch(fa.SpikedModel(2.0), [Subclass(), fa.OAMP(Signs())], *arguments)


def test_a_batched_sweep_is_the_same_on_any_thread_count_and_as_single_trials():
    model = fa.SpikedModel(3.0, Uniform(), SIGNS)
    algorithms = [fa.CorrectAMP(SIGNS), fa.MismatchedBayes()]

    def run_sweep(thread_count, trial_count):
        with fa.threads(thread_count):
            table = fa.sweep(model, algorithms, 120, trials=trial_count, per_trial=True)
        return table[["trial", "overlap", "mse", "iterations"]]

    batched = run_sweep(1, 34)
    assert batched.equals(run_sweep(3, 34))
    assert_allclose(batched[batched["trial"] < 3], run_sweep(1, 3), rtol=0, atol=1e-6)


@pytest.mark.parametrize("prior", [SIGNS, Sphere(), BITS])
@pytest.mark.parametrize("assumed_snr", [None, 3.0])
def test_a_compiled_run_on_an_array_gives_the_general_result(prior, assumed_snr):
    sample = fa.SpikedModel(3.0, prior=prior).sample(90, rng=0, sampler="dense")
    algorithm = fa.GaussianAMP(prior, assumed_snr)
    options = {"init": sample.start(0.5), "iterations": 30, "tol": 1e-4, "signal": sample.signal}
    actual = pickle.loads(pickle.dumps(fa.run(sample.matrix, algorithm, **options)))
    expected = fa.run(sample.matrix, algorithm, keep_iterates=True, **options)
    assert (actual.status, actual.iterations) == (expected.status, expected.iterations)
    for name in "overlap", "mse", "estimate", "mean", "covariance", "gram", "jacobian", "onsager":
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-9)
    unscored = fa.run(sample.matrix, algorithm, **options | {"signal": None})
    assert unscored.overlap is None and np.array_equal(unscored.estimate, actual.estimate)

    steps = list(fa.iterate(sample.matrix, algorithm, **options))
    assert [step.iteration for step in steps] == list(range(1, expected.iterations + 1))
    assert [step.status for step in steps] == [None] * (len(steps) - 1) + [expected.status]
    assert_allclose([step.estimate for step in steps], expected.estimates[1:], atol=1e-9)
    assert [(step.overlap, step.mse) for step in steps] == list(
        zip(actual.overlap, actual.mse, strict=True)
    )
    first, *_ = fa.iterate(sample.matrix, algorithm, **options | {"signal": None})
    assert (first.overlap, first.mse) == (None, None)


@pytest.mark.parametrize("n", [1, 5, 40])
def test_the_short_rotation_draws_the_same_orthogonal_matrix_as_the_long_one(n):
    dtype, rng = np.dtype(float), np.random.default_rng(1)
    short = ShortHaarRotation(n, np.random.default_rng(0))
    long = HaarRotation(n, dtype, np.random.default_rng(0), CPU)
    for index in range(n + 3):
        block = CPU.transfer_from_host(rng.standard_normal(n), dtype)
        short = pickle.loads(pickle.dumps(short)) if index % 7 == 3 else short
        actual, expected = (item.rotate_vector(block, index % 3 == 0) for item in (short, long))
        assert_allclose(CPU.transfer_to_host(actual), CPU.transfer_to_host(expected), atol=1e-11)
    columns = CPU.transfer_from_host(np.eye(n), dtype).split_vectors()
    matrix = np.vstack([CPU.transfer_to_host(short.rotate_vector(item)) for item in columns])
    assert_allclose(matrix @ matrix.T, np.eye(n), atol=1e-13)
