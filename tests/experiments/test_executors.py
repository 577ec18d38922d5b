"""Test sweeps on each type of executor."""

import multiprocessing
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fastamp as fa
from fastamp.experiments import scheduling
from fastamp.experiments.scheduling import Task, run_tasks

MODELS = [fa.SpikedModel(snr, fa.spectra.Uniform(), fa.priors.Rademacher()) for snr in (2.0, 4.0)]
ALGORITHMS = [lambda model: fa.CorrectAMP(model.prior), fa.MismatchedBayes()]
LAMBDA_ALGORITHM = fa.GaussianAMP(denoiser=lambda x, t: (x / 2, 0.5))


class SerialExecutor(Executor):
    def submit(self, function, *args):
        future = Future()
        future.set_result(function(*args))
        return future


def assert_matches_serial(executor, algorithms=ALGORITHMS):
    actual, expected = (
        fa.sweep(MODELS, algorithms, [500, 2000], trials=3, iterations=3, executor=pool)
        for pool in (executor, SerialExecutor())
    )
    assert actual.error.isna().all()
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    options = {"per_trial": True, "sampler": lambda n, rng: np.diag(rng.uniform(-1, 1, n))}
    actual, expected = (
        fa.sweep(
            MODELS, LAMBDA_ALGORITHM, 50, trials=2, init=0.5, iterations=2, executor=pool, **options
        )
        for pool in (executor, SerialExecutor())
    )
    assert actual.error.isna().all()
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_default_executor_matches_serial_execution():
    assert_matches_serial(None, [*ALGORITHMS, LAMBDA_ALGORITHM])


def test_process_pool_matches_serial_execution():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_matches_serial(pool, [*ALGORITHMS, LAMBDA_ALGORITHM])
        lock = threading.Lock()
        unpicklable = fa.GaussianAMP(denoiser=lambda x, t: (x, lock.locked()))
        with pytest.raises(TypeError, match=r"denoiser=<lambda>.* cannot be sent to a process"):
            fa.sweep(MODELS, unpicklable, 100, trials=1, executor=pool)


# Under `python -c`, as in a notebook, workers cannot import `__main__`.
INTERACTIVE_SCRIPT = """
import multiprocessing, threading
from concurrent.futures import ProcessPoolExecutor
import fastamp as fa

lock, model = threading.Lock(), fa.SpikedModel(4.0)
def halve_input(x, t): return x / 2, 0.5
def read_lock(x, t): return x, lock.locked()

with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    for denoiser, executor in [(read_lock, pool), (halve_input, pool), (halve_input, None)]:
        algorithm = fa.GaussianAMP(denoiser=denoiser)
        row = fa.sweep(model, algorithm, 99, trials=1, iterations=2, executor=executor)
        print(row.error[0] or row.mse[0])
"""


def test_interactively_defined_function_runs_in_a_process_pool():
    output = subprocess.check_output([sys.executable, "-c", INTERACTIVE_SCRIPT], text=True)
    error, process_mse, thread_mse = output.splitlines()
    assert "read_lock" in error
    assert float(process_mse) == float(thread_mse)


def test_dask_matches_serial_execution():
    distributed = pytest.importorskip("distributed")
    # With no dashboard the scheduler still serves HTTP, so that is kept on loopback too.
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="2GB",
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=loopback,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert_matches_serial(client, [*ALGORITHMS, LAMBDA_ALGORITHM])
        oversized_table = fa.sweep(MODELS[0], fa.OptimalSpectral(), 2e7, trials=1, executor=client)
        assert re.match(r"MemoryError: .* and 1\.\d+ GB is available", oversized_table.error[0])


def make_concurrent_tasks(memory_bytes, expected_count):
    """Create eight tasks that synchronize in groups of `expected_count`.

    Each returns the number of concurrent tasks and its own thread count.
    """
    barrier, active_threads = threading.Barrier(expected_count, timeout=60), set()

    def measure_concurrency(cancel_event):
        active_threads.add(threading.get_ident())
        barrier.wait()
        time.sleep(0.01)
        counts = len(active_threads), fa.thread_count()
        barrier.wait()
        active_threads.remove(threading.get_ident())
        return counts

    return [Task(None, measure_concurrency, memory_bytes)] * 8


@pytest.mark.parametrize(("memory_bytes", "expected"), [(35, 2), (95, 1)])
def test_remote_worker_limits_concurrency_by_memory(monkeypatch, memory_bytes, expected):
    monkeypatch.setattr(scheduling, "get_available_memory", lambda: 100)
    tasks = make_concurrent_tasks(memory_bytes, expected)
    with ThreadPoolExecutor(4) as pool:
        results = run_tasks(tasks, SimpleNamespace(submit=pool.submit))
        assert [count for _, (count, _) in results] == [expected] * 8


@pytest.mark.parametrize(("memory_bytes", "expected_count"), [(1, 4), (35, 2), (70, 1), (95, 1)])
def test_cores_are_divided_among_tasks_that_fit_in_memory(
    monkeypatch, memory_bytes, expected_count
):
    monkeypatch.setattr(scheduling, "get_available_memory", lambda: 100)
    with fa.threads(4):
        results = [
            counts
            for _, counts in run_tasks(make_concurrent_tasks(memory_bytes, expected_count), None)
        ]
    assert results == [(expected_count, 4 // expected_count)] * 8


def test_task_exception_is_returned_and_executor_stays_open():
    tasks = [
        Task("failing", lambda cancel_event: 1 / 0, 1),
        Task("passing", lambda cancel_event: fa.thread_count(), 1),
    ]
    with ThreadPoolExecutor(2) as pool:
        results = dict(run_tasks(tasks, pool))
        assert pool.submit(int, "3").result() == 3
    assert isinstance(results["failing"], ZeroDivisionError) and results["passing"] == 1


LONG_RUNNING_SCRIPT = """
import os, signal, time
import fastamp as fa

signal.signal(signal.SIGINT, signal.default_int_handler)

def denoise_slowly(x, t):
    os.write(1, b"step\\n")
    time.sleep(0.1)
    return x / x.std(), 1 / x.std()

algorithm = fa.GaussianAMP(denoiser=denoise_slowly)
fa.sweep(fa.SpikedModel(4.0), algorithm, 500, trials=50, iterations=200, tol=0)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigint_cancels_running_trials():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", LONG_RUNNING_SCRIPT], **pipes) as child:
        assert child.stdout.readline() == "step\n"
        child.send_signal(signal.SIGINT)
        stdout, stderr = child.communicate()
    assert "KeyboardInterrupt" in stderr
    assert stdout.count("step") < 10 * fa.thread_count()
