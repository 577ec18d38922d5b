"""Plot a spectrum, and predict its outliers."""

import math

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fastamp.spectra import Spectrum
from fastamp.theory import spectral
from fastamp.theory.principal import find_gap_roots
from fastamp.utils.types import Floats
from fastamp.utils.validation import check_type

from .figures import COLORS, get_or_create_axes

_BULK_COLOR, _OUTLIER_COLOR = COLORS[4], COLORS[0]
# More atoms than this are treated as a discretized density.
_MAX_DISCRETE_ATOMS = 8
# An atom of at least this mass is never merged into a histogram.
_MIN_DISCRETE_MASS = 0.15
_MAX_BIN_COUNT = 60


def plot_spectrum(noise: Spectrum, outliers: ArrayLike = (), ax: Axes | None = None) -> Axes:
    """Plot the density and the atoms of a spectrum, and mark outliers.

    Parameters
    ----------
    noise : Spectrum
        The noise spectrum. If more than eight atoms have a mass below 0.15, as in an `Empirical`
        spectrum of many values, those are drawn as a histogram.
    outliers : array_like, optional
        Eigenvalues to mark, such as the result of `predicted_outliers`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Raises
    ------
    TypeError
        If `noise` is not a `Spectrum`.
    """
    check_type("noise", noise, Spectrum, "spectra.Uniform()")
    ax, (positions, masses) = get_or_create_axes(ax), noise.atoms
    order = np.argsort(positions)
    positions, masses = np.asarray(positions)[order], np.asarray(masses)[order]
    is_binnable = masses < _MIN_DISCRETE_MASS
    is_discrete = ~is_binnable | (is_binnable.sum() <= _MAX_DISCRETE_ATOMS)
    densities = []
    for low, high in noise.bands:
        x = np.linspace(low, high, 401)
        x = (x[1:] + x[:-1]) / 2  # a density may be infinite at its edge
        densities.append(noise.density(x))
        ax.fill_between(x, densities[-1], color=_BULK_COLOR, alpha=0.45, linewidth=0, label="noise")
    if not is_discrete.all():
        density, edges = _compute_histogram(positions[~is_discrete], masses[~is_discrete])
        ax.stairs(density, edges, fill=True, color=_BULK_COLOR, alpha=0.45, label="noise")
        densities.append(density)
    max_height = np.quantile(np.concatenate(densities), 0.99) if densities else masses.max()

    if is_discrete.any():
        x, atom_masses = positions[is_discrete], masses[is_discrete]
        heights = max_height * atom_masses / masses.max()
        ax.vlines(x, 0, heights, color=_BULK_COLOR, linewidth=3, label="point masses")
        for position, height, mass in zip(x, heights, atom_masses, strict=True):
            ax.annotate(f"{mass:.2g}", (position, height), ha="center", va="bottom")
    if (eigenvalues := np.ravel(outliers)).size:
        ax.vlines(eigenvalues, 0, 0.25 * max_height, color=_OUTLIER_COLOR)
        ax.plot(
            eigenvalues,
            np.full(eigenvalues.size, 0.25 * max_height),
            "o",
            color=_OUTLIER_COLOR,
            label="outliers",
        )
    ax.set(
        xlabel="eigenvalue", ylabel="density" if densities else "mass", ylim=(0, 1.3 * max_height)
    )
    ax.spines[["top", "right"]].set_visible(False)
    handles, labels = ax.get_legend_handles_labels()
    handles_by_label = dict(zip(labels, handles, strict=True))
    ax.legend(
        handles_by_label.values(),
        handles_by_label.keys(),
        frameon=False,
        ncols=3,
        loc="upper right",
    )
    return ax


def predicted_outliers(noise: Spectrum, snr: float) -> list[float]:
    """Predict the eigenvalues that a spike creates outside the noise's support, as N → ∞.

    They are the roots of θG(ν) = 1, where θ = √snr and G is the Stieltjes transform: at most one
    in each gap, and one above the support.

    Parameters
    ----------
    noise : Spectrum
        The noise spectrum. More than eight atoms are treated as a discretized density, so roots
        between two of them are omitted.
    snr : float
        The true snr.

    Returns
    -------
    list of float
        The outliers in ascending order. The list may be empty.

    Raises
    ------
    TypeError
        If `noise` is not a `Spectrum`.
    ValueError
        If `snr` is negative or not finite.

    Examples
    --------
    >>> import fastamp as fa
    >>> from fastamp.experiments import plots
    >>> [round(value, 3) for value in plots.predicted_outliers(fa.spectra.Rademacher(), 4.0)]
    [-0.414, 2.414]
    """
    limit = spectral(noise, snr)
    outliers = find_gap_roots(noise.evaluate_stieltjes, _find_gaps(noise), math.sqrt(snr)).tolist()
    return outliers + [float(limit.top_eigenvalue)] * bool(limit.overlap > 0)


def _find_gaps(noise: Spectrum) -> Floats:
    """Return the intervals between bands and atoms, except those inside a discretized density.

    `Spectrum.gaps` omits narrow gaps, which can also contain an outlier.
    """
    positions = noise.atoms[0]
    intervals = np.reshape([*noise.bands, *zip(positions, positions, strict=True)], (-1, 2))
    intervals = intervals[np.argsort(intervals[:, 0])]
    gaps = np.column_stack([np.maximum.accumulate(intervals[:-1, 1]), intervals[1:, 0]])
    if len(positions) > _MAX_DISCRETE_ATOMS:
        gaps = gaps[np.isin(gaps, noise.bands).any(axis=1)]
    return gaps[gaps[:, 0] < gaps[:, 1]]


def _compute_histogram(nodes: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Bin the weights, each uniform between the adjacent midpoints, clipped at large gaps.

    Quadrature nodes are too few to be binned as points: some bins would get two and others none.
    """
    spacings = np.diff(nodes)
    left_spacing = np.append(spacings[0], spacings)
    right_spacing = np.append(spacings, spacings[-1])
    lows = nodes - np.minimum(left_spacing / 2, right_spacing)
    highs = nodes + np.minimum(right_spacing / 2, left_spacing)
    intervals = np.column_stack([lows, highs])
    cumulative_weights = np.column_stack([np.cumsum(weights) - weights, np.cumsum(weights)])
    bin_count = min(len(nodes), int(np.clip(2 * np.sqrt(len(nodes)), 25, _MAX_BIN_COUNT)))
    edges = np.linspace(intervals.min(), intervals.max(), bin_count + 1)
    cdf = np.interp(edges, intervals.ravel(), cumulative_weights.ravel())
    return np.diff(cdf) / np.diff(edges), edges
