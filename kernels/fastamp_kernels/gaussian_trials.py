"""The loop of undamped Gaussian AMP, for small matrices."""

import math

import numpy as np

from .formulas import (
    MAX_MEAN_SQUARE,
    MIN_MEAN_SQUARE,
    has_estimate_converged,
    infer_wigner_mean,
)
from .jit import Array, jit_kernel
from .rows import combine_pair, multiply_vectors, scale_vector
from .trial import (
    COLLAPSED,
    CONVERGED,
    DEFERRED,
    ITERATION_LIMIT,
    Mixture,
    Samples,
    denoise_scaled,
    load_eigenvector,
    load_matrix,
    multiply_matrix,
    score_estimate,
)


@jit_kernel
def run_gaussian_amp(
    matrix: Array,
    n: int,
    signal: Array,
    prior: Mixture,
    assumed_snr: float,
    correlation: float,
    tol: float,
    estimates: Array,
    scores: Array,
    parameters: Array,
) -> tuple[int, int]:
    """Run from `estimates[0]`, and return the number of steps and why they ended.

    Step t writes its estimate to row t modulo len(`estimates`), which is at least 2; its overlap
    and mse to row t − 1 of `scores`; and its μ and the next β to that row of `parameters`.
    """
    iterate, slope = np.zeros(len(signal)), 0.0
    previous = estimate = estimates[0]
    variance = multiply_vectors(estimate, estimate) / n
    signal_product = correlation * math.sqrt(variance)
    for t in range(len(scores)):
        multiply_matrix(matrix, iterate, estimate)
        combine_pair(iterate, 1.0, iterate, -slope, previous)
        mean_square = multiply_vectors(iterate, iterate) / n
        mean = infer_wigner_mean(mean_square, variance, signal_product, assumed_snr)
        weight = mean / variance
        previous, estimate = estimate, estimates[(t + 1) % len(estimates)]
        slope = weight * denoise_scaled(prior, mean * weight, estimate, weight, iterate, n)
        parameters[t, 0], parameters[t, 1] = mean, slope
        latest = score_estimate(scores[t], estimate, signal, n)
        if not (latest < MAX_MEAN_SQUARE and math.isfinite(mean_square + slope)):
            return t, DEFERRED
        product = multiply_vectors(estimate, previous) / n
        if tol > 0 and t > 0 and has_estimate_converged(variance, product, latest, tol):
            return t + 1, CONVERGED
        if latest < MIN_MEAN_SQUARE:
            return t + 1, COLLAPSED
        variance = signal_product = latest
    return len(scores), ITERATION_LIMIT


@jit_kernel
def run_gaussian_trials(
    samples: Samples,
    trials: Array,
    bases: Array,
    signs: Array,
    prior: Mixture,
    tol: float,
    scores: Array,
    endings: Array,
    assumed_snr: float,
    correlation: float,
) -> None:
    """Run each of `trials` from its eigenvector times its sign, or from its start if that is 0."""
    estimates, parameters = np.zeros((2, len(samples.diagonal))), np.zeros((scores.shape[1], 2))
    for trial in trials:
        matrix = load_matrix(samples, trial, bases)
        if signs[trial]:
            load_eigenvector(matrix, estimates[0], samples.eigenvectors[trial], signs[trial])
        else:
            scale_vector(estimates[0], 1.0, samples.starts[trial])
        endings[trial, 0], endings[trial, 1] = run_gaussian_amp(
            matrix,
            samples.length,
            samples.signals[trial],
            prior,
            assumed_snr,
            correlation,
            tol,
            estimates,
            scores[trial],
            parameters,
        )
