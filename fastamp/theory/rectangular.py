"""The top singular triplet of a spiked rectangular matrix (Benaych-Georges and Nadakuditi, 2012).

`noise` is the spectrum of the min(M, N) squared singular values γ. At z = s², let
m = E[γ/(z − γ)], and let f be min(M, N) over a side's length. The D-transform is
D = (1 + f₀m)(1 + f₁m)/z, and a spike of strength θ has its outlier s where D = 1/θ².
"""

import math
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from fastamp.spectra import Spectrum
from fastamp.utils.roots import find_increasing_roots
from fastamp.utils.types import Floats

#: (M, N), or any pair that is proportional to it.
type Shape = tuple[float, float]


@runtime_checkable
class _Model(Protocol):
    """The part of `RectangularModel` that the limits depend on."""

    @property
    def snr(self) -> float: ...
    @property
    def aspect_ratio(self) -> float: ...
    @property
    def spectrum(self) -> Spectrum: ...


@dataclass(frozen=True)
class RectangularLimit:
    """The limits that `compute_rectangular_limits` returns.

    Attributes
    ----------
    top_singular_value : float
        The maximum singular value. Below the threshold it is the noise's.
    row_overlap, column_overlap : float
        The squared correlations of the left and the right singular vector with their signals.
    threshold : float
        The snr above which the overlaps are positive.
    """

    top_singular_value: float
    row_overlap: float
    column_overlap: float
    threshold: float


def compute_rectangular_limits(model: _Model) -> RectangularLimit:
    """Compute the limits of PCA on a rectangular model, as M and N → ∞ at a fixed ratio.

    Parameters
    ----------
    model : RectangularModel
        The model. Its priors do not affect these limits.

    Returns
    -------
    RectangularLimit
        The top singular value, the overlaps of its two vectors, and the threshold.

    Raises
    ------
    TypeError
        If `model` is not a `RectangularModel`.

    References
    ----------
    Benaych-Georges and Nadakuditi, "The singular values and vectors of low rank perturbations of
    large rectangular random matrices" (2012).

    Examples
    --------
    >>> from fastamp import RectangularModel
    >>> limit = compute_rectangular_limits(RectangularModel(snr=4.0, aspect_ratio=1.0))
    >>> round(limit.top_singular_value, 6), round(limit.row_overlap, 6), limit.threshold
    (2.5, 0.75, 1.0)
    """
    if not isinstance(model, _Model):
        raise TypeError(
            f"model must be a RectangularModel, got {type(model).__name__}; "
            "theory.spectral has the limits of a symmetric matrix"
        )
    return predict_top_triplet(model.spectrum, (model.aspect_ratio, 1.0), math.sqrt(model.snr))


def predict_top_triplet(noise: Spectrum, shape: Shape, strength: float) -> RectangularLimit:
    """Return the limits for a spike of this strength θ."""
    fractions, edge = compute_rank_fractions(shape), float(noise.support[1])
    threshold = edge / float(np.prod(1 + fractions * (edge * noise.edge_stieltjes - 1)))
    if strength**2 <= threshold * (1 + 1e-14):
        return RectangularLimit(math.sqrt(edge), 0.0, 0.0, threshold)

    def compute_residual(z: Floats) -> tuple[Floats, Floats]:
        snr, slope, _ = _invert_outliers(noise, fractions, z)
        return snr - strength**2, slope

    low = np.array([max(math.nextafter(edge, math.inf), strength**2)])
    high = np.maximum(low, (math.sqrt(edge) + strength) ** 2)
    outlier = find_increasing_roots(compute_residual, low, high, edge)
    row_overlap, column_overlap = _invert_outliers(noise, fractions, outlier)[2][:, 0].tolist()
    return RectangularLimit(math.sqrt(outlier[0]), row_overlap, column_overlap, threshold)


def infer_rectangular_spikes(
    noise: Spectrum, shape: Shape, singular_values: ArrayLike
) -> tuple[Floats, Floats]:
    """Return the strengths θ, of shape (k,), and the two sides' overlaps, of shape (2, k).

    A value at or inside the edge gets overlap 0, and the strength at the threshold.
    """
    squares = np.asarray(singular_values, dtype=float).ravel() ** 2
    snr, overlap = np.empty(len(squares)), np.zeros((2, len(squares)))
    is_outlier = squares > noise.support[1]
    if not is_outlier.all():
        snr[:] = predict_top_triplet(noise, shape, 0.0).threshold
    snr[is_outlier], _, overlap[:, is_outlier] = _invert_outliers(
        noise, compute_rank_fractions(shape), squares[is_outlier]
    )
    return np.sqrt(snr), overlap


def compute_rank_fractions(shape: Shape) -> Floats:
    """Return min(M, N)/M and min(M, N)/N: each side's fraction outside the null space."""
    return min(shape) / np.array(shape, dtype=float)


def _invert_outliers(
    noise: Spectrum, fractions: Floats, z: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return θ² = 1/D, its derivative in z, and the overlaps, at squared outliers z."""
    # The self-energy S gives m = S/(z − S) without the cancellation of zG − 1.
    energy, energy_slope = noise.evaluate_self_energy(z)
    with np.errstate(divide="ignore", invalid="ignore"):  # G is infinite at an atom
        stieltjes = 1 / (z - energy)
        factors = 1 + np.outer(fractions, energy * stieltjes)
        moment_slope = (z * energy_slope - energy) * stieltjes * stieltjes
        log_slope = 1 - z * moment_slope * (fractions @ (1 / factors))
        snr = z / (factors[0] * factors[1])
        overlap = np.fmin(np.fmax(factors / log_slope, 0), 1)
        return snr, snr * log_slope / z, overlap
