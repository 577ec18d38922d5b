"""Validation of paths, shapes, memory and extras, shared by the readers and the writer."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

from fastamp.io.errors import ContentError, ShapeError
from fastamp.utils.memory import require_memory

type Shape = tuple[int, ...]


def convert_to_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or os.PathLike, got {type(path).__name__}")
    return Path(os.fsdecode(path))


def format_shape(shape: Shape) -> str:
    return " x ".join(map(str, shape)) if len(shape) > 1 else f"length-{shape[0] if shape else 1}"


def is_square(shape: Shape) -> bool:
    return len(shape) == 2 and shape[0] == shape[1] > 0


def is_matrix(shape: Shape) -> bool:
    """Check whether `shape` is neither a scalar nor a vector, which MATLAB stores as matrices."""
    return len(shape) == 2 and min(shape) > 1


def require_square(shape: Shape, hint: str = "") -> None:
    if not is_square(shape):
        raise ShapeError(
            f"found a {format_shape(shape)} array, and a symmetric matrix is square; "
            f"pass an N x N matrix{hint}"
        )


def require_matrix(shape: Shape, hint: str = "") -> None:
    if not (is_matrix(shape) or is_square(shape)):
        raise ContentError(
            f"found a {format_shape(shape)} array; "
            f"pass a matrix with at least 2 rows and 2 columns{hint}"
        )


def import_extra(module_name: str, extra: str) -> Any:
    """Import the library for the suffix `extra`, which the extra of that name installs."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise ContentError(
            f"reading a .{extra} file requires {module_name.partition('.')[0]} ({error}); "
            f"run pip install 'fastamp[{extra}]'"
        ) from None


def require_matrix_memory(byte_count: float, shape: Shape) -> None:
    hint = "save it as .npy, which is read from disk as needed"
    require_memory(byte_count, f"reading a {format_shape(shape)} matrix", hint)


def convert_to_csr(matrix: Any) -> Any:
    """Convert a sparse `matrix`, after the bounds check that SciPy omits by default."""
    from scipy import sparse

    require_matrix(matrix.shape)
    operation = f"indexing a {format_shape(matrix.shape)} sparse matrix"
    require_memory(8 * max(matrix.shape), operation, "check the size that the file declares")
    if hasattr(matrix, "check_format"):
        # check_format skips this test if the last pointer is not positive.
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("index pointers must not decrease")
        matrix.check_format(full_check=True)
    return sparse.csr_array(matrix)
