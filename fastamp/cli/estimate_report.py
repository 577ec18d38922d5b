"""The report of `fastamp estimate`, as JSON values and as text."""

import textwrap
from typing import Any

import numpy as np

from fastamp.estimation import Estimate
from fastamp.io import NamedMatrix
from fastamp.io.columns import list_names

from .output import print_table

_UNUSED_NOTE = "Constant or empty columns have zero loadings"

# An average of joint mixtures can have hundreds of components. `--json` has them all.
_MAX_PRIOR_WIDTH = 200


def summarize_estimate(result: Estimate, content: NamedMatrix) -> dict[str, Any]:
    noise = result.noise
    summary = {
        "n": len(result.components),
        "rank": result.rank,
        "eigenvalues": result.eigenvalues,
        "strength": result.strength,
        "snr": result.snr,
        "predicted_overlap": result.predicted_overlap,
        "spectral_overlap": result.spectral_overlap,
        "methods": result.methods,
        "statuses": result.statuses,
        "priors": [repr(prior) for prior in result.priors],
        "noise": {"mean": noise.mean, "variance": noise.variance, "support": noise.support},
        "fits": result.fits,
        "notes": result.notes,
    }
    if result.loadings is None:
        return summary
    names = content.column_names
    unused = [(names and names[index]) or str(index + 1) for index in result.unused_columns]
    # The library's note has indices from 0, since it received the values alone.
    notes = [
        f"{_UNUSED_NOTE} ({len(unused):,}): {list_names(unused)}." if _UNUSED_NOTE in note else note
        for note in result.notes
    ]
    return summary | {
        "row_count": len(result.components),
        "column_count": len(result.loadings),
        "singular_values": np.sqrt(result.eigenvalues),
        "column_overlap": result.column_overlap,
        "unused_columns": unused,
        "notes": notes,
    }


def print_report(summary: dict[str, Any]) -> None:
    is_table, noise = "column_count" in summary, summary["noise"]
    columns = {"singular value": "singular_values"} if is_table else {"eigenvalue": "eigenvalues"}
    columns |= {"strength": "strength", "snr": "snr"}
    if summary["fits"]:
        columns |= {"predicted overlap": "predicted_overlap", "PCA's": "spectral_overlap"}
        columns |= {"loadings' overlap": "column_overlap"} if is_table else {}
    columns |= {"method": "methods", "status": "statuses"}
    rows = [
        {"component": index + 1, **{title: summary[key][index] for title, key in columns.items()}}
        for index in range(summary["rank"])
    ]
    if is_table:
        title = "{row_count:,} rows, {column_count:,} columns, rank {rank}".format_map(summary)
        print_table(rows, title)
        print("Noise: singular values from {:.4g} to {:.4g}".format(*np.sqrt(noise["support"])))
    else:
        print_table(rows, f"N = {summary['n']:,}, rank {summary['rank']}")
        print(
            "Noise: eigenvalues from {:.4g} to {:.4g},".format(*noise["support"]),
            f"mean {noise['mean']:.4g}, variance {noise['variance']:.4g}",
        )
    if summary["fits"]:
        for index, prior in enumerate(summary["priors"]):
            print(textwrap.shorten(f"Prior of component {index + 1}: {prior}", _MAX_PRIOR_WIDTH))
    for note in summary["notes"]:
        print(note)
