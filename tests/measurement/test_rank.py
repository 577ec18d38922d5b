"""The rank that `measure` returns, against `eigh` and against simulated noise."""

import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.linalg import eigvalsh, eigvalsh_tridiagonal
from scipy.sparse.linalg import aslinearoperator

import fastamp as fa
from fastamp import spectra
from fastamp.measurement.cuts import score_outliers
from fastamp.measurement.spectrum import measure_operator

LAPACK_SIZE, LANCZOS_SIZE, RESTART_SIZE = 200, 640, 4000
both_solvers = pytest.mark.parametrize("size", [LAPACK_SIZE, LANCZOS_SIZE])


def sample_goe(size, strength=0.0):
    entries = default_rng(0).standard_normal((size, size))
    return (entries + entries.T) / np.sqrt(2 * size) + strength / size


def sample_goe_eigenvalues(size, rng, strength=0.0):
    """Return descending eigenvalues, from the tridiagonal model with a spike on its first row."""
    diagonal = np.sqrt(2) * rng.standard_normal(size)
    diagonal[0] += strength * np.sqrt(size)
    return eigvalsh_tridiagonal(diagonal, np.sqrt(rng.chisquare(np.arange(size - 1, 0, -1))))[::-1]


def build_cliques(count, size):
    return sparse.csr_array(sparse.kron(sparse.eye(count), np.ones((size, size)) - np.eye(size)))


def build_ring(size):
    upper = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=size - 1)
    return upper + upper.T


def remove_diagonal(matrix):
    return matrix - np.diag(matrix.diagonal())


def sample_table(size, sample_count, loading):
    rng = default_rng(1)
    factor = np.outer(rng.choice([-1.0, 1.0], size), rng.standard_normal(sample_count))
    return rng.standard_normal((size, sample_count)) + loading * factor


def assert_eigenpairs(matrix, measurement, expected_values):
    values, vectors = measurement.eigenvalues, measurement.eigenvectors
    assert measurement.converged
    assert_allclose(np.sort(values), np.sort(expected_values), rtol=1e-8)
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-8)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-7 * np.abs(values).max(initial=0))


@pytest.mark.parametrize("size", [11, 80])
def test_false_alarm_rate_on_goe_is_two_percent(size):
    rng, trial_count = default_rng(5), 1000
    samples = (sample_goe_eigenvalues(size, rng) for _ in range(trial_count))
    alarm_count = sum(len(score_outliers(values, 1, 0.0)) > 0 for values in samples)
    assert stats.binomtest(alarm_count, trial_count, 0.02).pvalue > 1e-3


def test_power_on_goe_exceeds_ninety_percent_at_twice_the_threshold_snr():
    rng = default_rng(5)
    samples = (sample_goe_eigenvalues(500, rng, np.sqrt(2)) for _ in range(100))
    assert sum(len(score_outliers(values, 1, 0.0)) > 0 for values in samples) >= 90


@pytest.mark.parametrize("strength", [1.2, 1.3, 1.4])
@both_solvers
def test_outliers_are_independent_of_rng_and_row_order(size, strength):
    matrix, order = sample_goe(size, strength), default_rng(2).permutation(size)
    expected = fa.measure(matrix).eigenvalues
    assert_array_equal(fa.measure(matrix, rng=1).eigenvalues, expected)
    assert_allclose(fa.measure(matrix[np.ix_(order, order)]).eigenvalues, expected)


def test_marginal_ranks_match_exact_eigenvalues_without_decomposition(monkeypatch):
    """At this strength half of the spikes are detected. The two scores disagree on about 6%."""
    monkeypatch.setattr("fastamp.measurement.spectrum._MAX_FALLBACK_SIZE", 0)
    rng, mismatch_count, detection_count = default_rng(0), 0, 0
    for _ in range(20):
        values = sample_goe_eigenvalues(LANCZOS_SIZE, rng, 1.22)
        is_detected = np.any(fa.measure(sparse.diags_array(rng.permutation(values))).strength > 0)
        mismatch_count += is_detected != bool(len(score_outliers(values, 1, 0.0)))
        detection_count += is_detected
    assert 5 <= detection_count <= 15
    assert mismatch_count <= 3


@pytest.mark.parametrize("count", [None, 5])
@pytest.mark.parametrize(("clique_count", "clique_size"), [(20, 10), (20, 32), (40, 80)])
def test_every_clique_is_found(clique_count, clique_size, count):
    matrix = build_cliques(clique_count, clique_size)
    measurement = fa.measure(matrix, outliers=count)
    assert_eigenpairs(matrix, measurement, np.full(count or clique_count, clique_size - 1))
    assert_allclose(measurement.noise.support, [-1, -1])


def test_forty_groups_are_found():
    groups = np.arange(1200) % 40
    probabilities = np.where(groups[:, None] == groups, 0.8, 0.02)
    upper = np.triu(default_rng(0).random((1200, 1200)) < probabilities, 1)
    matrix = (upper | upper.T).astype(float)
    assert_eigenpairs(matrix, fa.measure(matrix), eigvalsh(matrix)[-40:])


def test_twelve_factors_in_one_hundred_variables_are_found():
    rng = default_rng(0)
    table = rng.standard_normal((100, 12)) @ rng.standard_normal((12, 2000))
    matrix = np.cov(table + rng.standard_normal(table.shape))
    assert_eigenpairs(matrix, fa.measure(matrix), eigvalsh(matrix)[-12:])


def test_restarts_find_repeated_outliers_at_both_ends():
    outliers = np.repeat([1.5, 2.0, -3.0], 3)
    matrix = sparse.diags_array(np.r_[outliers, np.linspace(-1, 1, RESTART_SIZE)])
    assert_eigenpairs(matrix, fa.measure(aslinearoperator(matrix)), outliers)


def test_requested_count_includes_repeated_eigenvalues_of_bulk():
    bulk = np.repeat(spectra.Semicircle().eigenvalues(RESTART_SIZE // 2), 2)
    matrix = sparse.diags_array(np.r_[bulk, 3.0])
    measurement = fa.measure(matrix, outliers=4)
    assert_eigenpairs(matrix, measurement, [*bulk[-3:], 3.0])
    assert measurement.detected.tolist() == [True, False, False, False]


@both_solvers
def test_requested_count_includes_double_eigenvalue_of_ring(size):
    matrix, expected = build_ring(size), 2 * np.cos(2 * np.pi * np.array([-1, 0, 1]) / size)
    assert_eigenpairs(matrix, fa.measure(matrix, outliers=3), expected)


def test_step_limit_is_reported(monkeypatch):
    monkeypatch.setattr("fastamp.measurement.search._MAX_STEPS", 0)
    assert not fa.measure(build_ring(RESTART_SIZE), outliers=1).converged


@pytest.mark.parametrize("transform", [np.asarray, remove_diagonal])
@both_solvers
def test_null_vector_of_centered_gram_matrix_is_no_outlier(size, transform):
    table = sample_table(size, 8 * size, 0.08)
    table -= table.mean(axis=0)
    matrix = transform(table @ table.T)
    assert_eigenpairs(matrix, fa.measure(matrix), eigvalsh(matrix)[-1:])


@both_solvers
def test_negative_constant_spike_in_hollow_matrix_is_outlier(size):
    matrix = remove_diagonal(sample_goe(size, -4.0))
    assert_eigenpairs(matrix, fa.measure(matrix), eigvalsh(matrix)[:1])


@pytest.mark.parametrize("transform", [np.asarray, remove_diagonal])
@pytest.mark.parametrize(("loading", "rank"), [(0.0, 0), (0.5, 1)])
@both_solvers
def test_range_of_singular_correlation_matrix_is_bulk(size, loading, rank, transform):
    matrix = transform(np.corrcoef(sample_table(size, 20, loading)))
    measurement, values = fa.measure(matrix), eigvalsh(matrix)
    assert_eigenpairs(matrix, measurement, values[size - rank :])
    assert measurement.noise.support[0] == pytest.approx(values[0], abs=1e-6)


@both_solvers
def test_sample_count_identifies_null_space_smeared_by_removed_diagonal(size):
    matrix = remove_diagonal(np.cov(sample_table(size, 20, 0.5)))
    measurement = measure_operator(fa.SymmetricOperator(matrix), None, 0, sample_count=20)
    assert_eigenpairs(matrix, measurement, eigvalsh(matrix)[-1:])


@both_solvers
def test_exact_low_rank_matrix_keeps_its_rank(size):
    factor = default_rng(0).standard_normal((size, 7))
    measurement = fa.measure(matrix := factor @ factor.T)
    assert_eigenpairs(matrix, measurement, eigvalsh(factor.T @ factor))
    assert measurement.noise.row_norm_variance == 0


def test_row_norm_variance_matches_explicit_deflation():
    scales = np.linspace(0.5, 1.5, LAPACK_SIZE)
    matrix = sample_goe(LAPACK_SIZE, 6.0) * np.outer(scales, scales)
    values, vectors = np.linalg.eigh(matrix)
    noise = vectors[:, :-1] * (values[:-1] - values[:-1].mean())
    norms = np.sum(noise**2, axis=1) / (1 - vectors[:, -1] ** 2)
    expected = norms.var() / norms.mean() ** 2
    assert fa.measure(matrix).noise.row_norm_variance == pytest.approx(expected)


@pytest.mark.parametrize("number_format", ["%.3f", "%.6g"])
@both_solvers
def test_range_of_rounded_correlation_matrix_is_bulk(size, number_format):
    correlation = np.corrcoef(sample_table(size, size // 8, 0.4))
    matrix = np.char.mod(number_format, np.triu(correlation, 1)).astype(float)
    assert len(fa.measure(matrix + matrix.T + np.eye(size)).eigenvalues) == 1


@pytest.mark.parametrize("size", [150, 450])
def test_bands_beside_null_space_of_repeated_rows_are_bulk(size):
    indices = np.arange(size) // 2
    assert len(fa.measure(sample_goe(size)[np.ix_(indices, indices)]).eigenvalues) == 0


def test_bands_beside_null_space_of_tree_are_bulk():
    size, rng = 250, default_rng(0)
    parents = [rng.integers(child // 4 + 1) for child in range(1, size)]
    edges = sparse.coo_array((np.ones(size - 1), (range(1, size), parents)), shape=(size, size))
    assert len(fa.measure(edges + edges.T).eigenvalues) < 10  # only those of its largest degrees


@pytest.mark.parametrize("size", [2000, RESTART_SIZE])
def test_group_of_outliers_that_early_ritz_values_mask_is_found(size):
    group = np.linspace(2.1, 3.0, 40)
    matrix = sparse.diags_array(np.r_[spectra.Semicircle().eigenvalues(size - 40), group])
    assert_eigenpairs(matrix, fa.measure(matrix), group)


@pytest.mark.parametrize("kind", ["indefinite", "projection", "blocks"])
@both_solvers
def test_noiseless_matrix_that_no_sample_gives_keeps_its_rank(size, kind):
    rng, rank = default_rng(0), 24
    factor, signs = rng.standard_normal((size, rank)), np.ones(rank)
    if kind == "indefinite":
        signs[::2] = -1
    elif kind == "projection":
        factor = np.linalg.qr(factor).Q
    else:
        factor = (factor[:rank] + 20 * np.eye(rank))[np.arange(size) % rank]
    matrix = factor * signs @ factor.T
    expected = np.linalg.eigvals(factor.T @ factor * signs).real
    assert_eigenpairs(matrix, fa.measure(matrix), expected)


@pytest.mark.parametrize("seed", [643927457, 2051796724])
def test_group_of_three_marginal_spikes_is_counted(seed):
    """In these samples the three top eigenvalues are above 2.02, and the next is under 1.98."""
    size, rng = 900, np.random.default_rng(seed)
    noise, signals = rng.standard_normal((size, size)), rng.choice([-1.0, 1], (size, 3))
    matrix = (noise + noise.T) / np.sqrt(2 * size) + 1.3 * signals @ signals.T / size
    assert len(fa.measure(matrix).eigenvalues) == 3
