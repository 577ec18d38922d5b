"""`plot_estimate` of a data table."""

from dataclasses import replace

import numpy as np
import pytest

import fastamp as fa
from fastamp.experiments import plots

GROUPS = np.arange(300) % 3


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return 0.4 * rng.standard_normal((3, 400))[GROUPS] + rng.standard_normal((300, 400))


@pytest.fixture(scope="module")
def result(table):
    return fa.estimate(table)


def test_spectrum_matches_singular_values(table, result):
    expected = np.linalg.svdvals(table - table.mean(axis=0))
    ax = plots.plot_estimate(result).axes[0]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), expected[:2], rtol=0.02)
    x, y = ax.collections[0].get_paths()[0].vertices.T
    x, y = x[y > 0], y[y > 0]
    assert np.average(x, weights=y) == pytest.approx(expected[2:-1].mean(), rel=0.05)


def test_points_are_components_colored_by_group(result):
    _, pca_ax, ax = plots.plot_estimate(result, labels=np.array(["b", "a", "$c$"])[GROUPS]).axes
    assert [text.get_text() for text in ax.get_legend().texts] == [r"\$c\$", "a", "b"]
    for points, expected in [
        (pca_ax.collections[0], result.spectral_components),
        (ax.collections[0], result.components),
    ]:
        order, expected_order = np.lexsort(points.get_offsets().T), np.lexsort(expected.T)
        np.testing.assert_array_equal(points.get_offsets()[order], expected[expected_order])
        pairs = np.column_stack([points.get_facecolors()[order], GROUPS[expected_order]])
        assert len(np.unique(pairs, axis=0)) == len(np.unique(pairs[:, :3], axis=0)) == 3


def test_many_rows_are_sampled(result):
    components = np.zeros((10**6, 2))
    figure = plots.plot_estimate(
        replace(result, components=components, spectral_components=components)
    )
    assert len(figure.axes[2].collections[0].get_offsets()) == 20_000


def test_rank_one_gives_histograms_and_rank_zero_only_spectrum(table):
    ax = plots.plot_estimate(fa.estimate(table, rank=1), labels=GROUPS).axes[2]
    assert [patch.get_data().values.sum() for patch in ax.patches] == [100] * 3
    assert len(plots.plot_estimate(fa.estimate(table, rank=0)).axes) == 1


@pytest.mark.parametrize(
    ("labels", "message"), [(GROUPS[1:], r"shape \(300,\)"), (range(300), "at most 20 distinct")]
)
def test_invalid_labels_are_rejected(result, labels, message):
    with pytest.raises(ValueError, match=message):
        plots.plot_estimate(result, labels=labels)
