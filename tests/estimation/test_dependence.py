"""The test for dependent columns, on simulated entries."""

import numpy as np
import pytest

from fastamp.estimation.dependence import are_columns_dependent

SIZE = 1000


def add_noise(signals, rng):
    return signals + 0.5 * rng.standard_normal(signals.shape)


def test_independent_columns_are_rarely_dependent():
    rng = np.random.default_rng(0)
    samples = (add_noise(rng.choice([-1.0, 1.0], (SIZE, 3)), rng) for _ in range(100))
    assert sum(are_columns_dependent(vectors, 0.0) for vectors in samples) <= 1


@pytest.mark.parametrize("group_count", [3, 4, 8])
def test_uncorrelated_groups_on_circle_are_dependent(group_count):
    rng = np.random.default_rng(0)
    angles = 2 * np.pi / group_count * rng.integers(group_count, size=SIZE)
    vectors = add_noise(np.sqrt(2) * np.column_stack([np.cos(angles), np.sin(angles)]), rng)
    assert are_columns_dependent(vectors, 0.1)


def test_product_of_two_signals_is_dependent_only_with_both():
    rng = np.random.default_rng(0)
    first, second = rng.choice([-1.0, 1.0], (2, SIZE))
    vectors = add_noise(np.column_stack([first, second, first * second]), rng)
    assert not are_columns_dependent(vectors[:, 1:], 0.0)
    # Noise of variance 1/4 leaves the triple product the correlation 1.25^(−3/2) = 0.72.
    assert are_columns_dependent(vectors, 0.6)
    assert not are_columns_dependent(vectors, 0.8)
