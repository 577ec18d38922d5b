"""The matrix of a rank-k `haar` or `fast` sample, whose outliers solve a k × k secular equation."""

import math
from functools import cached_property, partial

import numpy as np

from fastamp.backends.base import Backend
from fastamp.backends.block import Block, BlockList
from fastamp.measurement.provider import Eigenpair, LimitProvider
from fastamp.operators.diagonal import DiagonalLowRankOperator
from fastamp.operators.diagonal_polynomial import DiagonalPolynomials
from fastamp.operators.rotated import RotatedOperator
from fastamp.operators.rotations import Rotation
from fastamp.operators.updated import UpdatedOperator
from fastamp.spectra import Spectrum
from fastamp.theory.principal import find_gap_roots
from fastamp.utils.types import Floats

from .eigenbasis import compute_quantiles, restrict_gaps


class MultiSpikeMatrix(RotatedOperator[UpdatedOperator]):
    """O·(D + Σθⱼξⱼξⱼᵀ/N)·Oᵀ. It is no `SpectralProvider`, since that describes one spike."""

    def __init__(self, secular: SecularMatrix, rotation: Rotation) -> None:
        super().__init__(secular.operator, rotation)
        self.secular = secular

    def fork(self) -> MultiSpikeMatrix:
        """Return a copy that agrees on all products so far, and shares their memory."""
        return MultiSpikeMatrix(self.secular, self.rotation.fork())


class SecularMatrix:
    """The `operator` D + FFᵀ, whose F has the columns √(θⱼ/N)·ξⱼ, and its outliers.

    ν is an eigenvalue where the k × k matrix Fᵀ(ν − D)⁻¹F has the eigenvalue 1. Between two entries
    of D each of that matrix's sorted eigenvalues decreases, so it crosses 1 at most once.
    """

    def __init__(
        self, noise: Spectrum, strengths: Floats, signals: list[Block], backend: Backend
    ) -> None:
        size, dtype = signals[0].shape[1], signals[0].dtype
        self.noise, self._strengths, self._signals = noise, strengths, signals
        self._diagonal = compute_quantiles(noise, size, dtype)
        diagonal = backend.transfer_from_host(self._diagonal, dtype)
        first = DiagonalLowRankOperator(diagonal, signals[0], float(strengths[0]), backend)
        self.operator = UpdatedOperator(first, strengths[1:] / size, BlockList(signals[1:]))
        self.rank = len(signals)

    @cached_property
    def outliers(self) -> list[Eigenpair]:
        """The isolated eigenpairs, above the bulk and in its gaps."""
        noise, d, backend = self.noise, self._diagonal, self.operator.backend
        signals = backend.transfer_to_host(backend.stack_blocks(self._signals))
        factor = np.sqrt(self._strengths / len(d))[:, None] * signals
        gaps, edge = restrict_gaps(noise, d)[0], max(noise.support[1], float(d[-1]))
        # Below the threshold, a root above the edge is only a fluctuation of that edge.
        top_count = sum(LimitProvider(noise, value**2).has_outlier() for value in self._strengths)
        top, outliers = [(edge, edge + 2 * self._strengths.sum())], []
        for index in range(self.rank):
            intervals = np.concatenate([gaps, top]) if index < top_count else gaps
            evaluate = partial(self._evaluate_branch, factor, index)
            for root in find_gap_roots(evaluate, intervals, 1.0).tolist():
                vector = self._solve_branch(factor, index, root)[1]
                vector *= math.sqrt(len(d) / (vector @ vector))
                outliers.append(Eigenpair(root, backend.transfer_from_host(vector, d.dtype)))
        return outliers

    @cached_property
    def bulk_polynomials(self) -> DiagonalPolynomials | None:
        """Polynomials with the outliers projected out, if each spike has exactly one."""
        if self.noise.gaps or len(self.outliers) != self.rank:
            return None
        backend, (values, vectors) = self.operator.backend, zip(*self.outliers, strict=True)
        diagonal = backend.transfer_from_host(self._diagonal, self._diagonal.dtype)
        return DiagonalPolynomials(diagonal, vectors, values, True, backend)

    def _evaluate_branch(self, factor: Floats, index: int, points: Floats) -> tuple[Floats, Floats]:
        """Return the eigenvalue of `_solve_branch` at each of `points`, and its derivative."""
        pairs = [self._solve_branch(factor, index, point) for point in points]
        return np.array([pair[0] for pair in pairs]), -np.array([v @ v for _, v in pairs])

    def _solve_branch(self, factor: Floats, index: int, point: float) -> tuple[float, Floats]:
        """Return descending eigenvalue `index` of Fᵀ(z − D)⁻¹F, and (z − D)⁻¹F·its eigenvector."""
        resolved = factor / np.subtract(point, self._diagonal, dtype=float)
        values, vectors = np.linalg.eigh(resolved @ factor.T)
        return values[-1 - index], vectors[:, -1 - index] @ resolved
