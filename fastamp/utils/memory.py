"""Checks that raise `MemoryError` before an allocation that would exceed the available memory."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fastamp_kernels.cgroups import read_memory_headroom

# Smaller allocations are not checked: querying the system takes longer than a small job.
_MAX_UNCHECKED_BYTES = 1 << 26


def get_available_memory() -> int:
    """Return the bytes that this process can still allocate, under all applicable limits."""
    import psutil

    process = psutil.Process()
    usage = process.memory_info()
    headrooms = (
        psutil.virtual_memory().available,
        read_memory_headroom(),
        _get_dask_limit() - usage.rss,
        *_read_rlimit_headrooms(process, usage),
    )
    return max(int(min(headrooms)), 0)


def _read_rlimit_headrooms(process: Any, usage: Any) -> Iterator[int]:
    """Yield the bytes available under `ulimit -v` and `ulimit -d`, if set and enforced."""
    import psutil

    if hasattr(process, "rlimit"):
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - used


def _get_dask_limit() -> float:
    """Return the resident size at which Dask restarts the current worker, or infinity."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # not in a worker's task
            limit = distributed.get_worker().memory_manager.memory_limit or math.inf
            fraction = sys.modules["dask"].config.get("distributed.worker.memory.terminate")
            return limit * (fraction or 1)
    return math.inf


def fits_in_memory(byte_count: float) -> bool:
    """Check whether an allocation fits in the available memory.

    Parameters
    ----------
    byte_count : float
        Size of the allocation in bytes.

    Returns
    -------
    bool
        True if `byte_count` is at most 64 MiB or the available memory.
    """
    return byte_count <= _MAX_UNCHECKED_BYTES or byte_count <= get_available_memory()


def require_memory(byte_count: float, operation: str, hint: str) -> None:
    """Raise `MemoryError` unless `byte_count` more bytes can be allocated.

    The message starts with the name of the `operation` and ends with `hint`.
    """
    if not fits_in_memory(byte_count):
        raise MemoryError(
            f"{operation} needs {byte_count / 1e9:,.2f} GB of memory and "
            f"{get_available_memory() / 1e9:,.2f} GB is available; {hint}"
        )


class MemoryGuard:
    """A guard checks the available memory for a container that grows by small allocations."""

    def __init__(self, operation: str, hint: str) -> None:
        self._operation, self._hint, self._unchecked_bytes = operation, hint, 0

    def reserve(self, byte_count: int) -> None:
        """Record an allocation, and raise `MemoryError` before memory is exhausted."""
        self._unchecked_bytes += byte_count
        if self._unchecked_bytes > _MAX_UNCHECKED_BYTES:
            require_memory(byte_count + 2 * _MAX_UNCHECKED_BYTES, self._operation, self._hint)
            self._unchecked_bytes = 0
