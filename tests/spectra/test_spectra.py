import pickle
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import fastamp as fa
from fastamp.spectra import (
    Empirical,
    Interpolated,
    MarchenkoPastur,
    Quartic,
    Rademacher,
    Semicircle,
    Sextic,
    Spectrum,
    Uniform,
)

SPECTRA = [
    Semicircle(),
    Rademacher(),
    Uniform(),
    *map(MarchenkoPastur, (0.25, 1, 4)),
    *map(Quartic, (0, 0.6, 1)),
    Sextic(),
    *map(Interpolated, (0, 0.2, 0.5, 0.8, 1)),
    Empirical([-0.5, 2], [4, 1]),
    0.6 * Uniform() - 0.8 * MarchenkoPastur(0.5),
]


def compute_expectation(spectrum, function):
    """Integrate by Gauss-Legendre quadrature, in an angle that removes the edge singularities."""
    total = sum(mass * function(x) for x, mass in zip(*spectrum.atoms, strict=True))
    for low, high in spectrum.bands:

        def integrand(angle, low=low, high=high):
            x = low + (high - low) * np.sin(angle / 2) ** 2
            return function(x) * spectrum.density(x) * (high - low) * np.sin(angle) / 2

        total = total + integrate.fixed_quad(integrand, 0, np.pi, n=400)[0]
    return total


def compute_expectations(spectrum, functions):
    return [compute_expectation(spectrum, function) for function in functions]


@pytest.mark.parametrize("spectrum", SPECTRA, ids=repr)
class TestEverySpectrum:
    def test_moments_match_the_density(self, spectrum):
        moments = compute_expectations(spectrum, [lambda x, k=k: x**k for k in range(7)])
        assert_allclose(moments[:3], [1, 0, 1], rtol=0, atol=1e-8)
        assert_allclose(spectrum.moments(6), moments[1:], rtol=1e-8, atol=1e-8)
        assert_allclose([spectrum.mean, spectrum.variance], [0, 1], rtol=0, atol=1e-12)

    def test_cumulants_follow_from_moments(self, spectrum):
        _, _, m3, m4, m5, m6 = spectrum.moments(6)
        expected = [0, 1, m3, m4 - 2, m5 - 5 * m3, m6 - 6 * m4 - 3 * m3**2 + 7]
        assert_allclose(spectrum.free_cumulants(6), expected, rtol=0, atol=1e-8)

    def test_stieltjes_transform_matches_its_integral(self, spectrum):
        low, high = spectrum.support
        for z in (high + 0.05, high + 3, low - 0.05, 0.3 + 0.2j, -0.7 - 0.2j, 1e8):
            expected = compute_expectations(
                spectrum, [lambda x, z=z: 1 / (z - x), lambda x, z=z: -((z - x) ** -2)]
            )
            assert_allclose(
                [spectrum.stieltjes(z), spectrum.stieltjes(z, derivative=True)], expected, rtol=1e-7
            )

    def test_r_transform_inverts_stieltjes_transform(self, spectrum):
        low, high = spectrum.support
        z = np.array([low - 2, low - 0.01, high + 0.01, high + 2])
        g, slope = spectrum.stieltjes(z), spectrum.stieltjes(z, derivative=True)
        assert_allclose(spectrum.r_transform(g) + 1 / g, z, rtol=1e-11)
        assert_allclose(spectrum.r_transform(g, derivative=True), 1 / slope + g**-2, rtol=1e-8)

    def test_r_transform_is_accurate_near_zero(self, spectrum):
        x = np.array([-1e-2, 0, 1e-9, 1e-5, 1e-2])
        series = np.polynomial.Polynomial(spectrum.free_cumulants(12))
        assert_allclose(spectrum.r_transform(x), series(x), rtol=1e-10, atol=1e-15)
        assert_allclose(spectrum.r_transform(x, derivative=True), series.deriv()(x), rtol=1e-10)

    def test_edge_stieltjes_is_the_limit_at_the_upper_edge(self, spectrum):
        coarse_value, fine_value = spectrum.stieltjes(spectrum.support[1] + np.array([1e-6, 1e-12]))
        if np.isinf(spectrum.edge_stieltjes):
            assert fine_value > 1.5 * coarse_value
        else:
            assert fine_value == pytest.approx(spectrum.edge_stieltjes, rel=1e-4)

    def test_eigenvalues_and_samples_match_the_moments(self, spectrum):
        values, samples = spectrum.eigenvalues(100_000), spectrum.sample(100_000, rng=0)
        assert np.all(np.diff(values) >= 0)
        assert spectrum.support[0] <= samples.min() <= samples.max() <= spectrum.support[1]
        for k, moment in enumerate(spectrum.moments(4), 1):
            assert np.mean(values**k) == pytest.approx(moment, rel=1e-4, abs=1e-4)
            assert abs(np.mean(samples**k) - moment) <= 4 * stats.sem(samples**k) + 1e-14

    def test_quantile_inverts_the_integrated_density(self, spectrum):
        (low, high), (positions, masses) = spectrum.support, spectrum.atoms
        x = low + 0.7 * (high - low)
        bands = [(start, min(end, x)) for start, end in spectrum.bands if start < x]
        restricted = SimpleNamespace(atoms=([], []), bands=bands, density=spectrum.density)
        level = compute_expectation(restricted, np.ones_like) + masses[positions < x].sum()
        if spectrum.bands:
            assert spectrum.quantile(level) == pytest.approx(x, abs=1e-5)
        else:
            assert_array_equal(spectrum.quantile([level - 1e-9, level + 1e-9]), positions)

    def test_pickle_round_trip(self, spectrum):
        copy = pickle.loads(pickle.dumps(spectrum))
        assert (copy, hash(copy), repr(copy)) == (spectrum, hash(spectrum), repr(spectrum))
        assert_array_equal(copy.eigenvalues(9), spectrum.eigenvalues(9))


@pytest.mark.parametrize(
    "spectrum, mu, exponent",
    [(Quartic(0), 0, 3), (Quartic(0.6), 0.6, 3), (Sextic(), 0, 5)],
    ids=repr,
)
def test_spectrum_is_the_equilibrium_measure_of_its_potential(spectrum, mu, exponent):
    # On the support, 2 Re G = V′ = μx + c·x^exponent. E[xV′] = 1 determines c.
    c = (1 - mu) / compute_expectation(spectrum, lambda x: x ** (exponent + 1))
    x = np.linspace(-1.5, 1.5, 8)
    assert_allclose(2 * spectrum.stieltjes(x + 0j).real, mu * x + c * x**exponent, rtol=1e-10)


def test_jacobi_matrix_of_uniform_spectrum_gives_legendre_polynomials():
    x, degrees = np.linspace(-1, 1, 7), np.arange(1, 6)
    expected = np.polynomial.legendre.legvander(x, 5)[:, 1:] * np.sqrt(2 * degrees + 1)
    actual = Uniform().compute_jacobi(6).evaluate_polynomials(3**0.5 * x, 5)
    assert_allclose(actual, expected, rtol=0, atol=1e-9)


def test_jacobi_matrix_with_outlier_is_exact_near_the_edge():
    strength = 1.01  # Wigner noise gives ν = θ + 1/θ and G′(ν) = −1/(θ² − 1)
    (jacobi,), (outlier,) = Semicircle().compute_jacobis_with_outliers(4, np.array([strength]))
    nodes, weights = jacobi.compute_quadrature()
    assert outlier == pytest.approx(strength + 1 / strength, rel=1e-14)
    assert weights @ (1 / (outlier - nodes)) == pytest.approx(1 / strength, rel=1e-9)
    assert weights @ (outlier - nodes) ** -2 == pytest.approx(1 / (strength**2 - 1), rel=1e-9)
    assert_allclose([weights @ nodes**k for k in (2, 4, 6)], [1, 2, 5], rtol=1e-9)


@pytest.mark.parametrize(
    "spectrum, expected",
    [
        (Uniform(), []),
        (-MarchenkoPastur(4), [(0, 0.5)]),
        (Empirical([0, 1e-4, 1]), [(1e-4, 1)]),
    ],
    ids=repr,
)
def test_gaps_are_the_wide_intervals_without_mass(spectrum, expected):
    assert spectrum.gaps == expected


def test_quartic_cumulants_to_order_120():
    # Stored with the OAMP code of Dudeja, Liu and Ma (github.com/songIce/OAMP).
    published = {
        4: -0.3125,
        10: 0.30078125,
        20: -1.364436149597168,
        40: -87.64276709623118,
        60: -8846.208888868654,
        80: -1070725.4678351923,
        120: -20338643445.018665,
    }
    cumulants = Quartic(0).free_cumulants(120)
    assert_allclose([cumulants[k - 1] for k in published], [*published.values()], rtol=1e-9)
    assert not cumulants[::2].any()


def test_closed_form_cumulants_match_extended_precision():
    assert_allclose(Rademacher().free_cumulants(80), Empirical([-1, 1]).free_cumulants(80), 1e-12)
    assert_allclose(Quartic(1).free_cumulants(80), Semicircle().free_cumulants(80), atol=1e-30)


@pytest.mark.parametrize(
    "first, second",
    [
        (0.2**0.5 * Semicircle(), 0.8**0.5 * Rademacher()),
        (Rademacher(), Rademacher()),
        (Uniform() + 2, -0.5 * Quartic(0)),
        (MarchenkoPastur(4), MarchenkoPastur(3)),
        (Empirical([0, 1], [3, 1]), Empirical([0, 2, 3], [2, 1, 1])),
    ],
    ids=repr,
)
def test_free_sum_matches_a_sum_of_random_matrices(first, second):
    n, spectrum = 400, first + second
    rotation = stats.ortho_group.rvs(n, random_state=0)
    matrix = np.diag(first.eigenvalues(n)) + (rotation * second.eigenvalues(n)) @ rotation.T
    values = np.linalg.eigvalsh(matrix)
    # Eigenvalues are rigid: each deviates by a few spacings, and by N^(−2/3) at an edge.
    assert np.mean(abs(values - spectrum.eigenvalues(n))) < 2 * np.ptp(values) / n
    assert_allclose(
        values[[0, -1]], spectrum.support, rtol=0, atol=2 * np.ptp(values) * n ** (-2 / 3)
    )


def test_free_sums_with_closed_forms():
    x = np.linspace(-1.95, 1.95, 40)
    assert_allclose((Rademacher() + Rademacher()).density(x), 1 / (np.pi * np.sqrt(4 - x**2)))
    assert_allclose((0.6 * Semicircle() + 0.8 * Semicircle()).density(x), Semicircle().density(x))
    three_terms = Rademacher() + Rademacher() + Rademacher()  # the Kesten-McKay law
    assert_allclose(three_terms.density(x), 3 * np.sqrt(8 - x**2) / (2 * np.pi * (9 - x**2)))
    assert_allclose(three_terms.bands, [(-(8**0.5), 8**0.5)])
    general = 0.2**0.5 * Semicircle() + 0.8**0.5 * Rademacher()
    assert_allclose(general.bands, Interpolated(0.2).bands, rtol=1e-8)
    assert_allclose(general.density(x), Interpolated(0.2).density(x), rtol=0, atol=1e-10)


def test_free_sum_without_atoms_keeps_a_gap_of_its_term():
    class TwoBands(Spectrum):
        support, bands = (-2.0, 2.0), ((-2.0, -1.0), (1.0, 2.0))

        def density(self, x):
            return np.maximum(3 * (abs(x) - 1) * (2 - abs(x)), 0)

    (_, low), (high, _) = (TwoBands() + 0.1 * Semicircle()).bands
    assert low == pytest.approx(-high)
    assert 0.8 < high < 1  # by Weyl's inequality, an edge moves by at most 0.2


@given(st.floats(-8, 8), st.sampled_from([-1, 1]), st.floats(-5, 5))
def test_scaling_and_shifting_act_on_the_eigenvalues(exponent, sign, shift):
    scale, values = sign * 10**exponent, np.array([-1.0, 0.2, 0.3, 3])
    spectrum = np.float64(scale) * Empirical(values) + shift * scale
    expected, z = Empirical(scale * (values + shift)), scale * (shift + 4)
    assert_allclose(spectrum.support, expected.support, rtol=0, atol=1e-13 * abs(scale))
    assert_allclose(
        spectrum.eigenvalues(8), expected.eigenvalues(8), rtol=0, atol=1e-13 * abs(scale)
    )
    assert_allclose(spectrum.free_cumulants(4)[1:], expected.free_cumulants(4)[1:], rtol=1e-10)
    assert spectrum.stieltjes(z) == pytest.approx(np.mean(1 / (4 - values)) / scale, rel=1e-10)
    x = 0.7 / scale
    assert spectrum.r_transform(x) == pytest.approx(expected.r_transform(x), abs=1e-10 * abs(scale))


def test_arithmetic():
    spectrum = MarchenkoPastur(0.25)
    assert (1 - spectrum / 2).support == (-0.25, 1.75)
    assert sum([spectrum, spectrum]).variance == 2
    assert (0 * spectrum + 3).support == (3, 3)


def test_zero_multiple_equals_an_empirical_spectrum():
    actual, expected = 0 * Uniform(), Empirical([0])
    assert actual == expected == actual != Empirical([1])
    assert hash(actual) == hash(expected)
    assert (actual + 3, Sextic() + actual) == (expected + 3, Sextic() + expected)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Quartic(1.5), "at most 1"),
        (lambda: Interpolated(-0.1), "at least 0"),
        (lambda: MarchenkoPastur(0), "above 0"),
        (lambda: Empirical([]), "not empty"),
        (lambda: Empirical([0, np.nan]), "entry 1 is nan"),
        (lambda: Empirical([0, 1], [1, -2]), "negative"),
        (lambda: 1e-30 * (1e-300 * Uniform() + 1e300), "eigenvalues must be at most"),
        (lambda: np.inf * Uniform(), "finite"),
        (lambda: Quartic(0).r_transform(5), "defined up to"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class CustomSemicircle(Spectrum):
    """The semicircle, defined only by its support and density."""

    support = (-2, 2)

    def density(self, x):
        return np.sqrt(4 - x**2) / (2 * np.pi)


class AssignedSemicircle(CustomSemicircle):
    def __init__(self):
        self.support, self.bands, self.atoms = (-2, 2), [(-2, 2)], ([], [])


class CustomUniform(Spectrum):
    def __init__(self, half_width):
        self.support = (-half_width, half_width)

    def density(self, x):
        return 0.5 / self.support[1]


@dataclass(frozen=True)
class CustomMarchenkoPastur(Spectrum):
    """The Marchenko-Pastur distribution with ratio 4."""

    support, bands, atoms = (-0.5, 4), ((0, 4),), ((-0.5,), (0.75,))

    def density(self, x):
        return np.sqrt(x * (4 - x)) / (2 * np.pi * (1 + 2 * x))


@pytest.mark.parametrize(
    "custom, built_in",
    [
        (CustomSemicircle(), Semicircle()),
        (AssignedSemicircle(), Semicircle()),
        (CustomUniform(3**0.5), Uniform()),
        (CustomMarchenkoPastur(), MarchenkoPastur(4)),
    ],
    ids=repr,
)
def test_custom_spectrum_matches_built_in_spectrum(custom, built_in):
    assert_allclose(custom.free_cumulants(8), built_in.free_cumulants(8), rtol=0, atol=1e-8)
    assert_allclose(custom.eigenvalues(100), built_in.eigenvalues(100), rtol=0, atol=1e-9)
    actual, expected = (
        fa.theory.bayes(spectrum, [0.5, 4, 25], 9, 0.1) for spectrum in (custom, built_in)
    )
    assert_allclose(
        [actual.mse, actual.free_energy], [expected.mse, expected.free_energy], rtol=1e-7
    )
    actual, expected = (
        fa.simulate(fa.SpikedModel(16, spectrum), fa.CorrectAMP(), 2000, init=0.3, iterations=4)
        for spectrum in (custom, built_in)
    )
    assert_allclose(actual.overlap, expected.overlap, rtol=1e-6)


def test_derived_members_use_overrides():
    class Overridden(CustomSemicircle):
        mean = 0.25

        def free_cumulants(self, k):
            return np.ones(k)

        def evaluate_self_energy(self, z):
            return z / 2, np.full_like(z, 0.5)

    assert (Overridden() + Semicircle()).mean == pytest.approx(0.25, abs=1e-14)
    assert (2 * Overridden() + Semicircle()).free_cumulants(3).tolist() == [2, 5, 8]
    assert Overridden().stieltjes(8.0) == (2 * Overridden()).stieltjes(8.0) == 0.25


@pytest.mark.parametrize(
    "members, message",
    [
        ({"support": (-2, 2)}, "Custom is incomplete: define density"),
        ({"density": CustomSemicircle.density}, "Custom is incomplete: define support"),
        ({"support": (-1, 1), "density": CustomSemicircle.density}, "total mass 0.60"),
    ],
)
def test_invalid_subclass_error_names_the_cause(members, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fa.SpikedModel(4.0, type("Custom", (Spectrum,), members)()).sample(10)


def test_cumulant_order_above_30_is_rejected_for_a_density():
    with pytest.raises(ValueError, match="rounding error beyond order 30, got k = 60"):
        CustomSemicircle().free_cumulants(60)


def test_extreme_parameters_give_a_result_or_an_error():
    np.testing.assert_allclose(Interpolated(1e-300).bands, [[-1, -1], [1, 1]], atol=1e-6)
    with pytest.raises(ValueError, match=r"eigenvalues must be at most .* got 1e\+300"):
        Empirical([1e300, 1])


class PowerLaw(Spectrum):
    """The density is proportional to (1 − x)^exponent, so G(1) = 1 + 1/exponent if that is > 1."""

    support = (0.0, 1.0)

    def __init__(self, exponent):
        self.exponent = exponent

    def density(self, x):
        return (1 + self.exponent) * (1 - x) ** self.exponent


@pytest.mark.parametrize(
    ("exponent", "expected"), [(-0.5, np.inf), (0, np.inf), (0.5, 3), (1, 2), (3, 4 / 3)]
)
def test_edge_stieltjes_of_user_spectrum_diverges_at_hard_edge(exponent, expected):
    assert PowerLaw(exponent).edge_stieltjes == pytest.approx(expected, rel=1e-6)
    assert (-PowerLaw(exponent)).edge_stieltjes == np.inf


def test_user_spectrum_with_hard_edge_matches_closed_form():
    snrs = [0, 1e-4, 0.01, 0.1, 1, 4]
    actual = fa.theory.spectral(12**0.5 * (PowerLaw(0) - 0.5), snrs)
    expected = fa.theory.spectral(Uniform(), snrs)
    assert actual.threshold == 0
    assert_allclose(actual.overlap, expected.overlap, atol=1e-7)
    assert_allclose(actual.top_eigenvalue, expected.top_eigenvalue, atol=1e-7)


@pytest.mark.parametrize(("ratio", "scale"), [(3, 0.003), (5, 0.001)])
def test_free_sum_with_a_narrow_band_between_atoms_tends_to_its_larger_term(ratio, scale):
    """By Weyl's inequality, a term of norm `scale` moves no quantile by more than that."""
    larger = fa.spectra.MarchenkoPastur(ratio)
    levels = np.array([0.1, 0.4, 0.9])
    actual = (larger + scale * fa.spectra.Rademacher()).quantile(levels)
    np.testing.assert_allclose(actual, larger.quantile(levels), atol=scale * (1 + 1e-9))
