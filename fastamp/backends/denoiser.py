"""The two forms in which a back end takes an entrywise denoiser η."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastamp.utils.types import Floats


class KernelDenoiser(NamedTuple):
    """A compiled denoiser: one of the kinds in `fastamp_kernels.denoisers`, and its parameters."""

    kind: int
    table: Floats


class FunctionDenoiser(NamedTuple):
    """A denoiser that is written in Python.

    Parameters
    ----------
    function : callable
        `function(r) -> (value, slope)`, for a host vector `r` that it may overwrite. `slope` is
        the derivative of `value` at each entry, or one number.
    """

    function: Callable[[Floats], tuple[Any, Any]]


type Denoiser = KernelDenoiser | FunctionDenoiser


def validate_denoiser_output(output: Any) -> tuple[Any, Any]:
    """Return the output of a user's denoiser as (value, slope), or raise `TypeError`."""
    if not (isinstance(output, tuple | list) and len(output) == 2):
        raise TypeError(
            f"a denoiser must return the pair (value, slope), but returned {type(output).__name__}"
        )
    return output[0], output[1]


def convert_denoiser_value(value: Any, length: int, dtype: np.dtype) -> Floats:
    """Validate the value that a user's denoiser returned, and copy it to a new vector."""
    if np.shape(value) != (length,):
        raise ValueError(
            f"the denoiser returned a value of shape {np.shape(value)}, not ({length},)"
        )
    if np.iscomplexobj(value):
        raise TypeError("the denoiser returned a complex value; it must be real")
    with np.errstate(over="ignore"):  # the loop reports an overflow as divergence
        return np.array(value, dtype)


def compute_mean_slope(slope: Any, length: int) -> float:
    """Validate the slope that a user's denoiser returned, and average it over the entries."""
    if np.shape(slope) not in ((), (length,)):
        raise ValueError(
            f"the denoiser returned a slope of shape {np.shape(slope)}; it must be one "
            f"number or have shape ({length},)"
        )
    return float(np.mean(slope, dtype=float))


def apply_function_denoiser(
    denoiser: FunctionDenoiser, vectors: Floats, slopes: Floats | None
) -> Floats:
    """Denoise the rows of a host array in place, and return each row's sum of slopes."""
    count, length = vectors.shape
    slope_sums = np.empty(count)
    for index in range(count):
        value, slope = validate_denoiser_output(denoiser.function(vectors[index]))
        value = convert_denoiser_value(value, length, vectors.dtype)
        slope_sums[index] = length * compute_mean_slope(slope, length)
        if slopes is not None:
            slopes[index] = slope
        vectors[index] = value  # last, since `slope` may be a view of the input
    return slope_sums
