"""Separating spikes: the rotation of their eigenvectors that gives each vector one signal.

Spikes whose strengths differ by O(N^(−½)) have mixed eigenvectors. The rotation R maximizes the
posterior, a product of three factors that never read the signal:

- Each rotated vector is √C·X + √(1 − C)·N(0, 1), with X from the prior.
- A noisy observation of a signal, such as a start, is correlated with that signal's vector.
- An off-diagonal entry of RᵀΛR, for the eigenvalues Λ, is N(0, θ²C/N).
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastamp.execution.scheduled.model_check import compute_noise_fraction
from fastamp.execution.sign import MAX_LIKELIHOOD_ENTRIES
from fastamp.priors import Prior
from fastamp.priors.fitting import select_sign
from fastamp.utils.types import Floats

_MAX_SWEEPS, _GRID_SIZE = 20, 16384
# A pair's posterior has the period π/2, since a quarter turn only exchanges the two vectors.
_ANGLE_STEP = math.pi / 16
_ANGLES = _ANGLE_STEP * np.arange(-3, 5)
# A pair is not rotated if its mixing costs under this fraction of an overlap's error, N^(−½).
_NEGLIGIBLE_LOSS = 0.1


class Cluster(NamedTuple):
    """m eigenpairs, with `vectors` of squared norm N as rows, and the θ and C that each implies."""

    values: Floats
    vectors: Floats
    strengths: Floats
    overlaps: Floats


def find_rotation(
    cluster: Cluster, prior: Prior | None, observations: Sequence[Floats]
) -> tuple[Floats, Floats]:
    """Return Rᵀ, and the m × k log-likelihoods that a rotated vector belongs to each spike.

    Row j of each of `observations` is eXⱼ + √e·N(0, 1), for some e and up to its sign. Without a
    `prior`, only they and the eigenvalues count.
    """
    search = _JacobiSearch(cluster, prior, observations)
    if prior or observations:
        pairs = list(itertools.combinations(range(len(cluster.values)), 2))
        for _ in range(_MAX_SWEEPS):
            if not [pair for pair in pairs if search.rotate_pair(list(pair))]:
                break
    return search.rotation, search.compute_evidence(search.rotation, slice(None))


def assign_rows(scores: Floats) -> tuple[Floats, Floats]:
    """Return the row and column indices of the one-to-one assignment with the highest total."""
    from scipy.optimize import linear_sum_assignment  # its import is slow

    return linear_sum_assignment(scores, maximize=True)


class _JacobiSearch:
    """Coordinate ascent over rotations of two vectors. Row i of `rotation` gives vector i."""

    def __init__(
        self, cluster: Cluster, prior: Prior | None, observations: Sequence[Floats]
    ) -> None:
        self._cluster, (count, self._size) = cluster, cluster.vectors.shape
        self.rotation = np.eye(count)
        self._products = [cluster.vectors @ observation.T for observation in observations]
        self._entries = cluster.vectors[:, :: 1 + self._size // MAX_LIKELIHOOD_ENTRIES]
        bound = 1.001 * math.sqrt(np.square(self._entries).sum(axis=0).max())
        self._likelihoods = prior and [
            _tabulate_likelihood(prior, overlap, bound, self._size) for overlap in cluster.overlaps
        ]

    def compute_evidence(self, rows: Floats, indices: list[int] | slice) -> Floats:
        """Return the observations' log-likelihoods, for `rows` in place of vectors `indices`."""
        roots = np.sqrt(self._cluster.overlaps[indices])[:, None]
        terms = (roots * (rows @ products) for products in self._products)
        return sum((np.logaddexp(term, -term) for term in terms), np.zeros((len(rows), 1)))

    def rotate_pair(self, pair: list[int]) -> bool:
        """Maximize over one angle, and return whether it exceeded the O(N^(−½)) of its error."""
        from scipy.optimize import minimize_scalar  # its import is slow

        (values, _, strengths, overlaps), size = self._cluster, self._size
        variance = abs(np.prod(strengths[pair] * np.sqrt(overlaps[pair]))) / size
        if variance <= _NEGLIGIBLE_LOSS * size**-0.5 * np.ptp(values[pair]) ** 2:
            return False

        def turn_rows(angle: float) -> Floats:
            cosine, sine = math.cos(angle), math.sin(angle)
            return np.array([[cosine, sine], [-sine, cosine]]) @ self.rotation[pair]

        def compute_loss(angle: float) -> float:
            rows = turn_rows(angle)
            loss = (rows[0] * values @ rows[1]) ** 2 / (2 * variance)
            if self._products:
                evidence = self.compute_evidence(rows, pair)
                loss -= evidence[assign_rows(evidence)].sum()
            if self._likelihoods:
                for index, row in zip(pair, rows, strict=True):
                    loss -= self._likelihoods[index](row @ self._entries)
            return loss

        start = min(_ANGLES, key=compute_loss)
        bounds, tolerance = (start - _ANGLE_STEP, start + _ANGLE_STEP), size**-0.5
        angle = minimize_scalar(compute_loss, bounds=bounds, options={"xatol": tolerance / 4}).x
        self.rotation[pair] = turn_rows(angle)
        return bool(abs(angle) > 2 * tolerance)


def _tabulate_likelihood(
    prior: Prior, overlap: float, bound: float, size: int
) -> Callable[[Floats], float]:
    """Return the log-likelihood of ± a vector of this `overlap`, with entries inside ±`bound`."""
    noise_fraction = compute_noise_fraction(overlap, size)
    grid = bound * ((2 * np.arange(_GRID_SIZE) + 1) / _GRID_SIZE - 1)
    outputs = math.sqrt(overlap) / noise_fraction * grid
    table = prior.compute_log_likelihood(outputs[:, None], overlap / noise_fraction)
    table -= grid**2 / (2 * noise_fraction)

    def compute_log_likelihood(entries: Floats) -> float:
        indices = ((entries + bound) * (_GRID_SIZE / (2 * bound))).astype(np.intp)
        counts = np.bincount(indices, minlength=_GRID_SIZE).astype(float)
        return float(np.logaddexp(counts @ table, counts[::-1] @ table))

    return compute_log_likelihood


def observe_signal(prior: Prior, vector: Floats, overlap: float) -> Floats:
    """Return the observation of X that a denoised `vector` gives to any vector orthogonal to it."""
    noise_fraction = compute_noise_fraction(overlap, len(vector))
    gain, outputs = overlap / noise_fraction, math.sqrt(overlap) / noise_fraction * vector
    estimate = prior.denoise(select_sign(prior, outputs, gain) * outputs, gain)[0]
    return estimate / max(prior.mmse(gain), len(vector) ** -0.5)
