"""Run a sweep's tasks on an executor, limited by the thread count and the available memory."""

import math
import pickle
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from functools import partial
from queue import SimpleQueue
from threading import Condition, Event
from typing import Any, NamedTuple

from fastamp.kernels import thread_count, threads
from fastamp.utils.memory import get_available_memory

# Saturates a large cluster without queuing the entire grid in its scheduler.
_MAX_PENDING_TASKS = 4096
_MEMORY_FRACTION = 0.8


class Task(NamedTuple):
    """Describe a call `function(cancel_event=...)` that allocates about `memory_bytes`.

    `key` identifies the result, and is not sent to the worker.
    """

    key: Any
    function: Callable[..., Any]
    memory_bytes: int


def resolve_executor(executor: Any) -> Executor | None:
    """Return the executor of a Dask client. Return any other executor, or `None`, unchanged."""
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    if executor is None or (hasattr(executor, "submit") and not isinstance(executor, type)):
        return executor
    raise TypeError(
        f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}"
    )


def is_local(executor: Executor | None) -> bool:
    """Check whether tasks are known to use this machine's memory."""
    return executor is None or isinstance(executor, ThreadPoolExecutor | ProcessPoolExecutor)


def serialize_object(value: Any) -> bytes:
    """Pickle `value` for a process pool, whose workers cannot import what a notebook defines."""
    import cloudpickle

    try:
        return cloudpickle.dumps(value)
    except pickle.PicklingError, TypeError:
        # A script's function that reads an unpicklable global can still be sent by name.
        return pickle.dumps(value)


def run_tasks(
    tasks: Iterable[Task], executor: Executor | None, *, sequential: bool = False
) -> Generator[tuple[Any, Any]]:
    """Yield each task's key with its result or its exception, in completion order.

    If `executor` is `None`, a thread pool is used: the kernels release the GIL, and nothing is
    pickled or imported again. `sequential` limits that pool to one task at a time. Closing the
    generator cancels the remaining tasks.
    """
    core_count = thread_count()
    pool = executor or ThreadPoolExecutor(core_count, "fastamp-sweep")
    worker_count = 1 if sequential else core_count
    # A second task for each thread spares it the wait for this one.
    max_pending = _MAX_PENDING_TASKS if executor else 1 if sequential else 2 * core_count
    memory_limit = _MEMORY_FRACTION * get_available_memory() if is_local(executor) else math.inf
    cancel_event = Event() if isinstance(pool, ThreadPoolExecutor) else None
    pending: dict[Future[Any], Task] = {}
    completed: SimpleQueue[Future[Any]] = SimpleQueue()

    def has_capacity(task: Task) -> bool:
        reserved_bytes = sum(other.memory_bytes for other in pending.values())
        return len(pending) < max_pending and reserved_bytes + task.memory_bytes <= memory_limit

    def wait_for_result() -> tuple[Any, Any]:
        future = completed.get()
        error = future.exception()
        if isinstance(error, BrokenExecutor | KeyboardInterrupt | SystemExit):
            raise error
        return pending.pop(future).key, future.result() if error is None else error

    try:
        for task in tasks:
            while pending and not (completed.empty() and has_capacity(task)):
                yield wait_for_result()
            # One thread per task makes sums reproducible across executors. A task gets more only
            # if cores would otherwise be idle.
            concurrency = max(int(min(worker_count, memory_limit / task.memory_bytes)), 1)
            threads_per_task = 1 if executor else core_count // concurrency
            function = _wrap_task(task, pool)
            future = pool.submit(_run_with_threads, threads_per_task, function, cancel_event)
            pending[future] = task
            future.add_done_callback(completed.put)
        while pending:
            yield wait_for_result()
    finally:
        if cancel_event:
            cancel_event.set()
        for future in pending:
            future.cancel()
        if executor is None:
            pool.shutdown(wait=not pending)


def _run_with_threads(
    max_threads: int, function: Callable[..., Any], cancel_event: Event | None
) -> Any:
    with threads(max_threads):
        return function(cancel_event=cancel_event)


def _wrap_task(task: Task, pool: Executor) -> Callable[..., Any]:
    if isinstance(pool, ProcessPoolExecutor):
        return partial(_run_serialized, serialize_object(task.function))
    if is_local(pool):
        return task.function
    return partial(_run_with_reservation, task.function, task.memory_bytes)


def _run_serialized(payload: bytes, cancel_event: Event | None) -> Any:
    """Unpickle inside the task, where an error fails its cells and does not break the pool."""
    return pickle.loads(payload)(cancel_event=cancel_event)


class _WorkerMemory:
    """Track the memory reserved by a remote worker's threads, which the client cannot query."""

    condition, reserved_bytes, limit_bytes = Condition(), 0, 0.0


def _run_with_reservation(
    function: Callable[..., Any], memory_bytes: int, cancel_event: Event | None
) -> Any:
    """Run `function` once `memory_bytes` can be reserved, or no other task has a reservation."""
    state = _WorkerMemory
    with state.condition:
        state.condition.wait_for(
            lambda: (
                not state.reserved_bytes or state.reserved_bytes + memory_bytes <= state.limit_bytes
            )
        )
        if not state.reserved_bytes:
            state.limit_bytes = _MEMORY_FRACTION * get_available_memory()
        state.reserved_bytes += memory_bytes
    try:
        return function(cancel_event=cancel_event)
    finally:
        with state.condition:
            state.reserved_bytes -= memory_bytes
            state.condition.notify_all()
