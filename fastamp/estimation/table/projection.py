"""Estimating the signals of new rows, from the loadings and the prior that a table gave."""

from dataclasses import dataclass

import numpy as np

from fastamp.operators.table import Table
from fastamp.utils.types import Floats

from ..channel import whiten_estimate
from ..channel_priors import JointPrior, ProductPrior
from ..equalization import MIN_ROW_VARIANCE
from .iteration import Iteration, State
from .signals import Signals
from .weighted import WeightedTable

# Rows whose observed counts are within 5% share one noise level.
_LEVELS_PER_OCTAVE = 8


@dataclass(frozen=True, eq=False)
class Projection:
    """The product of `directions` with a centered new row is its signals plus N(0, `noise`).

    That holds for a row with `observed_count` entries, the table's mean. `prior` is that of the
    signals `active`, and `order` and `norms` are those of `Signals`.
    """

    center: Floats
    fill_values: Floats
    observed_count: float
    directions: Floats
    noise: Floats
    prior: JointPrior | ProductPrior | None
    active: Floats
    order: Floats
    norms: Floats

    def estimate_components(self, table: Table) -> Floats:
        """Return the posterior means, with a row for each row of `table`."""
        if not len(self.order):
            return np.empty((table.shape[0], 0))
        view = table.transform(column_center=self.fill_values, fill_values=self.fill_values)
        means = view.multiply_vectors(self.directions, 0)
        offset = (self.directions @ (self.fill_values - self.center))[:, None]
        # A fraction f of the entries gives f times the signal, and f times the noise's variance.
        fractions = table.row_counts / self.observed_count
        levels = np.round(_LEVELS_PER_OCTAVE * np.log2(np.where(fractions, fractions, 1)))
        for level in np.unique(levels):
            mask = (levels == level) & (fractions > 0)
            if mask.any():
                unbiased = means[:, mask] / fractions[mask] + offset
                means[:, mask] = self._denoise(
                    unbiased, self.noise / 2 ** (level / _LEVELS_PER_OCTAVE)
                )
        return means[self.order].T / self.norms

    def _denoise(self, unbiased: Floats, noise: Floats) -> Floats:
        means = unbiased / (1 + noise.diagonal()[:, None])
        if self.prior is not None:
            overlap = np.linalg.inv(
                np.eye(len(self.active)) + noise[np.ix_(self.active, self.active)]
            )
            channel = whiten_estimate(overlap @ unbiased[self.active], overlap)
            means[self.active] = self.prior.compute_posterior(channel).mean
        return means


def build_projection(
    operator: WeightedTable, iteration: Iteration, state: State, signals: Signals
) -> Projection:
    """Project on the loadings, with the noise for which PCA's would give PCA's row overlap."""
    (row_count, column_count), measurement = operator.shape, iteration.measurement
    prepared, view = operator.prepared, operator.view
    loadings = iteration.build_estimate(state, 1).components.T.astype(float)
    inverse = np.linalg.pinv(loadings @ loadings.T / column_count, hermitian=True)
    strength = np.where(measurement.strength > 0, measurement.strength, np.inf)
    directions = np.sqrt(row_count / column_count) * inverse @ loadings / strength[:, None]
    min_overlap = 1 / np.array(operator.shape)[:, None]
    row_overlap, column_overlap = np.clip(measurement.overlap, min_overlap, 1)
    scales = np.sqrt(column_overlap * (1 / row_overlap - 1))
    # The prior is that of the weighted rows, and a new row has no weight.
    has_prior = bool(state.sides) and np.var(operator.weights[0] ** 2) <= MIN_ROW_VARIANCE
    return Projection(
        view.column_center,
        view.fill_values,
        float(prepared.table.row_counts[prepared.indices[0]].mean()),
        prepared.expand_vectors(directions, 1) * view.column_scale,
        inverse * np.outer(scales, scales),
        state.sides[0].prior if has_prior else None,
        iteration.active,
        signals.order,
        signals.norms[0],
    )
