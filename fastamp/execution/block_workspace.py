"""The workspace operations on blocks, which runs and Monte Carlo predictions share."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastamp.algorithms.workspace import EstimateMoments
from fastamp.backends.base import Backend
from fastamp.backends.block import NO_BLOCKS, Block, BlockList, Moments
from fastamp.backends.denoiser import (
    Denoiser,
    compute_mean_slope,
    convert_denoiser_value,
)
from fastamp.priors import Prior
from fastamp.utils.arrays import make_read_only
from fastamp.utils.memory import MemoryGuard
from fastamp.utils.types import Floats

from .sign import select_eigenvector_sign
from .trace import Score


class Retention(NamedTuple):
    """Whether to keep every iterate, every estimate that is fed back, and every other estimate."""

    iterates: bool = True
    feedback: bool = True
    outputs: bool = True


class BlockWorkspace:
    """Iterates and estimates as blocks. A subclass supplies the starts and the product."""

    def __init__(
        self,
        backend: Backend,
        length: int,
        dtype: np.dtype,
        signal: Block | None,
        retention: Retention,
    ) -> None:
        self._backend, self._length, self._dtype = backend, length, dtype
        self._shape, self._retention = (1, length), retention
        # The signal precedes the estimates, so one pass gathers the score and Δ's row.
        self._probes, self._iterates = BlockList([signal]), BlockList()
        squared_norm = backend.compute_inner_products(signal).squared_norm if signal else length
        self._score = Score(0.0, 0.0, squared_norm / length)
        self._bytes_per_step = 2 * length * dtype.itemsize
        self._memory_guard = MemoryGuard("one more iteration", "take fewer, or use dtype=float32")

    # The methods of `Workspace`.

    def initialize_from_start(self, is_iterate: bool = False) -> EstimateMoments:
        start = self._get_start()
        if start is None:
            raise ValueError('initialize_from_start needs a correlated start, got init="spectral"')
        if is_iterate:
            self._iterates.append(start)
        return self._append_block(start)

    def initialize_from_eigenvector(
        self,
        strength: float,
        prior: Prior | None = None,
        overlap: float = 0,
        is_hidden: bool = False,
    ) -> EstimateMoments:
        vector = self._get_eigenvector(strength)
        if prior and select_eigenvector_sign(self._backend, vector, prior, overlap) < 0:
            vector = self._negate_eigenvector(vector)
        self._iterates.append(vector)
        return self._append_block(self._backend.divide_block(vector, strength))

    def multiply_estimate(self, onsager_row: Floats) -> float:
        estimate_count = len(self._probes) - 1
        if not 0 < len(onsager_row) <= estimate_count == len(self._iterates) + 1:
            raise ValueError(
                "multiply_estimate needs one more estimate than iterates, and from 1 to that many "
                f"entries in onsager_row; got {estimate_count} estimates, {len(self._iterates)} "
                f"iterates and {len(onsager_row)} entries"
            )
        product, weights = self._compute_product(onsager_row)
        moments = self._backend.combine_blocks(product, self._probes, weights, NO_BLOCKS, product)
        self.append_iterate(product)
        return moments.squared_norm / self._length

    def denoise_iterates(
        self, weights: Floats, denoiser: Denoiser | None = None
    ) -> EstimateMoments:
        return self._denoise_terms(self._iterates, weights, denoiser, self._retention.feedback)

    def compute_posterior_mean(self, weights: Floats, prior: Prior, gain: float) -> EstimateMoments:
        return self._apply_prior(self._iterates, weights, prior, gain, self._retention.feedback)

    def get_iterate(self) -> Floats:
        return make_read_only(self._backend.transfer_to_host(self._iterates[-1])[0])

    def get_estimate(self) -> Floats:
        return make_read_only(self._backend.transfer_to_host(self._probes[-1])[0])

    def append_estimate(self, value: Any, slopes: Mapping[int, Any]) -> EstimateMoments:
        vector = convert_denoiser_value(value, self._length, self._dtype)
        means = np.zeros(len(self._iterates))
        for index, slope in slopes.items():
            means[index] += compute_mean_slope(slope, self._length)
            self._record_host_slope(len(means) - index % len(means), slope)
        estimate = self._backend.transfer_from_host(vector, self._dtype)
        return self._append_block(estimate, means)

    def get_score(self) -> Score:
        return self._score

    # The methods for the drivers and for correct AMP's schedule.

    @property
    def keeps_outputs(self) -> bool:
        """Whether the run returns all its iterates and estimates."""
        return self._retention.outputs

    def get_estimate_block(self) -> Block:
        """Return the latest estimate."""
        return self._probes[-1]

    def list_iterates(self) -> list[Block]:
        """Return x₁, x₂, …; from x₀ after a spectral start."""
        return list(self._iterates)

    def list_estimates(self) -> list[Block]:
        """Return x̂₁, x̂₂, …; from x̂₀ after a spectral start."""
        return list(self._probes)[1:]

    def append_iterate(self, iterate: Block) -> None:
        """Add an iterate, and release the previous one unless all are retained."""
        if not self._retention.iterates and len(self._iterates):
            self._iterates.release(-1)
        self._iterates.append(iterate)

    def combine_iterates(self, weights: Floats) -> tuple[Block, float]:
        """Return Σcᵢxᵢ over all iterates, and its mean square."""
        out = self._backend.allocate_block(self._shape, self._dtype)
        moments = self._backend.combine_blocks(out, self._iterates, weights)
        return out, moments.squared_norm / self._length

    def append_output(self, terms: BlockList, weights: Floats, prior: Prior, gain: float) -> float:
        """Add a posterior mean that no later iterate reads, and return its mean slope."""
        return self._apply_prior(terms, weights, prior, gain, self._retention.outputs).slope

    def restore_estimate(self, estimate: Block, score: Score) -> None:
        """Overwrite the latest estimate with an earlier one."""
        self._backend.copy_block(estimate, self._probes[-1])
        self._score = score

    def repeat_step(self) -> None:
        """Add the latest estimate again, and the latest iterate if all are returned."""
        if self.keeps_outputs:
            self._iterates.append(self._iterates[-1])
        self._probes.append(self._probes[-1])

    def _apply_prior(
        self, terms: BlockList, weights: Floats, prior: Prior, gain: float, is_retained: bool
    ) -> EstimateMoments:
        if not prior.is_linear:
            return self._denoise_terms(terms, weights, prior.build_denoiser(gain), is_retained)
        slope = prior.mmse(gain)
        moments = self._denoise_terms(terms, slope * weights, None, is_retained)
        return EstimateMoments(moments.gram, slope)

    def _denoise_terms(
        self, terms: BlockList, weights: Floats, denoiser: Denoiser | None, is_retained: bool
    ) -> EstimateMoments:
        if not is_retained:
            self._release_previous_estimate()
        backend, slopes = self._backend, self._track_slopes(weights, denoiser)
        out = backend.allocate_block(self._shape, self._dtype)
        moments = backend.combine_blocks(
            out, terms, weights, self._probes, None, 0.0, denoiser, slopes
        )
        slope = moments.slope_sum / self._length if denoiser else 1.0
        return self._store_estimate(out, moments, slope, is_retained)

    def _append_block(self, estimate: Block, slope: Any = 0.0) -> EstimateMoments:
        if not self._retention.feedback:
            self._release_previous_estimate()
        moments = self._backend.compute_inner_products(estimate, self._probes)
        return self._store_estimate(estimate, moments, slope, self._retention.feedback)

    def _release_previous_estimate(self) -> None:
        if len(self._probes) > 2:
            self._probes.release(-2)

    def _store_estimate(
        self, estimate: Block, moments: Moments, slope: Any, is_retained: bool
    ) -> EstimateMoments:
        if is_retained:
            self._memory_guard.reserve(self._bytes_per_step)
        self._probes.append(estimate)
        row = moments.inner_products[0] / float(self._length)  # an int divisor takes twice as long
        self._score = Score(row.item(0), row.item(-1), self._score.signal_mean_square)
        self._gram_row = row[1:] if is_retained or len(row) == 2 else row[-2:]
        return EstimateMoments(self._gram_row, slope)

    # The hooks for subclasses.

    def _get_start(self) -> Block | None:
        raise NotImplementedError

    def _get_eigenvector(self, strength: float) -> Block:
        raise NotImplementedError

    def _negate_eigenvector(self, eigenvector: Block) -> Block:
        return self._backend.scale_block(eigenvector, -1)

    def _compute_product(self, onsager_row: Floats) -> tuple[Block, Floats]:
        """Return a block, and the weights of the latest estimates that make it the next iterate."""
        raise NotImplementedError

    def _track_slopes(self, weights: Floats, denoiser: Denoiser | None) -> Block | None:
        """Return a block for the next estimate's η′, if the workspace needs more than its mean."""
        return None

    def _record_host_slope(self, lag: int, slope: Any) -> None:
        """Add a user's `slope` to the next estimate's derivative by the iterate at index −`lag`."""
