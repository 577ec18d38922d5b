"""The snrs at which the fixed points of the replica potential change."""

import math
from dataclasses import dataclass

import numpy as np

from fastamp.priors import Prior
from fastamp.priors.base import check_prior
from fastamp.spectra import Spectrum
from fastamp.utils.roots import find_increasing_roots
from fastamp.utils.types import Floats

from .boundary_values import check_density
from .potential import ReplicaPotential, find_extremum, refine_quadrature

# Above this gain the mmse is below 1e-6, so no transition changes the overlap by more.
_MAX_GAIN = 1e6
# The least relative width in snr of a region with several fixed points that is resolved.
_RESOLUTION = 1e-6


@dataclass(frozen=True)
class Thresholds:
    """The snrs that `find_thresholds` returns, with spinodal ≤ information ≤ algorithmic.

    Attributes
    ----------
    spinodal : float
        The least snr at which an informed fixed point exists.
    information : float
        The least snr at which an informed fixed point is Bayes-optimal.
    algorithmic : float
        The least snr at which OAMP leaves the uninformed fixed point.
    hard_phases : tuple of (float, float)
        All intervals of snr in which OAMP from an uninformed start is not Bayes-optimal.
    """

    spinodal: float
    information: float
    algorithmic: float
    hard_phases: tuple[tuple[float, float], ...]


def find_thresholds(noise: Spectrum, prior: Prior) -> Thresholds:
    """Find the snrs that separate the impossible, the hard and the easy phase.

    Parameters
    ----------
    noise : Spectrum
        Spectrum of the noise, with a density and no atoms.
    prior : Prior
        Distribution of the signal's entries.

    Returns
    -------
    Thresholds
        The thresholds of the first transition, and every hard phase.

    Raises
    ------
    TypeError
        If `noise` is not a `Spectrum`, or `prior` is not a `Prior`.
    ValueError
        If the noise has atoms.

    Warns
    -----
    RuntimeWarning
        If the density is too irregular for an overlap to be accurate to 1e-3.

    Notes
    -----
    The thresholds follow from the potential of `solve_replica`, a conjecture beyond Wigner noise.

    For a prior of mean zero, the uninformed point has overlap 0 until the first outlier appears,
    which is at `algorithmic`: 1/h̄² for a spectrum of one band. At a continuous transition all three
    thresholds are equal. OAMP's overlap can grow continuously from there before it jumps to the
    optimum, so a hard phase can end, or lie entirely, slightly above `algorithmic`.

    If the prior has a mean, or every spike has an outlier, the overlap is positive at every snr.
    The thresholds are then those of the first discontinuous transition, or 0 if there is none.

    Examples
    --------
    >>> import fastamp as fa
    >>> thresholds = find_thresholds(fa.spectra.Semicircle(), fa.priors.SparseGaussian(0.1))
    >>> round(thresholds.information, 4), round(thresholds.algorithmic, 4)
    (0.6525, 1.0)
    """
    check_density(noise)
    check_prior("prior", prior)
    return refine_quadrature(noise, prior, _compute_thresholds)


def _compute_thresholds(potential: ReplicaPotential) -> tuple[Thresholds, float]:
    """Return the thresholds, and the largest quadrature error at a turning point."""
    # The snr up to which g = 0 is a fixed point.
    onset = min(potential.boundary.outlier_intervals)[0] if potential.channel.is_centered else 0.0
    gains, errors = potential.channel.tabulate_mmse(_MAX_GAIN)
    snrs = _solve_snrs(potential, gains, errors)
    is_resolved = (snrs >= onset) | potential.is_resolved(np.sqrt(snrs), gains)
    gains, snrs = np.append(0, gains[is_resolved]), np.append(onset, snrs[is_resolved])

    def refine_turning_point(index: int, sign: float) -> tuple[float, float]:
        def solve_snr(gain: float) -> float:
            mmse = potential.channel.compute_mmse(gain)
            return float(_solve_snrs(potential, np.array([gain]), np.array([mmse]))[0])

        if index in (0, len(gains) - 1):
            return float(gains[index]), float(snrs[index])
        return find_extremum(solve_snr, gains[index - 1], gains[index + 1], sign)

    # The iteration follows the running maximum of the snr, and jumps over each run below it.
    is_skipped = snrs < np.maximum.accumulate(snrs) * (1 - _RESOLUTION)
    runs = np.flatnonzero(np.diff(is_skipped, prepend=False, append=False)).reshape(-1, 2)
    jumps = [refine_turning_point(int(snrs[:start].argmax()), 1) for start, _ in runs]
    folds = [refine_turning_point(start + snrs[start:stop].argmin(), -1) for start, stop in runs]
    spinodal = min((snr for _, snr in folds), default=math.inf)
    phases = _find_hard_phases(potential, spinodal, [snr for _, snr in jumps])
    if onset > 0 or not phases:
        information = min(onset, phases[0][0]) if phases else onset
        thresholds = Thresholds(min(onset, spinodal), information, onset, phases)
    else:
        thresholds = Thresholds(spinodal, *phases[0], phases)
    return thresholds, max(
        (potential.estimate_error(snr**0.5, gain) for gain, snr in folds), default=0.0
    )


def _solve_snrs(potential: ReplicaPotential, gains: Floats, errors: Floats) -> Floats:
    """Return the snr at which each of `gains`, whose mmse is in `errors`, is a fixed point."""

    def evaluate(log_strengths: Floats) -> tuple[Floats, Floats]:
        arguments = np.exp(log_strengths), gains, errors
        return potential.compute_residual(*arguments), potential.compute_residual_slope(*arguments)

    high = np.log(gains / potential.max_gain_ratio) / 2  # a lower bound, by Jensen's inequality
    rows = np.arange(len(gains))
    while len(rows):
        high[rows] += 0.5
        rows = rows[potential.compute_residual(np.exp(high[rows]), gains[rows], errors[rows]) < 0]
    return np.exp(2 * find_increasing_roots(evaluate, high - 0.6, high, 1e6))


def _find_hard_phases(
    potential: ReplicaPotential, spinodal: float, jumps: list[float]
) -> tuple[tuple[float, float], ...]:
    """Return the intervals of snr in which the first fixed point is not the optimum.

    Each ends at one of `jumps`, where the first fixed point vanishes.
    """
    from scipy.optimize import brentq  # deferred, to keep `import fastamp` fast

    def compute_excess(snr: float) -> float:
        points = potential.find_fixed_points(snr)
        first, *others = (point.mutual_information for point in points if point.is_stable)
        return first - min(others, default=2 * first)

    phases: list[tuple[float, float]] = []
    for previous, jump in zip([spinodal, *jumps], jumps, strict=False):
        low, high = previous * (1 + _RESOLUTION / 4), jump * (1 - _RESOLUTION / 4)
        if compute_excess(low) > 0:  # the previous jump did not reach the optimum
            phases.append((phases.pop()[0] if phases else previous, jump))
        elif compute_excess(high) > 0:
            phases.append((brentq(compute_excess, low, high, xtol=1e-300, rtol=1e-11), jump))
    return tuple(phases)
