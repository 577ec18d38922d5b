"""This pytest-benchmark suite fails on an incorrect result, never on a timing."""

import numpy as np

from bench.history import CALIBRATION_KEY, save_working_tree
from bench.timing import measure_calibration, measure_job


def test_speed(benchmark, job):
    benchmark.group = job.name
    with job.prepare_case() as case:
        if benchmark.disabled:
            result = benchmark(case.candidate)
            assert np.isfinite(np.asarray(result, dtype=float)).all()
            for name, baseline in case.baselines.items():
                case.verify_result(name, result, baseline.function())
            return
        benchmark.extra_info.update(measure_job(job, case) | save_working_tree())
        benchmark.extra_info[CALIBRATION_KEY] = measure_calibration()
        seconds = benchmark.extra_info["seconds"]
        round_count = int(np.clip(1 / seconds, 1, 10))
        iteration_count = max(int(0.01 / seconds), 1)
        benchmark.pedantic(case.candidate, rounds=round_count, iterations=iteration_count)
