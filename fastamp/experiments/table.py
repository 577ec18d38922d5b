"""Aggregate the outcomes of trials into a table."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastamp.utils.types import Floats

from .trials import Outcome

if TYPE_CHECKING:
    from pandas import DataFrame

type Row = dict[str, Any]

KEY_COLUMNS: dict[str, type] = {
    "noise": str,
    "prior": str,
    "column_prior": str,
    "aspect_ratio": float,
    "snrs": str,
    "spike": int,
    "snr": float,
    "algorithm": str,
    "assumed_snr": float,
    "n": int,
}
_SCORE_COLUMNS = [
    *(
        f"{prefix}{score}{suffix}"
        for prefix in ("", "theory_")
        for score in ("overlap", "mse")
        for suffix in ("", "_error")
    ),
    *("column_overlap", "column_overlap_error", "theory_column_overlap"),
]
#: The columns of a table that has both a rectangular and a rank-k model.
ALL_COLUMNS: dict[str, type] = {
    **KEY_COLUMNS,
    "trials": int,
    "iterations": float,
    **dict.fromkeys(_SCORE_COLUMNS, float),
    **dict.fromkeys(["status", "theory_status", "note", "error"], str),
}
#: The columns that only a rank-k model needs.
SPIKE_COLUMNS = ("snrs", "spike")
#: The columns of a table that has a rectangular model and no rank-k one.
RECTANGULAR_COLUMNS = {
    name: dtype for name, dtype in ALL_COLUMNS.items() if name not in SPIKE_COLUMNS
}
#: The columns of every table.
COLUMNS = {
    name: dtype
    for name, dtype in RECTANGULAR_COLUMNS.items()
    if not ("column_" in name or name == "aspect_ratio")
}
_SIMULATED_SCORES = ("overlap", "mse", "column_overlap")
#: The columns that only an aggregate of trials has.
AGGREGATE_COLUMNS = ("trials", *(f"{score}_error" for score in _SIMULATED_SCORES))


def get_row_key(row: Row) -> tuple[Any, ...]:
    """Return the values of a row's key columns."""
    return tuple(map(row.get, KEY_COLUMNS))


def is_rectangular(row: Row) -> bool:
    """Check whether a row, or its key columns, describe a rectangular model."""
    return row.get("aspect_ratio") is not None


def has_spike(row: Row) -> bool:
    """Check whether a row, or its key columns, describe one spike of a rank-k model."""
    return row.get("spike") is not None


def select_columns(rows: Sequence[Row]) -> dict[str, type]:
    """Return the columns that these rows need."""
    columns = RECTANGULAR_COLUMNS if any(map(is_rectangular, rows)) else COLUMNS
    if not any(map(has_spike, rows)):
        return columns
    names = {*columns, *SPIKE_COLUMNS}
    return {name: dtype for name, dtype in ALL_COLUMNS.items() if name in names}


def summarize_outcomes(key_columns: Row, runs: Sequence[Outcome], theory: Outcome) -> Row:
    """Aggregate a cell's outcomes: per-iteration scores in "curves", final ones in the columns."""
    curves = {f"theory_{name}": curve for name, curve in theory.curves.items()}
    error = next((outcome.error for outcome in [*runs, theory] if outcome.error), None)
    # The mean of only those trials that did not fail would be biased.
    has_scores = bool(runs) and not any(run.error for run in runs)
    if has_scores:
        for score in runs[0].curves:
            values = _pad_curves([run.curves[score] for run in runs])
            curves[score] = values.mean(axis=0)
            if len(runs) > 1:
                curves[f"{score}_error"] = values.std(axis=0, ddof=1) / math.sqrt(len(runs))
    scores = [name for name in _SCORE_COLUMNS if name in select_columns([key_columns])]
    return {
        **key_columns,
        "trials": len(runs),
        "iterations": sum(run.iterations for run in runs) / len(runs) if has_scores else None,
        **{score: float(curves[score][-1]) if score in curves else None for score in scores},
        "status": "failed" if error else _format_status_counts(run.status for run in runs),
        "theory_status": theory.status,
        "note": theory.note,
        "error": error,
        "curves": {name: curve.tolist() for name, curve in curves.items()},
    }


def tabulate_trials(key_columns: Row, runs: Sequence[Outcome], theory: Outcome) -> list[Row]:
    """Return a row for each trial of a cell, which the cell's row holds in "trial_rows"."""
    return [
        summarize_outcomes(key_columns, [run], theory) | {"trial": trial, "trials": len(runs)}
        for trial, run in enumerate(runs)
    ]


def merge_trial_rows(trial_rows: list[Row]) -> Row:
    """Return a cell's row from the result of `tabulate_trials`, keeping any other fields."""
    runs, theories = zip(*map(_restore_outcomes, trial_rows), strict=True)
    shared = {name: value for name, value in trial_rows[0].items() if name != "trial"}
    return summarize_outcomes(shared, runs, theories[0]) | {"trial_rows": trial_rows}


def summarize_trials(table: DataFrame) -> DataFrame:
    """Aggregate a per-trial table as `sweep` does by default. Return any other one unchanged."""
    if "trial" not in table:
        return table
    keys = [name for name in [*KEY_COLUMNS, "iteration"] if name in table]
    groups = table.groupby(keys, sort=False, dropna=False)
    summary = groups.first().drop(columns="trial").assign(trials=groups.size())
    summary["iterations"] = groups["iterations"].mean(skipna=False)
    for score in (score for score in _SIMULATED_SCORES if score in table):
        summary[score] = groups[score].mean(skipna=False)
        summary[f"{score}_error"] = groups[score].sem(skipna=False)
    statuses = groups["status"].agg(_format_status_counts)
    summary["status"] = statuses.where(summary["error"].isna(), "failed")
    names = [*keys, *(name for name in RECTANGULAR_COLUMNS if name in summary)]
    return summary.reset_index()[names]


def expand_rows(rows: Iterable[Row], per_iteration: bool, per_trial: bool) -> Iterator[Row]:
    """Yield the row of each cell or of each trial, or one for each of its iterations."""
    for row in rows:
        items = [_get_trial_row(row, item) for item in row["trial_rows"]] if per_trial else [row]
        # All trials of a cell get the same length, so that each iteration's mean includes all.
        length = max(map(_get_curve_length, items))
        for item in items:
            yield from expand_iterations(item, length) if per_iteration else [item]


def expand_iterations(row: Row, length: int | None = None) -> Iterator[Row]:
    """Yield `length` rows, numbered from 1; by default one per iteration of the longest curve."""
    length = length or _get_curve_length(row)
    curves = {
        name: _pad_curves([curve], length)[0].tolist() for name, curve in row["curves"].items()
    }
    for index in range(length):
        scores = {name: curve[index] for name, curve in curves.items()}
        yield {**row, "iteration": index + 1, **scores}


def make_table(
    rows: Iterable[Row], per_iteration: bool = False, per_trial: bool = False
) -> DataFrame:
    """Create a DataFrame with one row per cell, and optionally per trial and per iteration."""
    import pandas as pd

    columns = select_columns(rows := list(rows))
    keys = {name: dtype for name, dtype in KEY_COLUMNS.items() if name in columns}
    if per_trial:
        keys["trial"] = int
        columns = {name: dtype for name, dtype in columns.items() if name not in AGGREGATE_COLUMNS}
    if per_iteration:
        keys["iteration"] = int
    columns, rows = keys | columns, expand_rows(rows, per_iteration, per_trial)
    # `spike` is empty for a scalar snr, so it needs pandas' nullable type.
    numeric_dtypes = {
        name: "Int64" if name == "spike" else dtype
        for name, dtype in columns.items()
        if dtype is not str
    }
    return pd.DataFrame(list(rows), columns=list(columns)).astype(numeric_dtypes)


def _get_trial_row(cell_row: Row, trial_row: Row) -> Row:
    """Return a trial's fields under the cell's labels, which may differ from the saved ones."""
    fields = {
        name: (cell_row if name in KEY_COLUMNS else trial_row)[name]
        for name in select_columns([cell_row])
        if name not in AGGREGATE_COLUMNS
    }
    return fields | {"trial": trial_row["trial"], "curves": trial_row["curves"]}


def _restore_outcomes(trial_row: Row) -> tuple[Outcome, Outcome]:
    """Return the run and the prediction of a trial's row."""
    curves = {name: np.array(curve) for name, curve in trial_row["curves"].items()}
    run_curves = {name: curves.pop(name) for name in _SIMULATED_SCORES if name in curves}
    theory_curves = {name.removeprefix("theory_"): curve for name, curve in curves.items()}
    # A run that has scores did not fail, so the error is the prediction's.
    error = trial_row["error"]
    run_error, theory_error = (None, error) if run_curves else (error, None)
    return (
        Outcome(run_curves, trial_row["status"], int(trial_row["iterations"] or 0), run_error),
        Outcome(theory_curves, trial_row["theory_status"], 0, theory_error, trial_row["note"]),
    )


def _get_curve_length(row: Row) -> int:
    return max(map(len, row["curves"].values()), default=1)


def _pad_curves(curves: Sequence[Floats], length: int | None = None) -> Floats:
    """Repeat each last score up to `length`, since a terminated run keeps its last estimate."""
    lengths = np.array([len(curve) for curve in curves])[:, None]
    indices = np.minimum(np.arange(length or lengths.max()), lengths - 1)
    return np.concatenate(curves)[lengths.cumsum(axis=0) - lengths + indices]


def _format_status_counts(statuses: Iterable[str | None]) -> str:
    counts = Counter(statuses).most_common()
    return ", ".join(f"{name} ({count})" if counts[1:] else str(name) for name, count in counts)
