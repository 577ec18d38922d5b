"""Rectangular OAMP for k spikes, with a learned prior on each side."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastamp.measurement.singular import SingularMeasurement
from fastamp.measurement.singular_rank import MIN_SPECTRUM_SIZE
from fastamp.onsager.rectangular import FilterBasis, discretize_bulk
from fastamp.operators.rectangular import RectangularOperator
from fastamp.priors import Prior, Sphere
from fastamp.priors.fitting import select_sign
from fastamp.priors.joint import Posterior, select_mixtures
from fastamp.utils.types import Floats
from fastamp_kernels.pool import run_parallel
from fastamp_kernels.threads import thread_count, threads

from ..channel import (
    MAX_OVERLAP,
    Channel,
    JointEstimate,
    build_joint_estimate,
    calibrate_posterior,
    compute_spectral_estimate,
    remove_divergence,
    sample_fitted_points,
    whiten_estimate,
)
from ..channel_priors import JointPrior, ProductPrior
from ..refinement import compute_min_improvement
from ..regression import BulkRegression, generate_polynomials
from .weighted import Pair

_DEGREE = 2
_MAX_ITERATIONS = 12
# A side is updated while that is predicted to add this much to its mean overlap.
_MIN_IMPROVEMENT = 1e-3
# The search over mixtures is the cost. Its dimension is twice the outlier count, or at least this,
# and it reads at most this many points.
_MIN_DIMENSION, _MAX_SEARCHED_POINTS = 4, 4000
# On a shorter side the fits' kernels are so brief that two threads only contend for the GIL.
_MIN_PARALLEL_SIZE = 1000


class SideState(NamedTuple):
    """One side's linear estimate, and its prior and posterior.

    `predicted_overlap` is the part of the channel's overlap that was predicted from the bulk.
    """

    channel: Channel
    prior: JointPrior | ProductPrior
    posterior: Posterior
    predicted_overlap: Floats | float = 0.0


class State(NamedTuple):
    """Both sides after `step` steps. Step 0 is PCA, which has no `sides`; step 1 denoises it.

    `departure` is the fraction of the bulk's predicted overlap that the last step lost, because
    its features were larger than predicted.
    """

    step: int = 0
    sides: tuple[SideState, ...] = ()
    departure: float = 0.0


class Iteration:
    """The steps on one matrix. The components `active` are denoised, and the rest stay PCA's."""

    def __init__(
        self,
        operator: RectangularOperator,
        measurement: SingularMeasurement,
        rng: np.random.Generator,
        active: Floats | None = None,
    ) -> None:
        self.operator, self.measurement, self._rng = operator, measurement, rng
        self.active = self._select_active_components() if active is None else active
        self._subsamples = [sample_fitted_points(size, rng) for size in operator.shape]

    def learn_priors(self, user_prior: Prior | None, column_prior: Prior | None) -> State:
        """Return step 1, or step 0 if nothing can improve on it. `user_prior` is for the rows."""
        if np.all(self.measurement.overlap[:, self.active] >= MAX_OVERLAP):
            return State()
        if user_prior is not None:
            channel = self._whiten(0)
            pairs = zip(channel.points, channel.amplitude.diagonal().tolist(), strict=True)
            self._apply_signs([select_sign(user_prior, a * point, a**2) for point, a in pairs])
        given, generators, states = (user_prior, column_prior), self._rng.spawn(2), {}

        def learn_sides(partition: int, partition_count: int) -> None:
            with threads(1):
                for side in range(partition, 2, partition_count):
                    states[side] = self._learn_prior(side, given[side], generators[side])

        is_parallel = min(self.operator.shape) >= _MIN_PARALLEL_SIZE
        run_parallel(learn_sides, min(thread_count(), 2 if is_parallel else 1))
        sides = states[0], states[1]
        is_linear = all(side.prior.is_linear for side in sides)
        return State() if is_linear and user_prior is None else State(1, sides)

    def transfer_priors(self, source: Iteration, state: State) -> State:
        """Return step 1, with the families that `state` has on a matrix with the same rows."""
        ours, theirs = (item.measurement.vectors[0][self.active] for item in (self, source))
        cosines = (ours @ theirs.T).astype(float)
        self._apply_signs(signs := np.copysign(1, cosines.diagonal()))
        left, _, right = np.linalg.svd(signs[:, None] * cosines)
        priors = (side.prior.rotate_signals(left @ right) for side in state.sides)
        sides = (self._denoise(self._whiten(i), prior, i) for i, prior in enumerate(priors))
        return State(1, tuple(sides))

    def generate_states(self, state: State) -> Iterator[State]:
        """Yield the iterations after step 1, while they are predicted to gain."""
        inputs: dict[int, Pair[Floats]] = {}
        while 0 < state.step <= _MAX_ITERATIONS:
            sides, departures = list(state.sides), []
            for side in (1, 0):
                if update := self._update_side(sides, side, inputs):
                    sides[side] = update[0]
                    departures.append(update[1])
            if not departures:
                return
            yield (state := State(state.step + 1, tuple(sides), max(departures)))

    def build_estimate(self, state: State, side: int) -> JointEstimate:
        """Return the estimate of one side's signals in the weighted matrix, without its priors."""
        spectral = self._compute_spectral_estimate(side)
        if not state.sides:
            return spectral
        channel, _, posterior, _ = state.sides[side]
        return build_joint_estimate(spectral, self.active, channel, posterior, spectral.priors)

    def list_priors(self, state: State, side: int) -> tuple[Prior, ...]:
        """Return each component's marginal prior on one side."""
        priors = np.full(len(self.measurement.strength), Sphere(), object)
        if state.sides:
            priors[self.active] = state.sides[side].prior.list_marginals()
        return tuple(priors)

    def _apply_signs(self, signs: ArrayLike) -> None:
        for vectors in self.measurement.vectors:
            vectors[self.active] *= np.asarray(signs, vectors.dtype)[:, None]

    def _select_active_components(self) -> Floats:
        """Return those whose signal BIC could tell from none, if the others' clusters predict it.

        An overlap C then gains n·C/2 in log-likelihood, and takes up to k parameters.
        """
        overlap, sizes = self.measurement.overlap, np.array(self.operator.shape)[:, None]
        is_evident = sizes * overlap > np.minimum(overlap.shape[1] * np.log(sizes), sizes / 2)
        max_count = max(2 * self.measurement.detected_count, _MIN_DIMENSION)
        return np.flatnonzero(is_evident.all(axis=0))[:max_count]

    def _compute_spectral_estimate(self, side: int) -> JointEstimate:
        measurement = self.measurement
        return compute_spectral_estimate(measurement.vectors[side], measurement.overlap[side])

    def _whiten(
        self, side: int, bulk: Floats | float = 0.0, added: Floats | float = 0.0
    ) -> Channel:
        """Return the channel of the spectral estimate plus `bulk`, whose overlap is `added`."""
        size = self.operator.shape[side]
        overlap = np.maximum(self.measurement.overlap[side, self.active], 1 / size)
        linear = self.measurement.vectors[side][self.active]
        linear *= np.sqrt(size * overlap)[:, None]
        linear += bulk
        return whiten_estimate(linear, np.diag(overlap) + added)

    def _denoise(self, channel: Channel, prior: JointPrior | ProductPrior, side: int) -> SideState:
        if self.operator.shape[side] >= MIN_SPECTRUM_SIZE:
            prior = prior.refit(channel, self._subsamples[side])
        return SideState(channel, prior, prior.compute_posterior(channel))

    def _learn_prior(
        self, side: int, user_prior: Prior | None, rng: np.random.Generator
    ) -> SideState:
        """Use independent priors, unless a joint one has a clearly higher predicted overlap."""
        channel, size = self._whiten(side), self.operator.shape[side]
        priors = [user_prior or Sphere()] * len(self.active)
        product = self._denoise(channel, ProductPrior(priors, user_prior), side)
        if user_prior is not None or size < MIN_SPECTRUM_SIZE:
            return product
        overlap = _compute_mean_overlap(channel, product.posterior)
        min_overlap = overlap + compute_min_improvement(overlap, size)
        if min_overlap >= 1:
            return product
        indices = sample_fitted_points(size, rng, _MAX_SEARCHED_POINTS)
        searched = channel._replace(points=np.ascontiguousarray(channel.points[:, indices], float))
        prior = JointPrior(select_mixtures(searched.points, rng), channel.inverse_amplitude)
        if prior.is_linear:
            return product
        if size > _MAX_SEARCHED_POINTS:
            # The points that the mixtures were fitted to favor them, so a loss there is final.
            joint_overlap, product_overlap = (
                _compute_mean_overlap(searched, item.compute_posterior(searched))
                for item in (prior, product.prior)
            )
            if joint_overlap <= product_overlap:
                return product
        joint = self._denoise(channel, prior, side)
        return joint if _compute_mean_overlap(channel, joint.posterior) > min_overlap else product

    @cached_property
    def _filters(self) -> list[tuple[FilterBasis, Floats, Floats]]:
        """Each side's features, with their means and second moments under each spike."""
        measurement, shape, filters = self.measurement, self.operator.shape, []
        noise, outliers = measurement.noise, measurement.singular_values[self.active] ** 2
        bulks = [
            discretize_bulk(noise, shape, _DEGREE, strength, z if z > noise.support[1] else None)
            for strength, z in zip(
                measurement.strength[self.active], outliers.tolist(), strict=True
            )
        ]
        for side in (0, 1):
            basis = FilterBasis(noise, shape, _DEGREE, side)
            means, second_moments = zip(*starmap(basis.integrate_products, bulks), strict=True)
            filters.append((basis, np.array(means), np.array(second_moments)))
        return filters

    def _update_side(
        self, sides: list[SideState], side: int, inputs: dict[int, Pair[Floats]]
    ) -> tuple[SideState, float] | None:
        """Return the side's next state and its departure, unless too little gain is predicted.

        `inputs` caches `remove_divergence` of each side, until that side is updated.
        """
        current = sides[side]
        if current.posterior.variance.mean() < _MIN_IMPROVEMENT:  # no more is left to gain
            return None
        basis, means, second_moments = self._filters[side]
        for index in {0, 1} - inputs.keys():
            inputs[index] = remove_divergence(sides[index].channel, sides[index].posterior)
        residuals, alignments = zip(inputs[0], inputs[1], strict=True)
        regression = BulkRegression(means, second_moments, [alignments[s] for s in basis.sources])
        predicted = regression.predict_overlap()
        spectral = np.diag(self.measurement.overlap[side, self.active])
        gains = [_compute_gains(spectral + item) for item in (current.predicted_overlap, predicted)]
        # The derivative of the mmse in the gain is minus the mean squared posterior variance.
        slopes = np.einsum("li,li->l", *[current.posterior.variance] * 2) / len(residuals[side].T)
        if np.mean(slopes * (gains[1] - gains[0])) < _MIN_IMPROVEMENT:
            return None
        bulk, added = regression.regress_signal(self._compute_features(basis, residuals, side))
        ratio = np.trace(added) / np.trace(predicted)
        del residuals, inputs[side]
        updated = self._denoise(self._whiten(side, bulk, added), current.prior, side)
        return updated._replace(predicted_overlap=predicted), 1 - ratio

    def _compute_features(self, basis: FilterBasis, residuals: Pair[Floats], side: int) -> Floats:
        """Return the features as rows. They are the peak of memory, so none is held twice."""
        operator, outliers = self.operator, self.measurement.vectors[side]
        multiply, counts = partial(operator.multiply_gram, side=side), list(map(len, residuals))
        offsets = np.cumsum([counts[source] for source in basis.sources])
        features = np.empty((offsets[-1], operator.shape[side]), operator.block_dtype)
        blocks = np.split(features, offsets[:-1])

        def fill_blocks(targets: list[Floats], terms: Iterator[Floats]) -> None:
            for target in targets:
                target[:] = next(terms)

        if counts[side]:
            terms = generate_polynomials(multiply, basis.same_jacobi, residuals[side], outliers)
            fill_blocks(blocks[: basis.same_count], islice(terms, 1, None))
        if counts[1 - side]:
            terms = generate_polynomials(
                multiply,
                basis.cross_jacobi,
                operator.multiply_vectors(basis.cross_scale * residuals[1 - side], side),
                outliers,
            )
            fill_blocks(blocks[basis.same_count :], terms)
        return features


def _compute_mean_overlap(channel: Channel, posterior: Posterior) -> float:
    return float(calibrate_posterior(channel, posterior)[0].mean())


def _compute_gains(overlap: Floats) -> Floats:
    """Return the diagonal of the gain Q·(I − Q)⁻¹, for the overlap matrix Q."""
    values, vectors = np.linalg.eigh(overlap)
    values = np.minimum(values, MAX_OVERLAP)
    return vectors**2 @ (values / (1 - values))
