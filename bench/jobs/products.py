"""These benchmarks time matrix products, operator construction and `eigsh` on an operator."""

import numpy as np
from scipy.linalg import blas, issymmetric
from scipy.sparse import linalg

import fastamp as fa
from bench.catalog import Baseline, Case, benchmark, grid
from bench.inputs import generate_signed_graph, generate_spiked_matrix
from fastamp.operators.conversion import convert_to_operator

_ITEM_SIZES = {"float64": 8, "float32": 4, "int16": 2}
_TOLERANCES = {"float64": 1e-10, "float32": 1e-5, "int16": 2e-4}
_STORAGE_FORMATS, _DTYPES = list(_ITEM_SIZES), ["float64", "float32"]
_PRODUCT_TARGETS = {500: 1, 2000: 1.3, 8000: 1.2}
_PRODUCT_TIERS = {
    "smoke": grid(n=100, dtype=_DTYPES),
    "check": grid(n=[100, 1000], dtype=_DTYPES, threads=1),
    "quick": grid(n=list(_PRODUCT_TARGETS), dtype=_DTYPES),
    "full": grid(n=[300, 3001, 16000], dtype=_DTYPES) + grid(n=2000, dtype=_DTYPES, threads=1),
}


def _create_operator(matrix, storage):
    return fa.SymmetricOperator(matrix, None if storage == "float64" else storage)


def _generate_operands(n, dtype):
    return [array.astype(dtype, copy=False) for array in generate_spiked_matrix(n)]


def _build_product_case(candidate, matrix, x):
    """Each baseline has the target, so the fastest one decides."""
    symv, columns = blas.get_blas_funcs("symv", [matrix]), matrix.T
    target = _PRODUCT_TARGETS.get(len(x))
    baselines = {
        "gemv": Baseline(lambda: matrix @ x, target),
        "symv, upper": Baseline(lambda: symv(1.0, columns, x), target),
        "symv, lower": Baseline(lambda: symv(1.0, columns, x, lower=1), target),
    }
    tolerance = _TOLERANCES[matrix.dtype.name]
    return Case(candidate, matrix.size, "entries", baselines, tolerance, matrix.nbytes / 2)


@benchmark("product", **_PRODUCT_TIERS)
def build_product_case(n, dtype):
    matrix, x = _generate_operands(n, dtype)
    operator = fa.SymmetricOperator(matrix)
    return _build_product_case(lambda: operator @ x, matrix, x)


@benchmark("symv", **_PRODUCT_TIERS)
def build_symv_case(n, dtype):
    matrix, x = _generate_operands(n, dtype)
    out = np.empty_like(x)
    return _build_product_case(lambda: fa.kernels.symv(matrix, x, out), matrix, x)


@benchmark(
    "stored-product",
    smoke=grid(n=100, vectors=[1, 8], storage=_STORAGE_FORMATS),
    check=grid(n=1000, vectors=[1, 8], storage=_STORAGE_FORMATS[1:], threads=1),
    quick=grid(n=[500, 2000, 8000], vectors=8, storage=_STORAGE_FORMATS)
    + grid(n=[2000, 8000], vectors=1, storage=_STORAGE_FORMATS[1:]),
    full=grid(n=[500, 2000, 8000], vectors=[2, 32], storage=_STORAGE_FORMATS),
)
def build_stored_product_case(n, vectors, storage):
    """Packed storage sums in float32, so its baseline is BLAS on a float32 copy."""
    operator = _create_operator(generate_spiked_matrix(n)[0], storage)
    matrix = _generate_operands(n, "float64" if storage == "float64" else "float32")[0]
    block = np.random.default_rng(0).standard_normal((n, vectors)).squeeze()
    columns = block.astype(matrix.dtype)
    baselines = {"Y @ V": Baseline(lambda: matrix @ columns)}
    if vectors == 1:
        symv = blas.get_blas_funcs("symv", [matrix])
        baselines["symv"] = Baseline(lambda: symv(1.0, matrix.T, columns))
    else:
        rows = np.ascontiguousarray(columns.T)
        baselines["V.T @ Y"] = Baseline(lambda: (rows @ matrix).T)
    tolerance, bytes_read = _TOLERANCES[storage], _ITEM_SIZES[storage] * n * n / 2
    return Case(
        lambda: operator @ block, n * n * vectors, "entries", baselines, tolerance, bytes_read
    )


@benchmark(
    "sparse-product",
    smoke=grid(n=1000),
    check=grid(n=30_000, threads=1),
    quick=grid(n=[2000, 100_000]),
    full=grid(n=1_000_000, threads=[1, "all"]),
)
def build_sparse_product_case(n):
    matrix, x = generate_signed_graph(n)
    operator, baselines = convert_to_operator(matrix), {"csr @ x": Baseline(lambda: matrix @ x)}
    return Case(lambda: operator @ x, matrix.nnz, "entries", baselines, bytes_read=12 * matrix.nnz)


@benchmark(
    "build-operator",
    smoke=grid(n=100, storage=_STORAGE_FORMATS),
    check=grid(n=1000, storage=_STORAGE_FORMATS, threads=1),
    quick=grid(n=2000, storage=_STORAGE_FORMATS),
    full=grid(n=8000, storage=_STORAGE_FORMATS),
)
def build_operator_construction_case(n, storage):
    matrix = generate_spiked_matrix(n)[0]

    def run_candidate():
        return _create_operator(matrix, storage).shape

    def validate_and_cast():
        assert issymmetric(matrix)
        if storage == "int16":
            return (matrix * (32767 / max(matrix.max(), -matrix.min()))).astype(storage).shape
        return matrix.astype(storage, copy=False).shape

    baselines = {"issymmetric, and cast": Baseline(validate_and_cast)}
    return Case(run_candidate, n * n, "entries", baselines, bytes_read=matrix.nbytes)


@benchmark("eigsh", smoke=grid(n=100), quick=grid(n=8000), full=grid(n=[500, 2000]))
def build_eigsh_case(n):
    matrix, x = generate_spiked_matrix(n)

    def compute_top_eigenvalue(linear_map):
        return linalg.eigsh(
            linear_map, 1, which="LA", v0=x + 1, tol=1e-6, return_eigenvectors=False
        )

    def run_candidate():
        return compute_top_eigenvalue(fa.SymmetricOperator(matrix))

    baseline = Baseline(lambda: compute_top_eigenvalue(matrix), 1.9 if n == 8000 else None)
    return Case(run_candidate, n * n, "entries", {"on the array": baseline}, 1e-6)
