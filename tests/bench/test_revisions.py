"""These tests run the regression check's workers on a minimal git repository."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from bench import check, history, snapshots
from bench.snapshots import copy_working_tree, export_revision
from bench.worker import Worker

# Each job's function returns its simulated run time, so the ratios are exact.
TIMING_STUB = """
measure_calibration = lambda: 1.0
wait_until_idle = list

class Timer:
    def __init__(self, function):
        self.take_sample = function
"""


def write_job_module(repository, name, expression, imports="import fastamp"):
    (repository / "bench" / "jobs" / f"{name}.py").write_text(
        f"{imports}\n"
        "from bench.catalog import Case, benchmark\n"
        f"benchmark({name!r}, check=[{{}}])(lambda: Case(lambda: {expression}, 1, 'calls'))\n"
    )


def commit_paths(repository, *paths):
    settings = ["user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    git_command = ["git", *(part for setting in settings for part in ("-c", setting))]
    for arguments in (["init"], ["add", *paths], ["commit", "-m", "Add files"]):
        subprocess.run([*git_command, *arguments], cwd=repository, check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The repository has the real harness, a stub timer, stub packages and no jobs."""
    root = tmp_path / "repository"
    ignore = shutil.ignore_patterns("__pycache__", "jobs")
    shutil.copytree(snapshots.REPOSITORY_ROOT / "bench", root / "bench", ignore=ignore)
    (root / "bench" / "timing.py").write_text(TIMING_STUB)
    for package in ("bench/jobs", "fastamp", "kernels"):
        (root / package).mkdir()
        (root / package / "__init__.py").touch()
    (root / "fastamp" / "__init__.py").write_text("STABLE = 1.0; OLD_NAME = 2.0")
    monkeypatch.setattr(snapshots, "REPOSITORY_ROOT", root)
    return root


def compare_with_head(repository, names):
    candidate = copy_working_tree()
    references = export_revision("HEAD")
    job_ids = [f"{name}[threads=all]" for name in names]
    ratios = check.compare_with_revision(candidate, references, job_ids)
    return {job_id.removesuffix("[threads=all]"): ratio for job_id, ratio in ratios.items()}


def test_revision_uses_first_job_definition_that_runs(repository, capsys):
    write_job_module(repository, "import_error", "OLD_NAME", "from fastamp import OLD_NAME")
    write_job_module(repository, "call_error", "fastamp.OLD_NAME")
    write_job_module(repository, "crash", "fastamp.OLD_NAME")
    write_job_module(repository, "stable", "100.0")
    commit_paths(repository, ".")
    (repository / "fastamp" / "__init__.py").write_text("STABLE = 3.0; NEW_NAME = 8.0")
    write_job_module(repository, "import_error", "NEW_NAME", "from fastamp import NEW_NAME")
    write_job_module(repository, "call_error", "fastamp.NEW_NAME")
    expression = "vars(fastamp).get('NEW_NAME') or os._exit(1)"
    write_job_module(repository, "crash", expression, "import os, fastamp")
    write_job_module(repository, "stable", "fastamp.STABLE")
    write_job_module(repository, "added", "fastamp.NEW_NAME")

    names = ["import_error", "call_error", "added", "crash", "stable"]
    ratios = compare_with_head(repository, names)

    assert ratios == {"import_error": 4, "call_error": 4, "crash": 4, "stable": 3}
    output = capsys.readouterr().out
    assert "4.00  import_error[threads=all]  (revision's definition)\n" in output
    assert "3.00  stable[threads=all]\n" in output
    assert "added[threads=all] is not comparable" in output
    assert "current definition: AttributeError" in output
    assert "revision's definition: no imported module defines this job" in output


def test_revision_without_benchmarks_has_only_current_definitions(repository):
    commit_paths(repository, "fastamp", "kernels")
    [snapshot] = export_revision("HEAD")
    assert snapshot.label == "current definition"


def test_snapshot_directory_changes_only_with_its_content(repository):
    commit_paths(repository, ".")
    committed = export_revision("HEAD")[1]
    (repository / "fastamp" / "__init__.py").write_text("STABLE = 3.0")
    edited = copy_working_tree()
    assert edited.kernel_root == committed.kernel_root
    assert (edited.package_root / "fastamp/__init__.py").read_text() == "STABLE = 3.0"
    assert "STABLE = 1.0" in (committed.package_root / "fastamp/__init__.py").read_text()


def test_least_recently_used_snapshots_are_evicted(repository, monkeypatch):
    monkeypatch.setattr(snapshots, "_MAX_CACHE_ENTRY_COUNT", 4)
    first = copy_working_tree()
    for version in range(2):
        (repository / "fastamp" / "__init__.py").write_text(f"VERSION = {version}")
        last = copy_working_tree()
    assert not first.package_root.exists()
    assert all(path.exists() for path in last.import_paths)


def test_call_runs_on_revision_of_git_worktree(repository, monkeypatch):
    (repository / "fastamp" / "__init__.py").write_text("def scale(x): return [2 * x]")
    commit_paths(repository, ".")
    worktree = repository.parent / "worktree"
    subprocess.run(["git", "worktree", "add", "-q", worktree], cwd=repository, check=True)
    (worktree / "fastamp" / "__init__.py").write_text("def scale(x): return [3 * x]")
    monkeypatch.setattr(snapshots, "REPOSITORY_ROOT", worktree)
    with Worker(export_revision("HEAD")[0]) as worker:
        function = SimpleNamespace(__module__="fastamp", __name__="scale")
        assert worker.request_call(function, 5) == [10]


def test_history_is_timed_again_unless_libraries_changed(repository):
    write_job_module(repository, "same", "fastamp.STABLE")
    write_job_module(repository, "upgraded", "fastamp.STABLE")
    record = {"seconds": 6.0, "yardstick": 1.0, **history.save_working_tree.__wrapped__()}
    records = {"same[threads=all]": record, "upgraded[threads=all]": record | {"libraries": {}}}
    (repository / "fastamp" / "__init__.py").write_text("STABLE = 3.0")
    ratios = check.compare_with_history(copy_working_tree(), records, list(records))
    assert ratios == {"same[threads=all]": 3, "upgraded[threads=all]": 0.5}


def test_job_failure_in_working_tree_raises(repository):
    write_job_module(repository, "job", "fastamp.STABLE")
    commit_paths(repository, ".")
    (repository / "fastamp" / "__init__.py").write_text("")
    with pytest.raises(ValueError, match="fails in the working tree: AttributeError"):
        compare_with_head(repository, ["job"])


@pytest.mark.parametrize("revision", ["no-such-revision", "--all"])
def test_unknown_revision_error_names_revision(revision):
    with pytest.raises(ValueError, match=f"unknown revision '{revision}'"):
        export_revision(revision)
