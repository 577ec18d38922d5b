"""Argument validation. Each error names the parameter, the requirement and the actual value."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .types import Floats


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """Return `value` as a finite float in [`low`, `high`]. `strict` excludes `low`."""
    if not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not (math.isfinite(number) and low <= number <= high) or (strict and number == low):
        bounds = [f"{'above' if strict else 'at least'} {low:g}"] * (low > -math.inf)
        bounds += [f"at most {high:g}"] * (high < math.inf)
        raise ValueError(f"{name} must be {' and '.join(['finite', *bounds])}, not {value}")
    return number


def check_snr(name: str, value: Any) -> float | tuple[float, ...]:
    """Return one snr as a float, or a sequence with one for each spike as a tuple."""
    if not (isinstance(value, list | tuple | range) or np.ndim(value)):
        return check_number(name, value, 0)
    if not len(value):
        raise ValueError(f"{name} is empty; pass a number, or one for each spike")
    return tuple(check_number(f"{name}[{index}]", item, 0) for index, item in enumerate(value))


def check_count(name: str, value: Any, low: int = 1) -> int:
    """Return `value` as an int of at least `low`. An integral float such as 1e6 is accepted."""
    if check_number(name, value, low) != int(value):
        raise ValueError(f"{name} must be an integer, not {value}")
    return int(value)


def check_type(name: str, value: Any, expected_type: type, example: str) -> None:
    """Raise `TypeError` unless `value` is an instance of `expected_type`, such as `example`."""
    if not isinstance(value, expected_type):
        raise TypeError(
            f"{name} must be a {expected_type.__name__} such as {example}, not {value!r}"
        )


def check_vector(name: str, values: ArrayLike, length: int | None = None) -> Floats:
    """Return `values` as a finite 1-D float array. A float array is not copied."""
    vector = np.asarray(values)
    if vector.dtype.kind not in "biuf":
        raise TypeError(f"{name} must contain real numbers, not {vector.dtype}")
    if vector.ndim != 1 or vector.size == 0 or length not in (None, vector.size):
        expected = (
            "a vector that is not empty" if length is None else f"a vector of length {length}"
        )
        raise ValueError(f"{name} must be {expected}, but has shape {vector.shape}")
    is_finite = np.isfinite(vector)
    if not is_finite.all():
        index = int(is_finite.argmin())
        raise ValueError(f"{name} must be finite, but entry {index} is {vector[index]}")
    return vector if vector.dtype.kind == "f" else vector.astype(float)


def check_columns(name: str, values: ArrayLike) -> Floats:
    """Apply `check_vector` to a vector, or to each column of a matrix, and keep the shape."""
    array = np.asarray(values)
    if array.ndim != 2 or not array.size:
        return check_vector(name, array)
    if array.shape[1] >= len(array):
        raise ValueError(
            f"{name} must be a vector, or have more rows than columns, but has shape {array.shape}"
        )
    for index, column in enumerate(array.T):
        check_vector(f"column {index} of {name}", column)
    return array if array.dtype.kind == "f" else array.astype(float)


def check_weights(weights: ArrayLike | None, length: int) -> Floats:
    """Return non-negative `weights` normalised to sum to 1, or uniform weights for None."""
    if weights is None:
        return np.full(length, 1 / length)
    values = check_vector("weights", weights, length).astype(float)
    if values.min() < 0 or values.max() == 0:
        raise ValueError(f"weights must not be negative or all zero; the minimum is {values.min()}")
    # Scaling by a power of two is exact, and prevents overflow in the sum.
    values = np.ldexp(values, -math.frexp(values.max())[1])
    return values / values.sum()
