"""The sweep behind the CSV files in this directory.

`python saved_sweep.py FILE` wrote `format_1.csv` at commit 95949c1, and `format_2.csv` with
version 0.2.0. They stand for files that users hold, so they are never regenerated.
"""

import sys
from functools import partial

import numpy as np

import fastamp as fa


class Parabola(fa.spectra.Spectrum):
    support = (-1.0, 1.0)

    def density(self, x):
        return 0.75 * (1 - x**2)


class Bits(fa.priors.Prior):
    def sample(self, n, rng):
        return np.sqrt(2) * rng.integers(2, size=n)

    def denoise(self, r, gain):
        tilt = np.tanh((np.sqrt(2) * r - gain) / 2)
        return (1 + tilt) / np.sqrt(2), (1 - tilt**2) / 2


def denoise_tanh(x, t, gain):
    value = np.tanh(gain * x)
    return value, gain * (1 - value**2)


def update_tanh(history):
    value, slope = denoise_tanh(history.iterates[-1], history.step, 1.2)
    return value, {-1: slope}


MODELS = [
    fa.SpikedModel(4.0, fa.spectra.Uniform(), fa.priors.Rademacher()),
    fa.SpikedModel(
        3.0,
        0.8 * fa.spectra.MarchenkoPastur(0.25) + fa.spectra.Empirical([-0.3, 0.1, 0.2]),
        fa.priors.Discrete([0, 1, -2], [5, 2, 1]),
    ),
    fa.SpikedModel(1.5, Parabola(), Bits()),
]
ALGORITHMS = {
    "=pca, λ": fa.OptimalSpectral(),
    "correct": lambda model: fa.CorrectAMP(model.prior, model.noise, model.snr),
    "mismatched oamp": lambda model: fa.OAMP(model.prior, assumed_snr=0.9 * model.snr),
    "denoiser": fa.GaussianAMP(denoiser=partial(denoise_tanh, gain=0.7)),
    "update function": fa.AMP(update_tanh),
}
OPTIONS = {"sizes": 400, "trials": 2, "init": 0.4, "iterations": 4, "rng": 7}

if __name__ == "__main__":
    fa.sweep(MODELS, ALGORITHMS, output=sys.argv[1], **OPTIONS)
