"""What every kind of prediction shares."""

import math
from collections.abc import Callable

from fastamp.algorithms import Status
from fastamp.algorithms.workspace import Trend
from fastamp.measurement.provider import LimitProvider
from fastamp.onsager.schedule import Plan, ScheduleStep
from fastamp.theory.principal import find_gap_outliers, infer_strength_and_overlap


class NoPredictionError(ValueError):
    """State evolution does not cover the algorithm, so a retry cannot succeed."""


class LimitScheduleRunner:
    """Correct AMP's schedule for the true model. In the limit no step departs from it."""

    def __init__(
        self,
        provider: LimitProvider,
        correlation: float | None,
        size: float,
        append_step: Callable[[ScheduleStep], None],
    ) -> None:
        noise, strength, overlap = provider.get_noise(), provider.strength, provider.get_overlap()
        if correlation is None:
            signal_product = math.sqrt(overlap) / strength
            self.plan = Plan(noise, strength, True, signal_product, strength**-2, size=size)
        else:
            outliers = find_gap_outliers(noise, strength)
            overlap += sum(infer_strength_and_overlap(noise, value)[1] for value in outliers)
            self.plan = Plan(noise, strength, False, correlation, 1.0, outlier_overlap=overlap)
        self._append_step = append_step

    def apply_step(self, step: ScheduleStep) -> Trend:
        self._append_step(step)
        return Trend.LEVEL

    def repeat_step(self) -> None:
        raise NotImplementedError("only a falling trend repeats a step")

    def verify_status(self, status: Status) -> Status:
        return status
