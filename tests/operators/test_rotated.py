"""The `haar` and `fast` operators: linearity, spectrum, distribution and memory use."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastamp as fa
from fastamp.backends.cpu import CPU
from fastamp.utils import memory

MODEL = fa.SpikedModel(4.0, fa.spectra.MarchenkoPastur(0.25), fa.priors.Rademacher())
PRIORS = [
    fa.priors.Rademacher(),
    fa.priors.SparseGaussian(0.02),
    fa.priors.Discrete([0, 1], [1, 9]),
]
parametrize_sampler = pytest.mark.parametrize("sampler", ["haar", "fast"])


def sample_normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("sampler", "n"),
    [("haar", n) for n in (1, 2, 3, 31, 150)] + [("fast", n) for n in (7, 512, 541)],
)
def test_operator_is_fixed_symmetric_matrix_with_model_spectrum(sampler, n, dtype):
    sample, x = MODEL.sample(n, rng=n, sampler=sampler, dtype=dtype), sample_normal(n)
    tolerance = 200 * float(np.finfo(dtype).eps)
    first_product = sample.matrix @ x
    array = (sample.matrix @ np.eye(n)).astype(float)
    assert first_product.dtype == dtype
    assert_allclose(array, array.T, rtol=0, atol=tolerance)
    assert_allclose([first_product, sample.matrix @ x], [array @ x] * 2, rtol=0, atol=tolerance)
    noise = array - 2 / n * np.outer(sample.signal, sample.signal)
    assert_allclose(np.linalg.eigvalsh(noise), MODEL.noise.eigenvalues(n), rtol=0, atol=tolerance)
    eigenvalue = sample.matrix.get_top_eigenvalue()
    eigenvector = CPU.transfer_to_host(sample.matrix.get_top_eigenvector())[0]
    assert eigenvalue == pytest.approx(np.linalg.eigvalsh(array)[-1], abs=tolerance)
    assert_allclose(array @ eigenvector, eigenvalue * eigenvector, rtol=0, atol=10 * tolerance)
    assert eigenvector @ eigenvector == pytest.approx(n, rel=tolerance)


@parametrize_sampler
@pytest.mark.parametrize("scale", [0.0, 1e-200, 1e200])
def test_product_is_homogeneous_at_any_scale(sampler, scale):
    matrix, x = MODEL.sample(1009, rng=0, sampler=sampler).matrix, sample_normal(1009)
    assert_allclose(matrix @ (scale * x), scale * (matrix @ x), rtol=0, atol=1e-13 * scale)


def test_haar_is_repeatable_and_symmetric_on_nearly_parallel_vectors():
    matrix, vectors = MODEL.sample(500, rng=0).matrix, sample_normal(18, 500)
    queries = vectors[0] + vectors * 0.1 ** np.arange(18)[:, None]
    products = matrix @ queries.T
    assert_allclose(matrix @ queries.T, products, rtol=0, atol=1e-13)
    assert_allclose(queries @ products, (queries @ products).T, rtol=0, atol=1e-11)


@parametrize_sampler
def test_concurrent_products_match_sequential_products(sampler):
    matrix, vectors = MODEL.sample(10_007, rng=0, sampler=sampler).matrix, sample_normal(32, 10_007)
    with ThreadPoolExecutor(4) as pool:
        products = np.array(list(pool.map(matrix.matvec, vectors)))
    assert_allclose(matrix @ vectors.T, products.T, rtol=0, atol=1e-12)


@parametrize_sampler
@pytest.mark.parametrize(
    "copy_matrix",
    [lambda matrix: pickle.loads(pickle.dumps(matrix)), lambda matrix: matrix.fork()],
    ids=["pickle", "fork"],
)
def test_copy_gives_same_products_as_original(sampler, copy_matrix):
    matrix, (x, y) = MODEL.sample(600, rng=0, sampler=sampler).matrix, sample_normal(2, 600)
    first_product = matrix @ x
    copy = copy_matrix(matrix)
    assert_array_equal(copy @ y, matrix @ y)
    assert_allclose(copy @ x, first_product, rtol=0, atol=1e-13)


@parametrize_sampler
def test_matrix_polynomial_projects_out_top_eigenvector(sampler):
    matrix, x = MODEL.sample(512, rng=0, sampler=sampler).matrix, sample_normal(512)
    jacobi, coefficients = MODEL.noise.compute_jacobi(6), sample_normal(5)
    block = CPU.transfer_from_host(x, x.dtype)
    product = matrix.apply_polynomial(jacobi, coefficients, block, matrix.get_top_eigenvector())
    actual = CPU.transfer_to_host(product)[0]
    eigenvalues, eigenvectors = np.linalg.eigh(matrix @ np.eye(512))
    polynomial_values = jacobi.evaluate_polynomials(eigenvalues[:-1], 5) @ coefficients
    expected = eigenvectors[:, :-1] @ (polynomial_values * (x @ eigenvectors[:, :-1]))
    assert_allclose(actual, expected, rtol=0, atol=1e-10)


def test_haar_remains_valid_after_memory_error(monkeypatch):
    matrix, vectors = MODEL.sample(500_000, rng=0).matrix, sample_normal(6, 500_000)
    first_product = matrix @ vectors[0]
    with monkeypatch.context() as patch:
        patch.setattr(memory, "get_available_memory", lambda: 10**8)
        with pytest.raises(MemoryError, match='sampler="fast"'):
            matrix @ vectors.T
    assert_allclose(matrix @ vectors[0], first_product, rtol=0, atol=1e-12)


def compute_product_statistics(prior, n, sampler, seeds):
    """Return linear and nonlinear statistics of three products, with one row per seed."""
    model, rows = fa.SpikedModel(2.0, MODEL.noise, prior), []
    for seed in seeds:
        sample = model.sample(n, rng=seed, sampler=sampler)
        first = sample.matrix @ sample.signal - model.strength * sample.signal
        second = sample.matrix @ np.tanh(first + sample.signal)
        column = sample.matrix @ np.eye(1, n, n - 1)[0] * np.sqrt(n)
        terms = first * sample.signal, first**2, first**4, second * first, second * sample.signal
        rows.append([*np.mean([*terms, abs(second), abs(column)], axis=1), first[-1]])
    return rows


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize(
    ("sampler", "n", "trial_count"), [("dense", 12, 600), ("fast", 20_011, 60)]
)
def test_sampler_matches_haar_in_distribution(prior, sampler, n, trial_count):
    candidate = compute_product_statistics(prior, n, sampler, range(trial_count))
    reference = compute_product_statistics(prior, n, "haar", range(trial_count, 2 * trial_count))
    assert stats.ttest_ind(candidate, reference).pvalue.min() > 1e-4
    assert stats.ks_2samp(candidate, reference).pvalue.min() > 1e-4


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_mean_amp_overlap_is_equal_for_fast_and_haar(prior):
    model, algorithm = fa.SpikedModel(1.5, MODEL.noise, prior), fa.CorrectAMP(prior)

    def simulate_overlaps(sampler, seeds):
        options = {"init": 0.3, "iterations": 3, "tol": 0, "sampler": sampler}
        return [
            fa.simulate(model, algorithm, 20_011, rng=seed, **options).overlap for seed in seeds
        ]

    candidate = simulate_overlaps("fast", range(30))
    reference = simulate_overlaps("haar", range(30, 60))
    assert stats.ttest_ind(candidate, reference).pvalue.min() > 1e-4


@pytest.mark.parametrize("init", ["spectral", 0.3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("algorithm_class", [fa.GaussianAMP, fa.OAMP])
def test_fast_sampler_peak_memory_is_below_sixteen_vectors(algorithm_class, dtype, init):
    def run_simulation(n):
        options = {"iterations": 20, "tol": 0, "sampler": "fast", "dtype": dtype, "init": init}
        return fa.simulate(MODEL, algorithm_class(MODEL.prior), n, **options)

    run_simulation(1000)  # compilation also allocates
    tracemalloc.start()
    result = run_simulation(200_000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.iterations > 5
    assert peak_bytes < 16 * result.estimate.nbytes


def test_large_haar_operator_preserves_orthogonality_on_converging_vectors():
    """Rademacher noise squares to the identity, so it preserves inner products."""
    n, rng = 70_000, np.random.default_rng(0)
    matrix = fa.SpikedModel(0.0, fa.spectra.Rademacher()).sample(n, rng=0).matrix
    vectors = np.cumsum(rng.standard_normal((n, 14)) * 0.3 ** np.arange(14), axis=1) / n**0.5
    products = matrix @ vectors
    assert_allclose(products.T @ products, vectors.T @ vectors, rtol=0, atol=1e-11)
    assert_allclose(matrix @ products, vectors, rtol=0, atol=1e-11)
