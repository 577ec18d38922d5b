"""One round of the fast random rotation: signs, Hadamard transforms and a permutation.

A vector is split into chunks of one or two cache lines. A round multiplies them by random signs,
transforms each tile of chunks in the L1 cache, and scatters the chunks by a random permutation.
It makes one pass over memory at any vector length.
"""

import math

import numpy as np

from .butterflies import CHUNK_SIZE, apply_butterfly, flush_streams, load_chunk, stream_chunk
from .jit import Array, jit_inline, jit_internal, jit_kernel
from .pointers import Pointer, allocate_stack, get_pointer, offset_pointer, prefetch
from .pool import partitioned, run_parallel
from .simd import SimdVector, apply_lane_hadamard, get_lane_count, multiply, splat, store
from .threads import choose_thread_count, get_partition_range

SIGN_OFFSET_COUNT = 2048
_CHUNKS_PER_TILE = 256
_TILE_SIZE = CHUNK_SIZE * _CHUNKS_PER_TILE
_PREFETCH_DISTANCE = 16
# A round's input and output of this size exceed a typical last-level cache.
_MIN_STREAMED_BYTES = 1 << 24


@jit_internal
def _transform_tile(tile: Pointer, size: int) -> None:
    """Apply the Walsh-Hadamard stages between chunks, three stages per pass."""
    lane_count, stride = get_lane_count(tile), CHUNK_SIZE
    while 8 * stride <= size:
        for group in range(0, size, 8 * stride):
            for i in range(group, group + stride, lane_count):
                apply_butterfly(offset_pointer(tile, i), stride, 8)
        stride *= 8
    for i in range(0, stride if stride < size else 0, lane_count):
        if 4 * stride == size:
            apply_butterfly(offset_pointer(tile, i), stride, 4)
        else:
            apply_butterfly(offset_pointer(tile, i), stride, 2)


@jit_inline
def _load_signs(signs: Pointer, chunk: int, permuted_chunk: int) -> SimdVector:
    return load_chunk(signs, (permuted_chunk * 40503 + chunk * 769) & (SIGN_OFFSET_COUNT - 1))


@jit_inline
def _prefetch_permuted_chunk(values: Pointer, indices: Pointer, chunk: int, end: int) -> None:
    start = CHUNK_SIZE * np.intp(indices[min(chunk + _PREFETCH_DISTANCE, end - 1)])
    prefetch(offset_pointer(values, start))
    prefetch(offset_pointer(values, start + CHUNK_SIZE - 1))


@partitioned
@jit_kernel
def _transform_partition(
    partition: int,
    partition_count: int,
    x: Array,
    out: Array,
    permutation: Array,
    signs: Array,
    forward: bool,
    is_streamed: bool,
) -> None:
    source, target, indices = get_pointer(x), get_pointer(out), get_pointer(permutation)
    tile, sign_values = allocate_stack(_TILE_SIZE, source[0]), get_pointer(signs)
    begin, end = get_partition_range(partition, partition_count, len(permutation), _CHUNKS_PER_TILE)
    while begin < end:
        chunk_count = _CHUNKS_PER_TILE
        while begin + chunk_count > end:  # the remainder forms smaller power-of-two tiles
            chunk_count //= 2
        scale = 1.0 / math.sqrt(chunk_count * CHUNK_SIZE)
        for chunk in range(begin, begin + chunk_count):
            permuted_chunk = np.intp(indices[chunk])
            value = load_chunk(source, CHUNK_SIZE * (chunk if forward else permuted_chunk))
            if forward:
                value = multiply(value, _load_signs(sign_values, chunk, permuted_chunk))
            else:
                _prefetch_permuted_chunk(source, indices, chunk, end)
            store(tile, CHUNK_SIZE * (chunk - begin), apply_lane_hadamard(value))
        _transform_tile(tile, chunk_count * CHUNK_SIZE)
        for chunk in range(begin, begin + chunk_count):
            permuted_chunk = np.intp(indices[chunk])
            value = load_chunk(tile, CHUNK_SIZE * (chunk - begin))
            value = multiply(value, splat(scale, value))
            if not forward:
                value = multiply(value, _load_signs(sign_values, chunk, permuted_chunk))
            index = CHUNK_SIZE * (permuted_chunk if forward else chunk)
            if is_streamed:
                stream_chunk(target, index, value)
            else:
                if forward:
                    _prefetch_permuted_chunk(target, indices, chunk, end)
                store(target, index, value)
        begin += chunk_count
    flush_streams()


def apply_hadamard_round(
    x: Array, out: Array, permutation: Array, signs: Array, forward: bool
) -> None:
    """Apply one orthogonal round, or its inverse, to `CHUNK_SIZE * len(permutation)` entries.

    `signs` contains `SIGN_OFFSET_COUNT + CHUNK_SIZE` values of ±1 in x's dtype.
    """
    size = CHUNK_SIZE * len(permutation)
    if not x.shape == out.shape == (size,):
        raise ValueError(f"x and out must have shape ({size},), got {x.shape} and {out.shape}")
    is_streamed = out.nbytes >= _MIN_STREAMED_BYTES and out.ctypes.data % 64 == 0
    arguments = x, out, permutation, signs, forward, is_streamed
    run_parallel(_transform_partition, choose_thread_count(8 * x.nbytes), *arguments)
