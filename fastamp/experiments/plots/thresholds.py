"""Plot the impossible, the hard and the easy phase against a parameter of the prior."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fastamp.models import SpikedModel
from fastamp.priors import Prior, SparseGaussian
from fastamp.spectra import Spectrum
from fastamp.theory import find_thresholds, solve_replica
from fastamp.utils.validation import check_vector

from .figures import escape_mathtext, get_or_create_axes
from .labels import format_label

_DEFAULT_VALUES = np.linspace(0.005, 0.4, 40)
_IMPOSSIBLE_COLOR, _HARD_COLOR, _EASY_COLOR = "0.8", "#F3C677", "#D5EAF7"
_LINE_STYLES = {"algorithmic": "-", "information": "--", "spinodal": ":"}


def plot_thresholds(
    noise: Spectrum,
    make_prior: Callable[[float], Prior] = SparseGaussian,
    values: ArrayLike | None = None,
    parameter_name: str = "density",
    ax: Axes | None = None,
) -> Axes:
    """Plot the thresholds of `theory.find_thresholds`, and the phases between them.

    In the impossible phase no estimator correlates with the signal. In the hard phase OAMP from an
    uninformed start is not Bayes-optimal, and in the easy phase it is.

    Parameters
    ----------
    noise : Spectrum
        The noise spectrum, with a density and no atoms.
    make_prior : callable, default SparseGaussian
        Returns the prior for a value of the parameter.
    values : array_like of shape (k,), optional
        At least two values of the parameter. By default there are 40, from 0.005 to 0.4.
    parameter_name : str, default "density"
        Label of the horizontal axis.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Raises
    ------
    TypeError
        If `noise` is not a `Spectrum`, or `make_prior` is not a function that returns a `Prior`.
    ValueError
        If the noise has atoms, or `values` has fewer than two distinct finite numbers.
    """
    if not callable(make_prior):
        raise TypeError(
            "make_prior must be a function of the parameter, such as priors.SparseGaussian, got "
            f"{make_prior!r}"
        )
    grid = np.unique(check_vector("values", _DEFAULT_VALUES if values is None else values))
    if len(grid) < 2:
        raise ValueError(f"values must have at least two distinct numbers, got {grid.tolist()}")
    priors = [make_prior(value) for value in grid.tolist()]
    results = [find_thresholds(noise, prior) for prior in priors]
    # Below the information threshold the overlap is positive if, for one, the prior has a mean.
    impossible_limits = [
        result.information
        * (solve_replica(SpikedModel(result.information / 2, noise, prior)).overlap == 0)
        for prior, result in zip(priors, results, strict=True)
    ]
    phase_count = max(len(result.hard_phases) for result in results)
    hard_limits = np.full((phase_count, 2, len(grid)), np.nan)
    for index, result in enumerate(results):
        hard_limits[: len(result.hard_phases), :, index] = np.reshape(result.hard_phases, (-1, 2))
    last_snr = np.nanmax([*hard_limits.ravel(), *(result.algorithmic for result in results)])
    max_snr = 1.3 * last_snr or noise.variance

    ax = get_or_create_axes(ax)
    ax.fill_between(grid, 0, max_snr, facecolor=_EASY_COLOR, label="easy")
    for index, (lows, highs) in enumerate(hard_limits):
        ax.fill_between(grid, lows, highs, facecolor=_HARD_COLOR, label=None if index else "hard")
    if any(impossible_limits):
        ax.fill_between(grid, 0, impossible_limits, facecolor=_IMPOSSIBLE_COLOR, label="impossible")
    for name, style in _LINE_STYLES.items():
        snrs = [getattr(result, name) or np.nan for result in results]
        if np.isfinite(snrs).any():
            ax.plot(grid, snrs, style, color="black", linewidth=1.2, label=f"{name} threshold")
    ax.set(xlim=grid[[0, -1]], ylim=(0, max_snr), ylabel="SNR $λ_*$")
    ax.set_xlabel(escape_mathtext(parameter_name))
    ax.set_title(format_label(f"noise: {noise}"), fontsize="medium")
    ax.legend(loc="lower right", fontsize="small")
    return ax
