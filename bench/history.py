"""This module reads the timings that pytest-benchmark saves, and finds the code they timed."""

import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .snapshots import Snapshot, copy_working_tree, load_snapshot
from .timing import Record

# Saved history files store the calibration workload's time under this key.
CALIBRATION_KEY = "yardstick"

type MachineId = tuple[Any, ...]


def get_machine_id() -> MachineId:
    """Return the host name, Python version and CPU model, which comparable timings share."""
    from pytest_benchmark.plugin import pytest_benchmark_generate_machine_info

    return _extract_machine_id(pytest_benchmark_generate_machine_info())


@cache
def save_working_tree() -> Record:
    """Copy the working tree, and return the entries by which a record refers to the copy."""
    return {"snapshot": copy_working_tree().digests, "libraries": _get_library_versions()}


def load_saved_snapshot(record: Record) -> Snapshot | None:
    """Return the code that `record` timed, unless it is evicted or its libraries have changed."""
    if record.get("libraries") != _get_library_versions():
        return None
    return load_snapshot(record["snapshot"], "saved code")


@cache
def _get_library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("llvmlite", "numba", "numpy", "scipy")}


def load_latest_records(path: Path, machine_id: MachineId) -> dict[str, Record]:
    """Load the latest record of each job id from a result file or a directory of them."""
    runs = []
    for file_path in [path] if path.is_file() else sorted(path.rglob("*.json")):
        try:
            run = json.loads(file_path.read_bytes())
            if _extract_machine_id(run["machine_info"]) == machine_id:
                runs.append((run["datetime"], [entry["extra_info"] for entry in run["benchmarks"]]))
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{file_path} is not a pytest-benchmark result: {error!r}") from None
    runs.sort(key=lambda run: run[0])
    return {
        record["id"]: record
        for _, records in runs
        for record in records
        if CALIBRATION_KEY in record
    }


def _extract_machine_id(machine_info: dict[str, Any]) -> MachineId:
    cpu_info = machine_info.get("cpu", {})
    cpu_model = (cpu_info.get(key) for key in ("brand_raw", "family", "model", "count"))
    return machine_info.get("node"), machine_info.get("python_version"), *cpu_model
