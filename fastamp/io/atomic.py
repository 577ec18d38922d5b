"""Atomic file replacement: a reader never observes a partially written file."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def write_atomically(path: Path, permission_source: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    The result has the permissions of `permission_source`, by default the file that it replaces,
    and is private until then. It is flushed to disk before the `with` statement ends.
    """
    target = path.resolve()  # write through a symbolic link, as open() does
    source = permission_source or target
    temporary_path = target.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    temporary_path.touch(0o600 if source.exists() else 0o666, exist_ok=False)
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            if source.exists():
                _copy_permissions(source.stat(), temporary_path)
            os.fsync(file.fileno())
        temporary_path.replace(target)
        _sync_directory(target.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source_stat: os.stat_result, path: Path) -> None:
    mode, current_stat = stat.S_IMODE(source_stat.st_mode), path.stat()
    if current_stat.st_gid != source_stat.st_gid:
        try:
            os.chown(path, -1, source_stat.st_gid)
        except OSError:  # another group must not inherit the permissions of the source's group
            mode &= ~stat.S_IRWXG
    if current_stat.st_uid != source_stat.st_uid:
        with suppress(OSError):  # only root can keep another user's ownership
            os.chown(path, source_stat.st_uid, -1)
    path.chmod(mode)


def _sync_directory(directory: Path) -> None:
    """Make a rename durable. Windows and some network file systems cannot sync a directory."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
