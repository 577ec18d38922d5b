"""The loop of undamped OAMP, whose gains and filters are known in advance, for small samples."""

from typing import NamedTuple

import numpy as np

from .formulas import MAX_MEAN_SQUARE, MAX_MEAN_SQUARE_RATIO, MIN_MEAN_SQUARE, rescale_filtered
from .jit import Array, jit_internal, jit_kernel
from .rows import combine_pair, multiply_vectors, scale_vector
from .trial import (
    DEFERRED,
    ITERATION_LIMIT,
    UNSTABLE,
    Matrix,
    Mixture,
    Samples,
    denoise_scaled,
    load_eigenvector,
    load_matrix,
    multiply_in_eigenbasis,
    rotate_vector,
    score_estimate,
)


class Program(NamedTuple):
    """A row of `denoisings` is the iterate's weight and the gain. Filters come between them.

    A row of `filters` is the weight of the estimate, that of the iterate per unit of mean slope,
    the eigenvector's weight, and the new iterate's mean square. That row of `coefficients` is for
    the polynomials of degree 0, 1, … of the Jacobi matrix (`diagonal`, `off_diagonal`).
    """

    is_spectral: bool
    denoisings: Array
    filters: Array
    coefficients: Array
    diagonal: Array
    off_diagonal: Array


@jit_internal
def _apply_polynomial(
    matrix: Matrix, program: Program, step: int, eigenvector: Array, x: Array, work: Array
) -> None:
    """Filter `x` in the eigenbasis, and project out `eigenvector` at each degree."""
    coefficients, off_diagonal = program.coefficients[step], program.off_diagonal
    current, previous, product = work[0], work[1], work[2]
    scale_vector(current, 0.0, x)
    scale_vector(previous, 0.0, x)
    for k in range(len(coefficients) - 1, -1, -1):
        scale_vector(product, 1 / off_diagonal[k], current)
        multiply_in_eigenbasis(matrix, product)
        combine_pair(product, 1.0, product, -program.diagonal[k] / off_diagonal[k], current)
        combine_pair(previous, -off_diagonal[k] / off_diagonal[k + 1], previous, coefficients[k], x)
        combine_pair(product, 1.0, product, 1.0, previous)
        component = multiply_vectors(product, eigenvector) / matrix.length
        combine_pair(previous, 1.0, product, -component, eigenvector)
        current, previous = previous, current
    scale_vector(x, 1.0, current)


@jit_kernel
def run_oamp_trials(
    samples: Samples,
    trials: Array,
    bases: Array,
    signs: Array,
    prior: Mixture,
    tol: float,
    scores: Array,
    endings: Array,
    program: Program,
) -> None:
    """Run all steps of `program` on each of `trials`, with its eigenvector times its sign."""
    n, vectors = samples.length, np.zeros((7, len(samples.diagonal)))
    iterate, estimate, eigenvector, projected = vectors[3], vectors[4], vectors[5], vectors[6]
    for trial in trials:
        matrix, slope = load_matrix(samples, trial, bases), 0.0
        load_eigenvector(matrix, eigenvector, samples.eigenvectors[trial], signs[trial])
        scale_vector(projected, signs[trial], samples.eigenvectors[trial])
        scale_vector(iterate, 1.0, eigenvector if program.is_spectral else samples.starts[trial])
        endings[trial, 0], endings[trial, 1] = len(program.denoisings), ITERATION_LIMIT
        for t in range(len(program.denoisings)):
            if t > 0:
                row = program.filters[t - 1]
                combine_pair(iterate, row[0], estimate, row[1] * slope, iterate)
                rotate_vector(matrix, iterate, iterate, np.intp(1))
                _apply_polynomial(matrix, program, t - 1, projected, iterate, vectors)
                rotate_vector(matrix, iterate, iterate, np.intp(0))
                measured = multiply_vectors(iterate, iterate) / n
                scale, ratio = rescale_filtered(measured, row[2], row[3], 0.0)
                if not 1 / MAX_MEAN_SQUARE_RATIO < ratio < MAX_MEAN_SQUARE_RATIO:
                    endings[trial, 0], endings[trial, 1] = t, UNSTABLE
                    break
                combine_pair(iterate, scale, iterate, scale * row[2], eigenvector)
            weight, gain = program.denoisings[t, 0], program.denoisings[t, 1]
            slope = denoise_scaled(prior, gain, estimate, weight, iterate, n)
            mean_square = score_estimate(scores[trial, t], estimate, samples.signals[trial], n)
            if not MIN_MEAN_SQUARE <= mean_square < MAX_MEAN_SQUARE:
                endings[trial, 1] = DEFERRED
                break
