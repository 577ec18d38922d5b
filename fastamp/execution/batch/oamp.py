"""OAMP on a batch. Its steps are recorded once for each spike, and a kernel replays them."""

from collections import defaultdict

import numpy as np

from fastamp.algorithms import OAMP, Status
from fastamp_kernels.oamp_trials import Program, run_oamp_trials
from fastamp_kernels.trial import DEFERRED, UNSTABLE

from .recording import Recording
from .run import BatchRun, build_empty_result


def run_oamp(run: BatchRun, algorithm: OAMP) -> None:
    """Fill `run.results`."""
    providers, options = run.batch.providers, run.options._replace(iterations=run.step_count)
    groups: dict[float | None, list[int]] = defaultdict(list)
    for trial, provider in enumerate(providers):
        is_measured = algorithm.assumed_snr is None
        groups[provider.get_outlier() if is_measured else provider.has_outlier()].append(trial)
    for trials in groups.values():
        recording = Recording(algorithm, providers[trials[0]], options)
        if not recording.denoisings:
            for trial in trials:
                run.results[trial] = build_empty_result(recording.status)
            continue
        if recording.overlap is not None:
            for trial in trials:
                run.orient_eigenvector(trial, recording.overlap)
        program = _build_program(recording, options.correlation is None)
        for trial, code in zip(
            trials, run.call_kernel(run_oamp_trials, trials, program), strict=True
        ):
            if code != DEFERRED:
                run.store_result(trial, Status.UNSTABLE if code == UNSTABLE else recording.status)


def _build_program(recording: Recording, is_spectral: bool) -> Program:
    count = len(recording.filters)
    degree = max((len(psi.coefficients) for _, psi, _ in recording.filters), default=0)
    filters, coefficients = np.empty((count, 4)), np.zeros((count, degree + 1))
    diagonal, off_diagonal = np.zeros(degree + 1), np.ones(degree + 2)
    for index, (weights, psi, mean_square) in enumerate(recording.filters):
        filters[index] = *weights, psi.outlier_weight, mean_square
        if len(psi.coefficients):  # all of these have one degree and one Jacobi matrix
            coefficients[index, 1:] = psi.coefficients
            diagonal[:degree], off_diagonal[:degree] = (array[:degree] for array in psi.jacobi)
    denoisings = np.array(recording.denoisings)
    return Program(is_spectral, denoisings, filters, coefficients, diagonal, off_diagonal)
