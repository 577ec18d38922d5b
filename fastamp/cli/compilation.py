"""A first run compiles in two processes, since Numba compiles one kernel at a time."""

import multiprocessing
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba.core import event

from fastamp_kernels.threads import thread_count


@contextmanager
def compile_concurrently(job: Callable[[], object]) -> Iterator[None]:
    """If the body compiles a kernel, start `job` in a second process, to fill the disk cache.

    `job` must pickle, have no other effect, and call the kernels that the body needs last.
    """
    listener = _ProcessStarter(job)
    try:
        with event.install_listener("numba:compile", listener):
            yield
    finally:
        if listener.process.is_alive():
            listener.process.kill()  # a partly written cache entry is a cache miss
            listener.process.join()


class _ProcessStarter(event.Listener):
    def __init__(self, job: Callable[[], object]) -> None:
        # A fork saves the imports. If it inherits a held lock, it only waits until it is killed.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.process = context.Process(target=_run_silently, args=(job,), daemon=True)
        self._is_pending = thread_count() > 1

    def on_start(self, _: event.Event) -> None:
        if self._is_pending:
            self._is_pending = False
            # A daemonic process cannot start another. The body then compiles every kernel itself.
            with suppress(OSError, AssertionError), warnings.catch_warnings(action="ignore"):
                self.process.start()

    def on_end(self, _: event.Event) -> None:
        """Leave the process running."""


def _run_silently(job: Callable[[], object]) -> None:
    """The command reports its own errors, warnings and interrupts."""
    threading.Thread(target=_exit_after_parent, daemon=True).start()
    with suppress(BaseException), warnings.catch_warnings(action="ignore"):
        job()


def _exit_after_parent() -> None:
    """A signal can end the command before it kills this process."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(0)
