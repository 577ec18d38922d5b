"""Gram, covariance and correlation matrices, whose eigenvalues are squared singular values.

Their own rank-one part is the sample's direction. The overlap with the population's is that of the
rectangular model (Benaych-Georges and Nadakuditi, 2012).
"""

import math

import numpy as np

from fastamp.measurement import Measurement
from fastamp.utils.types import Floats

from .diagnostics import compute_standardized_moment

# Rounding a correlation matrix to two decimals moves its null space by about this much of the bulk.
_SEMIDEFINITE_TOLERANCE = 0.02


def is_semidefinite(measurement: Measurement) -> bool:
    """Check whether no eigenvalue is negative, as in every Gram matrix."""
    low, high = measurement.noise.support
    return min([low, *measurement.eigenvalues]) >= -_SEMIDEFINITE_TOLERANCE * (high - low)


def predict_population_overlap(measurement: Measurement, aspect_ratio: float) -> Floats:
    """Return each eigenvector's overlap −G·D/D′, for N/`sample_count` = `aspect_ratio`.

    D = ν·G·G̃, where G̃ = cG + (1 − c)/ν is the transform on the samples' side. A diagonal that was
    removed is restored as the multiple of the identity that white noise of this variance has.
    """
    noise, overlaps = measurement.noise, np.zeros(len(measurement.eigenvalues))
    shift = 0.0
    if not is_semidefinite(measurement):
        shift = math.sqrt(noise.variance / aspect_ratio) - noise.mean
    for index in np.flatnonzero((measurement.overlap > 0) & (measurement.strength > 0)):
        strength, eigenvalue = measurement.strength[index], measurement.eigenvalues[index] + shift
        # G = 1/θ and G′ = −1/(θ²C), so D′/G² has only ratios that cannot overflow.
        factor = aspect_ratio * eigenvalue / strength + 1 - aspect_ratio
        slope = (factor + aspect_ratio * eigenvalue / strength) / measurement.overlap[index]
        overlaps[index] = factor / (slope - aspect_ratio)
    return np.clip(overlaps, 0, 1)


def estimate_aspect_ratio(measurement: Measurement, is_hollow: bool) -> float:
    """Return the largest N/`sample_count` for which the matrix could be a Gram matrix, or zero.

    White noise has variance/mean² = skewness² = N/`sample_count`, and a population's own spread
    adds to both unless it is skewed to the left.
    """
    noise = measurement.noise
    if noise.variance == 0 or not (is_hollow or is_semidefinite(measurement)):
        return 0.0
    skewness = compute_standardized_moment(noise, 3)
    return min(max(skewness, 0.0) ** 2, math.inf if is_hollow else noise.variance / noise.mean**2)
