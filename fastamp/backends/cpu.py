"""The back end for host memory, on the Numba kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastamp.utils.types import Floats
from fastamp_kernels.allocation import allocate_pooled
from fastamp_kernels.denoisers import IDENTITY, NO_TABLE
from fastamp_kernels.diagonal import compute_secular_sums, compute_singular_sums, multiply_diagonal
from fastamp_kernels.expectations import run_backward_pass
from fastamp_kernels.fitting import count_below_thresholds
from fastamp_kernels.gaussians import sample_standard_normal
from fastamp_kernels.hadamard import apply_hadamard_round
from fastamp_kernels.polynomials import combine_polynomials, compute_polynomial_sums
from fastamp_kernels.probes import advance_probes
from fastamp_kernels.product import multiply_symmetric
from fastamp_kernels.sparse import multiply_sparse
from fastamp_kernels.update import NO_ADDRESSES, combine_vectors

from .base import Backend, HadamardRound, Recurrence, Storage, StoredMatrix, StoredTable
from .block import NO_BLOCKS, Block, BlockList, Moments, Shape
from .denoiser import Denoiser, FunctionDenoiser, apply_function_denoiser
from .dense_table import DenseTable
from .packed import PackedMatrix
from .sparse_table import SparseTable

_NO_WEIGHTS = np.empty(0)


class CpuBackend(Backend):
    """A block wraps a C-contiguous, writable NumPy array."""

    def transfer_from_host(self, array: Floats, dtype: np.dtype) -> Block:
        if array.dtype != dtype or not array.flags.carray:
            array = np.array(array, dtype, order="C")
        return Block(array if array.ndim == 2 else array[None])

    def transfer_to_host(self, block: Block) -> Floats:
        return block._data

    def allocate_block(self, shape: Shape, dtype: np.dtype) -> Block:
        return Block(allocate_pooled(shape, dtype))

    def sample_normal(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Block:
        return Block(sample_standard_normal(shape[0] * shape[1], dtype, rng).reshape(shape))

    def copy_block(self, block: Block, out: Block | None = None) -> Block:
        out = out or self.allocate_block(block.shape, block.dtype)
        np.copyto(out._data, block._data)
        return out

    def stack_blocks(self, blocks: Sequence[Block]) -> Block:
        return Block(np.concatenate([block._data for block in blocks]))

    def scale_block(self, block: Block, factor: float, out: Block | None = None) -> Block:
        return Block(np.multiply(block._data, float(factor), _get_output(block, out)))

    def divide_block(self, block: Block, divisor: float, out: Block | None = None) -> Block:
        return Block(np.divide(block._data, float(divisor), _get_output(block, out)))

    def compute_extrema(self, block: Block) -> tuple[float, float]:
        return float(block._data.min()), float(block._data.max())

    def compute_inner_products(self, block: Block, probes: BlockList = NO_BLOCKS) -> Moments:
        return Moments(
            combine_vectors(block._data, NO_ADDRESSES, _NO_WEIGHTS, probes._addresses, write=False)
        )

    def combine_blocks(
        self,
        out: Block,
        terms: BlockList,
        weights: Floats,
        probes: BlockList = NO_BLOCKS,
        base: Block | None = None,
        base_weight: float = 1.0,
        denoiser: Denoiser | None = None,
        slopes: Block | None = None,
    ) -> Moments:
        data, slope_data = out._data, None if slopes is None else slopes._data
        if isinstance(denoiser, FunctionDenoiser):
            self.combine_blocks(out, terms, weights, NO_BLOCKS, base, base_weight)
            slope_sums = apply_function_denoiser(denoiser, data, slope_data)
            moments = self.compute_inner_products(out, probes)
            moments._sums[:, -1] = slope_sums
            return moments
        kind, table = denoiser or (IDENTITY, NO_TABLE)
        sums = combine_vectors(
            data,
            terms._addresses[len(terms._addresses) - weights.shape[-1] :],
            weights if weights.ndim == 1 else weights.ravel(),
            probes._addresses,
            base and base._data,
            base_weight,
            kind,
            table,
            slope_data,
        )
        return Moments(sums)

    def store_dense(self, rows: Floats, storage: Storage) -> StoredMatrix:
        return _DenseMatrix(rows) if storage is None else PackedMatrix(rows, storage)

    def store_sparse(self, matrix: Any) -> StoredMatrix:
        return _SparseMatrix(matrix)

    def store_table(self, matrix: Any) -> StoredTable:
        return DenseTable(matrix) if isinstance(matrix, np.ndarray) else SparseTable(matrix)

    def multiply_diagonal(
        self, diagonal: Block, factor: Block, weights: Floats, block: Block
    ) -> Block:
        d, spike, vectors = diagonal._data[0], factor._data[0], block._data
        return _stack_vectors(
            [multiply_diagonal(d, spike, weights[i], vectors[i]) for i in range(len(vectors))]
        )

    def compute_polynomial_sums(
        self, diagonal: Block, recurrence: Recurrence, first: Block, second: Block
    ) -> Floats:
        return compute_polynomial_sums(diagonal._data, *recurrence, first._data, second._data)

    def combine_polynomials(
        self, diagonal: Block, recurrence: Recurrence, weights: Floats, first: Block, second: Block
    ) -> Block:
        vectors = first._data, second._data
        return Block(combine_polynomials(diagonal._data, *recurrence, weights, *vectors))

    def apply_hadamard_rounds(
        self, rounds: Sequence[HadamardRound], block: Block, transpose: bool
    ) -> Block:
        source = block._data
        for entries, permutation, signs in rounds[:: 1 if transpose else -1]:
            start, stop = entries.start, entries.stop
            target = allocate_pooled(source.shape, source.dtype, start)
            target[:, :start], target[:, stop:] = source[:, :start], source[:, stop:]
            for row in range(len(source)):
                apply_hadamard_round(
                    source[row, entries], target[row, entries], permutation, signs, transpose
                )
            source = target
        return Block(source)

    def compute_secular_sums(self, diagonal: Block, factor: Block, offset: float) -> Floats:
        return compute_secular_sums(diagonal._data[0], factor._data[0], offset)

    def build_secular_vector(
        self, diagonal: Block, factor: Block, index: int, offset: float
    ) -> Block:
        vector = np.subtract(diagonal._data[0, index], diagonal._data, _get_output(diagonal, None))
        vector += offset
        np.divide(factor._data, vector, out=vector)
        vector *= offset
        return Block(vector)

    def compute_singular_sums(
        self, diagonal: Block, factors: Sequence[Block], offset: float
    ) -> Floats:
        xi, eta = (factor._data[0] for factor in factors)
        return compute_singular_sums(diagonal._data[0], xi, eta, float(offset))

    def build_singular_vector(
        self, diagonal: Block, factors: Sequence[Block], weights: Floats, offset: float
    ) -> Block:
        sigma, (xi, eta) = diagonal._data[0], (factor._data[0] for factor in factors)
        s, rank = float(sigma[-1]) + offset, len(sigma)
        own_weight, other_weight = weights.tolist()
        vector = own_weight * offset / s * xi
        head = own_weight * s * xi[:rank] + other_weight * sigma * eta[:rank]
        vector[:rank] = head / (s + sigma) * (offset / (sigma[-1] - sigma + offset))
        return Block(vector[None])

    def count_below_thresholds(self, block: Block, threshold_count: int) -> tuple[Floats, Floats]:
        thresholds, counts = np.empty((2, len(block._data), threshold_count))
        count_below_thresholds(block._data, thresholds, counts)
        return thresholds, counts

    def advance_probes(
        self, products: Block, current: Block, previous: Block, locked: BlockList
    ) -> Floats:
        return advance_probes(products._data, current._data, previous._data, locked._addresses)

    def run_backward_pass(
        self, memory_weights: Floats, owners: Floats, weights: Floats, slopes: BlockList
    ) -> Floats:
        length = slopes[0].shape[1]
        return run_backward_pass(length, memory_weights, owners, weights, slopes._addresses)


CPU = CpuBackend()


class _DenseMatrix:
    error_bound = 0.0

    def __init__(self, rows: Floats) -> None:
        self._rows = rows

    def multiply_block(self, block: Block) -> Block:
        return Block(multiply_symmetric(self._rows, block._data))


class _SparseMatrix:
    error_bound = 0.0

    def __init__(self, matrix: Any) -> None:
        arrays = matrix.indptr, matrix.indices, matrix.data
        self._arrays = [np.require(array, requirements=["C", "W"]) for array in arrays]

    def multiply_block(self, block: Block) -> Block:
        return _stack_vectors([multiply_sparse(self._arrays, vector) for vector in block._data])


def _get_output(block: Block, out: Block | None) -> Floats:
    return out._data if out else allocate_pooled(block.shape, block.dtype)


def _stack_vectors(vectors: list[Floats]) -> Block:
    return Block(vectors[0][None] if len(vectors) == 1 else np.array(vectors))
