"""A sample's matrix whose noise comes from a user's function."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastamp.backends.base import map_vectors
from fastamp.backends.block import Block, BlockList
from fastamp.operators.base import Operator
from fastamp.operators.conversion import convert_to_operator
from fastamp.operators.rectangular import RectangularOperator
from fastamp.operators.table import convert_to_table
from fastamp.operators.updated import UpdatedOperator
from fastamp.utils.memory import require_memory
from fastamp.utils.types import Floats

type NoiseFunction = Callable[[int, np.random.Generator], Any]


def sample_user_matrix(
    sampler: NoiseFunction,
    signals: Sequence[Floats],
    strengths: ArrayLike,
    rng: np.random.Generator,
) -> Any:
    """Return Y = U·diag(`strengths`)·Vᵀ/√(MN) + `sampler`(M, `rng`), without modifying the noise.

    `signals` is [U, V], or [X] for a symmetric matrix; each has shape (length,) or (length, k).
    Y is an array if the noise is one, and otherwise an operator.
    """
    shape, is_symmetric = (len(signals[0]), len(signals[-1])), len(signals) == 1
    noise = sampler(shape[0], rng)
    operator = _convert_noise(noise, shape, is_symmetric)
    # Equal scales on both sides keep a symmetric spike exactly symmetric.
    scales = np.sqrt(np.asarray(strengths) / math.sqrt(math.prod(shape))).astype(signals[0].dtype)
    factors = [signal.reshape(len(signal), -1) * scales for signal in signals]
    if not isinstance(noise, np.ndarray):
        columns = [_transfer_columns(factor, operator) for factor in factors]
        if is_symmetric:
            return UpdatedOperator(operator, np.ones(len(columns[0])), columns[0])
        return _SpikedTable(operator, columns)
    hint = "return a sparse matrix or a LinearOperator from sampler, or use a smaller n"
    require_memory(noise.size * scales.itemsize, "adding the spike to the sampler's array", hint)
    matrix = factors[0] @ factors[-1].T
    return np.add(matrix, np.asarray(noise), out=matrix, casting="unsafe")


def _convert_noise(noise: Any, shape: tuple[int, int], is_symmetric: bool) -> Any:
    call = f"sampler({shape[0]}, rng)"
    if (actual_shape := getattr(noise, "shape", None)) != shape:
        actual = "" if actual_shape is None else f" of shape {actual_shape}"
        raise ValueError(
            f"{call} must return an array, a sparse matrix or a LinearOperator of shape {shape}, "
            f"but returned {type(noise).__name__}{actual}"
        )
    try:
        if is_symmetric:
            return convert_to_operator(noise)
        table = convert_to_table(noise)
        if table.column_counts[column := table.column_counts.argmin()] < shape[0]:
            raise ValueError(f"matrix must be finite, but column {column} contains NaN")
    except (TypeError, ValueError) as error:
        # The advice after the semicolon is for data that is passed to `estimate`.
        cause = str(error).partition(";")[0]
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"{call} returned invalid noise: {cause}") from error
    return table


def _transfer_columns(factor: Floats, operator: Operator | RectangularOperator) -> BlockList:
    transfer, dtype = operator.backend.transfer_from_host, operator.block_dtype
    return BlockList(transfer(column.copy(), dtype) for column in factor.T)


class _SpikedTable(RectangularOperator):
    """`noise` + UVᵀ, for the columns of U and of V."""

    def __init__(self, noise: RectangularOperator, columns: Sequence[BlockList]) -> None:
        super().__init__(noise.shape, noise.dtype, noise.backend)
        self.block_dtype, self.rounding = noise.block_dtype, noise.rounding
        self.is_sparse = noise.is_sparse
        self._noise, self._columns = noise, columns

    def apply_block(self, block: Block, transpose: bool = False) -> Block:
        backend, (left, right) = self.backend, self._columns[:: -1 if transpose else 1]

        def apply_vector(vector: Block) -> Block:
            product = self._noise.apply_block(vector, transpose)
            weights = backend.compute_inner_products(vector, right).probe_products[0]
            backend.combine_blocks(product, left, weights, base=product)
            return product

        return map_vectors(backend, apply_vector, block)
