"""The features of rectangular OAMP, against the same polynomials of a matrix."""

import numpy as np
import pytest

import fastamp as fa
from fastamp.onsager.rectangular import FilterBasis, discretize_bulk
from fastamp.theory.rectangular import predict_top_triplet

NOISE = 1.5 + fa.spectra.Uniform() / 3**0.5


def evaluate_features(basis, singular_values):
    """Return each feature's factor along singular vectors, from the two exposed recurrences."""
    squares = singular_values**2
    same = basis.same_jacobi.evaluate_polynomials(squares, basis.same_count)
    cross = basis.cross_jacobi.evaluate_polynomials(squares, basis.cross_count - 1)
    cross = np.insert(cross, 0, 1, axis=1) * (basis.cross_scale * singular_values)[:, None]
    return np.hstack([same, cross])


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("noise", "counts"), [(NOISE, [(3, 3), (3, 3)]), (fa.spectra.Empirical([2]), [(0, 1), (1, 1)])]
)
def test_features_of_independent_inputs_are_orthonormal(noise, counts, side):
    shape = 4000, 10_000
    basis = FilterBasis(noise, shape, 3, side)
    assert (basis.same_count, basis.cross_count) == counts[side]
    values = np.sqrt(np.pad(noise.eigenvalues(4000), (0, shape[side] - 4000)))
    features = evaluate_features(basis, values)
    gram = features.T @ features / shape[side] * (basis.sources == basis.sources[:, None])
    np.testing.assert_allclose(gram, np.eye(len(gram)), atol=1e-5)
    np.testing.assert_allclose(features[:, basis.sources == side].mean(axis=0), 0, atol=1e-5)


@pytest.mark.parametrize("side", [0, 1])
def test_moments_match_svd_of_a_spiked_matrix(side):
    # Signs that alternate between the sides leave no sampling error in the cross terms.
    shape, strength = (120, 200), 1.3
    signals = np.tile([1.0, -1.0], 60), np.ones(200)
    values = np.sqrt(np.repeat(NOISE.eigenvalues(60), 2))
    matrix = np.eye(*shape) * values[:, None] + strength * np.outer(*signals) / 24_000**0.5
    left, values, right = np.linalg.svd(matrix)
    inputs = np.array([np.pad(signals[0] @ left, (0, 80)), right @ signals[1]])[:, 1:]
    basis = FilterBasis(NOISE, shape, 2, side)
    features = evaluate_features(basis, np.pad(values, (0, 80))[1:]) * inputs[basis.sources].T
    outlier = predict_top_triplet(NOISE, shape, strength).top_singular_value ** 2
    bulk = discretize_bulk(NOISE, shape, 2, strength, outlier)
    means, second_moments = basis.integrate_products(*bulk)
    np.testing.assert_allclose(means, inputs[side] @ features / shape[side], atol=1e-3)
    np.testing.assert_allclose(second_moments, features.T @ features / shape[side], atol=3e-3)
