"""This module measures the machine's speed without calling fastamp."""

import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba
import numpy as np

_BUFFER_BYTES = 1 << 29  # The buffer must be much larger than the CPU caches.


@numba.njit(nogil=True, fastmath=True)
def _sum_rows(rows: np.ndarray) -> float:
    """Sum eight rows together, which keeps more memory requests outstanding than one row does."""
    total = 0.0
    for j in range(rows.shape[1]):
        total += rows[0, j] + rows[1, j] + rows[2, j] + rows[3, j]
        total += rows[4, j] + rows[5, j] + rows[6, j] + rows[7, j]
    return total


@cache
def _get_read_buffer() -> np.ndarray:
    return np.ones(_BUFFER_BYTES // 8)


def measure_read_bandwidth(threads: int | str) -> float:
    """Measure main memory's read bandwidth in bytes per second. `threads` is 1 or "all"."""
    thread_count = numba.config.NUMBA_NUM_THREADS if threads == "all" else 1
    buffer = _get_read_buffer()
    # A power-of-two row length would cause cache set conflicts.
    row_length = len(buffer) // (8 * thread_count) - 520
    partitions = buffer[: 8 * thread_count * row_length].reshape(thread_count, 8, row_length)
    with ThreadPoolExecutor(thread_count) as pool:
        durations = timeit.repeat(lambda: list(pool.map(_sum_rows, partitions)), number=1, repeat=6)
    return partitions.nbytes / min(durations)


@cache
def _get_calibration_input() -> np.ndarray:
    return np.linspace(0, 1, 1 << 20)


def run_calibration() -> None:
    """Run a fixed workload of Python code, arithmetic and memory traffic.

    Saved history records its time, so changing the workload invalidates that history.
    """
    sum(range(50_000))
    np.sqrt(_get_calibration_input()).sum()
