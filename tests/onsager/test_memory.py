"""`OnsagerMemory` against the sums (84) and (89), and against their closed forms."""

from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import matrix_power
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp import spectra

SPECTRA = [
    spectra.Rademacher(),
    spectra.Uniform(),
    spectra.MarchenkoPastur(2.0),
    spectra.Quartic(0.0),
    2 * spectra.Interpolated(0.2) + 1,
]


def sample_phi_and_delta(size, seed, scale=0.4):
    rng = np.random.default_rng(seed)
    estimates = rng.standard_normal((size, 2 * size))
    phi = np.tril(rng.uniform(-scale, scale, (size, size)), -1)
    return phi, estimates @ estimates.T / (2 * size)


def run_onsager_memory(noise_or_cumulants, phi, delta):
    """Append every row of `phi` and `delta`, and return B and Σ."""
    memory, (b, sigma) = fa.OnsagerMemory(noise_or_cumulants), np.zeros((2, *phi.shape))
    for t in range(len(phi)):
        columns = slice(t + 1)
        b[t, columns], sigma[t, columns] = memory.append(phi[t, columns], delta[t, columns])
    assert len(memory) == len(phi)
    return b, sigma + np.tril(sigma, -1).T


def compute_reference_sums(phi, get_cumulant, scale_delta):
    """Return B (84) and Σ (89), with `get_cumulant(k)` for κₖ and `scale_delta(k)` for κₖΔ."""
    powers = [matrix_power(phi, j) for j in range(len(phi))]
    b = sum(get_cumulant(j + 1) * power for j, power in enumerate(powers))
    pairs = [(i, j) for i in range(len(phi)) for j in range(len(phi))]
    return b, sum(powers[i] @ scale_delta(i + j + 2) @ powers[j].T for i, j in pairs)


@given(st.sampled_from(SPECTRA), st.integers(1, 8), st.integers(0, 1000))
def test_quadrature_and_series_match_reference_sums(noise, size, seed):
    (phi, delta), kappa = sample_phi_and_delta(size, seed), noise.free_cumulants(2 * size)
    expected = compute_reference_sums(phi, lambda k: kappa[k - 1], lambda k: kappa[k - 1] * delta)
    assert_allclose(run_onsager_memory(noise, phi, delta), expected, atol=1e-9)
    assert_allclose(run_onsager_memory(kappa, phi, delta), expected, atol=1e-9)


def compute_rademacher_cumulant(k):
    m = k // 2 - 1
    return 0 if k % 2 else (-1) ** m * comb(2 * m, m) // (m + 1)


def make_marchenko_pastur_case(s):
    """Return the spectrum, its cumulant function, s, R(s) and R′(s)."""

    def compute_cumulant(k):
        return Fraction(1, 2) ** (k - 2) if k > 1 else 0

    return spectra.MarchenkoPastur(0.25), compute_cumulant, s, s / (1 - s / 2), (1 - s / 2) ** -2


@pytest.mark.parametrize(
    ("noise", "compute_cumulant", "s", "r_transform", "r_derivative"),
    [
        (spectra.Rademacher(), compute_rademacher_cumulant, *map(Fraction, ["2/3", "1/2", "9/20"])),
        make_marchenko_pastur_case(Fraction(1, 3)),
        make_marchenko_pastur_case(Fraction(66666, 100000)),
    ],
    ids=["divergent series (78)", "strong spike", "near threshold"],
)
def test_spectral_start_matches_divided_differences(
    noise, compute_cumulant, s, r_transform, r_derivative
):
    """(74) to (80) at s = 1/θ, with κ̃ and κ̂ in exact arithmetic from R(s) and R′(s)."""
    size, kappa_tilde, kappa_hat = 6, {1: r_transform}, {2: r_derivative}
    for k in range(1, 2 * size):
        kappa_tilde[k + 1] = (kappa_tilde[k] - compute_cumulant(k)) / s
        kappa_hat[k + 2] = (kappa_hat[k + 1] - kappa_tilde[k + 1]) / s
    phi, delta = sample_phi_and_delta(size, 0)
    delta[0, 0], is_first = float(s**2), np.arange(size) == 0

    def get_column_cumulants(k):
        return np.where(is_first, float(kappa_tilde[k]), float(compute_cumulant(k)))

    def scale_delta(k):
        weights = np.array([compute_cumulant(k), kappa_tilde[k], kappa_hat[k]], dtype=float)
        return weights[np.add.outer(1 * is_first, 1 * is_first)] * delta

    expected = compute_reference_sums(phi, get_column_cumulants, scale_delta)
    phi[0, 0] = float(s)
    assert_allclose(run_onsager_memory(noise, phi, delta), expected, atol=1e-7)


def test_series_accepts_spectral_start_only_within_radius_of_convergence():
    (phi, delta), noise = sample_phi_and_delta(4, 1), spectra.Rademacher()
    phi[0, 0], delta[0, 0] = 0.2, 0.04
    series_result = run_onsager_memory(noise.free_cumulants(80), phi, delta)
    assert_allclose(series_result, run_onsager_memory(noise, phi, delta), atol=1e-9)
    with pytest.raises(FloatingPointError, match="series"):
        fa.OnsagerMemory(noise.free_cumulants(80)).append([0.6], [0.36])


def test_series_is_accurate_until_it_reports_precision_loss():
    noise = spectra.Rademacher()
    model = fa.SpikedModel(2.1, noise)
    prediction = fa.state_evolution(model, fa.GaussianAMP(), init=0.5, iterations=50, tol=0)
    memory = fa.OnsagerMemory(noise.free_cumulants(100))
    with pytest.raises(FloatingPointError, match=r"(?i)spectrum"):
        for t in range(50):
            _, sigma_row = memory.append(prediction.jacobian[t, :t], prediction.gram[t, : t + 1])
            assert_allclose(sigma_row, prediction.covariance[t, : t + 1], atol=1e-6)
    assert len(memory) > 8


@pytest.mark.parametrize("uses_series", [False, True])
def test_130_rows_match_geometric_series_of_marchenko_pastur(uses_series):
    noise, (phi, delta) = spectra.MarchenkoPastur(0.25), sample_phi_and_delta(130, 2, scale=0.05)
    inverse = np.linalg.inv(np.eye(130) - phi / 2)
    actual = run_onsager_memory(noise.free_cumulants(260) if uses_series else noise, phi, delta)
    assert_allclose(actual, (phi @ inverse, inverse @ delta @ inverse.T), atol=1e-10)


def test_returned_rows_do_not_alias_internal_state():
    memory = fa.OnsagerMemory(spectra.Semicircle())
    for row in memory.append([], [1.0]):
        row[:] = 99
    assert_allclose(memory.append([0.5], [0.3, 2.0]), [[0.5, 0], [0.3, 2.0]], atol=1e-14)


@pytest.mark.parametrize(
    ("noise_or_cumulants", "rows", "pattern"),
    [
        (spectra.Uniform(), [([], [1, 2])], r"delta.*length 1"),
        (spectra.Uniform(), [([], [1]), ([1, 2, 3], [1, 1])], r"phi.*1 or 2"),
        (spectra.Uniform(), [([], [1]), ([np.nan], [1, 1])], "finite"),
        (spectra.Uniform(), [([], [1]), ([1, 2], [1, 1])], "strictly lower triangular"),
        (spectra.Semicircle(), [([1.5], [2.25])], r"spectral start.*1\.5"),
        ([0, 1, 0], [([], [1]), ([1], [1, 1])], r"4 free cumulants.*\b3\b"),
    ],
)
def test_invalid_rows_are_rejected(noise_or_cumulants, rows, pattern):
    memory = fa.OnsagerMemory(noise_or_cumulants)
    with pytest.raises(ValueError, match=pattern):
        for phi_row, delta_row in rows:
            memory.append(phi_row, delta_row)
