"""The sample spaces of a prediction, against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp.execution.evolution.samples import CoordinateSpace, MonteCarloSpace


@pytest.mark.parametrize("scale", [1.0, 1e-100, 1e100])
@pytest.mark.parametrize("length", [None, 301, 50_001], ids=["coordinates", "short", "long"])
def test_directions_are_orthonormal_and_products_match_stored_vectors(length, scale):
    rng, count = np.random.default_rng(0), 19
    space = MonteCarloSpace(rng.choice([-1.0, 1.0], length), rng) if length else CoordinateSpace()
    length, empty = len(space.signal), np.empty(0)
    estimates = scale * rng.standard_normal((count, length))
    with fa.threads(3):
        for index, estimate in enumerate(estimates):
            coordinates, gram = space.append_estimate(estimate, index + 3)
        directions = np.array([space.build_vector(row, empty) for row in np.eye(count + 2)])
        stored = np.array([space.build_vector(empty, row) for row in np.eye(count)])
    assert_allclose(directions[0], space.signal, atol=1e-13)
    assert_allclose(stored, estimates, rtol=2**-24)
    assert_allclose(directions @ directions.T / length, np.eye(count + 2), atol=1e-13)
    assert_allclose(coordinates, directions @ stored[-1] / length, atol=1e-13 * scale)
    assert_allclose(gram, stored @ stored[-1] / length, atol=1e-13 * scale**2)
