"""`python -m bench` runs the report, the regression check or the smoke test."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from .catalog import Tier, select_jobs
from .check import compare_with_history, compare_with_revision, find_regressions
from .history import get_machine_id, load_latest_records
from .machine import measure_read_bandwidth
from .report import format_table
from .snapshots import REPOSITORY_ROOT, copy_working_tree, export_revision
from .timing import measure_job

app = Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
KeywordsOption = Annotated[
    list[str] | None,
    Option("-k", help="Select the jobs whose id contains this text. May be repeated."),
]


@app.command("accuracy")
def print_accuracy(
    keywords: KeywordsOption = None,
    trials: Annotated[int, Option(min=1, help="A multiplier of each table's trial count.")] = 1,
) -> None:
    """Print the tables of `estimate`'s accuracy that the docs quote."""
    from .accuracy import TABLES

    for name, generate_rows in TABLES.items():
        if not keywords or any(keyword in name for keyword in keywords):
            print(f"\n{name}", *generate_rows(trials), sep="\n", flush=True)


@app.command("report")
def write_report(
    quick: Annotated[bool, Option("--quick", help="Skip the slowest jobs.")] = False,
    targets_only: Annotated[
        bool, Option("--targets", help="Time only the jobs that have a target.")
    ] = False,
    keywords: KeywordsOption = None,
    output_directory: Annotated[
        Path, Option("--output", "-o", help="Directory for the report files.")
    ] = Path("bench-report"),
) -> None:
    """Print each speedup with its target, and plot throughput against N."""
    from .scaling import plot_scaling

    jobs = select_jobs(Tier.QUICK if quick else Tier.FULL, keywords or ())
    records, failures = [], []
    output_directory.mkdir(parents=True, exist_ok=True)
    bandwidth = measure_read_bandwidth("all")
    # Sorting by size lets consecutive jobs reuse the cached input matrix.
    for index, job in enumerate(sorted(jobs, key=lambda job: job.parameters.get("n", 0)), 1):
        try:
            with job.prepare_case() as case:
                if case.has_target or not targets_only:
                    print(f"{index}/{len(jobs)} {job.id}", file=sys.stderr)
                    records.append(measure_job(job, case, time_limit=0.2 if quick else 5.0))
        except MemoryError as error:
            print(f"skipping {job.id}: {error}", file=sys.stderr)
        except Exception as error:
            failures.append(f"FAILED: {job.id}: {type(error).__name__}: {error}")
    heading = f"Main memory read bandwidth is {bandwidth / 1e9:.1f} GB/s on all threads."
    markdown = f"{heading}\n\n{format_table(records)}\n"
    print(markdown)
    (output_directory / "report.md").write_text(markdown, encoding="utf-8")
    (output_directory / "report.json").write_text(json.dumps(records, indent=1))
    if figure := plot_scaling(records):
        figure.savefig(output_directory / "scaling.png", dpi=110)
    print(f"Saved in {output_directory}", *failures, sep="\n", file=sys.stderr)
    if failures:
        raise Exit(1)


@app.command("check")
def check_regressions(
    revision: Annotated[
        str | None,
        Argument(help="A git revision.", show_default="the saved history if any, otherwise HEAD"),
    ] = None,
    threshold: Annotated[
        float, Option(help="Fail if a job's time exceeds this multiple of its reference time.")
    ] = 1.2,
    history_path: Annotated[
        Path | None,
        Option(
            "--history",
            help="A pytest-benchmark result file, or a directory of them.",
            show_default=".benchmarks",
        ),
    ] = None,
    keywords: KeywordsOption = None,
) -> None:
    """Compare the working tree with a revision, and exit with status 1 on a regression."""
    if not threshold > 1:
        raise ValueError(f"--threshold must be a ratio above 1 (1.2 allows 20%), got {threshold}")
    job_ids = [job.id for job in select_jobs(Tier.CHECK, keywords or ())]
    if revision is not None and history_path is not None:
        raise ValueError(f"the revision {revision!r} and --history conflict; pass one")
    saved_records = {}
    if revision is None:
        default_path = REPOSITORY_ROOT / ".benchmarks"
        saved_records = load_latest_records(history_path or default_path, get_machine_id())
    if saved_ids := [job_id for job_id in job_ids if job_id in saved_records]:
        print(f"Comparing {len(saved_ids)} of {len(job_ids)} jobs with the saved history.")
        run_trial = partial(compare_with_history, copy_working_tree(), saved_records)
    elif history_path is not None:
        raise ValueError(
            f"{history_path} has no timings of the selected jobs from this machine; "
            "save them with: pytest bench --benchmark-autosave"
        )
    else:
        revision = revision or "HEAD"
        print(f"Comparing {len(job_ids)} jobs with {revision}.")
        run_trial = partial(compare_with_revision, copy_working_tree(), export_revision(revision))
    regressions = find_regressions(run_trial, saved_ids or job_ids, threshold)
    for job_id, ratio in sorted(regressions.items(), key=lambda item: -item[1]):
        print(f"SLOWER: {job_id} takes {ratio:.2f}× as long")
    if regressions:
        raise Exit(1)
    print(f"No compared job takes over {threshold}× as long.")


@app.command("smoke")
def run_smoke_test() -> None:
    """Run each benchmark once at a small size, and compare its result with its baselines'."""
    import pytest

    options = ["-q", "--tier=smoke", "--benchmark-disable"]
    raise Exit(pytest.main([str(REPOSITORY_ROOT / "bench"), *options]))


if __name__ == "__main__":
    # In a git worktree, the installed kernels may be those of another checkout.
    sys.path.insert(0, str(REPOSITORY_ROOT / "kernels"))
    try:
        app(prog_name="python -m bench")
    except ValueError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
