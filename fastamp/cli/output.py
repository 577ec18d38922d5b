"""Print results as text tables or JSON."""

import enum
import json
import math
from pathlib import PurePath
from typing import Any

import numpy as np

# Exceeds the width of any table, so that Rich neither wraps nor truncates a value.
_CONSOLE_WIDTH = 10_000


def print_table(rows: list[dict[str, Any]], title: str | None = None) -> None:
    """Print `rows` with their keys as column headers, regardless of the terminal width."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(width=_CONSOLE_WIDTH, markup=False, emoji=False, highlight=False)
    if title:
        console.print(title, style="bold")
    rows = _to_json_value(rows)
    keys = list(dict.fromkeys(key for row in rows for key in row))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for key in keys:
        is_text = any(isinstance(row.get(key), str) for row in rows)
        table.add_column(key.replace("_", " "), justify="left" if is_text else "right")
    for row in rows:
        table.add_row(*(_format_value(row.get(key)) for key in keys))
    if rows:
        console.print(table)


def print_json(value: Any) -> None:
    """Print strict JSON, in which NaN and infinity are null."""
    print(json.dumps(_to_json_value(value), indent=2, allow_nan=False))


def _to_json_value(value: Any) -> Any:
    match value:
        case np.ndarray() | np.generic():
            return _to_json_value(value.tolist())
        case dict():
            return {str(key): _to_json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [_to_json_value(item) for item in value]
        case float() if not math.isfinite(value):
            return None
        case enum.Enum() | PurePath():
            return str(value)
    return value


def _format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-4 <= abs(value) < 1e6 else f"{value:.1e}"
    return "-" if value is None else str(value)
