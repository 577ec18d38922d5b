"""The workspace of a run on a rectangular matrix: a block workspace for each side."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastamp.backends.block import Block, BlockList
from fastamp.measurement.provider import SingularProvider
from fastamp.onsager.filters import Filter
from fastamp.operators.polynomial import apply_polynomial
from fastamp.operators.rectangular import RectangularOperator
from fastamp.operators.rotations import Rotation
from fastamp.priors import Prior
from fastamp.utils.types import Floats

from .block_workspace import BlockWorkspace, Retention
from .operator_workspace import complete_filtered_iterate
from .scheduled.pinning import compute_sign_log_odds
from .scheduled.start import CorrelatedStart
from .trace import RectangularScore


class SideInputs(NamedTuple):
    """One side's host vectors. `rotation` maps the operator's basis to theirs, if they differ."""

    signal: Floats | None
    start: Floats | None
    rotation: Rotation | None


class SideWorkspace(BlockWorkspace):
    """The iterates and estimates of one side. `signal` is only scored."""

    def __init__(
        self, operator: RectangularOperator, side: int, retention: Retention, inputs: SideInputs
    ) -> None:
        backend, dtype = operator.backend, operator.block_dtype
        signal, self._start = (
            None if vector is None else backend.transfer_from_host(vector, dtype)
            for vector in inputs[:2]
        )
        super().__init__(backend, operator.shape[side], dtype, signal, retention)
        self._rotation = inputs.rotation
        self._singular_vector: Block | None = None
        self._source: Block | None = None

    def rotate_vector(self, vector: Block, transpose: bool = False) -> Block:
        """Map a vector from the operator's basis to this side's, or back."""
        return self._rotation.rotate_vector(vector, transpose) if self._rotation else vector

    def set_singular_vector(self, vector: Block) -> None:
        """Set the vector of a spectral start."""
        self._singular_vector = vector

    def describe_start(self, correlation: float | None) -> CorrelatedStart | None:
        """Return this side's correlated start, if it has one."""
        if self._start is None or correlation is None:
            return None
        mean_square = self._backend.compute_inner_products(self._start).squared_norm / self._length
        return CorrelatedStart(self._start, mean_square, correlation)

    def compute_gram(self) -> Floats:
        """Return the mean products of the latest estimate and iterate."""
        moments = self._backend.compute_inner_products(
            self._iterates[-1], BlockList([self._probes[-1]])
        )
        product, mean_square = moments.inner_products[0] / self._length
        return np.array([[self._score.mean_square, product], [product, mean_square]])

    def build_source(self, weights: Floats) -> Block:
        """Return f in the operator's basis. Both sides' filters read it, so it is built once."""
        if self._source is None:
            self._source = self._backend.allocate_block(self._shape, self._dtype)
            if weights.any():
                terms = BlockList([self._probes[-1], self._iterates[-1]])
                self._backend.combine_blocks(self._source, terms, weights)
                self._source = self.rotate_vector(self._source, transpose=True)
            else:
                self._backend.combine_blocks(self._source, BlockList([None]), np.zeros(1))
        return self._source

    def append_iterate(self, iterate: Block) -> None:
        self._source = None
        super().append_iterate(iterate)

    def _get_start(self) -> Block:
        return self._start or self._backend.transfer_from_host(np.zeros(self._length), self._dtype)

    def _get_eigenvector(self, strength: float) -> Block:
        vector, self._singular_vector = self._singular_vector, None
        assert vector, "a spectral start follows orient_singular_vectors"
        return vector


class TableWorkspace:
    """Implements `RectangularWorkspace`. `correlation` is that of the rows' start, or `None`.

    The filters run in the operator's basis. For a sampled matrix that is the noise's singular
    basis, so that an iteration takes two rotations a side at any degree.
    """

    def __init__(
        self,
        operator: RectangularOperator,
        provider: SingularProvider,
        retention: Retention,
        inputs: Sequence[SideInputs],
        correlation: float | None,
    ) -> None:
        self._operator, self._provider, self._correlation = operator, provider, correlation
        self._sides = [SideWorkspace(operator, side, retention, inputs[side]) for side in (0, 1)]
        self._singular_vectors: Sequence[Block | None] = [None, None]
        self._sign = 1.0

    def get_side(self, side: int) -> SideWorkspace:
        return self._sides[side]

    def compute_gram(self, side: int) -> Floats:
        return self._sides[side].compute_gram()

    def orient_singular_vectors(self, priors: Sequence[Prior], overlaps: Floats) -> None:
        backend, vectors, log_odds = self._operator.backend, [], 0.0
        self._singular_vectors = [self._provider.get_singular_vector(side) for side in (0, 1)]
        for side, prior, overlap, vector in zip(
            self._sides, priors, overlaps.tolist(), self._singular_vectors, strict=True
        ):
            vectors.append(side.rotate_vector(vector))
            start = side.describe_start(self._correlation)
            log_odds += compute_sign_log_odds(backend, vectors[-1], overlap, prior, start)
        self._sign = math.copysign(1, log_odds)
        if self._correlation is None:
            for side, vector in zip(self._sides, vectors, strict=True):
                side.set_singular_vector(backend.scale_block(vector, self._sign))

    def apply_filter(self, weights: Floats, psi: Filter, mean_square: float, side: int) -> float:
        operator, order = self._operator, (side, 1 - side)
        singular_vectors = [self._singular_vectors[index] for index in order]
        iterate = apply_polynomial(
            operator.backend,
            lambda block, index: operator.apply_block(block, transpose=order[index] == 1),
            psi.jacobi,
            psi.coefficients,
            [self._sides[index].build_source(weights[index]) for index in order],
            singular_vectors,
            # A smaller component along the outlier is harmless, and not worth a pass to remove.
            math.sqrt(operator.rounding),
        )
        ratio = complete_filtered_iterate(
            operator.backend,
            iterate,
            singular_vectors[0],
            self._sign * psi.outlier_weight,
            mean_square,
            # A few outliers can dominate the bulk's part, but an error far below the iterate's
            # noise, of variance about √mean_square, is harmless.
            margin=math.sqrt(mean_square) / 2,
        )
        self._sides[side].append_iterate(self._sides[side].rotate_vector(iterate))
        return ratio

    def get_score(self) -> RectangularScore:
        return RectangularScore(*(side.get_score() for side in self._sides))
