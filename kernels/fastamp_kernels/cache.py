"""The disk cache of compiled kernels. An entry that is stale or corrupt is a cache miss."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

# Numba checks only a function's own file, so an edited callee would leave its callers stale.
_SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()


class KernelCache(FunctionCache):
    """This cache stores one checksummed entry and one index file per signature.

    Numba numbers the data files of a shared index, and writes the index first. After a failed
    write or a race between two processes, that index can refer to another signature's code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _EntryStore(self._cache_path, self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):  # unpickling a corrupt file can raise any type
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a failed write only causes a recompilation
            super().save_overload(sig, data)


class _EntryStore:
    def __init__(self, directory: str, base_name: str) -> None:
        self._directory, self._base_name = directory, base_name

    def load(self, key: Any) -> Any:
        checksum, payload = self._open_entry(key).load(key) or (None, b"")
        return pickle.loads(payload) if checksum == _compute_checksum(payload) else None

    def save(self, key: Any, data: Any) -> None:
        entry, payload = self._open_entry(key), dumps(data)
        entry.flush()  # `save` reads the index, which may be corrupt
        entry.save(key, (_compute_checksum(payload), payload))

    def _open_entry(self, key: Any) -> Any:
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:20]
        return IndexDataCacheFile(self._directory, f"{self._base_name}.{digest}", _SOURCE_DIGEST)


def _compute_checksum(payload: bytes) -> bytes:
    """Hash `payload` with the versions, since a failed data write leaves a new index."""
    return hashlib.sha256(f"{_SOURCE_DIGEST} {numba.__version__}".encode() + payload).digest()
