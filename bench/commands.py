"""Command benchmarks start a new Python process for each call."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .snapshots import create_environment

# A child's peak RSS includes its parent's RSS at the fork, so a minimal interpreter launches it.
_LAUNCHER_SOURCE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Command:
    """A command runs `python ARGUMENTS`, with an empty Numba cache if `cold_cache` is true.

    It imports from `import_paths`, by default those of this process.
    """

    def __init__(
        self, *arguments: object, cold_cache: bool = False, import_paths: Sequence[Path] = ()
    ) -> None:
        self._import_paths = import_paths or sys.path
        self._arguments = [sys.executable, *map(str, arguments)]
        self._cold_cache = cold_cache

    def __call__(self) -> int:
        return self._run_process().returncode

    def measure_peak_bytes(self) -> int:
        """Run the command once, and return its peak resident set size in bytes."""
        process = self._run_process(sys.executable, "-S", "-c", _LAUNCHER_SOURCE)
        return int(process.stdout.split()[-1]) * (1 if sys.platform == "darwin" else 1024)

    def _run_process(self, *launcher: str) -> subprocess.CompletedProcess[bytes]:
        environment = create_environment(self._import_paths)
        with tempfile.TemporaryDirectory() as cache_directory:
            if self._cold_cache:
                environment["NUMBA_CACHE_DIR"] = cache_directory
            process = subprocess.run(
                [*launcher, *self._arguments], env=environment, capture_output=True
            )
        if process.returncode:
            raise RuntimeError(f"{' '.join(self._arguments)} failed:\n{process.stderr.decode()}")
        return process
