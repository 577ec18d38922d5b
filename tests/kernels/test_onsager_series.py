"""The Onsager sums against equations (36) and (39), evaluated with matrix powers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.linalg import matrix_power
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz

import fastamp as fa
from fastamp.kernels import onsager_series


@njit
def call_jitted_series(cumulants, phi, delta):
    return onsager_series(cumulants, phi, delta)


def compute_naive_sums(cumulants, phi, delta):
    """Evaluate equations (36) and (39) term by term."""
    powers = [matrix_power(phi, j) for j in range(len(cumulants))]
    b = sum(kappa * power for kappa, power in zip(cumulants, powers, strict=True))
    sigma = sum(
        kappa * powers[i] @ delta @ powers[j - i].T
        for j, kappa in enumerate(cumulants[1:])
        for i in range(j + 1)
    )
    return b, sigma


def sample_phi_and_delta(t, seed=0):
    rng = np.random.default_rng(seed)
    estimates = rng.standard_normal((t, 50))
    return np.tril(rng.uniform(-0.3, 0.3, (t, t)), -1), estimates @ estimates.T / 50


@pytest.mark.parametrize("series", [onsager_series, call_jitted_series])
@given(t=st.integers(1, 35), seed=st.integers(0, 99))
def test_series_matches_naive_sums(series, t, seed):
    arguments = np.random.default_rng(seed).uniform(-1, 1, 2 * t), *sample_phi_and_delta(t, seed)
    assert_allclose(series(*arguments), compute_naive_sums(*arguments), rtol=0, atol=1e-12)


def test_spectral_start_sums_to_r_transform():
    noise, (phi, delta) = fa.spectra.Uniform(), sample_phi_and_delta(5)
    phi[0, 0] = 0.4
    cumulants = noise.free_cumulants(80)
    b, sigma = onsager_series(cumulants, phi, delta)
    assert_allclose((b, sigma), compute_naive_sums(cumulants, phi, delta), rtol=0, atol=1e-12)
    assert b[0, 0] == pytest.approx(noise.r_transform(0.4), abs=1e-13)


@pytest.mark.parametrize("t", [1, 6, 20])
def test_quadrature_form_matches_naive_sums(t):
    noise, (phi, delta) = fa.spectra.MarchenkoPastur(0.5) + 0.3, sample_phi_and_delta(t)
    memory = fa.OnsagerMemory(noise)
    b, sigma = compute_naive_sums(noise.free_cumulants(2 * t), phi, delta)
    for i in range(t):
        rows = memory.append(phi[i, :i], delta[i, : i + 1])
        assert_allclose(rows, (b[i, : i + 1], sigma[i, : i + 1]), rtol=0, atol=1e-11)


@pytest.mark.parametrize("series", [onsager_series, call_jitted_series])
class TestInvalidInput:
    def test_cancellation_raises(self, series):
        # The sums stay of order 1, but Φ's row sums exceed R's radius of convergence, ½.
        phi = np.tril(toeplitz(0.3 * 0.8 ** np.arange(70)), -1)
        with pytest.raises(FloatingPointError, match="lost precision"):
            series(fa.spectra.Rademacher().free_cumulants(140), phi, np.eye(70))

    def test_divergent_spectral_start_raises(self, series):
        with pytest.raises(FloatingPointError, match="lost precision"):
            series(fa.spectra.Rademacher().free_cumulants(40), np.full((1, 1), 0.7), np.eye(1))

    def test_too_few_cumulants_raise(self, series):
        with pytest.raises(ValueError, match="2t free cumulants"):
            series(np.ones(7), *sample_phi_and_delta(4))

    def test_shape_mismatch_raises(self, series):
        with pytest.raises(ValueError, match="same shape"):
            series(np.ones(8), sample_phi_and_delta(4)[0], np.eye(3))

    def test_entry_above_diagonal_raises(self, series):
        with pytest.raises(ValueError, match="lower triangular"):
            series(np.ones(8), np.eye(4, k=1), np.eye(4))
