"""The joint mixture prior, against naive formulas."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from fastamp.priors.joint import (
    JointMixture,
    compute_marginal_prior,
    compute_posterior,
    select_mixtures,
)
from fastamp.priors.joint_fitting import Sample, fit_mixture
from fastamp_kernels.threads import threads

DIMENSION, COMPONENT_COUNT = 3, 4
IDENTITY = np.eye(DIMENSION)
parametrize_families = pytest.mark.parametrize(
    "covariance_count", [0, 1, COMPONENT_COUNT], ids=["point masses", "shared", "full"]
)


def sample_problem(covariance_count, point_count=700):
    """Return points, and a mixture that was not fitted to them."""
    rng = np.random.default_rng(covariance_count)
    factors = rng.normal(size=(covariance_count, DIMENSION, DIMENSION))
    weights = rng.dirichlet(np.full(COMPONENT_COUNT, 5))
    means = rng.normal(size=(COMPONENT_COUNT, DIMENSION))
    points = rng.normal(size=(DIMENSION, point_count)) * [[3], [2], [0.7]]
    return points, JointMixture(weights, means, IDENTITY + factors @ factors.mT)


def expand_covariances(mixture):
    covariances = mixture.covariances if len(mixture.covariances) else IDENTITY
    return np.broadcast_to(covariances, (len(mixture.weights), DIMENSION, DIMENSION))


def compute_responsibilities(points, mixture):
    """Return the responsibilities, and each point's log-density."""
    components = zip(mixture.weights, mixture.means, expand_covariances(mixture), strict=True)
    logits = [np.log(w) + multivariate_normal(m, c).logpdf(points.T) for w, m, c in components]
    log_density = logsumexp(logits, axis=0)
    return np.exp(logits - log_density), log_density


def run_em(points, mixture, step_count):
    return fit_mixture(Sample(points), mixture, step_count)


@parametrize_families
def test_score_and_entropy_match_scipy(covariance_count):
    points, mixture = sample_problem(covariance_count)
    responsibilities, log_density = compute_responsibilities(points, mixture)
    likelihood = np.sum(log_density - multivariate_normal(cov=IDENTITY).logpdf(points.T))
    parameter_count = COMPONENT_COUNT * (DIMENSION + 1) - 1 + 6 * covariance_count
    fit = run_em(points, mixture, 0)
    assert fit.score == pytest.approx(likelihood - parameter_count * np.log(points.shape[1]) / 2)
    assert fit.entropy == pytest.approx(-np.sum(responsibilities * np.log(responsibilities)))


@parametrize_families
def test_em_step_matches_weighted_moments(covariance_count):
    points, mixture = sample_problem(covariance_count)
    responsibilities = compute_responsibilities(points, mixture)[0]
    weights = responsibilities.mean(axis=1)
    covariances = np.array([np.cov(points, aweights=row, ddof=0) for row in responsibilities])
    if covariance_count == 1:
        covariances = np.tensordot(weights, covariances, 1)[None]
    values, vectors = np.linalg.eigh(covariances[:covariance_count])
    assert covariance_count == 0 or values.min() < 1
    fitted = run_em(points, mixture, 1).mixture
    np.testing.assert_allclose(fitted.weights, weights)
    np.testing.assert_allclose(
        fitted.means, [np.average(points, 1, row) for row in responsibilities]
    )
    np.testing.assert_allclose(
        fitted.covariances, vectors * np.maximum(values, 1)[:, None] @ vectors.mT, atol=1e-9
    )


@parametrize_families
def test_posterior_matches_gaussian_conditioning(covariance_count):
    points, mixture = sample_problem(covariance_count)
    basis = np.random.default_rng(0).normal(size=(DIMENSION, DIMENSION))
    responsibilities = compute_responsibilities(points, mixture)[0][:, None]
    shrinkages = IDENTITY - np.linalg.inv(expand_covariances(mixture))
    centers = mixture.means[:, :, None]
    means = basis @ (centers + shrinkages @ (points - centers))
    variances = np.diagonal(basis @ shrinkages @ basis.T, 0, 1, 2)[:, :, None]
    mean = np.sum(responsibilities * means, axis=0)
    variance = np.sum(responsibilities * ((means - mean) ** 2 + variances), axis=0)
    posterior = compute_posterior(points, [mixture], basis)
    np.testing.assert_allclose(posterior.mean, mean, atol=1e-8)
    np.testing.assert_allclose(posterior.variance, variance, atol=1e-8)


def test_covariance_is_mean_jacobian_of_averaged_mixtures():
    points, step = sample_problem(0)[0], 1e-5
    mixtures = [sample_problem(count)[1] for count in (0, 1, COMPONENT_COUNT)]

    def compute_mean(shift):
        return compute_posterior(points + shift[:, None], mixtures, IDENTITY).mean.mean(axis=1)

    jacobian = [(compute_mean(row) - compute_mean(-row)) / (2 * step) for row in step * IDENTITY]
    covariance = compute_posterior(points, mixtures, IDENTITY).covariance
    np.testing.assert_allclose(covariance, jacobian, atol=1e-8)


def test_posterior_is_independent_of_thread_count():
    points, mixture = sample_problem(COMPONENT_COUNT, point_count=10_001)
    posteriors = []
    for count in (1, 3):
        with threads(count):
            posteriors.append(compute_posterior(points, [mixture], IDENTITY))
    for serial, parallel in zip(*posteriors, strict=True):
        np.testing.assert_allclose(parallel, serial, atol=1e-12)


@parametrize_families
def test_marginal_prior_matches_transformed_signal(covariance_count):
    mixture, direction = sample_problem(covariance_count)[1], np.array([1.0, -2.0, 0.5])
    transformed = mixture.transform_signal(np.tile(direction, (DIMENSION, 1)))
    means, variances = transformed.means[:, 0], expand_covariances(transformed)[:, 0, 0] - 1
    mean_square = mixture.weights @ (means**2 + variances)
    prior = compute_marginal_prior([mixture], direction)
    np.testing.assert_allclose(prior.means, means / np.sqrt(mean_square))
    np.testing.assert_allclose(prior.variances, variances / mean_square)


@pytest.mark.parametrize("point_count", [4, 2000])
def test_gaussian_points_select_one_gaussian(point_count):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(DIMENSION, point_count)) * [[3], [2], [1.5]]
    assert [len(mixture.weights) for mixture in select_mixtures(points, rng)] == [1]


def test_selection_finds_every_cluster():
    rng, cluster_count = np.random.default_rng(0), 13
    labels = rng.integers(cluster_count, size=400)
    points = 10 * np.eye(cluster_count)[:-1, labels] + rng.normal(size=(cluster_count - 1, 400))
    best = select_mixtures(points, rng)[0]
    np.testing.assert_allclose(np.sort(best.weights), np.sort(np.bincount(labels)) / 400, atol=1e-3)
