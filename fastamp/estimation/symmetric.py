"""The best estimate from a symmetric matrix alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastamp.measurement import Measurement
from fastamp.operators.conversion import convert_to_operator
from fastamp.operators.labels import get_row_names
from fastamp.priors import Prior
from fastamp.utils.types import Floats

from .channel import compute_spectral_estimate
from .components import estimate_components
from .diagnostics import (
    MAX_OVERLAP_ERROR,
    compute_mixing_ratios,
    correct_overlap_bias,
    describe_components,
    diagnose_model_mismatch,
    list_problems,
)
from .entries import Entries
from .equalization import Equalized, equalize_and_measure
from .gram import estimate_aspect_ratio, predict_population_overlap
from .refinement import Component
from .result import Estimate
from .storage import compress_if_sparse

_GRAM_MISMATCH = (
    "this may be a Gram, covariance or correlation matrix, whose overlap with the population's "
    "direction depends on sample_count; pass that, or else subtract the diagonal's mean"
)


def estimate_symmetric(
    matrix: Any,
    prior: Prior | None,
    rank: int | None,
    sample_count: int | None,
    rng: np.random.Generator,
) -> tuple[Estimate, list[str]]:
    """Return the estimate, and the problems that deserve a warning."""
    operator = convert_to_operator(matrix)
    if rank is not None and rank >= operator.size:
        raise ValueError(f"rank must be less than the matrix size {operator.size}, got {rank}")
    stored = operator.get_entries()
    entries = None if stored is None else Entries(stored)
    may_convert = operator is not matrix  # a user's operator keeps its storage
    if entries and may_convert:
        operator, entries = compress_if_sparse(operator, entries)
    equalized = equalize_and_measure(operator, entries, rank, sample_count, may_convert)
    measurement = equalized.measurement
    mismatch = diagnose_model_mismatch(measurement, equalized.rows)
    if sample_count:
        overlap = predict_population_overlap(measurement, operator.size / sample_count)
        measurement = replace(measurement, overlap=overlap)
        equalized = equalized._replace(measurement=measurement)
    is_gram = sample_count is not None
    components = estimate_components(equalized, entries, prior, not mismatch, is_gram, rng)
    if not (mismatch or is_gram) and _is_sample_count_needed(measurement, entries):
        mismatch = _GRAM_MISMATCH
    problems = list_problems([item.prior for item in components], prior, measurement.converged)
    names = get_row_names(matrix)
    return _build_estimate(equalized, components, mismatch, problems, names), problems


def _is_sample_count_needed(measurement: Measurement, entries: Entries | None) -> bool:
    """Check whether reading the matrix as a Gram matrix could change an overlap."""
    is_hollow = bool(entries and not entries.diagonal.any())
    aspect_ratio = estimate_aspect_ratio(measurement, is_hollow)
    if aspect_ratio == 0:
        return False
    losses = measurement.overlap - predict_population_overlap(measurement, aspect_ratio)
    return bool(np.any(losses[measurement.strength > 0] > MAX_OVERLAP_ERROR))


def _build_estimate(
    equalized: Equalized,
    components: list[Component],
    mismatch: str,
    problems: list[str],
    row_names: Any,
) -> Estimate:
    measurement, size = equalized.measurement, equalized.operator.size
    statuses, notes = describe_components(
        [component.status for component in components],
        measurement.detected,
        measurement.converged,
        mismatch,
        compute_mixing_ratios(measurement.strength * measurement.detected, size),
    )

    def stack_columns(vectors: list[Floats]) -> Floats:
        return np.array(vectors).reshape(-1, size).T

    overlaps = np.array([component.predicted_overlap for component in components])
    spectral, predicted = correct_overlap_bias(measurement, overlaps, size)
    # An estimate of mean square m whose overlap is only p has the further error 2(m − √(mp)).
    bias = np.maximum(2 * (overlaps - np.sqrt(overlaps * np.maximum(predicted, 0))), 0)
    variances = stack_columns([component.posterior_variance for component in components]) + bias
    mask = np.where(measurement.detected & (not mismatch), 1.0, np.nan)
    return Estimate(
        components=stack_columns([component.vector for component in components]),
        posterior_std=np.sqrt(np.maximum(variances, 0)) * mask,
        row_scale=equalized.row_scale,
        row_names=row_names,
        strength=measurement.strength,
        eigenvalues=measurement.eigenvalues,
        predicted_overlap=predicted * mask,
        spectral_overlap=spectral * mask,
        priors=tuple(component.prior for component in components),
        methods=tuple(component.method for component in components),
        statuses=tuple(statuses),
        noise=measurement.noise,
        fits=not mismatch,
        notes=(*notes, *problems),
        spectral_components=compute_spectral_estimate(
            measurement.eigenvectors.T, measurement.overlap
        ).components,
    )
