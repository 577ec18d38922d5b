"""Test cell identity: built-in objects match by parameters, and custom ones by behavior."""

import functools
import os
import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest

import fastamp as fa
from fastamp.experiments.grid import make_cells
from fastamp.experiments.parameters import describe_parameters
from fastamp.experiments.probes import Prober, are_probes_close

OPTIONS = {"sizes": 200, "trials": 1, "init": 0.5, "iterations": 3}


def define_object(source):
    namespace = {"np": np, "fa": fa, "numba": numba, "functools": functools}
    exec(source, namespace)
    return namespace["value"]


def is_same_object(first, second):
    descriptions = [describe_parameters(value) for value in (first, second)]
    probes = [Prober(20).compute_probe(item.custom_objects) for item in descriptions]
    return descriptions[0].text == descriptions[1].text and are_probes_close(*probes)


DENOISER_TEMPLATE = "value = fa.GaussianAMP(denoiser={})"
SPECTRUM_TEMPLATE = (
    "class F(fa.spectra.Spectrum):\n support = (0, 1)\n def density(self, x): return {}\n"
)
PRIOR_TEMPLATE = "class F(fa.priors.Rademacher):\n {}\nvalue = F()"
# In each source, `a` is 1 or 1.001.
SOURCES = {
    "denoiser value": DENOISER_TEMPLATE.format("lambda x, t: (np.tanh(a * x), 1)"),
    "denoiser slope": DENOISER_TEMPLATE.format("lambda x, t: (x, a)"),
    "late step": DENOISER_TEMPLATE.format("lambda x, t: (x * (a if t == 19 else 1), 1)"),
    "tail": DENOISER_TEMPLATE.format("lambda x, t: (np.clip(x, -12 * a, 12), 1)"),
    "with large outputs": DENOISER_TEMPLATE.format(
        "lambda x, t: (np.where(x > 5, 1e30, a * x), 1)"
    ),
    "after a failing step": DENOISER_TEMPLATE.format("lambda x, t: (x * [1, a][t], 1)"),
    "jitted": DENOISER_TEMPLATE.format("numba.njit(lambda x, t: (a * x, 1.0))"),
    "random value": DENOISER_TEMPLATE.format(
        "lambda x, t: (x + np.random.default_rng().random(), a)"
    ),
    "update function": "value = fa.AMP(lambda h: (a * h.iterates[-1], {-1: 1}))",
    "update slopes": "value = fa.AMP(lambda h: (h.iterates[-1], {-1: a}))",
    "onsager function": "value = fa.AMP(lambda h: (0, {}), lambda h: a * h.jacobian[-1])",
    "density": SPECTRUM_TEMPLATE.format("1 + (a - 1) * (x - 0.5)") + "value = F()",
    "nested density": SPECTRUM_TEMPLATE.format("1 + (a - 1) * (x - 0.5)")
    + "value = fa.CorrectAMP(noise=2 * F() + fa.spectra.Uniform())",
    "overridden mean": "class F(fa.spectra.Uniform):\n mean = a - 1\nvalue = F()",
    "prior sample": PRIOR_TEMPLATE.format(
        "def sample(self, n, rng): return a * super().sample(n, rng)"
    ),
    "prior denoise": PRIOR_TEMPLATE.format(
        "def denoise(self, r, gain): return super().denoise(a * r, gain)"
    ),
    "prior mmse": PRIOR_TEMPLATE.format("def mmse(self, gain): return a * super().mmse(gain)"),
    "algorithm subclass": "class F(fa.GaussianAMP): pass\nvalue = F(assumed_snr=4 * a)",
    "built-in prior": "value = fa.priors.Discrete([1, 2 + a * 1e-6])",
    "built-in spectrum": "value = fa.OptimalSpectral(fa.spectra.Empirical([0, a]))",
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_changed_behavior_is_detected(source):
    first, repeated, changed = (define_object(f"a = {a}\n{source}") for a in (1.0, 1.0, 1.001))
    assert is_same_object(first, repeated)
    assert not is_same_object(first, changed)


def test_every_built_in_parameter_changes_the_description():
    spectra, priors = fa.spectra, fa.priors
    noises = [
        *(
            constructor()
            for constructor in (
                spectra.Semicircle,
                spectra.Rademacher,
                spectra.Uniform,
                spectra.Sextic,
            )
        ),
        *(
            constructor(x)
            for constructor in (spectra.MarchenkoPastur, spectra.Quartic, spectra.Interpolated)
            for x in (0.2, 0.3)
        ),
        *(spectra.Empirical([0, 1], weights) for weights in ([1, 1], [1, 2])),
        *(spectra.Uniform() + other for other in (1, 2, spectra.Sextic(), spectra.Semicircle())),
        2 * spectra.Uniform() + 1,
    ]
    signal_priors = [
        priors.Sphere(),
        priors.Rademacher(),
        priors.SparseGaussian(0.2),
        priors.SparseGaussian(0.3),
    ]
    signal_priors += [priors.GaussianMixture([0, 1], variances) for variances in ([1, 0], [0, 1])]
    algorithms = [
        *(
            constructor(prior, noise, snr)
            for constructor in (fa.CorrectAMP, fa.OAMP)
            for prior in signal_priors
            for noise in (None, *noises)
            for snr in (None, 2)
        ),
        *(
            constructor(assumed_snr=snr)
            for constructor in (fa.GaussianAMP, fa.GaussianSpectral, fa.MismatchedBayes)
            for snr in (None, 2)
        ),
    ]
    descriptions = [describe_parameters(algorithm) for algorithm in algorithms]
    assert len({description.text for description in descriptions}) == len(algorithms)
    assert not any(description.custom_objects for description in descriptions)


def test_rewritten_denoiser_resumes_without_recomputation(tmp_path):
    def denoise_original(x, t):
        return np.tanh(x), 1 - np.tanh(x) ** 2

    def denoise_rewritten(x, t):
        return 1 - 2 / (np.exp(2 * x) + 1), np.cosh(x) ** -2.0

    path, model = tmp_path / "cells.csv", fa.SpikedModel(4.0)
    expected = fa.sweep(model, fa.GaussianAMP(denoiser=denoise_original), output=path, **OPTIONS)
    contents = path.read_bytes()
    resumed = fa.sweep(model, fa.GaussianAMP(denoiser=denoise_rewritten), output=path, **OPTIONS)
    assert path.read_bytes() == contents
    assert (resumed.mse[0], resumed.algorithm[0]) == (
        expected.mse[0],
        expected.algorithm[0].replace("denoise_original", "denoise_rewritten"),
    )


@pytest.mark.parametrize("source", ["attribute", "environment", "file"])
def test_changed_denoiser_input_is_rejected(tmp_path, monkeypatch, source):
    def denoiser(x, t):
        inputs = {
            "attribute": denoiser.gain,
            "environment": os.environ["GAIN"],
            "file": gain_file.read_text(),
        }
        return float(inputs[source]) * x, float(inputs[source])

    def run_sweep(gain):
        denoiser.gain = gain
        monkeypatch.setenv("GAIN", gain)
        gain_file.write_text(gain)
        return fa.sweep(
            fa.SpikedModel(4.0), fa.GaussianAMP(denoiser=denoiser), output=path, **OPTIONS
        )

    path, gain_file = tmp_path / "cells.csv", tmp_path / "gain.txt"
    expected = run_sweep("0.4")
    with pytest.raises(ValueError, match="with different parameters or behavior"):
        run_sweep("0.5")
    pd.testing.assert_frame_equal(run_sweep("0.4"), expected)


def test_denoiser_is_not_probed_without_output():
    lengths = set()

    def denoiser(x, t):
        lengths.add(len(x))
        return x / 2, 0.5

    fa.sweep(fa.SpikedModel(4.0), fa.GaussianAMP(denoiser=denoiser), **OPTIONS)
    assert min(lengths - {200}) >= 2000  # the Monte Carlo samples


def test_instances_with_equal_probes_have_one_name():
    source = (
        SPECTRUM_TEMPLATE.format("1 + self._slope * (x - 0.5)") + "value = F(); value._slope = {}"
    )
    noises = [define_object(source.format(slope)) for slope in (0.0, 0.0, 1e-9)]
    models = [fa.SpikedModel(snr, noise) for snr, noise in enumerate(noises)]
    cells = make_cells(models, fa.CorrectAMP(), 100)
    assert [cell.key_columns["noise"] for cell in cells] == ["F()", "F()", "F() #2"]


def test_table_is_independent_of_process_and_class_name():
    script = """
import fastamp as fa, scipy.stats
class {name}(fa.spectra.Spectrum):
    support = (-1.0, 1.0)
    def __init__(self): self.distribution = scipy.stats.uniform(-1, 2)
    def density(self, x): return self.distribution.pdf(x)
table = fa.sweep(fa.SpikedModel(4.0, {name}()), fa.OptimalSpectral(), 200, trials=2)
print(table.noise[0].removeprefix("{name}"), table.overlap[0])
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script.format(name=name)], text=True)
        for name in ("Flat", "Renamed")
    )
    assert first == second
    assert 0.8 < float(first.split()[-1]) < 1
