"""These tests run the benchmark harness on synthetic timings."""

import json
import re

import numpy as np
import pytest

import bench.jobs
from bench import catalog
from bench.catalog import Case, Tier, select_jobs
from bench.check import find_regressions
from bench.history import load_latest_records
from bench.report import classify_result, format_table
from bench.scaling import fit_exponent, group_series


def create_record(n, seconds, baseline_seconds=1.0, target=None, bandwidth_fraction=None):
    return {
        "id": f"job[n={n}]",
        "name": "job",
        "parameters": {"n": n, "threads": "all"},
        "seconds": seconds,
        "throughput": n / seconds,
        "unit": "entries/s",
        "peak_bytes": 1000,
        "bandwidth_share": bandwidth_fraction,
        "baselines": {"NumPy": {"seconds": baseline_seconds, "target": target}},
    }


def test_regression_requires_three_slow_trials_of_four():
    ratios = {
        "unchanged": iter([1.05]),
        "noisy": iter([2.0, 1.6, 1.1, 0.9]),
        "slow": iter([1.4, 1.9, 1.5]),
        "slow after first trial": iter([1.15, 1.5, 1.5, 1.6]),
    }

    def run_trial(job_ids):
        return {job_id: next(ratios[job_id]) for job_id in job_ids}

    assert find_regressions(run_trial, ratios, 1.2) == {"slow": 1.5, "slow after first trial": 1.5}


@pytest.mark.parametrize(
    "record, expected",
    [
        (create_record(8000, 0.5, target=2), "met"),
        (create_record(8000, 0.6, target=2, bandwidth_fraction=0.8), "MISSED"),
        (create_record(8000, 0.6, target=2, bandwidth_fraction=0.95), "at the memory's limit"),
        (
            create_record(1, 0.6, target=2, bandwidth_fraction=0.95)
            | {"parameters": {"shape": "5000x20000"}},
            "at the memory's limit",
        ),
        (create_record(2000, 1.00005), "SLOWER"),
        (create_record(100, 1.00005), "ok"),
        (create_record(100, 1.0002), "SLOWER"),
    ],
)
def test_result_classification(record, expected):
    assert classify_result(record, record["baselines"]["NumPy"]) == expected


def test_table_sorts_worst_ratio_first():
    table = format_table(
        [create_record(1, 0.25, target=2), create_record(2, 0.002), create_record(3, 0.8, target=2)]
    )
    job_ids = [row.split("`")[1] for row in table.splitlines()[2:]]
    assert job_ids == [f"job[n={n}]" for n in (3, 1, 2)]
    assert "2 ms" in table


def test_fitted_exponent_matches_quadratic_timings():
    records = [create_record(n, 1e-9 * n**2) for n in (8000, 100, 2000, 4000)]
    [series] = group_series(records)["job"].values()
    assert fit_exponent(series) == pytest.approx(2)


def test_history_returns_latest_record_from_same_machine(tmp_path):
    for day, node in [(2, "local"), (1, "local"), (3, "remote")]:
        run = {
            "machine_info": {"node": node},
            "datetime": f"2027-01-0{day}",
            # The literal keys pin the format of existing history files.
            "benchmarks": [{"extra_info": {"id": "job", "seconds": day, "yardstick": 1}}],
        }
        (tmp_path / f"{-day}.json").write_text(json.dumps(run))
    assert load_latest_records(tmp_path, ("local", *[None] * 5))["job"]["seconds"] == 2
    assert load_latest_records(tmp_path, ("unknown", *[None] * 5)) == {}
    assert load_latest_records(tmp_path / "missing", ("local", *[None] * 5)) == {}


@pytest.mark.parametrize("baseline_result", [[1.0, 2.1], [1.0, np.nan]])
def test_mismatched_baseline_result_is_rejected(baseline_result):
    case = Case(list, 1, "calls", tolerance=1e-3)
    with pytest.raises(AssertionError, match="differs from that of baseline 'NumPy'"):
        case.verify_result("NumPy", [1.0, 2.0], baseline_result)


def test_smoke_tier_includes_every_benchmark():
    smoke_names = {job.name for job in select_jobs(Tier.SMOKE)}
    assert {job.name for job in select_jobs(Tier.FULL)} == smoke_names


def test_import_failure_in_working_tree_raises_even_for_unselected_module(tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text("from fastamp import missing_name")
    monkeypatch.setattr(bench.jobs, "__path__", [*bench.jobs.__path__, str(tmp_path)])
    with pytest.raises(ValueError, match=re.escape("bench.jobs.broken: ImportError")):
        select_jobs(Tier.CHECK, ["symv"])


def test_benchmark_name_defaults_to_function_name(monkeypatch):
    monkeypatch.setattr(catalog, "_REGISTRY", [])

    @catalog.benchmark(smoke=catalog.grid(n=100))
    def posterior_mean(n):
        raise NotImplementedError

    jobs = catalog.get_registered_jobs(catalog.Tier.SMOKE)
    assert list(jobs) == ["posterior-mean[n=100,threads=all]"]
