"""Plot a data table's leading components beside PCA's."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from fastamp.utils.types import Floats

from .figures import COLORS, escape_mathtext

# More points than this only overplot, so a scatter plot draws a random sample of the rows.
_MAX_POINT_COUNT = 20_000
_MAX_GROUP_COUNT = 20
_BIN_COUNT = 60
_GROUP_COLORS = [COLORS[index] for index in (4, 0, 3, 2, 1, 6, 5)]


class Groups:
    """The group of each row, as an index into `names` and `colors`."""

    def __init__(self, labels: ArrayLike | None, row_count: int) -> None:
        if labels is not None and np.shape(labels) != (row_count,):
            raise ValueError(
                f"labels must have shape ({row_count},), one for each row, got {np.shape(labels)}"
            )
        series = pd.Series(np.zeros(row_count) if labels is None else labels)
        self.indices, names = pd.factorize(series, sort=True, use_na_sentinel=False)
        if len(names) > _MAX_GROUP_COUNT:
            raise ValueError(
                f"labels must have at most {_MAX_GROUP_COUNT} distinct values, got {len(names):,}"
            )
        self.names = [] if labels is None else list(map(escape_mathtext, names))
        # tab20 alternates dark and light, so this order uses the ten dark colors first.
        many_colors = [colormaps["tab20"](index) for index in [*range(0, 20, 2), *range(1, 20, 2)]]
        palette = _GROUP_COLORS if len(names) <= len(_GROUP_COLORS) else many_colors
        self.colors = palette[: len(names)]


def plot_components(
    components: Sequence[Floats], titles: Sequence[str], groups: Groups, axes: Sequence[Axes]
) -> None:
    """Draw the first two columns of each of `components`, or a histogram of a single one."""
    edges = np.histogram_bin_edges([array[:, 0] for array in components], _BIN_COUNT)
    for array, title, ax in zip(components, titles, axes, strict=True):
        if array.shape[1] == 1:
            _plot_histogram(array[:, 0], edges, groups, ax)
        else:
            _plot_points(array, groups, ax)
        ax.set(title=title, xlabel="component 1")
        ax.spines[["top", "right"]].set_visible(False)
    for ax in axes[1:]:
        ax.sharex(axes[0])
        if components[0].shape[1] > 1:
            ax.sharey(axes[0])
        ax.autoscale()
    if groups.names:
        handles = [Line2D([], [], color=color, marker="o", ls="") for color in groups.colors]
        column_count = 1 + (len(handles) - 1) // 12
        axes[-1].legend(handles, groups.names, frameon=False, loc=(1.02, 0), ncols=column_count)


def _plot_histogram(values: Floats, edges: Floats, groups: Groups, ax: Axes) -> None:
    for index, color in enumerate(groups.colors):
        counts, _ = np.histogram(values[groups.indices == index], edges)
        ax.stairs(counts, edges, fill=True, color=color, alpha=0.6)
    ax.set_ylabel("rows")


def _plot_points(values: Floats, groups: Groups, ax: Axes) -> None:
    # The random order also keeps one group from covering the others.
    rows = np.random.default_rng(0).permutation(len(values))[:_MAX_POINT_COUNT]
    ax.scatter(
        values[rows, 0],
        values[rows, 1],
        s=np.clip(400 / np.sqrt(len(rows)), 2, 25),
        c=to_rgba_array(groups.colors)[groups.indices[rows]],
        alpha=np.clip(30 / np.sqrt(len(rows)), 0.25, 0.8),
        linewidths=0,
        rasterized=True,
    )
    ax.set_ylabel("component 2")
    if len(rows) < len(values):
        note = f"{len(rows):,} of {len(values):,} rows"
        ax.text(1, 0.01, note, transform=ax.transAxes, ha="right", va="bottom", size="small")
