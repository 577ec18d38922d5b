"""Advancing the spikes' runs together, and combining their steps and results."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from fastamp.algorithms import Status
from fastamp.execution.pending import PendingRun
from fastamp.execution.results import Result, Step
from fastamp.execution.trace import Trace
from fastamp.utils.types import Floats

# The combined status is the first of these that any spike has.
_STATUS_PRIORITY = (
    Status.UNSTABLE,
    Status.AMBIGUOUS,
    Status.ITERATION_LIMIT,
    Status.NO_OUTLIER,
    Status.COLLAPSED,
    Status.CONVERGED,
    Status.EXACT_RECOVERY,
)


class PendingSpikes(NamedTuple):
    """A run for each spike. One that has ended keeps its last estimate."""

    runs: Sequence[PendingRun]

    def collect_result(self) -> Result:
        """Advance every run to its end."""
        [steps] = deque(self._advance_runs(), maxlen=1)
        results = [
            run.build_result([step.estimate]) for run, step in zip(self.runs, steps, strict=True)
        ]
        return Result(
            **combine_traces(results),
            estimate=np.transpose([result.estimate for result in results]),
            iterates=stack_curves([result.iterates for result in results]),
            estimates=stack_curves([result.estimates for result in results]),
        )

    def generate_steps(self) -> Iterator[Step]:
        """Yield a step for each denoising of the longest run."""
        return map(_combine_steps, self._advance_runs())

    def _advance_runs(self) -> Iterator[list[Step]]:
        latest: list[Any] = [None] * len(self.runs)
        for steps in zip_longest(*(run.generate_steps() for run in self.runs)):
            latest = [step or previous for step, previous in zip(steps, latest, strict=True)]
            yield latest


def combine_traces(traces: Sequence[Trace]) -> dict[str, Any]:
    """Return the fields of the `Trace` that has one of `traces` for each spike."""
    return {
        "overlap": stack_curves([trace.overlap for trace in traces]),
        "mse": stack_curves([trace.mse for trace in traces]),
        "status": _combine_statuses([trace.status for trace in traces]),
        "iterations": max(trace.iterations for trace in traces),
        "_records": [],
        "spikes": tuple(traces),
    }


def stack_curves(curves: Sequence[Any]) -> Any:
    """Stack arrays on a new last axis, repeating each one's last row; `None` gives `None`."""
    if curves[0] is None:
        return None
    stacked = np.zeros((max(map(len, curves)), *curves[0].shape[1:], len(curves)), curves[0].dtype)
    for index, curve in enumerate(curves):
        if len(curve):
            stacked[: len(curve), ..., index], stacked[len(curve) :, ..., index] = curve, curve[-1]
    return stacked


def _combine_statuses(statuses: Sequence[Any]) -> Any:
    return None if None in statuses else min(statuses, key=_STATUS_PRIORITY.index)


def _combine_steps(steps: Sequence[Step]) -> Step:
    def export_estimate() -> Floats:
        return np.transpose([step.estimate for step in steps])

    has_signal = steps[0].overlap is not None
    return Step(
        max(step.iteration for step in steps),
        np.array([step.overlap for step in steps]) if has_signal else None,
        np.array([step.mse for step in steps]) if has_signal else None,
        _combine_statuses([step.status for step in steps]),
        [export_estimate],
    )
