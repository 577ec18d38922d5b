"""Test the replica formula against the Wigner formula, identities and reference values."""

import math
import pickle
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import logsumexp

import fastamp as fa
from fastamp.priors import Discrete, GaussianMixture, Rademacher, SparseGaussian, Sphere
from fastamp.spectra import Interpolated, MarchenkoPastur, Quartic, Semicircle, Uniform
from fastamp.theory import find_thresholds, solve_replica

BERNOULLI = Discrete([0, 1], [0.98, 0.02])
# Two scales of rare entries, each with its own first-order transition.
TWO_SCALE_PRIOR = GaussianMixture([0, 0, 0], [0, 1, 200], [0.99, 0.01, 1e-6])


class Signs(fa.priors.Prior):
    def sample(self, n, rng):
        return rng.choice([-1.0, 1.0], n)

    def denoise(self, r, gain):
        return np.tanh(r), 1 - np.tanh(r) ** 2


class Arcsine(fa.spectra.Spectrum):
    support = (-2.0, 2.0)

    def density(self, x):
        return 1 / (np.pi * np.sqrt(4 - x**2))


class Box(fa.spectra.Spectrum):
    support = (-math.sqrt(3), math.sqrt(3))

    def density(self, x):
        return np.full(np.shape(x), 1 / math.sqrt(12))


class TwoSemicircles(fa.spectra.Spectrum):
    """The upper band is light, so the first outlier appears in the gap."""

    support = (-2.0, 6.2)
    bands = ((-2.0, 2.0), (5.8, 6.2))

    def density(self, x):
        return 0.999 * Semicircle().density(x) + 0.001 * (6 + Semicircle() / 10).density(x)


def solve(snr, noise, prior):
    return solve_replica(fa.SpikedModel(snr, noise, prior))


def compute_channel_information(prior, gain):
    """Return h(√g·X + Z) − h(Z), from the density of the output."""
    means, variances = math.sqrt(gain) * prior.means, 1 + gain * prior.variances
    log_weights = np.log(prior.weights) - np.log(2 * np.pi * variances) / 2
    z = np.linspace(-12, 12, 8001)
    outputs = means[:, None] + np.sqrt(variances)[:, None] * z
    logs = logsumexp(log_weights - (outputs[..., None] - means) ** 2 / (2 * variances), axis=2)
    entropy = -prior.weights @ logs @ np.exp(-(z**2) / 2) / np.exp(-(z**2) / 2).sum()
    return entropy - math.log(2 * math.pi * math.e) / 2


def find_wigner_overlaps(prior, snr):
    """Return the positive roots of q = 1 − mmse(snr·q)."""

    def residual(q):
        return 1 - prior.mmse(snr * q) - q

    grid = np.geomspace(1e-7, 1, 600)
    signs = np.sign([residual(q) for q in grid])
    return [brentq(residual, *grid[i : i + 2], xtol=1e-15) for i in np.flatnonzero(np.diff(signs))]


@pytest.mark.parametrize(
    ("prior", "snr"),
    [
        *((prior, snr) for prior in (Sphere(), Rademacher()) for snr in (0.5, 1.001, 3, 20)),
        *((SparseGaussian(0.1), snr) for snr in (0.63, 0.66, 0.8, 2)),
        *((BERNOULLI, snr) for snr in (0.1, 0.35, 1)),
        (SparseGaussian(1e-4), 0.003),
    ],
)
def test_semicircle_matches_wigner_formula(prior, snr):
    # Lelarge and Miolane (2019): the minimum over q of snr·(1 − q)²/4 + I_X(snr·q).
    information, overlap = min(
        (snr * (1 - q) ** 2 / 4 + compute_channel_information(prior, snr * q), q)
        for q in [0.0, *find_wigner_overlaps(prior, snr)]
    )
    solution = solve(snr, Semicircle(), prior)
    assert solution.mutual_information == pytest.approx(information, abs=1e-9)
    assert solution.overlap == pytest.approx(overlap, abs=1e-8)


@pytest.mark.parametrize("prior", [Sphere(), Rademacher(), SparseGaussian(0.1), BERNOULLI])
@pytest.mark.parametrize("snr", [0.2, 0.8, 3.0])
def test_information_slope_is_half_the_mse(prior, snr):
    low, middle, high = (solve(snr + step, Semicircle(), prior) for step in (-1e-5, 0, 1e-5))
    slope = (high.mutual_information - low.mutual_information) / 2e-5
    assert slope == pytest.approx(middle.mse / 2, abs=1e-8)


# From a separate NumPy implementation of the potential.
@pytest.mark.parametrize(
    ("noise", "density", "thresholds", "snr", "expected"),
    [
        (Semicircle(), 0.1, (0.624, 0.65251, 1), 0.8, (0.612794, 0.189199)),
        (Semicircle(), 0.02, (0.191, 0.20688, 1), 0.5, (0.877738, 0.079887)),
        (MarchenkoPastur(0.25), 0.1, (0.858, 0.91990, 2.25), 1.5, (0.832697, 0.280919)),
    ],
)
def test_sparse_reference_values(noise, density, thresholds, snr, expected):
    prior = SparseGaussian(density)
    actual, solution = find_thresholds(noise, prior), solve(snr, noise, prior)
    assert actual.spinodal == pytest.approx(thresholds[0], abs=1e-3)
    assert actual.information == pytest.approx(thresholds[1], abs=1e-5)
    assert actual.algorithmic == pytest.approx(thresholds[2], abs=1e-6)
    assert (solution.overlap, solution.mutual_information) == pytest.approx(expected, abs=1e-6)
    assert [point.is_stable for point in solution.fixed_points] == [True, False, True]


# Stored outputs of the code of Barbier, Camilli, Mondelli and Sáenz (PNAS 2023).
@pytest.mark.parametrize(
    ("prior", "snr", "overlap"),
    [
        (Sphere(), 0.8122515625, 0.33188692),
        (Sphere(), 4.0451265625, 0.79612381),
        (Sphere(), 13.5148140625, 0.93068220),
        (Rademacher(), 1.0816, 0.49562588),
        (Rademacher(), 2.544025, 0.83638699),
        (Rademacher(), 14.554225, 0.99994904),
    ],
)
def test_published_quartic_overlaps(prior, snr, overlap):
    assert solve(snr, Quartic(0), prior).overlap == pytest.approx(overlap, abs=1e-6)


@pytest.mark.parametrize("noise", [Uniform(), MarchenkoPastur(0.25), Quartic(0.5) + Semicircle()])
def test_overlap_matches_oamp_prediction(noise):
    model = fa.SpikedModel(4.0, noise, Rademacher())
    prediction = fa.state_evolution(model, fa.OAMP(model.prior), iterations=200, tol=1e-10)
    assert solve_replica(model).overlap == pytest.approx(prediction.overlap[-1], abs=1e-5)


def test_potential_matches_direct_integration():
    def integrand(x):
        stieltjes = (math.log((edge + x) / (edge - x)) - 1j * math.pi) / (2 * edge)
        return math.log(abs(1 - math.sqrt(snr) * stieltjes) ** 2 + excess) / (4 * edge)

    snr, prior, edge = 1.5, SparseGaussian(0.3), math.sqrt(3)
    (point,) = solve(snr, Uniform(), prior).fixed_points
    mmse = prior.mmse(point.gain)
    excess = 1 / mmse - 1 - point.gain
    expected = quad(integrand, -edge, edge, epsabs=1e-10)[0] + math.log(mmse) / 2
    expected += compute_channel_information(prior, point.gain)
    assert point.mutual_information == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("noise", "snr"),
    [(Interpolated(0.2), 4), (Interpolated(0.2), 0.5), (TwoSemicircles(), 4), (Arcsine(), 0.3)],
)
def test_spherical_overlap_is_the_sum_over_outliers(noise, snr):
    gap_outliers = fa.theory.principal.find_gap_outliers(noise, math.sqrt(snr))
    expected = np.sum(-1 / (snr * noise.stieltjes(gap_outliers, derivative=True)))
    expected += fa.theory.spectral(noise, snr).overlap
    assert solve(snr, noise, Sphere()).overlap == pytest.approx(expected, abs=1e-6)


def test_outlier_in_a_gap_sets_the_threshold():
    noise = TwoSemicircles()
    threshold = find_thresholds(noise, Sphere()).algorithmic
    assert threshold == pytest.approx((0.999 - 0.001 * 0.25) ** -2, rel=1e-5)
    assert solve(0.999 * threshold, noise, Sphere()).overlap == 0
    assert solve(1.001 * threshold, noise, Sphere()).overlap > 5e-4


@pytest.mark.parametrize(
    ("noise", "prior", "expected"),
    [
        (MarchenkoPastur(0.25), Sphere(), 2.25),
        (Semicircle(), Rademacher(), 1),
        (Uniform(), Rademacher(), 0),
        (Box(), Rademacher(), 0),
        (Semicircle(), Discrete([0, 1]), 0),
    ],
)
def test_thresholds_coincide_without_a_jump(noise, prior, expected):
    result = find_thresholds(noise, prior)
    assert result.spinodal == result.information == result.algorithmic == pytest.approx(expected)
    assert result.hard_phases == ()


@pytest.mark.parametrize(
    ("noise", "prior"),
    [
        (Semicircle(), BERNOULLI),
        (Semicircle(), SparseGaussian(1e-6)),
        (Semicircle(), TWO_SCALE_PRIOR),
        (Uniform(), TWO_SCALE_PRIOR),
        (Interpolated(0.2), Discrete([-1, 19], [19, 1])),
    ],
)
def test_fixed_points_change_at_the_thresholds(noise, prior):
    def solve_around(snr):
        return [solve(snr * factor, noise, prior) for factor in (1 - 1e-5, 1 + 1e-5)]

    def is_hard(solution):
        return solution.overlap > solution.fixed_points[0].overlap

    result = find_thresholds(noise, prior)
    assert [len(item.fixed_points) for item in solve_around(result.spinodal)] == [1, 3]
    assert result.hard_phases[0][0] == result.information
    for low, high in result.hard_phases:
        solutions = solve_around(low) + solve_around(high)
        assert list(map(is_hard, solutions)) == [False, True, True, False]


def test_hard_phase_ends_where_the_wigner_iteration_jumps():
    prior, gains = SparseGaussian(0.1), np.linspace(1e-3, 1e-2, 500)
    expected = max(gain / (1 - prior.mmse(gain)) for gain in gains)
    ((_, end),) = find_thresholds(Semicircle(), prior).hard_phases
    assert end == pytest.approx(expected, abs=1e-7)
    assert expected > 1.002


def test_five_fixed_points():
    points = solve(0.2, Semicircle(), TWO_SCALE_PRIOR).fixed_points
    expected = [0, *find_wigner_overlaps(TWO_SCALE_PRIOR, 0.2)]
    assert [point.overlap for point in points] == pytest.approx(expected, abs=1e-8)
    assert [point.is_stable for point in points] == [True, False, True, False, True]


def test_subclasses_match_built_in_distributions():
    actual, expected = solve(2.0, Box(), Signs()), solve(2.0, Uniform(), Rademacher())
    assert actual.overlap == pytest.approx(expected.overlap, abs=1e-8)
    assert actual.mutual_information == pytest.approx(expected.mutual_information, abs=1e-8)


def test_divergent_density_allows_exact_recovery():
    solution = solve(3.0, Arcsine(), Rademacher())
    assert (solution.overlap, solution.mutual_information) == pytest.approx((1, math.log(2)))
    assert 2 < find_thresholds(Arcsine(), Rademacher()).information < 3


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(0, 8), st.floats(0.01, 1), st.floats(0.01, 100), st.floats(-100, 100))
def test_solution_is_affine_invariant_and_beats_pca(snr, density, scale, shift):
    noise, prior = MarchenkoPastur(0.25), SparseGaussian(density)
    solution = solve(snr, noise, prior)
    mapped = solve(snr * scale**2, scale * (noise + shift), prior)
    assert mapped.overlap == pytest.approx(solution.overlap, abs=1e-6)
    assert mapped.mutual_information == pytest.approx(solution.mutual_information, abs=1e-8)
    assert solution.mse <= fa.theory.spectral(noise, snr).optimal_mse + 1e-9
    assert all(low.overlap < high.overlap for low, high in pairwise(solution.fixed_points))


def test_spikes_are_independent():
    solution = solve_replica(fa.SpikedModel([4.0, 0.5]))
    np.testing.assert_allclose([solution.overlap, solution.mse], [[0.75, 0], [7 / 32, 0.5]])
    assert solution.mutual_information == pytest.approx(1 / 16 + math.log(2) + 0.5 / 4)
    assert [len(points) for points in solution.fixed_points] == [1, 1]
    with pytest.raises(ValueError, match="mean zero"):
        solve_replica(fa.SpikedModel([4.0, 0.5], prior=BERNOULLI))


def test_caches_do_not_change_names_or_prevent_pickling():
    model = fa.SpikedModel(2.0, Box(), Signs())
    solution = solve_replica(model)
    assert (repr(model.noise), repr(model.prior)) == ("Box()", "Signs()")
    assert solve_replica(pickle.loads(pickle.dumps(model))) == solution


@pytest.mark.parametrize("noise", [fa.spectra.Rademacher(), MarchenkoPastur(2), 0 * Uniform()])
def test_atoms_are_rejected(noise):
    with pytest.raises(ValueError, match="has atoms"):
        solve(2.0, noise, Sphere())
    with pytest.raises(ValueError, match="has atoms"):
        find_thresholds(noise, Sphere())


def test_invalid_arguments_are_rejected():
    class Unnormalized(Box):
        support = (0.0, 1.0)

    with pytest.raises(TypeError, match="got RectangularModel"):
        solve_replica(fa.RectangularModel(2.0, 0.5))
    with pytest.raises(TypeError, match="prior"):
        find_thresholds(Semicircle(), "sphere")
    with pytest.raises(ValueError, match="have mass 1"):
        solve(2.0, Unnormalized(), Sphere())


def test_unresolved_density_warns():
    class Comb(Box):
        def density(self, x):
            return super().density(x) * (1 + np.sin(5000 * x))

    with pytest.warns(RuntimeWarning, match="quadrature error"):
        solve(4.0, Comb(), Sphere())


def test_oamp_ends_at_either_fixed_point_of_hard_phase():
    model = fa.SpikedModel(1.5, fa.spectra.MarchenkoPastur(0.25), fa.priors.SparseGaussian(0.1))
    algorithm, points = fa.OAMP(model.prior, model.noise, 1.5), solve_replica(model).fixed_points
    assert points[-1].overlap > 0.8
    for start, point in ((0.1, points[0]), (0.9, points[-1])):
        result = fa.simulate(model, algorithm, 300_000, init=start, sampler="fast", rng=0)
        assert result.overlap[-1] == pytest.approx(point.overlap, abs=0.01)
