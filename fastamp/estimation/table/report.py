"""A table's `Estimate`: its signals at full length, with their predictions and notes."""

import math
import statistics
from typing import Any

import numpy as np

from fastamp.algorithms import Status
from fastamp.measurement.singular import SingularMeasurement
from fastamp.utils.types import Floats

from ..diagnostics import compute_mixing_ratios, describe_components
from ..result import Estimate
from .projection import Projection
from .selection_bias import compute_overlap_factors
from .signals import Signals
from .weighted import WeightedTable
from .weights import compare_weights

_MAX_LISTED_COLUMNS = 5
_WEIGHTS_NOTE = (
    "The noise is uneven, so it was equalized: the components are those that rows and columns "
    "share, and the spectrum is that of the equalized table."
)


def build_estimate(
    operator: WeightedTable,
    measurement: SingularMeasurement,
    signals: Signals,
    methods: list[str],
    mismatch: str,
    projection: Projection,
) -> Estimate:
    """Return the result in float64, with zeros for the rows and columns that were dropped."""
    prepared, order = operator.prepared, signals.order
    (rows, columns), table, detected = signals.sides, prepared.table, measurement.detected[order]
    # Two spikes are coupled by the mean of their rows' cosine and their columns'.
    size = 2 * statistics.harmonic_mean(operator.shape)
    ratios = compute_mixing_ratios(measurement.strength * measurement.detected, size)[order]
    statuses = [Status.CONVERGED] * len(order)
    statuses, notes = describe_components(
        statuses, detected, measurement.converged, mismatch, ratios
    )
    if len(order) and not all(compare_weights(operator.weights, prepared.observed_fractions)):
        notes.append(_WEIGHTS_NOTE)
    unused_columns = np.setdiff1d(np.arange(table.shape[1]), prepared.indices[1])
    if len(unused_columns):
        notes.append(_describe_unused_columns(unused_columns, table.column_names))
    mask = np.where(detected & (not mismatch), 1.0, np.nan)
    factors = mask / (1 + ratios) * compute_overlap_factors(measurement, min(operator.shape))[order]

    def expand_columns(array: Floats, side: int) -> Floats:
        return prepared.expand_vectors(array.T, side).astype(float).T

    spectral = expand_columns(measurement.vectors[0][order].T, 0)
    weights = prepared.expand_vectors(operator.weights[0], 0)
    spectral /= np.where(weights, weights, 1)[:, None]
    spectral_overlap, squares = (
        measurement.overlap[0, order],
        np.einsum("il,il->l", spectral, spectral),
    )
    spectral *= np.sqrt(spectral_overlap * operator.shape[0] / np.where(squares, squares, 1))
    posterior_std = expand_columns(rows.posterior_std, 0)
    posterior_std[table.row_counts == 0] = 1  # the prior's
    posterior_std *= mask
    unit = prepared.unit * math.sqrt(math.prod(table.shape) / math.prod(operator.shape))
    return Estimate(
        components=expand_columns(rows.components, 0),
        posterior_std=posterior_std,
        row_scale=np.ones(table.shape[0]),
        row_names=table.row_names,
        strength=signals.strength * unit / prepared.observed_fraction,
        eigenvalues=(measurement.singular_values[order] * prepared.unit) ** 2,
        predicted_overlap=rows.overlap * factors,
        spectral_overlap=spectral_overlap * factors,
        priors=rows.priors,
        methods=tuple(methods),
        statuses=tuple(statuses),
        noise=measurement.noise * prepared.unit**2,
        fits=not mismatch,
        notes=tuple(notes),
        spectral_components=spectral,
        loadings=expand_columns(columns.components, 1),
        column_names=table.column_names,
        column_overlap=columns.overlap * factors,
        column_priors=columns.priors,
        column_center=operator.view.column_center,
        column_scale=prepared.column_scale,
        unused_columns=unused_columns,
        projection=projection.estimate_components,
    )


def _describe_unused_columns(indices: Floats, names: Any) -> str:
    labels = (indices if names is None else names[indices])[:_MAX_LISTED_COLUMNS].tolist()
    listed = ", ".join(map(repr, labels)) + (", ..." if len(indices) > len(labels) else "")
    return f"Constant or empty columns have zero loadings ({len(indices)}): {listed}."
