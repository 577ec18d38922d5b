"""Vectorised root finding. Importing `scipy.optimize` would take longer than these searches."""

from collections.abc import Callable

import numpy as np

from .types import Floats

_INTERVAL_COUNT = 64


def find_increasing_roots(
    function: Callable[[Floats], tuple[Floats, Floats]], low: Floats, high: Floats, scale: float
) -> Floats:
    """Find the roots between `low` and `high`, by Newton's method with a bisection fallback.

    `function` is increasing, and returns its values and slopes. The absolute tolerance is
    1e-14·`scale`.
    """
    root = (low + high) / 2
    for _ in range(200):
        value, slope = function(root)
        low, high = np.where(value < 0, root, low), np.where(value < 0, high, root)
        with np.errstate(invalid="ignore", divide="ignore"):
            newton_root = root - value / slope
        next_root = np.where(
            (low <= newton_root) & (newton_root <= high), newton_root, (low + high) / 2
        )
        has_converged = np.all(abs(next_root - root) <= 1e-14 * scale + 4e-16 * abs(root))
        root = next_root
        if has_converged:
            break
    return root


def find_boundary(predicate: Callable[[Floats], Floats], inside: Floats, outside: Floats) -> Floats:
    """Return the last point at which `predicate` is true, from each of `inside` to `outside`."""
    fractions, rows = np.linspace(0, 1, _INTERVAL_COUNT + 1), np.arange(len(inside))
    for _ in range(9):
        grid = inside[:, None] + (outside - inside)[:, None] * fractions
        is_outside = ~predicate(grid)
        is_outside[:, 0], is_outside[:, -1] = False, True
        first_outside = is_outside.argmax(axis=1)
        inside, outside = grid[rows, first_outside - 1], grid[rows, first_outside]
    return inside
