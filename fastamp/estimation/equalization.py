"""Measuring a matrix, after scaling its rows if their noise differs in variance.

Such noise is not rotationally invariant, and its largest rows cause false outliers.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastamp.measurement import Measurement
from fastamp.measurement.control import SpectralMoments
from fastamp.measurement.precision import is_noise_resolved, select_precision
from fastamp.measurement.provider import SpectralProvider
from fastamp.measurement.spectrum import measure_operator
from fastamp.operators.base import Operator
from fastamp.operators.scaled import scale_operator
from fastamp.utils.types import Floats

from .diagnostics import RowStatistics, compute_row_statistics, is_localized
from .entries import Entries
from .gram import is_semidefinite
from .storage import correct_eigenvalues, pack_operator

# A relative variance v of the rows' noise changes an overlap by O(v), so less than this is ignored.
MIN_ROW_VARIANCE = 0.01
# Without entries, this many products give each squared row norm a relative variance of 1/32.
PROBE_COUNT = 64


class Equalized(NamedTuple):
    """S·(Y − `center`)·S + `center` as an `operator`, for the `row_scale` S of mean square 1."""

    operator: Operator
    row_scale: Floats
    center: float
    measurement: Measurement
    rows: RowStatistics


class Measurer(NamedTuple):
    """Measures one matrix at any scale. With `may_pack` it tries narrow storage first."""

    operator: Operator
    entries: Entries | None
    rank: int | None
    sample_count: int | None = None
    may_pack: bool = True

    def measure_scaled(
        self,
        scale: Floats | None,
        center: float = 0.0,
        is_sufficient: Callable[[Equalized], bool] = lambda _: False,
    ) -> Equalized:
        """Measure S·(Y − `center`)·S + `center`. `is_sufficient` is that of `measure_operator`."""
        operator, entries = self.operator, self.entries
        row_scale, moments = np.ones(operator.size) if scale is None else scale, None
        if entries:
            squares = entries.sum_off_diagonal_squares(scale)
            diagonal = row_scale**2 * (entries.diagonal - center) + center
            # A sparse matrix's spectrum has tails that only more probes resolve.
            if not entries.is_mostly_zero:
                moments = SpectralMoments(diagonal.mean(), squares.mean() + diagonal.var())

        def describe_rows(scaled: Operator, measurement: Measurement) -> Equalized:
            norms = squares + (diagonal - measurement.noise.mean) ** 2 if entries else None
            rows = compute_row_statistics(measurement, norms, row_scale, scaled.rounding)
            return Equalized(scaled, row_scale, center, measurement, rows)

        def measure(scaled: Operator) -> Measurement:
            def accept(measurement: Measurement) -> bool:
                return is_sufficient(describe_rows(scaled, measurement))

            return measure_operator(scaled, self.rank, 0, self.sample_count, moments, accept)

        packed = pack_operator(operator, entries, scale is not None) if self.may_pack else operator
        for stored in (packed, operator):
            scaled = stored if scale is None else scale_operator(stored, scale, center)
            scaled, measurement = select_precision(scaled, measure)
            if stored is operator or is_noise_resolved(scaled, measurement):
                break
        return describe_rows(scaled, correct_eigenvalues(scaled, measurement))


def equalize_and_measure(
    operator: Operator,
    entries: Entries | None,
    rank: int | None,
    sample_count: int | None,
    may_pack: bool = False,
) -> Equalized:
    """Measure the matrix, equalized unless its noise is even. No step depends on a seed."""
    measure_scaled = Measurer(operator, entries, rank, sample_count, may_pack).measure_scaled
    if entries:
        center = float(np.median(entries.diagonal))
        norms = entries.sum_off_diagonal_squares() + (entries.diagonal - center) ** 2
        if entries.is_mostly_zero:  # the rows' norms are the noise's, so one measurement is enough
            return measure_scaled(_compute_scale(norms, 2 / operator.size), center)

    def select_scale(plain: Equalized) -> tuple[Floats, float] | None:
        measurement, (excess_variance, sampling_variance, *_) = plain.measurement, plain.rows
        is_uneven = excess_variance > max(MIN_ROW_VARIANCE, sampling_variance)
        is_uneven |= is_localized(measurement.eigenvectors[:, measurement.detected])
        if isinstance(operator, SpectralProvider) or not is_uneven:
            return None
        if entries is None:
            mean, variance = measurement.noise.mean, sampling_variance + 2 / PROBE_COUNT
            scale = _compute_scale(_estimate_squared_norms(operator, mean), variance)
            return None if scale is None else (scale, mean)
        if is_semidefinite(measurement) and (scale := _standardize(entries.diagonal)) is not None:
            return scale, 0.0
        scale = _compute_scale(norms, sampling_variance)
        return None if scale is None else (scale, center)

    # A strong sparse signal also makes the rows uneven, so the noise is judged without it. The
    # count of weak outliers does not matter if the matrix is then scaled.
    plain = measure_scaled(None, is_sufficient=lambda plain: select_scale(plain) is not None)
    scaling = select_scale(plain)
    return plain if scaling is None else measure_scaled(*scaling)


def _compute_scale(squared_norms: Floats, sampling_variance: float) -> Floats | None:
    """Return (‖row‖² + mean ‖row‖²)^(−½), or `None` if the rows are even within sampling error.

    The norms are shrunk toward their mean by the fraction of their variance that is sampling error.
    """
    ratios = squared_norms / (squared_norms.mean() or 1.0)
    variance = ratios.var()
    if variance <= sampling_variance + max(MIN_ROW_VARIANCE, sampling_variance):
        return None
    return _normalize((2 + (1 - sampling_variance / variance) * (ratios - 1)) ** -0.5)


def _standardize(variances: Floats) -> Floats | None:
    """Return the scale that turns a covariance into a correlation, unless it nearly is one."""
    ratios = variances / variances.mean()
    if ratios.var() <= MIN_ROW_VARIANCE:
        return None
    return _normalize(np.where(ratios > 0, ratios, 1.0) ** -0.5)


def _normalize(scale: Floats) -> Floats:
    return scale / np.sqrt(np.mean(scale**2))


def _estimate_squared_norms(operator: Operator, center: float) -> Floats:
    rng, total = np.random.default_rng(0), np.zeros(operator.size)
    for _ in range(PROBE_COUNT):
        probe = rng.choice([-1.0, 1.0], operator.size)
        total += (operator @ probe - center * probe) ** 2
    return total / PROBE_COUNT
