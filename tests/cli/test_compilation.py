"""The second process that compiles kernels during a command's first run."""

import multiprocessing
import pickle
import sys
import time
from contextlib import nullcontext, suppress
from functools import partial

import numba
import numpy as np
import psutil
import pytest

import fastamp as fa
from fastamp.cli import compare, estimation, main
from fastamp.cli.compilation import compile_concurrently


def compile_function():
    return numba.njit(lambda: 1)()


def touch_and_sleep(path):
    path.touch()
    time.sleep(600)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def raise_error():
    raise ValueError("this message must not be printed")


def test_job_starts_once_on_compilation_and_is_killed_on_exit(tmp_path):
    others, path = set(multiprocessing.active_children()), tmp_path / "started"
    with fa.threads(2), compile_concurrently(partial(touch_and_sleep, path)):
        assert set(multiprocessing.active_children()) == others
        assert compile_function() + compile_function() == 2
        (process,) = set(multiprocessing.active_children()) - others
        wait_until(path.exists)
    assert not process.is_alive()


def test_one_thread_starts_no_process(tmp_path):
    others = set(multiprocessing.active_children())
    with fa.threads(1), compile_concurrently(partial(touch_and_sleep, tmp_path / "started")):
        compile_function()
        assert set(multiprocessing.active_children()) == others


def test_only_errors_of_the_body_are_reported(capfd):
    others = set(multiprocessing.active_children())

    def run_body():
        with fa.threads(2), compile_concurrently(raise_error):
            compile_function()
            for process in set(multiprocessing.active_children()) - others:
                process.join()
            raise KeyError("body")

    with pytest.raises(KeyError, match="body"):
        run_body()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("module", [compare, estimation])
def test_job_of_each_command_pickles_and_runs(module, monkeypatch, tmp_path):
    """The second process would hide an error."""
    jobs, path = [], tmp_path / "matrix.npy"
    np.save(path, fa.SpikedModel(9.0).sample(60, rng=0, sampler="dense").matrix)
    monkeypatch.setattr(module, "compile_concurrently", lambda job: nullcontext(jobs.append(job)))
    with pytest.raises(SystemExit, match="0"):
        main(["simulate", "-n", "200"] if module is compare else ["estimate", str(path)])
    (job,) = jobs
    assert pickle.loads(pickle.dumps(job))() is None


def run_until_killed(path):
    with fa.threads(2), compile_concurrently(partial(touch_and_sleep, path)):
        compile_function()
        time.sleep(600)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_process_exits_after_the_command_is_killed(tmp_path):
    path = tmp_path / "started"
    command = multiprocessing.get_context("fork").Process(target=run_until_killed, args=(path,))
    command.start()
    try:
        wait_until(path.exists)
        (process,) = psutil.Process(command.pid).children()
    finally:
        command.kill()
        command.join()

    def has_exited():
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    wait_until(has_exited)
