"""A spiked rectangular matrix in its noise's singular basis, and the same matrix rotated."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastamp.backends.base import Backend, map_vectors
from fastamp.backends.block import Block, BlockList
from fastamp.measurement.provider import SingularLimitProvider, SingularProvider
from fastamp.operators.rectangular import RectangularOperator
from fastamp.operators.rotated import multiply_normalized
from fastamp.operators.rotations import Rotation
from fastamp.spectra import Spectrum
from fastamp.utils.roots import find_increasing_roots
from fastamp.utils.types import Floats

from .eigenbasis import compute_quantiles


def compute_singular_values(noise: Spectrum, count: int, dtype: np.dtype) -> Floats:
    """Return the ascending square roots of evenly spaced quantiles of `noise`."""
    return np.sqrt(np.maximum(compute_quantiles(noise, count, dtype), 0))


class SingularBasisMatrix(RectangularOperator, SingularProvider):
    """S + θξηᵀ/√(MN), for the `signals` ξ and η, and a rectangular S with ascending diagonal σ."""

    def __init__(
        self, noise: Spectrum, strength: float, signals: Sequence[Block], backend: Backend
    ) -> None:
        dtype, shape = signals[0].dtype, (signals[0].shape[1], signals[1].shape[1])
        super().__init__(shape, dtype, backend)
        self.signals, self.strength, self.block_dtype = signals, strength, dtype
        singular_values = compute_singular_values(noise, min(shape), dtype)
        self._diagonal = backend.transfer_from_host(singular_values, dtype)
        self._max_diagonal = float(singular_values[-1])
        self._probes = [BlockList([signal]) for signal in signals]
        self._limit = SingularLimitProvider(noise, strength**2, shape)

    def apply_block(self, block: Block, transpose: bool = False) -> Block:
        backend, probes = self.backend, self._probes[not transpose]
        products = backend.compute_inner_products(block, probes).probe_products[:, 0]
        weights = self.strength * products / math.sqrt(self.shape[0] * self.shape[1])
        return backend.multiply_diagonal(self._diagonal, self.signals[transpose], weights, block)

    def get_noise(self) -> Spectrum:
        return self._limit.get_noise()

    def has_outlier(self) -> bool:
        return self._limit.has_outlier() and self._gap > 0

    def get_top_eigenvalue(self) -> float:
        return (self._max_diagonal + self._gap) ** 2

    def get_singular_vector(self, side: int) -> Block:
        return self._singular_vectors[side]

    @cached_property
    def _gap(self) -> float:
        """s − max σ, for the root s of the secular equation beyond the noise's edge, or else 0."""
        edge, top = math.sqrt(self.get_noise().support[1]), self._max_diagonal
        low = np.array([max(edge - top, 1e-14 * top)])
        if not self._compute_residual(low)[0] < 0:
            return 0.0
        high = low + self.strength
        return find_increasing_roots(self._compute_residual, low, high, self.strength).item()

    def _compute_residual(self, gap: Floats) -> tuple[Floats, Floats]:
        """Return 1/(ψ + √(φ₀φ₁)) − θ and its derivative, at s = max σ + `gap`."""
        (row, column, cross), (row_slope, column_slope, cross_slope) = self._compute_resolvent(gap)
        root = math.sqrt(row * column)
        slope = cross_slope + (row_slope * column + row * column_slope) / (2 * root)
        value = max(cross + root, 1e-15 * root)  # their poles cancel if the last ξη is negative
        return np.array([1 / value - self.strength]), np.array([-slope / value**2])

    def _compute_resolvent(self, gap: Floats | float) -> Floats:
        """Return φ₀ = mean sξ²/(s² − σ²), φ₁ and ψ = mean σξη/(s² − σ²), and their derivatives."""
        row_count, column_count = self.shape
        sums = self.backend.compute_singular_sums(self._diagonal, self.signals, np.sum(gap))
        return sums / [row_count, column_count, math.sqrt(row_count * column_count)]

    @cached_property
    def _singular_vectors(self) -> list[Block]:
        """(sξ̂/√φ₀ + ση̂/√φ₁)/(s² − σ²) for the unit signals, and its counterpart, normalized."""
        backend, vectors = self.backend, []
        weights = (self._compute_resolvent(self._gap)[0, :2] * self.shape) ** -0.5
        for step in (1, -1):
            vector = backend.build_singular_vector(
                self._diagonal, self.signals[::step], weights[::step] / weights.max(), self._gap
            )
            mean_square = backend.compute_inner_products(vector).squared_norm / vector.shape[1]
            vectors.append(backend.scale_block(vector, mean_square**-0.5, vector))
        return vectors


class SampledTable(RectangularOperator):
    """Y = U·A·Vᵀ, for the `rotations` U and V and the `inner` matrix A. It is never built.

    It holds its `signals`, which are the rotations of A's.
    """

    def __init__(
        self, inner: SingularBasisMatrix, rotations: Sequence[Rotation], signals: Sequence[Floats]
    ) -> None:
        super().__init__((len(signals[0]), len(signals[1])), inner.dtype, inner.backend)
        self.inner, self.rotations, self.signals = inner, rotations, signals
        self.block_dtype = inner.block_dtype

    def apply_block(self, block: Block, transpose: bool = False) -> Block:
        target, source = self.rotations[:: -1 if transpose else 1]

        def apply_vector(vector: Block) -> Block:
            rotated = source.rotate_vector(vector, transpose=True)
            return target.rotate_vector(self.inner.apply_block(rotated, transpose))

        return map_vectors(self.backend, apply_vector, block)

    def multiply_vectors(self, vectors: Floats, side: int) -> Floats:
        multiply = super().multiply_vectors
        if np.iscomplexobj(vectors):
            real, imaginary = (self.multiply_vectors(v, side) for v in (vectors.real, vectors.imag))
            return real + 1j * imaginary
        return multiply_normalized(lambda rows: multiply(rows, side), np.atleast_2d(1.0 * vectors))

    def rotate_to_inner(self, vector: Floats | None, side: int) -> Floats | None:
        """Map a host vector to the basis of `inner`. For the signal that is already known."""
        if vector is None:
            return None
        block = self.inner.signals[side]
        if vector is not self.signals[side]:
            block = self.backend.transfer_from_host(vector, self.block_dtype)
            block = self.rotations[side].rotate_vector(block, transpose=True)
        return self.backend.transfer_to_host(block)[0]

    def toarray(self) -> Floats:
        """Return the matrix as an array."""
        side = int(self.shape[0] < self.shape[1])
        rows = self.multiply_vectors(np.eye(min(self.shape), dtype=self.dtype), side)
        return rows if side else rows.T

    def fork(self) -> SampledTable:
        """Return a copy that agrees on all products so far, and shares their memory."""
        rotations = [rotation.fork() for rotation in self.rotations]
        return SampledTable(self.inner, rotations, self.signals)
