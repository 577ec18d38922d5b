"""A job and its baselines are timed in alternation, so that machine load affects them equally."""

import math
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

from .catalog import Case, Job
from .commands import Command
from .machine import measure_read_bandwidth, run_calibration

# Records are saved as JSON, so their keys are a file format.
type Record = dict[str, Any]

_MIN_SAMPLE_SECONDS = 0.015  # A sample must exceed the clock and scheduler granularity.
_ROUND_TIME_LIMIT = 0.5
_ROUND_COUNT = 4
_SAMPLES_PER_ROUND = 3
_CACHE_BYTES = 6e7  # A job that reads more than this is assumed to read from main memory.


class Timer:
    """A timer samples a function's run time, after one warm-up call that sets `result`."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self._loop_count = 1
        self.samples: list[float] = []
        start_time = time.perf_counter()
        self.result = function()
        self.warmup_seconds = time.perf_counter() - start_time

    def take_sample(self) -> float:
        """Record and return the mean seconds per call over one loop of calls."""
        start_time = time.perf_counter()
        for _ in range(self._loop_count):
            self._function()
        seconds = (time.perf_counter() - start_time) / self._loop_count
        self._loop_count = math.ceil(_MIN_SAMPLE_SECONDS / seconds)
        self.samples.append(seconds)
        return seconds


def measure_calibration() -> float:
    """Return the minimum time of the calibration workload, in seconds."""
    timer = Timer(run_calibration)
    return min(timer.take_sample() for _ in range(5))


def measure_job(job: Job, case: Case, time_limit: float = 5.0) -> Record:
    """Measure the minimum times of a job and its baselines, its throughput and its peak memory.

    A function whose samples total over `time_limit` seconds is not timed in a further round.
    """
    candidate_timer = Timer(case.candidate)
    baseline_timers = {name: Timer(baseline.function) for name, baseline in case.baselines.items()}
    for name, timer in baseline_timers.items():
        case.verify_result(name, candidate_timer.result, timer.result)
    sampled_timers = [
        timer
        for name, timer in baseline_timers.items()
        if case.baselines[name].needs_warmup or timer.warmup_seconds < 4 * _ROUND_TIME_LIMIT
    ]
    for timer in [candidate_timer, *sampled_timers] * _ROUND_COUNT:
        if sum(timer.samples) <= time_limit:
            _run_round(timer)
    seconds = min(candidate_timer.samples)
    wait_until_idle()
    bandwidth_fraction = None
    if case.bytes_read and case.bytes_read > _CACHE_BYTES:
        bandwidth_fraction = case.bytes_read / seconds / measure_read_bandwidth(job.threads)
    return {
        "id": job.id,
        "name": job.name,
        "parameters": {**job.parameters, "threads": job.threads},
        "seconds": seconds,
        "throughput": case.item_count / seconds,
        "unit": f"{case.unit}/s",
        "peak_bytes": _measure_peak_bytes(case.candidate),
        "bandwidth_share": bandwidth_fraction,
        "baselines": {
            name: {
                "seconds": min([timer.warmup_seconds, *timer.samples]),
                "target": case.baselines[name].target,
            }
            for name, timer in baseline_timers.items()
        },
    }


def _run_round(timer: Timer) -> None:
    wait_until_idle()
    start_time = time.perf_counter()
    for _ in range(_SAMPLES_PER_ROUND):
        timer.take_sample()
        if time.perf_counter() - start_time > _ROUND_TIME_LIMIT:
            break


def wait_until_idle() -> None:
    """Wait for BLAS threads to stop spin-waiting, which would slow the next measurement."""
    for _ in range(50):
        start_cpu_time = time.process_time()
        time.sleep(0.005)
        if time.process_time() - start_cpu_time < 0.001:
            return


def _measure_peak_bytes(function: Callable[[], Any]) -> int:
    """Measure the peak allocation of one call, or the peak process size of a `Command`."""
    if isinstance(function, Command):
        return function.measure_peak_bytes()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
