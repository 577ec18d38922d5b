"""Test the Bayes-optimal line of a sweep's plot, and the plot of the thresholds."""

import numpy as np
import pytest

import fastamp as fa
from fastamp import priors, spectra
from fastamp.experiments import plots, read_sweep
from fastamp.experiments.names import parse_name


class Parabola(spectra.Spectrum):
    support = (-1.0, 1.0)

    def density(self, x):
        return 0.75 * (1 - x**2)


def get_optimal_lines(ax):
    return [line for line in ax.lines if line.get_label() == "Bayes-optimal"]


def get_phase(ax, point):
    """Return the label of the topmost region that contains `point`."""
    return next(
        region.get_label()
        for region in reversed(ax.collections)
        if any(path.contains_point(point) for path in region.get_paths())
    )


def test_saved_sweep_has_the_optimal_line(tmp_path):
    models = [fa.SpikedModel(snr, 2 * spectra.Semicircle() + 1) for snr in (2, 12)]
    fa.sweep(models, fa.OptimalSpectral(), 100, trials=1, output=tmp_path / "sweep.csv")
    table = read_sweep(tmp_path / "sweep.csv")
    ((snr, mse),), ((_, overlap),) = (
        [line.get_data() for line in get_optimal_lines(ax)] for ax in plots.plot_scores(table).axes
    )
    expected = np.maximum(1 - 4 / np.array(snr), 0)
    np.testing.assert_allclose([overlap, mse], [expected, (1 - expected**2) / 2], atol=1e-6)
    lines = get_optimal_lines(plots.plot_score(table, "overlap", "n"))
    assert [line.get_ydata()[0] for line in lines] == pytest.approx([0, 2 / 3])


def test_optimal_line_needs_a_known_noise_without_atoms():
    models = [fa.SpikedModel(4.0, noise) for noise in (Parabola(), spectra.Rademacher())]
    table = fa.sweep(models, fa.OptimalSpectral(), 100, trials=1)
    ax = plots.plot_score(table)
    assert not get_optimal_lines(ax)
    assert "Bayes-optimal" not in [text.get_text() for text in ax.get_legend().texts]
    (line,) = get_optimal_lines(plots.plot_score(table, models=models))
    assert line.get_ydata()[0] == pytest.approx(fa.theory.spectral(Parabola(), 4).overlap)


@pytest.mark.parametrize(
    ("module", "distribution"),
    [
        (spectra, -0.5 * (spectra.Uniform() + spectra.Quartic(0.5)) - 1e-7),
        (spectra, spectra.Potential([0, -1, 0.5])),
        (spectra, spectra.Interpolated(0.2)),
        (priors, priors.Rademacher()),
        (priors, priors.Discrete([0, 1], [3, 1])),
        (priors, priors.GaussianMixture([-3, 3], [16, 16])),
    ],
)
def test_names_round_trip(module, distribution):
    assert parse_name(repr(distribution), module) == distribution


@pytest.mark.parametrize(
    "name", ["Uniform() #2", "Quartic(mu=7)", "Spectrum()", "print(1)", "'a' * 9", "2", "a b", ""]
)
def test_other_names_are_not_evaluated(name, capsys):
    assert parse_name(name, spectra) is None
    assert not capsys.readouterr().out


def test_phases_of_a_sparse_prior():
    ax = plots.plot_thresholds(spectra.Semicircle(), values=[0.1, 0.02])
    assert [get_phase(ax, (0.09, snr)) for snr in (0.5, 0.7, 1.1)] == ["impossible", "hard", "easy"]
    (line,) = (line for line in ax.lines if line.get_label() == "information threshold")
    np.testing.assert_allclose(line.get_xydata(), [[0.02, 0.20688], [0.1, 0.65251]], atol=1e-5)


def test_prior_with_a_mean_has_no_impossible_phase():
    ax = plots.plot_thresholds(
        spectra.Semicircle(), lambda p: priors.Discrete([0, 1], [1 - p, p]), [0.01, 0.02], "p"
    )
    assert [get_phase(ax, (0.019, snr)) for snr in (0.1, 0.36, 0.5)] == ["easy", "hard", "easy"]


def test_invalid_threshold_arguments_are_rejected():
    with pytest.raises(TypeError, match="make_prior must be a function"):
        plots.plot_thresholds(spectra.Semicircle(), priors.SparseGaussian(0.1))
    with pytest.raises(ValueError, match="two distinct"):
        plots.plot_thresholds(spectra.Semicircle(), values=[0.1, 0.1])
