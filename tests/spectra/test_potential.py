"""`Potential` against closed forms, and against the conditions that define its spectrum."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Polynomial

from fastamp.spectra import Potential, Quartic, Semicircle, Sextic


def list_quartic_coefficients(mu):
    return [0, 0, mu / 2, 0, (8 - 9 * mu + math.sqrt((4 - 3 * mu) ** 3)) / 27 / 4]


@pytest.mark.parametrize(
    ("coefficients", "expected"),
    [
        ([7, 0, 0.5, 0], Semicircle()),
        (list_quartic_coefficients(0), Quartic(0)),
        (list_quartic_coefficients(0.6), Quartic(0.6)),
        ([0, 0, 0, 0, 0, 0, 27 / 480], Sextic()),
        ([0, -1 / 3, 1 / 18], 3 + 3 * Semicircle()),
    ],
)
def test_closed_forms_are_reproduced(coefficients, expected):
    spectrum, points = Potential(coefficients), np.linspace(*expected.support, 41)[1:-1]
    outside = np.array([expected.support[1] + 0.01, expected.support[0] - 1, 1 + 1j, 1e4])
    for compute in (
        lambda item: item.support,
        lambda item: item.density(points),
        lambda item: item.stieltjes(outside),
        lambda item: item.free_cumulants(30) / math.sqrt(expected.variance) ** np.arange(1, 31),
        lambda item: item.r_transform(np.array([-0.2, 0.01, 0.3])),
        lambda item: item.eigenvalues(50),
        lambda item: item.edge_stieltjes,
    ):
        np.testing.assert_allclose(compute(spectrum), compute(expected), rtol=0, atol=1e-10)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-0.3, 0.3), min_size=5, max_size=5), st.floats(-3, 3), st.floats(-3, 3))
def test_moments_satisfy_loop_equations(lower_terms, shift, log_scale):
    """Integration by parts gives E[V′(x)·xᵏ] = Σᵢ mᵢ·mₖ₋₁₋ᵢ for the moments m."""
    potential, scale = Polynomial([0, *lower_terms, 1]), 10**log_scale
    spectrum = Potential(potential(Polynomial([-shift, 1 / scale])).coef)
    nodes, weights = spectrum.quadrature(12)
    nodes = nodes / scale - shift
    moments = weights @ nodes[:, None] ** np.arange(5)
    for order in range(5):
        expected = moments[:order] @ moments[:order][::-1]
        assert weights @ (potential.deriv()(nodes) * nodes**order) == pytest.approx(
            expected, abs=1e-8
        )
    assert spectrum.free_cumulants(2) == pytest.approx([spectrum.mean, spectrum.variance])


def test_double_well_splits_at_published_point():
    """For μx²/2 + x⁴/4 the density first vanishes at μ = −2 (Brézin et al., 1978)."""
    assert Potential([0, 0, -1, 0, 0.25]).density(0.0) == pytest.approx(0, abs=1e-12)
    with pytest.raises(ValueError, match=r"more than one interval.*negative at x = "):
        Potential([0, 0, -1.01, 0, 0.25])


def test_deeper_of_two_wells_holds_all_eigenvalues():
    double_well = Polynomial([0, 0, -8, 0, 0.25])
    low, high = Potential((double_well + Polynomial([0, 3])).coef).support
    assert -5 < low < high < -3
    with pytest.raises(ValueError, match="more than one interval"):
        Potential((double_well + Polynomial([0, 0.1])).coef)


@pytest.mark.parametrize("coefficients", [[1], [0, 1], [0, 0, -1], [0, 0, 1, 1], [0, 0, 0]])
def test_potential_that_does_not_confine_is_rejected(coefficients):
    with pytest.raises(ValueError, match="does not confine"):
        Potential(coefficients)


def test_equality_and_pickling():
    spectrum = Potential([0, 0.1, 0.5, 0, 1, 0])
    copy = pickle.loads(pickle.dumps(spectrum))
    assert {copy} == {Potential(np.array([0, 0.1, 0.5, 0, 1]))}
    assert copy.support == spectrum.support
