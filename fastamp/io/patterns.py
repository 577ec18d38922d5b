"""Patterns that distinguish numeric labels, such as IDs and years, from values."""

import math

import numpy as np

# Values from one distribution show each tested pattern with at most this probability.
_FALSE_POSITIVE_RATE = 1e-3
# A random order of k values is monotonic with probability 2/k!, which is 4e-4 for 7.
_MIN_SORTED_LENGTH = 7
_MIN_PROGRESSION_LENGTH = 4


def is_integral(values: np.ndarray) -> bool:
    return bool((np.isfinite(values) & (values == np.floor(values))).all())


def is_monotonic(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def is_evenly_spaced(values: np.ndarray) -> bool:
    if not (is_monotonic(values) and np.abs(values).max() < 1e300):
        return False
    return bool(np.allclose(np.diff(values), values[1] - values[0], atol=0))


def is_enumeration(values: np.ndarray) -> bool:
    """Check whether distinct `values` are sorted, evenly spaced or free of ties beyond chance."""
    count = len(values)
    if count >= _MIN_SORTED_LENGTH and is_monotonic(values):
        return True
    if count >= _MIN_PROGRESSION_LENGTH and is_evenly_spaced(values):
        return True
    # Among k integers, draws have no tie with probability at most exp(−pairs/k).
    integer_count = float(values.max()) - float(values.min()) + 1
    return math.exp(-math.comb(count, 2) / integer_count) < _FALSE_POSITIVE_RATE


def is_isolated(values: np.ndarray, others: np.ndarray) -> bool:
    """Check whether none of `others` is in the range of `values`, beyond chance."""
    others = others[~np.isnan(others)]
    if ((values.min() <= others) & (others <= values.max())).any():
        return False
    # Of all the ranks that `values` could have among both, len(others) + 1 are consecutive.
    arrangement_count = math.comb(len(values) + len(others), len(values))
    return (len(others) + 1) / arrangement_count < _FALSE_POSITIVE_RATE


def is_similar(values: np.ndarray, sample: np.ndarray) -> bool:
    """Check whether `sample` has the order and the distribution of the distinct `values`."""
    sample = sample[~np.isnan(sample)]
    if len(sample) < 2:
        return False
    if len(values) >= _MIN_SORTED_LENGTH and is_monotonic(values) > is_monotonic(sample):
        return False
    if len(values) >= _MIN_PROGRESSION_LENGTH and is_evenly_spaced(values) > is_evenly_spaced(
        sample
    ):
        return False
    # The two-sample Kolmogorov-Smirnov test, with the first term of its limiting tail.
    points = np.concatenate([values, sample])
    first, second = (
        np.searchsorted(np.sort(x), points, "right") / len(x) for x in (values, sample)
    )
    exponent = 2 * np.abs(first - second).max() ** 2 * len(values) * len(sample) / len(points)
    return 2 * math.exp(-exponent) >= _FALSE_POSITIVE_RATE
