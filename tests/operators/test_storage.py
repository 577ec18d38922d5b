"""Packed float32 and int16 storage: accuracy, `error_bound`, and use in SciPy's solvers."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import cg, eigsh, lobpcg, minres

from fastamp import SymmetricOperator
from fastamp.utils import memory

ENTRY_DISTRIBUTIONS = {
    "Gaussian": lambda rng, n: rng.standard_normal((n, n)),
    "Cauchy": lambda rng, n: rng.standard_cauchy((n, n)),
    "positive": lambda rng, n: 1 + 1e-3 * rng.random((n, n)),
    "sparse": lambda rng, n: rng.random((n, n)) * (rng.random((n, n)) < 0.05),
    "graded": lambda rng, n: rng.random((n, n)) * np.geomspace(1e-20, 1e20, n)[:, None],
    "zero": lambda rng, n: np.zeros((n, n)),
}
parametrize_packed_storage = pytest.mark.parametrize("storage", ["float32", "int16"])


def sample_symmetric_matrix(n, distribution="Gaussian"):
    lower = np.tril(ENTRY_DISTRIBUTIONS[distribution](np.random.default_rng(n), n), -1)
    return lower + lower.T


@parametrize_packed_storage
@pytest.mark.parametrize("distribution", ENTRY_DISTRIBUTIONS)
@given(n=st.integers(1, 130), scale=st.sampled_from([1e-150, 1.0, 1e150]))
def test_error_bound_holds_for_worst_case_vector(storage, distribution, n, scale):
    array = sample_symmetric_matrix(n, distribution)
    operator = SymmetricOperator(scale * array, storage)
    x = np.linalg.svd(operator.toarray() / scale - array).Vh[0]
    error = norm(operator @ x / scale - array @ x)
    assert error <= operator.error_bound / scale + 1e-15 * norm(array)


@parametrize_packed_storage
def test_error_bound_holds_for_correlated_summation_errors(storage):
    n = 1500
    operator, fractions = SymmetricOperator(np.ones((n, n)), storage), np.linspace(0.1, 0.99, 40)
    x = np.vstack([np.ones(40), np.tile(fractions, (n - 1, 1))])
    max_error = np.max(norm(operator @ x - x.sum(axis=0), axis=0) / norm(x, axis=0))
    assert operator.error_bound / 20 < max_error <= operator.error_bound


def test_int16_error_bound_is_tight_for_correlated_quantisation_errors():
    n = 400
    array = 20_000 * np.sign(sample_symmetric_matrix(n)) + 0.499
    array[0] = array[:, 0] = 32_767
    operator, x = SymmetricOperator(array, "int16"), np.full(n, n**-0.5)
    assert 0.8 * operator.error_bound < norm(operator @ x - array @ x) <= operator.error_bound


@pytest.mark.parametrize(
    ("storage", "max_error", "max_bound"), [("float32", 1e-6, 1e-4), ("int16", 4e-5, 1e-3)]
)
def test_relative_error_on_wigner_matrix_is_small(storage, max_error, max_bound):
    array, spectral_norm = sample_symmetric_matrix(1000), 2 * np.sqrt(1000)
    operator, expected = SymmetricOperator(array, storage), array @ array[0]
    assert norm(operator @ array[0] - expected) < max_error * norm(expected)
    assert operator.error_bound < max_bound * spectral_norm


@parametrize_packed_storage
@pytest.mark.parametrize("magnitude", [1e3, 1e8, 1e100])
@pytest.mark.parametrize("row", [1, 2, 5, 30, 52, 53, 64, 199])
def test_large_entry_preserves_accuracy_of_other_entries(storage, magnitude, row):
    array = sample_symmetric_matrix(200)
    baseline = SymmetricOperator(array, storage)
    baseline_error = abs(baseline.toarray() - array).max()
    array[row, row // 2] = array[row // 2, row] = magnitude
    operator = SymmetricOperator(array, storage)
    assert_allclose(operator.toarray(), array, rtol=0, atol=2 * baseline_error)
    assert operator.error_bound < 1.1 * baseline.error_bound


@parametrize_packed_storage
def test_large_diagonal_preserves_accuracy(storage):
    array, diagonal = sample_symmetric_matrix(200), 1e12 * np.eye(200)
    baseline = SymmetricOperator(array, storage)
    operator = SymmetricOperator(array + diagonal, storage)
    assert_array_equal(operator.toarray(), baseline.toarray() + diagonal)
    assert operator.error_bound == baseline.error_bound


@pytest.mark.parametrize(
    ("storage", "tolerance"), [(None, 1e-9), ("float32", 1e-5), ("int16", 1e-4)]
)
class TestSciPySolvers:
    n = 300
    matrix = sample_symmetric_matrix(n) / np.sqrt(n) + 3 * np.eye(n) + 3 / n

    def test_eigsh_matches_dense_eigenpairs(self, storage, tolerance):
        operator = SymmetricOperator(self.matrix, storage)
        eigenvalues, eigenvectors = eigsh(operator, 3, v0=np.ones(self.n))
        assert_allclose(eigenvalues, np.linalg.eigvalsh(self.matrix)[-3:], rtol=tolerance)
        expected = eigenvectors * eigenvalues
        assert_allclose(self.matrix @ eigenvectors, expected, rtol=0, atol=tolerance)

    def test_lobpcg_matches_dense_eigenvalues(self, storage, tolerance):
        operator, tol = SymmetricOperator(self.matrix, storage), 1e-4 if storage else 1e-6
        eigenvalues, _ = lobpcg(operator, np.eye(self.n, 2), tol=tol, maxiter=300)
        assert_allclose(eigenvalues, np.linalg.eigvalsh(self.matrix)[:-3:-1], rtol=tolerance)

    @pytest.mark.parametrize("solver", [cg, minres])
    def test_linear_solver_converges_to_solution(self, storage, tolerance, solver):
        operator = SymmetricOperator(self.matrix, storage)
        solution, exit_code = solver(operator, self.matrix[0], rtol=1e-11)
        assert exit_code == 0
        assert_allclose(solution, np.eye(self.n)[0], rtol=0, atol=tolerance)


@pytest.mark.parametrize("storage", [None, "float32", "int16"])
def test_operator_is_picklable(storage):
    operator = SymmetricOperator(sample_symmetric_matrix(50, "Cauchy"), storage)
    assert_array_equal(pickle.loads(pickle.dumps(operator)) @ np.ones(50), operator @ np.ones(50))


def test_unknown_storage_is_rejected():
    with pytest.raises(ValueError, match=r"storage must.*float32.*int16"):
        SymmetricOperator(np.eye(2), "int8")


@pytest.mark.parametrize(
    "make_array",
    [lambda: np.broadcast_to(1.0, (4000, 4000)), lambda: np.zeros((4000, 4000), np.float16)],
    ids=["broadcast", "float16"],
)
def test_copy_exceeding_available_memory_is_rejected(make_array, monkeypatch):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match=r"copy.*0\.13 GB"):
        SymmetricOperator(make_array())
