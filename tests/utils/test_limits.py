"""Memory and CPU limits from control groups and `ulimit`."""

import math
import subprocess
import sys

import pytest

import fastamp as fa
from fastamp_kernels import cgroups, threads

VERSION_1_UNLIMITED = str(2**63 - 4096)


@pytest.fixture
def cgroup_writer(tmp_path, monkeypatch):
    """Return a function that writes a control group tree for a process in /job/step."""

    def write_files(controllers, files):
        for name, text in {
            "membership": f"9:pids:/other\n1:{controllers}:/job/step",
            **files,
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "_MOUNT_DIRECTORY", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP_FILE", tmp_path / "membership")
    return write_files


@pytest.mark.parametrize("limited_group", [".", "job", "job/step"])
@pytest.mark.parametrize(
    ("controller", "limit_file", "statistic", "unlimited"),
    [
        ("", "memory.max", "anon", "max"),
        ("memory", "memory.limit_in_bytes", "total_rss", VERSION_1_UNLIMITED),
    ],
)
def test_memory_limit_of_any_ancestor_applies(
    cgroup_writer, limited_group, controller, limit_file, statistic, unlimited
):
    files = {}
    for group in (".", "job", "job/step"):
        directory = f"./{controller}/{group}"
        files[f"{directory}/{limit_file}"] = 300_000_000 if group == limited_group else unlimited
        files[f"{directory}/memory.stat"] = f"cache 5\n{statistic} 200000000"
    cgroup_writer(controller, files)
    with pytest.raises(MemoryError, match=r"0\.10 GB is available"):
        fa.SpikedModel(4.0).sample(10**7)


@pytest.mark.parametrize(
    ("controllers", "files", "expected"),
    [
        ("", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("", {"cpu.max": "50000 100000", "job/step/cpu.max": "400000 100000"}, 1),
        (
            "cpu,cpuacct",
            {"cpu/job/cpu.cfs_quota_us": 200000, "cpu/job/cpu.cfs_period_us": 100000},
            2,
        ),
        ("cpu", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, math.inf),
    ],
)
def test_cpu_quota_limits_thread_count(cgroup_writer, monkeypatch, controllers, files, expected):
    cgroup_writer(controllers, files)
    monkeypatch.setattr(threads, "_get_cpu_quota", cgroups.read_cpu_quota)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    assert fa.thread_count() == min(expected, 64)


def test_no_control_groups_means_no_limit(cgroup_writer):
    assert cgroups.read_memory_headroom() == cgroups.read_cpu_quota() == math.inf


@pytest.mark.skipif(sys.platform != "linux", reason="needs enforced resource limits")
@pytest.mark.parametrize(("limit", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_resource_limit_rejects_a_sample_before_allocating(limit, usage):
    script = f"""
import resource, psutil, fastamp as fa
resource.setrlimit(resource.{limit}, (psutil.Process().memory_info().{usage} + 10**8, -1))
fa.SpikedModel(4.0).sample(10**7)
"""
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "0.10 GB is available" in stderr
