import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastamp as fa
from fastamp.priors import Discrete, GaussianMixture, Prior, Rademacher, SparseGaussian, Sphere
from fastamp.priors.fitting import select_sign

PRIORS = [
    Sphere(),
    Rademacher(),
    Discrete([0, 1], [9, 1]),
    Discrete([-1, 0, 1]),
    SparseGaussian(0.05),
    GaussianMixture([-1, 3], [1, 0.2], [3, 1]),
]


def sample_channel(prior, gain, n=200_000):
    rng = np.random.default_rng(0)
    x = prior.sample(n, rng)
    return x, gain * x + np.sqrt(gain) * rng.standard_normal(n)


def has_mean(samples, mean):
    """Check whether the sample mean is within four standard errors of `mean`."""
    return abs(np.mean(samples) - mean) <= 4 * stats.sem(samples) + 1e-12


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
class TestEveryPrior:
    @pytest.mark.parametrize("gain", [0.1, 1.0, 5.0])
    def test_denoiser_is_the_posterior_mean(self, prior, gain):
        x, r = sample_channel(prior, gain)
        value, slope = prior.denoise(r, gain)
        assert has_mean(x**2, 1)
        assert all(has_mean((x - value) * probe, 0) for probe in (1, r, np.tanh(r)))
        assert has_mean((x - value) ** 2, prior.mmse(gain))
        assert has_mean(slope, prior.mmse(gain))

    @given(r=st.floats(-20, 20), gain=st.floats(0, 20))
    def test_slope_matches_finite_difference(self, prior, r, gain):
        value, slope = prior.denoise([r - 1e-5, r, r + 1e-5], gain)
        assert slope[1] == pytest.approx((value[2] - value[0]) / 2e-5, rel=1e-6, abs=1e-7)

    @pytest.mark.parametrize("gain", [0.0, 0.3, 10.0, 100.0])
    def test_mmse_matches_integration_on_a_grid(self, prior, gain):
        assert prior.mmse(gain) == pytest.approx(Prior.mmse(prior, gain), rel=1e-6, abs=1e-11)

    def test_large_gain_recovers_the_signal(self, prior):
        x, r = sample_channel(prior, 1e12, 1000)
        assert_allclose(prior.denoise(r, 1e12)[0], x, rtol=0, atol=1e-5)
        assert 0 <= prior.mmse(1e12) <= 1e-12

    def test_log_likelihood_identifies_the_sign(self, prior):
        r = sample_channel(prior, 1.0, 2000)[1]
        log_ratio = np.subtract(*prior.compute_log_likelihood(np.array([r, -r]), 1.0))
        assert abs(log_ratio) < 1e-6 if prior.symmetric else log_ratio > 10

    def test_log_likelihood_matches_the_mixture_density(self, prior):
        gain, r = 2.0, np.array([[-3.0, 0.5, 1.0], [0.0, 2.0, 4.0]])
        deviations = np.sqrt(gain**2 * prior.variances + gain)
        density = stats.norm.pdf(r[..., None], gain * prior.means, deviations) @ prior.weights
        expected = np.sum(np.log(density) + r**2 / (2 * gain), axis=1)
        assert_allclose(np.diff(prior.compute_log_likelihood(r, gain)), np.diff(expected), 1e-6)

    def test_cdf_matches_integration_on_a_grid(self, prior):
        arguments = np.linspace(-3, 3, 7), np.array([0.8, -0.5]), np.array([0.6, 1.0])
        expected = Prior.compute_cdf(prior, *arguments)
        assert_allclose(prior.compute_cdf(*arguments), expected, rtol=0, atol=1e-5)

    def test_fourth_moment_matches_a_sample(self, prior):
        assert has_mean(prior.sample(200_000, 0) ** 4, prior.get_fourth_moment())

    def test_cdf_matches_a_sample(self, prior):
        rng, points = np.random.default_rng(0), np.linspace(-3, 3, 7)
        entries = 0.8 * prior.sample(100_000, rng) + 0.6 * rng.standard_normal(100_000)
        (actual,) = prior.compute_cdf(points, np.array([0.8]), np.array([0.6]))
        assert_allclose(actual, (entries[:, None] <= points).mean(axis=0), atol=0.01)

    def test_pickle_round_trip_preserves_seeded_samples(self, prior):
        copy = pickle.loads(pickle.dumps(prior))
        assert (copy, hash(copy), repr(copy)) == (prior, hash(prior), repr(prior))
        assert_array_equal(copy.sample(99, 1), prior.sample(99, 1))


def test_closed_forms():
    r = np.linspace(-4, 4, 12).reshape(3, 4)
    assert_allclose(Sphere().denoise(r, 3)[0], r / 4)
    assert_allclose(Discrete([-7, 7]).denoise(r, 3)[0], np.tanh(r))
    assert np.sum(Sphere().sample(50, 0) ** 2) == pytest.approx(50)
    assert GaussianMixture([-2, 2], [0, 0]) == Rademacher()
    assert [prior.is_linear for prior in (SparseGaussian(1), SparseGaussian(0.5))] == [True, False]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: SparseGaussian(0), "above 0"),
        (lambda: Discrete([0, 0]), "always zero"),
        (lambda: Discrete([0, 1], [1]), "length 2"),
        (lambda: GaussianMixture([0], [-1]), "negative"),
        (lambda: Rademacher().denoise([1.0], -1), "gain"),
        (lambda: Sphere().mmse(-1), "gain"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class CustomRademacher(Prior):
    def sample(self, n, rng):
        return Rademacher().sample(n, rng)

    def denoise(self, r, gain):
        return np.tanh(r), 1 - np.tanh(r) ** 2


def test_rounding_does_not_choose_the_sign_under_an_undeclared_symmetric_prior():
    vectors = np.random.default_rng(0).standard_normal((20, 1000))
    assert {select_sign(CustomRademacher(), r, 2.0) for r in [*vectors, *-vectors]} == {1}


def test_custom_prior_estimates_its_fourth_moment():
    class CustomGaussian(Prior):
        def sample(self, n, rng):
            return rng.standard_normal(n)

    standard_error = np.sqrt((105 - 9) / 65_536)
    assert CustomGaussian().get_fourth_moment() == pytest.approx(3, abs=4 * standard_error)


@pytest.mark.parametrize("algorithm", [fa.GaussianAMP, fa.CorrectAMP, fa.OAMP])
def test_custom_prior_matches_built_in_prior(algorithm):
    def compute_overlaps(prior):
        model, options = fa.SpikedModel(3.0, fa.spectra.Uniform(), prior), {"iterations": 3}
        result = fa.simulate(model, algorithm(prior), 3000, init=0.4, **options)
        return [*result.overlap, *fa.state_evolution(model, algorithm(prior), **options).overlap]

    assert_allclose(compute_overlaps(CustomRademacher()), compute_overlaps(Rademacher()), rtol=1e-6)


@pytest.mark.parametrize(
    "members, message",
    [
        ({"sample": CustomRademacher.sample}, "Custom is incomplete: define denoise"),
        ({"denoise": CustomRademacher.denoise}, "Custom is incomplete: define sample"),
        (
            {"sample": CustomRademacher.sample, "denoise": lambda _, r, gain: r},
            r"return \(value, slope\)",
        ),
        (
            {"sample": lambda _, n, rng: np.full(n, 2), "denoise": CustomRademacher.denoise},
            "but Custom has 4",
        ),
        ({"sample": lambda _, n, rng: 1.0, "denoise": CustomRademacher.denoise}, "returned shape"),
    ],
)
def test_invalid_subclass_error_names_the_cause(members, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fa.SpikedModel(4.0, prior=type("Custom", (Prior,), members)())


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_prior_is_invariant_to_the_scale_of_values_and_weights(scale):
    values, weights = np.array([-1.0, 0.0, 3.0]), np.array([1e8, 1.5e8, 1e8])
    assert Discrete(scale * values, scale * weights) == Discrete(values, weights)


def test_weight_too_small_to_normalise_is_rejected():
    with pytest.raises(ValueError, match="density must be at least 1e-100"):
        SparseGaussian(1e-300)
