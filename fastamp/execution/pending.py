"""A run that has been set up, and the two ways to advance it: to a result, or step by step."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastamp.backends.base import Backend
from fastamp.backends.block import Block
from fastamp.operators.rotations import Rotation
from fastamp.utils.types import Floats

from .block_workspace import BlockWorkspace
from .results import Result, Step
from .trace import AnyScore, RectangularScore, TraceBuilder


class Exporter(NamedTuple):
    """Copies a run's blocks to the host, through `rotation` if it ran in the noise's eigenbasis."""

    backend: Backend
    length: int
    dtype: np.dtype
    rotation: Rotation | None = None

    def export_vector(self, block: Block | None) -> Floats:
        """Return a new host vector, which is zero for `None`."""
        if block is None:
            return np.zeros(self.length, self.dtype)
        if self.rotation:
            return self.backend.transfer_to_host(self.rotation.rotate_vector(block))[0]
        return self.backend.transfer_to_host(block)[0].copy()

    def export_rows(self, blocks: list[Block]) -> Floats:
        """Return a host array with a row for each block."""
        return np.array([self.export_vector(block) for block in blocks]).reshape(-1, self.length)


class RunSide(NamedTuple):
    """The vectors of a symmetric matrix's run, or those of one side of a rectangular matrix."""

    workspace: BlockWorkspace
    exporter: Exporter
    has_signal: bool = True


class PendingRun(NamedTuple):
    """A run that advances, and writes `trace`, as `scores` is consumed."""

    scores: Iterator[AnyScore]
    trace: TraceBuilder
    sides: Sequence[RunSide]
    keeps_iterates: bool = True

    def get_estimate_blocks(self) -> list[Block | None]:
        """Return each side's latest estimate."""
        return [side.workspace.get_estimate_block() for side in self.sides]

    def mask_scores[T](self, overlap: T, mse: T, column_overlap: T | None) -> tuple[T | None, ...]:
        """Replace each score by `None` if a signal that it needs was not given."""
        has_rows, has_columns = self.sides[0].has_signal, self.sides[-1].has_signal
        return (
            overlap if has_rows else None,
            mse if has_rows and has_columns else None,
            column_overlap if has_columns else None,
        )

    def collect_result(self) -> Result:
        """Advance a run to its end."""
        blocks: list[Block | None] = [None] * len(self.sides)
        for _ in self.scores:
            blocks = self.get_estimate_blocks()
        pairs = zip(self.sides, blocks, strict=True)
        return self.build_result([side.exporter.export_vector(block) for side, block in pairs])

    def build_result(self, last_estimates: Sequence[Floats]) -> Result:
        """Return the result of a run that has ended, given the last estimate of each side."""
        trace = self.trace
        assert trace.status
        records, vectors = trace.get_scored_records(), dict[str, Any]()
        for prefix, (workspace, exporter, _), estimate in zip(
            ("", "column_"), self.sides, last_estimates, strict=False
        ):
            vectors[f"{prefix}estimate"] = estimate
            if self.keeps_iterates:
                iterates, estimates = workspace.list_iterates(), workspace.list_estimates()
                vectors[f"{prefix}iterates"] = exporter.export_rows(iterates[: len(records)])
                vectors[f"{prefix}estimates"] = exporter.export_rows(estimates[: len(records) + 1])
        overlap, mse = trace.tabulate_scores()
        overlap, mse, column_overlap = self.mask_scores(
            overlap, mse, trace.tabulate_column_overlaps()
        )
        return Result(
            overlap,
            mse,
            trace.status,
            len(trace.scores),
            records,
            column_overlap=column_overlap,
            **vectors,
        )

    def generate_steps(self) -> Iterator[Step]:
        """Yield each step once the next one has shown whether it was the last."""
        trace, iteration, score = self.trace, 0, self.trace.get_latest_score()
        blocks: list[Block | None] = [None] * len(self.sides)
        for next_score in chain(self.scores, [None]):
            if iteration or not next_score:
                column_overlap = (
                    score.columns.overlap if isinstance(score, RectangularScore) else None
                )
                overlap, mse, column_overlap = self.mask_scores(
                    score.overlap, score.mse, column_overlap
                )
                exports = [
                    partial(side.exporter.export_vector, block)
                    for side, block in zip(self.sides, blocks, strict=True)
                ]
                yield Step(iteration, overlap, mse, trace.status, exports, column_overlap)
            if next_score:
                iteration, score, blocks = iteration + 1, next_score, self.get_estimate_blocks()
