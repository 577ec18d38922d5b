import os
from types import SimpleNamespace

import pytest

from fastamp.io.atomic import write_atomically


def test_file_is_replaced_on_context_exit(tmp_path):
    path = tmp_path / "plot.png"
    path.write_text("old")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert (temporary_path.parent, temporary_path.suffix) == (tmp_path, ".png")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("error_type", [OSError, KeyboardInterrupt])
def test_exception_preserves_existing_file(tmp_path, error_type):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(error_type), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise error_type
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_match_direct_write(tmp_path):
    plain, new, private = tmp_path / "plain", tmp_path / "new", tmp_path / "private"
    plain.touch()
    private.touch(mode=0o600)
    for path in (new, private):
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("new")
    assert new.stat().st_mode == plain.stat().st_mode
    assert private.stat().st_mode & 0o777 == 0o600


def test_symbolic_link_is_followed(tmp_path):
    link, target = tmp_path / "link.csv", tmp_path / "target.csv"
    link.symlink_to(target)
    with write_atomically(link) as temporary_path:
        temporary_path.write_text("new")
    assert link.is_symlink()
    assert target.read_text() == "new"


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400])
def test_temporary_file_is_never_more_readable_than_the_target(tmp_path, mode):
    path = tmp_path / "out.csv"
    path.touch(mode)
    with write_atomically(path) as temporary_path:
        assert temporary_path.stat().st_mode & 0o077 == 0
    assert path.stat().st_mode & 0o777 == mode


@pytest.mark.parametrize(("is_permitted", "expected_mode"), [(True, 0o640), (False, 0o600)])
def test_group_permissions_require_same_group(tmp_path, monkeypatch, is_permitted, expected_mode):
    def change_owner(path, user_id, group_id):  # a real change needs root
        requested_groups.append(group_id)
        if not is_permitted:
            raise PermissionError

    path, requested_groups, other_group = tmp_path / "out.csv", [], os.getegid() + 1
    source_stat = SimpleNamespace(st_mode=0o640, st_uid=os.geteuid(), st_gid=other_group)
    monkeypatch.setattr(os, "chown", change_owner)
    with write_atomically(path, SimpleNamespace(exists=lambda: True, stat=lambda: source_stat)):
        pass
    assert (requested_groups, path.stat().st_mode & 0o777) == ([other_group], expected_mode)


def test_contents_are_synced_before_the_rename_and_the_directory_after(tmp_path, monkeypatch):
    path, calls = tmp_path / "out.csv", []
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: calls.append((os.fstat(descriptor).st_ino, path.exists()))
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert calls == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
