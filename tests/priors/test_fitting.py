"""Prior fitting, compared with the prior that generated the data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastamp.priors import Discrete, GaussianMixture, Prior, Rademacher, SparseGaussian, Sphere
from fastamp.priors.adaptive import AdaptivePrior
from fastamp.priors.fitting import select_prior
from fastamp_kernels.fitting import fit_mixture

ENTRY_COUNT = 50_000
# Several standard errors of a fitted mean, variance or weight at this entry count.
PARAMETER_TOLERANCE = 0.03


def sample_observation(prior, overlap):
    rng = np.random.default_rng(0)
    signal, noise = prior.sample(ENTRY_COUNT, rng), rng.standard_normal(ENTRY_COUNT)
    return signal, np.sqrt(overlap) * signal + np.sqrt(1 - overlap) * noise


def get_components(prior):
    return np.array([prior.means, prior.variances, prior.weights])[:, np.argsort(prior.means)]


@pytest.mark.parametrize(
    "prior",
    [
        Sphere(),
        Rademacher(),
        SparseGaussian(0.2),
        Discrete([-1, 0, 1], [1, 4, 1]),
        Discrete([0, 1], [4, 1]),
        Discrete([0, -1], [4, 1]),
        GaussianMixture([-1, 1], [0.2, 0.2]),
        GaussianMixture([-1, 3], [1, 0.2], [3, 1]),
    ],
    ids=repr,
)
def test_fit_recovers_the_true_components(prior):
    fitted_prior = select_prior(sample_observation(prior, 0.8)[1], 0.8, None)
    tolerance = {"rtol": PARAMETER_TOLERANCE, "atol": PARAMETER_TOLERANCE}
    assert_allclose(get_components(fitted_prior), get_components(prior), **tolerance)
    assert fitted_prior.symmetric == prior.symmetric


@pytest.mark.parametrize("sign", [1, -1])
def test_true_user_prior_is_retained_for_either_sign(sign):
    prior = Discrete([0, 1], [4, 1])
    assert select_prior(sign * sample_observation(prior, 0.8)[1], 0.8, prior) is prior


def test_wrong_user_prior_is_replaced():
    entries = sample_observation(Rademacher(), 0.8)[1]
    assert select_prior(entries, 0.8, SparseGaussian(0.2)) == Rademacher()


@pytest.mark.parametrize("user_prior", [Sphere(), Prior()], ids=repr)
def test_linear_or_custom_user_prior_is_never_replaced(user_prior):
    assert select_prior(sample_observation(Rademacher(), 0.8)[1], 0.8, user_prior) is user_prior


def test_adaptive_prior_normalises_its_input():
    gain, entries = 3.0, sample_observation(Rademacher(), 0.75)[1]
    expected = np.tanh(np.sqrt(gain**2 + gain) * entries / np.sqrt(np.mean(entries**2)))
    value, slope = AdaptivePrior(Rademacher()).denoise(100 * entries, gain)
    assert_allclose([value, slope], [expected, 1 - expected**2], rtol=0, atol=1e-12)


def test_adaptive_prior_refits_after_the_gain_increases_by_ten_percent():
    initial_prior, true_prior = Rademacher(), SparseGaussian(0.2)
    prior = AdaptivePrior(initial_prior)
    for gain in 3.0, 3.2, 3.4:
        assert prior.latest is initial_prior
        signal, entries = sample_observation(true_prior, gain / (1 + gain))
        squared_errors = (prior.denoise(entries, gain)[0] - signal) ** 2
    assert prior.latest.density == pytest.approx(0.2, abs=0.01)
    tolerance = 4 * stats.sem(squared_errors)
    assert_allclose([squared_errors.mean(), prior.mmse(3.4)], true_prior.mmse(3.4), 0, tolerance)
    assert prior.get_fourth_moment() == pytest.approx(3 / prior.latest.density)


@pytest.mark.parametrize("overlap", [0.5, 0.8, 0.97])
@pytest.mark.parametrize(
    "prior", [Sphere(), SparseGaussian(0.2), Discrete([0, 1], [4, 1])], ids=repr
)
def test_abandoning_fits_does_not_change_the_selection(monkeypatch, prior, overlap):
    entries = sample_observation(prior, overlap)[1][:1000]
    selected_prior = select_prior(entries, overlap, None)
    monkeypatch.setattr(
        "fastamp.priors.fitting.fit_mixture", lambda *args: fit_mixture(*args[:-1], -np.inf)
    )
    assert selected_prior == select_prior(entries, overlap, None)
