"""Which trials can be batched, and running them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from numpy.typing import DTypeLike

from fastamp.algorithms import (
    OAMP,
    Algorithm,
    CorrectAMP,
    GaussianSpectral,
    MismatchedBayes,
    OptimalSpectral,
    RunOptions,
)
from fastamp.models import SpikedModel
from fastamp.models.limits import Sampler
from fastamp.models.rectangular import Model, get_rank
from fastamp.models.spiked import uses_haar_rotation
from fastamp.utils.types import Seed

from .correct import run_correct_amp
from .gaussian import has_gaussian_kernel, run_gaussian_amp
from .oamp import run_oamp
from .one_shot import run_one_shot
from .run import MAX_STEP_ENTRY_COUNT, BatchRun, TrialResult, convert_to_mixture
from .samples import FLOAT64, SampleBatch

#: The entries in one vector of each trial of a batch, which then stay in a core's cache.
BATCH_ENTRY_COUNT = 1 << 15
# Beyond this N the general loop is faster, since its rotation takes fewer passes over memory.
_MAX_SIZE = 1 << 14

type _Driver = Callable[[BatchRun, Any], None]


def can_batch(
    model: Model, algorithms: Sequence[Algorithm], n: int, sampler: Sampler, dtype: DTypeLike
) -> bool:
    """Check whether `run_batch` takes this model, and has a kernel for any of `algorithms`."""
    if type(model) is not SpikedModel or get_rank(model) or model.snr == 0:
        return False
    is_small = uses_haar_rotation(sampler, n) and n <= _MAX_SIZE and dtype == FLOAT64
    return is_small and any(_select_driver(algorithm, model) for algorithm in algorithms)


def run_batch(
    model: SpikedModel,
    algorithms: Sequence[Algorithm],
    seeds: Sequence[Seed],
    start_weight: float | None,
    options: RunOptions,
) -> Iterator[list[TrialResult | None]]:
    """Yield each algorithm's results by seed, with `None` where the general loop is needed.

    `start_weight` is the ε of `Sample.start`, or `None` for a spectral start.
    """
    n = int(options.size)
    step_count = min(options.iterations, MAX_STEP_ENTRY_COUNT // n)
    batch = SampleBatch(model, n, seeds, start_weight, step_count)
    for algorithm in algorithms:
        if options.correlation == 0 or not (driver := _select_driver(algorithm, model)):
            yield [None] * len(seeds)
            continue
        run = BatchRun(batch, algorithm, options, step_count)
        with suppress(Exception):  # the general loop reports it for this algorithm alone
            driver(run, algorithm)
        yield run.results


def _select_driver(algorithm: Any, model: SpikedModel) -> _Driver | None:
    """A subclass may have its own steps, so types must match exactly."""
    noise, kind = model.noise, type(algorithm)
    if kind in (OptimalSpectral, GaussianSpectral, MismatchedBayes):
        return run_one_shot
    if has_gaussian_kernel(algorithm):
        return run_gaussian_amp
    if kind not in (OAMP, CorrectAMP) or not convert_to_mixture(algorithm.prior):
        return None
    if kind is OAMP:
        return None if algorithm.damping else run_oamp
    has_one_outlier = noise.bands and not noise.gaps and math.isinf(noise.max_steps)
    is_scheduled = algorithm.stabilize and algorithm.noise in (None, noise)
    return run_correct_amp if has_one_outlier and is_scheduled else None
