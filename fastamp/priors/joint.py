"""A prior on k signals jointly: Gaussian mixtures, fitted by EM and averaged.

Throughout, `points` has shape (k, n), and each column is signal + N(0, I).
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastamp.utils.blas import limit_blas_threads
from fastamp.utils.types import Floats

from .joint_fitting import (
    JointMixture,
    MixturePosterior,
    Sample,
    ScoredMixture,
    count_features,
    fit_mixture,
)
from .mixtures import GaussianMixture

_ICL_COUNT = 3
# The fraction of the best score's excess over one Gaussian's that an averaged mixture must have.
_MIN_SCORE_FRACTION = 0.75
# A covariance for each component needs k²/2 features of each point, so k is limited.
_MAX_FULL_DIMENSION = 32
# The posterior takes about this many numbers at a time. With fewer, calling NumPy dominates.
_CHUNK_ENTRY_COUNT, _MIN_CHUNK_SIZE = 2**17, 256
_CLUSTER_COUNTS = (2, 3, 4, 6, 8, 12, 16)
_MIN_POINTS_PER_CLUSTER = 5
# The weights, and the multiples of the signal's covariance, from which zero-mean mixtures start.
_SCALE_MIXTURE_STARTS = (
    ([1.0], [1.0]),
    ([0.8, 0.2], [0.3, 4.0]),
    ([0.7, 0.25, 0.05], [0.1, 2.0, 9.0]),
)


class Posterior(NamedTuple):
    """The signal's posterior means and variances, of shape (k, n), and its mean covariance."""

    mean: Floats
    variance: Floats
    covariance: Floats


@limit_blas_threads()
def select_mixtures(points: Floats, rng: np.random.Generator) -> list[JointMixture]:
    """Return the mixtures to average, or one Gaussian alone if that has the best BIC.

    They are those whose BIC is within two standard errors √(nk/2) of the best, and the best few by
    ICL, which subtracts the entropy. Where the noise is not Gaussian, BIC splits a group to fit its
    shape, and ICL does not.
    """
    search = _Search(Sample(points))
    search.fit_families(rng)
    gaussian, *fits = search.fits
    best_score = max(fit.score for fit in search.fits)
    if best_score <= gaussian.score:
        return [gaussian.mixture]
    fits = [fit for fit in fits if fit.score >= search.get_min_score()]
    min_score = best_score - 2 * math.sqrt(points.size / 2)
    by_bic = [fit for fit in fits if fit.score >= min_score]
    by_icl = sorted(fits, key=lambda fit: fit.entropy - fit.score)[:_ICL_COUNT]
    return list({id(fit): fit.mixture for fit in by_bic + by_icl}.values())


@limit_blas_threads()
def refit_mixtures(points: Floats, mixtures: Sequence[JointMixture]) -> list[JointMixture]:
    """Fit each of `mixtures` to `points`, from its present parameters."""
    sample = Sample(points)
    return [fit_mixture(sample, mixture).mixture for mixture in mixtures]


@limit_blas_threads()
def compute_posterior(points: Floats, mixtures: Sequence[JointMixture], basis: Floats) -> Posterior:
    """Return the posterior of `basis`·signal, averaged over `mixtures`.

    With the identity as `basis`, the covariance is the mean Jacobian of the posterior mean.
    """
    dimension, count = points.shape
    moments, covariance = np.zeros((2, dimension, count)), np.zeros((dimension, dimension))
    posteriors = [MixturePosterior(mixture, basis) for mixture in mixtures]
    width = max(len(item.weights) + dimension * (1 + len(item.covariances)) for item in mixtures)
    chunk_size = max(_CHUNK_ENTRY_COUNT // width, _MIN_CHUNK_SIZE)
    for start in range(0, count, chunk_size):
        chunk = np.s_[:, start : start + chunk_size]
        sample = Sample(points[chunk])
        for posterior in posteriors:
            totals = moments[0][chunk], moments[1][chunk], covariance
            for total, term in zip(totals, posterior.compute_moments(sample), strict=True):
                total += term
    moments /= len(mixtures)
    mean, variance = moments
    variance -= mean**2
    return Posterior(
        mean, np.maximum(variance, 0, out=variance), covariance / count / len(mixtures)
    )


def compute_marginal_prior(mixtures: Sequence[JointMixture], direction: Floats) -> GaussianMixture:
    """Return the distribution of `direction`·signal, averaged over `mixtures`."""
    means, variances = [], []
    for mixture in mixtures:
        excess = mixture.covariances @ direction @ direction - direction @ direction
        means.append(mixture.means @ direction)
        variances.append(np.resize(np.maximum(excess, 0), len(mixture.weights)))
    weights = np.concatenate([mixture.weights for mixture in mixtures])
    return GaussianMixture(np.concatenate(means), np.concatenate(variances), weights)


class _Search:
    """The `fits` to one sample so far, of which the first is one Gaussian."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.fits: list[ScoredMixture] = []

    def get_min_score(self) -> float:
        """Return the score that a mixture needs to be averaged."""
        if not self.fits:
            return -math.inf
        excess = max(fit.score for fit in self.fits) - self.fits[0].score
        return self.fits[0].score + _MIN_SCORE_FRACTION * excess

    def fit_families(self, rng: np.random.Generator) -> None:
        """Fit one Gaussian, zero-mean scale mixtures, and clusters with each kind of covariance."""
        (dimension, count), second_moment = self._sample.points.shape, self._sample.second_moment
        # More components than this cannot each have a covariance, with a point for every parameter.
        max_full_count = (
            count // count_features(dimension, True) * (dimension <= _MAX_FULL_DIMENSION)
        )
        identity = np.eye(dimension)
        for weights, scales in _SCALE_MIXTURE_STARTS:
            if len(weights) <= max(max_full_count, 1):
                covariances = np.multiply.outer(scales, second_moment - identity) + identity
                means = np.zeros((len(weights), dimension))
                self._add_fit(JointMixture(np.array(weights), means, covariances, True))
        best_score, failure_count = -math.inf, 0
        for start in reversed(list(_generate_clusterings(self._sample, rng))):
            score = self._fit_covariances(start, len(start.weights) <= max_full_count)
            failure_count = 0 if score > best_score else failure_count + 1
            best_score = max(best_score, score)
            # Larger counts cost the most, and rarely win once two in a row have lost.
            if failure_count >= 2 and len(start.weights) > dimension:
                return

    def _fit_covariances(self, start: JointMixture, includes_full: bool) -> float:
        """Fit point masses, a shared covariance and full ones in turn. Return the best score."""
        identity, first = np.eye(len(self._sample.points))[None], len(self.fits)
        point_masses = self._add_fit(start)
        shared = self._add_fit(point_masses._replace(covariances=identity))
        if np.array_equal(shared.covariances, identity):  # it repeats the point masses
            self.fits.pop()
        if includes_full:
            covariances = np.repeat(shared.covariances, len(start.weights), axis=0)
            self._add_fit(shared._replace(covariances=covariances))
        return max(fit.score for fit in self.fits[first:])

    def _add_fit(self, start: JointMixture) -> JointMixture:
        # A fit that starts another one must converge, even if it cannot be averaged itself.
        min_score = self.get_min_score() if len(start.covariances) > 1 else -math.inf
        self.fits.append(fit_mixture(self._sample, start, min_score=min_score))
        return self.fits[-1].mixture


def _generate_clusterings(sample: Sample, rng: np.random.Generator) -> Iterator[JointMixture]:
    """Yield point masses of decreasing number, merged by Ward's criterion.

    Starting from too many makes it unlikely that a cluster has none, which EM cannot repair.
    """
    dimension, count = sample.points.shape
    # A block model has k groups, or k + 1 if the mean was removed.
    cluster_counts = {*_CLUSTER_COUNTS, dimension, dimension + 1}
    seed_count = min(max(*cluster_counts, 2 * dimension), count // _MIN_POINTS_PER_CLUSTER)
    if seed_count < 2:
        return
    means = _sample_seeds(sample.points, seed_count, rng)
    start = JointMixture(
        np.full(seed_count, 1 / seed_count), means, np.empty((0, dimension, dimension))
    )
    weights, means, *_ = fit_mixture(sample, start, max_steps=5).mixture
    while len(weights) > 1:
        if len(weights) in cluster_counts:
            yield start._replace(weights=weights, means=means)
        weights, means = _merge_nearest_pair(weights, means)


def _sample_seeds(points: Floats, seed_count: int, rng: np.random.Generator) -> Floats:
    """Select `seed_count` of the points by greedy k-means++, and return them as rows."""
    count, squared_norms = points.shape[1], np.sum(points**2, axis=0)
    trials, distances, seeds = rng.integers(count, size=1), np.full(count, np.inf), []
    for _ in range(seed_count):
        candidates = squared_norms[trials, None] - 2 * points[:, trials].T @ points + squared_norms
        np.minimum(candidates, distances, out=candidates)
        best = candidates.sum(axis=1).argmin()
        seeds.append(trials[best])
        distances = np.maximum(candidates[best], 0)
        cumulative = np.cumsum(distances)
        levels = cumulative[-1] * rng.random(2 + int(math.log(seed_count)))
        trials = np.searchsorted(cumulative, levels)
    return points[:, seeds].T


def _merge_nearest_pair(weights: Floats, means: Floats) -> tuple[Floats, Floats]:
    """Merge the two clusters whose union adds the least variance."""
    costs = np.sum((means[:, None] - means) ** 2, axis=2) / np.add.outer(1 / weights, 1 / weights)
    np.fill_diagonal(costs, np.inf)
    first, second = divmod(int(costs.argmin()), len(weights))
    weights, means = weights.copy(), means.copy()
    weights[first] += weights[second]
    means[first] += weights[second] / weights[first] * (means[second] - means[first])
    is_kept = np.arange(len(weights)) != second
    return weights[is_kept], means[is_kept]
