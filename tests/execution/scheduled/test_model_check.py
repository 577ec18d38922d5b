"""Correct AMP rejects a misspecified noise, snr or prior, and accepts the true model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp import priors, spectra

RADEMACHER_PRIOR = priors.Rademacher()
MODEL = fa.SpikedModel(3.0, spectra.Uniform(), RADEMACHER_PRIOR)
MISSPECIFIED_PARAMETERS = {
    "noise": (RADEMACHER_PRIOR, spectra.Semicircle(), 3.0),
    "snr": (RADEMACHER_PRIOR, MODEL.noise, 4.5),
    "prior": (priors.SparseGaussian(0.3), MODEL.noise, 3.0),
}


def is_model_rejected(model, assumed_parameters, n, **options):
    """Detect a rejection, after which the run equals the one with `stabilize=False`."""
    options |= {"iterations": 3, "tol": 0}
    stabilized, unstabilized = (
        fa.simulate(model, fa.CorrectAMP(*assumed_parameters, stabilize), n, **options)
        for stabilize in (True, False)
    )
    return np.allclose(stabilized.mean, unstabilized.mean, rtol=1e-9, atol=0)


@pytest.mark.parametrize("init", ["spectral", 0.5])
@pytest.mark.parametrize("name", MISSPECIFIED_PARAMETERS)
def test_misspecified_run_is_detected_and_matches_its_prediction(name, init):
    assumed_parameters = MISSPECIFIED_PARAMETERS[name]
    assert is_model_rejected(MODEL, assumed_parameters, 100_000, init=init, sampler="fast")
    algorithm = fa.CorrectAMP(*assumed_parameters)
    options = {"init": init, "iterations": 4, "tol": 0}
    result = fa.simulate(MODEL, algorithm, 400_000, sampler="fast", **options)
    prediction = fa.state_evolution(MODEL, algorithm, **options)
    assert_allclose(result.overlap, prediction.overlap, atol=0.02)
    assert_allclose(result.mse, prediction.mse, atol=0.02)
    well_specified = fa.state_evolution(MODEL, fa.CorrectAMP(RADEMACHER_PRIOR), **options)
    assert result.mse[-1] > well_specified.mse[-1]


@pytest.mark.parametrize("init", ["spectral", 0.5])
@pytest.mark.parametrize("prior", [RADEMACHER_PRIOR, priors.SparseGaussian(0.1)], ids=repr)
@pytest.mark.parametrize("noise", [spectra.Uniform(), spectra.MarchenkoPastur(0.25)], ids=repr)
def test_true_model_is_not_rejected(noise, prior, init):
    """At a false positive rate of 10⁻⁵, any of these 400 runs fails with probability 0.004."""
    model = fa.SpikedModel(5.0, noise, prior)
    for seed in range(50):
        assert not is_model_rejected(model, (prior, noise, 5.0), 500, init=init, rng=seed)
