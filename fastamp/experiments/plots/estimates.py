"""Plot the spectrum that `estimate` measured, with its priors or its components."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from fastamp.estimation import Estimate
from fastamp.priors import GaussianMixture, Prior

from .components import Groups, plot_components
from .figures import COLORS, get_or_create_axes
from .singular_values import plot_singular_values
from .spectrum import plot_spectrum

_MAX_PRIOR_COUNT = 3
# A mixture component with at most this standard deviation is drawn as a point mass.
_POINT_MASS_THRESHOLD = 0.02


def plot_estimate(found: Estimate, *, labels: ArrayLike | None = None) -> Figure:
    """Plot the noise spectrum and the outliers of an estimate, with its priors or its components.

    Parameters
    ----------
    found : Estimate
        A result of `fastamp.estimate`.
    labels : array_like of shape (M,), optional
        The group of each row, which selects its color. At most 20 are distinct.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure that starts with the spectrum, which for a data table is of singular values.
        For a data table, or with `labels`, PCA's components and the estimate's follow: a histogram
        at rank 1, and otherwise the first two, for up to 20,000 random rows. For a symmetric matrix
        without `labels`, the priors of up to three components follow, unless `found.fits` is false.

    Raises
    ------
    ValueError
        If `labels` has another length or too many groups.
    """
    if found.loadings is not None or labels is not None:
        return _plot_beside_pca(found, Groups(labels, len(found.components)))
    priors = found.priors[:_MAX_PRIOR_COUNT] if found.fits else ()
    figure = Figure(figsize=(6 + 3.4 * len(priors), 3.6), layout="constrained")
    widths = [1.8, *[1] * len(priors)]
    axes_grid = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)
    spectrum_ax, *prior_axes = axes_grid[0]
    plot_spectrum(found.noise, found.eigenvalues, spectrum_ax).set_title("spectrum")
    for index, (prior, ax) in enumerate(zip(priors, prior_axes, strict=True)):
        plot_prior(prior, ax).set_title(f"prior of component {index + 1}")
    return figure


def _plot_beside_pca(found: Estimate, groups: Groups) -> Figure:
    panel_count = 2 if found.rank else 0
    figure = Figure(figsize=(4.8 + 3.9 * panel_count, 3.8), layout="constrained")
    widths = [1.2, *[1] * panel_count]
    spectrum_ax, *axes = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
    if found.loadings is None:
        plot_spectrum(found.noise, found.eigenvalues, spectrum_ax)
    else:
        plot_singular_values(found.noise, found.eigenvalues, spectrum_ax)
    spectrum_ax.set_title(f"spectrum, rank {found.rank}")
    if found.rank:
        components = [found.spectral_components, found.components]
        plot_components(components, ["PCA", "fastamp"], groups, axes)
    return figure


def plot_prior(prior: Prior, ax: Axes | None = None) -> Axes:
    """Plot the distribution of a signal entry.

    Parameters
    ----------
    prior : Prior
        A Gaussian mixture, which includes every built-in prior, is drawn as its density and point
        masses. Any other prior is drawn as a histogram of 100,000 samples.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.
    """
    ax = get_or_create_axes(ax)
    if isinstance(prior, GaussianMixture):
        means, deviations, weights = prior.means, np.sqrt(prior.variances), prior.weights
        is_continuous = deviations > _POINT_MASS_THRESHOLD
        x = np.linspace(min(means - 4 * deviations) - 0.5, max(means + 4 * deviations) + 0.5, 801)
        z_scores = (x[:, None] - means[is_continuous]) / deviations[is_continuous]
        peak_heights = (weights[is_continuous] / deviations[is_continuous]) / np.sqrt(2 * np.pi)
        density = np.exp(-(z_scores**2) / 2) @ peak_heights
        ax.fill_between(x, density, color=COLORS[3], alpha=0.45, linewidth=0)
        ax.vlines(means[~is_continuous], 0, weights[~is_continuous], color=COLORS[3], linewidth=3)
    else:
        samples = prior.sample(100_000, np.random.default_rng(0))
        ax.hist(samples, 80, density=True, color=COLORS[3], alpha=0.45)
    ax.set(xlabel="entry of the signal", ylabel="density, or mass", ylim=(0, None))
    ax.spines[["top", "right"]].set_visible(False)
    return ax
