"""How reliable the model's predictions are for a given matrix."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastamp.algorithms import Status
from fastamp.measurement import Measurement
from fastamp.measurement.bulk import Bulk
from fastamp.measurement.outliers import FULL_ACCURACY
from fastamp.measurement.precision import MAX_NORM_ERROR
from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats

_MIN_SIZE, _MIN_MIXING_RATIO = 30, 0.1
#: A departure from the model is tolerated if it moves an overlap by at most about this.
MAX_OVERLAP_ERROR = 0.025
# Averages over fewer entries than this have no limit to approach.
_MIN_EFFECTIVE_ENTRY_COUNT = 10
# Under the model some norm among 10⁶ rows is this many standard errors off with probability 2e-3.
_ROW_Z_SCORE = 6.0
UNCONVERGED_MISMATCH = "the eigensolver reached its step limit"


class RowStatistics(NamedTuple):
    """The squared norms of the noise's rows, relative to their mean.

    Their variance is `sampling_variance` under rotational invariance, plus `excess_variance`.
    `noiseless_mass` is the most weight that an eigenvector has on rows far below the mean, and
    `large_row_weight` the most that an outlier's has on one row far above it, before scaling.
    """

    excess_variance: float
    sampling_variance: float
    noiseless_mass: float = 0.0
    large_row_weight: float = 0.0


def compute_standardized_moment(noise: Spectrum, order: int) -> float:
    """Return the skewness for `order` 3 and the kurtosis for 4, without overflow at any scale."""
    nodes, weights = noise.quadrature(order // 2 + 1)
    return float(weights @ ((nodes - noise.mean) / math.sqrt(noise.variance)) ** order)


def compute_row_statistics(
    measurement: Measurement, squared_norms: Floats | None, row_scale: Floats, rounding: float
) -> RowStatistics:
    """Remove the outliers from the `squared_norms` of Y − κ₁, or else use the bulk's probes."""
    noise, size = measurement.noise, len(measurement.eigenvectors)
    distances = measurement.eigenvalues - noise.mean
    if math.sqrt(noise.variance) <= 64 * rounding * np.abs([noise.mean, *distances]).max():
        return RowStatistics(0.0, 0.0)  # there is no noise
    kurtosis = compute_standardized_moment(noise, 4)
    sampling_variance = 2 * max(kurtosis - 1, 0) / size
    # Subtracting far larger outliers would leave only the errors of their eigenvectors.
    max_norm = MAX_NORM_ERROR / FULL_ACCURACY * noise.variance
    if squared_norms is None or 2 * np.sum(squared_norms > max_norm) > size:
        variance = noise.row_norm_variance if isinstance(noise, Bulk) else 0.0
        # The probes' estimate has a standard error of at most √(2/N).
        return RowStatistics(
            variance - sampling_variance - 3 * math.sqrt(2 / size), sampling_variance
        )
    squares = measurement.eigenvectors**2
    # The fraction of each coordinate that lies in the bulk's span.
    fractions = 1 - squares.sum(axis=1)
    in_bulk = fractions > 0.5
    residuals = (squared_norms - squares @ distances**2)[in_bulk] / fractions[in_bulk]
    if not (len(residuals) and residuals.mean() > 0):
        return RowStatistics(0.0, sampling_variance)
    ratios = residuals / residuals.mean()
    margin = _ROW_Z_SCORE * math.sqrt(sampling_variance)
    is_noiseless = ratios < min(0.5, 1 - margin)
    mass = squares[np.flatnonzero(in_bulk)[is_noiseless]].sum(axis=0).max(initial=0)
    is_large = ~in_bulk | (row_scale**2 < 0.5)
    is_large[in_bulk] |= ratios > 1 + margin
    weight = squares[is_large][:, measurement.detected].max(initial=0)
    return RowStatistics(ratios.var() - sampling_variance, sampling_variance, mass, weight)


def is_localized(vectors: Floats) -> bool:
    """Check whether one of the unit columns of `vectors` has its mass on a few entries."""
    # A Gaussian vector has a third of its entries as effective ones.
    min_count = min(_MIN_EFFECTIVE_ENTRY_COUNT, len(vectors) / 6)
    return bool(np.any(np.sum(np.square(vectors**2), axis=0) * min_count > 1))


def diagnose_model_mismatch(measurement: Measurement, rows: RowStatistics) -> str:
    """Return the reason why the model's predictions do not hold, or an empty string."""
    size, rank = measurement.eigenvectors.shape
    if not measurement.converged:
        return UNCONVERGED_MISMATCH
    if size < _MIN_SIZE and rank:
        return f"it describes large matrices, and N is under {_MIN_SIZE}"
    if rows.excess_variance > max(MAX_OVERLAP_ERROR, rows.sampling_variance):
        return f"the noise's rows differ in squared norm by {math.sqrt(rows.excess_variance):.0%}"
    vectors = measurement.eigenvectors[:, measurement.detected]
    if is_localized(vectors) or rows.large_row_weight * _MIN_EFFECTIVE_ENTRY_COUNT > 1:
        return "an eigenvector lies on a few rows, as from a large row or heavy-tailed entries"
    if rows.noiseless_mass > MAX_OVERLAP_ERROR:
        return "some rows have no noise of their own, as when rows are repeated"
    return ""


def describe_components(
    statuses: list[Status], detected: Floats, converged: bool, mismatch: str, mixing_ratios: Floats
) -> tuple[list[Status], list[str]]:
    """Return the final statuses, and a note for each departure from the model's predictions."""
    statuses, notes = (
        list(statuses),
        [] if statuses else ["No eigenvalue stands clear of the noise."],
    )
    if mismatch:
        notes.append(f"The model does not fit: {mismatch}.")
    elif mixed := ", ".join(str(index + 1) for index in np.flatnonzero(mixing_ratios)):
        notes.append(
            f"Components {mixed} are so near in strength that each may be a mixture of their "
            "signals. Their span is reliable."
        )
    for index, status in enumerate(statuses):
        name = f"Component {index + 1}"
        if not converged:
            statuses[index] = Status.ITERATION_LIMIT
        elif not detected[index]:
            statuses[index] = Status.NO_OUTLIER
            notes.append(f"{name} does not stand clear of the noise, and may hold no signal.")
        elif status is Status.UNSTABLE:
            notes.append(f"{name} departed from its prediction, so it fell back toward PCA.")
    return statuses, notes


def list_problems(
    priors: Sequence[Prior | None], user_prior: Prior | None, converged: bool
) -> list[str]:
    """Return the messages that deserve a warning."""
    problems = [
        f"Component {index + 1} contradicts the prior {user_prior}, so one was learned instead."
        for index, prior in enumerate(priors)
        if user_prior not in (None, prior)
    ]
    if not converged:
        problems.append("The eigensolver did not converge, so the components may be inaccurate.")
    return problems


def correct_overlap_bias(
    measurement: Measurement, overlaps: Floats, size: int
) -> tuple[Floats, Floats]:
    """Return PCA's overlaps and `overlaps`, without the upward bias of their N → ∞ formulas.

    Near the bulk's edge an eigenvector's error is spread over only a few of the noise's
    eigenvectors, and the formulas err by about one over their number. The factor 7 was set by
    simulation.
    """
    noise = measurement.noise
    nodes, weights = noise.atoms if isinstance(noise, Bulk) else noise.quadrature(96)
    spectral, predicted = measurement.overlap.copy(), np.array(overlaps)
    for k in np.flatnonzero((spectral > 0) & (spectral < 1)):
        distances = measurement.eigenvalues[k] - nodes
        errors = (np.abs(distances).min() / distances) ** 2
        uncertainty = min(weights @ errors**2 / (weights @ errors) ** 2 / size, 1.0)
        improvement = (predicted[k] - spectral[k]) / (1 + 7 * uncertainty * (1 - predicted[k]))
        spectral[k] /= 1 + uncertainty * (1 - spectral[k])
        predicted[k] = spectral[k] + improvement
    own_fraction = 1 / (
        1 + compute_mixing_ratios(measurement.strength * measurement.detected, size)
    )
    return spectral * own_fraction, predicted * own_fraction


def compute_mixing_ratios(strength: Floats, size: float) -> Floats:
    """Return the other signals' weight in each eigenvector over its own, where that is large.

    Two signals have a cosine of about 1/√N, which couples their outliers by θ/√N.
    """
    coupling = np.maximum(np.outer(strength, strength), 0) / size
    np.fill_diagonal(coupling, 0)
    gaps = np.subtract.outer(strength, strength) ** 2 + coupling
    ratios = np.divide(coupling, gaps, out=np.zeros_like(gaps), where=coupling > 0).sum(axis=1)
    return np.where(ratios > _MIN_MIXING_RATIO, ratios, 0.0)
