"""The Bayes estimator that assumes Wigner noise (Theorem 1 and Proposition 1)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastamp.spectra import Semicircle, Spectrum, Uniform
from fastamp.utils.types import Floats
from fastamp.utils.validation import check_number

from .principal import predict_top_eigenpair, validate_arguments

_LEGENDRE_WEIGHT = Uniform()


@dataclass(frozen=True)
class BayesLimit:
    """The limits that `bayes` returns, for the estimate ⟨xxᵀ⟩ of XXᵀ.

    ⟨·⟩ is the mean under the mismatched posterior. Each attribute has the broadcast shape of `snr`
    and `assumed_snr`, and is a float if both are scalars.

    Attributes
    ----------
    free_energy : ndarray or float
        The logarithm f of the spherical integral, divided by N.
    magnetization : ndarray or float
        The mean squared correlation M of a posterior sample with the signal.
    replica_overlap : ndarray or float
        The mean squared correlation Q of two independent posterior samples.
    overlap : ndarray or float
        The normalised overlap M/√Q of the estimate with XXᵀ, or 0 where Q = 0.
    mse : ndarray or float
        The matrix mean squared error, (1 + Q − 2M)/2.
    """

    free_energy: Floats
    magnetization: Floats
    replica_overlap: Floats
    overlap: Floats
    mse: Floats


def bayes(
    noise: Spectrum,
    snr: ArrayLike,
    assumed_snr: ArrayLike | None = None,
    regularization: float = 0,
) -> BayesLimit:
    """Compute the limits of the Bayes estimator that assumes Wigner noise and a spherical signal.

    Parameters
    ----------
    noise : Spectrum
        True spectrum of the noise.
    snr : array_like
        True signal-to-noise ratio θ², at least 0.
    assumed_snr : array_like, optional
        Signal-to-noise ratio λ in the posterior, broadcast against `snr`. The default is `snr`.
    regularization : float, default 0
        Variance ε of the Wigner matrix added to the noise in (19).

    Returns
    -------
    BayesLimit
        The free energy, the overlaps and the mean squared error as N → ∞.

    Raises
    ------
    TypeError
        If `noise` is not a `Spectrum`.
    ValueError
        If `snr`, `assumed_snr` or `regularization` is negative or not finite.

    Notes
    -----
    The posterior is ∝ exp(√λ·xᵀYx/2) on the sphere. With ν and C as in `spectral`, and
    y = min(1/θ, h̄, √λ), these formulas cover all three regimes::

        M = (1 − y/√λ)·C,   Q = (1 − y/√λ)²,   f = (√λ − y)·ν/2 + ln(y/√λ)/2 + ½∫₀ʸR.

    References
    ----------
    Barbier, Hou, Mondelli and Sáenz, "The price of ignorance" (2022), Theorem 1 and Proposition 1.

    Examples
    --------
    >>> from fastamp.spectra import Semicircle
    >>> bayes(Semicircle(), 3.0, assumed_snr=[3.0, 12.0]).mse.round(4).tolist()
    [0.2778, 0.2917]
    """
    true_snr, assumed_snr = validate_arguments(noise, snr, assumed_snr)
    if check_number("regularization", regularization, 0) > 0:
        noise = noise + math.sqrt(regularization) * Semicircle()
    top_eigenvalue, spectral_overlap = predict_top_eigenpair(noise, true_snr)
    inverse_temperature = np.sqrt(assumed_snr)
    with np.errstate(divide="ignore"):
        critical_point = np.minimum(1 / np.sqrt(true_snr), noise.edge_stieltjes)
    y = np.minimum(critical_point, inverse_temperature)
    is_condensed = inverse_temperature > critical_point
    ratio = np.divide(y, inverse_temperature, out=np.ones(y.shape), where=is_condensed)
    integral = _integrate_r_transform(noise, y)
    free_energy = ((inverse_temperature - y) * top_eigenvalue + np.log(ratio) + integral) / 2
    magnetization, replica_overlap = (1 - ratio) * spectral_overlap, (1 - ratio) ** 2
    overlap = np.where(ratio < 1, spectral_overlap, 0.0)[()]
    mse = (1 + replica_overlap - 2 * magnetization) / 2
    return BayesLimit(free_energy, magnetization, replica_overlap, overlap, mse)


def _integrate_r_transform(noise: Spectrum, y: Floats) -> Floats:
    """Return ∫₀ʸR by Gauss-Legendre quadrature in asinh x, since R is curved only near zero."""
    upper_limits, indices = np.unique(y, return_inverse=True)
    nodes, weights = _LEGENDRE_WEIGHT.quadrature(48)
    scale = 0.5 / math.sqrt(noise.variance or 1.0)
    max_angles = np.arcsinh(upper_limits / scale)[:, None]
    angles = max_angles * (1 + nodes / math.sqrt(3)) / 2
    integrand = noise.r_transform(scale * np.sinh(angles)) * scale * max_angles * np.cosh(angles)
    return np.sum(weights * integrand, axis=1)[indices].reshape(np.shape(y))
