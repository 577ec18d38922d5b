"""Branch-free elementary functions, accurate to a few units in the last place.

Numba's `math` functions call the C library for each value, so they do not vectorise. These do.
"""

import functools
import math
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import jit_inline

_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
# Adding this rounds a small float to an integer, stored in the low bits of the mantissa.
_ROUNDING_BIAS = 1.5 * 2.0**52
_ONE_BITS = 1023 << 52
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))

# Taylor coefficients, highest degree first.
_EXPM1_SERIES = tuple(1 / math.factorial(k) for k in range(13, 0, -1))
_ATANH_SERIES = tuple(1 / k for k in range(21, 0, -2))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))
_COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))


def _make_bitcast(source_type: Any, target_type: Any) -> Any:
    @intrinsic
    def bitcast(typing_context: Any, value: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target_type))

        return target_type(source_type), generate_code

    return bitcast


cast_to_bits = _make_bitcast(types.float64, types.int64)
cast_from_bits = _make_bitcast(types.int64, types.float64)


@intrinsic
def _evaluate_polynomial(typing_context: Any, coefficients: Any, x: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

        # Horner's rule in x² for the even and the odd powers halves the latency.
        *terms, constant = cgutils.unpack_tuple(builder, args[0])
        x, square = args[1], builder.fmul(args[1], args[1])
        even, odd = (
            functools.reduce(lambda value, term: multiply_add(value, square, term), half[::-1])
            for half in (terms[-2::-2], terms[::-2])
        )
        return multiply_add(multiply_add(even, x, odd), x, constant)

    return types.float64(coefficients, types.float64), generate_code


@jit_inline
def _split_exp(x: float) -> tuple[float, float]:
    """Return (s, p) with eˣ = s·(1 + p) and s a power of two."""
    biased = x * (1 / math.log(2)) + _ROUNDING_BIAS
    exponent = biased - _ROUNDING_BIAS
    remainder = (x - exponent * _LN2_HIGH) - exponent * _LN2_LOW
    scale = cast_from_bits((cast_to_bits(biased) << 52) + _ONE_BITS)
    return scale, remainder * _evaluate_polynomial(_EXPM1_SERIES, remainder)


@jit_inline
def exp(x: float) -> float:
    """Return eˣ for x ≤ 0, clamped to at least e⁻³⁰⁰ to avoid slow subnormal arithmetic."""
    scale, remainder_expm1 = _split_exp(-300.0 if x < -300.0 else x)
    return scale * remainder_expm1 + scale


@jit_inline
def tanh(x: float) -> float:
    """Compute the hyperbolic tangent of a scalar.

    Unlike `math.tanh`, it vectorises inside jitted loops.

    Parameters
    ----------
    x : float
        The argument. Infinity gives ±1 and NaN gives NaN.

    Returns
    -------
    float
        tanh x in float64, accurate to a few units in the last place.

    Examples
    --------
    >>> round(tanh(0.5), 6)
    0.462117
    """
    magnitude = abs(np.float64(x))
    scale, remainder_expm1 = _split_exp(2.0 * (20.0 if magnitude > 20.0 else magnitude))
    expm1 = scale * remainder_expm1 + (scale - 1.0)
    return math.copysign(expm1 / (expm1 + 2.0), x)


@jit_inline
def log(x: float) -> float:
    """Return the natural logarithm of a positive, normal x."""
    biased_exponent = (cast_to_bits(x) + (_ONE_BITS - _SQRT_HALF_BITS)) >> 52
    mantissa = cast_from_bits(cast_to_bits(x) - (biased_exponent << 52) + _ONE_BITS)
    biased_float = cast_from_bits(biased_exponent + cast_to_bits(_ROUNDING_BIAS))
    exponent = biased_float - (_ROUNDING_BIAS + 1023.0)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return exponent * math.log(2) + 2.0 * ratio * _evaluate_polynomial(_ATANH_SERIES, ratio * ratio)


@jit_inline
def sincos(angle: float) -> tuple[float, float]:
    """Return the sine and the cosine, for |angle| ≤ π/2."""
    square = angle * angle
    sine = angle * _evaluate_polynomial(_SINE_SERIES, square)
    return sine, _evaluate_polynomial(_COSINE_SERIES, square)
