"""Splitting a rank-k problem into rank-one problems.

Independent signals of mean zero are orthogonal as N → ∞, so each spike is a rank-one model in the
matrix without the other spikes' outliers.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastamp.algorithms import Algorithm, MismatchedBayes
from fastamp.backends.block import BlockList
from fastamp.execution.scheduled.model_check import compute_noise_fraction
from fastamp.measurement.lanczos_provider import select_provider
from fastamp.measurement.provider import Eigenpair
from fastamp.models import Start
from fastamp.models.multi_spike import MultiSpikeMatrix
from fastamp.models.sampled_matrix import RotatedProvider
from fastamp.operators.base import Operator
from fastamp.priors import Prior
from fastamp.priors.base import compute_prior_mean
from fastamp.spectra import Spectrum
from fastamp.theory.principal import infer_strength_and_overlap
from fastamp.utils.types import Floats, Seed

from .isolated import Decomposition, IsolatedSpike
from .separation import Cluster, assign_rows, find_rotation, observe_signal

# Two signals' cosine is the prior's squared mean. This one is below their N^(−½) up to N = 10⁸.
_MAX_SQUARED_MEAN = 1e-4


class SpikeProblem(NamedTuple):
    """The arguments of one spike's run. `start` is `None` for a spectral start."""

    operator: Operator
    algorithm: Algorithm
    start: Start | None
    signal: Floats | None = None


def split_algorithm(algorithm: Algorithm, rank: int) -> list[Algorithm]:
    """Return the algorithm of each spike, which has its own entry of a sequence `assumed_snr`."""
    if isinstance(algorithm, MismatchedBayes):
        raise TypeError(
            "MismatchedBayes is the posterior mean of one spike, and has no rank-k form; "
            "use GaussianSpectral or CorrectAMP"
        )
    for prior in algorithm.priors:
        check_zero_mean(prior)
    instance: Any = algorithm
    if not isinstance(snrs := vars(algorithm).get("assumed_snr"), tuple):
        return [algorithm] * rank
    if len(snrs) != rank:
        raise ValueError(f"assumed_snr must be one number, or {rank} for {rank} spikes, not {snrs}")
    return [replace(instance, assumed_snr=snr) for snr in snrs]


def check_zero_mean(prior: Prior, error_type: type[Exception] = ValueError) -> None:
    """Require a prior whose independent signals are orthogonal as N → ∞."""
    mean = 0.0 if prior.symmetric else compute_prior_mean(prior)
    if mean**2 > _MAX_SQUARED_MEAN:
        raise error_type(
            f"several spikes need a prior of mean 0, but {prior} has mean {mean:.3g}, which makes "
            "their signals correlated; centre the prior's values"
        )


def split_problem(
    operator: Operator,
    algorithms: Sequence[Algorithm],
    start: Start | None,
    iterations: int,
    rng: Seed,
) -> tuple[list[SpikeProblem], Floats]:
    """Return each spike's problem, and as rows its top eigenvector, or zero if it has none."""
    decomposition = _decompose_operator(operator, iterations, rng)
    vectors = [vector for _, vector in decomposition.outliers]
    rotation = operator.rotation if isinstance(operator, MultiSpikeMatrix) else None
    backend, size = operator.backend, operator.size
    rotated = map(rotation.rotate_vector, vectors) if rotation else vectors
    rows = np.array([backend.transfer_to_host(vector)[0] for vector in rotated], float)
    values = np.array([value for value, _ in decomposition.outliers])
    assigner = _OutlierAssigner(algorithms, start, decomposition.noise, size)
    coefficients = assigner.assign_outliers(values, rows.reshape(-1, size))

    def build_outlier(weights: Floats) -> Eigenpair:
        vector = backend.allocate_block((1, size), operator.block_dtype)
        backend.combine_blocks(vector, BlockList(vectors), weights)
        return Eigenpair(float(weights**2 @ values), vector)

    problems = []
    for index, algorithm in enumerate(algorithms):
        spike = IsolatedSpike(decomposition, [build_outlier(row) for row in coefficients[index]])
        problems.append(
            SpikeProblem(
                RotatedProvider(spike, rotation) if rotation else spike,
                algorithm,
                start and Start(start.vector[:, index].copy(), start.correlation),
            )
        )
    return problems, assigner.top_vectors


def _decompose_operator(operator: Operator, iterations: int, rng: Seed) -> Decomposition:
    """A sampled matrix is decomposed in its noise's eigenbasis."""
    if isinstance(operator, MultiSpikeMatrix):
        secular = operator.secular
        return Decomposition(
            operator.inner, secular.noise, secular.outliers, True, secular.bulk_polynomials
        )
    provider = select_provider(operator, rng, True, iterations)
    outliers = provider.find_secondary_outliers()
    if provider.has_outlier():
        outliers.append(Eigenpair(provider.get_top_eigenvalue(), provider.get_top_eigenvector()))
    return Decomposition(operator, provider.get_noise(), outliers, provider.is_exact)


class _OutlierAssigner:
    """Gives each spike at most one vector above the bulk, and one in each gap."""

    def __init__(
        self, algorithms: Sequence[Algorithm], start: Start | None, noise: Spectrum, size: int
    ) -> None:
        first, rank = algorithms[0], len(algorithms)
        self._noise, self._size = noise, size
        self._prior = next((prior for prior in first.priors if not prior.is_linear), None)
        self._snrs = np.array([vars(item).get("assumed_snr") or 0.0 for item in algorithms])
        self._observations: list[Floats] = []
        if start:
            scale = start.correlation / compute_noise_fraction(start.correlation**2, size)
            self._observations.append(scale * normalize_rows(start.vector.T))
        self.top_vectors = np.zeros((rank, size))

    def assign_outliers(self, values: Floats, vectors: Floats) -> list[list[Floats]]:
        """Return each spike's vectors, as their weights on the rows of `vectors`."""
        noise, rank, size = self._noise, len(self._snrs), self._size
        coefficients: list[list[Floats]] = [[] for _ in range(rank)]
        # A spike that has no top outlier and no assumed snr is at most at the threshold.
        strengths = np.where(self._snrs, np.sqrt(self._snrs), 1 / noise.edge_stieltjes)
        overlaps, order = np.zeros(rank), np.argsort(-values)
        for low, high in [(noise.support[1], np.inf), *noise.gaps]:
            indices = order[(low < values[order]) & (values[order] < high)][:rank]
            if not len(indices):
                continue
            spikes = [infer_strength_and_overlap(noise, value) for value in values[indices]]
            cluster = Cluster(values[indices], vectors[indices], *np.transpose(spikes))
            is_top, observations = high == np.inf, self._observations
            if self._prior and not is_top:
                pairs = zip(self.top_vectors, overlaps, strict=True)
                denoised = np.array([observe_signal(self._prior, *pair) for pair in pairs])
                observations = [*observations, denoised]
            rotation, evidence = find_rotation(cluster, self._prior, observations)
            rotated_strengths = rotation**2 @ cluster.strengths
            if is_top:  # the stronger outliers go to the higher assumed snrs, or else come first
                levels = np.sqrt(self._snrs) - np.arange(rank) / size**2
                affinity = np.outer(rotated_strengths, levels)
            else:
                affinity = -(np.subtract.outer(rotated_strengths, strengths) ** 2) / 2
            scores = evidence + size * affinity / np.max(cluster.strengths**2)
            for row, spike in zip(*assign_rows(scores), strict=True):
                coefficients[spike].append(np.bincount(indices, rotation[row], len(values)))
                if is_top:
                    self.top_vectors[spike] = rotation[row] @ cluster.vectors
                    strengths[spike] = rotated_strengths[row]
                    overlaps[spike] = rotation[row] ** 2 @ cluster.overlaps
        return coefficients


def normalize_rows(rows: Floats) -> Floats:
    """Return `rows` in float64, each with mean square 1."""
    rows = rows / np.abs(rows).max(axis=1, keepdims=True).astype(float)
    return rows / np.sqrt(np.mean(rows**2, axis=1, keepdims=True))
