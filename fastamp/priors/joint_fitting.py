"""One Gaussian mixture on k signals: its fit by EM, and its posterior.

Throughout, `points` has shape (k, n), and each column is signal + N(0, I).
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastamp.utils.types import Floats
from fastamp_kernels.joint_mixture import (
    CHUNK_SIZE,
    compute_coefficients,
    diagonalize_covariances,
    normalize_logits,
    run_maximization_step,
)

_MAX_EM_STEPS = 30
# The gain in log-likelihood per point at which EM stops.
_EM_TOLERANCE = 1e-4


class JointMixture(NamedTuple):
    """The distribution of the points, whose covariances have no eigenvalue under 1.

    `covariances` holds one matrix for each component, one that they share, or none for the
    identity, which makes the signal's components point masses. `is_centered` fixes `means` at zero.
    """

    weights: Floats
    means: Floats
    covariances: Floats
    is_centered: bool = False

    def transform_signal(self, matrix: Floats) -> JointMixture:
        """Return the distribution of `matrix`·signal + N(0, I)."""
        identity = np.eye(len(matrix))
        covariances = matrix @ (self.covariances - identity) @ matrix.T + identity
        return self._replace(means=self.means @ matrix.T, covariances=covariances)


class ScoredMixture(NamedTuple):
    """A fitted mixture, its log-likelihood less BIC's penalty, and its assignments' entropy."""

    mixture: JointMixture
    score: float
    entropy: float


class Sample:
    """The `points`, with the features in which a component's log-density is linear."""

    def __init__(self, points: Floats) -> None:
        self._linear_features = np.empty((len(points) + 1, points.shape[1]))
        self._linear_features[0], self._linear_features[1:] = 1, points
        self.points = self._linear_features[1:]

    @cached_property
    def second_moment(self) -> Floats:
        """The mean outer product of the points."""
        return self.points @ self.points.T / self.points.shape[1]

    def get_features(self, is_quadratic: bool) -> Floats:
        """Return the features as rows, in the order of `fastamp_kernels.joint_mixture`."""
        return self._quadratic_features if is_quadratic else self._linear_features

    @cached_property
    def _quadratic_features(self) -> Floats:
        points, start = self.points, len(self._linear_features)
        features = np.empty((count_features(len(points), True), points.shape[1]))
        features[:start] = self._linear_features
        for count, row in enumerate(points, 1):
            np.multiply(row, points[:count], out=features[start : start + count])
            start += count
        return features


def count_features(dimension: int, is_quadratic: bool) -> int:
    """Return the number of monomials of degree at most 1, or at most 2."""
    return (dimension + 1) * (dimension + 2) // 2 if is_quadratic else dimension + 1


class _NaturalParameters:
    """A mixture's `coefficients` of the features, and its `shrinkages` I − Σ⁻¹."""

    def __init__(self, mixture: JointMixture) -> None:
        self.mixture, (component_count, dimension) = mixture, mixture.means.shape
        self.is_quadratic = len(mixture.covariances) > 1
        self.coefficients = np.empty(
            (component_count, count_features(dimension, self.is_quadratic))
        )
        self.shrinkages = np.empty(mixture.covariances.shape)
        self.values = np.empty(mixture.covariances.shape[:2])
        self.vectors = np.zeros(mixture.covariances.shape) + np.eye(dimension)
        self._scratch = np.empty(CHUNK_SIZE), np.empty(CHUNK_SIZE)
        self.update()

    def update(self) -> None:
        """Follow a change of the mixture's arrays."""
        weights, means, covariances, _ = self.mixture
        diagonalize_covariances(covariances.copy(), self.vectors, self.values)
        self.covariance_parameter_count = compute_coefficients(
            weights, means, self.values, self.vectors, self.shrinkages, self.coefficients
        )

    def compute_responsibilities(self, features: Floats) -> tuple[Floats, float]:
        """Return them, and the log-likelihood ratio to N(0, I) without a shared S's term."""
        logits = self.coefficients @ features
        return logits, normalize_logits(logits, *self._scratch)


def fit_mixture(
    sample: Sample,
    start: JointMixture,
    max_steps: int = _MAX_EM_STEPS,
    min_score: float = -math.inf,
) -> ScoredMixture:
    """Run EM from `start`, until it converges or its present pace cannot reach `min_score`."""
    (dimension, count), second_moment = sample.points.shape, sample.second_moment
    weights, means, covariances = (np.array(array, order="C") for array in start[:3])
    natural = _NaturalParameters(JointMixture(weights, means, covariances, start.is_centered))
    features, previous = sample.get_features(natural.is_quadratic), -math.inf
    parameter_count = len(weights) * (1 if start.is_centered else 1 + dimension) - 1
    for remaining_steps in range(max_steps, -1, -1):
        responsibilities, log_normalizer = natural.compute_responsibilities(features)
        sums, likelihood = responsibilities @ features.T, log_normalizer
        if len(covariances) == 1:
            likelihood += count * float(np.vdot(natural.shrinkages, second_moment)) / 2
        penalty = (parameter_count + natural.covariance_parameter_count) * math.log(count) / 2
        score, gain = likelihood - penalty, likelihood - previous
        if not remaining_steps or gain < max(
            _EM_TOLERANCE * count, (min_score - score) / remaining_steps
        ):
            break
        run_maximization_step(second_moment, sums, count, *natural.mixture)
        natural.update()
        previous = likelihood
    excess = np.maximum(natural.values - 1, 0)
    covariances[:] = natural.vectors.mT * excess[:, None] @ natural.vectors + np.eye(dimension)
    entropy = log_normalizer - float(np.vdot(natural.coefficients, sums))
    return ScoredMixture(natural.mixture, score, entropy)


class MixturePosterior:
    """The posterior of `basis`·signal under one mixture."""

    def __init__(self, mixture: JointMixture, basis: Floats) -> None:
        self._natural = natural = _NaturalParameters(mixture)
        # A component's posterior is N(constants + slopes·y, covariances).
        self._constants = natural.coefficients[:, 1 : 1 + len(basis)] @ basis.T
        self._slopes = basis @ natural.shrinkages
        self._covariances = np.zeros((len(mixture.weights), *basis.shape))
        self._covariances += self._slopes @ basis.T if len(self._slopes) else 0.0

    def compute_moments(self, sample: Sample) -> tuple[Floats, Floats, Floats]:
        """Return each point's mean and second moment, and the sum of their covariances."""
        natural, constants, points = self._natural, self._constants, sample.points
        features = sample.get_features(natural.is_quadratic)
        responsibilities, _ = natural.compute_responsibilities(features)
        masses = responsibilities.sum(axis=1)
        square = self._covariances.diagonal(0, 1, 2).T @ responsibilities
        covariance = (self._covariances.T @ masses).T
        if natural.is_quadratic:
            affine = np.concatenate([constants[:, :, None], self._slopes], axis=2)
            means = affine @ sample.get_features(False)
            weighted = means * responsibilities[:, None]
            mean = weighted.sum(axis=0)
            square += np.einsum("cpi,cpi->pi", weighted, means)
            return mean, square, covariance + (weighted @ means.mT).sum(axis=0) - mean @ mean.T
        mean = constants.T @ responsibilities
        square += constants.T**2 @ responsibilities
        covariance += constants.T * masses @ constants - mean @ mean.T
        for slope in self._slopes:  # a shared one moves every component's mean alike
            shift = slope @ points
            square += shift * (2 * mean + shift)
            mean += shift
        return mean, square, covariance
