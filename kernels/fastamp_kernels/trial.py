"""What the loops of small trials share: a sampled matrix, a denoiser and the scores."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from .denoisers import IDENTITY, build_mixture_table, denoise_in_place
from .formulas import compute_mse, compute_overlap
from .gaussians import fill_normal
from .haar import rotate_in_place
from .jit import Array, jit_internal, jit_kernel
from .pointers import get_pointer
from .product import symv
from .rows import multiply_vectors, scale_vector

#: Why a loop ended. A `DEFERRED` trial met a rare case, and must be run again by the general loop.
DEFERRED, ITERATION_LIMIT, CONVERGED, COLLAPSED, UNSTABLE, FELL = range(6)
#: The rows of `Samples.bases` that the signal and the start take, and one to work in.
SHARED_ROW_COUNT = 3


class Mixture(NamedTuple):
    """A prior's components, and the kind of its denoiser. `IDENTITY` is the standard normal's."""

    kind: int
    means: Array
    variances: Array
    weights: Array


class Samples(NamedTuple):
    """Matrices O·(D + θξξᵀ/N)·Oᵀ with one D and θ; the later arrays have an entry for each.

    `factors` are the ξ, and `eigenvectors` the top ones in the eigenbasis. `signals` and `starts`
    are in the basis of the run, which is the eigenbasis unless `is_rotated`. `bases`, `counts` and
    `keys` describe each O as `rotate_in_place` does.
    """

    length: int
    strength: float
    is_rotated: bool
    diagonal: Array
    factors: Array
    eigenvectors: Array
    signals: Array
    starts: Array
    bases: Array
    counts: Array
    keys: Array


class Matrix(NamedTuple):
    """One of `Samples`, with its own copy of the rotation. `count` has one entry."""

    length: int
    spike_weight: float
    is_rotated: bool
    diagonal: Array
    factor: Array
    bases: Array
    count: Array
    keys: Array


@jit_kernel
def fill_normal_rows(rows: Array, length: int, keys: Array) -> None:
    """Fill each row from the Gaussian stream of its key."""
    for i in range(len(rows)):
        fill_normal(np.intp(0), np.intp(1), rows[i, :length], keys[i])


@jit_kernel
def rotate_vectors(
    bases: Array, counts: Array, keys: Array, length: int, vectors: Array, transpose: int
) -> Array:
    """Multiply each of `vectors` by its own O, or by its own Oᵀ if `transpose` is 1."""
    out = np.zeros(vectors.shape)
    for i in range(len(vectors)):
        scale_vector(out[i], 1.0, vectors[i])
        counts[i] = rotate_in_place(bases[i], counts[i], keys[i], length, out[i], transpose)
    return out


@jit_internal
def load_matrix(samples: Samples, trial: int, bases: Array) -> Matrix:
    """Return the matrix of one trial, whose rotation grows in `bases`."""
    count = np.zeros(1)
    count[0] = samples.counts[trial]
    for side in range(2):
        for row in range(samples.counts[trial]):
            scale_vector(bases[side, row], 1.0, samples.bases[trial, side, row])
    return Matrix(
        samples.length,
        samples.strength / samples.length,
        samples.is_rotated,
        samples.diagonal,
        samples.factors[trial],
        bases,
        count,
        samples.keys[trial],
    )


@jit_internal
def rotate_vector(matrix: Matrix, out: Array, x: Array, transpose: int) -> None:
    """Map `x` from the eigenbasis to the basis of the run, or back if `transpose` is 1."""
    scale_vector(out, 1.0, x)
    if matrix.is_rotated:
        count = int(matrix.count[0])
        matrix.count[0] = rotate_in_place(
            matrix.bases, count, matrix.keys, matrix.length, out, transpose
        )


@jit_internal
def load_eigenvector(matrix: Matrix, out: Array, eigenvector: Array, sign: float) -> None:
    """Rotate `eigenvector`, and only then give it its `sign`: a lazy O depends on its queries."""
    scale_vector(out, abs(sign), eigenvector)
    rotate_vector(matrix, out, out, np.intp(0))
    scale_vector(out, sign, out)


@jit_internal
def multiply_in_eigenbasis(matrix: Matrix, x: Array) -> None:
    """Multiply `x` by D + θξξᵀ/N, in place."""
    diagonal, factor = matrix.diagonal, matrix.factor
    weight = matrix.spike_weight * multiply_vectors(factor, x)
    for i in range(len(x)):
        x[i] = diagonal[i] * x[i] + weight * factor[i]


@jit_internal
def multiply_sample(matrix: Matrix, out: Array, x: Array) -> None:
    """Set out = Yx."""
    rotate_vector(matrix, out, x, np.intp(1))
    multiply_in_eigenbasis(matrix, out)
    rotate_vector(matrix, out, out, np.intp(0))


def multiply_matrix(matrix: Any, out: Array, x: Array) -> None:
    """Set out = Yx, for a `Matrix` or a symmetric array. Only jitted code can call it."""
    raise NotImplementedError


@overload(multiply_matrix)
def _overload_multiply_matrix(matrix: Any, out: Any, x: Any) -> Callable[..., Any]:
    def multiply_dense(matrix: Any, out: Any, x: Any) -> None:
        symv(matrix, x[: len(matrix)], out[: len(matrix)])

    def multiply_sampled(matrix: Any, out: Any, x: Any) -> None:
        multiply_sample(matrix, out, x)

    return multiply_dense if isinstance(matrix, types.Array) else multiply_sampled


@jit_internal
def denoise_scaled(
    prior: Mixture, gain: float, out: Array, scale: float, x: Array, n: int
) -> float:
    """Set out = η(`scale`·x; g) in the first `n` entries, and return the mean of η′."""
    if prior.kind == IDENTITY:
        scale_vector(out, scale / (1 + gain), x)
        return 1 / (1 + gain)
    scale_vector(out, scale, x)
    table = build_mixture_table(gain, prior.means, prior.variances, prior.weights)
    slopes, slope_sum = np.zeros(n), 0.0
    denoise_in_place(prior.kind, table, get_pointer(out), get_pointer(slopes), n)
    for i in range(n):
        slope_sum += slopes[i]
    return slope_sum / n


@jit_internal
def score_estimate(score: Array, estimate: Array, signal: Array, n: int) -> float:
    """Write the overlap and the mse to `score`, and return the estimate's mean square."""
    product = multiply_vectors(estimate, signal) / n
    square = multiply_vectors(estimate, estimate) / n
    signal_square = multiply_vectors(signal, signal) / n
    score[0] = compute_overlap(product, square, signal_square)
    score[1] = compute_mse(product, square, signal_square)
    return square if math.isfinite(square) else math.inf
