"""The Bayes-optimal error and the mutual information of a spiked model, by the replica formula."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from fastamp.utils.types import Floats

from .boundary_values import check_density
from .potential import FixedPoint, ReplicaPotential, refine_quadrature
from .scalar_channel import get_scalar_channel


@dataclass(frozen=True)
class ReplicaSolution:
    """The limits that `solve_replica` returns.

    For a sequence of snrs, `overlap`, `mse` and `fixed_points` have an entry for each spike.

    Attributes
    ----------
    overlap : float or ndarray
        The squared correlation of the Bayes-optimal estimate with the signal.
    mse : float or ndarray
        The minimum matrix mean squared error, (1 − overlap²)/2.
    mutual_information : float
        I(X; Y)/N in nats, summed over the spikes.
    fixed_points : tuple of FixedPoint, or a tuple of these for each spike
        The stationary points of the potential, by ascending overlap. OAMP reaches the first from
        an uninformed start, and the last from a start close to the signal.
    """

    overlap: float | Floats
    mse: float | Floats
    mutual_information: float
    fixed_points: tuple[Any, ...]


def solve_replica(model: Any) -> ReplicaSolution:
    """Compute the least error that any estimator can reach as N → ∞, and the mutual information.

    Parameters
    ----------
    model : SpikedModel
        The model. Its noise must have a density and no atoms.

    Returns
    -------
    ReplicaSolution
        The Bayes-optimal overlap and error, the mutual information and all fixed points.

    Raises
    ------
    TypeError
        If `model` is not a `SpikedModel`.
    ValueError
        If the noise has atoms, or if there are several spikes and the prior has a mean.

    Warns
    -----
    RuntimeWarning
        If the density is too irregular for an overlap to be accurate to 1e-3.

    Notes
    -----
    Let φ(γ) = |1 − θG(γ + i0)|², and let I_X be the mutual information of the scalar channel
    r = gX + √g·N(0, 1). The potential::

        I(g, e) = I_X(g) + ½·E ln(φ + e) − ½·ln(1 + g + e)

    is stationary where mmse(g) = 1/(1 + g + e) = E[1/(φ + e)], and the stationary point of least I
    is Bayes-optimal. This is a theorem for Wigner noise, and a conjecture for any other.

    With several bands, the overlap for the spherical prior is the sum over all outliers. Reaching
    it takes the relative signs of their eigenvectors, which any weak start provides.

    References
    ----------
    Barbier, Camilli, Xu and Mondelli, "Information limits and Thouless-Anderson-Palmer equations
    for spiked matrix models with structured noise" (2024).

    Examples
    --------
    >>> import fastamp as fa
    >>> solution = solve_replica(fa.SpikedModel(0.8, prior=fa.priors.SparseGaussian(0.1)))
    >>> round(solution.overlap, 4), round(solution.fixed_points[0].overlap, 4)
    (0.6128, 0.0)
    """
    # The layer that defines the models is above this one.
    if not all(hasattr(model, name) for name in ("snr", "noise", "prior")):
        raise TypeError(
            "the replica formula covers symmetric matrices only: model must be a SpikedModel, got "
            f"{type(model).__name__}"
        )
    check_density(model.noise)
    if np.size(model.snr) > 1 and not get_scalar_channel(model.prior).is_centered:
        raise ValueError(
            "the replica formula for several spikes needs a prior of mean zero, so that the "
            f"signals are orthogonal, got {model.prior}"
        )

    def solve(potential: ReplicaPotential) -> tuple[list[tuple[FixedPoint, ...]], float]:
        snrs = np.ravel(model.snr).tolist()
        spikes = [potential.find_fixed_points(snr) for snr in snrs]
        return spikes, max(
            potential.estimate_error(snr**0.5, point.gain) if point.gain else 0.0
            for snr, points in zip(snrs, spikes, strict=True)
            for point in points
        )

    spikes = refine_quadrature(model.noise, model.prior, solve)
    optima = [
        min((point for point in points if point.is_stable), key=attrgetter("mutual_information"))
        for points in spikes
    ]
    is_scalar = np.ndim(model.snr) == 0
    overlap = optima[0].overlap if is_scalar else np.array([point.overlap for point in optima])
    information = sum(point.mutual_information for point in optima)
    fixed_points = spikes[0] if is_scalar else tuple(spikes)
    return ReplicaSolution(overlap, (1 - overlap**2) / 2, information, fixed_points)
