"""Create and save figures."""

import os
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from fastamp.io.atomic import write_atomically

# The Okabe–Ito palette, which is distinguishable with color vision deficiency.
COLORS = ("#D55E00", "#E69F00", "#CC79A7", "#009E73", "#0072B2", "#000000", "#56B4E9")


def get_or_create_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure if it is `None`."""
    return Figure(figsize=(6.4, 4.2), layout="constrained").subplots() if ax is None else ax


def escape_mathtext(text: object) -> str:
    """Escape dollar signs, so that Matplotlib does not parse `text` as mathtext."""
    return str(text).replace("$", r"\$")


def check_figure_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` as a `Path`, or raise if its format is unsupported or it is not writable."""
    path, formats = Path(path), FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"{path} has an unsupported image format; use .png, .pdf or .svg")
    directory = path.resolve().parent
    if path.is_dir() or not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise OSError(f"cannot write {path}; pass a file path in an existing, writable directory")
    return path


def save_figure(
    figure_or_axes: Figure | Axes, path: str | os.PathLike[str], dpi: float = 130
) -> None:
    """Save a figure atomically: if rendering fails, an existing file is unchanged.

    Parameters
    ----------
    figure_or_axes : matplotlib.figure.Figure or matplotlib.axes.Axes
        The figure, or axes whose entire figure is saved.
    path : str or path-like
        Output file. Its suffix, such as .png, .pdf or .svg, selects the format. PDF and PostScript
        files embed TrueType fonts.
    dpi : float, default 130
        Resolution of raster output, in dots per inch.

    Raises
    ------
    ValueError
        If Matplotlib does not support the suffix of `path`.
    OSError
        If `path` is a directory, or its directory is missing or not writable.
    """
    figure: Any = figure_or_axes.figure if isinstance(figure_or_axes, Axes) else figure_or_axes
    # Type 42 is TrueType. Publishers reject the default, Type 3.
    with (
        write_atomically(check_figure_path(path)) as temporary_path,
        rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}),
    ):
        figure.savefig(temporary_path, dpi=dpi)
