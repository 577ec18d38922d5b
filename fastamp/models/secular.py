"""The top root of a rank-one update's secular equation θ·mean(ξ²/(ν − d)) = 1."""

from collections.abc import Callable
from typing import Any

import numpy as np


def find_top_gap(
    compute_means: Callable[[Any], Any], strength: float, min_gap: Any, initial_gap: float
) -> Any:
    """Return ν − max d, for one matrix or an array of them. `min_gap` is θ·ξ²/N at max d.

    `compute_means(gap)` returns the means of ξ²/(ν − d) and of ξ²/(ν − d)². The first's reciprocal
    is concave, so Newton's method converges monotonically from the left.
    """
    gap = np.maximum(initial_gap, min_gap)
    for _ in range(200):
        first, second = compute_means(gap)
        step = first * (strength * first - 1) / second
        gap = np.maximum(gap + step, np.maximum(gap / 64, min_gap))
        if (abs(step) <= 1e-8 * gap).all():  # convergence is quadratic, so that step was sufficient
            break
    return gap
