"""The scaling plot shows throughput against N, with the fitted exponent of the run time."""

from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from .timing import Record

_MIN_SIZE_COUNT = 3
_COLUMN_COUNT = 3


def group_series(records: list[Record]) -> dict[str, dict[str, list[Record]]]:
    """Group `records` by benchmark name into series of three or more that differ only in N."""
    groups = defaultdict(list)
    for record in sorted(records, key=lambda record: record["parameters"].get("n", 0)):
        parameters = dict(record["parameters"])
        if parameters.pop("n", None):
            label = ", ".join(f"{key}={value}" for key, value in parameters.items())
            groups[record["name"], label.removesuffix(", threads=all")].append(record)
    series_by_name: dict[str, dict[str, list[Record]]] = defaultdict(dict)
    for (name, label), series in sorted(groups.items()):
        if len(series) >= _MIN_SIZE_COUNT:
            series_by_name[name][label] = series
    return series_by_name


def fit_exponent(series: list[Record]) -> float:
    """Fit p in time ∝ Nᵖ to the three largest sizes, where constant overhead matters least."""
    points = [(record["parameters"]["n"], record["seconds"]) for record in series]
    return float(np.polyfit(*np.log(points[-_MIN_SIZE_COUNT:]).T, 1)[0])


def plot_scaling(records: list[Record]) -> Figure | None:
    """Plot one panel per benchmark that has a series, or return None if none has."""
    series_by_name = group_series(records)
    if not series_by_name:
        return None
    row_count = -(-len(series_by_name) // _COLUMN_COUNT)
    figure = Figure(figsize=(4.2 * _COLUMN_COUNT, 3.1 * row_count), layout="constrained")
    for index, (name, series_by_label) in enumerate(series_by_name.items()):
        axes = figure.add_subplot(row_count, _COLUMN_COUNT, index + 1, xscale="log", yscale="log")
        for label, series in series_by_label.items():
            sizes = [record["parameters"]["n"] for record in series]
            throughputs = [record["throughput"] for record in series]
            baseline_throughputs = list(map(_compute_baseline_throughput, series))
            legend_label = f"{label}: time ∝ $N^{{{fit_exponent(series):.2f}}}$"
            [line] = axes.plot(sizes, throughputs, "o-", label=legend_label)
            axes.plot(sizes, baseline_throughputs, "--", color=line.get_color())
        axes.set(title=name, xlabel="N", ylabel=series[0]["unit"])
        axes.tick_params(axis="x", which="minor", labelbottom=sizes[-1] < 10 * sizes[0])
        axes.legend(fontsize=7, frameon=False)
    figure.suptitle("Throughput of fastamp (solid) and of its baselines (dashed)")
    return figure


def _compute_baseline_throughput(record: Record) -> float:
    """Return the throughput of the first baseline, or NaN if `record` has none."""
    baseline = next(iter(record["baselines"].values()), {"seconds": np.nan})
    return record["throughput"] * record["seconds"] / baseline["seconds"]
