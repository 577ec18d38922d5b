"""Snapshots are copies of the code, keyed by their content so that compiled kernels are reused."""

import hashlib
import io
import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).parent.parent
_CACHE_NAME = ".bench-cache"
_MAX_CACHE_ENTRY_COUNT = 30


class Snapshot(NamedTuple):
    """A snapshot has one version of each of bench/, fastamp/ and kernels/, in its own directory."""

    benchmark_root: Path
    package_root: Path
    kernel_root: Path
    label: str

    @property
    def digests(self) -> list[str]:
        return [root.name for root in (self.benchmark_root, self.package_root, self.kernel_root)]

    @property
    def import_paths(self) -> list[Path]:
        return [self.benchmark_root, self.package_root, self.kernel_root / "kernels"]


def create_environment(import_paths: Iterable[Path | str]) -> dict[str, str]:
    """Return the environment of a Python process that imports from `import_paths` first."""
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, import_paths)),
        "PYTHONSAFEPATH": "1",
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has bytecode.
    return environment


def copy_working_tree() -> Snapshot:
    """Copy the packages and benchmarks, including uncommitted changes."""
    return Snapshot(*map(_copy_directory, ("bench", "fastamp", "kernels")), "working tree")


def export_revision(revision: str) -> list[Snapshot]:
    """Export `revision`, and return its snapshots in order of preference.

    The first has the working tree's job definitions, so that both versions run the same code.
    The second has the revision's own, and is omitted if the revision has no benchmarks.
    """
    commit = _resolve_commit(revision)
    package_roots = [_export_directory(commit, name) for name in ("fastamp", "kernels")]
    snapshots = [Snapshot(_copy_directory("bench"), *package_roots, "current definition")]
    if _run_git("cat-file", "-e", f"{commit}:./bench/worker.py").returncode == 0:
        benchmark_root = _export_directory(commit, "bench")
        snapshots.append(Snapshot(benchmark_root, *package_roots, "revision's definition"))
    return snapshots


def load_snapshot(digests: Iterable[str], label: str) -> Snapshot | None:
    """Return the snapshot that has these `digests`, or None if it is no longer in the cache."""
    roots = [REPOSITORY_ROOT / _CACHE_NAME / digest for digest in digests]
    if not all(root.is_dir() for root in roots):
        return None
    for root in roots:
        os.utime(root)
    return Snapshot(*roots, label)


def _copy_directory(name: str) -> Path:
    paths = (path for path in (REPOSITORY_ROOT / name).rglob("*") if path.is_file())
    return _store_files(
        {
            path.relative_to(REPOSITORY_ROOT).as_posix(): path.read_bytes()
            for path in paths
            if "__pycache__" not in path.parts
        }
    )


def _export_directory(commit: str, name: str) -> Path:
    process = _run_git("archive", "--format=zip", commit, name)
    if process.returncode:
        raise ValueError(f"cannot export {name}/ of commit {commit}: {process.stderr.decode()}")
    archive = zipfile.ZipFile(io.BytesIO(process.stdout))
    return _store_files(
        {path: archive.read(path) for path in archive.namelist() if path[-1] != "/"}
    )


def _store_files(contents: dict[str, bytes]) -> Path:
    """Return the cache directory that has `contents`, and evict the least recently used ones."""
    digest = hashlib.sha256(repr(sorted(contents.items())).encode()).hexdigest()[:16]
    directory = REPOSITORY_ROOT / _CACHE_NAME / digest
    if not directory.exists():
        directory.parent.mkdir(exist_ok=True)
        # An interrupted copy must not appear under the digest.
        staging_directory = Path(tempfile.mkdtemp(dir=directory.parent))
        for path, content in contents.items():
            (staging_directory / path).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / path).write_bytes(content)
        with suppress(OSError):  # Another process stored the same content first.
            staging_directory.rename(directory)
    os.utime(directory)
    entries = sorted(directory.parent.iterdir(), key=lambda entry: entry.stat().st_mtime)
    for entry in entries[:-_MAX_CACHE_ENTRY_COUNT]:
        shutil.rmtree(entry, ignore_errors=True)
    return directory


def _resolve_commit(revision: str) -> str:
    process = _run_git(
        "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
    )
    if process.returncode:
        cause = process.stderr.decode().strip() or "expected a commit, branch or tag"
        raise ValueError(f"unknown revision {revision!r}: {cause}")
    return process.stdout.decode().strip()


def _run_git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], cwd=REPOSITORY_ROOT, capture_output=True)
