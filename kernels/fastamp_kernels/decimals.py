"""Correctly rounded conversion of decimal numbers to the bits of a float64.

The significand is multiplied by a 128-bit power of ten, as in Lemire, "Number parsing at a gigabyte
per second" (2021). A number whose rounding that product does not determine is left to the caller.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic

from .jit import Array, jit_inline

# In this range of exponents, every nonzero significand of up to 19 digits gives a normal float64.
_MIN_EXPONENT, _MAX_EXPONENT = -307, 289
_DIGIT_SCALES = 10 ** np.arange(9, dtype=np.uint64)
_ONES = 0x0101010101010101
_ZERO, _NINE, _MINUS, _PLUS, _POINT, _LETTER_D, _LETTER_E = b"09-+.de"
_LOWER_CASE_BIT = 0x20
_u64 = np.uint64


def _truncate_power(exponent: int) -> tuple[int, int, int]:
    """Return the two leading words of 10^exponent, and the biased binary exponent of bit 0."""
    scaled = 10 ** max(exponent, 0) * 2**1200 // 10 ** max(-exponent, 0)
    high, low = divmod(scaled >> (scaled.bit_length() - 128), 1 << 64)
    return high, low, scaled.bit_length() - 1200 + 1022


_POWERS = np.array(list(map(_truncate_power, range(_MIN_EXPONENT, _MAX_EXPONENT + 1))), np.uint64)


@intrinsic
def _multiply_high(_: Any, left: Any, right: Any) -> Any:
    """Return the high word of the product of two uint64."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate_code


@intrinsic
def _load_word(_: Any, text: Any, index: Any) -> Any:
    """Return the 8 bytes from `text[index]` as a little-endian uint64."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.gep(arguments[0], [arguments[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(text, types.uint64), generate_code


@jit_inline
def _read_digits(text: Array, index: Any, significand: Any) -> tuple[Any, Any, int]:
    """Append the digits at `index`. Return their end, the significand and the omitted count."""
    # Up to 8 digits at once, without a branch on their count.
    while significand < _u64(10**11):
        word = _load_word(text, index) ^ _u64(_ZERO * _ONES)
        count = trailing_zeros((word | word + _u64(0x76 * _ONES)) & _u64(0x80 * _ONES)) >> _u64(3)
        half_shift = _u64(32) - _u64(4) * count  # a shift by 64 bits is undefined
        word = word << half_shift << half_shift
        word = (word * _u64(10) + (word >> _u64(8))) & _u64(0x00FF00FF00FF00FF)
        word = (word * _u64(100) + (word >> _u64(16))) & _u64(0x0000FFFF0000FFFF)
        word = (word * _u64(10_000) + (word >> _u64(32))) & _u64(0xFFFFFFFF)
        if count < _u64(8):
            return index + count, significand * _DIGIT_SCALES[count] + word, 0
        index, significand = index + _u64(8), significand * _u64(10**8) + word
    omitted_count = 0
    while _ZERO <= text[index] <= _NINE:
        if significand < _u64(10**18):
            significand = significand * _u64(10) + _u64(text[index] - _ZERO)
        else:
            omitted_count += 1
        index += _u64(1)
    return index, significand, omitted_count


@jit_inline
def _round_to_bits(significand: Any, exponent: int, is_truncated: bool) -> tuple[Any, bool]:
    """Return the bits of significand · 10^exponent, and whether they are certain."""
    if significand == 0 or not _MIN_EXPONENT <= exponent <= _MAX_EXPONENT:
        return _u64(0), significand == 0
    row, shift = _u64(exponent - _MIN_EXPONENT), leading_zeros(significand)
    significand <<= shift
    carry = _multiply_high(significand, _POWERS[row, 1])
    low = significand * _POWERS[row, 0] + carry
    high = _multiply_high(significand, _POWERS[row, 0]) + _u64(low < carry)
    # The exact product exceeds (high, low) by under 2 units of `low`. Omitted digits add under
    # 2^shift units of `high`. Rounding is certain if no midpoint lies in that interval.
    lower = high - _u64(low == 0)
    upper = high + _u64(low >= ~_u64(1)) + (_u64(2 * is_truncated) << shift)
    top_bit = high >> _u64(63)
    guard_bit = _u64(9) + top_bit
    rounded = ((lower >> guard_bit) + _u64(1)) >> _u64(1)
    is_certain = rounded == ((upper >> guard_bit) + _u64(1)) >> _u64(1)
    # The significand's leading bit, and a carry from rounding it up, add to the exponent field.
    return ((_POWERS[row, 2] + _u64(62) + top_bit - shift) << _u64(52)) + rounded, is_certain


@jit_inline
def parse_decimal(text: Array, index: Any, decimal_mark: int) -> tuple[Any, Any, bool, bool]:
    """Parse a number at uint64 `index` of the pointer `text`. A newline and 7 bytes must follow it.

    Return its bits, its end, whether it is valid and certain, and whether it has only digits.
    """
    is_negative = text[index] == _MINUS
    index += _u64(is_negative | (text[index] == _PLUS))
    start = index
    if _ZERO <= text[index] <= _NINE and not _ZERO <= text[index + _u64(1)] <= _NINE:
        # One digit is common before a decimal mark, and this branch on it has less latency.
        index, significand, omitted_count = index + _u64(1), _u64(text[index] - _ZERO), 0
    else:
        index, significand, omitted_count = _read_digits(text, index, _u64(0))
    is_valid, is_integer, fraction_length = index > start, True, 0
    if text[index] == decimal_mark:
        start = index + _u64(1)
        index, significand, count = _read_digits(text, start, significand)
        omitted_count, fraction_length = omitted_count + count, int(np.int64(index - start))
        is_valid, is_integer = fraction_length > 0 or (is_valid and decimal_mark == _POINT), False
    exponent = omitted_count - fraction_length

    letter = text[index] | _LOWER_CASE_BIT
    if letter == _LETTER_E or letter == _LETTER_D:  # noqa: SIM109
        sign = text[index + _u64(1)]
        has_sign = (sign == _MINUS) | (sign == _PLUS)
        index = start = index + _u64(1 + has_sign)
        magnitude, is_integer = 0, False
        while _ZERO <= text[index] <= _NINE and magnitude < 1000:
            magnitude, index = 10 * magnitude + (text[index] - _ZERO), index + _u64(1)
        exponent += -magnitude if sign == _MINUS else magnitude
        is_fortran = has_sign and fraction_length > 0 and decimal_mark == _POINT
        is_valid &= index > start and (letter == _LETTER_E or is_fortran)
    bits, is_certain = _round_to_bits(significand, exponent, omitted_count > 0)
    return bits | _u64(is_negative) << _u64(63), index, is_valid and is_certain, is_integer
