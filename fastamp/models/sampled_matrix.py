"""The matrix of a `haar` or `fast` sample, Y = O·(D + θξξᵀ/N)·Oᵀ, which is never built."""

from functools import cached_property

from fastamp.backends.block import Block
from fastamp.measurement.provider import Eigenpair, SpectralProvider
from fastamp.operators.rotated import RotatedOperator
from fastamp.operators.rotations import Rotation
from fastamp.spectra import Spectrum
from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats

from .eigenbasis import EigenbasisMatrix, ProviderOperator


class RotatedProvider[Inner: ProviderOperator](RotatedOperator[Inner], SpectralProvider):
    """A rotated operator whose `inner` one knows its spectrum, so that it needs no Lanczos."""

    def apply_polynomial(
        self, jacobi: Jacobi, coefficients: Floats, vector: Block, eigenvector: Block | None
    ) -> Block:
        """Use one pair of rotations for any degree. `eigenvector` is ± the top one."""
        vector = self.rotation.rotate_vector(vector, transpose=True)
        eigenvector = eigenvector and self._inner_eigenvector
        vector = self.inner.apply_polynomial(jacobi, coefficients, vector, eigenvector)
        return self.rotation.rotate_vector(vector)

    @cached_property
    def _inner_eigenvector(self) -> Block:
        return self.inner.get_top_eigenvector()

    def rotate_to_eigenbasis(self, vector: Floats) -> Floats:
        """Return Oᵀ·`vector` for a host vector."""
        block = self.backend.transfer_from_host(vector, self.block_dtype)
        return self.backend.transfer_to_host(self.rotation.rotate_vector(block, transpose=True))[0]

    def get_noise(self) -> Spectrum:
        return self.inner.get_noise()

    def has_outlier(self) -> bool:
        return self.inner.has_outlier()

    def get_top_eigenvalue(self) -> float:
        return self.inner.get_top_eigenvalue()

    def get_top_eigenvector(self) -> Block:
        return self.rotation.rotate_vector(self.inner.get_top_eigenvector())

    def find_secondary_outliers(self) -> list[Eigenpair]:
        outliers = self.inner.find_secondary_outliers()
        return [Eigenpair(value, self.rotation.rotate_vector(vector)) for value, vector in outliers]


class SampledMatrix(RotatedProvider[EigenbasisMatrix]):
    """A rank-one sample's matrix, which also holds its `signal` X = Oξ."""

    def __init__(self, inner: EigenbasisMatrix, rotation: Rotation, signal: Floats) -> None:
        super().__init__(inner, rotation)
        self.signal = signal

    def rotate_to_eigenbasis(self, vector: Floats) -> Floats:
        """For the signal the result is already known."""
        return self.inner.signal if vector is self.signal else super().rotate_to_eigenbasis(vector)

    def fork(self) -> SampledMatrix:
        """Return a copy that agrees on all products so far, and shares their memory."""
        return SampledMatrix(self.inner, self.rotation.fork(), self.signal)
