"""Selection of the thread count, and partitioning of index ranges between threads."""

import multiprocessing
import operator
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache

import numba

from .cgroups import read_cpu_quota
from .jit import jit_inline

# Dispatching a job to a blocked thread takes as long as reading about this many bytes from cache.
_BYTES_PER_THREAD = 3 << 19
_TIME_SLICE_BITS = 23  # 8 ms

_thread_limit: ContextVar[int | None] = ContextVar("fastamp_threads", default=None)
_get_cpu_quota = cache(read_cpu_quota)  # reading it takes longer than a small job


def thread_count() -> int:
    """Return the maximum number of threads that a kernel called from this thread uses.

    Call it outside jitted code.

    Returns
    -------
    int
        The `count` of the innermost `threads` context, if there is one. Otherwise 1 in a
        `multiprocessing` worker, unless `NUMBA_NUM_THREADS` is set. Otherwise the minimum of
        `NUMBA_NUM_THREADS`, the number of processors in the affinity mask, and the CPU quota.
    """
    limit = _thread_limit.get()
    if limit is not None:
        return limit
    if multiprocessing.parent_process() and "NUMBA_NUM_THREADS" not in os.environ:
        return 1
    return int(min(numba.config.NUMBA_NUM_THREADS, os.process_cpu_count() or 1, _get_cpu_quota()))


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Limit the number of threads inside a `with` statement.

    The limit applies to the current Python thread only. Use it outside jitted code.

    Parameters
    ----------
    count : int
        Maximum number of threads, at least 1. It may exceed the number of processors.

    Returns
    -------
    context manager
        It restores the previous limit on exit.

    Raises
    ------
    TypeError
        If `count` is not an integer.
    ValueError
        If `count` is less than 1.

    Examples
    --------
    >>> with threads(1):
    ...     thread_count()
    1
    """
    if operator.index(count) < 1:
        raise ValueError(f"the thread count must be at least 1, got {count}")
    token = _thread_limit.set(operator.index(count))
    try:
        yield
    finally:
        _thread_limit.reset(token)


@lru_cache(maxsize=1)
def _get_recent_thread_count(time_slice: int) -> int:
    """Reuse the count within one `time_slice`, since its system calls would slow a small job."""
    return thread_count()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_recent_thread_count.cache_clear)


def choose_thread_count(byte_count: int, bytes_per_thread: int = _BYTES_PER_THREAD) -> int:
    """Return the thread count for a job that takes as long as reading `byte_count` bytes."""
    useful_count = byte_count // bytes_per_thread
    if useful_count < 2:
        return 1
    limit = _thread_limit.get() or _get_recent_thread_count(time.monotonic_ns() >> _TIME_SLICE_BITS)
    return min(useful_count, limit)


@jit_inline
def get_partition_range(
    partition: int, partition_count: int, count: int, alignment: int
) -> tuple[int, int]:
    """Return the range of one partition of `count` items, split at multiples of `alignment`."""
    chunk_count = (count + alignment - 1) // alignment
    return chunk_count * partition // partition_count * alignment, min(
        count, chunk_count * (partition + 1) // partition_count * alignment
    )
