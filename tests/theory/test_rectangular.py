"""The limits of PCA on a rectangular matrix, against closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastamp as fa
from fastamp.theory import compute_rectangular_limits
from fastamp.theory.rectangular import infer_rectangular_spikes

UNIFORM = 1 + fa.spectra.Uniform() / 3**0.5


@settings(max_examples=30, derandomize=True, deadline=None)
@given(log_ratio=st.floats(-7, 7), log_excess=st.floats(-6, 14))
def test_white_noise_has_pauls_limits(log_ratio, log_excess):
    """Paul, "Asymptotics of sample eigenstructure for a large dimensional spiked model" (2007)."""
    ratio = math.exp(-abs(log_ratio))
    snr = ratio**0.5 * (1 + math.exp(log_excess))
    limit = compute_rectangular_limits(fa.RectangularModel(snr, math.exp(log_ratio)))
    short, long = (snr**2 - ratio) / (snr * (snr + np.array([ratio, 1])))
    expected = (short, long) if log_ratio < 0 else (long, short)
    assert (limit.row_overlap, limit.column_overlap) == pytest.approx(expected, abs=1e-8)
    assert limit.top_singular_value**2 == pytest.approx((1 + snr) * (ratio + snr) / snr, rel=1e-12)
    assert limit.threshold == pytest.approx(ratio**0.5)


@pytest.mark.parametrize("snr", [0, 0.49, 0.5])
def test_no_outlier_up_to_threshold(snr):
    limit = compute_rectangular_limits(fa.RectangularModel(snr, 4))
    assert (limit.row_overlap, limit.column_overlap) == pytest.approx((0, 0), abs=1e-6)
    assert limit.top_singular_value == pytest.approx(1.5)


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_inference_inverts_limits_in_any_unit(unit):
    limit = compute_rectangular_limits(fa.RectangularModel(2.25, 0.5, UNIFORM))
    # From an independent NumPy implementation.
    assert limit.top_singular_value == pytest.approx(1.9587, abs=1e-6)
    gauss_rule = fa.spectra.Empirical(*(UNIFORM * unit**2).quadrature(12))
    values = unit * np.array([limit.top_singular_value, 1.0])
    strength, overlap = infer_rectangular_spikes(gauss_rule, (300, 600), values)
    assert strength[0] / unit == pytest.approx(1.5)
    np.testing.assert_allclose(overlap, [[0.8037051, 0], [0.6862147, 0]], atol=1e-6)


def test_symmetric_model_is_rejected():
    with pytest.raises(TypeError, match="must be a RectangularModel, got SpikedModel"):
        compute_rectangular_limits(fa.SpikedModel(4.0))
