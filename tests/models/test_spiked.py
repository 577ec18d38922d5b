"""`SpikedModel`: its samples, its starts, and the validation of arguments and memory."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastamp as fa
from fastamp.models.limits import check_memory
from fastamp.utils import memory

MODEL = fa.SpikedModel(4.0, fa.spectra.Uniform(), fa.priors.SparseGaussian(0.1))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [1, 2, 101])
def test_dense_sample_is_spike_plus_noise_with_quantile_eigenvalues(n, dtype):
    sample = MODEL.sample(n, rng=0, sampler="dense", dtype=dtype)
    tolerance = 50 * float(np.finfo(dtype).eps)
    assert sample.matrix.dtype == sample.signal.dtype == dtype
    assert_array_equal(sample.matrix, sample.matrix.T)
    assert sample.signal @ sample.signal == pytest.approx(n, rel=tolerance)
    noise = sample.matrix - 2 / n * np.outer(sample.signal, sample.signal)
    expected = np.sqrt(3) * ((2 * np.arange(n) + 1) / n - 1)
    assert_allclose(np.linalg.eigvalsh(noise), expected, rtol=0, atol=max(tolerance, 1e-6))


@pytest.mark.parametrize("sampler", ["haar", "fast", "dense"])
def test_seed_determines_sample(sampler):
    def multiply_start(sample):
        return sample.matrix @ sample.start(0.5).vector

    sample, same_seed_sample, other_seed_sample = (
        MODEL.sample(520, rng=seed, sampler=sampler) for seed in (0, 0, 1)
    )
    expected = multiply_start(sample)
    assert_array_equal(multiply_start(pickle.loads(pickle.dumps(same_seed_sample))), expected)
    assert abs(np.corrcoef(multiply_start(other_seed_sample), expected)[0, 1]) < 0.2


@pytest.mark.parametrize("bit_generator", [np.random.MT19937, np.random.Philox, np.random.SFC64])
def test_every_bit_generator_gives_predicted_outlier(bit_generator):
    sample = fa.SpikedModel(4.0).sample(1e5, rng=np.random.Generator(bit_generator(0)))
    assert sample.matrix.get_top_eigenvalue() == pytest.approx(2.5, abs=0.02)


@pytest.mark.parametrize("correlation", [0, 0.3, 0.7, 1])
def test_start_has_requested_correlation_and_is_independent_of_noise(correlation):
    n = 100_000
    sample = fa.SpikedModel(4.0).sample(n, rng=0)
    start, tolerance = sample.start(correlation).vector, 4 / np.sqrt(n)
    assert start @ start == pytest.approx(n)
    assert start @ sample.signal / n == pytest.approx(correlation, abs=tolerance)
    noise_product = sample.matrix @ sample.signal - 2 * sample.signal
    assert start @ noise_product / n == pytest.approx(0, abs=tolerance)


def test_array_returned_by_prior_is_not_modified():
    class ConstantPrior(fa.priors.Rademacher):
        entries = np.arange(5.0)

        def sample(self, n, rng):
            return self.entries

    fa.SpikedModel(1.0, prior=ConstantPrior()).sample(5)
    assert_array_equal(ConstantPrior.entries, np.arange(5))


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda: fa.SpikedModel(-1), r"snr must.*at least 0"),
        (lambda: fa.SpikedModel("4"), r"snr must.*number"),
        (lambda: fa.SpikedModel(1, fa.spectra.Uniform), r"noise must.*Spectrum"),
        (lambda: fa.SpikedModel(1, prior=fa.spectra.Rademacher()), r"prior must.*Prior"),
        (lambda: MODEL.sample(0), r"n must.*at least 1"),
        (lambda: MODEL.sample(2.5), r"n must.*2\.5"),
        (lambda: MODEL.sample(9, sampler="qr"), r"sampler must.*haar.*fast.*dense"),
        (lambda: MODEL.sample(9, dtype=int), "float32 or float64"),
        (lambda: MODEL.sample(9).start(1.5), r"correlation must.*at most 1"),
        (lambda: fa.Start([1, np.nan], 0.5), r"finite.*(\b1\b.*nan|nan.*\b1\b)"),
    ],
)
def test_invalid_arguments_are_rejected(call, pattern):
    with pytest.raises((TypeError, ValueError), match=pattern):
        call()


@pytest.mark.parametrize(
    ("sampler", "n", "hint"),
    [
        ("dense", 10**5, 'sampler="fast" or'),
        ("fast", 3 * 10**7, "dtype=float32 or"),
        ("haar", 4 * 10**7, 'sampler="fast" with dtype=float32 or'),
        ("haar", 10**15, "; N = "),
    ],
)
def test_memory_error_suggests_arguments_that_fit(sampler, n, hint, monkeypatch):
    for module in (memory, fa.models.limits):
        monkeypatch.setattr(module, "get_available_memory", lambda: 10**9)
    with pytest.raises(MemoryError, match=hint) as error:
        MODEL.sample(n, sampler=sampler)
    suggested_size = int(re.search(r"N = ([\d,]+) would fit", str(error.value))[1].replace(",", ""))
    check_memory(suggested_size, sampler, np.dtype(float))
    with pytest.raises(MemoryError):
        check_memory(int(1.1 * suggested_size), sampler, np.dtype(float))


@pytest.mark.parametrize("n", [1, 100, 100_000])
def test_prior_that_draws_only_zeros_is_rejected(n):
    with pytest.raises(ValueError, match=r"density=1e-12\).*only zeros"):
        fa.SpikedModel(4.0, prior=fa.priors.SparseGaussian(1e-12)).sample(n, rng=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("common_value", [0.0, 1e-300, 1e-40])
def test_rare_entry_is_drawn_and_normalised(dtype, common_value):
    prior = fa.priors.Discrete([common_value, 1], [1, 1e-5])
    signal = fa.SpikedModel(4.0, prior=prior).sample(9, rng=0, dtype=dtype).signal
    assert_allclose(np.sort(signal), [0] * 8 + [3], atol=1e-6)


def test_linear_prediction_does_not_sample_prior():
    model = fa.SpikedModel(4.0, prior=fa.priors.SparseGaussian(1e-12))
    assert fa.state_evolution(model, fa.OptimalSpectral()).overlap[-1] == pytest.approx(0.75)
