"""These benchmarks time the products and the passes over a rectangular table."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from bench.catalog import Baseline, Case, benchmark, grid
from fastamp.operators.table import convert_to_table

_TOLERANCES = {"float64": 1e-10, "float32": 1e-4}
_COLUMN_COUNT, _ROW_ENTRY_COUNT = 20_000, 100


@lru_cache(maxsize=1)
def _generate_table(shape, storage):
    """Return entries 0, 1 and 2 in a `shape` such as "100x20"."""
    sizes = tuple(map(int, shape.split("x")))
    return np.random.default_rng(0).integers(3, size=sizes, dtype=np.int8).astype(storage)


@lru_cache(maxsize=1)
def _generate_sparse_table(n):
    """Return `n` rows, each with one entry in each of 100 equal ranges of columns."""
    rng, width = np.random.default_rng(n), _COLUMN_COUNT // _ROW_ENTRY_COUNT
    indices = rng.integers(width, size=(n, _ROW_ENTRY_COUNT), dtype=np.int32)
    indices += np.arange(0, _COLUMN_COUNT, width, dtype=np.int32)
    indptr = np.arange(n + 1, dtype=np.int32) * _ROW_ENTRY_COUNT
    values = rng.random(indices.size, np.float32)
    return sparse.csr_array((values, indices.ravel(), indptr), (n, _COLUMN_COUNT))


def _center_table(matrix, dtype):
    table = convert_to_table(matrix)
    return table.transform(column_center=table.column_means).astype(dtype)


def _sample_vectors(count, length, dtype):
    return np.random.default_rng(1).standard_normal((count, length)).astype(dtype)


def _prepare_dense(shape, storage, dtype):
    """Return the centred view, and the centred copy that the baselines are given."""
    matrix = _generate_table(shape, storage)
    table = _center_table(matrix, dtype)
    return table, np.subtract(matrix, table.column_means.astype(dtype), dtype=dtype)


@benchmark(
    "table-gram",
    smoke=grid(shape="100x20", storage="float64", dtype="float64", vectors=[1, 4]),
    check=grid(shape="1092x2000", storage="float32", dtype="float32", vectors=[1, 8], threads=1),
    quick=grid(shape="5000x20000", storage="float32", dtype="float32", vectors=[1, 8, 16])
    + grid(shape="5000x20000", storage="float64", dtype="float64", vectors=1)
    + grid(shape="1092x2000", storage=["float64", "int8"], dtype="float32", vectors=8),
    full=grid(shape="5000x20000", storage="float32", dtype="float32", vectors=[4, 10, 20])
    + grid(
        shape=["1000000x50", "200x1000000", "100x20"],
        storage="float32",
        dtype="float32",
        vectors=[1, 8],
    ),
)
def build_gram_case(shape, storage, dtype, vectors):
    table, centered = _prepare_dense(shape, storage, dtype)
    block = _sample_vectors(vectors, table.shape[1], dtype)
    columns = block[0] if vectors == 1 else block.T
    target = 1.8 if (shape, vectors) == ("5000x20000", 1) else None
    baseline = Baseline(lambda: np.atleast_2d((centered.T @ (centered @ columns)).T), target)
    return Case(
        lambda: table.multiply_gram(block, 1),
        centered.size * vectors,
        "entries",
        {"X.T @ (X @ V)": baseline},
        _TOLERANCES[dtype],
        table.nbytes,
    )


@benchmark(
    "table-product",
    smoke=grid(shape="100x20", dtype="float64", vectors=4, side=[0, 1]),
    quick=grid(shape="5000x20000", dtype="float32", vectors=10, side=[0, 1]),
    full=grid(shape="5000x20000", dtype="float32", vectors=[1, 40], side=[0, 1]),
)
def build_table_product_case(shape, dtype, vectors, side):
    table, centered = _prepare_dense(shape, dtype, dtype)
    block, factor = _sample_vectors(vectors, table.shape[1 - side], dtype), centered.T
    baseline = Baseline(lambda: block @ (factor.T if side else factor))
    return Case(
        lambda: table.multiply_vectors(block, side),
        centered.size * vectors,
        "entries",
        {"BLAS": baseline},
        _TOLERANCES[dtype],
        table.nbytes,
    )


@benchmark(
    "table-conversion",
    smoke=grid(shape="100x20", storage="float64"),
    quick=grid(shape="5000x20000", storage=["float32", "float64"]),
)
def build_table_conversion_case(shape, storage):
    matrix = _generate_table(shape, storage)
    return Case(
        lambda: convert_to_table(matrix).column_variances,
        matrix.size,
        "entries",
        {"X.var(axis=0)": Baseline(lambda: matrix.var(axis=0, dtype=np.float64))},
        bytes_read=matrix.nbytes,
    )


@benchmark(
    "table-squares",
    smoke=grid(shape="100x20", storage="float64"),
    quick=grid(shape="5000x20000", storage=["float32", "float64"]),
)
def build_table_squares_case(shape, storage):
    table, centered = _prepare_dense(shape, storage, storage)
    baseline = Baseline(lambda: np.einsum("ij,ij->i", centered, centered))
    return Case(
        lambda: table.sum_squares()[0],
        centered.size,
        "entries",
        {"einsum, rows only": baseline},
        _TOLERANCES[storage],
        table.nbytes,
    )


@benchmark(
    "sparse-table-gram",
    smoke=grid(n=100, vectors=8),
    quick=grid(n=100_000, vectors=[1, 8]),
    full=grid(n=1_000_000, vectors=[1, 8, 16]),
)
def build_sparse_gram_case(n, vectors):
    matrix = _generate_sparse_table(n)
    table = _center_table(matrix, "float32")
    block, means = _sample_vectors(vectors, _COLUMN_COUNT, "float32"), table.column_means

    def multiply_with_scipy():
        return (matrix.T @ (matrix @ block.T)).T - n * np.outer(block @ means, means)

    return Case(
        lambda: table.multiply_gram(block, 1),
        matrix.nnz * vectors,
        "entries",
        {"csr.T @ (csr @ V)": Baseline(multiply_with_scipy)},
        _TOLERANCES["float32"],
        table.nbytes,
    )
