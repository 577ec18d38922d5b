"""A worker process runs jobs on one snapshot, for the regression check or as a baseline.

Each request and reply is one line of JSON. A job id prepares that job and samples it, and null
samples it again; the reply is the seconds per call. A list is a function's name and arguments, and
the reply is its result. A reply that is a string is an error. The check also starts the
`bench.worker` of older revisions, so this module's name and protocol must stay compatible.
"""

import json
import pkgutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from .catalog import Tier, get_registered_jobs, import_job_modules
from .snapshots import Snapshot, create_environment
from .timing import Timer, measure_calibration, wait_until_idle

CALIBRATION_REQUEST = "calibration"


class WorkerError(RuntimeError):
    """A worker could not run the requested job."""


class Worker:
    """A worker is the client of one process, started on demand and restarted after a crash."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._process: subprocess.Popen[str] | None = None

    def send_request(self, request: str | list[Any] | None) -> None:
        """Send `request` without waiting for the reply."""
        if self._process is None:
            self._process = _start_process(self.snapshot)
        print(json.dumps(request), file=self._process.stdin, flush=True)

    def receive_reply(self) -> Any:
        """Wait for the reply, and return it or raise `WorkerError`."""
        line = self._process.stdout.readline()
        if not line:
            exit_status = self._process.wait()
            self._stop_process()
            raise WorkerError(f"the worker process exited with status {exit_status}")
        reply = json.loads(line)
        if isinstance(reply, str):
            raise WorkerError(reply)
        return reply

    def request_sample(self, request: str | None = None) -> float:
        """Send `request`, and return the seconds per call."""
        self.send_request(request)
        return self.receive_reply()

    def request_call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the snapshot's version of a module-level `function`, and return its result."""
        self.send_request([f"{function.__module__}:{function.__name__}", *arguments])
        return self.receive_reply()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_process()

    def _stop_process(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


def _start_process(snapshot: Snapshot) -> subprocess.Popen[str]:
    environment = create_environment(snapshot.import_paths)
    # Numba then caches the kernels beside their source, so that they are evicted with it.
    environment.pop("NUMBA_CACHE_DIR", None)
    return subprocess.Popen(
        [sys.executable, "-m", "bench.worker"],
        cwd=snapshot.benchmark_root,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _serve_requests() -> None:
    # Output from a job must not corrupt the replies.
    reply_stream, sys.stdout = sys.stdout, sys.stderr
    # On an older revision some modules may fail to import; the other modules' jobs still run.
    import_errors = import_job_modules()
    jobs = get_registered_jobs(Tier.CHECK)
    with ExitStack() as job_context:
        for request in map(json.loads, sys.stdin):
            try:
                if request == CALIBRATION_REQUEST:
                    reply = measure_calibration()
                elif isinstance(request, list):
                    reply = pkgutil.resolve_name(request[0])(*request[1:])
                elif request is not None and request not in jobs:
                    reply = "\n  ".join(["no imported module defines this job", *import_errors])
                else:
                    if request is not None:
                        job_context.close()
                        case = job_context.enter_context(jobs[request].prepare_case())
                        timer = Timer(case.candidate)
                    reply = timer.take_sample()
                    wait_until_idle()  # The other worker's sample is next.
            except Exception as error:
                reply = f"{type(error).__name__}: {error}"
            print(json.dumps(reply), file=reply_stream, flush=True)


if __name__ == "__main__":
    _serve_requests()
