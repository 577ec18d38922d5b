"""A weak spike beside an outlier so large that rounding could hide it."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastamp as fa

LAPACK_SIZE, PACKED_SIZE = 200, 1000


@cache
def sample_reference(size):
    """Return a matrix whose entries have deviation 1, its signal, and its estimate's overlap."""
    rng = np.random.default_rng(2)
    entries, signal = rng.standard_normal((size, size)), rng.choice([-1.0, 1.0], size)
    matrix = (entries + entries.T) / np.sqrt(2) + 2 / np.sqrt(size) * np.outer(signal, signal)
    return matrix, signal, compute_overlap(fa.estimate(matrix), signal)


def compute_overlap(result, signal):
    return np.corrcoef(result.components[:, -1], signal)[0, 1] ** 2


@pytest.mark.parametrize(
    ("dtype", "magnitude", "is_constant"),
    [
        (np.float32, 2e3, True),
        (np.float32, 1e5, True),
        (np.float32, 1e4, False),
        (float, 1e7, False),
    ],
)
@pytest.mark.parametrize("size", [LAPACK_SIZE, PACKED_SIZE])
def test_weak_spike_is_estimated_as_without_large_outlier(size, dtype, magnitude, is_constant):
    matrix, signal, expected = sample_reference(size)
    factor = np.ones(size) if is_constant else np.random.default_rng(1).standard_normal(size)
    matrix = (matrix + magnitude * np.outer(factor, factor)).astype(dtype)
    result = fa.estimate(matrix)
    assert (result.rank, result.fits) == (2, True)
    # The outlier removes one of the signal's N coordinates, whose weight is χ²/N.
    assert compute_overlap(result, signal) == pytest.approx(expected, abs=10 / size)
    assert_allclose(fa.measure(matrix).eigenvalues, result.eigenvalues, rtol=1e-4)


@pytest.mark.parametrize("size", [LAPACK_SIZE, PACKED_SIZE])
def test_rounding_of_noiseless_matrix_is_no_spike(size):
    """Three ±1 signals give eight distinct entries, whose rounding errors form a fourth."""
    signals = np.random.default_rng(0).choice([-1.0, 1.0], (size, 3))
    matrix = (signals * np.sqrt([11, 5, 2]) @ signals.T).astype(np.float32)
    assert np.linalg.matrix_rank(matrix[:100, :100].astype(float)) > 3
    assert fa.estimate(matrix).rank == 3


@pytest.mark.parametrize("offset", [3, 10])
def test_cancellation_in_float32_distances_adds_no_component(offset):
    """The squared distances of points in three dimensions have rank 5."""
    points = offset + np.random.default_rng(0).standard_normal((LAPACK_SIZE, 3), np.float32)
    squares = np.sum(points**2, axis=1)
    assert fa.estimate(squares[:, None] + squares - 2 * points @ points.T).rank == 5
