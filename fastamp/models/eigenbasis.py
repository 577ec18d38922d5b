"""A spiked matrix in the eigenbasis of its noise, whose outliers solve a secular equation."""

import math
from functools import cached_property

import numpy as np

from fastamp.backends.base import Backend
from fastamp.backends.block import Block
from fastamp.measurement.provider import Eigenpair, LimitProvider, SpectralProvider
from fastamp.operators.base import Operator
from fastamp.operators.diagonal import DiagonalLowRankOperator
from fastamp.operators.diagonal_polynomial import DiagonalPolynomials
from fastamp.spectra import Spectrum
from fastamp.spectra.jacobi import Jacobi
from fastamp.theory.principal import find_gap_roots
from fastamp.utils.types import Floats

from .secular import find_top_gap


def compute_quantiles(noise: Spectrum, count: int, dtype: np.dtype) -> Floats:
    """Call `noise.eigenvalues`, which a user's subclass may override, and check its shape."""
    eigenvalues = np.asarray(noise.eigenvalues(count, dtype))
    if eigenvalues.shape != (count,):
        raise ValueError(f"{noise}.eigenvalues({count}) returned shape {eigenvalues.shape}")
    return eigenvalues


def restrict_gaps(noise: Spectrum, d: Floats) -> tuple[Floats, Floats]:
    """Return the noise's gaps between entries of the ascending `d`, and the index above each."""
    gaps = np.reshape(noise.gaps, (-1, 2))
    above = np.searchsorted(d, gaps.mean(axis=1).astype(d.dtype))
    is_inside = (above > 0) & (above < len(d))
    gaps, above = gaps[is_inside], above[is_inside]
    lows, highs = np.maximum(gaps[:, 0], d[above - 1]), np.minimum(gaps[:, 1], d[above])
    return np.transpose([lows, highs]), above


class ProviderOperator(Operator, SpectralProvider):
    """An operator that knows its own spectrum."""


class EigenbasisMatrix(DiagonalLowRankOperator, ProviderOperator):
    """D + θξξᵀ/N, where D holds ascending quantiles of `noise`, and ξ is the signal."""

    def __init__(self, noise: Spectrum, strength: float, signal: Block, backend: Backend) -> None:
        eigenvalues = compute_quantiles(noise, signal.shape[1], signal.dtype)
        diagonal = backend.transfer_from_host(eigenvalues, signal.dtype)
        super().__init__(diagonal, signal, strength, backend)
        self._limit = LimitProvider(noise, strength**2)
        self._polynomials: dict[bool, DiagonalPolynomials] = {}

    @property
    def noise_eigenvalues(self) -> Floats:
        """The diagonal of D, on the host."""
        return self.backend.transfer_to_host(self.diagonal)[0]

    @cached_property
    def signal(self) -> Floats:
        """ξ, on the host."""
        return self.backend.transfer_to_host(self.factor)[0]

    @cached_property
    def gap(self) -> float:
        """ν − max d, for the top root ν of the secular equation."""
        min_gap = self.strength * float(self.signal[-1]) ** 2 / self.size
        if min_gap == 0:
            return 0.0
        initial_gap = self._limit.get_top_eigenvalue() - self._top_noise_eigenvalue
        return float(find_top_gap(self._compute_secular_means, self.strength, min_gap, initial_gap))

    def get_noise(self) -> Spectrum:
        return self._limit.get_noise()

    def has_outlier(self) -> bool:
        edge = self.get_noise().support[1]
        return self._limit.has_outlier() and self.get_top_eigenvalue() > edge

    def get_top_eigenvalue(self) -> float:
        return self._top_noise_eigenvalue + self.gap

    def get_top_eigenvector(self) -> Block:
        if self.gap:
            return self._build_eigenvector(-1, self.gap)
        vector = np.zeros(self.size, self.block_dtype)
        vector[-1] = math.sqrt(self.size)
        return self.backend.transfer_from_host(vector, self.block_dtype)

    def apply_polynomial(
        self, jacobi: Jacobi, coefficients: Floats, vector: Block, eigenvector: Block | None
    ) -> Block:
        """Use two passes for any degree. `eigenvector` is ± the top one."""
        if eigenvector and not self.gap:  # it is then a coordinate vector, and unrelated to ξ
            return super().apply_polynomial(jacobi, coefficients, vector, eigenvector)
        is_deflated = eigenvector is not None
        if is_deflated not in self._polynomials:
            value = self.get_top_eigenvalue() if is_deflated else self.strength
            self._polynomials[is_deflated] = DiagonalPolynomials(
                self.diagonal, [eigenvector or self.factor], [value], is_deflated, self.backend
            )
        return self._polynomials[is_deflated].apply_polynomial(jacobi, coefficients, vector)

    def find_secondary_outliers(self) -> list[Eigenpair]:
        d = self.noise_eigenvalues
        return [
            Eigenpair(value, self._build_eigenvector(index, value - float(d[index])))
            for index, value in self._gap_roots
        ]

    @cached_property
    def _top_noise_eigenvalue(self) -> float:
        return float(self.noise_eigenvalues[-1])

    @cached_property
    def _gap_roots(self) -> list[tuple[int, float]]:
        """The secular equation's roots in the noise's gaps, each after the index of the d below."""
        if not self.get_noise().gaps:
            return []
        gaps, above = restrict_gaps(self.get_noise(), self.noise_eigenvalues)

        def evaluate_stieltjes(points: Floats) -> tuple[Floats, Floats]:
            offsets = points - self._top_noise_eigenvalue
            means = np.array([self._compute_secular_means(offset) for offset in offsets])
            return means[:, 0], -means[:, 1]

        roots = find_gap_roots(evaluate_stieltjes, gaps, self.strength)
        indices = above[np.searchsorted(gaps[:, 0], roots) - 1] - 1
        return list(zip(indices.tolist(), roots.tolist(), strict=True))

    def _compute_secular_means(self, offset: float) -> Floats:
        return self.backend.compute_secular_sums(self.diagonal, self.factor, offset) / self.size

    def _build_eigenvector(self, index: int, offset: float) -> Block:
        """Return ξ/(ν − d), normalized, for the root ν at `offset` above entry `index` of d."""
        backend = self.backend
        vector = backend.build_secular_vector(self.diagonal, self.factor, index, offset)
        squared_norm = backend.compute_inner_products(vector).squared_norm
        return backend.scale_block(vector, math.sqrt(self.size / squared_norm), vector)
