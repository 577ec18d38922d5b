"""Linear estimates of k signals as one Gaussian channel, and the posterior that a prior gives.

Vectors are rows here, and keep their dtype. The signals x have orthonormal rows under the mean over
entries.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastamp.priors import Prior, Sphere
from fastamp.priors.joint import Posterior
from fastamp.utils.types import Floats

# Bounds the gain, so that the squared points stay far from the limit of float64's precision.
MAX_OVERLAP = 1 - 1e-6
_MAX_FITTED_POINTS = 20_000


class JointEstimate(NamedTuple):
    """An estimate of k signals, with column l for spike l."""

    #: N × k posterior means in the scale of X: a column's mean square is its predicted overlap.
    components: Floats
    #: N × k posterior standard deviations.
    posterior_std: Floats
    #: The predicted squared cosines.
    overlap: Floats
    #: Each column's marginal prior.
    priors: tuple[Prior, ...]
    #: Whether one Gaussian was the best prior, so that the estimate is PCA's.
    is_gaussian: bool


class Channel(NamedTuple):
    """A linear estimate, whitened: `points` = `amplitude`·x + N(0, I)."""

    points: Floats
    amplitude: Floats
    inverse_amplitude: Floats
    overlap: Floats


def compute_spectral_estimate(vectors: Floats, overlap: Floats) -> JointEstimate:
    """Return the posterior under a Gaussian prior, which is PCA, from unit `vectors` as rows."""
    (rank, size), overlap = vectors.shape, np.clip(overlap, 0, 1)
    components = vectors.T * np.sqrt(np.maximum(size * overlap, 1), dtype=vectors.dtype)
    posterior_std = np.broadcast_to(np.sqrt(1 - overlap, dtype=vectors.dtype), (size, rank))
    return JointEstimate(components, posterior_std, overlap, (Sphere(),) * rank, True)


def select_active_columns(overlap: Floats, size: int) -> Floats:
    """Return the indices of the eigenvectors whose signal BIC can tell from no signal.

    A variance of 1/(1 − C) in place of 1 gains N·(C/(1 − C) + log(1 − C))/2 in log-likelihood, and
    takes up to k parameters. Where that is a loss, the mixture would discard the eigenvector.
    """
    clipped = np.clip(overlap, 0, MAX_OVERLAP)
    evidence = size * (clipped / (1 - clipped) + np.log1p(-clipped))
    return np.flatnonzero(evidence > len(overlap) * math.log(size))


def sample_fitted_points(
    size: int, rng: np.random.Generator, max_count: int = _MAX_FITTED_POINTS
) -> slice | Floats:
    """Return the index of the points that a prior is fitted to."""
    return slice(None) if size <= max_count else np.sort(rng.choice(size, max_count, replace=False))


def combine_rows(weights: Floats, rows: Floats) -> Floats:
    """Return `weights` @ `rows`, in the dtype of `rows`."""
    return weights.astype(rows.dtype) @ rows


def whiten_estimate(linear: Floats, overlap: Floats) -> Channel:
    """Whiten `linear` = Qx + N(0, Q − Q²), where Q is the matrix `overlap`."""
    values, vectors = np.linalg.eigh(overlap)
    clipped = np.minimum(values, MAX_OVERLAP)
    amplitudes = np.sqrt(clipped / (1 - clipped))
    whitener = vectors / np.sqrt(values * (1 - clipped)) @ vectors.T
    return Channel(
        combine_rows(whitener, linear),
        vectors * amplitudes @ vectors.T,
        vectors / amplitudes @ vectors.T,
        clipped,
    )


def calibrate_posterior(channel: Channel, posterior: Posterior) -> tuple[Floats, Floats, Floats]:
    """Return each signal's overlap, and the factors that calibrate its mean and its variance."""
    size, variance = channel.points.shape[1], posterior.covariance.diagonal()
    mean_square = np.einsum("ij,ij->i", posterior.mean, posterior.mean, dtype=float) / size
    # Stein's identity gives E[x·mean] even where the average includes an inferior mixture.
    products = channel.inverse_amplitude @ (channel.points @ posterior.mean.T) / size
    explained = (products.diagonal() - variance) ** 2 / mean_square
    # Sampling error can raise the fitted E X² above 1.
    total = np.maximum(explained + variance, 1.0)
    return explained / total, np.sqrt(explained / total / mean_square), 1 / total


def build_joint_estimate(
    spectral: JointEstimate,
    active: Floats,
    channel: Channel,
    posterior: Posterior,
    active_priors: Sequence[Prior],
) -> JointEstimate:
    """Replace the columns `active` of `spectral` by `posterior`."""
    components, posterior_std = spectral.components.copy("F"), spectral.posterior_std.copy("F")
    overlap, priors = spectral.overlap.copy(), list(spectral.priors)
    overlap[active], mean_factors, variance_factors = calibrate_posterior(channel, posterior)
    for row, column in enumerate(active):
        components[:, column] = posterior.mean[row] * mean_factors[row]
        posterior_std[:, column] = np.sqrt(posterior.variance[row] * variance_factors[row])
        priors[column] = active_priors[row]
    return JointEstimate(components, posterior_std, overlap, tuple(priors), False)


def remove_divergence(channel: Channel, posterior: Posterior) -> tuple[Floats, Floats]:
    """Return the divergence-free f, with orthonormal rows, and α = E[xfᵀ]."""
    size = channel.points.shape[1]
    residual = combine_rows(-posterior.covariance @ channel.amplitude, channel.points)
    residual += posterior.mean
    values, vectors = np.linalg.eigh((residual @ residual.T).astype(float) / size)
    # Along a direction of less than one entry's weight, the denoiser is linear.
    is_kept = values > 1 / size
    residual = combine_rows((vectors[:, is_kept] / np.sqrt(values[is_kept])).T, residual)
    # By Stein's identity, f is uncorrelated with the points' noise.
    alignment = channel.inverse_amplitude @ (channel.points @ residual.T) / size
    left, cosines, right = np.linalg.svd(alignment, full_matrices=False)
    return residual, left * np.minimum(cosines, 1) @ right
