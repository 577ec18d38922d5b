"""The kernels that pass over long vectors, and the linear algebra on small matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from scipy.linalg import eigh_tridiagonal

import fastamp as fa
from fastamp_kernels import diagonal, hadamard, linalg
from fastamp_kernels.allocation import allocate_aligned_zeros
from fastamp_kernels.denoisers import IDENTITY, MIXTURE, TANH, build_mixture_table
from fastamp_kernels.expectations import run_backward_pass
from fastamp_kernels.fitting import count_below_thresholds
from fastamp_kernels.jacobi import compute_recurrence, evaluate_resolvent
from fastamp_kernels.update import NO_ADDRESSES, combine_vectors, get_address


def sample_normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def get_addresses(vectors):
    """Return the address of each vector, or zero for None. The caller keeps the vectors alive."""
    return np.array([0 if vector is None else get_address(vector) for vector in vectors], np.intp)


@given(
    st.sampled_from([1, 7, 2048, 2049, 60_001]),
    st.integers(0, 9),
    st.sampled_from([np.float64, np.float32]),
    st.integers(1, 3),
)
def test_combine_vectors_matches_numpy(n, row_count, dtype, thread_count):
    base, rows = sample_normal(n).astype(dtype), sample_normal(row_count, n, seed=1).astype(dtype)
    weights, addresses, slopes = sample_normal(row_count, seed=2), get_addresses(rows), np.empty(n)
    expected = np.tanh(0.5 * base.astype(float) + weights @ rows)
    options = {"base": base, "base_weight": 0.5, "kind": TANH, "slopes": slopes}
    with fa.threads(thread_count):
        sums = combine_vectors(base, addresses, weights, addresses, **options)
    assert_allclose(base, expected, rtol=0, atol=20 * np.finfo(dtype).eps)
    assert_allclose(slopes, 1 - expected**2, rtol=0, atol=1e-14)
    out = base.astype(float)
    assert_allclose(sums[0], [*(rows @ out), out @ out, slopes.sum()], rtol=1e-12, atol=1e-10)


def apply_naive_denoiser(kind, r):
    """Return η(r) and η′(r). The mixture has atoms at 0 and 2, with equal weights, at gain 1."""
    if kind == TANH:
        return np.tanh(r), np.cosh(r) ** -2
    if kind == MIXTURE:
        probability = special.expit(2 * r - 2)
        return 2 * probability, 4 * probability * (1 - probability)
    return r, np.zeros_like(r)


@pytest.mark.parametrize("kind", [IDENTITY, TANH, MIXTURE])
@pytest.mark.parametrize("base_mode", ["none", "separate", "aliased"])
@pytest.mark.parametrize(
    ("vector_count", "n", "row_count", "thread_count"),
    [(2, 1, 0, 1), (5, 7, 3, 1), (3, 2049, 9, 1), (2, 40_001, 6, 2), (3, 30_001, 5, 3)],
)
def test_combine_vectors_matches_numpy_for_several_vectors(
    kind, base_mode, vector_count, n, row_count, thread_count
):
    out, separate_base = sample_normal(2, vector_count, n)
    rows, probes = sample_normal(row_count, n, seed=1), sample_normal(3, n, seed=2)
    weights = sample_normal(vector_count, row_count, seed=3)
    weights[0, 1:2] = 0
    base = {"none": None, "separate": separate_base, "aliased": out}[base_mode]
    expected, expected_slopes = apply_naive_denoiser(
        kind, weights @ rows + (0 if base is None else 0.5 * base)
    )
    table = build_mixture_table(1.0, np.array([0.0, 2.0]), np.zeros(2), np.full(2, 0.5))
    slopes = np.zeros_like(out)
    options = {"base": base, "base_weight": 0.5, "kind": kind, "table": table, "slopes": slopes}
    with fa.threads(thread_count):
        sums = combine_vectors(
            out, get_addresses(rows), weights.ravel(), get_addresses(probes), **options
        )
    assert_allclose(out, expected, rtol=0, atol=1e-13)
    assert_allclose(slopes, expected_slopes, rtol=0, atol=1e-13)
    expected_sums = [expected @ probes.T, expected @ expected.T, expected_slopes.sum(axis=1)]
    assert_allclose(sums, np.column_stack(expected_sums), rtol=1e-12, atol=1e-10)


def compute_inner_products(vectors, probes):
    return combine_vectors(vectors, NO_ADDRESSES, np.empty(0), probes, write=False)


def test_inner_products_of_several_vectors_do_not_modify_them():
    vectors, probe = sample_normal(3, 5000), sample_normal(5000, seed=1)
    sums = compute_inner_products(vectors, get_addresses([None, probe]))
    expected = np.column_stack([np.zeros(3), vectors @ probe, vectors @ vectors.T, np.zeros(3)])
    assert_allclose(sums, expected, rtol=1e-12, atol=1e-10)
    assert_array_equal(vectors, sample_normal(3, 5000))


@pytest.mark.parametrize("weight_count", [3, 5, 7])
def test_combine_vectors_rejects_wrong_weight_count(weight_count):
    rows = sample_normal(3, 10)
    with pytest.raises(ValueError, match=f"expected 2 × 3 weights, got {weight_count}"):
        combine_vectors(np.empty((2, 10)), get_addresses(rows), np.ones(weight_count))


@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.parametrize("vector_index", [0, 1])
def test_combine_vectors_requires_zero_weight_for_released_row(thread_count, vector_index):
    row, out = sample_normal(60_001), np.empty((2, 60_001))
    addresses, weights = get_addresses([row, None]), np.array([[2.0, 0.0], [3.0, 0.0]])
    with fa.threads(thread_count):
        combine_vectors(out, addresses, weights.ravel())
        weights[vector_index] = 1
        with pytest.raises(ValueError, match="nonzero weight has been released"):
            combine_vectors(out, addresses, weights.ravel())
    assert_array_equal(out, [2 * row, 3 * row])


def test_float32_sums_have_float64_accuracy_and_skip_null_probes():
    vector = np.full(1_000_000, 0.9, np.float32)
    addresses, square = get_addresses([None, vector]), 1e6 * float(vector[0]) ** 2
    assert_allclose(compute_inner_products(vector, addresses), [[0, square, square, 0]], rtol=1e-12)


@pytest.mark.parametrize("n", [1, 5, 300_001])
def test_diagonal_kernels_match_numpy(n):
    levels, values = np.array([0, 0.3, 0.3, 1]), np.array([-2.0, -1, 1, 3])
    spike, x = sample_normal(2, n)
    with fa.threads(3):
        d = diagonal.interpolate_quantiles(levels, values, n, np.dtype(float))
        product = diagonal.multiply_diagonal(d, spike, 0.3, x)
        sums = diagonal.compute_secular_sums(d, spike, 0.1)
    assert_allclose(d, np.interp((np.arange(n) + 0.5) / n, levels, values), rtol=1e-13)
    assert_allclose(product, d * x + 0.3 * spike, rtol=0, atol=1e-14)
    assert_allclose(sums, [np.sum(spike**2 / (d[-1] + 0.1 - d) ** k) for k in (1, 2)], rtol=1e-11)


def test_bin_moments_match_numpy():
    d, spike, edges = (
        np.sort(sample_normal(40)),
        sample_normal(40, seed=1),
        np.array([0, 1, 17, 40]),
    )
    offsets = d - np.repeat(d[edges[1:] - 1], np.diff(edges))
    terms = [[weight * offsets**k for k in range(3)] for weight in (1, spike**2)]
    expected = np.add.reduceat(terms, edges[:-1], axis=2)
    assert_allclose(diagonal.compute_bin_moments(d, spike, edges), expected, rtol=1e-13)


@given(st.integers(1, 600), st.sampled_from([np.float64, np.float32]))
def test_hadamard_round_is_orthogonal_with_entries_of_equal_magnitude(chunk_count, dtype):
    rng, n = np.random.default_rng(chunk_count), chunk_count * hadamard.CHUNK_SIZE
    permutation = rng.permutation(np.arange(chunk_count, dtype=np.uint32))
    signs = rng.choice(np.array([-1, 1], dtype), hadamard.SIGN_OFFSET_COUNT + hadamard.CHUNK_SIZE)

    def apply_round(vector, forward):
        out = np.empty(n, dtype)
        hadamard.apply_hadamard_round(vector.astype(dtype), out, permutation, signs, forward)
        return out.astype(float)

    (x, y), tolerance = sample_normal(2, n), 30 * np.finfo(dtype).eps
    assert_allclose(apply_round(apply_round(x, True), False), x, rtol=0, atol=tolerance)
    assert apply_round(x, True) @ y == pytest.approx(
        x @ apply_round(y, False), abs=tolerance * np.sqrt(n)
    )
    column, tile_size = apply_round(np.eye(1, n)[0], True), min(1 << n.bit_length() - 1, 4096)
    assert_allclose(abs(column[column != 0]), np.full(tile_size, tile_size**-0.5), rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("forward", [True, False])
def test_streamed_hadamard_round_equals_cached_round(dtype, forward, monkeypatch):
    rng, chunk_count = np.random.default_rng(0), 1000
    n = chunk_count * hadamard.CHUNK_SIZE
    permutation = rng.permutation(np.arange(chunk_count, dtype=np.uint32))
    signs = rng.choice(np.array([-1, 1], dtype), hadamard.SIGN_OFFSET_COUNT + hadamard.CHUNK_SIZE)
    x, expected = rng.standard_normal(n, dtype), np.empty(n, dtype)
    hadamard.apply_hadamard_round(x, expected, permutation, signs, forward)
    monkeypatch.setattr(hadamard, "_MIN_STREAMED_BYTES", 0)
    for offset in (0, 1):  # an unaligned output cannot be streamed
        out = allocate_aligned_zeros((n + 1,), dtype)[offset : offset + n]
        hadamard.apply_hadamard_round(x, out, permutation, signs, forward)
        assert_array_equal(out, expected)


def test_gaussian_recurrence_is_hermite_recurrence():
    nodes, weights = map(np.array, fa.kernels.gauss_hermite(30))
    main_diagonal, off_diagonal = compute_recurrence(nodes, weights, 20)
    assert_allclose(main_diagonal, 0, atol=1e-13)
    assert_allclose(off_diagonal, np.sqrt(np.arange(1, 20)), rtol=1e-12)


def test_recurrence_has_one_row_per_distinct_node():
    recurrence = compute_recurrence(np.array([-1.0, 1, 1, 2]), np.full(4, 0.25), 4)
    nodes, eigenvectors = eigh_tridiagonal(*recurrence)
    assert_allclose(nodes, [-1, 1, 2], rtol=1e-13)
    assert_allclose(eigenvectors[0] ** 2, [0.25, 0.5, 0.25], rtol=1e-13)


def test_resolvent_matches_numpy():
    (nodes, weights), points = sample_normal(2, 37), np.array([5, 0.3 + 1j, -2 - 0.1j])
    inverse = 1 / (points[:, None] - nodes)
    assert_allclose(
        evaluate_resolvent(nodes, weights, points), [inverse @ weights, -(inverse**2) @ weights]
    )


def test_linalg_kernels_match_lapack():
    gram, means = np.cov(sample_normal(6, 20)), sample_normal(6, seed=1)
    cholesky, factor, directions = np.linalg.cholesky(gram), np.zeros((6, 6)), np.zeros((6, 6))
    precisions = np.zeros(6)
    for i in range(6):
        row = gram[i, : i + 1]
        linalg.extend_factor(factor, row)
        mean, variance = linalg.extend_inverse(directions, precisions, row, means)
        assert mean / np.sqrt(variance) == pytest.approx(np.linalg.solve(cholesky, means)[i])
    assert_allclose(factor, cholesky)
    assert_allclose(directions.T * precisions @ directions, np.linalg.inv(gram), atol=1e-12)


@given(st.integers(1, 300), st.integers(1, 50), st.sampled_from([np.float64, np.float32]))
def test_counts_below_thresholds_match_a_comparison(size, threshold_count, dtype):
    vectors = sample_normal(2 * size).astype(dtype).reshape(2, size)
    all_thresholds, all_counts = np.empty((2, 2, threshold_count))
    count_below_thresholds(vectors, all_thresholds, all_counts)
    for entries, thresholds, counts in zip(vectors, all_thresholds, all_counts, strict=True):
        bound = float(abs(entries).max())
        expected = np.linspace(-bound, bound, threshold_count + 2)[1:-1]
        assert_allclose(thresholds, expected, atol=1e-14)
        assert_allclose(counts, (entries[:, None] < thresholds).sum(axis=0))


@pytest.mark.parametrize("estimate_indices", [[1], [1, 2, 3, 4], [1, 2, 2, 3, 4, 4]])
def test_backward_pass_matches_forward_derivatives(estimate_indices):
    estimate_indices, sample_count, t = np.array(estimate_indices), 1001, estimate_indices[-1]
    coefficients, slopes = (
        sample_normal(t, t),
        sample_normal(len(estimate_indices), sample_count, seed=1).astype(np.float32),
    )
    weights = sample_normal(t, len(estimate_indices), seed=2) * (
        np.arange(1, t + 1)[:, None] <= estimate_indices
    )
    # Entry [s, u] is the derivative of estimate or iterate s by the noise in iterate u.
    estimates, iterates = np.zeros((t + 1, t, sample_count)), np.zeros((t, t, sample_count))
    for s in range(t):
        iterates[s] = np.eye(t)[s, :, None] + np.tensordot(
            coefficients[: s + 1, s], estimates[: s + 1], 1
        )
        for k in np.flatnonzero(estimate_indices == s + 1):
            estimates[s + 1] += slopes[k] * np.tensordot(weights[:, k], iterates, 1)
    derivatives = run_backward_pass(
        sample_count, coefficients, estimate_indices, weights, get_addresses(slopes)
    )
    assert_allclose(derivatives, estimates[t].mean(axis=1), rtol=0, atol=1e-12)
