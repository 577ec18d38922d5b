"""Random rotations: two that are never built as matrices, and one that is."""

import copy
import math
import threading
from typing import Any, Protocol

import numpy as np
from scipy.linalg import get_lapack_funcs

from fastamp.backends.base import Backend, HadamardRound
from fastamp.backends.block import Block
from fastamp.utils.memory import MemoryGuard
from fastamp.utils.types import Floats
from fastamp_kernels.gaussians import sample_standard_normal
from fastamp_kernels.hadamard import CHUNK_SIZE, SIGN_OFFSET_COUNT

from .basis import OrthonormalBasis

_ROUND_COUNT = 3


class Rotation(Protocol):
    """One fixed orthogonal matrix O."""

    #: The number of vectors of length N that each product adds to its storage.
    vectors_per_product: int

    def rotate_vector(self, vector: Block, transpose: bool = False) -> Block:
        """Return O·`vector`, or Oᵀ·`vector`."""

    def fork(self) -> Rotation:
        """Return a copy that agrees on all products so far."""


class HaarRotation:
    """A Haar-distributed rotation, drawn only along the directions that are queried.

    It stores orthonormal U and V with OV = U (Lu, "Householder Dice", 2021). The realization of O
    depends on the order of the queries; its distribution does not.
    """

    vectors_per_product = 2

    def __init__(
        self, size: int, dtype: np.dtype, rng: np.random.Generator, backend: Backend
    ) -> None:
        self._bases = [OrthonormalBasis(size, dtype, backend) for _ in range(2)]
        self._rng, self._lock = rng, threading.Lock()
        self._memory_guard = MemoryGuard(
            "one more product with a haar operator, which grows with each,",
            'sampler="fast" does not grow',
        )

    def rotate_vector(self, vector: Block, transpose: bool = False) -> Block:
        source, target = self._bases[::-1] if transpose else self._bases
        with self._lock:
            self._memory_guard.reserve(self.vectors_per_product * vector.nbytes)
            self._complete_pair()
            coordinates = source.append_vector(vector)
            self._complete_pair()
            return target.build_vector(coordinates)

    def _complete_pair(self) -> None:
        """Draw the image of a new direction, also if an interrupt came between the two."""
        shorter, longer = sorted(self._bases, key=len)
        if len(shorter) < len(longer):
            shorter.append_random_vector(self._rng)

    def fork(self) -> HaarRotation:
        with self._lock:
            other = copy.copy(self)
            bases = [basis.fork() for basis in self._bases]
            vars(other).update(_bases=bases, _rng=copy.deepcopy(self._rng))
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())


class FastRotation:
    """Three rounds of random signs, Hadamard transforms and permutations, in O(N) time."""

    vectors_per_product = 0

    def __init__(
        self, size: int, dtype: np.dtype, rng: np.random.Generator, backend: Backend
    ) -> None:
        chunk_count, remainder = divmod(size, CHUNK_SIZE)
        self._backend = backend
        self._rounds = [
            HadamardRound(
                # The entries beyond a whole number of chunks are skipped at alternate ends.
                slice(remainder, size) if index % 2 else slice(0, size - remainder),
                rng.permutation(np.arange(chunk_count, dtype=np.uint32)),
                rng.choice(np.array([-1, 1], dtype), SIGN_OFFSET_COUNT + CHUNK_SIZE),
            )
            for index in range(_ROUND_COUNT)
        ]

    def rotate_vector(self, vector: Block, transpose: bool = False) -> Block:
        return self._backend.apply_hadamard_rounds(self._rounds, vector, transpose)

    def fork(self) -> FastRotation:
        return self


def sample_haar_matrix(
    size: int, dtype: np.dtype, rng: np.random.Generator, row_count: int | None = None
) -> Floats:
    """Return a Haar orthogonal matrix, or its first `row_count` rows, up to each row's sign.

    The reflectors in the QR decomposition of a Gaussian matrix are those of independent Gaussian
    vectors (Stewart, 1980), so they are drawn directly.
    """
    row_count = row_count or size
    reflectors = sample_standard_normal(row_count * size, dtype, rng).reshape(row_count, size)
    scales = np.empty(row_count, dtype)
    for k, row in enumerate(reflectors):
        norm = math.copysign(math.sqrt(np.einsum("i,i", row[k:], row[k:], dtype=float)), row[k])
        scales[k] = 1 + row[k] / norm
        row[k + 1 :] /= row[k] + norm
    expand_reflectors = get_lapack_funcs("orgqr", (reflectors,))
    return expand_reflectors(reflectors.T, scales, lwork=64 * row_count, overwrite_a=True)[0].T
