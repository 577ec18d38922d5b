"""A Haar rotation of vectors so short that Python's overhead would exceed the arithmetic."""

import threading
from typing import Any

import numpy as np

from fastamp.backends.block import Block
from fastamp.backends.cpu import CPU
from fastamp.utils.memory import require_memory
from fastamp.utils.types import Floats
from fastamp_kernels.gaussians import draw_keys
from fastamp_kernels.haar import rotate_in_place
from fastamp_kernels.rows import allocate_rows

#: Up to this length a pass over a run's directions is too short to share between threads.
MAX_SHORT_LENGTH = 1 << 13
_INITIAL_CAPACITY = 16


class ShortHaarRotation:
    """`HaarRotation` for float64 host vectors, in one kernel call. It draws the same matrix."""

    vectors_per_product = 2

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._size, self._count, self._lock = size, 0, threading.Lock()
        self._bases = allocate_rows((2, _INITIAL_CAPACITY), size)
        self._keys = draw_keys(rng, size)

    def rotate_vector(self, vector: Block, transpose: bool = False) -> Block:
        size, out = self._size, np.zeros(self._bases.shape[2])
        out[:size] = CPU.transfer_to_host(vector)[0]
        with self._lock:
            if self._count == self._bases.shape[1]:
                self._bases = self._copy_bases()
            arguments = self._bases, self._count, self._keys, size, out, int(transpose)
            self._count = rotate_in_place(*arguments)
        return CPU.transfer_from_host(out[:size], out.dtype)

    def fork(self) -> ShortHaarRotation:
        other = object.__new__(ShortHaarRotation)
        other.__setstate__(self.__getstate__())
        return other

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {**vars(self), "_bases": self._copy_bases(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _copy_bases(self) -> Floats:
        """Return the rows in use, with room for as many more."""
        count, size = self._count, self._size
        capacity = min(max(2 * count, _INITIAL_CAPACITY), size + 1)
        require_memory(16 * capacity * size, "a haar operator", 'sampler="fast" does not grow')
        bases = allocate_rows((2, capacity), size)
        bases[:, :count] = self._bases[:, :count]
        return bases
