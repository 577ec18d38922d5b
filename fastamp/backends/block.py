"""Blocks of vectors, lists of blocks, and the sums that a pass over them returns."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastamp.utils.types import Floats
from fastamp_kernels.update import NO_ADDRESSES, get_address

type Shape = tuple[int, int]


class Block:
    """k contiguous vectors of one length. Only the back end that created it reads its entries."""

    __slots__ = ("_data",)

    def __init__(self, data: Any) -> None:
        self._data = data

    @property
    def shape(self) -> Shape:
        """The vector count k and the length."""
        return self._data.shape

    @property
    def dtype(self) -> np.dtype:
        """The type of the entries: float32 or float64."""
        return self._data.dtype

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self._data.nbytes

    def split_vectors(self) -> list[Block]:
        """Return a one-vector view of each of the k vectors."""
        return [type(self)(self._data[index : index + 1]) for index in range(len(self._data))]


class BlockList:
    """A growing list of blocks of one shape and dtype, which a kernel reads without a copy.

    An entry may be `None`. As a probe it gives zero, and as a term it must have weight zero.
    """

    __slots__ = ("_addresses", "_blocks", "_buffer", "_vector_count")

    def __init__(self, blocks: Iterable[Block | None] = (), vector_count: int = 1) -> None:
        self._blocks: list[Any] = []
        self._vector_count = vector_count
        self._buffer = np.zeros(32 * vector_count, np.intp)
        self._addresses = NO_ADDRESSES
        for block in blocks:
            self.append(block)

    def append(self, block: Block | None) -> None:
        """Add a block of `vector_count` vectors, or an empty entry."""
        start, count = len(self._addresses), self._vector_count
        if start == len(self._buffer):
            self._buffer = np.concatenate((self._buffer, np.zeros(start + count, np.intp)))
        if block is not None:
            data = block._data
            if len(data) != count:
                raise ValueError(f"block must hold {count} vectors, got shape {block.shape}")
            self._buffer[start] = address = get_address(data)
            if count > 1:
                self._buffer[start : start + count] = address + data.strides[0] * np.arange(count)
        self._blocks.append(block)
        self._addresses = self._buffer[: start + count]

    def release(self, index: int) -> None:
        """Replace one block by an empty entry, so that its memory can be freed."""
        self._blocks[index], count = None, self._vector_count
        for vector_index in range(index * count, (index + 1) * count):
            self._addresses[vector_index] = 0

    def select_range(self, start: int | None, stop: int | None = None) -> BlockList:
        """Return the list of blocks `[start:stop]`, for use before this list changes."""
        view, count = BlockList.__new__(BlockList), self._vector_count
        view._blocks, view._vector_count = self._blocks[start:stop], count
        view._addresses = view._buffer = self._addresses[
            start and start * count : stop and stop * count
        ]
        return view

    def __len__(self) -> int:
        return len(self._blocks)

    def __getitem__(self, index: int) -> Block:
        return self._blocks[index]

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockList, (self._blocks, self._vector_count)  # a copy has other addresses


NO_BLOCKS = BlockList()


class Moments:
    """The float64 sums from one pass over a block of k vectors, with P probe vectors.

    Row i of the sums holds vector i's inner products with the probes and with the k vectors, and
    then the sum of the denoiser's slopes.
    """

    __slots__ = ("_sums",)

    def __init__(self, sums: Floats) -> None:
        self._sums = sums

    @property
    def inner_products(self) -> Floats:
        """The k × (P + k) matrix of `probe_products` followed by the block's Gram matrix."""
        return self._sums[:, :-1]

    @property
    def probe_products(self) -> Floats:
        """The k × P inner products with the probes."""
        return self._sums[:, : -1 - len(self._sums)]

    @property
    def squared_norm(self) -> float:
        """The block's squared Frobenius norm."""
        sums = self._sums
        return sums.item(-2) if len(sums) == 1 else float(sums[:, -1 - len(sums) : -1].trace())

    @property
    def slope_sum(self) -> float:
        """Ση′ over the whole block: the trace of the summed Jacobian."""
        sums = self._sums
        return sums.item(-1) if len(sums) == 1 else float(sums[:, -1].sum())
