"""`AMPPCA` against scikit-learn's estimator checks and its `PCA`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.utils import estimator_checks

from fastamp.sklearn import AMPPCA
from tests.estimation.table.planted import compute_overlap, sample_table


@estimator_checks.parametrize_with_checks([AMPPCA(), AMPPCA(2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_feature_names_and_set_output(check):
    check("AMPPCA", AMPPCA(2))


@pytest.mark.parametrize(
    "table",
    [
        load_iris().data,
        sample_table(0, (200, 120), [25.0, 9.0], is_gaussian=True)[0],
    ],
)
def test_equals_pca_where_there_is_nothing_to_learn(table):
    ours, theirs = AMPPCA(2), PCA(2, svd_solver="full")
    np.testing.assert_allclose(ours.fit_transform(table), theirs.fit_transform(table), atol=1e-8)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "mean_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)


def test_scores_and_reconstruction_improve_on_pca_for_training_and_new_rows():
    table, rows, _ = sample_table(0, (800, 500), [6.0, 4.0])
    training, test = table[:400], table[400:]
    ours, theirs = AMPPCA(), PCA(2, random_state=0)
    scores, new_scores = ours.fit_transform(training), ours.transform(test)
    assert ours.n_components_ == 2
    assert (
        compute_overlap(scores, rows[:400])
        > compute_overlap(theirs.fit_transform(training), rows[:400]) + 0.05
    )
    assert (
        compute_overlap(new_scores, rows[400:])
        > compute_overlap(theirs.transform(test), rows[400:]) + 0.05
    )
    np.testing.assert_allclose(new_scores.std(axis=0), scores.std(axis=0), rtol=0.1)
    np.testing.assert_allclose(np.cov(scores.T), np.diag(ours.explained_variance_), atol=1e-12)
    np.testing.assert_allclose(ours.components_ @ ours.components_.T, np.eye(2), atol=1e-12)


def test_small_table_in_mixed_units_keeps_variance_of_pca():
    ours, theirs = (kind(2).fit(load_wine().data) for kind in (AMPPCA, PCA))
    np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-3)


def test_all_components_reconstruct_table_with_constant_columns():
    table, transformer = load_digits().data[:200], AMPPCA(64)
    reconstruction = transformer.inverse_transform(transformer.fit_transform(table))
    np.testing.assert_allclose(reconstruction, table, atol=1e-6)
    new_rows = load_digits().data[200:]
    reconstruction = transformer.inverse_transform(transformer.transform(new_rows))
    np.testing.assert_allclose(reconstruction, new_rows, atol=1e-6)


def test_pure_noise_has_no_components():
    table, transformer = np.random.default_rng(0).standard_normal((100, 60)), AMPPCA()
    scores = transformer.fit_transform(table)
    assert scores.shape == transformer.transform(table).shape == (100, 0)
    np.testing.assert_allclose(transformer.inverse_transform(scores)[0], table.mean(axis=0))


def test_text_column_is_named():
    with pytest.raises(TypeError, match="species"):
        AMPPCA().fit(pd.DataFrame({"x": [1.0, 2.0, 4.0], "species": ["a", "b", "c"]}))
