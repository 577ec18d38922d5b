"""The best estimate from a table alone, under the model X = Σθ·uvᵀ/√(MN) + Z.

1. A missing entry takes its column's mean, and each row and column is divided by its observed
   fraction (`weighted`).
2. Weights equalize what the clear outliers leave (`weights`), so that Z is about invariant under
   rotations on both sides. The outliers are counted under them, at a false alarm rate of 1%,
   without those that sparse noise (`local_noise`) or one-hot coding (`categories`) explains. The
   D-transform gives θ and PCA's overlaps.
3. The components use the weights only if those beat PCA's on held-out columns (`held_out`).
4. Each side takes a Gaussian mixture on all components, or one prior on each (`iteration`).
5. Rectangular OAMP runs while it is predicted to gain. Where the model does not fit, held-out
   columns select PCA, one denoising or an iteration.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from fastamp.measurement.singular import SingularMeasurement, measure_singular_values
from fastamp.measurement.singular_rank import MIN_SPECTRUM_SIZE
from fastamp.operators.table import Table
from fastamp.priors import Prior, Sphere
from fastamp.utils.types import Floats

from ..diagnostics import (
    UNCONVERGED_MISMATCH,
    is_localized,
    list_problems,
)
from ..result import Estimate
from .categories import limit_categorical_rank
from .held_out import select_step, select_weighting
from .iteration import Iteration, State
from .local_noise import count_supported_outliers
from .projection import build_projection
from .report import build_estimate
from .signals import restore_signals
from .weighted import Pair, PreparedTable, WeightedTable
from .weights import compare_weights, equalize_table, list_weightings

#: The names that `estimate` passes to `progress`, in order.
STAGES = ("equalizing", "measuring", "denoising", "checking")
# Outliers past the requested rank show its clusters better. They are denoised up to this total.
_MAX_EXTENDED_RANK = 10
# Features with r times their predicted variance lose 1 − 1/r of the predicted gain, and the model's
# own filter would keep 2 − r of it. So at this loss that filter gains nothing.
_MAX_DEPARTURE = 0.5
# The singular values that remain are all that is known of the noise. With fewer, it returns PCA.
# Under Student's t with 3 degrees of freedom, 2 and 4 values lose 0.05 and 0.01 of overlap to PCA,
# 7 tie, and 10 gain 0.01 (`python -m bench accuracy -k table-heavy-tails`).
_MIN_NOISE_COUNT = 10
_METHODS = ("PCA", "denoised PCA", "rectangular OAMP")


class _Measured(NamedTuple):
    """A weighted table and its top triplets. `is_even` says whether its noise is, by side."""

    operator: WeightedTable
    variances: Pair[Floats]
    measurement: SingularMeasurement
    rank: int
    is_even: Pair[bool]


class _Progress:
    """Counts the passes over the table, and reports each with its stage."""

    def __init__(self, callback: Callable[[str, int], None] | None) -> None:
        self._callback, self.stage, self._product_count = callback, STAGES[0], 0

    def count_product(self) -> None:
        self._product_count += 1
        if self._callback:
            self._callback(self.stage, self._product_count)


def estimate_table(
    table: Table,
    user_prior: Prior | None,
    rank: int | None,
    center: bool,
    scale: bool,
    rng: np.random.Generator,
    callback: Callable[[str, int], None] | None,
) -> tuple[Estimate, list[str]]:
    """Return the estimate, and the problems that deserve a warning."""
    progress = _Progress(callback)
    prepared = PreparedTable.from_table(table, center, scale, progress.count_product)
    _check_rank(prepared, rank)
    measured = _measure_table(prepared, rank, rng, progress)
    operator, variances, measurement, rank, _ = measured
    progress.stage = STAGES[2]
    iteration = Iteration(operator, measurement, rng)
    state, mismatch = _select_state(measured, iteration, user_prior, rng, progress)
    signals = restore_signals(operator, variances, iteration, state, rank)
    projection = build_projection(operator, iteration, state, signals)
    is_denoised = np.isin(signals.order, iteration.active if state.step else [])
    methods = [_METHODS[min(state.step, 2) if flag else 0] for flag in is_denoised]
    pairs = zip(signals.sides[0].priors, is_denoised, strict=True)
    priors = [prior if flag else user_prior for prior, flag in pairs]
    problems = list_problems(priors, user_prior, measurement.converged)
    del state  # it has three arrays of the result's size
    result = build_estimate(operator, measurement, signals, methods, mismatch, projection)
    return replace(result, notes=(*result.notes, *problems)), problems


def _select_state(
    measured: _Measured,
    iteration: Iteration,
    user_prior: Prior | None,
    rng: np.random.Generator,
    progress: _Progress,
) -> tuple[State, str]:
    """Return the best step's state, and the reason if the model does not fit."""
    operator, variances, measurement, rank, is_even = measured
    # A prior would fit uneven noise, and held-out columns can check only that of the rows.
    state = start = iteration.learn_priors(user_prior, None if is_even[1] else Sphere())
    mismatch = _diagnose_mismatch(measured)
    if not start.step:
        return start, mismatch
    # State evolution is trusted where the model fits, and no outlier is left in the bulk.
    if not mismatch and measurement.detected_count <= len(measurement.strength):
        for state in iteration.generate_states(start):
            if state.departure > _MAX_DEPARTURE:
                break
        else:
            return state, mismatch
        state, mismatch = start, "the iterates departed from their predicted norms"
    progress.stage = STAGES[3]
    step = select_step(operator, variances, iteration, start, rank, rng)
    states = islice(chain([State(), start], iteration.generate_states(start)), step + 1)
    return deque(states, maxlen=1).pop(), mismatch


def _check_rank(prepared: PreparedTable, rank: int | None) -> None:
    row_count, column_count = prepared.shape
    if not column_count:
        raise ValueError(
            f"every column of the table of shape {prepared.table.shape} is constant or empty"
        )
    if rank is not None and rank > min(prepared.shape):
        raise ValueError(
            f"rank must be at most {min(prepared.shape)}, got {rank}: the table has {row_count} "
            f"rows and {column_count} columns that are neither constant nor empty"
        )


def _measure_table(
    prepared: PreparedTable, rank: int | None, rng: np.random.Generator, progress: _Progress
) -> _Measured:
    """Learn the rank where the noise is even, and measure under the weights that do best."""
    equalized = equalize_table(prepared, rank)
    operator, counted = equalized.operator, None
    if rank is None:
        progress.stage = STAGES[1]
        counted = equalized.get_search(operator, None).measure()
        rank = count_supported_outliers(operator, counted)
        rank = limit_categorical_rank(prepared, counted, rank)
        if rank < counted.detected_count:
            measurement = measure_singular_values(operator, rank)
            counted = replace(measurement, detected_count=rank)
    if min(prepared.shape) - rank < _MIN_NOISE_COUNT:
        return _measure_without_noise(prepared, rank, counted is not None)
    if rank:
        operator = select_weighting(list_weightings(operator), equalized.variances, rank, rng)
    is_even = compare_weights(operator.weights, equalized.operator.weights)
    progress.stage = STAGES[1]
    if counted is None:
        max_count = min(3 * rank, _MAX_EXTENDED_RANK)
        measurement = equalized.get_search(operator, rank).measure(max_count)
        detected_count = count_supported_outliers(operator, measurement)
        measurement = replace(measurement, detected_count=detected_count)
    elif all(is_even):
        operator, measurement = equalized.operator, counted
    else:
        measurement = replace(measure_singular_values(operator, rank), detected_count=rank)
    is_exact = rank and np.array_equal(measurement.strength, measurement.singular_values)
    if is_exact and any(map(np.ptp, equalized.variances)):  # what was equalized is signal
        return _measure_without_noise(prepared, rank, counted is not None)
    return _Measured(operator, equalized.variances, measurement, rank, is_even)


def _measure_without_noise(prepared: PreparedTable, rank: int, is_learned: bool) -> _Measured:
    """Return PCA, with every singular triplet taken as exact."""
    ones = np.ones(prepared.shape[0]), np.ones(prepared.shape[1])
    operator = WeightedTable(prepared, prepared.observed_fractions)
    measurement = measure_singular_values(operator, rank)
    measurement = replace(
        measurement,
        strength=measurement.singular_values,
        overlap=np.ones((2, rank)),
        detected_count=rank if is_learned else measurement.detected_count,
    )
    return _Measured(operator, ones, measurement, rank, (True, True))


def _diagnose_mismatch(measured: _Measured) -> str:
    """Return the reason why the model's predictions do not hold, or an empty string."""
    measurement = measured.measurement
    if not measurement.converged:
        return UNCONVERGED_MISMATCH
    if measured.rank and min(measured.operator.shape) - measured.rank < MIN_SPECTRUM_SIZE:
        return f"it describes large tables, and under {MIN_SPECTRUM_SIZE} singular values are noise"
    if not all(measured.is_even):
        return "some noise is left uneven, as equalizing it was not shown to gain"
    if any(is_localized(vectors[measurement.detected].T) for vectors in measurement.vectors):
        return "a component lies on a few rows or columns"
    return ""
