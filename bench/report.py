"""The report tabulates each speedup with its target, worst first."""

import math

from .timing import Record

_SATURATED_BANDWIDTH_FRACTION = 0.9
_SMALL_SIZE_LIMIT = 2000
_SMALL_SIZE_TOLERANCE_SECONDS = 1e-4
_JOB_COLUMNS = ("benchmark", "time", "throughput", "peak memory", "of bandwidth")
_BASELINE_COLUMNS = ("baseline", "ratio", "target", "verdict")


def classify_result(record: Record, baseline: Record) -> str:
    """Return the status of a job relative to one baseline.

    Without a target, the job must be as fast as the baseline, within 0.1 ms if N < 2000.
    """
    seconds, baseline_seconds, target = record["seconds"], baseline["seconds"], baseline["target"]
    size = record["parameters"].get("n", 0)
    if baseline_seconds >= (target or 1) * seconds:
        return "met" if target else "ok"
    if (record["bandwidth_share"] or 0) >= _SATURATED_BANDWIDTH_FRACTION:
        return "at the memory's limit"
    if target:
        return "MISSED"
    is_within_tolerance = seconds - baseline_seconds <= _SMALL_SIZE_TOLERANCE_SECONDS
    return "ok" if size < _SMALL_SIZE_LIMIT and is_within_tolerance else "SLOWER"


def format_table(records: list[Record]) -> str:
    """Format a Markdown table: rows with a target, then other comparisons, then the other jobs."""
    keyed_rows = []
    for record in records:
        bandwidth_fraction = record["bandwidth_share"]
        job_cells = [
            f"`{record['id']}`",
            _format_quantity(record["seconds"], "s"),
            _format_quantity(record["throughput"], f" {record['unit']}"),
            _format_quantity(record["peak_bytes"], "B"),
            f"{bandwidth_fraction:.0%}" if bandwidth_fraction else "",
        ]
        for name, baseline in record["baselines"].items():
            speedup, target = baseline["seconds"] / record["seconds"], baseline["target"]
            status = classify_result(record, baseline)
            row = [*job_cells, name, _format_ratio(speedup), _format_ratio(target), status]
            keyed_rows.append(((not target, speedup / (target or 1)), row))
        if not record["baselines"]:
            keyed_rows.append(((True, math.inf), [*job_cells, "", "", "", ""]))
    header = [*_JOB_COLUMNS, *_BASELINE_COLUMNS]
    rows = [header, ["---"] * len(header), *(row for _, row in sorted(keyed_rows))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows)


def _format_ratio(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×"


def _format_quantity(value: float, unit: str) -> str:
    """Format `value` with three significant digits and an SI prefix."""
    exponent = min(max(math.floor(math.log10(value or 1) / 3), -2), 4)
    return " ".join(f"{value / 1000**exponent:.3g} {'µm kMGT'[exponent + 2]}{unit}".split())
