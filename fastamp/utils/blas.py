"""Keeping BLAS's threads idle. They spin after each call, which halves our kernels' speed."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limiters: list[Any] = []
_get_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Give BLAS one thread. The limit is global, so the last caller to leave restores it."""
    with _lock:
        _limiters.append(None if _limiters else _get_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if limiter := _limiters.pop():
                limiter.restore_original_limits()
