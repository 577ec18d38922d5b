"""The interface of a back end: every operation that reads or writes the entries of a block."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from fastamp.utils.types import Floats

from .block import NO_BLOCKS, Block, BlockList, Moments, Shape
from .denoiser import Denoiser

type Storage = Literal["float32", "int16"] | None
#: The two diagonals of a Jacobi matrix, whose rows define orthonormal polynomials p₀ = 1, p₁, ….
type Recurrence = tuple[Floats, Floats]


class HadamardRound(NamedTuple):
    """The range of entries that one round transforms, its chunk permutation and its signs."""

    entries: slice
    permutation: Floats
    signs: Floats


class StoredMatrix(Protocol):
    """A symmetric matrix in a back end's own storage."""

    @property
    def error_bound(self) -> float:
        """The largest norm that the storage adds to the error of a product with a unit vector."""

    def multiply_block(self, block: Block) -> Block:
        """Return the product with each vector."""


class TableStatistics(NamedTuple):
    """Moments and counts of the observed entries. An infinite entry gives a non-finite moment."""

    column_means: Floats
    column_variances: Floats
    column_counts: Floats
    row_counts: Floats


class TableParameters(NamedTuple):
    """They define Y = diag(`row_scale`)·(X − 1·`column_center`ᵀ)·diag(`column_scale`).

    A NaN in X is replaced by its column's entry of `fill_values`.
    """

    row_scale: Floats
    column_center: Floats
    column_scale: Floats
    fill_values: Floats


class TableProducts(Protocol):
    """The products of a table Y with blocks of one dtype."""

    def multiply_block(self, block: Block, transpose: bool) -> Block:
        """Return the product of Y, or of Yᵀ, with each vector."""

    def multiply_gram(self, block: Block) -> Block:
        """Return the Gram product of the table's `fused_side` with each vector."""

    def sum_powers(self, power: int) -> tuple[Floats, Floats]:
        """Return the row sums and the column sums of Y's entries to the `power` 2 or 4."""


class StoredTable(Protocol):
    """A rectangular matrix X in a back end's own storage."""

    statistics: TableStatistics
    #: The side whose Gram product reads the storage once, if there is one.
    fused_side: int | None
    nbytes: int
    #: The relative error of a float64 product.
    rounding: float

    def bind_parameters(self, parameters: TableParameters, dtype: np.dtype) -> TableProducts:
        """Return the products of the transformed table, in the precision of `dtype`."""


class Backend(Protocol):
    """Owns blocks. Weights and results are host float64 arrays, and a returned block is new."""

    def transfer_from_host(self, array: Floats, dtype: np.dtype) -> Block:
        """Convert a vector, or k vectors as rows. The block may share memory with `array`."""

    def transfer_to_host(self, block: Block) -> Floats:
        """Return the k vectors as rows. The array may share memory with `block`."""

    def allocate_block(self, shape: Shape, dtype: np.dtype) -> Block:
        """Return an uninitialized block."""

    def sample_normal(self, shape: Shape, dtype: np.dtype, rng: np.random.Generator) -> Block:
        """Return standard normal entries, keyed by one draw from `rng`."""

    def copy_block(self, block: Block, out: Block | None = None) -> Block:
        """Copy `block` to `out`, or to a new block."""

    def stack_blocks(self, blocks: Sequence[Block]) -> Block:
        """Concatenate the vectors of `blocks`."""

    def scale_block(self, block: Block, factor: float, out: Block | None = None) -> Block:
        """Write `factor`·`block` to `out`, or to a new block."""

    def divide_block(self, block: Block, divisor: float, out: Block | None = None) -> Block:
        """Write `block`/`divisor` to `out`, or to a new block."""

    def compute_extrema(self, block: Block) -> tuple[float, float]:
        """Return the minimum and the maximum entry."""

    def compute_inner_products(self, block: Block, probes: BlockList = NO_BLOCKS) -> Moments:
        """Return the inner products of `block` with `probes` and with itself."""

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
        """Set `out` = η(`base_weight`·`base` + `weights`·`terms`), with its moments, in one pass.

        `weights` has a row for each vector of `out`, and a column for each of the last vectors of
        `terms`; for k = 1 it may be one-dimensional. `out` may be `base`, but not a term unless
        k = 1. Without a `denoiser`, η is the identity. `slopes` (float64) receives η′.
        """

    def store_dense(self, rows: Floats, storage: Storage) -> StoredMatrix:
        """Store a C-contiguous symmetric array, in place or packed."""

    def store_sparse(self, matrix: Any) -> StoredMatrix:
        """Store a float64 matrix in canonical compressed sparse row form."""

    def store_table(self, matrix: Any) -> StoredTable:
        """Store a contiguous array, or a CSR or CSC matrix without duplicates, in place."""

    def multiply_diagonal(
        self, diagonal: Block, factor: Block, weights: Floats, block: Block
    ) -> Block:
        """Return `diagonal`∘`block[i]` + `weights[i]`·`factor` for each vector i.

        The first term is padded with zeros, or truncated, to the length of `factor`.
        """

    def compute_polynomial_sums(
        self, diagonal: Block, recurrence: Recurrence, first: Block, second: Block
    ) -> Floats:
        """Return Σ`first`·`second`·pⱼ(d) for each polynomial of `recurrence`, in one pass."""

    def combine_polynomials(
        self, diagonal: Block, recurrence: Recurrence, weights: Floats, first: Block, second: Block
    ) -> Block:
        """Return Σpⱼ(d)∘(`weights[0, j]`·`first` + `weights[1, j]`·`second`), in one pass."""

    def apply_hadamard_rounds(
        self, rounds: Sequence[HadamardRound], block: Block, transpose: bool
    ) -> Block:
        """Multiply each vector by the orthogonal matrix that `rounds` define."""

    def compute_secular_sums(self, diagonal: Block, factor: Block, offset: float) -> Floats:
        """Return Σξ²/(z − d) and Σξ²/(z − d)² at z = max d + `offset`, for an ascending d."""

    def build_secular_vector(
        self, diagonal: Block, factor: Block, index: int, offset: float
    ) -> Block:
        """Return `offset`·ξ/(z − d) at z = d[`index`] + `offset`."""

    def compute_singular_sums(
        self, diagonal: Block, factors: Sequence[Block], offset: float
    ) -> Floats:
        """Return Σsξ², Σsη² and Σσξη, each over s² − σ², and their derivatives as a second row.

        s is max σ + `offset`, for an ascending `diagonal` σ that is zero beyond its length.
        """

    def build_singular_vector(
        self, diagonal: Block, factors: Sequence[Block], weights: Floats, offset: float
    ) -> Block:
        """Return `offset`·(w₀sξ + w₁ση)/(s² − σ²) at that s, with the length of ξ."""

    def count_below_thresholds(self, block: Block, threshold_count: int) -> tuple[Floats, Floats]:
        """Return each vector's evenly spaced thresholds inside ±max|entry|, and counts below."""

    def advance_probes(
        self, products: Block, current: Block, previous: Block, locked: BlockList
    ) -> Floats:
        """Take one Lanczos step for each vector of `products`, in place, and return (α, β)."""

    def run_backward_pass(
        self, memory_weights: Floats, owners: Floats, weights: Floats, slopes: BlockList
    ) -> Floats:
        """Return the mean total derivative of the latest estimate by each iterate's noise."""


def map_vectors(backend: Backend, function: Callable[[Block], Block], block: Block) -> Block:
    """Apply a `function` of one-vector blocks to each vector of `block`."""
    if block.shape[0] == 1:
        return function(block)
    return backend.stack_blocks([function(vector) for vector in block.split_vectors()])
