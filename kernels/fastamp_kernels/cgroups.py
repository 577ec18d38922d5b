"""The memory and CPU limits of this process's Linux control groups, versions 1 and 2.

The limit of any ancestor group applies, as under Slurm or systemd. The readers in joblib and Dask
read one level only.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MOUNT_DIRECTORY, _MEMBERSHIP_FILE = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For each version: the limit's file, and the statistic for memory that cannot be reclaimed.
_MEMORY_FILES = (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"))
_UNLIMITED = 1 << 62  # version 1 writes about 2⁶³ for no memory limit
_CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))
# A file of the other version is missing, and an unlimited value is the word "max".
_NO_LIMIT_ERRORS = (OSError, ValueError, KeyError)


def read_memory_headroom() -> float:
    """Return the bytes available under the strictest memory limit, or infinity."""
    headroom = math.inf
    for directory in _list_directories("memory"):
        for limit_file, statistic in _MEMORY_FILES:
            with suppress(*_NO_LIMIT_ERRORS):
                if (limit := int((directory / limit_file).read_bytes())) >= _UNLIMITED:
                    continue
                lines = (directory / "memory.stat").read_text().splitlines()
                headroom = min(headroom, limit - int(dict(map(str.split, lines))[statistic]))
    return headroom


def read_cpu_quota() -> float:
    """Return the smallest CPU quota in processors, rounded up, or infinity."""
    processor_count = math.inf
    for directory in _list_directories("cpu"):
        for file_names in _CPU_FILES:
            with suppress(*_NO_LIMIT_ERRORS):
                text = " ".join((directory / name).read_text() for name in file_names)
                quota, period = map(int, text.split())
                if quota > 0:  # version 1 writes -1 for no quota
                    processor_count = min(processor_count, math.ceil(quota / period))
    return processor_count


def _list_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's group and of its ancestors."""
    with suppress(OSError):  # not Linux
        for line in _MEMBERSHIP_FILE.read_text().splitlines():
            _, controllers, group_name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root = _MOUNT_DIRECTORY / controller if controllers else _MOUNT_DIRECTORY
                group = Path(group_name.lstrip("/"))
                yield from (root / level for level in (group, *group.parents))
