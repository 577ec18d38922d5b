"""Sweeps of rank-k models."""

import numpy as np
import pandas as pd
import pytest

import fastamp as fa
from fastamp.experiments import plots, read_sweep

MODELS = [fa.SpikedModel(4.0), fa.SpikedModel([9.0, 0.25, 4.0])]
ALGORITHMS = [fa.OptimalSpectral(), lambda model: fa.OAMP(model.prior, model.noise, model.snr)]


def test_each_spike_has_a_row():
    table = fa.sweep(MODELS, ALGORITHMS, 10_000, trials=2, sampler="fast")
    assert table["spike"].fillna(-1).tolist() == [-1, -1, 0, 1, 2, 0, 1, 2]
    assert table["algorithm"].nunique() == 2
    assert table["assumed_snr"].tolist()[-3:] == table["snr"].tolist()[-3:] == [9, 0.25, 4]
    expected = np.maximum(1 - 1 / table["snr"], 0)
    np.testing.assert_allclose(table["theory_overlap"], expected, atol=1e-6)
    np.testing.assert_allclose(table["overlap"], expected, atol=0.02)
    assert (table["status"] == "no outlier").tolist() == (expected == 0).tolist()
    legend = plots.plot_score(table).get_legend()
    assert sum("spike" in text.get_text() for text in legend.get_texts()) == 6


@pytest.mark.parametrize("per_trial", [False, True])
def test_file_is_extended_and_resumed(tmp_path, per_trial):
    path, settings = tmp_path / "sweep.csv", {"trials": 2, "per_trial": per_trial}
    expected = fa.sweep(MODELS, ALGORITHMS, 300, **settings)
    fa.sweep(MODELS[0], ALGORITHMS, 300, output=path, **settings)
    fa.sweep(MODELS, ALGORITHMS, 300, output=path, **settings)
    contents = path.read_bytes()
    path.write_bytes(contents[:-30])  # the last spike's line is truncated
    pd.testing.assert_frame_equal(
        fa.sweep(MODELS, ALGORITHMS, 300, output=path, **settings), expected
    )
    assert path.read_bytes() == contents
    pd.testing.assert_frame_equal(read_sweep(path), expected)
