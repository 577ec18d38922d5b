"""A thread pool for serial kernels that release the GIL.

Numba's `parallel=True` is avoided: under OpenMP it terminates forked children, and under
`workqueue` it aborts when two Python threads call it.

Workers stay in compiled code. A caller reserves the free ones, gives each a partition, and runs
every partition that no worker has started, so a job never waits for a busy or blocked worker.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from .allocation import allocate_aligned_zeros
from .jit import jit_inline, jit_kernel
from .lowering import CALLBACK_TYPE, add_prologue
from .pointers import (
    Pointer,
    add_atomic,
    allocate_stack,
    cast_address,
    exchange_atomic,
    load_atomic,
    offset_pointer,
    replace_zero_atomic,
)

# Waking a thread takes as long as a product at N = 1000, so threads first poll for about 0.1 ms.
_MAX_POLL_COUNT = 300_000
_MAX_WORKER_COUNT = 511

# The pool is a header and a slot for each worker. A semaphore is a counter followed by a lock.
_SLOT_LENGTH = 16
_RUN_JOB, _WORKER_COUNT = 0, 1
_FRAME, _CALLBACK, _PARTITION, _STATUS, _START_SEMAPHORE, _END_SEMAPHORE = 0, 1, 2, 3, 4, 6

# CPython's locks are portable, and need no GIL.
_acquire_lock = types.ExternalFunction("PyThread_acquire_lock", types.intc(types.intp, types.intc))
_release_lock = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))
_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_ssize_t)(("PyThread_allocate_lock", ctypes.pythonapi))


@intrinsic
def _invoke_callback(typing_context: Any, callback: Any, partition: Any, frame: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], CALLBACK_TYPE.as_pointer()), args[1:])

    return types.int32(types.intp, types.intp, types.intp), generate_code


@jit_inline
def _post_semaphore(semaphore: Pointer) -> None:
    if add_atomic(semaphore, 1) < 0:
        _release_lock(semaphore[1])


@jit_inline
def _wait_for_semaphore(semaphore: Pointer) -> None:
    poll_count = 0
    while load_atomic(semaphore) <= 0 and poll_count < _MAX_POLL_COUNT:
        poll_count += 1
    if add_atomic(semaphore, -1) <= 0:
        _acquire_lock(semaphore[1], 1)


@jit_kernel
def _run_worker(slot_address: int) -> None:
    slot = cast_address(slot_address, allocate_stack(1, 0))
    while True:
        _wait_for_semaphore(offset_pointer(slot, _START_SEMAPHORE))
        partition = exchange_atomic(offset_pointer(slot, _PARTITION), 0)
        if partition:  # otherwise the caller has taken it back
            slot[_STATUS] = _invoke_callback(slot[_CALLBACK], partition, slot[_FRAME])
            _post_semaphore(offset_pointer(slot, _END_SEMAPHORE))


@jit_kernel
def _run_job(pool_address: int, callback: int, frame: int, partition_count: int) -> int:
    """Call `callback(partition, frame)` for every partition. Return the first nonzero status."""
    pool = cast_address(pool_address, allocate_stack(1, 0))
    worker_count = load_atomic(offset_pointer(pool, _WORKER_COUNT))
    partition = last_worker = first_status = 0
    while partition < partition_count:
        next_partition, worker = partition + 1, 0
        while next_partition < partition_count and worker < worker_count:
            worker += 1
            slot = offset_pointer(pool, worker * _SLOT_LENGTH)
            if replace_zero_atomic(offset_pointer(slot, _FRAME), frame):
                slot[_CALLBACK] = callback
                exchange_atomic(offset_pointer(slot, _PARTITION), next_partition)
                _post_semaphore(offset_pointer(slot, _START_SEMAPHORE))
                next_partition, last_worker = next_partition + 1, max(last_worker, worker)
        status = _invoke_callback(callback, partition, frame)
        partition, first_status = next_partition, first_status or status
    for worker in range(1, last_worker + 1):
        slot = offset_pointer(pool, worker * _SLOT_LENGTH)
        if load_atomic(offset_pointer(slot, _FRAME)) == frame:
            partition = exchange_atomic(offset_pointer(slot, _PARTITION), 0)
            if partition:
                slot[_STATUS] = _invoke_callback(callback, partition, frame)
            else:
                _wait_for_semaphore(offset_pointer(slot, _END_SEMAPHORE))
            first_status = first_status or slot[_STATUS]
            exchange_atomic(offset_pointer(slot, _FRAME), 0)
    return first_status


class _ThreadPool:
    def __init__(self) -> None:
        self.slots = allocate_aligned_zeros((1 + _MAX_WORKER_COUNT, _SLOT_LENGTH), np.intp)
        self.address = self.slots.ctypes.data
        self.lock, self.worker_count = threading.Lock(), 0

    def reset_state(self) -> None:
        self.slots.fill(0)
        self.lock, self.worker_count = threading.Lock(), 0

    def start_workers(self, worker_count: int) -> None:
        # Compile on this thread: a fork while a worker held Numba's lock would deadlock the child.
        _run_worker.compile((types.intp,))
        _run_job(self.address, 0, 0, 0)
        (compiled,) = _run_job.overloads.values()
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        self.slots[0, _RUN_JOB] = address
        with self.lock:
            while self.worker_count < min(worker_count, _MAX_WORKER_COUNT):
                slot = self.slots[self.worker_count + 1]
                for semaphore in (_START_SEMAPHORE, _END_SEMAPHORE):
                    slot[semaphore + 1] = lock = _allocate_lock()
                    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock), 1)
                # If this is interrupted, the slot has at most one worker, which jobs do not need.
                self.slots[0, _WORKER_COUNT] = self.worker_count = self.worker_count + 1
                args = (slot.ctypes.data,)
                threading.Thread(target=_run_worker, args=args, name="fastamp", daemon=True).start()


_pool = _ThreadPool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset_state)


def partitioned(kernel: Any) -> Any:
    """Let workers call the jitted `kernel(partition, partition_count, ...)` without the GIL."""
    if not numba.config.DISABLE_JIT:
        kernel._compiler.pipeline_class = add_prologue(kernel._compiler.pipeline_class)
        kernel.is_partitioned = True
    return kernel


def prepare_workers(partition_count: int) -> int:
    """Return the `partition` argument with which a `partitioned` kernel runs all its partitions."""
    if partition_count == 1:
        return 0
    if _pool.worker_count < partition_count - 1:
        _pool.start_workers(partition_count - 1)
    return -_pool.address


@ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_ssize_t, ctypes.py_object)
def _run_python_partition(partition: int, frame: Any) -> int:
    function, args, outcomes = frame
    try:
        function(partition, *args)
        outcomes[partition] = None
    except BaseException as error:
        outcomes[partition] = error
    return 0


_PYTHON_CALLBACK = ctypes.cast(_run_python_partition, ctypes.c_void_p).value


def run_parallel(function: Callable[..., Any], partition_count: int, *args: Any) -> None:
    """Call `function(partition, partition_count, *args)` for every partition, on the pool.

    It returns, or raises an exception of one partition, after all partitions have finished.
    Partitions must not wait for each other, since one thread may run several.
    """
    all_partitions = prepare_workers(partition_count)
    if partition_count == 1 or hasattr(function, "is_partitioned"):
        function(all_partitions, partition_count, *args)
        return
    # ctypes discards an interrupt that precedes the callback's `try`, which leaves this outcome.
    outcomes: list[Any] = [KeyboardInterrupt] * partition_count
    frame = function, (partition_count, *args), outcomes
    _run_job(_pool.address, _PYTHON_CALLBACK, id(frame), partition_count)
    for error in outcomes:
        if error is not None:
            raise error
