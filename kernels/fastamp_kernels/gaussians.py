"""Gaussian samples as a function of (key, position), independent of the thread count.

SplitMix64 (Steele, Lea and Flood, 2014) generates the bits for the Box-Muller transform.
"""

import math

import numpy as np

from .allocation import allocate_pooled
from .elementary import cast_from_bits, cast_to_bits, log, sincos
from .jit import Array, jit_inline, jit_kernel
from .pointers import allocate_stack, get_pointer, offset_pointer
from .pool import partitioned, run_parallel
from .threads import choose_thread_count, get_partition_range

_PAIR_COUNT = 128
_CHUNK_SIZE = 2 * _PAIR_COUNT


@jit_inline
def _generate_bits(key: int, position: int) -> np.uint64:
    bits = np.uint64(key) + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit_inline
def _convert_to_uniform(bits: np.uint64) -> float:
    """Map random `bits` to a uniform value in [1, 2)."""
    return cast_from_bits(np.int64(bits >> np.uint64(12)) | cast_to_bits(1.0))


@partitioned
@jit_kernel
def fill_normal(partition: int, partition_count: int, out: Array, key: int) -> None:
    """Fill one partition of `out` from the random stream that `key` selects."""
    radii, phases = allocate_stack(_PAIR_COUNT, 0.0), allocate_stack(_PAIR_COUNT, 0.0)
    chunk = allocate_stack(_CHUNK_SIZE, 0.0)
    begin, end = get_partition_range(partition, partition_count, out.size, _CHUNK_SIZE)
    for start in range(begin, end, _CHUNK_SIZE):
        # Short loops keep their constants in registers, which one long loop cannot.
        for i in range(_PAIR_COUNT):
            bits = _generate_bits(key, start + i)
            radii[i] = 2.0 - _convert_to_uniform(bits)
            chunk[i] = cast_from_bits(np.int64(bits << np.uint64(63)))  # sign from an unused bit
            phases[i] = _convert_to_uniform(_generate_bits(key, start + _PAIR_COUNT + i))
        for i in range(_PAIR_COUNT):
            radii[i] = math.copysign(math.sqrt(-2.0 * log(radii[i])), chunk[i])
        for i in range(_PAIR_COUNT):
            sine, cosine = sincos(math.pi * (phases[i] - 1.5))
            chunk[i], chunk[_PAIR_COUNT + i] = radii[i] * sine, radii[i] * cosine
        target = offset_pointer(get_pointer(out), start)
        for i in range(min(_CHUNK_SIZE, end - start)):
            target[i] = chunk[i]


def draw_keys(rng: np.random.Generator, count: int) -> Array:
    """Return `count` keys of `fill_normal`, the same as if they were drawn one at a time."""
    return (rng.bit_generator.random_raw(count) >> 1).view(np.int64)


def sample_standard_normal(count: int, dtype: np.dtype, rng: np.random.Generator) -> Array:
    """Return `count` standard normal samples, keyed by one value from `rng`."""
    out = allocate_pooled((count,), dtype)
    run_parallel(fill_normal, choose_thread_count(100 * count), out, draw_keys(rng, 1).item())
    return out
