"""Report the rows of a comparison as a table, as JSON or as a plot."""

import sys
from pathlib import Path
from typing import Any

from typer import Exit

from fastamp.experiments.table import (
    KEY_COLUMNS,
    Row,
    expand_rows,
    is_rectangular,
    make_table,
)

from .output import print_json, print_table

_TITLE_COLUMNS = ("noise", "prior", "column_prior", "aspect_ratio", "snr", "n")
_NESTED_FIELDS = ("curves", "trial_rows")
_AXIS_NAMES = ("snr", "assumed_snr", "aspect_ratio", "n", "iteration")
_OPTIMUM_FORMAT = "; Bayes-optimal overlap {bayes_optimal_overlap:.4f}, mse {bayes_optimal_mse:.4f}"


def check_plot_options(
    path: Path | None, against: str = "snr", table_path: Path | None = None
) -> None:
    """Validate the plot options, so that an error is raised before the computation."""
    if against.replace("-", "_") not in _AXIS_NAMES:
        raise ValueError(
            f"--against must be snr, assumed-snr, aspect-ratio, n or iteration, not {against!r}"
        )
    if path:
        from fastamp.experiments.plots.figures import check_figure_path

        check_figure_path(path)
        if table_path and table_path.resolve() == path.resolve():
            raise ValueError(f"{path} cannot be both the table and the plot; use two paths")


def save_score_plot(rows: list[Row], path: Path | None, against: str) -> None:
    """Plot mse and overlap to `path`, unless it is `None`."""
    if path:
        from fastamp.experiments.plots import plot_scores

        table = make_table(rows, per_iteration=against == "iteration")
        save_and_report_figure(plot_scores(table, against.replace("-", "_")), path)


def save_and_report_figure(figure_or_axes: Any, path: Path) -> None:
    """Save a figure, and print its path to standard error."""
    from fastamp.experiments.plots import save_figure

    save_figure(figure_or_axes, path)
    print(f"Saved {path}", file=sys.stderr)


def print_rows(
    rows: list[Row], as_json: bool, per_iteration: bool = False, per_trial: bool = False
) -> None:
    """Print the rows, with notes and errors on standard error."""
    output_rows = expand_rows(rows, per_iteration, per_trial)
    if as_json:
        print_json(
            [{name: row[name] for name in row if name not in _NESTED_FIELDS} for row in output_rows]
        )
    else:
        constant_columns = [
            name for name in _TITLE_COLUMNS if len({row.get(name) for row in rows}) == 1
        ]
        title = ", ".join(
            _format_title_item(name, rows[0]) for name in constant_columns if name in rows[0]
        )
        if rows and "bayes_optimal_mse" in rows[0]:
            title += _OPTIMUM_FORMAT.format_map(rows[0])
        print_table([_select_columns(row, constant_columns) for row in output_rows], title)
    messages = ((row["algorithm"], row.get(column)) for row in rows for column in ("note", "error"))
    for algorithm, message in dict.fromkeys(messages):
        if message:
            print(f"{algorithm}: {message}", file=sys.stderr)


def exit_if_failed(rows: list[Row]) -> None:
    """Exit with status 1 if any row has an error, so that scripts can detect missing scores."""
    if any(row["error"] for row in rows):
        raise Exit(1)


def _format_title_item(name: str, row: Row) -> str:
    if name == "n":
        return f"{'M' if is_rectangular(row) else 'N'} = {row[name]:,}"
    return f"{name.replace('_', ' ')} {row[name]}"


def _select_columns(row: Row, title_columns: list[str]) -> Row:
    names = (
        name
        for name in [*KEY_COLUMNS, "trial", "iteration"]
        if name not in [*title_columns, "assumed_snr"]
    )
    selected = {name: row[name] for name in names if name in row}
    for score in (score for score in ("overlap", "column_overlap", "mse") if score in row):
        selected[score] = row[score]
        if row.get("trials", 0) > 1 or row.get(f"{score}_error"):
            selected[f"{score} ±"] = row[f"{score}_error"]
        if f"theory_{score}" in row:
            selected[f"theory {score}"] = row[f"theory_{score}"]
    return selected if "iteration" in row else {**selected, "status": row["status"]}
