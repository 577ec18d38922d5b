"""Arrays that start at a cache line, so that no SIMD load of theirs spans two lines."""

import collections
import math
import weakref
from typing import Any

import numpy as np

from .jit import Array

_LINE_BYTES = 64
# Below this size a pass over an array takes about as long as aligning it.
_MIN_POOLED_BYTES = 1 << 19
# An iteration frees about this many temporary arrays before it allocates them again.
_MAX_FREE_COUNT = 6

# The free buffers of each size. Only arrays that are in use keep their pool alive.
_pools: weakref.WeakValueDictionary[int, collections.deque[Array]] = weakref.WeakValueDictionary()


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return a C-contiguous array of zeros whose address is a multiple of 64."""
    size, item_size = math.prod(shape), np.dtype(dtype).itemsize
    buffer = np.zeros(size + _LINE_BYTES // item_size, dtype)
    offset = -buffer.ctypes.data % _LINE_BYTES // item_size
    return buffer[offset : offset + size].reshape(shape)


def allocate_pooled(shape: tuple[int, ...], dtype: np.dtype, aligned_index: int = 0) -> Array:
    """Return an uninitialised array. A large one has entry `aligned_index` at a cache line.

    It reuses the memory of freed arrays, since the operating system must clear each new page.
    """
    byte_count = math.prod(shape) * dtype.itemsize
    if byte_count < _MIN_POOLED_BYTES:
        return np.empty(shape, dtype)
    return np.asarray(_PooledBuffer(byte_count, shape, dtype, aligned_index))


class _PooledBuffer:
    """The base of an array and its views, which returns their memory to the pool after them."""

    def __init__(
        self, byte_count: int, shape: tuple[int, ...], dtype: np.dtype, aligned_index: int
    ) -> None:
        pool = _pools.setdefault(byte_count, collections.deque(maxlen=_MAX_FREE_COUNT))
        try:
            buffer = pool.pop()
        except IndexError:
            buffer = np.empty(byte_count + _LINE_BYTES, np.uint8)
        weakref.finalize(self, pool.append, buffer).atexit = False
        address = buffer.ctypes.data
        address += -(address + aligned_index * dtype.itemsize) % _LINE_BYTES
        self.__array_interface__ = {
            "shape": shape,
            "typestr": dtype.str,
            "data": (address, False),
            "version": 3,
        }
