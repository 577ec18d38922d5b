"""Free cumulants from moments, in extended decimal precision because the terms cancel."""

from collections.abc import Callable, Sequence
from decimal import Context, Decimal, localcontext

import numpy as np

from fastamp.utils.types import Floats


def compute_free_cumulants(
    compute_moments: Callable[[int], Sequence[Decimal]], count: int
) -> Floats:
    """Return the first `count` cumulants. `compute_moments(count)` uses the current precision.

    With M(z) = 1 + Σmₙzⁿ, this solves M(z) = 1 + Σκₙ(zM(z))ⁿ order by order.
    """
    with localcontext(Context(prec=40 + 2 * count)):
        series = np.array([Decimal(1), *compute_moments(count)], dtype=object)
        remainder, series_power, cumulants = series[1:].copy(), series, []
        for order in range(count):
            cumulants.append(remainder[order])
            remainder[order:] -= cumulants[-1] * series_power[: count - order]
            series_power = np.array(
                [np.dot(series_power[: k + 1], series[k::-1]) for k in range(count - order - 1)],
                object,
            )
    return np.array(cumulants, dtype=float)


def compute_discrete_moments(nodes: Floats, weights: Floats, count: int) -> list[Decimal]:
    """Return the first `count` moments of a discrete distribution, treating its floats as exact."""
    points = np.array([Decimal(node) for node in nodes], dtype=object)
    terms = np.array([Decimal(weight) for weight in weights], dtype=object)
    terms, moments = terms / terms.sum(), []
    for _ in range(count):
        terms = terms * points
        moments.append(terms.sum())
    return moments
