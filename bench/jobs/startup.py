"""These benchmarks time start-up, with a warm or cold Numba cache, and reading files."""

from functools import partial

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from bench.catalog import Baseline, Case, benchmark, grid
from bench.commands import Command
from bench.inputs import generate_spiked_matrix, get_temporary_directory
from fastamp.io import read_matrix

_SIMULATE_SOURCE = "import fastamp as fa; fa.simulate(fa.SpikedModel(4.0), fa.CorrectAMP(), 1000)"
_SYMV_SOURCE = (
    "import fastamp as fa, numpy as np; fa.kernels.symv(np.eye(9), np.ones(9), np.ones(9))"
)


@benchmark("import-fastamp", smoke=[{}], quick=[{}])
def build_import_fastamp_case():
    baseline = Baseline(Command("-c", "import numba, scipy.sparse.linalg"))
    return Case(Command("-c", "import fastamp"), 1, "calls", {"numba and SciPy": baseline})


@benchmark(
    "first-call",
    smoke=grid(of="kernel", cache="warm"),
    full=grid(of=["kernel", "api"], cache=["warm", "cold"]),
)
def build_first_call_case(of, cache):
    source = _SYMV_SOURCE if of == "kernel" else _SIMULATE_SOURCE
    return Case(Command("-c", source, cold_cache=cache == "cold"), 1, "calls")


@benchmark(
    "command",
    smoke=grid(name=["simulate", "predict", "estimate", "sweep"], cache="warm"),
    check=grid(name="predict", cache="warm"),
    full=grid(name="estimate", cache=["warm", "cold"])
    + grid(name=["simulate", "sweep", "figure"], cache="warm"),
)
def build_command_case(name, cache):
    directory, arguments = get_temporary_directory(), []
    if name == "estimate":
        np.save(directory / "y.npy", generate_spiked_matrix(2000)[0])
        arguments = [directory / "y.npy", "-o", directory / "x.npy"]
    elif name == "figure":
        arguments = ["-o", directory / "figure.png"]
    return Case(Command("-m", "fastamp", name, *arguments, cold_cache=cache == "cold"), 1, "calls")


def _write_csv(path, matrix):
    np.savetxt(path, matrix, "%.17g", ",")


def _write_table(path, matrix):
    table = pd.DataFrame(matrix.reshape(-1, 10).round(4))
    table.add_prefix("feature ").add_prefix("sample ", axis=0).to_csv(path)


def _read_csv(path):
    return pd.read_csv(path, header=None).to_numpy()


# For each suffix: its writer, and the label and the function of the baseline.
_FORMATS = {
    "npy": (np.save, "numpy.load", np.load),
    "mat": (
        lambda path, matrix: scipy.io.savemat(path, {"y": matrix}),
        "loadmat",
        lambda path: scipy.io.loadmat(path, spmatrix=False)["y"],
    ),
    "mtx": (scipy.io.mmwrite, "mmread", scipy.io.mmread),
    "symmetric.mtx": (partial(scipy.io.mmwrite, symmetry="symmetric"), "mmread", scipy.io.mmread),
    "coordinate.mtx": (
        lambda path, matrix: scipy.io.mmwrite(path, sparse.coo_array(matrix)),
        "mmread, as CSR",
        lambda path: scipy.io.mmread(path, spmatrix=False).tocsr(),
    ),
    "csv": (_write_csv, "read_csv", _read_csv),
    "csv.gz": (_write_csv, "read_csv", _read_csv),
    "table.csv": (_write_table, "read_csv", lambda path: pd.read_csv(path, index_col=0).to_numpy()),
}
_TARGETS = {(2000, "mtx"): 0.9, (2000, "csv"): 1}


@benchmark(
    "read-file",
    smoke=grid(n=50, format=list(_FORMATS)),
    check=grid(n=300, format=["csv", "mtx"]),
    quick=grid(n=2000, format=["csv", "mtx"]),
    full=grid(n=1000, format=list(_FORMATS)),
)
def build_read_file_case(n, format):
    path = get_temporary_directory() / f"matrix{n}.{format}"
    write_file, baseline_name, read_file = _FORMATS[format]
    write_file(path, generate_spiked_matrix(n)[0])
    baseline = Baseline(lambda: read_file(path).sum(axis=0), _TARGETS.get((n, format)))
    baselines = {baseline_name: baseline}
    return Case(lambda: read_matrix(path).matrix.sum(axis=0), n * n, "entries", baselines)
