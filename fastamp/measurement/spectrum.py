"""Measuring a matrix: its outliers, and the spectrum that remains without them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastamp.operators.base import Operator
from fastamp.operators.conversion import convert_to_operator
from fastamp.spectra import Spectrum
from fastamp.theory.principal import infer_strength_and_overlap
from fastamp.utils.types import Floats, Seed
from fastamp.utils.validation import check_count

from .bulk import BulkSampler
from .control import SpectralMoments
from .decomposition import decompose_operator
from .lanczos import derive_generator
from .null_space import NullSpaceDetector
from .outliers import Outlier
from .precision import select_precision
from .provider import SpectralProvider
from .search import Outcome, search_outliers

# LAPACK is used up to the first size, and up to the second where one Lanczos run is not enough.
_MAX_DIRECT_SIZE, _MAX_FALLBACK_SIZE = 300, 3000


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """The bulk of a matrix's spectrum, and its k outliers, strongest first.

    Attributes
    ----------
    noise : Spectrum
        The bulk, without the outliers.
    eigenvalues : ndarray of shape (k,)
        The outliers ν.
    eigenvectors : ndarray of shape (N, k)
        Their unit eigenvectors, as columns.
    strength : ndarray of shape (k,)
        The signed spike strengths θ = 1/G(ν).
    overlap : ndarray of shape (k,)
        Each eigenvector's predicted squared cosine with its signal, C = −1/(θ²G′(ν)).
    detected : ndarray of bool, of shape (k,)
        Whether each eigenvalue is separated from the bulk.
    converged : bool
        False if Lanczos reached its step limit. The eigenpairs are then approximate, and outliers
        may be missing.
    """

    noise: Spectrum
    eigenvalues: Floats
    eigenvectors: Floats
    strength: Floats
    overlap: Floats
    detected: Floats
    converged: bool

    def __repr__(self) -> str:
        return f"Measurement(eigenvalues={np.round(self.eigenvalues, 6)}, noise={self.noise})"


def measure(matrix: Any, *, outliers: int | None = None, rng: Seed = 0) -> Measurement:
    """Find the outliers at both ends of the spectrum, and the bulk that remains.

    On GOE noise it reports a false outlier for about 2% of matrices at the top, and 0.5% at the
    bottom. A skewed bulk, such as Wishart's, raises the first to about 5%. The null space
    of a Gram matrix counts as bulk, and so does a group of more than min(N/3, 5√N) eigenvalues.
    An eigenvalue counts if its gap to the rest, over the spacing expected at the bulk's edge,
    exceeds a quantile of that ratio, which `python -m bench.false_alarms` simulates.

    Parameters
    ----------
    matrix : array_like, sparse matrix or LinearOperator of shape (N, N)
        A real symmetric matrix.
    outliers : int, optional
        The number of eigenpairs to return, whether or not they are separated from the bulk. Any
        further outliers are still excluded from the bulk. By default all detected ones.
    rng : int, Generator or None, default 0
        The seed of the probes that measure the bulk for N > 300. The outliers do not depend on it.

    Returns
    -------
    Measurement
        The bulk and the outliers.
    """
    operator = convert_to_operator(matrix)
    return select_precision(operator, partial(measure_operator, count=outliers, rng=rng))[1]


def measure_operator(
    operator: Operator,
    count: int | None,
    rng: Seed,
    sample_count: int | None = None,
    moments: SpectralMoments | None = None,
    is_sufficient: Callable[[Measurement], bool] | None = None,
) -> Measurement:
    """Measure `operator` as `measure` does, with `count` for its `outliers`.

    `sample_count` declares a Gram, covariance or correlation matrix of that many samples, with or
    without its diagonal. Spikes are then sought only among its top `sample_count` − 1 eigenvalues.
    With the exact `moments`, the bulk needs fewer probes. `is_sufficient` may accept a measurement
    whose count is undecided, which saves the decomposition that would decide it.
    """
    min_count = 0 if count is None else check_count("outliers", count, 0)
    if min_count >= operator.size:
        raise ValueError(
            f"the rank (outliers) must be less than the matrix size {operator.size}, "
            f"got {min_count}"
        )
    build = partial(_build_measurement, operator, count)
    if isinstance(operator, SpectralProvider) and min_count <= 1:
        return build(_get_exact_outliers(operator, operator, min_count), operator.get_noise())
    detector = NullSpaceDetector(operator, sample_count)
    if operator.size > _MAX_DIRECT_SIZE:
        has_fallback = operator.size <= _MAX_FALLBACK_SIZE
        sampler = BulkSampler(operator, derive_generator(rng), moments)
        outliers, outcome = search_outliers(operator, min_count, detector, sampler, has_fallback)
        if outcome is Outcome.DECIDED or not has_fallback:
            converged = outcome is not Outcome.UNCONVERGED
            return build(outliers, sampler.resolve_bulk(outliers), converged)
        if outcome is Outcome.UNDECIDED and is_sufficient:
            measurement = build(outliers, sampler.resolve_bulk(outliers))
            if is_sufficient(measurement):
                return measurement
    return build(*decompose_operator(operator, min_count, detector))


def _build_measurement(
    operator: Operator,
    count: int | None,
    candidates: list[Outlier],
    noise: Spectrum,
    converged: bool = True,
) -> Measurement:
    spikes = [_infer_signed_spike(noise, outlier) for outlier in candidates]
    strength, overlap = np.reshape(spikes, (-1, 2)).T
    # A requested count is filled by the significant outliers first, and then from the top.
    priorities = [
        0 if count is None or outlier.is_significant else 2 - outlier.side for outlier in candidates
    ]
    order = np.lexsort((-np.abs(strength), priorities))[:count]
    order = order[np.argsort(-np.abs(strength[order]), kind="stable")]
    selected = [candidates[index] for index in order]
    vectors = [operator.backend.transfer_to_host(outlier.vector) for outlier in selected]
    return Measurement(
        noise,
        np.array([outlier.value for outlier in selected]),
        np.array(vectors).reshape(-1, operator.size).T,
        strength[order],
        overlap[order],
        np.array([outlier.is_detected for outlier in selected], dtype=bool),
        converged,
    )


def _infer_signed_spike(noise: Spectrum, outlier: Outlier) -> tuple[float, float]:
    """Return the signed θ and C. A negative spike is a positive one of −Y."""
    spectrum, value = outlier.side * noise, outlier.side * outlier.value
    if value <= spectrum.support[1]:
        return outlier.side / spectrum.edge_stieltjes, 0.0
    strength, overlap = infer_strength_and_overlap(spectrum, value)
    return outlier.side * strength, overlap


def _get_exact_outliers(
    operator: Operator, provider: SpectralProvider, min_count: int
) -> list[Outlier]:
    if not (min_count or provider.has_outlier()):
        return []
    vector = operator.backend.divide_block(provider.get_top_eigenvector(), math.sqrt(operator.size))
    score = math.inf if provider.has_outlier() else 0.0
    return [Outlier(provider.get_top_eigenvalue(), vector, 1, score)]
