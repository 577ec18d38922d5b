"""Total derivatives of an estimate through the whole history of iterates."""

from functools import cached_property
from typing import Any

import numpy as np

from fastamp.algorithms.workspace import EstimateMoments
from fastamp.backends.base import Backend
from fastamp.backends.block import Block, BlockList
from fastamp.backends.denoiser import Denoiser, FunctionDenoiser
from fastamp.execution.block_workspace import BlockWorkspace, Retention
from fastamp.utils.arrays import grow_matrix
from fastamp.utils.types import Floats

from .samples import generate_rows, store_scaled

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class ChainRuleWorkspace(BlockWorkspace):
    """A workspace whose iterate xₜ is a noise zₜ, plus signal, plus multiples of the estimates.

    Then x̂ₜ depends on zₛ through every later iterate, so each entry's slopes must be kept.
    Every step reads them all, so they are stored in float32. A constant slope is not rounded.
    """

    def __init__(self, backend: Backend, signal: Block, retention: Retention) -> None:
        length = signal.shape[1]
        super().__init__(backend, length, signal.dtype, signal, retention)
        self._memory_weights = np.zeros((32, 32))
        # For each slope: the index of its estimate, and its weight for each of the latest iterates.
        self._terms: list[tuple[int, Floats]] = []
        self._slopes: list[Block | None] = []  # `None` is a slope of 1 at every entry
        self._free_rows = generate_rows(length)
        self._slope_buffer = backend.allocate_block(self._shape, _FLOAT64)
        self._has_user_slopes = False

    def _record_memory_weights(self, weights: Floats) -> None:
        """Record the multiples of the estimates that the next iterate contains."""
        self._memory_weights = grow_matrix(self._memory_weights, len(weights) + 1)
        self._memory_weights[: len(weights), len(weights) - 1] = weights

    def _compute_jacobian_row(self) -> Floats:
        """Return Φ's row for the latest estimate, with its diagonal zero."""
        t = len(self._iterates)
        if not self._terms:
            return np.zeros(t + 1)
        weights = np.zeros((t, len(self._terms)))
        for column, (owner, row) in enumerate(self._terms):
            weights[owner - len(row) : owner, column] = row
        owners = np.array([owner for owner, _ in self._terms])
        if any(self._slopes):
            memory_weights = np.ascontiguousarray(self._memory_weights[:t, :t])
            slopes = BlockList(block or self._ones for block in self._slopes)
            row = self._backend.run_backward_pass(memory_weights, owners, weights, slopes)
        else:  # all entries have the same adjoints, which solve a triangular system
            system = np.eye(t) - weights @ self._memory_weights[owners, :t]
            row = np.linalg.solve(system, weights @ (owners == t))
        return np.append(row, 0)

    @cached_property
    def _ones(self) -> Block:
        return self._backend.transfer_from_host(np.ones(self._length), _FLOAT32)

    def _denoise_terms(
        self, terms: BlockList, weights: Floats, denoiser: Denoiser | None, is_retained: bool
    ) -> EstimateMoments:
        moments = super()._denoise_terms(terms, weights, denoiser, is_retained)
        slope = self._backend.transfer_to_host(self._slope_buffer)[0] if denoiser else 1.0
        self._record_slope(weights, slope, isinstance(denoiser, FunctionDenoiser))
        return moments

    def _track_slopes(self, weights: Floats, denoiser: Denoiser | None) -> Block | None:
        return self._slope_buffer if denoiser else None

    def _record_host_slope(self, lag: int, slope: Any) -> None:
        self._record_slope(np.eye(1, lag)[0], slope, True)

    def _record_slope(self, weights: Floats, slope: Any, is_user_slope: bool) -> None:
        """Add `weights` × `slope` to the newest estimate's derivative by the latest iterates."""
        self._has_user_slopes, block = is_user_slope, None
        if np.ndim(slope):
            row = next(self._free_rows)
            slope = store_scaled(np.require(slope, float, ["C", "W"]), row)
            block = self._backend.transfer_from_host(row, _FLOAT32)
        self._terms.append((len(self._iterates), weights * float(slope)))
        self._slopes.append(block)
