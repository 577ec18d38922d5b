"""Empirical Bayes estimation of the prior from a noisy observation of the signal.

A nonparametric fit overfits at N ≈ 1000 and can be worse than no denoising. Instead, one of a few
small parametric families is selected by the Bayesian information criterion (BIC).
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastamp.utils.types import Floats
from fastamp_kernels.fitting import fit_mixture

from .base import Prior
from .mixtures import GaussianMixture, Rademacher, SparseGaussian, Sphere

_MAX_EM_ITERATIONS, _MAX_BIN_COUNT = 300, 1024
_MAX_OVERLAP = 1 - 1e-9
# The sphere gives PCA, so it is the default, and another prior must exceed it by a margin.
_FIXED_CANDIDATES = ((Sphere(), 4.0), (Rademacher(), 0.0))


class _Family(NamedTuple):
    """The initial components of a mixture. A mean or a variance of zero is held fixed."""

    parameter_count: int
    means: tuple[float, ...]
    variances: tuple[float, ...]
    weights: tuple[float, ...]


_SPARSE_FAMILY = _Family(1, (0, 0), (0, 5), (0.8, 0.2))
_SYMMETRIC_FAMILIES = (
    _SPARSE_FAMILY,
    _Family(1, (-2, 0, 2), (0, 0, 0), (0.125, 0.75, 0.125)),
    _Family(1, (-0.9, 0.9), (0.2, 0.2), (0.5, 0.5)),
    _Family(2, (0, 0), (0.4, 3.4), (0.8, 0.2)),
    _Family(2, (-1.4, -0.4, 0.4, 1.4), (0, 0, 0, 0), (0.25, 0.25, 0.25, 0.25)),
)
# These have positive skewness. Their means are negated for data of negative skewness.
_SKEWED_FAMILIES = (
    _Family(1, (0.5,), (0.75,), (1,)),
    _Family(1, (0, 2), (0, 0), (0.75, 0.25)),
    _Family(2, (-0.6, 1.5), (0, 0), (0.7, 0.3)),
    _Family(2, (0, 1.5), (0, 2), (0.75, 0.25)),
    _Family(4, (-1.2, 0.1, 1.8), (0, 0, 0), (0.3, 0.5, 0.2)),
    _Family(4, (-0.6, 1.2), (0.2, 0.5), (0.65, 0.35)),
    _Family(7, (-1.2, 0.1, 1.5), (0.2, 0.2, 0.6), (0.3, 0.5, 0.2)),
    _Family(
        13, (-2, -0.9, 0.05, 1, 2.2), (0.3, 0.05, 0.05, 0.05, 0.3), (0.1, 0.25, 0.3, 0.25, 0.1)
    ),
)


class _BinnedObservation:
    """A histogram of the entries √C·X + √(1 − C)·N(0, 1), where C is the overlap."""

    def __init__(self, entries: Floats, overlap: float) -> None:
        self._entry_count, self._overlap = len(entries), min(overlap, _MAX_OVERLAP)
        bin_width = max(math.sqrt(1 - self._overlap) / 6, float(np.ptp(entries)) / _MAX_BIN_COUNT)
        bin_indices = ((entries - entries.min()) / bin_width).astype(np.intp)
        counts = np.bincount(bin_indices).astype(float)
        self._counts = counts[counts > 0]
        self._bin_means = np.bincount(bin_indices, entries)[counts > 0] / self._counts
        self._noise_variance = max(1 - self._overlap, bin_width**2 / 4)
        self._mirrored = np.append(self._bin_means, -self._bin_means), np.tile(self._counts / 2, 2)
        self._is_left_skewed = bool(self._counts @ self._bin_means**3 < 0)

    def compute_log_likelihood(self, prior: GaussianMixture) -> float:
        """Return the log-likelihood under `prior`, maximised over the sign of the entries."""
        mixture, is_free = self._add_noise(prior.means, prior.variances, prior.weights)
        counts, variance = self._counts, self._noise_variance
        return max(
            fit_mixture(sign * self._bin_means, counts, mixture, is_free, variance, 0, -math.inf)
            for sign in ((1,) if prior.symmetric else (1, -1))
        )

    def fit_prior(self, incumbent: Prior, min_score: float) -> Prior:
        """Return the prior of maximum penalised log-likelihood, if that exceeds `min_score`.

        Otherwise the result is `incumbent`.
        """
        for prior, margin in _FIXED_CANDIDATES:
            if (score := self.compute_log_likelihood(prior) + margin) > min_score:
                incumbent, min_score = prior, score
        best = None
        for family in _SYMMETRIC_FAMILIES + _SKEWED_FAMILIES:
            mixture, score = self._fit_family(family, min_score)
            if score > min_score:
                best, min_score = (family, mixture), score
        if best is None:
            return incumbent
        family, (means, variances, weights) = best
        if family is _SPARSE_FAMILY:
            return SparseGaussian(float(weights[1]))
        return GaussianMixture(means, np.maximum(variances - self._noise_variance, 0), weights)

    def _add_noise(
        self, means: Floats, variances: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Return the entries' mixture under a prior, and a mask of its free means and variances."""
        mixture = [
            math.sqrt(self._overlap) * means,
            self._overlap * variances + self._noise_variance,
            weights,
        ]
        return np.array(mixture), np.array([means, variances]) != 0

    def _fit_family(self, family: _Family, min_score: float) -> tuple[Floats, float]:
        """Return the fitted rows (means, variances, weights), and the penalised log-likelihood.

        A fit that cannot reach `min_score` is abandoned.
        """
        mixture, is_free = self._add_noise(*np.array(family[1:], float))
        is_symmetric = family in _SYMMETRIC_FAMILIES
        if self._is_left_skewed and not is_symmetric:
            mixture[0] *= -1
        histogram = self._mirrored if is_symmetric else (self._bin_means, self._counts)
        fit = partial(fit_mixture, *histogram, mixture, is_free, self._noise_variance)
        penalty = family.parameter_count * math.log(self._entry_count) / 2
        score = fit(_MAX_EM_ITERATIONS, min_score + penalty) - penalty
        # EM can amplify an asymmetry caused by rounding.
        if score > min_score and is_symmetric and any(family.means):
            mixture[:] = (mixture + mixture[:, ::-1] * [[-1], [1], [1]]) / 2
            score = fit(0, -math.inf) - penalty
        return mixture, score


def select_prior(entries: Floats, overlap: float, user_prior: Prior | None) -> Prior:
    """Return `user_prior`, or a fitted prior if that is None or significantly less likely.

    `entries` have mean square 1 and the squared correlation `overlap` with the signal. A
    `user_prior` that is linear or is not a `GaussianMixture` is never replaced.
    """
    if user_prior is not None and (
        user_prior.is_linear or not isinstance(user_prior, GaussianMixture)
    ):
        return user_prior
    observation = _BinnedObservation(entries, overlap)
    if user_prior is None:
        return observation.fit_prior(_FIXED_CANDIDATES[0][0], -math.inf)
    # The margin covers the error in `overlap`, which also lowers the true prior's likelihood.
    margin = 15 + 0.004 * len(entries)
    return observation.fit_prior(
        user_prior, observation.compute_log_likelihood(user_prior) + margin
    )


def select_sign(prior: Prior, r: Floats, gain: float) -> int:
    """Return the sign that makes the channel's output `r` more likely under `prior`."""
    if prior.symmetric:
        return 1
    plus, minus = prior.compute_log_likelihood(np.array([r, -r]), gain)
    # Rounding must not decide it under a symmetric prior that does not declare itself so.
    return 1 if plus >= minus or math.isclose(plus, minus, rel_tol=1e-10) else -1
