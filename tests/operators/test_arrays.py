"""Every matrix format gives the same result, and an invalid matrix raises a specific error."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import fastamp as fa
from fastamp.operators.conversion import convert_to_operator

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")

SIZE = 300
ALGORITHM = fa.CorrectAMP(fa.priors.Rademacher())
parametrize_conversion = pytest.mark.parametrize(
    "convert", [np.asarray, sparse.csr_array, aslinearoperator]
)


@pytest.fixture(scope="module")
def matrix():
    """A spiked matrix of small integers, which every signed dtype represents exactly."""
    rng = np.random.default_rng(0)
    signal, noise = rng.choice([-1, 1], SIZE), np.triu(rng.integers(-9, 10, (SIZE, SIZE)), 1)
    return (noise + noise.T + np.outer(signal, signal)).astype(float)


@pytest.fixture(scope="module")
def expected_estimate(matrix):
    estimate = compute_estimate(matrix)
    assert np.mean(estimate**2) > 0.5  # a zero estimate would make every comparison pass
    return estimate


def sample_symmetric_matrix(n):
    entries = np.random.default_rng(n).standard_normal((n, n))
    return entries + entries.T


def compute_estimate(matrix):
    return fa.run(matrix, ALGORITHM, iterations=3, tol=0).estimate


def make_read_only(array, directory):
    array.flags.writeable = False
    return array


def make_memory_map(array, directory):
    np.save(directory / "y.npy", array)
    return np.load(directory / "y.npy", mmap_mode="r")


def make_unaligned(array, directory):
    return np.frombuffer(b"." + array.tobytes(), offset=1).reshape(array.shape)


def make_noncanonical_csr(array, directory):
    """Store every entry as two halves, with the column indices in decreasing order."""
    columns = np.tile(np.arange(SIZE)[::-1], 2 * SIZE)
    values = np.tile(array[:, ::-1] / 2, 2).ravel()
    return sparse.csr_array((values, columns, 2 * SIZE * np.arange(SIZE + 1)))


def make_in_place_operator(array, directory):
    def multiply_in_place(x):
        x[:] = array @ x
        return x

    return LinearOperator(array.shape, multiply_in_place, dtype=float)


ZERO_COPY_FORMATS = {
    "read-only": make_read_only,
    "memory map": make_memory_map,
    "DataFrame": lambda array, _: pd.DataFrame(array),
    "np.matrix": lambda array, _: np.matrix(array),
    "masked": lambda array, _: np.ma.array(array),
    "Fortran": lambda array, _: np.asfortranarray(array),
    "transpose": lambda array, _: array.T,
    "float32": lambda array, _: array.astype(np.float32),
    "int64": lambda array, _: array.astype(np.int64),
    "int8": lambda array, _: array.astype(np.int8),
}
COPIED_FORMATS = {
    "strided": lambda array, _: np.kron(array, np.ones((2, 2)))[::2, ::2],
    "reversed": lambda array, _: array[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": make_unaligned,
    "big-endian": lambda array, _: array.astype(">f8"),
    "float16": lambda array, _: array.astype(np.float16),
    "longdouble": lambda array, _: array.astype(np.longdouble),
    "lists": lambda array, _: array.tolist(),
    "nullable DataFrame": lambda array, _: pd.DataFrame(array).astype("Int64"),
}
NON_DENSE_FORMATS = {
    **{
        name: lambda array, _, name=name: sparse.csr_array(array).asformat(name)
        for name in ("csr", "csc", "coo", "bsr", "lil", "dok")
    },
    "integer csr_matrix": lambda array, _: sparse.csr_matrix(array.astype(int)),
    "unsorted duplicates": make_noncanonical_csr,
    "LinearOperator": lambda array, _: aslinearoperator(array),
    "LinearOperator of np.matrix": lambda array, _: aslinearoperator(np.matrix(array)),
    "in-place LinearOperator": make_in_place_operator,
}
FORMATS = ZERO_COPY_FORMATS | COPIED_FORMATS | NON_DENSE_FORMATS


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_gives_same_result_and_is_not_modified(
    format_name, matrix, expected_estimate, tmp_path
):
    converted = FORMATS[format_name](matrix.copy(), tmp_path)
    x = sample_symmetric_matrix(SIZE)[:, -1]
    assert_allclose(convert_to_operator(converted) @ x, matrix @ x, rtol=0, atol=1e-11)
    assert_allclose(compute_estimate(converted), expected_estimate, rtol=0, atol=1e-6)
    if format_name not in NON_DENSE_FORMATS:
        assert_array_equal(np.asarray(converted, float), matrix)


def test_sparse_input_is_not_canonicalised_in_place(matrix):
    noncanonical = make_noncanonical_csr(matrix, None)
    convert_to_operator(noncanonical)
    assert noncanonical.nnz == 2 * SIZE * SIZE


@pytest.mark.parametrize("format_name", ZERO_COPY_FORMATS)
def test_contiguous_array_is_not_copied(format_name, matrix, tmp_path):
    array = ZERO_COPY_FORMATS[format_name](matrix.copy(), tmp_path)
    assert np.shares_memory(fa.SymmetricOperator(array).toarray(), np.asarray(array))


def test_run_does_not_copy_matrix_or_clear_writeable_flag(matrix):
    large_matrix = np.kron(sample_symmetric_matrix(8), matrix)
    compute_estimate(matrix)  # compilation also allocates
    tracemalloc.start()
    compute_estimate(large_matrix)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < large_matrix.nbytes / 2
    assert large_matrix.flags.writeable


@pytest.mark.parametrize("storage", [None, "int16"])
def test_boolean_matrix_matches_float_matrix(storage, matrix):
    adjacency, x = matrix > 6, sample_symmetric_matrix(SIZE)[0]
    assert_allclose(fa.SymmetricOperator(adjacency, storage) @ x, adjacency @ x, rtol=0, atol=1e-4)
    expected = compute_estimate(adjacency.astype(float))
    assert_allclose(compute_estimate(adjacency), expected, rtol=0, atol=1e-6)


@parametrize_conversion
@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_estimate_is_invariant_under_matrix_scale(convert, scale, matrix, expected_estimate):
    assert_allclose(compute_estimate(convert(scale * matrix)), expected_estimate, rtol=0, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_linear_operator_passes_symmetry_check_at_any_scale(scale, matrix):
    operator = convert_to_operator(aslinearoperator(scale * matrix))
    assert_allclose(operator @ np.eye(SIZE)[0], scale * matrix[0])


@pytest.mark.parametrize("storage", [None, "float32", "int16"])
@pytest.mark.parametrize("n", [1, 2, 7, 1001])
@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e150])
def test_product_is_within_error_bound_at_any_size_and_scale(storage, n, scale):
    array, x = sample_symmetric_matrix(n), sample_symmetric_matrix(n + 1)[1:, -1]
    operator = fa.SymmetricOperator(scale * array, storage)
    error = np.linalg.norm(operator @ x / scale - array @ x) / np.linalg.norm(x)
    assert error <= operator.error_bound / scale + 1e-13 < 1e-4 * n


@pytest.mark.parametrize("n", [1, 2, 7])
def test_small_matrix_gives_finite_estimate(n):
    estimate = compute_estimate(sample_symmetric_matrix(n))
    assert estimate.shape == (n,)
    assert np.isfinite(estimate).all()


OPERAND_FORMATS = {
    "strided": lambda array: array[:, -1],
    "column": lambda array: array[:, :1],
    "reversed columns": lambda array: array[::-1, ::50],
    "empty": lambda array: array[:, :0],
    "integer": lambda array: array[0].astype(int),
    "boolean": lambda array: array[0] > 0,
    "big-endian": lambda array: array[0].astype(">f4"),
    "complex": lambda array: array[0] + 1j * array[1],
    "np.matrix": lambda array: np.matrix(array[:, :1]),
    "zero": lambda array: 0 * array[0],
}


@pytest.mark.parametrize("storage", [None, "int16"])
@pytest.mark.parametrize("format_name", OPERAND_FORMATS)
def test_product_matches_numpy_for_every_operand_format(storage, format_name, matrix):
    x = OPERAND_FORMATS[format_name](sample_symmetric_matrix(SIZE))
    operator, tolerance = fa.SymmetricOperator(matrix, storage), 0.05 if storage else 1e-11
    assert_allclose(operator @ x, matrix @ x, rtol=0, atol=tolerance)
    assert_allclose(operator.T @ x, matrix @ x, rtol=0, atol=tolerance)


def test_float32_matrix_product_has_dtype_of_vector(matrix):
    operator = fa.SymmetricOperator(matrix.astype(np.float32))
    for dtype in (np.float32, np.float64):
        assert (operator @ np.ones(SIZE, dtype)).dtype == dtype


def test_strided_start_and_signal_match_contiguous_copies(matrix):
    eigenvectors = np.linalg.eigh(matrix)[1] * SIZE**0.5
    strided, contiguous = (
        fa.run(matrix, ALGORITHM, init=fa.Start(vector, 0.9), signal=vector, iterations=3)
        for vector in (eigenvectors[:, -1], eigenvectors[:, -1].copy())
    )
    assert_array_equal(strided.overlap, contiguous.overlap)


def test_vector_of_incorrect_length_is_rejected(matrix):
    with pytest.raises(ValueError, match="Dimension mismatch"):
        fa.SymmetricOperator(matrix) @ np.ones(SIZE - 1)
    with pytest.raises(ValueError, match="length 300"):
        fa.run(matrix, ALGORITHM, init=fa.Start(np.ones(SIZE + 1), 0.5))


def make_fortran_float32_operator(array):
    dtype = np.float32 if array.dtype == float else None
    return fa.SymmetricOperator(np.asfortranarray(array, dtype))


ENTRY_POINTS = {
    "operator": fa.SymmetricOperator,
    "Fortran float32": make_fortran_float32_operator,
    "int16": lambda array: fa.SymmetricOperator(array, "int16"),
    "run": compute_estimate,
    "sparse run": lambda array: compute_estimate(sparse.coo_array(array)),
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
class TestMatrixValidation:
    @given(st.integers(0, 69), st.integers(0, 69), st.sampled_from([np.nan, np.inf, -np.inf]))
    def test_error_gives_index_of_non_finite_entry(self, entry_point, i, j, value):
        array = sample_symmetric_matrix(70)
        array[i, j] = value
        with pytest.raises(ValueError, match=rf"finite.*\b{i}, {j}\b"):
            entry_point(array)

    def test_error_gives_indices_and_values_of_asymmetric_pair(self, entry_point):
        array = sample_symmetric_matrix(70) + 1e9 * np.eye(70)
        array[7, 3], array[3, 7] = 0.25, 0.5
        with pytest.raises(ValueError, match=r"\b3, 7\D+0\.5\D+7, 3\D+0\.25"):
            entry_point(array)

    @pytest.mark.parametrize(
        ("invalid_matrix", "pattern"),
        [
            (np.ones((3, 4)), "square"),
            (np.ones(3), "square"),
            (np.ones((0, 0)), "empty"),
            (np.triu(sample_symmetric_matrix(9)), "one triangle"),
            (np.tril(sample_symmetric_matrix(9)), "one triangle"),
            (1e-30 * np.arange(9.0).reshape(3, 3), "symmetric"),
            (np.eye(3, dtype=complex), "complex"),
        ],
    )
    def test_error_gives_cause(self, entry_point, invalid_matrix, pattern):
        with pytest.raises(ValueError, match=pattern):
            entry_point(invalid_matrix)


@pytest.mark.parametrize(
    ("invalid_matrix", "pattern"),
    [
        (np.ma.array(np.eye(2), mask=np.eye(2)), "masked"),
        (np.array([["a"]]), "real numbers"),
        (pd.DataFrame([[1, None], [None, 1]], dtype="Int64"), "missing"),
        (pd.DataFrame({"name": ["a", "b"], "value": [1, 2]}), "real numbers"),
        (aslinearoperator(np.triu(sample_symmetric_matrix(9))), "symmetric"),
        (aslinearoperator(np.full((3, 3), np.nan)), "NaN"),
        (aslinearoperator(np.ones((3, 4))), "square"),
    ],
)
def test_invalid_container_or_linear_operator_is_rejected(invalid_matrix, pattern):
    with pytest.raises((ValueError, TypeError), match=pattern):
        compute_estimate(invalid_matrix)


@parametrize_conversion
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_asymmetry_from_rounding_is_accepted(convert, dtype):
    factor, x = sample_symmetric_matrix(SIZE).astype(dtype), np.ones(SIZE)
    array = (factor * factor[0]) @ factor
    assert not np.array_equal(array, array.T)
    tolerance = 3e4 * np.finfo(dtype).eps
    assert_allclose(convert_to_operator(convert(array)) @ x, array @ x, rtol=0, atol=tolerance)
