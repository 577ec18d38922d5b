"""An algorithm that is defined in this file alone works with every driver."""

import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp.algorithms import Algorithm, StepRecord
from fastamp.execution.running import start_run

MODEL = fa.SpikedModel(4.0, fa.spectra.MarchenkoPastur(0.25), fa.priors.Rademacher())
STEP_COUNT = 3


@dataclass(frozen=True, repr=False)
class ProjectedPowerMethod(Algorithm):
    """x̂ ← tanh((Y − shift)·x̂), with no Onsager term."""

    shift: float = 0.5

    def generate_steps(self, workspace, provider, options):
        row = np.array([self.shift])
        if options.correlation is None:
            moments = workspace.initialize_from_eigenvector(1.0)
        else:
            moments = workspace.initialize_from_start()
            workspace.multiply_estimate(row)
        while True:
            gram = moments.gram
            moments = workspace.compute_posterior_mean(np.ones(1), fa.priors.Rademacher(), 1.0)
            yield StepRecord(0.0, gram, gram, [0.0], row)
            workspace.multiply_estimate(row)


def test_run_and_iterate_match_numpy():
    sample = MODEL.sample(200, rng=0, sampler="dense")
    start, expected = sample.start(0.5), []
    for _ in range(STEP_COUNT):
        vector = expected[-1] if expected else start.vector
        expected.append(np.tanh(sample.matrix @ vector - 0.5 * vector))
    options = {"init": start, "iterations": STEP_COUNT}
    result = fa.run(sample.matrix, ProjectedPowerMethod(), keep_iterates=True, **options)
    steps = list(fa.iterate(sample.matrix, ProjectedPowerMethod(), **options))
    assert_allclose(result.estimates[1:], expected, atol=1e-13)
    assert_allclose([step.estimate for step in steps], expected, atol=1e-13)
    assert_allclose(result.onsager, 0.5 * np.eye(STEP_COUNT))
    assert result.status is steps[-1].status is fa.Status.ITERATION_LIMIT


@pytest.mark.parametrize("init", ["spectral", 0.5])
def test_simulate_and_sweep_follow_state_evolution(init, tmp_path):
    algorithm, options = ProjectedPowerMethod(), {"init": init, "iterations": STEP_COUNT}
    n, trial_count = 20_000, 8
    prediction = fa.state_evolution(MODEL, algorithm, **options)
    table = fa.sweep(MODEL, algorithm, n, trials=trial_count, output=tmp_path / "a.csv", **options)
    row = table.iloc[0]
    assert (row.algorithm, row.status) == ("ProjectedPowerMethod(shift=0.5)", "iteration limit")
    assert row.theory_overlap == pytest.approx(prediction.overlap[-1], rel=1e-12)
    error = np.hypot(row.overlap_error, row.theory_overlap_error)
    assert row.overlap == pytest.approx(row.theory_overlap, abs=5 * error)
    overlap = fa.simulate(MODEL, algorithm, n, **options).overlap[-1]
    assert overlap == pytest.approx(row.theory_overlap, abs=5 * error * trial_count**0.5)


def test_prediction_rejects_spectral_start_without_outlier():
    with pytest.raises(ValueError, match=r"snr=0\.5 there is no outlier"):
        fa.state_evolution(fa.SpikedModel(0.5), ProjectedPowerMethod(), samples=2000)


@dataclass(frozen=True, repr=False)
class Scripted(Algorithm):
    script: object

    requires_history = False

    def generate_steps(self, workspace, provider, options):
        self.script(workspace)
        yield from ()


def read_released_iterate(workspace):
    workspace.initialize_from_eigenvector(1.0)
    workspace.denoise_iterates(np.ones(1))
    workspace.multiply_estimate(np.zeros(1))
    workspace.denoise_iterates(np.ones(2))


def multiply_twice(workspace):
    workspace.initialize_from_eigenvector(1.0)
    workspace.multiply_estimate(np.zeros(1))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (read_released_iterate, "has been released"),
        (multiply_twice, "got 1 estimates, 1 iterates"),
        (lambda workspace: workspace.initialize_from_start(), 'got init="spectral"'),
        (lambda workspace: workspace.denoise_iterates(np.ones(1)), "weights"),
    ],
)
def test_invalid_operation_order_raises(script, message):
    with pytest.raises(ValueError, match=message):
        fa.simulate(MODEL, Scripted(script), 100)
    with pytest.raises(ValueError, match=message):
        fa.state_evolution(MODEL, Scripted(script), samples=2000)


def test_cancel_event_stops_loop_before_next_step():
    event, matrix = threading.Event(), MODEL.sample(100, rng=0).matrix
    pending = start_run(matrix, ProjectedPowerMethod(), "spectral", 9, 0, None, cancel_event=event)
    next(pending.scores)
    event.set()
    with pytest.raises(CancelledError):
        pending.collect_result()
    assert len(pending.trace.scores) == 1
