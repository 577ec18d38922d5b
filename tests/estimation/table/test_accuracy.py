"""`estimate` on planted and real tables, against PCA and the limits of Bayes AMP."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import fastamp as fa
from fastamp.estimation.table import estimator
from tests.estimation.table.planted import compute_overlap, compute_pca, sample_noise, sample_table

SHAPE = (300, 450)


def test_weak_binary_signal_nears_bayes_overlap():
    """The limits are 0.466 for PCA and 0.568 for Bayes AMP, at snr 1.21 and aspect ratio ½."""
    gains, errors = [], []
    for seed in range(3):
        table, rows, _ = sample_table(seed, (2000, 4000), [1.21])
        result = fa.estimate(table)
        overlap = compute_overlap(result.components, rows)
        gains.append(overlap - compute_overlap(result.spectral_components, rows))
        errors.append(result.predicted_overlap[0] - overlap)
    assert np.mean(gains) > 0.07
    assert abs(np.mean(errors)) < 0.04


@pytest.mark.parametrize("shape", [SHAPE, (900, 120)])
def test_gaussian_signals_give_pca(shape):
    table, *_ = sample_table(0, shape, [9.0, 4.0], is_gaussian=True)
    result, (left, right) = fa.estimate(table), compute_pca(table, 2)
    assert result.methods == ("PCA", "PCA")
    for index in range(2):
        assert compute_overlap(result.components[:, [index]], left[:, [index]]) > 0.9999
        assert compute_overlap(result.loadings[:, [index]], right[:, [index]]) > 0.9999


@pytest.mark.parametrize(
    "kind", ["white", "correlated", "columns", "rows", "rows, columns", "one large", "heavy"]
)
@pytest.mark.parametrize("rank", [None, 2])
def test_both_sides_improve_on_pca(kind, rank):
    table, rows, columns = sample_table(1, SHAPE, [6.0, 3.5], kind)
    result, (left, right) = fa.estimate(table, rank=rank), compute_pca(table, 2)
    assert result.rank == 2
    assert compute_overlap(result.components, rows) > max(compute_overlap(left, rows) + 0.05, 0.7)
    assert compute_overlap(result.loadings, columns) > compute_overlap(right, columns) + 0.03


@pytest.mark.parametrize("kind", ["white", "correlated", "rows, columns", "one large", "heavy"])
def test_pure_noise_has_rank_zero(kind):
    """At the stated rate of 2%, five of 40 false alarms have probability 0.1%."""
    rng = np.random.default_rng(0)
    shapes = [(280, 400), (400, 80)] * 20
    assert sum(fa.estimate(sample_noise(rng, shape, kind)).rank > 0 for shape in shapes) < 5


@pytest.mark.parametrize("pattern", ["even", "rows", "columns"])
@pytest.mark.parametrize("is_gaussian", [False, True])
def test_missing_entries_do_no_worse_than_mean_imputation(pattern, is_gaussian):
    table, rows, columns = sample_table(2, SHAPE, [8.0, 5.0], is_gaussian=is_gaussian)
    rng = np.random.default_rng(0)
    shape = {"even": (), "rows": (SHAPE[0], 1), "columns": SHAPE[1]}[pattern]
    table[rng.random(SHAPE) < (rng.uniform(0, 0.8, shape) if shape else 0.1)] = np.nan
    result, (left, right) = fa.estimate(table + 5, rank=2), compute_pca(table, 2)
    assert compute_overlap(result.components, rows) > compute_overlap(left, rows) - 0.002
    assert compute_overlap(result.loadings, columns) > compute_overlap(right, columns) - 0.002
    np.testing.assert_allclose(result.snr, [8.0, 5.0], rtol=0.3)


def test_error_bars_and_reconstruction_are_calibrated():
    table, rows, columns = sample_table(3, (1000, 800), [4.0], is_gaussian=True)
    rows, columns = (array / array.std() for array in (rows, columns))
    result = fa.estimate(7 * table + 2)
    errors = result.components * np.sign(result.components.T @ rows) - rows
    assert np.mean(np.abs(errors) < 1.645 * result.posterior_std) == pytest.approx(0.9, abs=0.03)
    assert result.column_overlap[0] == pytest.approx(
        compute_overlap(result.loadings, columns), abs=0.04
    )
    # A posterior mean is uncorrelated with its error.
    fitted, signal = (
        result.scores @ result.loadings.T / 800**0.5,
        14 * rows @ columns.T / 800_000**0.5,
    )
    assert np.sum(fitted * signal) / np.sum(fitted**2) == pytest.approx(1, abs=0.1)


def test_clusters_are_denoised_jointly():
    rng = np.random.default_rng(0)
    groups = np.eye(5)[rng.integers(5, size=600)]
    table = 0.23 * groups @ rng.standard_normal((5, 300)) + rng.standard_normal((600, 300))
    result, contrasts = fa.estimate(table), (groups - groups.mean(axis=0))[:, 1:]
    assert result.rank == 4
    pca_overlap = compute_overlap(compute_pca(table, 4)[0], contrasts)
    assert compute_overlap(result.components, contrasts) > pca_overlap + 0.12


def test_held_out_columns_reject_denoising_under_wrong_prior(monkeypatch):
    """A ±1 prior discards the magnitudes of Gaussian signals, which the held-out columns share."""
    table, rows, _ = sample_table(4, SHAPE, [16.0], is_gaussian=True)

    class Signs(fa.priors.Prior):
        def sample(self, n, rng):
            return rng.choice([-1.0, 1.0], n)

        def denoise(self, r, gain):
            return np.tanh(r), 1 - np.tanh(r) ** 2

    monkeypatch.setattr(estimator, "_diagnose_mismatch", lambda measured: "it is a test")
    result = fa.estimate(table, prior=Signs())
    assert result.methods == ("PCA",)
    assert compute_overlap(result.components, rows) > 0.9


def test_digits_with_missing_pixels_separate_better_than_by_pca():
    images, digits = load_digits(return_X_y=True)
    is_selected = np.isin(digits, [3, 4, 6])
    table, groups = images[is_selected], digits[is_selected, None] == [3, 4]
    table[np.random.default_rng(0).random(table.shape) < 0.6] = np.nan
    result, contrasts = fa.estimate(table, rank=2), groups - groups.mean(axis=0)
    pca_overlap = compute_overlap(compute_pca(table, 2)[0], contrasts)
    assert compute_overlap(result.components, contrasts) > pca_overlap + 0.08


@pytest.mark.parametrize("kind", ["white", "correlated"])
def test_new_rows_improve_on_pca_and_are_posterior_means(kind):
    table, rows, _ = sample_table(5, (1600, 800), [6.0, 4.5], kind)
    result = fa.estimate(table[:800], rank=2, symmetric=False)
    new_components = result.transform(table[800:])
    overlap = compute_overlap(new_components, rows[800:])
    if kind == "white":  # only the training rows can be filtered for correlated noise
        assert overlap == pytest.approx(compute_overlap(result.components, rows[:800]), abs=0.05)
    assert (
        overlap > compute_overlap(table[800:] @ compute_pca(table[:800], 2)[1], rows[800:]) + 0.03
    )
    # A posterior mean's mean square is its overlap.
    assert np.mean(new_components**2) == pytest.approx(overlap, abs=0.1)


@pytest.mark.parametrize("shape", [(500, 50), (100, 400)])
@pytest.mark.parametrize("kind", ["white", "rows, columns"])
def test_strong_signal_does_not_distort_noise_variances(shape, kind):
    """The signal makes the total variances uneven, and equalizing those would add outliers."""
    tables = [sample_table(seed, shape, [3e3, 2e3, 1e3], kind, True)[0] for seed in range(10)]
    results = [fa.estimate(table) for table in tables]
    assert sum(result.rank == 3 for result in results) >= 9
    assert kind != "white" or all(result.fits for result in results)


@pytest.mark.parametrize("center", [True, False])
def test_new_rows_are_shrunk_by_their_missing_entries(center):
    table, rows, _ = sample_table(6, (3000, 200), [3.0])
    rng = np.random.default_rng(0)
    training = np.where(rng.random((1000, 200)) < 0.3, np.nan, table[:1000])
    result = fa.estimate(training, rank=1, center=center)
    sign = np.sign(result.components.T @ rows[:1000])
    for fraction in (1.0, 0.2):
        test = np.where(rng.random((2000, 200)) < fraction, table[1000:], np.nan)
        means = sign * result.transform(test)
        assert np.sum(means * rows[1000:]) / np.sum(means**2) == pytest.approx(1, abs=0.15)
    assert result.transform(np.full((1, 200), np.nan)) == 0


@pytest.mark.parametrize("seed", range(3))
def test_signal_is_recovered_from_columns_in_mixed_units(seed):
    table, rows, _ = sample_table(seed, (400, 200), [16.0])
    table *= np.random.default_rng(seed).lognormal(0, 1, 200)
    assert compute_overlap(fa.estimate(table).components, rows) > 0.95


def test_duplicated_noisy_rows_are_still_noisy():
    table = np.tile(sample_table(0, (100, 100), [16.0])[0], (2, 1))
    assert fa.estimate(table).rank == 1


@pytest.mark.parametrize("column_count", [20, 100])
def test_signal_is_recovered_beside_columns_of_far_larger_noise(column_count):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        signal, noise = rng.standard_normal((300, 1)), rng.standard_normal((300, column_count))
        table = signal * rng.normal(0, 2.5 / column_count**0.5, column_count)
        table += noise * rng.lognormal(0, 1.5, column_count)
        assert compute_overlap(compute_pca(table, 1)[0], signal) < 0.1
        assert compute_overlap(fa.estimate(table).components, signal) > 0.8


def test_clusters_on_long_side_are_denoised_jointly():
    """Beyond 4000 rows, the joint prior is screened on a sample of them."""
    rng = np.random.default_rng(0)
    groups = np.eye(3)[rng.integers(3, size=4500)]
    table = 0.35 * groups @ rng.standard_normal((3, 60)) + rng.standard_normal((4500, 60))
    result, contrasts = fa.estimate(table, rank=2), (groups - groups.mean(axis=0))[:, 1:]
    pca_error = 1 - compute_overlap(result.spectral_components, contrasts)
    assert 1 - compute_overlap(result.components, contrasts) < 0.55 * pca_error


def test_few_noisy_columns_do_not_hide_the_signal():
    table, rows, _ = sample_table(0, (300, 100), [9.0])
    table[:, :5] += np.random.default_rng(1).standard_normal((300, 5))
    assert compute_overlap(compute_pca(table, 1)[0], rows) < 0.1
    assert compute_overlap(fa.estimate(table, rank=1).components, rows) > 0.9


@pytest.mark.parametrize("loadings", [[2, 2], [1.2, -1.2, 1.2], [5, 1.5]])
@pytest.mark.parametrize("side", [0, 1])
def test_signal_on_few_columns_or_rows_is_found(loadings, side):
    rng = np.random.default_rng(0)
    table, signal = rng.standard_normal(SHAPE), rng.standard_normal((SHAPE[0], 1))
    table[:, : len(loadings)] += signal * loadings
    table = table.T if side else table
    result = fa.estimate(table)
    assert result.rank == 1
    overlap = compute_overlap((result.components, result.loadings)[side], signal)
    assert overlap > compute_overlap(compute_pca(table, 1)[side], signal) - 0.01


def test_correlated_neighbors_among_uneven_columns_are_noise():
    """At the stated rate of 2%, four of 20 false alarms have probability 0.1%."""
    rng = np.random.default_rng(5)
    tables = (sample_noise(rng, (400, 80), "correlated columns") for _ in range(20))
    assert sum(fa.estimate(table).rank > 0 for table in tables) < 4


def test_clusters_are_denoised_in_over_16_dimensions():
    rng = np.random.default_rng(0)
    groups = np.eye(21)[np.arange(630) % 21]
    table = 0.55 * groups @ rng.standard_normal((21, 200)) + rng.standard_normal((630, 200))
    result, contrasts = fa.estimate(table), (groups - groups.mean(axis=0))[:, 1:]
    assert result.rank == 20
    assert "PCA" not in result.methods
    pca_error = 1 - compute_overlap(compute_pca(table, 20)[0], contrasts)
    assert 1 - compute_overlap(result.components, contrasts) < pca_error / 10
