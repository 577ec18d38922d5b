"""Plot the mismatched Bayes estimator's limits over the assumed and the true snr."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm

from fastamp.spectra import Spectrum
from fastamp.theory import bayes
from fastamp.utils.validation import check_number

from .figures import get_or_create_axes
from .labels import format_label

_QUANTITIES = ("mse", "overlap", "magnetization", "replica_overlap", "free_energy")
_GRID_SIZE = 300


def plot_phase_diagram(
    noise: Spectrum, quantity: str = "mse", max_snr: float = 6.0, ax: Axes | None = None
) -> Axes:
    """Plot a limit of the mismatched Bayes estimator over the assumed snr λ and the true snr λ*.

    The plot shows the boundaries of the three regimes and, if the noise has a positive detection
    threshold, the critical point where they meet.

    Parameters
    ----------
    noise : Spectrum
        The noise spectrum.
    quantity : {"mse", "overlap", "magnetization", "replica_overlap", "free_energy"}, default "mse"
        The field of `theory.bayes` that sets the color.
    max_snr : float, default 6.0
        Upper limit of both axes.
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
    ValueError
        If `quantity` is unknown, or `max_snr` is not positive and finite.
    """
    if quantity not in _QUANTITIES:
        raise ValueError(f"quantity must be one of {', '.join(_QUANTITIES)}, not {quantity!r}")
    max_snr = check_number("max_snr", max_snr, 0, strict=True)
    grid = max_snr * (np.arange(_GRID_SIZE) + 0.5) / _GRID_SIZE
    limits, ax = bayes(noise, grid[:, None], grid), get_or_create_axes(ax)
    # An mse above ½ is worse than that of the zero estimate.
    image = ax.imshow(
        getattr(limits, quantity),
        origin="lower",
        extent=(0, max_snr, 0, max_snr),
        aspect="auto",
        cmap="RdBu_r" if quantity == "mse" else "Blues",
        norm=TwoSlopeNorm(0.5, 0, 1) if quantity == "mse" else None,
    )
    ax.figure.colorbar(image, ax=ax, label=quantity.replace("_", " ").replace("mse", "MSE"))

    threshold = noise.edge_stieltjes**-2
    snrs = np.append(0, np.linspace(threshold or grid[0], max(max_snr, threshold), _GRID_SIZE))
    ax.plot(1 / np.maximum(snrs, snrs[1]), snrs, color="black")
    if threshold:
        ax.hlines(threshold, 1 / threshold, max(max_snr, 1 / threshold), color="black")
        # The three regimes meet at (λ, λ*) = (h̄², 1/h̄²).
        critical_point = (1 / threshold, threshold)
        ax.plot(*critical_point, "o", color="black", markerfacecolor="white", zorder=3)
        ax.annotate("critical point", critical_point, (6, 6), textcoords="offset points")
    ax.axline((0, 0), slope=1, color="0.4", linestyle=":")
    regimes = {
        "no estimate": limits.replica_overlap == 0,
        "follows the noise": (limits.replica_overlap > 0) & (limits.magnetization == 0),
        "finds the signal": limits.magnetization > 0,
    }
    for name, mask in regimes.items():
        if mask.mean() > 0.01:
            rows, columns = mask.nonzero()
            is_vertical = rows.std() > 1.5 * columns.std()
            position = (
                max(np.median(grid[columns]), (0.02 if is_vertical else 0.12) * max_snr),
                np.median(grid[rows]),
            )
            box_style = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1.5}
            ax.annotate(
                name, position, ha="center", va="center", rotation=90 * is_vertical, bbox=box_style
            )
    ax.set(xlim=(0, max_snr), ylim=(0, max_snr), xlabel="assumed SNR $λ$", ylabel="SNR $λ_*$")
    ax.set_title(format_label(f"mismatched Bayes estimator; noise: {noise}"), fontsize="medium")
    return ax
