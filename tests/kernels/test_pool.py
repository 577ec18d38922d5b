"""The thread pool, with compiled partitions and with Python ones."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastamp_kernels.jit import jit_uncached
from fastamp_kernels.pool import partitioned, run_parallel


def count_call(partition, partition_count, counts, failing_partition):
    counts[partition] += partition_count
    if partition == failing_partition:
        raise ValueError("the partition failed")


FUNCTIONS = pytest.mark.parametrize(
    "function", [count_call, partitioned(jit_uncached(count_call))], ids=["python", "compiled"]
)


@FUNCTIONS
def test_concurrent_callers_run_each_partition_once(function):
    def run_jobs(partition_count):
        counts = np.zeros(partition_count, int)
        for _ in range(300):
            run_parallel(function, partition_count, counts, -1)
        assert_array_equal(counts, 300 * partition_count)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(run_jobs, [1, 2, 3, 16]))


@FUNCTIONS
@pytest.mark.parametrize("failing_partition", range(3))
def test_exception_is_raised_after_all_partitions(function, failing_partition):
    counts = np.zeros(3, int)
    with pytest.raises(ValueError, match="the partition failed"):
        run_parallel(function, 3, counts, failing_partition)
    assert_array_equal(counts, 3)


def test_blocked_workers_wake_and_run_concurrently():
    barrier = threading.Barrier(3, timeout=60)
    for _ in range(2):
        run_parallel(lambda partition, partition_count: barrier.wait(), 3)
        time.sleep(0.01)


def test_partition_can_run_a_nested_job():
    counts = np.zeros((3, 4), int)
    run_parallel(lambda outer, _: run_parallel(count_call, 4, counts[outer], -1), 3)
    assert_array_equal(counts, 4)
