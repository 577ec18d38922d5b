"""Opening a text file that may be compressed."""

from importlib import import_module
from pathlib import Path
from typing import Any

_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _COMPRESSION_MODULES


def open_file(path: Path, mode: str, **arguments: Any) -> Any:
    """Open `path`, and decompress it if its suffix names a compression."""
    module_name = _COMPRESSION_MODULES.get(path.suffix.lower(), "io")
    return import_module(module_name).open(path, mode, **arguments)


def get_content_suffix(path: Path) -> str:
    """Return the suffix in lower case, without that of a compression."""
    return (Path(path.stem) if is_compressed(path) else path).suffix.lower()
