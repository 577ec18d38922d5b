"""Plot a sweep's overlap and mse: theory as lines, and simulation as points with error bars."""

# Lets `inspect.signature` read annotations that name the lazily imported pandas.
from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.interpolate import PchipInterpolator

from fastamp.experiments.table import summarize_trials
from fastamp.models import SpikedModel
from fastamp.utils.types import Floats

from .figures import COLORS, get_or_create_axes
from .labels import format_label
from .optimum import OptimalCurve, compute_optimal_curves

if TYPE_CHECKING:
    from pandas import DataFrame

_AXIS_LABELS = {
    "snr": "SNR $λ_*$",
    "assumed_snr": "assumed SNR $λ$",
    "aspect_ratio": "aspect ratio $M/N$",
    "n": "$N$",
    "iteration": "iteration",
}
_SCORE_LABELS = {"mse": "MSE", "overlap": "overlap", "column_overlap": "column overlap"}
_PANEL_COLUMNS = ("noise", "prior", "column_prior")
_MODEL_COLUMNS = (*_PANEL_COLUMNS, "aspect_ratio", "snr", "n")
_SAMPLES_PER_INTERVAL = 16
# Estimators often coincide, so each has a distinct line style and an unfilled marker.
_LINE_STYLES: list[Any] = ["-", (0, (4, 4)), (4, (1, 2.5)), "-.", "-", (0, (2, 1.5))]
_MARKERS = "os^Dvx+P"
# Wide and underneath, so that it stays visible where an estimator is optimal.
_OPTIMUM_STYLE: dict[str, Any] = {"color": "0.8", "linewidth": 4.5, "zorder": 1.8}
_OPTIMUM_LABEL = "Bayes-optimal"


def plot_scores(
    table: DataFrame, against: str = "snr", *, models: Iterable[SpikedModel] = ()
) -> Figure:
    """Plot the mse and the overlap of a sweep, with one row of axes per noise and prior.

    Lines are predictions. Points are simulated means, with error bars of one standard error. A
    wide gray line is the Bayes-optimal score, where `theory.solve_replica` applies.

    Parameters
    ----------
    table : pandas.DataFrame
        A result of `sweep` or `read_sweep`, or a subset of its rows.
    against : {"snr", "assumed_snr", "aspect_ratio", "n", "iteration"}, default "snr"
        The column on the horizontal axis. "iteration" requires `per_iteration=True` in the call
        that created `table`.
    models : iterable of SpikedModel, optional
        The sweep's models. The Bayes-optimal line needs them only for a noise or a prior of a
        user-defined class, which `table` names but does not define.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure with the mse on the left and the overlap on the right, and then the columns'
        overlap if `table` has a rectangular model.

    Raises
    ------
    ValueError
        If `against` is unknown, or no row of `table` has a value for it.

    Examples
    --------
    >>> import fastamp as fa
    >>> from fastamp.experiments import plots
    >>> models = [fa.SpikedModel(snr) for snr in (2.0, 3.0, 4.0)]
    >>> figure = plots.plot_scores(fa.sweep(models, fa.OptimalSpectral(), 1000, trials=3))
    >>> [ax.get_ylabel() for ax in figure.axes]
    ['MSE', 'overlap']
    """
    panel_columns = [name for name in _PANEL_COLUMNS if name in table]
    scores = [score for score in _SCORE_LABELS if score in table]
    table = _add_curve_labels(table, against, panel_columns)
    panels = table.groupby(panel_columns, sort=False, dropna=False)
    labels = list(table["label"].unique())
    models = list(models)
    optima = [compute_optimal_curves(panel, against, models) for _, panel in panels]
    entry_count = len(labels) + any(optima)
    legend_column_count = max(
        1, min(entry_count, 100 // (max(len(format_label(label)) for label in labels) + 2), 6)
    )
    height = 2.9 * len(panels) + 0.6 + 0.22 * -(-entry_count // legend_column_count)
    figure = Figure(figsize=(5 * len(scores), height), layout="constrained")
    axes_grid = figure.subplots(len(panels), len(scores), squeeze=False, sharex=True, sharey="col")
    for axes_row, (names, panel), curves in zip(axes_grid, panels, optima, strict=True):
        for ax, score in zip(axes_row, scores, strict=True):
            _draw_curves(ax, panel, score, against, labels)
            _draw_optimal_curves(ax, curves, score)
            ax.set_title(_format_title(*names), fontsize="medium")
    for ax in axes_grid[:-1].flat:
        ax.set_xlabel("")
    _add_legend(
        figure,
        labels,
        any(optima),
        loc="outside upper center",
        ncols=legend_column_count,
        title=_format_caption(table),
    )
    return figure


def plot_score(
    table: DataFrame,
    score: str = "overlap",
    against: str = "snr",
    ax: Axes | None = None,
    *,
    models: Iterable[SpikedModel] = (),
) -> Axes:
    """Plot one score of a sweep on one pair of axes.

    Lines are predictions. Points are simulated means, with error bars of one standard error. Each
    algorithm has one curve per combination of the other columns that vary. A wide gray line is the
    Bayes-optimal score, where `theory.solve_replica` applies.

    Parameters
    ----------
    table : pandas.DataFrame
        A result of `sweep` or `read_sweep`, or a subset of its rows.
    score : {"overlap", "mse", "column_overlap"}, default "overlap"
        The column on the vertical axis.
    against : {"snr", "assumed_snr", "aspect_ratio", "n", "iteration"}, default "snr"
        The column on the horizontal axis. "iteration" requires `per_iteration=True` in the call
        that created `table`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. By default a new figure is created.
    models : iterable of SpikedModel, optional
        The sweep's models. The Bayes-optimal line needs them only for a noise or a prior of a
        user-defined class, which `table` names but does not define.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that contain the plot.

    Raises
    ------
    ValueError
        If `score` or `against` is unknown, or no row of `table` has a value for `against`.
    """
    if score not in _SCORE_LABELS or score not in table:
        raise ValueError(
            f'score must be "overlap" or "mse", or "column_overlap" for rectangular models, not '
            f"{score!r}"
        )
    table, ax = _add_curve_labels(table, against, []), get_or_create_axes(ax)
    labels = list(table["label"].unique())
    _draw_curves(ax, table, score, against, labels)
    has_optimum = _draw_optimal_curves(ax, compute_optimal_curves(table, against, models), score)
    _add_legend(ax, labels, has_optimum, fontsize="small")
    return ax


def _add_curve_labels(table: DataFrame, against: str, panel_columns: list[str]) -> DataFrame:
    """Return the rows to draw, with a `label` of the algorithm and the other varying columns."""
    if against not in _AXIS_LABELS:
        raise ValueError(f"against must be one of {', '.join(_AXIS_LABELS)}, not {against!r}")
    if against not in table:
        hint = "with per_iteration=True" if against == "iteration" else "from rectangular models"
        raise ValueError(f"table has no column {against}; create it {hint}")
    model_columns = [name for name in _MODEL_COLUMNS if name in table]
    table = summarize_trials(table).dropna(subset=against)
    if table.empty:
        raise ValueError(f"nothing to plot: no row of table has a value for {against}")
    if "iteration" in table and against != "iteration":
        table = table.drop_duplicates([*model_columns, "algorithm"], keep="last")
    label = table["algorithm"].astype(str)
    if against == "assumed_snr":  # all assumed snrs of one estimator form one curve
        label = label.str.replace(r"(, )?assumed_snr=[\d.e+-]+| at [\d.e+-]+$", "", regex=True)
    for name in model_columns:
        if name not in [against, *panel_columns] and table[name].nunique(dropna=False) > 1:
            suffix = f", {name.replace('_', ' ')} " + table[name].astype(str)
            label += suffix.where(table[name].notna(), "")
    return table.assign(label=label)


def _draw_curves(
    ax: Axes, table: DataFrame, score: str, against: str, labels: Sequence[str]
) -> None:
    for label, rows in table.sort_values(against).groupby("label", sort=False):
        line_style, marker_style = _get_curve_styles(labels.index(label))
        x, theory = rows[against], rows[f"theory_{score}"]
        if len(rows) > 1 and against in ("snr", "assumed_snr"):
            ax.plot(*_interpolate_curve(x.to_numpy(float), theory.to_numpy(float)), **line_style)
        elif len(rows) > 1:
            ax.plot(x, theory, **line_style)
        elif theory.notna().all():  # such as a one-step estimator, against the iteration
            ax.axhline(theory.iloc[0], **line_style)
        ax.errorbar(
            x, rows[score], rows[f"{score}_error"], linestyle="", elinewidth=0.9, **marker_style
        )
    ax.set(xlabel=_AXIS_LABELS[against], ylabel=_SCORE_LABELS[score])
    if against == "n" and _has_rectangular_rows(table):
        ax.set_xlabel("rows $M$")
    if against in ("n", "aspect_ratio"):
        ax.set_xscale("log")
    if against == "iteration":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(color="0.92")
    ax.spines[["top", "right"]].set_visible(False)


def _draw_optimal_curves(ax: Axes, curves: list[OptimalCurve], score: str) -> bool:
    """Draw the Bayes-optimal `score`, and return whether there is a line."""
    if score == "column_overlap":
        return False
    for curve in curves:
        scores = [getattr(solution, score) for solution in curve.values()]
        if len(scores) > 1:
            ax.plot(list(curve), scores, label=_OPTIMUM_LABEL, **_OPTIMUM_STYLE)
        else:
            ax.axhline(scores[0], label=_OPTIMUM_LABEL, **_OPTIMUM_STYLE)
    return bool(curves)


def _interpolate_curve(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Interpolate the predictions with a monotone cubic, which cannot overshoot at a threshold."""
    x, indices = np.unique(x, return_index=True)
    y = y[indices]
    is_finite = np.isfinite(y)
    if is_finite.sum() < 2:
        return x, y
    positions = np.arange((len(x) - 1) * _SAMPLES_PER_INTERVAL + 1) / _SAMPLES_PER_INTERVAL
    grid = np.interp(positions, np.arange(len(x)), x)
    curve = PchipInterpolator(x[is_finite], y[is_finite])(grid)
    # A missing prediction leaves a gap.
    return grid, np.where(np.isfinite(np.interp(grid, x, y)), curve, np.nan)


def _get_curve_styles(index: int) -> tuple[dict[str, Any], dict[str, Any]]:
    color, marker = COLORS[index % len(COLORS)], _MARKERS[index % len(_MARKERS)]
    line_style = {
        "color": color,
        "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)],
        "linewidth": 1.4,
    }
    return line_style, {
        "color": color,
        "marker": marker,
        "markersize": 4.5,
        "markerfacecolor": "none",
    }


def _add_legend(
    parent: Axes | Figure, labels: Sequence[str], has_optimum: bool, **options: Any
) -> None:
    styles = map(_get_curve_styles, range(len(labels)))
    handles = [
        Line2D([], [], **{**line_style, **marker_style}) for line_style, marker_style in styles
    ]
    if has_optimum:
        handles, labels = [*handles, Line2D([], [], **_OPTIMUM_STYLE)], [*labels, _OPTIMUM_LABEL]
    parent.legend(
        handles, list(map(format_label, labels)), frameon=False, handlelength=3, **options
    )


def _has_rectangular_rows(table: DataFrame) -> bool:
    return "aspect_ratio" in table and table["aspect_ratio"].notna().any()


def _format_title(noise: str, prior: str, column_prior: object = None) -> str:
    if not isinstance(column_prior, str):
        return format_label(f"noise: {noise}; prior: {prior}")
    noise = re.sub(r"(\.\d{4})\d{8,}", r"\1", noise)  # such as the factor of a rescaled spectrum
    return format_label(f"noise: {noise}\npriors: {prior}; {column_prior}")


def _format_caption(table: DataFrame) -> str:
    caption = "Lines: theory. Points: simulation"
    if table["n"].nunique() == 1:
        caption += f" at {'M' if _has_rectangular_rows(table) else 'N'} = {table['n'].iloc[0]:,}"
    if table["trials"].nunique() == 1 and (trials := table["trials"].iloc[0]) > 1:
        caption += f", mean ± standard error of {trials} trials"
    return f"{caption}."
