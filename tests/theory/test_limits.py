import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp.spectra import (
    Empirical,
    Interpolated,
    MarchenkoPastur,
    Quartic,
    Rademacher,
    Semicircle,
    Uniform,
)
from fastamp.theory import bayes, spectral
from fastamp.theory.principal import find_gap_outliers, infer_strength_and_overlap

SPECTRA = [
    Semicircle(),
    Rademacher(),
    Uniform(),
    MarchenkoPastur(0.25),
    Quartic(0),
    Interpolated(0.2),
]
EVERY_SPECTRUM = pytest.mark.parametrize("noise", SPECTRA, ids=repr)

# Computed separately from closed-form R-transforms and the theorems of Barbier, Hou, Mondelli and
# Sáenz (2022): ν, C, the Gaussian spectral mse, the free energy and the Bayes mse.
REFERENCE_VALUES = [
    (Semicircle(), 0.3, 6, (2, 0, 0.8472222222, 1.251549875, 0.6750850429)),
    (Semicircle(), 3, 12, (2.309401077, 0.6666666667, 0.3090277778, 2.520786932, 0.2916666667)),
    (Rademacher(), 0.3, 6, (1.310683346, 0.6320676359, 0.3204991923, 0.7401722799, 0.3714695494)),
    (Rademacher(), 3, 0.2, (2.188901059, 0.8273268354, 0.5, 0.04598402315, 0.5)),
    (Rademacher(), 3, 12, (2.188901059, 0.8273268354, 0.1617559565, 2.336884744, 0.1577831928)),
    (Uniform(), 0.3, 0.3, (1.738268797, 0.07192803841, 0.5, 0.07287047957, 0.5)),
    (Uniform(), 0.3, 6, (1.738268797, 0.07192803841, 0.7872821902, 1.053196358, 0.5141057413)),
    (Uniform(), 3, 12, (2.274243827, 0.724061661, 0.2564156997, 2.46742816, 0.2438375048)),
    (MarchenkoPastur(0.25), 0.3, 0.3, (2.5, 0, 0.5, 0.09230585512, 0.5)),
    (MarchenkoPastur(0.25), 0.3, 6, (2.5, 0, 0.8472222222, 1.722119973, 0.7648715101)),
    (
        MarchenkoPastur(0.25),
        3,
        12,
        (2.543705647, 0.3412164221, 0.6073571686, 2.879544926, 0.5628752038),
    ),
    (Interpolated(0.2), 0.3, 0.3, (1.574346228, 0, 0.5, 0.0694196108, 0.5)),
    (Interpolated(0.2), 0.3, 6, (1.574346228, 0, 0.8472222222, 0.9166278173, 0.5351128631)),
    (
        Interpolated(0.2),
        3,
        12,
        (2.226485417, 0.7811375052, 0.2040961758, 2.394373738, 0.1962743013),
    ),
    (Interpolated(0.5), 0.3, 6, (1.837117307, 0, 0.8472222222, 1.114560133, 0.625)),
    (Interpolated(0.5), 3, 12, (2.272734527, 0.720631668, 0.2595598599, 2.464985572, 0.2466958323)),
]


@pytest.mark.parametrize("noise, snr, assumed_snr, expected", REFERENCE_VALUES)
def test_limits_match_reference_values(noise, snr, assumed_snr, expected):
    pca, posterior = spectral(noise, snr, assumed_snr), bayes(noise, snr, assumed_snr)
    actual = pca.top_eigenvalue, pca.overlap, pca.gaussian_mse, posterior.free_energy, posterior.mse
    assert_allclose(actual, expected, rtol=0, atol=1e-8)
    assert pca.optimal_mse == pytest.approx((1 - expected[1] ** 2) / 2, abs=1e-8)


@EVERY_SPECTRUM
@pytest.mark.parametrize("snr, assumed_snr", [(0.3, 0.2), (0.3, 6), (3, 0.2), (3, 12), (40, 5)])
def test_overlaps_are_derivatives_of_the_free_energy(noise, snr, assumed_snr):
    step, limit = 1e-4, bayes(noise, snr, assumed_snr, regularization=0.1)
    strength_energies = bayes(
        noise, (snr**0.5 + np.array([-step, step])) ** 2, assumed_snr, 0.1
    ).free_energy
    variance_energies = [bayes(noise, snr, assumed_snr, 0.1 + e).free_energy for e in (-step, step)]
    slopes = np.diff([strength_energies, variance_energies])[:, 0] / (2 * step)
    assert limit.magnetization == pytest.approx(2 / assumed_snr**0.5 * slopes[0], abs=1e-6)
    assert limit.replica_overlap == pytest.approx(1 - 4 / assumed_snr * slopes[1], abs=1e-6)


def test_regularising_wigner_noise_rescales_it():
    actual, expected = bayes(Semicircle(), [0.5, 8], 3, 1.0), bayes(Semicircle(), [0.25, 4], 6)
    assert_allclose(
        [actual.free_energy, actual.mse], [expected.free_energy, expected.mse], rtol=1e-10
    )


@EVERY_SPECTRUM
def test_limit_matches_top_eigenpair_of_spiked_jacobi_matrix(noise):
    jacobi = noise.compute_jacobi(200)
    spike = 2.0 * (np.arange(len(jacobi.diagonal)) == 0)
    values, vectors = jacobi._replace(diagonal=jacobi.diagonal + spike).compute_eigenpairs()
    limit = spectral(noise, 4)
    assert_allclose([limit.top_eigenvalue, limit.overlap], [values[-1], vectors[0, -1] ** 2], 1e-9)
    assert_allclose(infer_strength_and_overlap(noise, values[-1]), [2, limit.overlap], rtol=1e-9)


@pytest.mark.parametrize("noise, threshold", [(Semicircle(), 1), (MarchenkoPastur(0.25), 2.25)])
def test_overlap_becomes_positive_at_the_threshold(noise, threshold):
    limit = spectral(noise, threshold * np.array([0.999, 1, 1.001]))
    assert limit.threshold == pytest.approx(threshold)
    assert limit.overlap[0] == limit.overlap[1] == 0 < limit.overlap[2] < 0.01


def test_gap_outliers_match_a_finite_matrix():
    atoms, weights, strength = np.array([-1.0, 0.0, 2.0]), np.array([0.3, 0.5, 0.2]), 1.5
    matrix = np.diag(atoms) + strength * np.sqrt(np.outer(weights, weights))
    actual = find_gap_outliers(Empirical(atoms, weights), strength)
    assert_allclose(actual, np.linalg.eigvalsh(matrix)[:-1], rtol=1e-9)
    assert not find_gap_outliers(Uniform(), strength).size


@EVERY_SPECTRUM
@pytest.mark.parametrize("compute_limits", [spectral, bayes])
def test_broadcast_results_match_scalar_results(noise, compute_limits):
    snr, assumed_snr = [[0], [1e-6], [3], [1e8]], [0, 0.5, 9]
    arrays = vars(compute_limits(noise, snr, assumed_snr))
    arrays.pop("threshold", None)
    for i, j in np.ndindex(4, 3):
        scalars = vars(compute_limits(noise, snr[i][0], assumed_snr[j]))
        for name, values in arrays.items():
            assert isinstance(scalars[name], float)
            assert values[i, j] == pytest.approx(scalars[name], rel=1e-11)


@EVERY_SPECTRUM
def test_zero_snr_gives_zero_overlap(noise):
    assert (spectral(noise, 0).overlap, spectral(noise, 0).top_eigenvalue) == (0, noise.support[1])
    assert (bayes(noise, 0).mse, bayes(noise, 0).free_energy, bayes(noise, 0, 9).overlap) == (
        0.5,
        0,
        0,
    )


def test_constant_noise_gives_exact_recovery():
    limit = spectral(Empirical([1.0]), 4)
    assert (limit.top_eigenvalue, limit.overlap, limit.threshold) == (3, 1, 0)


@pytest.mark.parametrize("compute_limits", [spectral, bayes])
def test_invalid_arguments_are_rejected(compute_limits):
    with pytest.raises(ValueError, match="snr must be finite and at least 0, not -1"):
        compute_limits(Uniform(), [1, -1])
    with pytest.raises(ValueError, match="assumed_snr must be finite"):
        compute_limits(Uniform(), 1, np.nan)
    with pytest.raises(TypeError, match="noise must be a Spectrum"):
        compute_limits(fa.priors.Rademacher(), 1)
