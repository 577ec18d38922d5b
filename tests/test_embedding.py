"""fastamp in a host application's threads and processes, and in read-only installations."""

import contextlib
import importlib
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastamp as fa
import fastamp_kernels

LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, affinity and signals")

# Large enough for the kernels to use the pool.
JOB_SCRIPT = """
import fastamp as fa

def run_job(seed, prior=fa.priors.Rademacher(), n=200_000, sampler="haar"):
    model, algorithm = fa.SpikedModel(4.0, fa.spectra.Uniform(), prior), fa.CorrectAMP(prior)
    with fa.threads(2):
        result = fa.simulate(
            model, algorithm, n, init=0.3, iterations=3, sampler=sampler, rng=seed
        )
    return result.overlap.tolist()
"""
SETTINGS_SCRIPT = """
import multiprocessing, os, pickle, signal, warnings
import numba, numpy as np, scipy.sparse.linalg, scipy.special, threadpoolctl

def get_settings():
    return (
        dict(os.environ),
        {name: value for name, value in vars(numba.config).items() if name.isupper()},
        np.geterr(),
        np.get_printoptions(),
        pickle.dumps(np.random.get_state()),
        list(warnings.filters),
        signal.getsignal(signal.SIGINT),
        multiprocessing.get_start_method(allow_none=True),
        [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
    )
"""


@pytest.fixture
def script_runner(tmp_path):
    """Return a function that runs code fragments in a new process, and returns its stdout."""

    def run_script(*fragments, **variables):
        script = tmp_path / "script.py"
        script.write_text("\n".join(map(dedent, fragments)))
        merged = os.environ | variables
        environment = {name: str(value) for name, value in merged.items() if value is not None}
        process = subprocess.run(
            [sys.executable, script], env=environment, capture_output=True, text=True, timeout=240
        )
        assert process.returncode == 0, process.stderr
        return process.stdout.strip()

    return run_script


@pytest.fixture(scope="module")
def populated_cache():
    """Run the job once in this process, so that subprocesses load its kernels from disk."""
    namespace = {}
    exec(JOB_SCRIPT, namespace)
    namespace["run_job"](0)


def test_import_has_no_side_effects(script_runner, tmp_path):
    code = """
        import sys, threading
        before = get_settings()
        with numba.core.event.install_recorder("numba:compile") as compiled:
            import fastamp
        extras = {"pandas", "matplotlib", "typer", "rich", "dask", "h5py", "sklearn"}
        extras &= set(sys.modules)
        is_unchanged = get_settings() == before
        print(len(compiled.buffer), is_unchanged, threading.active_count(), list(extras))
    """
    assert script_runner(SETTINGS_SCRIPT, code, NUMBA_CACHE_DIR=tmp_path / "empty") == "0 True 1 []"


@pytest.fixture
def kernels_copy(tmp_path):
    """Copy the kernels without their cache. Scripts import the copy instead of the original."""
    source = Path(fastamp_kernels.__file__).parent
    ignore_cache = shutil.ignore_patterns("__pycache__")
    return Path(shutil.copytree(source, tmp_path / "fastamp_kernels", ignore=ignore_cache))


SINGLE_KERNEL_SCRIPT = """
    import fastamp
    from fastamp_kernels.diagonal import _interpolate_partition
    values = fastamp.spectra.Rademacher().eigenvalues(2).tolist()
    stats = _interpolate_partition.stats
    print(values, stats.cache_path is not None, len(stats.cache_hits))
"""


@LINUX_ONLY
def test_kernels_run_without_writable_cache_directory(script_runner, kernels_copy):
    # Root ignores permissions, but cannot create a directory at the path of a file.
    blocking_file = kernels_copy / "__pycache__"
    blocking_file.touch()
    output = script_runner(
        SINGLE_KERNEL_SCRIPT, HOME=blocking_file, XDG_CACHE_HOME=None, NUMBA_CACHE_DIR=None
    )
    assert output == "[-1.0, 1.0] False 0"


def test_edit_to_any_kernel_file_invalidates_cache(script_runner, kernels_copy):
    def count_cache_hits():
        output = script_runner(SINGLE_KERNEL_SCRIPT, NUMBA_CACHE_DIR=None)
        return output.removeprefix("[-1.0, 1.0] True ")

    before = [count_cache_hits(), count_cache_hits()]
    with (kernels_copy / "threads.py").open("a") as file:
        file.write("# edited\n")
    assert [*before, count_cache_hits()] == ["0", "1", "0"]


def test_second_process_compiles_nothing_for_built_in_priors(script_runner):
    prior_jobs = dedent("""
        from fastamp.priors import Discrete, GaussianMixture, Rademacher, SparseGaussian, Sphere
        mixture = GaussianMixture([0, 1], [1, 2])
        for prior in (Sphere(), Rademacher(), Discrete([0, 1]), SparseGaussian(0.1), mixture):
            for sampler in ("haar", "fast", "dense"):
                run_job(0, prior, 512, sampler)
    """)
    exec(JOB_SCRIPT + prior_jobs, {})
    code = f"""
        import numba
        with numba.core.event.install_recorder("numba:compile") as compiled:
            exec({JOB_SCRIPT + prior_jobs!r}, {{}})
        print(sorted({{event.data["dispatcher"].__name__ for _, event in compiled.buffer}}))
    """
    assert script_runner(code) == "[]"


@LINUX_ONLY
def test_forked_workers_finish_after_run_in_parent(script_runner, populated_cache):
    code = """
        import multiprocessing, threading
        serial = [run_job(seed) for seed in range(4)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            forked = pool.map_async(run_job, range(4)).get(120)
            print(threading.active_count() > 1, forked == serial)
    """
    assert script_runner(JOB_SCRIPT, code) == "True True"


def list_threading_layers():
    """List Numba's layers. OpenMP and TBB require system libraries that may be missing."""
    layers = ["workqueue"]
    for layer in ("omp", "tbb"):
        with contextlib.suppress(ImportError):
            importlib.import_module(f"numba.np.ufunc.{layer}pool")
            layers.append(layer)
    return layers


@pytest.mark.parametrize("layer", list_threading_layers())
def test_concurrent_runs_match_serial_runs(script_runner, populated_cache, layer):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        import numba
        numba.get_num_threads()  # starts the layer, as a user's own parallel code would
        with ThreadPoolExecutor(4) as pool:
            threaded = list(pool.map(run_job, range(8)))
        print(numba.threading_layer(), threaded == [run_job(seed) for seed in range(8)])
    """
    assert script_runner(JOB_SCRIPT, code, NUMBA_THREADING_LAYER=layer) == f"{layer} True"


@LINUX_ONLY
def test_worker_processes_use_one_thread(script_runner):
    code = """
        import multiprocessing, os
        import fastamp as fa
        core_count = len(os.sched_getaffinity(0))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(fa.thread_count() == core_count, pool.apply(fa.thread_count))
    """
    assert script_runner(code, NUMBA_NUM_THREADS=None) == "True 1"


@pytest.mark.parametrize("sampler", ["haar", "fast"])
def test_samples_and_results_are_independent_of_thread_count(sampler):
    def run_amp(thread_count):
        with fa.threads(thread_count):
            model = fa.SpikedModel(4.0, fa.spectra.Uniform(), fa.priors.Rademacher())
            sample = model.sample(300_007, rng=0, sampler=sampler)
            algorithm, start = fa.CorrectAMP(model.prior), sample.start(0.3)
            result = fa.run(sample.matrix, algorithm, init=start, iterations=3)
        return sample.signal, result.estimate

    serial, threaded = run_amp(1), run_amp(2)
    assert_array_equal(serial[0], threaded[0])
    assert_allclose(serial[1], threaded[1], rtol=0, atol=1e-10)


def test_run_preserves_global_settings_and_numba_threading(script_runner, populated_cache):
    code = """
        before = get_settings()
        run_job(0)
        is_unchanged = get_settings() == before
        multiprocessing.set_start_method("spawn")  # raises if it is already set

        @numba.njit(parallel=True)
        def sum_range(n):
            total = 0
            for i in numba.prange(n):
                total += i
            return total

        print(is_unchanged, sum_range(100), numba.get_num_threads())
    """
    assert script_runner(SETTINGS_SCRIPT, JOB_SCRIPT, code, NUMBA_NUM_THREADS=3) == "True 4950 3"


@LINUX_ONLY
def test_sigint_interrupts_run_and_next_run_succeeds(script_runner, populated_cache):
    code = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        expected, model = run_job(0), fa.SpikedModel(4.0, prior=fa.priors.Rademacher())
        sample = model.sample(2_000_000, rng=0, sampler="fast")
        steps = fa.iterate(sample.matrix, fa.GaussianAMP(model.prior), iterations=500, tol=0)
        step = next(steps)
        threading.Timer(0.05, os.kill, (os.getpid(), {signal.SIGINT:d})).start()
        try:
            for step in steps:
                pass
        except KeyboardInterrupt:
            print(step.iteration < 250, run_job(0) == expected)
    """
    assert script_runner(JOB_SCRIPT, code) == "True True"


@LINUX_ONLY
def test_thread_count_respects_affinity_and_numba_num_threads(script_runner):
    code = """
        import os
        import fastamp as fa
        before = fa.thread_count()
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(before, fa.thread_count())
    """
    assert script_runner(code, NUMBA_NUM_THREADS=1) == "1 1"
    assert script_runner(code, NUMBA_NUM_THREADS=1024) == f"{len(os.sched_getaffinity(0))} 1"


def test_threads_context_is_nestable_and_thread_local():
    default = fa.thread_count()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(int).result()
        with fa.threads(default + 5):
            with pytest.raises(KeyError), fa.threads(1):
                assert fa.thread_count() == 1
                raise KeyError
            assert fa.thread_count() == default + 5
            assert executor.submit(fa.thread_count).result() == default
    assert fa.thread_count() == default
    with pytest.raises(ValueError, match="at least 1"), fa.threads(0):
        pass
