"""The regression check confirms each slowdown in several processes, to reject timing noise."""

import operator
import statistics
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack

from .history import CALIBRATION_KEY, load_saved_snapshot
from .snapshots import Snapshot
from .timing import Record
from .worker import CALIBRATION_REQUEST, Worker, WorkerError

# A trial maps job ids to time ratios, candidate over reference, omitting jobs it cannot compare.
type TrialFunction = Callable[[list[str]], dict[str, float]]

_REQUIRED_SLOW_TRIALS = 3
_MAX_TRIALS = 4
_SAMPLE_COUNT = 10
_LONG_JOB_SAMPLE_COUNT = 4
_LONG_JOB_SECONDS = 0.25
_MAX_EARLY_STOP_RATIO = 1.05


def find_regressions(
    run_trial: TrialFunction, job_ids: Iterable[str], threshold: float
) -> dict[str, float]:
    """Return the median ratio of each job that exceeds `threshold` in three of four trials.

    A job whose first ratio is at most √`threshold` is not timed again.
    """
    print("Time ratio, working tree / reference:", flush=True)
    first_ratios = run_trial(list(job_ids))
    ratios = {job_id: [ratio] for job_id, ratio in first_ratios.items() if ratio**2 > threshold}

    def count_slow_trials(job_id: str) -> int:
        return sum(ratio > threshold for ratio in ratios[job_id])

    def is_undecided(job_id: str) -> bool:
        slow_count, remaining_count = count_slow_trials(job_id), _MAX_TRIALS - len(ratios[job_id])
        return slow_count < _REQUIRED_SLOW_TRIALS <= slow_count + remaining_count

    while undecided_ids := list(filter(is_undecided, ratios)):
        print("Timing again:", flush=True)
        trial_ratios = run_trial(undecided_ids)
        for job_id in undecided_ids:
            ratios[job_id].append(trial_ratios.get(job_id, 1.0))
    return {
        job_id: statistics.median(job_ratios)
        for job_id, job_ratios in ratios.items()
        if count_slow_trials(job_id) == _REQUIRED_SLOW_TRIALS
    }


def compare_with_revision(
    candidate: Snapshot, references: Sequence[Snapshot], job_ids: list[str]
) -> dict[str, float]:
    """Run one trial, timing each job on `candidate` and the first of `references` that runs it.

    Each trial starts new processes, so that an unfavourable memory layout does not persist.
    """
    ratios = {}
    with ExitStack() as stack:
        candidate_worker = stack.enter_context(Worker(candidate))
        reference_workers = [stack.enter_context(Worker(snapshot)) for snapshot in references]
        for job_id in job_ids:
            # Sending first lets both versions compile concurrently, before any timing starts.
            reference_workers[0].send_request(job_id)
            sample_count = _prepare_candidate(candidate_worker, job_id)
            try:
                reference_worker = _find_reference_worker(reference_workers, job_id)
            except WorkerError as error:
                print(f"      -  {job_id} is not comparable:\n{error}", flush=True)
                continue
            ratios[job_id] = _measure_ratio(candidate_worker, reference_worker, sample_count)
            is_fallback = reference_worker is not reference_workers[0]
            suffix = f"  ({reference_worker.snapshot.label})" if is_fallback else ""
            _print_ratio(job_id + suffix, ratios[job_id])
    if not ratios:
        raise ValueError("none of the selected jobs runs on the revision; nothing was compared")
    return ratios


def compare_with_history(
    candidate: Snapshot, saved_records: dict[str, Record], job_ids: list[str]
) -> dict[str, float]:
    """Run one trial against the code that `saved_records` timed, or else against their times.

    A machine's speed can drift by more than the threshold, which only interleaving cancels.
    """
    job_ids_by_snapshot, ratios = defaultdict(list), {}
    for job_id in job_ids:
        job_ids_by_snapshot[load_saved_snapshot(saved_records[job_id])].append(job_id)
    for snapshot, group in job_ids_by_snapshot.items():
        if snapshot:
            ratios |= compare_with_revision(candidate, [snapshot], group)
        else:
            ratios |= _compare_with_saved_times(candidate, saved_records, group)
    return ratios


def _compare_with_saved_times(
    candidate: Snapshot, saved_records: dict[str, Record], job_ids: list[str]
) -> dict[str, float]:
    """Correct each ratio for a slowdown of the whole machine."""
    ratios = {}
    with Worker(candidate) as worker:
        for job_id in job_ids:
            record = saved_records[job_id]
            sample_count = _prepare_candidate(worker, job_id)
            seconds = min(worker.request_sample() for _ in range(sample_count))
            slowdown = max(worker.request_sample(CALIBRATION_REQUEST) / record[CALIBRATION_KEY], 1)
            ratios[job_id] = seconds / record["seconds"] / slowdown
            _print_ratio(f"{job_id}  (saved time)", ratios[job_id])
    return ratios


def _prepare_candidate(worker: Worker, job_id: str) -> int:
    """Prepare the job in the working tree's `worker`, and return the number of samples to take."""
    try:
        seconds = worker.request_sample(job_id)
    except WorkerError as error:
        raise ValueError(f"{job_id} fails in the working tree: {error}") from None
    return _SAMPLE_COUNT if seconds < _LONG_JOB_SECONDS else _LONG_JOB_SAMPLE_COUNT


def _find_reference_worker(workers: Sequence[Worker], job_id: str) -> Worker:
    """Return the first of `workers` that runs the job. `workers[0]` already has the request."""
    messages = []
    for index, worker in enumerate(workers):
        if index > 0:
            worker.send_request(job_id)
        try:
            worker.receive_reply()
        except WorkerError as error:
            messages.append(f"{worker.snapshot.label}: {error}")
        else:
            return worker
    raise WorkerError(textwrap.indent("\n".join(messages), " " * 11))


def _measure_ratio(candidate: Worker, reference: Worker, sample_count: int) -> float:
    """Sample both workers in turn. Half of the samples suffice if they show no slowdown."""
    samples: dict[Worker, list[float]] = {candidate: [], reference: []}
    for pair_count in range(1, sample_count + 1):
        # Alternating the order cancels any advantage of running first.
        for worker in (reference, candidate) if pair_count % 2 else (candidate, reference):
            samples[worker].append(worker.request_sample())
        ratios = _estimate_ratios(samples[candidate], samples[reference])
        if 2 * pair_count >= sample_count and max(ratios) <= _MAX_EARLY_STOP_RATIO:
            break
    return statistics.mean(ratios)


def _estimate_ratios(times: list[float], reference_times: list[float]) -> tuple[float, float]:
    """Return the ratio of the minima, and the median of the paired ratios."""
    paired_ratios = map(operator.truediv, times, reference_times, strict=True)
    return min(times) / min(reference_times), statistics.median(paired_ratios)


def _print_ratio(label: str, ratio: float) -> None:
    print(f"  {ratio:5.2f}  {label}", flush=True)
