"""A corrupt, partly written or concurrently written cache entry is a cache miss."""

import errno

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

from fastamp_kernels import cache
from fastamp_kernels.jit import jit_kernel


def double_value(x):
    return 2 * x


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def count_cache_hits(value=1.25):
    """Call a new dispatcher, as another process would."""
    dispatcher = jit_kernel(double_value)
    assert dispatcher(value) == 2 * value
    return len(dispatcher.stats.cache_hits)


def flip_middle_byte(contents):
    array = np.frombuffer(contents, np.uint8).copy()
    array[len(array) // 2] ^= 1
    return array.tobytes()


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "corrupt",
    [lambda _: b"", lambda data: data[:-9], lambda data: bytes(len(data)), flip_middle_byte],
)
def test_corrupt_entry_is_a_miss_and_is_repaired(cache_directory, pattern, corrupt):
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
    [path] = cache_directory.rglob(pattern)
    path.write_bytes(corrupt(path.read_bytes()))
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]


def test_signatures_share_no_file(cache_directory):
    count_cache_hits(1.25)
    initial_files = {path: path.read_bytes() for path in cache_directory.rglob("*.nb?")}
    count_cache_hits(3)
    assert len(list(cache_directory.rglob("*.nb?"))) == 2 * len(initial_files)
    assert all(path.read_bytes() == contents for path, contents in initial_files.items())


def test_failed_write_does_not_load_stale_code(monkeypatch):
    count_cache_hits()
    monkeypatch.setattr(cache, "_SOURCE_DIGEST", "edited")
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", raise_disk_full)
        assert count_cache_hits() == 0
    assert [count_cache_hits(), count_cache_hits()] == [0, 1]
