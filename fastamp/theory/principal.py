"""The top eigenpair of a spiked matrix and the two spectral estimators (Theorems 3 and 4)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastamp.spectra import Spectrum
from fastamp.utils.roots import find_increasing_roots
from fastamp.utils.types import Floats
from fastamp.utils.validation import check_type


@dataclass(frozen=True)
class SpectralLimit:
    """The limits that `spectral` returns, for the top eigenvector v scaled to ‖v‖² = N.

    Each attribute except `threshold` has the broadcast shape of `snr` and `assumed_snr`, and is a
    float if both are scalars.

    Attributes
    ----------
    top_eigenvalue : ndarray or float
        The maximum eigenvalue ν.
    overlap : ndarray or float
        The squared correlation C of v with the signal.
    threshold : float
        The snr 1/h̄² above which `overlap` is positive.
    optimal_mse : ndarray or float
        The matrix mean squared error (1 − C²)/2 of the optimal spectral estimator √C·v.
    gaussian_mse : ndarray or float
        The matrix mean squared error (1 + c² − 2cC)/2 of the Gaussian spectral estimator √c·v,
        where c = (1 − 1/λ)₊.
    """

    top_eigenvalue: Floats
    overlap: Floats
    threshold: float
    optimal_mse: Floats
    gaussian_mse: Floats


def spectral(
    noise: Spectrum, snr: ArrayLike, assumed_snr: ArrayLike | None = None
) -> SpectralLimit:
    """Compute the limits of the top eigenpair and of the two spectral estimators.

    Parameters
    ----------
    noise : Spectrum
        Spectrum of the noise.
    snr : array_like
        True signal-to-noise ratio θ², at least 0.
    assumed_snr : array_like, optional
        Signal-to-noise ratio λ that the Gaussian spectral estimator assumes, broadcast against
        `snr`. The default is `snr`.

    Returns
    -------
    SpectralLimit
        The top eigenvalue, the overlap, the threshold and the mean squared errors as N → ∞.

    Raises
    ------
    TypeError
        If `noise` is not a `Spectrum`.
    ValueError
        If `snr` or `assumed_snr` is negative or not finite.

    Notes
    -----
    Let h̄ be `noise.edge_stieltjes`. If θ > 1/h̄, then ν = R(1/θ) + θ and C = 1 − R′(1/θ)/θ².
    Otherwise ν is the upper edge of the support and C = 0.

    References
    ----------
    Barbier, Hou, Mondelli and Sáenz, "The price of ignorance" (2022), Theorems 3 and 4.

    Examples
    --------
    >>> from fastamp.spectra import Semicircle
    >>> limit = spectral(Semicircle(), [0.5, 4.0])
    >>> limit.top_eigenvalue.tolist(), limit.overlap.tolist()
    ([2.0, 2.5], [0.0, 0.75])
    """
    true_snr, assumed_snr = validate_arguments(noise, snr, assumed_snr)
    top_eigenvalue, overlap = predict_top_eigenpair(noise, true_snr)
    shrinkage = compute_gaussian_overlap(assumed_snr)
    gaussian_mse = (1 + shrinkage**2 - 2 * shrinkage * overlap) / 2
    optimal_mse, threshold = (1 - overlap**2) / 2, noise.edge_stieltjes**-2
    return SpectralLimit(top_eigenvalue[()], overlap[()], threshold, optimal_mse, gaussian_mse)


def validate_arguments(
    noise: Spectrum, snr: ArrayLike, assumed_snr: ArrayLike | None
) -> tuple[Floats, Floats]:
    """Validate the arguments, and return `snr` and `assumed_snr` broadcast against each other."""
    check_type("noise", noise, Spectrum, "spectra.Uniform()")
    snr = np.asarray(snr, dtype=float)
    assumed_snr = snr if assumed_snr is None else np.asarray(assumed_snr, dtype=float)
    for name, values in (("snr", snr), ("assumed_snr", assumed_snr)):
        invalid_values = values[~(np.isfinite(values) & (values >= 0))]
        if invalid_values.size:
            raise ValueError(f"{name} must be finite and at least 0, not {invalid_values[0]}")
    snr, assumed_snr = np.broadcast_arrays(snr, assumed_snr)
    return snr, assumed_snr


def predict_top_eigenpair(noise: Spectrum, snr: Floats) -> tuple[Floats, Floats]:
    """Return the top eigenvalue ν and its eigenvector's overlap C, with the shape of `snr`."""
    eigenvalue, overlap = np.full(snr.shape, float(noise.support[1])), np.zeros(snr.shape)
    has_outlier = snr > noise.edge_stieltjes**-2 * (1 + 1e-14)
    if has_outlier.any():
        indices: Floats | slice
        strengths, indices = np.sqrt(snr[has_outlier]), slice(None)
        if len(strengths) > 1:  # a grid over the assumed snr repeats each true snr
            strengths, indices = np.unique(strengths, return_inverse=True)
        eigenvalue[has_outlier] = (noise.r_transform(1 / strengths) + strengths)[indices]
        overlap[has_outlier] = (1 - noise.r_transform(1 / strengths, True) / strengths**2)[indices]
    return eigenvalue, np.minimum(np.maximum(overlap, 0), 1)


def compute_gaussian_overlap(snr: ArrayLike) -> Floats:
    """Return (1 − 1/snr)₊, the top eigenvector's overlap under Wigner noise."""
    return 1 - 1 / np.maximum(snr, 1)


def infer_strengths_and_overlaps(noise: Spectrum, eigenvalues: Floats) -> tuple[Floats, Floats]:
    """Return θ = 1/G(ν) and C = −1/(θ²G′(ν)), for eigenvalues ν outside the support."""
    energy, slope = noise.evaluate_self_energy(eigenvalues)
    return eigenvalues - energy, np.where(np.isfinite(slope), 1 / (1 - slope), 0.0)


def infer_strength_and_overlap(noise: Spectrum, eigenvalue: float) -> tuple[float, float]:
    """Return `infer_strengths_and_overlaps` for one eigenvalue."""
    strength, overlap = infer_strengths_and_overlaps(noise, np.asarray(eigenvalue))
    return float(strength), float(overlap)


def find_gap_roots(
    stieltjes: Callable[[Floats], tuple[Floats, Floats]], gaps: ArrayLike, strength: float
) -> Floats:
    """Return the roots of θG(ν) = 1 inside the intervals `gaps`. `stieltjes` returns (G, G′)."""
    lows, highs = np.reshape(gaps, (-1, 2)).T
    lows, highs = lows + 1e-9 * (highs - lows), highs - 1e-9 * (highs - lows)

    def compute_residual(points: Floats) -> tuple[Floats, Floats]:
        value, slope = stieltjes(points)
        return 1 - strength * value, -strength * slope

    if len(lows):  # G decreases across a gap, so there is at most one root in each
        has_root = (compute_residual(lows)[0] < 0) & (compute_residual(highs)[0] > 0)
        lows, highs = lows[has_root], highs[has_root]
    return (
        find_increasing_roots(compute_residual, lows, highs, 1e4 * np.max(highs - lows))
        if len(lows)
        else lows
    )


def find_gap_outliers(noise: Spectrum, strength: float) -> Floats:
    """Return the ascending limits of the outliers that a spike θ produces in `noise.gaps`."""
    return find_gap_roots(noise.evaluate_stieltjes, noise.gaps, strength)
