"""A schedule that stores no iterates gives the run that stores them, in less memory."""

import tracemalloc

import pytest
from numpy.testing import assert_allclose

import fastamp as fa
from fastamp.execution.running import estimate_run_memory
from fastamp.models.limits import estimate_sample_memory

PRIOR = fa.priors.Rademacher()


@pytest.mark.parametrize("init", ["spectral", 0.5])
@pytest.mark.parametrize("noise", [fa.spectra.Uniform(), fa.spectra.Interpolated(0.1)], ids=str)
def test_estimate_does_not_depend_on_keep_iterates(noise, init):
    arguments = fa.SpikedModel(1.5, noise, PRIOR), fa.CorrectAMP(PRIOR), 5003
    actual, expected = (
        fa.simulate(*arguments, init=init, iterations=9, sampler="fast", keep_iterates=keep)
        for keep in (False, True)
    )
    assert actual.status == expected.status
    assert_allclose(actual.estimate, expected.estimate, atol=1e-9)


@pytest.mark.parametrize("algorithm", [fa.CorrectAMP(PRIOR), fa.OAMP(PRIOR)], ids=str)
def test_peak_memory_is_near_its_estimate(algorithm):
    model, size = fa.SpikedModel(2.0, fa.spectra.Uniform(), PRIOR), 100_000
    options = {"init": 0.5, "iterations": 10, "tol": 0, "sampler": "fast"}
    dtype = fa.simulate(model, algorithm, size, **options).estimate.dtype  # compiles the kernels
    tracemalloc.start()
    fa.simulate(model, algorithm, size, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    counts = estimate_run_memory(algorithm, 10, 0, is_compact=True)
    assert 0.75 < peak / estimate_sample_memory(size, "fast", dtype, *counts) <= 1
