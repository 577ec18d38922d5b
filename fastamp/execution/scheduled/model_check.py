"""Tests of an assumed noise, snr and prior against a matrix, which never read the signal.

A true model fails with probability at most about `FALSE_ALARM_RATE`, by a union bound: half of it
is shared by the Gaussian and edge statistics, and half by the counts that test the prior.
"""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fastamp.backends.base import Backend
from fastamp.backends.block import Block
from fastamp.priors import Prior, Sphere
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats

from .start import CorrelatedStart

FALSE_ALARM_RATE = 1e-5
#: The log-odds against an event of that probability.
CONCLUSIVE_LOG_ODDS = -math.log(FALSE_ALARM_RATE)
# Four frequencies, two edges, the outlier, the first iterate and the two scales of an observation.
_RATE_PER_STATISTIC = FALSE_ALARM_RATE / 2 / 10
#: A Gaussian statistic fails beyond this many standard errors, which is 5.03.
MAX_Z_SCORE = -NormalDist().inv_cdf(_RATE_PER_STATISTIC / 2)
#: N times the variance of a mean over the spectrum in one direction, over the terms' variance:
#: 2 for a Haar rotation, and at most 1 for the eigenvalues' own fluctuation.
VARIANCE_FACTOR = 3
#: The relative error that float32 storage, or a matrix saved with six digits, can cause.
ROUNDING = 1e-5
# In radians over half the support; a Gauss rule of 12 nodes is accurate for all of them.
_FREQUENCIES = np.array([2.0, 4.0, 6.0, 8.0])
_THRESHOLD_COUNT = 48
_CORNERS = np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])
_GAUSSIAN = Sphere()


class Observation(NamedTuple):
    """`entries` = `signal_scale`·X + `noise_scale`·N(0, 1), with the scales' relative errors.

    The others have an entry for each vector of `entries`.
    """

    entries: Block
    signal_scale: Floats
    noise_scale: Floats
    signal_error: Floats
    noise_error: Floats


def compute_strength_error(overlap: Any, size: int) -> Any:
    """Return the relative standard error of θ = 1/G(ν), for an outlier of this overlap."""
    return (VARIANCE_FACTOR * (1 - overlap) / (overlap * size)) ** 0.5


def compute_outlier_tolerance(noise: Spectrum, strength: float, overlap: float, size: int) -> float:
    """Bound how far an outlier lies from its limit ν, whose error is dν/dθ = C times that of θ."""
    error = strength * math.sqrt(VARIANCE_FACTOR * overlap * max(1 - overlap, 0) / size)
    return MAX_Z_SCORE * error + compute_edge_tolerance(noise, size) + ROUNDING * strength


def is_within_support(assumed: Spectrum, measured: Spectrum, size: int) -> bool:
    """Check that the measured spectrum ends where `size` assumed eigenvalues can."""
    (low, high), tolerance = assumed.support, compute_edge_tolerance(assumed, size)
    return low - tolerance <= measured.support[0] and measured.support[1] <= high + tolerance


def is_noise_consistent(assumed: Spectrum, measured: Spectrum, size: int) -> bool:
    """Compare the supports, and the characteristic functions at four frequencies."""
    if not is_within_support(assumed, measured, size):
        return False
    low, high = assumed.support
    frequencies = _FREQUENCIES * (2 / (high - low) if high > low else 0.0)
    expected, actual = (
        np.exp(1j * np.outer(frequencies, np.subtract(nodes, low))) @ weights
        for nodes, weights in (
            spectrum.quadrature(32) if spectrum.bands else spectrum.atoms
            for spectrum in (assumed, measured)
        )
    )
    error = np.sqrt(VARIANCE_FACTOR * np.maximum(1 - abs(expected) ** 2, 0) / size)
    # One eigenvalue that a spike moved has the weight χ²/N in a probe, and changes a term by 2.
    return bool(np.all(abs(actual - expected) <= MAX_Z_SCORE * error + 2 * MAX_Z_SCORE**2 / size))


def describe_eigenvectors(
    vectors: Block, noise: Spectrum, strengths: Floats, signal_products: Floats
) -> Observation:
    """Describe v = √C·X + √(1 − C)·N(0, 1), where 1/C − 1 is the variance of θ/(ν − γ) along X."""
    size, overlaps = vectors.shape[1], np.minimum(signal_products**2, 1 - ROUNDING**2)
    eigenvalues = strengths + noise.r_transform(1 / strengths)
    low, high = (np.maximum(eigenvalues - edge, 1e-100) for edge in noise.support)
    # A variable's kurtosis is at most its largest squared deviation over its variance.
    deviations = np.maximum(strengths / high - 1, 1 - strengths / low)
    gain_errors = deviations * np.sqrt(VARIANCE_FACTOR * overlaps / ((1 - overlaps) * size))
    gain_errors += 2 * compute_strength_error(overlaps, size)
    errors = (1 - overlaps) * gain_errors / 2, overlaps * gain_errors / 2
    return Observation(vectors, signal_products, np.sqrt(1 - overlaps), *errors)


def describe_first_iterates(
    vectors: Block, noise: Spectrum, strengths: Floats, errors: Floats, start: CorrelatedStart
) -> Observation:
    """Describe x₁ = θ·⟨x̂₁, X⟩/N·X + √κ₂·N(0, 1), for θ with these standard `errors`."""
    variances = np.maximum((ROUNDING * strengths) ** 2, max(noise.variance, 1e-300))
    kurtosis_bounds = max(abs(edge - noise.mean) for edge in noise.support) ** 2 / variances
    with np.errstate(divide="ignore", invalid="ignore"):
        signal_errors = errors / abs(strengths)
    return Observation(
        vectors,
        strengths * start.signal_product,
        np.sqrt(variances * start.mean_square),
        signal_errors,
        np.sqrt(VARIANCE_FACTOR * kurtosis_bounds / vectors.shape[1]) / 2,
    )


def is_prior_consistent(backend: Backend, prior: Prior, observation: Observation) -> Floats:
    """Compare each vector's counts below 48 thresholds with their binomial distributions.

    By Chernoff's bound, N·KL(observed fraction ‖ probability) exceeds x with probability under
    2·exp(−x). The probability may be any that the errors of its scales allow.
    """
    entries, signal_scale, noise_scale, signal_error, noise_error = observation
    size = entries.shape[1]
    # A signal is rescaled to ‖X‖² = N, which moves all its entries together.
    rescaling_error = math.sqrt(max(prior.get_fourth_moment() - 1, 0) / (4 * size))
    ranges = MAX_Z_SCORE * np.array([np.hypot(signal_error, rescaling_error), noise_error])
    # Any other observation is indistinguishable from noise.
    is_tested = (MAX_Z_SCORE * signal_error < 1) & (ranges.max(axis=0) <= math.log(size))
    is_consistent = ~is_tested
    if is_tested.any():
        scales = np.array([signal_scale, noise_scale])[:, is_tested]
        scales = scales * np.exp(_CORNERS[:, :, None] * ranges[:, is_tested])
        histograms = _Histograms(backend, entries, is_tested)
        observed, probabilities = histograms.fractions, histograms.predict_fractions(prior, scales)
        nearest = np.clip(observed, probabilities.min(axis=0), probabilities.max(axis=0))
        fractions = np.maximum([[observed, 1 - observed], [nearest, 1 - nearest]], 1e-15)
        divergences = np.sum(fractions[0] * np.log(fractions[0] / fractions[1]), axis=0)
        max_divergence = math.log(4 * _THRESHOLD_COUNT / FALSE_ALARM_RATE) / size
        is_consistent[is_tested] = divergences.max(axis=1) <= max_divergence
    return is_consistent


def has_lost_signal(
    backend: Backend, prior: Prior, entries: Block, mean_square: Any, gain: Any
) -> Floats:
    """Check whether each vector, of this `mean_square`, is noise alone and not of this `gain`.

    A likelihood ratio exceeds 1/α under its null hypothesis with probability at most α.
    """
    size, histograms = entries.shape[1], _Histograms(backend, entries)
    noise_fraction = np.atleast_1d(compute_noise_fraction(gain / (1 + gain), size))
    scales = np.sqrt(mean_square * np.array([[1 - noise_fraction, noise_fraction]]))
    levels = [histograms.predict_fractions(item, scales)[0] for item in (prior, _GAUSSIAN)]
    masses = np.diff([histograms.fractions, *levels], prepend=0, append=1)
    observed, expected, noise = np.maximum(masses, 1e-15)
    return size * np.sum(observed * np.log(noise / expected), axis=1) > CONCLUSIVE_LOG_ODDS


class _Histograms:
    """The `fractions` of each vector's entries below evenly spaced thresholds of its own."""

    def __init__(self, backend: Backend, vectors: Block, selection: Any = slice(None)) -> None:
        thresholds, counts = backend.count_below_thresholds(vectors, _THRESHOLD_COUNT)
        self._thresholds = thresholds[selection]
        self.fractions = counts[selection] / vectors.shape[1]

    def predict_fractions(self, prior: Prior, scales: Floats) -> Floats:
        """Return m × k × 48 probabilities, for m pairs of scales (signal, noise) of k vectors."""
        units = self._thresholds[:, -1]  # in which all vectors have the same thresholds
        signal_scales, noise_scales = (scales / units).swapaxes(0, 1).reshape(2, -1)
        rows = prior.compute_cdf(self._thresholds[0] / units[0], signal_scales, noise_scales)
        return rows.reshape(len(scales), *self.fractions.shape)


def compute_noise_fraction(overlap: Any, size: int) -> Any:
    """Return 1 − `overlap`, or the O(N^(−½)) to which an overlap is known if that is larger."""
    return np.maximum(1 - overlap, size**-0.5)


def compute_edge_tolerance(noise: Spectrum, size: int) -> float:
    """Bound how far the largest of `size` eigenvalues lies outside the support.

    At a semicircle's edge it is s·N^(−⅔) quarter widths out, and P(s > x) < exp(−⅔·x^(3/2)) (Tracy
    and Widom, 1996); a spike at the threshold halves the exponent. A measured spectrum's support
    is also short by the distance from its last Gauss node to the edge.
    """
    (low, high), quantile = noise.support, (-3 * math.log(_RATE_PER_STATISTIC)) ** (2 / 3)
    fraction = quantile / 4 * size ** (-2 / 3) + (math.pi / noise.max_steps) ** 2 / 2
    return fraction * (high - low) + ROUNDING * max(abs(low), abs(high))
