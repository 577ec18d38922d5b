"""Priors on the k signals of a channel: Gaussian mixtures on all of them, or one prior on each."""

from typing import NamedTuple

import numpy as np

from fastamp.priors import Prior
from fastamp.priors.fitting import select_prior
from fastamp.priors.joint import (
    JointMixture,
    Posterior,
    compute_marginal_prior,
    compute_posterior,
    refit_mixtures,
)
from fastamp.utils.types import Floats

from .channel import Channel, combine_rows

# The points that are converted to float64 at a time.
_CHUNK_SIZE = 2**17


class JointPrior(NamedTuple):
    """Mixtures for the points of the channel that has this `inverse_amplitude`."""

    mixtures: list[JointMixture]
    inverse_amplitude: Floats

    @property
    def is_linear(self) -> bool:
        """Whether the posterior mean is linear, as it is for one Gaussian."""
        return len(self.mixtures[0].weights) == 1

    def rotate_signals(self, rotation: Floats) -> JointPrior:
        """Return the prior of `rotation`·x."""
        return self._replace(inverse_amplitude=rotation @ self.inverse_amplitude)

    def refit(self, channel: Channel, subsample: slice | Floats) -> JointPrior:
        """Fit the same families to the points `subsample` of another channel."""
        points = np.ascontiguousarray(channel.points[:, subsample], float)
        mixtures = refit_mixtures(points, self._transform_mixtures(channel))
        return JointPrior(mixtures, channel.inverse_amplitude)

    def compute_posterior(self, channel: Channel) -> Posterior:
        """Return the posterior of the signals."""
        mixtures = self._transform_mixtures(channel)
        mean, variance = np.empty((2, *channel.points.shape), channel.points.dtype)
        covariance, size = np.zeros_like(channel.amplitude), mean.shape[1]
        for start in range(0, size, _CHUNK_SIZE):
            chunk = np.s_[:, start : start + _CHUNK_SIZE]
            points = np.ascontiguousarray(channel.points[chunk], float)
            posterior = compute_posterior(points, mixtures, channel.inverse_amplitude)
            mean[chunk], variance[chunk] = posterior.mean, posterior.variance
            covariance += posterior.covariance * (points.shape[1] / size)
        return Posterior(mean, variance, covariance)

    def list_marginals(self) -> list[Prior]:
        """Return each signal's prior."""
        return [compute_marginal_prior(self.mixtures, row) for row in self.inverse_amplitude]

    def _transform_mixtures(self, channel: Channel) -> list[JointMixture]:
        if self.inverse_amplitude is channel.inverse_amplitude:
            return self.mixtures
        transform = channel.amplitude @ self.inverse_amplitude
        return [mixture.transform_signal(transform) for mixture in self.mixtures]


class ProductPrior(NamedTuple):
    """Independent signals. A refit keeps `user_prior` where the points do not contradict it."""

    priors: list[Prior]
    user_prior: Prior | None = None

    @property
    def is_linear(self) -> bool:
        """Whether the posterior mean is linear."""
        return all(prior.is_linear for prior in self.priors)

    def rotate_signals(self, rotation: Floats) -> ProductPrior:
        """Return this prior, since a refit does not start from it."""
        return self

    def refit(self, channel: Channel, subsample: slice | Floats) -> ProductPrior:
        """Select each signal's prior from the points `subsample` of `channel`."""
        overlaps = 1 / (1 + np.sum(channel.inverse_amplitude**2, axis=1))
        estimates = channel.inverse_amplitude @ channel.points[:, subsample]
        priors = [
            select_prior(estimate * overlap**0.5, overlap, self.user_prior)
            for estimate, overlap in zip(estimates, overlaps, strict=True)
        ]
        return self._replace(priors=priors)

    def compute_posterior(self, channel: Channel) -> Posterior:
        """Return each signal's posterior given its own unbiased estimate."""
        noise = channel.inverse_amplitude @ channel.inverse_amplitude
        gains, mean = 1 / noise.diagonal(), combine_rows(channel.inverse_amplitude, channel.points)
        variance = np.empty_like(mean)
        for row, (prior, gain) in enumerate(zip(self.priors, gains.tolist(), strict=True)):
            mean[row], variance[row] = prior.denoise(gain * mean[row].astype(float), gain)
        # This is the means' covariance with the estimates' noise, as a joint posterior's is.
        return Posterior(
            mean, variance, (variance.mean(axis=1, dtype=float) * gains)[:, None] * noise
        )

    def list_marginals(self) -> list[Prior]:
        """Return each signal's prior."""
        return self.priors


class FixedPrior(ProductPrior):
    """Independent signals, whose priors are given."""

    def refit(self, channel: Channel, subsample: slice | Floats) -> ProductPrior:
        """Return this prior."""
        return self
