"""Gaussian AMP on a batch."""

import math

from fastamp.algorithms import Algorithm, GaussianAMP, Status
from fastamp.algorithms.spike import MIN_SIGN_OVERLAP, predict_wigner_overlap
from fastamp_kernels.gaussian_trials import run_gaussian_trials

from .run import STATUSES, BatchRun, build_empty_result, convert_to_mixture


def has_gaussian_kernel(algorithm: Algorithm) -> bool:
    """Check for undamped Gaussian AMP with a built-in prior. A subclass may have its own steps."""
    return (
        type(algorithm) is GaussianAMP
        and not (algorithm.damping or algorithm.denoiser)
        and convert_to_mixture(algorithm.prior) is not None
    )


def run_gaussian_amp(run: BatchRun, algorithm: GaussianAMP) -> None:
    """Fill `run.results`."""
    correlation, trials = run.options.correlation, []
    for trial, provider in enumerate(run.batch.providers):
        if run.options.correlation is None:
            if (outlier := provider.get_outlier()) is None:
                run.results[trial] = build_empty_result(Status.NO_OUTLIER)
                continue
            overlap = predict_wigner_overlap(outlier, algorithm.assumed_snr)
            run.orient_eigenvector(trial, max(overlap, MIN_SIGN_OVERLAP))
            correlation = math.sqrt(overlap)  # read only with an assumed snr, which determines it
        trials.append(trial)
    codes = run.call_kernel(run_gaussian_trials, trials, algorithm.snr_or_nan, correlation or 0.0)
    for trial, code in zip(trials, codes.tolist(), strict=True):
        if code in STATUSES:
            run.store_result(trial, STATUSES[code])
