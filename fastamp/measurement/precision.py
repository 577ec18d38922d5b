"""Whether rounding hides the noise of a matrix, as it can beside a far larger outlier."""

import copy
import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from fastamp.operators.base import Operator
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats

from .lanczos import compute_resolution

# Eigenvalues must be resolved to this fraction of the noise's standard deviation, which is under
# the gap that an outlier needs at N = 20,000.
_MAX_RESOLUTION = 0.0064
#: The rows' squared norms must be known to a third of the spread at which they count as uneven.
MAX_NORM_ERROR = 0.03
# Noise of this many units in the last place makes the entries' rounding errors independent.
_MIN_NOISE_ULPS = 8


class _Measured(Protocol):
    @property
    def noise(self) -> Spectrum: ...

    @property
    def eigenvalues(self) -> Floats: ...


def is_noise_resolved(operator: Operator, measurement: _Measured) -> bool:
    """Check whether the errors of the products are far below the noise."""
    variance, distance = measurement.noise.variance, _list_distances(measurement).max(initial=0)
    # Subtracting an outlier from a row's squared norm amplifies its eigenvector's error.
    norm_error = operator.quantization_error * distance / operator.size
    return bool(
        compute_resolution(operator, 0, distance) <= _MAX_RESOLUTION * math.sqrt(variance)
        and norm_error <= MAX_NORM_ERROR * variance
    )


def select_precision[T: _Measured](
    operator: Operator, measure: Callable[[Operator], T]
) -> tuple[Operator, T]:
    """Return `operator` and its measurement, with rounded entries taken as exact if it has noise.

    Without noise the entries' rounding errors follow the signals, and add eigenvalues in proportion
    to the largest. With noise they are independent, and only part of it.
    """
    measurement = measure(operator)
    if not operator.has_rounded_entries or is_noise_resolved(operator, measurement):
        return operator, measurement
    exact = copy.copy(operator)
    exact.rounding, exact.has_rounded_entries = float(np.finfo(float).eps), False
    resolved = measure(exact)
    # Outliers at the distances d have entries of ‖d‖/N, and noise of variance v has √(v/N).
    distances, rounding = np.sort(_list_distances(resolved)), operator.rounding
    # Entries that are sums of several large terms may have lost half of their digits.
    min_deviation = max(
        _MIN_NOISE_ULPS * rounding * math.hypot(*distances),
        math.sqrt(rounding) * math.hypot(*distances[:-1]),
    )
    has_noise = math.sqrt(resolved.noise.variance * operator.size) > min_deviation
    return (exact, resolved) if has_noise else (operator, measurement)


def _list_distances(measurement: _Measured) -> Floats:
    return np.abs(measurement.eigenvalues - measurement.noise.mean)
