"""Scoring the mismatched Bayes estimate Σaᵢuᵢuᵢᵀ against the signal."""

import math
from typing import NamedTuple

import numpy as np

from fastamp.algorithms.contour import Atoms, Contour, decompose_posterior
from fastamp.backends.block import Block
from fastamp.models.eigenbasis import EigenbasisMatrix
from fastamp.operators.base import Operator
from fastamp.utils.types import Floats
from fastamp_kernels.diagonal import compute_bin_moments

_BIN_RATIO = 1.02


class SecularMatrices(NamedTuple):
    """Matrices D + θξξᵀ/N with one θ and D. Each has a row of `factors`, and its ν − max d."""

    strength: float
    diagonal: Floats
    factors: Floats
    gaps: Floats


def score_posterior(
    operator: Operator, signal: Floats | None, assumed_snr: float
) -> tuple[Block, float, float]:
    """Return the leading term √a₁·u₁, the magnetization M and the replica overlap Q."""
    n, backend = operator.size, operator.backend
    if isinstance(operator, EigenbasisMatrix):
        if not (signal is None or signal is operator.signal):
            raise ValueError("the Bayes estimator of a sample can score only its own signal")
        vectors = operator.noise_eigenvalues, operator.signal[None], np.array([operator.gap])
        magnetization, replica_overlap, weight = (
            integrate_scores(SecularMatrices(operator.strength, *vectors), np.array([assumed_snr]))
            .ravel()
            .tolist()
            if assumed_snr
            else (1 / n, 1 / n, 1.0)
        )
        estimate = backend.scale_block(operator.get_top_eigenvector(), math.sqrt(weight / n))
        return estimate, magnetization, replica_overlap
    weights, eigenvectors = decompose_posterior(operator, assumed_snr)
    components = np.zeros(n) if signal is None else signal @ eigenvectors
    vector = eigenvectors[:, -1] * math.sqrt(weights[-1])
    estimate = backend.transfer_from_host(vector, operator.block_dtype)
    return estimate, float(weights @ components**2) / n**2, float(weights @ weights) / n**2


def integrate_scores(matrices: SecularMatrices, assumed_snrs: Floats) -> Floats:
    """Return the rows M, Q and a₁ for sampled matrices and their own signals, with no eigenvectors.

    With g(z) = mean ξ²/(z − d), det(z − Y) = det(z − D)·(1 − θg). Then M = ⟨g/(1 − θg)⟩/(Nβ),
    and Q is the double mean of T's divided difference, over −β²N².
    """
    n, beta, strength = len(matrices.diagonal), np.sqrt(assumed_snrs), matrices.strength
    noise, signal = _bin_eigenvalues(matrices, 1 / (n * beta))
    # With these masses the root of 1 − θg is z = 0 exactly. There is none if θ is 0.
    secular = None
    if matrices.gaps.all():
        secular = signal._replace(masses=strength * signal.masses / signal.distances)

    def evaluate_terms(z: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return T, T′, g and 1 − θg."""
        (trace, slope), (g, first, second) = noise.evaluate_traces(z), signal.sum_powers(z)
        value = z * secular.sum_powers(z)[0] if secular else np.ones_like(z)
        first, second = strength * first / value, -2 * strength * second / value
        return trace + first, slope + second - first**2, g, value

    contour = Contour(n, beta, lambda z: evaluate_terms(z)[:2])
    trace, slope, g, value = evaluate_terms(z := contour.nodes)
    contour.set_weights(noise.evaluate_log_determinant(z) + np.log(value), trace)
    magnetization = contour.compute_mean(g / value) / (n * beta)
    replica_overlap = -contour.compute_difference_mean(trace, slope) / (n * beta) ** 2
    return np.array([magnetization, replica_overlap, contour.compute_mean(1 / z) / beta])


def _bin_eigenvalues(matrices: SecularMatrices, offsets: Floats) -> tuple[Atoms, Atoms]:
    """Return D's distances below each top eigenvalue in a few hundred bins, of masses 1 and ξ²/N.

    A bin is narrow relative to its distance from a point `offsets` above that eigenvalue, and two
    atoms preserve its mass, mean and variance.
    """
    _, d, factors, gaps = matrices
    top, min_distances = float(d[-1]), (gaps + offsets)[:, None]
    bin_count = math.log1p((top - float(d[0])) / min_distances.min()) / math.log(_BIN_RATIO)
    limits = min_distances * (_BIN_RATIO ** np.arange(1, 2 + bin_count) - 1)
    all_edges = [
        np.unique(np.append(row, (0, len(d))))
        for row in np.searchsorted(d, (top - limits).astype(d.dtype))
    ]
    shape = len(gaps), max(map(len, all_edges)) - 1
    moments, origins = np.zeros((2, 3, *shape)), np.zeros(shape)
    for index, edges in enumerate(all_edges):
        moments[:, :, index, : len(edges) - 1] = compute_bin_moments(d, factors[index], edges)
        origins[index, : len(edges) - 1] = top - d[edges[1:] - 1].astype(float)
    moments[1] /= len(d)
    mass, first, second = moments.swapaxes(0, 1)
    mean = first / np.maximum(mass, 1e-300)
    deviation = np.sqrt(np.maximum(second / np.maximum(mass, 1e-300) - mean**2, 0))
    distances = np.concatenate([origins - mean - deviation, origins - mean + deviation], axis=2)
    distances = np.maximum(distances, 0) + gaps[:, None]
    noise, signal = map(Atoms, distances, np.tile(mass / 2, 2), strict=True)
    return noise, signal
