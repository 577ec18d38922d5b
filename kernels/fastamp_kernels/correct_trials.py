"""The loop of correct AMP on its schedule, for small samples with at most one outlier."""

import math
from typing import NamedTuple

import numpy as np

from .expectations import mixture_mmse
from .formulas import (
    MAX_MEAN_SQUARE,
    MIN_MEAN_SQUARE,
    classify_step,
    compute_channel_scale,
    has_converged,
)
from .jit import Array, jit_internal, jit_kernel
from .onsager import append_quadrature_row, build_resolvents, compute_responses
from .rows import add_rows, combine_pair, multiply_vectors, scale_vector
from .schedule import VARIANCE_ROUNDING, derive_next_rows, extend_combination
from .trial import (
    CONVERGED,
    DEFERRED,
    FELL,
    ITERATION_LIMIT,
    Matrix,
    Mixture,
    Samples,
    denoise_scaled,
    load_eigenvector,
    load_matrix,
    multiply_sample,
    score_estimate,
)

_ROUNDING = float(np.finfo(np.float64).eps)


class Plans(NamedTuple):
    """The schedules' inputs. From `strengths` on, each array has an entry for each trial.

    `correlation` is 0 for a spectral start. `signal_products` are the eigenvectors' ±√C, or 0 for
    one that is not pinned. `nodes`, `weights` and `b_00` are those of `append_quadrature_row`.
    """

    correlation: float
    is_linear: bool
    fourth_moment: float
    hermite_nodes: Array
    hermite_weights: Array
    strengths: Array
    signal_products: Array
    observes_first_iterate: Array
    nodes: Array
    weights: Array
    b_00: Array


class Evidence(NamedTuple):
    """For the tests of each trial's model: its eigenvector or x₁, and its last Σcᵢxᵢ and gain."""

    observations: Array
    combinations: Array
    gains: Array


@jit_internal
def _run_trial(
    matrix: Matrix,
    signal: Array,
    prior: Mixture,
    plans: Plans,
    trial: int,
    tol: float,
    vectors: Array,
    polynomials: Array,
    scores: Array,
    evidence: Evidence,
) -> tuple[int, int]:
    """`vectors[0]` are fed back, `vectors[1]` are iterates, and `vectors[2, 0]` is pinned."""
    n, capacity = matrix.length, polynomials.shape[1]
    feedback, iterates = vectors[0], vectors[1]
    eigenvector, estimate, combined = vectors[2, 0], vectors[2, 1], evidence.combinations[trial]
    strength, pin = plans.strengths[trial], plans.signal_products[trial]
    nodes, node_weights = plans.nodes[trial], plans.weights[trial]
    is_spectral = plans.correlation == 0
    outliers = np.zeros(1)
    outliers[0] = math.inf
    resolvents = build_resolvents(nodes, node_weights, strength, outliers)

    matrices, state = np.zeros((5, capacity, capacity)), np.zeros((6, capacity + 1))
    signal_products, means, precisions, weights = state[0], state[1], state[2], state[3]
    mean_squares, onsager = state[4], state[5]
    gram, jacobian = np.zeros(1), np.zeros(1)
    if is_spectral:
        signal_products[0], gram[0], jacobian[0] = pin / strength, strength**-2.0, 1 / strength
    else:
        gram[0] = multiply_vectors(feedback[0], feedback[0]) / n
        signal_products[0] = plans.correlation * math.sqrt(gram[0])
    min_mean_square = pin * pin if plans.is_linear and not is_spectral else 0.0
    gain, mmse, is_frozen = 0.0, 1.0, False
    best_step, best_mean_square, best_mmse = 0, 0.0, 1.0

    for t in range(min(len(scores), capacity)):
        append_quadrature_row(
            nodes,
            node_weights,
            plans.b_00[trial],
            jacobian,
            gram,
            np.bool_(0),
            matrices,
            polynomials[0],
            polynomials[1],
        )
        means[t] = strength * signal_products[t]
        if not is_frozen:
            increase = extend_combination(
                matrices[4], precisions, matrices[3, t, : t + 1], means, weights, VARIANCE_ROUNDING
            )[2]
            is_frozen, gain = increase < 0, gain + max(increase, 0.0)
        if tol > 0 and t > 0 and is_frozen and plans.is_linear:
            return t, CONVERGED
        if not gain < MAX_MEAN_SQUARE:
            return t, DEFERRED
        previous_mmse, mmse = (
            mmse,
            mixture_mmse(
                gain,
                prior.means,
                prior.variances,
                prior.weights,
                plans.hermite_nodes,
                plans.hermite_weights,
            ),
        )
        is_frozen |= mmse < 1 / n and not plans.is_linear

        if t > 0 or not is_spectral:
            iterate = iterates[t]
            multiply_sample(matrix, iterate, feedback[t])
            for i in range(t + 1):
                onsager[i] = -matrices[2, t, i]
            add_rows(iterate, onsager[: t + 1], feedback)
            if pin:
                response = compute_responses(resolvents, means[: t + 1], polynomials[1])[0]
                correction = pin * response - multiply_vectors(iterate, eigenvector) / n
                combine_pair(iterate, 1.0, iterate, correction, eigenvector)
        scale_vector(combined, 0.0, signal)
        add_rows(combined, weights[: t + 1], iterates)
        scale = compute_channel_scale(gain, multiply_vectors(combined, combined) / n)
        slope = denoise_scaled(prior, gain, estimate, scale, combined, n)
        combine_pair(feedback[t + 1], mmse - scale * slope, combined, 1.0, estimate)
        evidence.gains[trial], mean_squares[t] = gain, 1 - mmse
        mean_square = score_estimate(scores[t], estimate, signal, n)
        if not MIN_MEAN_SQUARE <= mean_square < MAX_MEAN_SQUARE:
            return t, DEFERRED

        has_risen = False
        if not plans.is_linear:
            has_fallen, has_risen, is_best, _ = classify_step(
                mean_square,
                mmse,
                previous_mmse,
                best_mean_square,
                best_mmse,
                plans.fourth_moment,
                n,
                _ROUNDING,
            )
            if has_fallen:
                scores[t, 0], scores[t, 1] = scores[best_step, 0], scores[best_step, 1]
                return t + 1, FELL
            if is_best:
                best_step, best_mean_square, best_mmse = t, mean_square, mmse
        if not has_risen and has_converged(mean_squares[: t + 1], tol, min_mean_square):
            return t + 1, CONVERGED
        gram, jacobian = derive_next_rows(signal_products, weights[: t + 1], mmse, is_spectral)
        signal_products[t + 1] = gram[t + 1]
    return len(scores), ITERATION_LIMIT if len(scores) <= capacity else DEFERRED


@jit_kernel
def run_correct_trials(
    samples: Samples,
    trials: Array,
    bases: Array,
    signs: Array,
    prior: Mixture,
    tol: float,
    scores: Array,
    endings: Array,
    plans: Plans,
    evidence: Evidence,
    vectors: Array,
    polynomials: Array,
) -> None:
    """Run each of `trials`, with its eigenvector times its sign.

    `vectors` has three sets of rows, and `polynomials` the two arrays of `append_quadrature_row`.
    """
    first, eigenvector = vectors[0, 0], vectors[2, 0]
    for trial in trials:
        matrix, observation = load_matrix(samples, trial, bases), evidence.observations[trial]
        scale_vector(first, 1.0, samples.starts[trial])
        # A lazy rotation depends on the order of its queries, which is that of `Planner`.
        if plans.observes_first_iterate[trial]:
            multiply_sample(matrix, observation, first)
        if plans.signal_products[trial]:
            load_eigenvector(matrix, eigenvector, samples.eigenvectors[trial], signs[trial])
            if not plans.observes_first_iterate[trial]:
                scale_vector(observation, 1.0, eigenvector)
        if plans.correlation == 0:
            scale_vector(vectors[1, 0], 1.0, eigenvector)
            scale_vector(first, 1 / plans.strengths[trial], eigenvector)
        endings[trial, 0], endings[trial, 1] = _run_trial(
            matrix,
            samples.signals[trial],
            prior,
            plans,
            trial,
            tol,
            vectors,
            polynomials,
            scores[trial],
            evidence,
        )
