"""The forms, options and degenerate cases of a table."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from threadpoolctl import threadpool_info, threadpool_limits

import fastamp as fa
from fastamp.estimation.table.weighted import PreparedTable, WeightedTable
from fastamp.operators.table import convert_to_table
from tests.estimation.table.planted import compute_overlap, sample_table

TABLE, ROWS, COLUMNS = sample_table(0, (150, 100), [16.0, 8.0])
COUNTS = np.digitize(TABLE, [-0.05, 0.05]).astype(np.int8)


def assert_same_estimate(result, expected, tolerance=1e-6):
    np.testing.assert_allclose(result.components, expected.components, atol=tolerance)
    np.testing.assert_allclose(result.loadings, expected.loadings, atol=tolerance)


@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.float32, np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.csc_matrix],
)
def test_every_form_gives_same_estimate(convert):
    assert_same_estimate(fa.estimate(convert(COUNTS)), fa.estimate(COUNTS.astype(float)))


def test_operator_with_uneven_columns_is_equalized_by_probes():
    table, rows, _ = sample_table(0, (200, 300), [6.0], "columns")
    result = fa.estimate(aslinearoperator(table))
    assert result.rank == 1
    assert compute_overlap(result.components, rows) > 0.95


def test_memory_map_is_not_copied(tmp_path):
    table, rows, _ = sample_table(0, (3000, 4000), [9.0])
    np.save(tmp_path / "table.npy", table.astype(np.float32))
    matrix = np.load(tmp_path / "table.npy", mmap_mode="r")
    fa.estimate(matrix[:600], rank=1)  # compiling allocates too
    tracemalloc.start()
    result = fa.estimate(matrix, rank=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 4
    assert compute_overlap(result.components, rows) > 0.99


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(exponent=st.integers(-100, 100), offset=st.floats(-1e4, 1e4))
def test_units_and_offsets_do_not_change_components(exponent, offset):
    result, expected = fa.estimate((TABLE + offset) * 10.0**exponent), fa.estimate(TABLE)
    assert_same_estimate(result, expected, 1e-4)
    np.testing.assert_allclose(result.strength, expected.strength * 10.0**exponent, rtol=1e-5)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(data=st.data(), shape=st.tuples(st.integers(2, 45), st.integers(1, 45)))
def test_small_tables_give_finite_results_at_any_rank(data, shape):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    true_rank, noise = data.draw(st.integers(1, 4)), data.draw(st.sampled_from([0, 1e-9, 1]))
    table = rng.normal(size=(shape[0], true_rank)) @ rng.normal(size=(true_rank, shape[1]))
    table += noise * rng.normal(size=shape)
    rank = data.draw(st.none() | st.integers(0, min(shape)))
    result = fa.estimate(table, rank=rank, symmetric=False)
    assert rank in (None, result.rank)
    for array in (result.scores, result.loadings, result.transform(table)):
        assert np.isfinite(array).all()
    if noise < 1 and result.rank >= true_rank:
        fitted = result.column_center + result.scores @ result.loadings.T / shape[1] ** 0.5
        np.testing.assert_allclose(fitted, table, atol=1e-4)


def test_scale_equals_standardizing_first():
    table = TABLE * 10 ** np.random.default_rng(0).uniform(-6, 6, 100)
    result = fa.estimate(table, scale=True)
    assert_same_estimate(result, fa.estimate(table / table.std(axis=0)))
    np.testing.assert_allclose(result.column_scale, 1 / table.std(axis=0))


def test_prior_with_mean_is_not_centered_and_fixes_sign():
    rng = np.random.default_rng(0)
    prior = fa.priors.Discrete([0, 1], [0.7, 0.3])
    rows = prior.sample(300, rng)
    for sign in (1, -1):
        table = sign * 0.15 * np.outer(rows, COLUMNS[:, 0]) + rng.standard_normal((300, 100))
        result = fa.estimate(table, prior=prior, rank=1)
        assert result.priors == (prior,)
        assert not result.column_center.any()
        assert np.mean((result.components[:, 0] - rows) ** 2) < 0.45


def test_contradicted_prior_is_replaced_with_warning():
    table = sample_table(0, (400, 300), [25.0], is_gaussian=True)[0]
    with pytest.warns(fa.EstimationWarning, match="contradicts the prior"):
        fa.estimate(table, prior=fa.priors.Rademacher())


def test_constant_and_empty_columns_and_empty_rows_are_ignored():
    frame = pd.DataFrame(np.vstack([TABLE, np.full(100, np.nan)])).add_prefix("x")
    frame.insert(0, "constant", [0.1] * 150 + [np.nan])
    frame.insert(5, "empty", np.nan)
    result, expected = fa.estimate(frame), fa.estimate(TABLE)
    loadings = result.to_frame(loadings=True)
    np.testing.assert_allclose(loadings.drop(["constant", "empty"]), expected.loadings, atol=1e-6)
    np.testing.assert_allclose(result.components[:150], expected.components, atol=1e-6)
    assert not loadings.loc[["constant", "empty"]].any(axis=None)
    assert not result.components[150].any()
    assert "'constant', 'empty'" in result.notes[-1]


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.ones((30, 20)), {}, r"every column of the table of shape \(30, 20\) is constant"),
        (TABLE, {"rank": 101}, "rank must be at most 100, got 101"),
        (TABLE, {"symmetric": True}, r"\(150, 100\), which is not square"),
        (TABLE, {"sample_count": 5}, "sample_count is for a symmetric matrix"),
        (TABLE[:100], {}, "not symmetric.*symmetric=False"),
        (np.eye(5), {"scale": True}, "center and scale are for a table"),
        (aslinearoperator(TABLE), {"scale": True}, "needs the entries"),
        (pd.DataFrame(TABLE).assign(species="cat"), {}, "species"),
    ],
)
def test_invalid_input_names_cause(matrix, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fa.estimate(matrix, **options)


def test_transform_survives_pickling_and_checks_columns():
    frame = pd.DataFrame(TABLE).add_prefix("x")
    result = fa.estimate(frame)
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(copy.transform(frame[:3]), result.transform(frame[:3]))
    with pytest.raises(ValueError, match="must have 100 columns, got 99"):
        result.transform(TABLE[:, 1:])
    with pytest.raises(ValueError, match="in that order"):
        result.transform(frame.iloc[:, ::-1])


def test_progress_is_ordered_and_blas_threads_are_restored():
    def count_blas_threads():
        return {item["num_threads"] for item in threadpool_info() if item["user_api"] == "blas"}

    calls = []
    with threadpool_limits(2, "blas"):
        fa.estimate(TABLE, progress=lambda *call: calls.append((*call, count_blas_threads())))
        assert count_blas_threads() == {2}
    stages, counts, thread_counts = zip(*calls, strict=True)
    assert list(stages) == sorted(stages, key=fa.estimation.STAGES.index)
    assert counts == tuple(range(1, len(calls) + 1))
    assert set.union(*thread_counts) == {1}


def sample_low_rank(shape, rank):
    rng = np.random.default_rng(0)
    return rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))


@pytest.mark.parametrize(
    "table",
    [sample_low_rank((200, 100), 40), sample_low_rank((400, 500), 150)],
    ids=["rank 40", "rank 150"],
)
@pytest.mark.parametrize("rank", [None, 3])
def test_noiseless_table_gives_its_singular_values(table, rank):
    result, centered = fa.estimate(table, rank=rank), table - table.mean(axis=0)
    assert result.rank == (rank or np.linalg.matrix_rank(centered))
    expected = np.linalg.svdvals(centered)[: result.rank]
    np.testing.assert_allclose(result.strength, expected, rtol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(result.scores, axis=0), expected, rtol=1e-4)


def encode_levels(levels, level_count):
    return np.hstack([np.eye(level_count)[factor] for factor in levels])


@pytest.mark.parametrize(("factor_count", "level_count"), [(1, 40), (2, 10), (12, 5)])
@pytest.mark.parametrize("scale", [False, True])
def test_independent_one_hot_factors_share_no_component(factor_count, level_count, scale):
    frequencies = 1 / np.arange(1, level_count + 1)
    levels = np.random.default_rng(0).choice(
        level_count, (factor_count, 3000), p=frequencies / frequencies.sum()
    )
    table = encode_levels(levels, level_count)
    assert fa.estimate(table, scale=scale).rank == 0
    assert fa.estimate(np.delete(table, np.s_[::level_count], axis=1), scale=scale).rank == 0


@pytest.mark.parametrize(
    ("row_count", "frequencies"),
    [
        (3000, [[0.5, 0.5]] * 20 + [[0.2, 0.4, 0.4]] * 15),
        (300, [[0.2, 0.5] + [0.0375] * 8] * 2),
    ],
    ids=["binary and ternary factors", "one frequent level"],
)
def test_shuffled_dummies_without_reference_levels_share_no_component(row_count, frequencies):
    rng = np.random.default_rng(0)
    table = np.hstack([rng.multinomial(1, p, row_count)[:, 1:] for p in frequencies])
    assert fa.estimate(rng.permutation(table, axis=1)).rank == 0


@pytest.mark.parametrize(("scale", "dropped"), [(False, []), (True, []), (False, [0, 20, 40])])
def test_associated_one_hot_factors_reveal_their_groups(scale, dropped):
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=1000)
    halves = np.where(rng.random((3, 1000)) < 0.95, groups, 1 - groups)
    table = encode_levels(10 * halves + rng.integers(10, size=(3, 1000)), 20)
    result = fa.estimate(np.delete(table, dropped, axis=1), scale=scale)
    assert result.rank == 1
    assert compute_overlap(result.components, groups[:, None] - groups.mean()) > 0.9


def test_balanced_design_of_given_rank_has_exact_singular_values():
    np.testing.assert_allclose(
        fa.estimate(np.eye(50)[np.arange(300) % 50], rank=3).strength, 6**0.5
    )


def test_tied_singular_values_are_not_noise():
    result = fa.estimate(3 * np.linalg.qr(TABLE).Q, rank=2, center=False)
    np.testing.assert_allclose(result.strength, 3)


@pytest.mark.parametrize("axis", [0, 1])
def test_repeated_noise_is_still_noise(axis):
    assert fa.estimate(np.repeat(TABLE, 2, axis)).rank == 2


def test_gram_matrix_of_reweighted_fold_needs_no_product():
    rng, products = np.random.default_rng(0), []
    prepared = PreparedTable.from_table(
        convert_to_table(TABLE), True, False, lambda: products.append(1)
    )
    row_weights, mask = rng.uniform(1, 2, 150), rng.random(100) < 0.8
    first, second = (WeightedTable(prepared, (row_weights, rng.uniform(1, 2, 100))) for _ in "ab")
    first.build_gram(1)
    products.clear()
    gram = second.select_columns(mask).build_gram(1)
    assert not products
    centered = TABLE - np.average(TABLE, 0, row_weights**2)
    expected = (row_weights[:, None] * centered * second.weights[1] / prepared.unit)[:, mask]
    np.testing.assert_allclose(gram, expected.T @ expected, atol=1e-8)
