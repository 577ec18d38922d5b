"""The overlap to expect of an outlier near the edge, which the noise may have pushed out.

The limits for N → ∞ take the strength θ that best explains the outlier. Here they are averaged over
the posterior of θ under a flat prior, in the form that is universal near a soft edge.

Let θ be 1 + w times the threshold, with the estimate ŵ and the overlap q = 2ŵ. For x = w/ŵ > −1,
the log-likelihood is (x − x³/3 + 2/3)/(8u), and the overlap is q·(1 + x)/2. For x < −1 both are
zero. The vector's error is spread over 1/u of the noise's singular vectors, in effect.
"""

import math

import numpy as np

from fastamp.measurement.singular import SingularMeasurement
from fastamp.utils.types import Floats


def compute_overlap_factors(measurement: SingularMeasurement, size: int) -> Floats:
    """Return the factor that unbiases each predicted overlap, among `size` singular values."""
    factors, (nodes, weights) = np.ones(len(measurement.strength)), measurement.noise.atoms
    if measurement.detected_count > len(factors):  # the noise ends in an outlier, not in an edge
        return factors
    overlaps = np.sqrt(measurement.overlap.prod(axis=0))
    for index in np.flatnonzero(measurement.detected & (overlaps > 0) & (overlaps < 1)):
        distances, overlap = measurement.singular_values[index] ** 2 - nodes, overlaps[index]
        errors = (distances.min() / distances) ** 2
        uncertainty = weights @ errors**2 / (weights @ errors) ** 2 / size
        # Laplace's method: the flat part's mass over the peak's, and the peak's skew.
        peak_width = overlap / 2 * math.sqrt(8 * math.pi * uncertainty)
        odds = math.exp(-1 / (6 * uncertainty)) * (1 - overlap) / peak_width
        factors[index] = 1 / (1 + odds) / (1 + uncertainty * (1 - overlap))
    return factors
