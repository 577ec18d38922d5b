"""A table's statistics, products and sums against those of the explicit float64 matrix.

Each pair of a storage dtype and a product's dtype is compiled separately, so few are used.
"""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import fastamp as fa
from fastamp.operators.table import convert_to_table
from fastamp_kernels import threads

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
}
DENSE_DTYPES = [("float64", "float64"), ("float32", "float32"), ("int8", "float32")]
CASES = [(layout, *dtypes) for layout in "CF" for dtypes in DENSE_DTYPES] + [
    ("C", "float64", "float32"),
    ("csr", "float64", "float64"),
    ("csc", "float64", "float64"),
]
parametrize_layout = pytest.mark.parametrize("layout", LAYOUTS)


def build_explicit(array, table):
    entries = np.where(np.isnan(array), table.fill_values, array.astype(float))
    return table.row_scale[:, None] * (entries - table.column_center) * table.column_scale


def assert_products_match(table, explicit, vector_count, rng):
    """Bound each product's error by 16 roundings of the sums of its terms' magnitudes."""
    for side, factor in enumerate([explicit, explicit.T]):
        vectors = rng.standard_normal((vector_count, factor.shape[1])).astype(table.block_dtype)
        product = table.multiply_vectors(vectors, side)
        assert product.dtype == table.block_dtype
        bound = np.abs(vectors) @ np.abs(factor.T)
        assert norm(product - vectors @ factor.T) <= 16 * table.rounding * norm(bound)
        gram = table.multiply_gram(vectors, 1 - side)
        error = norm(gram - vectors @ factor.T @ factor)
        assert error <= 16 * table.rounding * norm(bound @ np.abs(factor))


def standardize(table):
    deviations = np.sqrt(table.column_variances)
    scale = np.divide(1, deviations, out=np.ones(len(deviations)), where=deviations > 0)
    return table.transform(column_center=table.column_means, column_scale=scale)


@pytest.mark.parametrize(("layout", "storage", "dtype"), CASES)
@settings(max_examples=20)
@given(
    shape=st.tuples(*[st.integers(1, 30) | st.sampled_from([48, 205, 530])] * 2),
    vector_count=st.sampled_from([0, 2, 3, 8, 11]),
    missing_fraction=st.sampled_from([0, 0, 0.002, 0.5]),
    thread_count=st.sampled_from([1, 3]),
    seed=st.integers(0, 2**32),
)
def test_table_matches_explicit_matrix(
    layout, storage, dtype, shape, vector_count, missing_fraction, thread_count, seed
):
    rng = np.random.default_rng(seed)
    array = (30 * rng.standard_normal(shape) * (rng.random(shape) < 0.7)).astype(storage)
    if storage != "int8":
        array[rng.random(shape) < missing_fraction] = np.nan
    observed = np.ma.masked_invalid(array.astype(float))
    with pytest.MonkeyPatch.context() as patch, fa.threads(thread_count):
        patch.setattr(threads, "_BYTES_PER_THREAD", 1)
        table = convert_to_table(LAYOUTS[layout](array))
        assert_allclose(table.column_means, observed.mean(axis=0).filled(0), atol=1e-12)
        assert_allclose(table.column_variances, observed.var(axis=0).filled(0), rtol=1e-12)
        assert_array_equal(table.column_counts, observed.count(axis=0))
        assert_array_equal(table.row_counts, observed.count(axis=1))
        center, fill_values = rng.standard_normal((2, shape[1]))
        scale = rng.integers(-1, 3, shape[1])
        table = table.transform(rng.random(shape[0]), center, scale, fill_values).astype(dtype)
        explicit = build_explicit(array, table)
        assert_products_match(table, explicit, vector_count, rng)
        if storage == dtype:
            assert_products_match(table, explicit, 1, rng)
        for power in (2, 4):
            for side, sums in enumerate(table.sum_squares(power)):
                expected = (explicit**power).sum(axis=1 - side)
                assert_allclose(sums, expected, rtol=1e-11, atol=1e-14 * expected.max())


@pytest.mark.parametrize(
    ("layout", "storage", "mean", "max_scale"),
    [(layout, "float64", 1e9, max_scale) for layout in LAYOUTS for max_scale in (1e6, 1e50)]
    + [(layout, "float32", 1e6, 1e6) for layout in "CF"],
)
def test_float32_products_are_accurate_after_centering(layout, storage, mean, max_scale):
    rng, scales = np.random.default_rng(0), np.geomspace(1 / max_scale, max_scale, 40)
    array = ((mean + rng.standard_normal((300, 40))) * scales).astype(storage)
    table = standardize(convert_to_table(LAYOUTS[layout](array))).astype(np.float32)
    assert_allclose(table.column_variances, (array - array[0]).astype(float).var(0), rtol=1e-12)
    explicit = build_explicit(array, table)
    assert_allclose(table @ np.eye(40), explicit, atol=1e-6)
    assert_products_match(table, explicit, 4, rng)
    assert_allclose(table.sum_squares()[0], (explicit**2).sum(axis=1), rtol=1e-12)


@pytest.mark.parametrize("layout", "CF")
@pytest.mark.parametrize("vector_count", [1, 2])
def test_float32_sums_of_a_million_equal_terms_are_accurate(layout, vector_count):
    array = LAYOUTS[layout](np.full((10**6, 2), 0.1, np.float32))
    table = convert_to_table(array).astype(np.float32)
    expected = 2e6 * float(array[0, 0]) ** 2  # a sequential float32 sum is wrong by 1%
    assert_allclose(table.multiply_gram(np.ones((vector_count, 2)), 1), expected, rtol=5e-6)


@parametrize_layout
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_constant_and_empty_columns_are_exactly_zero(layout, dtype):
    array = np.random.default_rng(0).standard_normal((50, 5))
    array[:, 1:] = [0.1, 1e9 + 0.3, np.nan, 0]
    array[:30, 2] = array[-1, 2] = np.nan
    table = convert_to_table(LAYOUTS[layout](array))
    assert_array_equal(table.column_means[1:], [0.1, 1e9 + 0.3, 0, 0])
    assert_array_equal(table.column_variances[1:], 0)
    table = standardize(table).astype(dtype)
    assert_array_equal((table @ np.eye(5))[:, 1:], 0)
    assert_array_equal((table.T @ np.eye(50))[1:], 0)
    assert_array_equal(table.sum_squares()[1][1:], 0)


def test_views_replace_parameters_and_leave_the_original_unchanged():
    table, scale = convert_to_table([[1.0, np.nan], [3.0, 4.0]]), np.array([2.0, 0.0])
    assert_array_equal(table @ np.eye(2), [[1, 4], [3, 4]])
    view = table.transform(column_scale=[5, 5], row_scale=[1, 10]).transform(column_scale=scale)
    scale[:] = 7
    assert_array_equal(pickle.loads(pickle.dumps(view)) @ np.eye(2), [[2, 0], [60, 0]])
    assert_array_equal(table @ np.eye(2), [[1, 4], [3, 4]])
    assert convert_to_table(view) is view
    with pytest.raises(ValueError, match="read-only"):
        view.column_scale[0] = 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table: table.transform(row_scale=[1, 1]), "row_scale must be .* length 3"),
        (lambda table: table.transform(fill_values=[1, np.nan]), "fill_values must be finite"),
        (lambda table: table.astype(int), "float32 or float64"),
        (lambda table: table.sum_squares(3), "power must be 2 or 4"),
        (lambda table: table.multiply_vectors(np.ones(3), 0), "must have length 2"),
        (lambda table: table.multiply_gram(np.ones(3), 1), "must have length 2"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call(convert_to_table(np.ones((3, 2))))


@parametrize_layout
def test_conversion_and_fused_product_allocate_a_fraction_of_the_table(layout):
    matrix = LAYOUTS[layout](np.random.default_rng(0).random((1000, 800)))

    def analyze():
        table = standardize(convert_to_table(matrix))
        table.multiply_gram(np.ones((4, table.shape[table.fused_side])), table.fused_side)
        return table

    with fa.threads(2):
        analyze()  # compilation allocates too
        tracemalloc.start()
        table, peak_bytes = analyze(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert table.fused_side == (layout in ("C", "csr"))
    assert peak_bytes < table.nbytes / 8


@pytest.mark.parametrize("vector_count", [1, 3])
def test_linear_operator_is_centered_and_scaled(vector_count):
    rng = np.random.default_rng(0)
    array = rng.standard_normal((9, 4))
    table = convert_to_table(aslinearoperator(array))
    assert_allclose(table.column_means, array.mean(axis=0))
    assert not table.has_entries and table.column_variances is None
    table = table.transform(rng.random(9), table.column_means, rng.random(4))
    assert_products_match(table, build_explicit(array, table), vector_count, rng)
    with pytest.raises(TypeError, match="requires the entries"):
        table.sum_squares()


def test_invalid_linear_operators_are_rejected():
    with pytest.raises(TypeError, match="must define rmatvec"):
        convert_to_table(LinearOperator((3, 2), lambda x: np.ones(3)))
    with pytest.raises(TypeError, match="must be real"):
        convert_to_table(aslinearoperator(np.ones((3, 2), complex)))
    with pytest.raises(ValueError, match="returned NaN"):
        convert_to_table(aslinearoperator(np.full((3, 2), np.nan)))
