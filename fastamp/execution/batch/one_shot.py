"""The estimators that make one estimate from the spectrum, on a batch."""

import numpy as np

from fastamp.algorithms import Algorithm, Status
from fastamp.execution.posterior import SecularMatrices, integrate_scores
from fastamp.execution.trace import Score

from .recording import Recording
from .run import BatchRun, TrialResult, build_empty_result


def run_one_shot(run: BatchRun, algorithm: Algorithm) -> None:
    """Fill `run.results`."""
    batch, samples, n = run.batch, run.batch.samples, run.batch.n
    products = batch.compute_mean_products(samples.eigenvectors, samples.factors).tolist()
    options, posterior_snrs = run.options._replace(correlation=None), {}

    def store_score(trial: int, score: Score, status: Status) -> None:
        run.results[trial] = TrialResult(
            np.array([score.overlap]), np.array([score.mse]), status, 1
        )

    for trial, provider in enumerate(batch.providers):
        recording = Recording(algorithm, provider, options)
        if recording.denoisings:
            ((weight, _),) = recording.denoisings
            store_score(trial, Score(weight * products[trial], weight**2), recording.status)
        elif recording.posterior_snr is None:
            run.results[trial] = build_empty_result(recording.status)
        elif recording.posterior_snr > 0:
            posterior_snrs[trial] = recording.posterior_snr
    if trials := list(posterior_snrs):
        vectors = samples.diagonal[:n], samples.factors[trials, :n], batch.gaps[trials]
        snrs = np.array(list(posterior_snrs.values()))
        moments = integrate_scores(SecularMatrices(samples.strength, *vectors), snrs)[:2]
        for trial, row in zip(trials, np.sqrt(np.maximum(moments, 0)).T.tolist(), strict=True):
            store_score(trial, Score(*row), Status.CONVERGED)
