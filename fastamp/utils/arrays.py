"""Helpers for host arrays."""

import numpy as np

from .types import Floats


def grow_matrix(matrix: Floats, size: int) -> Floats:
    """Return a square `matrix`, or a zero-padded copy if it has fewer than `size` rows."""
    return matrix if size <= len(matrix) else np.pad(matrix, (0, max(size, len(matrix))))


def make_read_only(array: Floats) -> Floats:
    """Return a view through which a user's function cannot modify `array`."""
    view = array.view()
    view.flags.writeable = False
    return view
