"""Denoising k eigenvectors jointly, and iterating by OAMP with k × k coefficients."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from fastamp.measurement import Measurement
from fastamp.operators.base import Operator
from fastamp.priors.joint import select_mixtures
from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats

from .channel import (
    MAX_OVERLAP,
    Channel,
    JointEstimate,
    build_joint_estimate,
    compute_spectral_estimate,
    remove_divergence,
    sample_fitted_points,
    select_active_columns,
    whiten_estimate,
)
from .channel_priors import JointPrior, ProductPrior
from .regression import BulkRegression, generate_polynomials

_MAX_ITERATIONS = 5
_DEGREE = 2
_JACOBI_ROW_COUNT = 64


def generate_joint_estimates(
    operator: Operator, measurement: Measurement, rng: np.random.Generator
) -> Iterator[JointEstimate]:
    """Yield one joint denoising of the eigenvectors, and then the estimate of each iteration.

    It ends if the prior is Gaussian, or once the predicted improvement is negligible.
    """
    iteration = _Iteration(operator, measurement, rng)
    if not np.all(measurement.overlap[iteration.active] >= MAX_OVERLAP):
        channel = iteration.whiten_eigenvectors()
        points = np.ascontiguousarray(channel.points[:, iteration.subsample])
        prior = JointPrior(select_mixtures(points, rng), channel.inverse_amplitude)
        if not prior.is_linear:
            yield from iteration.generate_estimates(channel, prior, _DEGREE)
            return
    yield iteration.spectral


def iterate_with_priors(
    operator: Operator,
    measurement: Measurement,
    prior: ProductPrior,
    degree: int,
    rng: np.random.Generator,
) -> JointEstimate:
    """Return the last iteration's estimate, from one prior for each eigenvector."""
    iteration = _Iteration(operator, measurement, rng)
    if not len(iteration.active):
        return iteration.spectral
    prior = prior._replace(priors=[prior.priors[index] for index in iteration.active])
    channel = iteration.whiten_eigenvectors()
    return list(iteration.generate_estimates(channel, prior, max(degree, _DEGREE)))[-1]


class _Iteration:
    """OAMP on the `active` eigenvectors, whose priors are fitted to the entries `subsample`."""

    def __init__(
        self, operator: Operator, measurement: Measurement, rng: np.random.Generator
    ) -> None:
        self._operator, self._measurement = operator, measurement
        vectors = np.asarray(measurement.eigenvectors.T, float)
        self.spectral = compute_spectral_estimate(vectors, measurement.overlap)
        self.active = select_active_columns(measurement.overlap, operator.size)
        self.subsample = sample_fitted_points(operator.size, rng)
        self._linear = self.spectral.components.T[self.active]
        self._overlap = np.diag(self.spectral.overlap[self.active])

    def whiten_eigenvectors(self) -> Channel:
        return whiten_estimate(self._linear, self._overlap)

    def generate_estimates(
        self, channel: Channel, prior: JointPrior | ProductPrior, degree: int
    ) -> Iterator[JointEstimate]:
        spectral, active, bulk_filter = self.spectral, self.active, None
        for iteration in range(_MAX_ITERATIONS + 1):
            posterior = prior.compute_posterior(channel)
            yield build_joint_estimate(spectral, active, channel, posterior, prior.list_marginals())
            if iteration == _MAX_ITERATIONS:
                return
            bulk_filter = bulk_filter or _BulkFilter(
                self._operator, self._measurement, active, degree
            )
            linear, overlap = bulk_filter.regress_signal(*remove_divergence(channel, posterior))
            linear, overlap = linear + self._linear, overlap + self._overlap
            if isinstance(prior, ProductPrior):  # a mixture fits its own scale, and these do not
                linear *= np.sqrt(overlap.diagonal() / np.mean(linear**2, axis=1))[:, None]
            updated = whiten_estimate(linear, overlap)
            if not _is_improvement(channel.overlap, updated.overlap, self._operator.size):
                return
            channel, prior = updated, prior.refit(updated, self.subsample)


def _is_improvement(previous: Floats, overlap: Floats, size: int) -> bool:
    """Return whether the summed overlap grew by more than a small part of its sampling error."""
    return bool(np.sum(overlap - previous) > math.sqrt(np.sum(1 - overlap) / size) / 16)


class _BulkFilter:
    """Estimates the signals' part in the bulk, from polynomials of the matrix applied to f."""

    def __init__(
        self, operator: Operator, measurement: Measurement, active: Floats, degree: int
    ) -> None:
        self.operator, self.eigenvectors = operator, measurement.eigenvectors
        self.jacobi = measurement.noise.compute_jacobi(_JACOBI_ROW_COUNT)
        self.degree = min(degree, len(self.jacobi.diagonal) - 1)
        products = np.array(
            [self._integrate_products(measurement.strength[index]) for index in active]
        )
        self.means, self.second_moments = products[:, 0, 1:], products[:, 1:, 1:]

    def _integrate_products(self, strength: float) -> Floats:
        """Integrate each pᵢpⱼ, from p₀ = 1, under a signal's spectral measure less its outlier."""
        diagonal = self.jacobi.diagonal.copy()
        diagonal[0] += strength
        nodes, weights = Jacobi(diagonal, self.jacobi.off_diagonal).compute_quadrature()
        bulk = slice(None, -1) if strength > 0 else slice(1, None)
        polynomials = np.insert(
            self.jacobi.evaluate_polynomials(nodes[bulk], self.degree), 0, 1, axis=1
        )
        return polynomials.T * weights[bulk] @ polynomials

    def regress_signal(self, residual: Floats, alignment: Floats) -> tuple[Floats, Floats]:
        """Return the regression of x on the features Ppⱼ(Y)f, and its overlap matrix."""
        count, size = len(self.means), self.operator.size
        if not (len(residual) and self.degree):
            return np.zeros((count, size)), np.zeros((count, count))
        terms = generate_polynomials(self._multiply, self.jacobi, residual, self.eigenvectors.T)
        regression = BulkRegression(self.means, self.second_moments, [alignment] * self.degree)
        return regression.regress_signal(np.vstack(list(islice(terms, 1, self.degree + 1))))

    def _multiply(self, rows: Floats) -> Floats:
        backend = self.operator.backend
        block = backend.transfer_from_host(rows, self.operator.block_dtype)
        return backend.transfer_to_host(self.operator.apply_block(block))
