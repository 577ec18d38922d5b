"""Test the contents of the plots."""

import numpy as np
import pytest
from scipy.stats import norm

import fastamp as fa
from fastamp.experiments import estimators, plots
from fastamp.experiments.plots.labels import format_label
from fastamp.spectra import Empirical, Interpolated, MarchenkoPastur, Rademacher, Semicircle


@pytest.fixture(scope="module")
def table():
    models = [
        fa.SpikedModel(snr, noise) for noise in (Semicircle(), Rademacher()) for snr in (5, 3)
    ]
    algorithms = {"$pca": fa.OptimalSpectral(), "_amp$": fa.GaussianAMP()}
    return fa.sweep(models, algorithms, 400, trials=2, iterations=3, tol=0, per_iteration=True)


def test_theory_is_a_line_and_simulation_has_error_bars(table):
    rows = table.query("noise == 'Semicircle()' and algorithm == '$pca'")
    ax, sorted_rows = plots.plot_score(rows, "mse"), rows.sort_values("snr")
    np.testing.assert_allclose(
        ax.lines[0].get_xydata()[[0, -1]], sorted_rows[["snr", "theory_mse"]]
    )
    points, _, (bars,) = ax.containers[0]
    np.testing.assert_array_equal(points.get_xydata(), sorted_rows[["snr", "mse"]])
    np.testing.assert_allclose(np.ptp(bars.get_segments(), axis=1)[:, 1], 2 * sorted_rows.mse_error)


@pytest.mark.parametrize(
    ("against", "curve_count", "point_count"), [("snr", 2, 2), ("iteration", 4, 3)]
)
def test_one_row_per_noise_and_one_curve_per_varying_column(
    table, against, curve_count, point_count
):
    figure = plots.plot_scores(table, against)
    assert [ax.get_ylabel() for ax in figure.axes] == ["MSE", "overlap"] * 2
    assert all(len(ax.containers) == curve_count for ax in figure.axes)
    assert max(len(bars[0].get_xdata()) for bars in figure.axes[0].containers) == point_count
    assert len(figure.legends[0].texts) == curve_count + 1  # and the Bayes-optimal line
    assert figure.canvas.manager is None  # not registered with pyplot


def test_assumed_snrs_of_one_estimator_form_one_curve():
    algorithms = [fa.GaussianSpectral(assumed_snr) for assumed_snr in (2, 3, 4)]
    for specs in (algorithms, estimators(["bayes", "optimal-spectral"], [2, 3, 4])):
        table = fa.sweep(fa.SpikedModel(4.0), specs, 200, trials=1)
        (bars,) = plots.plot_score(table, "mse", "assumed_snr").containers
        assert list(bars[0].get_xdata()) == [2, 3, 4]


def test_table_without_axis_values_is_rejected(table):
    with pytest.raises(ValueError, match="per_iteration=True"):
        plots.plot_scores(table.drop(columns="iteration"), "iteration")
    with pytest.raises(ValueError, match="nothing to plot"):
        plots.plot_scores(table, "assumed_snr")


def test_phase_diagram_has_true_snr_on_vertical_axis():
    ax = plots.plot_phase_diagram(Semicircle(), "overlap", max_snr=4)
    image = ax.images[0].get_array()
    snr = 4 * (np.arange(len(image)) + 0.5) / len(image)
    np.testing.assert_allclose(image[:, -1], np.maximum(1 - 1 / snr, 0), atol=1e-9)
    assumed_snr, true_snr = ax.lines[0].get_data()
    np.testing.assert_allclose(assumed_snr * np.maximum(true_snr, 1), 1)


@pytest.mark.parametrize("noise", [Semicircle(), Interpolated(0.2)])
def test_quadrature_nodes_are_drawn_as_their_density(noise):
    ax = plots.plot_spectrum(Empirical(*noise.quadrature(60)), [2.5, -3.0])
    heights, edges, _ = ax.patches[0].get_data()
    widths = np.diff(edges)
    assert heights @ widths == pytest.approx(1)
    assert abs(heights - noise.density(edges[1:] - widths / 2)) @ widths < 0.05
    assert list(ax.lines[0].get_xdata()) == [2.5, -3.0]


def test_atoms_are_labeled_with_their_mass():
    assert [text.get_text() for text in plots.plot_spectrum(MarchenkoPastur(4)).texts] == ["0.75"]


@pytest.mark.parametrize("noise", [Interpolated(0.2), Rademacher(), Semicircle()])
def test_predicted_outliers_are_eigenvalues_of_a_sample(noise):
    spike = np.full(200, (2 / 200) ** 0.5)
    eigenvalues = np.linalg.eigvalsh(np.diag(noise.eigenvalues(200)) + np.outer(spike, spike))
    is_outlier = abs(eigenvalues[:, None] - noise.eigenvalues(6000)).min(axis=1) > 0.03
    np.testing.assert_allclose(
        plots.predicted_outliers(noise, 4.0), eigenvalues[is_outlier], atol=2e-3
    )


class BandsWithAtoms(fa.spectra.Spectrum):
    support = (-2.0, 2.0)

    def __init__(self, positions):
        self.bands = [(-2.0, -1.0), (1.0, 2.0)]
        self.atoms = positions, np.full(len(positions), 0.2 / len(positions))

    def density(self, x):
        return 0.4 * ((abs(x) >= 1) & (abs(x) <= 2))


@pytest.mark.parametrize(
    ("noise", "intervals"),
    [
        (BandsWithAtoms(np.linspace(-1.9, -1.1, 10)), [(-1, 1), (2, np.inf)]),
        (BandsWithAtoms(np.linspace(-0.2, 0.2, 10)), [(-1, -0.2), (0.2, 1), (2, np.inf)]),
        (Empirical(np.linspace(-1, 1, 10)), [(1, np.inf)]),
        (Empirical([0, 0.003, 1, 2]), [(0, 0.003), (0.003, 1), (1, 2), (2, np.inf)]),
    ],
    ids=["atoms in a band", "atoms in the gap", "only atoms", "narrow gap"],
)
def test_predicted_outliers_match_dense_eigenvalues_in_gaps(noise, intervals):
    eigenvalues = np.linalg.eigvalsh(np.diag(noise.eigenvalues(400)) + 2 / 400)
    is_outlier = [
        (eigenvalues > low + 1e-9) & (eigenvalues < high - 1e-9) for low, high in intervals
    ]
    expected = np.concatenate([eigenvalues[mask] for mask in is_outlier])
    assert len(expected) == len(intervals)
    np.testing.assert_allclose(plots.predicted_outliers(noise, 4.0), expected, rtol=1e-3)


def test_mixture_prior_is_drawn_as_its_density_and_atoms():
    prior = fa.priors.GaussianMixture([-1, 0.5, 2], [0.25, 0, 1], [3, 2, 5])
    region, stems = plots.plot_prior(prior).collections
    x, density = region.get_paths()[0].vertices.T
    x, density = x[density > 0], density[density > 0]
    is_atom = prior.variances == 0
    components = norm(prior.means[~is_atom], np.sqrt(prior.variances[~is_atom]))
    assert len(x) > 100
    np.testing.assert_allclose(density, components.pdf(x[:, None]) @ prior.weights[~is_atom])
    np.testing.assert_allclose(stems.get_segments()[0][1], [prior.means[is_atom][0], 0.2])


def test_failed_save_preserves_existing_file(tmp_path):
    path, ax = tmp_path / "spectrum.png", plots.plot_spectrum(Semicircle())
    plots.save_figure(ax, path)
    saved = path.read_bytes()
    assert saved.startswith(b"\x89PNG")
    ax.set_title(r"$\nosuchsymbol$")
    with pytest.raises(ValueError, match="nosuchsymbol"):
        plots.save_figure(ax, path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == saved


def test_theory_curve_is_accurate_between_grid_points():
    models = [fa.SpikedModel(snr) for snr in (1.5, 2, 3, 4, 5, 6)]
    table = fa.sweep(models, fa.OptimalSpectral(), 200, trials=1)
    snr, overlap = plots.plot_score(table).lines[0].get_data()
    polyline = np.interp(snr, table.snr, table.theory_overlap)
    assert abs(overlap - (1 - 1 / snr)).max() < 0.005 < abs(polyline - (1 - 1 / snr)).max()

    table.loc[table.snr == 4, "theory_overlap"] = np.nan
    snr, overlap = plots.plot_score(table).lines[0].get_data()
    assert np.isnan(overlap[(snr > 3) & (snr < 5)]).all() and np.isfinite(overlap[snr < 3]).all()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("correct-amp", "correct AMP"),
        ("bayes at 2.0", "mismatched Bayes, λ = 2.0"),
        ("bayes-like, k=$2", r"bayes-like, k=\$2"),
        (fa.GaussianAMP(fa.priors.Sphere(), 3.0), "Gaussian AMP (prior = spherical, λ = 3.0)"),
        (Semicircle(), "semicircle"),
    ],
)
def test_built_in_names_are_formatted_as_display_names(name, expected):
    assert format_label(name) == expected


def test_three_regimes_meet_at_marked_critical_point():
    noise = MarchenkoPastur(0.25)
    (marker,) = (line for line in plots.plot_phase_diagram(noise).lines if line.get_marker() == "o")
    assumed_snr, true_snr = marker.get_xydata()[0]
    limits = fa.theory.bayes(
        noise, true_snr * np.array([0.99, 0.99, 1.01]), assumed_snr * np.array([0.99, 1.01, 1.01])
    )
    assert list(limits.replica_overlap > 0) == [False, True, True]
    assert list(limits.magnetization > 0) == [False, False, True]


def test_pdf_embeds_truetype_fonts(tmp_path):
    plots.save_figure(plots.plot_spectrum(Semicircle()), tmp_path / "spectrum.pdf")
    contents = (tmp_path / "spectrum.pdf").read_bytes()
    assert b"/FontFile2" in contents and b"/Type3" not in contents
