"""The spectral information that an algorithm may request about its matrix."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastamp.backends.block import Block
from fastamp.spectra import Spectrum
from fastamp.theory.principal import predict_top_eigenpair
from fastamp.theory.rectangular import Shape, predict_top_triplet


class Eigenpair(NamedTuple):
    """An eigenvalue, and its eigenvector of squared norm N."""

    value: float
    vector: Block


class SpectralProvider:
    """The noise spectrum and the outliers of a matrix. Each may be computed on first request."""

    #: Whether `has_outlier` is certain. Lanczos can miss an outlier near the threshold.
    is_exact = True

    def get_noise(self) -> Spectrum:
        """Return the spectrum of the noise.

        Returns
        -------
        Spectrum
            The bulk, without the outliers.
        """
        raise NotImplementedError

    def get_outlier(self) -> float | None:
        """Return the largest eigenvalue, if it is an outlier.

        Returns
        -------
        float or None
            `None` if no eigenvalue lies above the bulk.
        """
        return self.get_top_eigenvalue() if self.has_outlier() else None

    def has_outlier(self) -> bool:
        """Check whether the largest eigenvalue is separated from the bulk."""
        raise NotImplementedError

    def get_top_eigenvalue(self) -> float:
        """Return the largest eigenvalue."""
        raise NotImplementedError

    def get_top_eigenvector(self) -> Block:
        """Return its eigenvector, of squared norm N. The caller must not modify it."""
        raise NotImplementedError

    def find_secondary_outliers(self) -> list[Eigenpair]:
        """Return the isolated eigenpairs other than the top one."""
        return []

    def get_approximate_bulk(self) -> Spectrum:
        """Return the spectrum without the top outlier, as far as it needs no more products."""
        return self.get_noise()


class PrecomputedProvider(SpectralProvider):
    """A noise spectrum and a top outlier that are already known."""

    def __init__(self, noise: Spectrum, outlier: Eigenpair) -> None:
        self._noise, self._outlier = noise, outlier

    def get_noise(self) -> Spectrum:
        return self._noise

    def has_outlier(self) -> bool:
        return True

    def get_top_eigenvalue(self) -> float:
        return self._outlier.value

    def get_top_eigenvector(self) -> Block:
        return self._outlier.vector


class LimitProvider(SpectralProvider):
    """The limits as N → ∞ for a spike of this `snr`. There are no eigenvectors."""

    def __init__(self, noise: Spectrum, snr: float) -> None:
        self._noise, self._snr = noise, snr
        self.strength = math.sqrt(snr)

    @cached_property
    def _top_eigenpair(self) -> tuple[float, float]:
        eigenvalue, overlap = predict_top_eigenpair(self._noise, np.asarray(self._snr))
        return float(eigenvalue), float(overlap)

    def get_noise(self) -> Spectrum:
        return self._noise

    def has_outlier(self) -> bool:
        return self.get_overlap() > 0

    def get_top_eigenvalue(self) -> float:
        return self._top_eigenpair[0]

    def get_overlap(self) -> float:
        """Return C, the top eigenvector's overlap with the signal."""
        return self._top_eigenpair[1]


class SingularProvider(SpectralProvider):
    """The provider of a rectangular matrix, whose eigenvalues are the squared singular values."""

    #: (M, N), or a pair that is proportional to it.
    shape: Shape
    #: The highest degree of a polynomial of the Gram matrix that `get_noise` is accurate for.
    max_degree: float = math.inf

    def get_singular_vector(self, side: int) -> Block:
        """Return the outlier's vector of mean square 1. The two sides' signs are consistent."""
        raise NotImplementedError


class SingularLimitProvider(LimitProvider, SingularProvider):
    """The limits for a rectangular matrix. `get_overlap` is that of `side`."""

    def __init__(self, noise: Spectrum, snr: float, shape: Shape, side: int = 0) -> None:
        super().__init__(noise, snr)
        self.shape, self._side = shape, side

    @cached_property
    def _top_eigenpair(self) -> tuple[float, float]:
        limit = predict_top_triplet(self._noise, self.shape, self.strength)
        return limit.top_singular_value**2, (limit.row_overlap, limit.column_overlap)[self._side]
