"""Spectral information from Lanczos, computed only when an algorithm requests it."""

import math
from functools import cached_property

from fastamp.backends.block import NO_BLOCKS, Block, BlockList
from fastamp.operators.base import Operator
from fastamp.spectra import Empirical, Spectrum
from fastamp.utils.types import Seed

from .bulk import Bulk, BulkSampler, compute_bulk_distance
from .lanczos import compute_resolution, derive_generator
from .outliers import FULL_ACCURACY, MAX_DETECTED, DetectionRule, Outlier, Search, find_outliers
from .provider import Eigenpair, SpectralProvider

# An error in a pinned eigenvector does not grow, so it need only be far below N^(−½).
_PINNING_ACCURACY = 1e-5


def select_provider(
    operator: Operator, rng: Seed, requires_bulk: bool, pinned_steps: int = 0
) -> SpectralProvider:
    """Return the operator itself if it knows its spectrum, and otherwise a `LanczosProvider`."""
    if isinstance(operator, SpectralProvider):
        return operator
    return LanczosProvider(operator, rng, requires_bulk, pinned_steps)


class LanczosProvider(SpectralProvider):
    """Without `requires_bulk`, Lanczos stops once the top eigenpair has converged.

    `pinned_steps` is the iteration limit of a run that pins outliers, and otherwise zero.
    """

    is_exact = False

    def __init__(
        self, operator: Operator, rng: Seed, requires_bulk: bool, pinned_steps: int
    ) -> None:
        self._operator, self._rng = operator, rng
        self._rule = DetectionRule.for_run(operator.size)
        self._requires_bulk, self._pinned_steps = requires_bulk, pinned_steps

    def get_noise(self) -> Spectrum:
        return self._outliers_and_bulk[1]

    def has_outlier(self) -> bool:
        return self._top_outlier is not None

    def get_top_eigenvalue(self) -> float:
        return self._top_eigenpair.value

    def get_top_eigenvector(self) -> Block:
        return self._rescale_vector(self._top_eigenpair)

    def find_secondary_outliers(self) -> list[Eigenpair]:
        outliers = self._outliers_and_bulk[0]
        top = _select_top(outliers)
        return [
            Eigenpair(outlier.value, self._rescale_vector(outlier))
            for outlier in outliers
            if outlier is not top
        ]

    def get_approximate_bulk(self) -> Spectrum:
        return self.get_noise() if self._requires_bulk else self._ritz_spectrum

    def _rescale_vector(self, outlier: Outlier) -> Block:
        return self._operator.backend.scale_block(outlier.vector, math.sqrt(self._operator.size))

    def _search_top(self, min_count: int) -> Search:
        accuracy = _PINNING_ACCURACY if self._pinned_steps else FULL_ACCURACY
        rng = derive_generator(self._rng)
        return find_outliers(self._operator, NO_BLOCKS, min_count, rng, self._rule, "top", accuracy)

    @cached_property
    def _outliers_and_bulk(self) -> tuple[list[Outlier], Bulk]:
        """A run that pins outliers also needs those in gaps, and more of the bulk's moments."""
        operator, rule, rng = self._operator, self._rule, derive_generator(self._rng)
        outliers = find_outliers(
            operator, NO_BLOCKS, 0, rng, rule, "all" if self._pinned_steps else "ends"
        ).outliers
        sampler = BulkSampler(operator, rng, min_steps=self._pinned_steps + 1)
        while True:
            outliers = outliers[: operator.size - 1]
            bulk = sampler.resolve_bulk(outliers)
            # Lanczos finds one vector of a repeated eigenvalue, but the bulk's probes find others.
            low, high = bulk.support
            margin = 1e-3 * (high - low) + compute_resolution(operator, low, high - low)
            if len(outliers) >= min(2 * MAX_DETECTED, operator.size - 1) or not any(
                outlier.is_detected and compute_bulk_distance(outlier, bulk) < margin
                for outlier in outliers
            ):
                return outliers, bulk
            locked = BlockList(outlier.vector for outlier in outliers)
            if not (additional := find_outliers(operator, locked, 0, rng, rule).outliers):
                return outliers, bulk
            outliers += additional

    @cached_property
    def _top_search(self) -> Search:
        return self._search_top(0)

    @cached_property
    def _top_outlier(self) -> Outlier | None:
        search = self._outliers_and_bulk if self._requires_bulk else self._top_search
        return _select_top(search[0])

    @cached_property
    def _top_eigenpair(self) -> Outlier:
        return self._top_outlier or self._search_top(1)[0][0]

    @cached_property
    def _ritz_spectrum(self) -> Spectrum:
        outliers, (values, weights, _) = self._top_search.outliers, self._top_search.ritz
        count = len(values) - len(outliers)
        return Empirical(values[:count], weights[:count])


def _select_top(outliers: list[Outlier]) -> Outlier | None:
    above = [outlier for outlier in outliers if outlier.side > 0]
    return max(above, key=lambda outlier: outlier.value, default=None)
