"""Sweeps whose noise comes from a user's function."""

import threading
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
import pytest
from scipy import sparse

import fastamp as fa
from fastamp.experiments import sweeping

MODEL = fa.SpikedModel(4.0)


def sample_wigner(n, rng):
    entries = rng.standard_normal((n, n))
    return (entries + entries.T) / (2 * n) ** 0.5


def run_sweep(sampler, model=MODEL, **options):
    options |= {"trials": 2, "init": 0.5, "iterations": 2, "sampler": sampler}
    return fa.sweep(model, fa.GaussianAMP(), 60, **options)


def test_file_resumes_with_equivalent_function_only(tmp_path, monkeypatch):
    path = tmp_path / "sweep.csv"
    expected, contents = run_sweep(sample_wigner, output=path), path.read_bytes()
    assert expected["error"].isna().all()
    assert expected["theory_mse"].equals(run_sweep("haar")["theory_mse"])
    monkeypatch.setattr(sweeping, "run_trials", None)
    resumed = run_sweep(lambda n, rng: sparse.csr_array(sample_wigner(n, rng)), output=path)
    pd.testing.assert_frame_equal(resumed, expected)
    for model in (MODEL, fa.SpikedModel(5.0)):
        with pytest.raises(ValueError, match="sampler returned different noise"):
            run_sweep(lambda n, rng: 1.001 * sample_wigner(n, rng), model, output=path)
    with pytest.raises(ValueError, match=r"sampler=custom, but this sweep has sampler=haar"):
        run_sweep("haar", output=path)
    assert path.read_bytes() == contents


def test_functions_of_one_size_are_distinguished(tmp_path):
    def make_sampler(scale):
        return lambda n, rng: {60: scale}[n] * sample_wigner(n, rng)

    run_sweep(make_sampler(1.0), output=tmp_path / "sweep.csv")
    with pytest.raises(ValueError, match="different noise"):
        run_sweep(make_sampler(2.0), output=tmp_path / "sweep.csv")


def test_invalid_function_fails_its_cells_and_can_be_corrected(tmp_path):
    options = {"output": tmp_path / "sweep.csv", "per_trial": True}
    failed = run_sweep(lambda n, rng: rng.standard_normal((n, n)), **options)
    assert failed["error"].str.contains("not symmetric").all()
    assert run_sweep(sample_wigner, **options)["error"].isna().all()


def test_unpicklable_function_is_rejected_for_process_pool():
    lock = threading.Lock()
    with ProcessPoolExecutor(1) as pool, pytest.raises(TypeError, match="cannot be sent"):
        run_sweep(lambda n, rng: lock, executor=pool)
