"""The samples of a batch. Each is the one that `SpikedModel.sample` draws from its seed."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastamp.backends.block import Block
from fastamp.backends.cpu import CPU
from fastamp.measurement.provider import LimitProvider, SpectralProvider
from fastamp.models import SpikedModel
from fastamp.models.eigenbasis import compute_quantiles
from fastamp.models.secular import find_top_gap
from fastamp.models.spiked import sample_signals
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats, Seed
from fastamp_kernels.gaussians import draw_keys
from fastamp_kernels.rows import allocate_rows
from fastamp_kernels.trial import SHARED_ROW_COUNT, Samples, fill_normal_rows, rotate_vectors

FLOAT64 = np.dtype(np.float64)


class TrialProvider(SpectralProvider):
    """One sample's top eigenvalue, without its eigenvector."""

    def __init__(self, noise: Spectrum, eigenvalue: float, has_outlier: bool) -> None:
        self._noise, self._eigenvalue, self._has_outlier = noise, eigenvalue, has_outlier

    def get_noise(self) -> Spectrum:
        return self._noise

    def has_outlier(self) -> bool:
        return self._has_outlier

    def get_top_eigenvalue(self) -> float:
        return self._eigenvalue


class SampleBatch:
    """Samples of size `n` that allow `step_count` products. Each vector is a padded row.

    `start_weight` is the ε of `Sample.start`, or `None` for no start.
    """

    def __init__(
        self,
        model: SpikedModel,
        n: int,
        seeds: Sequence[Seed],
        start_weight: float | None,
        step_count: int,
    ) -> None:
        self.model, self.n, count = model, n, len(seeds)
        #: The most rows that a run adds to a rotation's bases, with the shared ones.
        self.row_count = min(2 * step_count + SHARED_ROW_COUNT + 2, n + 1)
        signals, starts = allocate_rows((2, count), n)
        keys, start_seeds = np.empty((count, self.row_count), np.int64), []
        for trial, seed in enumerate(seeds):
            (signals[trial, :n],), start_seed, rng = sample_signals(
                model.prior, n, 1, FLOAT64, seed
            )
            keys[trial] = draw_keys(rng, self.row_count)
            start_seeds.append(start_seed)
        bases, counts = allocate_rows((count, 2, SHARED_ROW_COUNT), n), np.zeros(count, np.int64)
        factors = rotate_vectors(bases, counts, keys, n, signals, 1)
        self.inner_starts = starts
        if start_weight is not None:
            starts = self._sample_starts(signals, start_weight, start_seeds)
            self.inner_starts = rotate_vectors(bases, counts, keys, n, starts, 1)
        diagonal = allocate_rows((), n)
        diagonal[:n] = compute_quantiles(model.noise, n, FLOAT64)
        eigenvectors = self._solve_top_eigenpairs(diagonal[:n], factors)
        vectors = diagonal, factors, eigenvectors, signals, starts
        self.samples = Samples(n, model.strength, True, *vectors, bases, counts, keys)

    def __len__(self) -> int:
        return len(self.gaps)

    def get_samples(self, is_linear: bool) -> Samples:
        """A linear update commutes with the rotation, so it runs in the eigenbasis."""
        samples = self.samples
        if not is_linear:
            return samples
        return samples._replace(is_rotated=False, signals=samples.factors, starts=self.inner_starts)

    @cached_property
    def rotated_eigenvectors(self) -> Floats:
        """The top eigenvectors, if each is the next query of its rotation."""
        samples = self.samples
        state = samples.bases.copy(), samples.counts.copy(), samples.keys
        return rotate_vectors(*state, self.n, samples.eigenvectors, 0)

    def convert_to_block(self, rows: Floats) -> Block:
        """Return these vectors without their padding."""
        return CPU.transfer_from_host(rows[..., : self.n], FLOAT64)

    def compute_mean_products(self, first: Floats, second: Floats) -> Floats:
        """Return ⟨x, y⟩/N for each pair of rows."""
        return np.einsum("ij,ij->i", first, second) / self.n

    def _sample_starts(self, signals: Floats, weight: float, seeds: list[int]) -> Floats:
        noise = np.zeros_like(signals)
        keys = np.concatenate([draw_keys(np.random.default_rng(seed), 1) for seed in seeds])
        fill_normal_rows(noise, self.n, keys)
        return self._normalize_rows(weight * signals + math.sqrt(1 - weight**2) * noise)

    def _solve_top_eigenpairs(self, d: Floats, factors: Floats) -> Floats:
        """Set `gaps` and `providers`, and return the eigenvectors ξ/(ν − d)."""
        model, n, top, distances = self.model, self.n, float(d[-1]), d[-1] - d
        limit, edge = LimitProvider(model.noise, model.snr), model.noise.support[1]
        eigenvectors = np.zeros_like(factors)

        def compute_means(gaps: Floats) -> list[Floats]:
            np.divide(factors[:, :n], distances + gaps[:, None], out=eigenvectors[:, :n])
            return [self.compute_mean_products(eigenvectors, x) for x in (factors, eigenvectors)]

        min_gaps = model.strength * factors[:, n - 1] ** 2 / n
        initial_gap = limit.get_top_eigenvalue() - top
        self.gaps = find_top_gap(compute_means, model.strength, min_gaps, initial_gap)
        self.providers = [
            TrialProvider(model.noise, value, limit.has_outlier() and value > edge)
            for value in (top + self.gaps).tolist()
        ]
        compute_means(self.gaps)
        return self._normalize_rows(eigenvectors * self.gaps[:, None])

    def _normalize_rows(self, rows: Floats) -> Floats:
        return rows / np.sqrt(self.compute_mean_products(rows, rows))[:, None]
