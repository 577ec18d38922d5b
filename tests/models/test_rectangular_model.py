"""Samples of the rectangular model, against their dense matrices."""

import pickle

import numpy as np
import pytest

import fastamp as fa

NOISE = 1 + fa.spectra.Uniform() / 3**0.5
SHAPES = [(30, 75), (40, 40), (75, 30)]


def convert_to_array(matrix):
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


@pytest.mark.parametrize(
    ("sampler", "shape"),
    [*((name, shape) for name in ("haar", "dense") for shape in SHAPES), ("fast", (20, 600))],
)
def test_matrix_is_spike_plus_noise_with_quantile_spectrum(sampler, shape):
    model = fa.RectangularModel(4.0, shape[0] / shape[1], NOISE, fa.priors.Rademacher())
    sample = model.sample(shape[0], rng=0, sampler=sampler)
    rows, columns, matrix = sample.signal, sample.column_signal, convert_to_array(sample.matrix)
    assert set(rows) == {-1, 1}
    assert columns @ columns == pytest.approx(shape[1])
    noise = matrix - 2 * np.outer(rows, columns) / np.sqrt(matrix.size)
    expected = (2 * np.arange(min(shape))[::-1] + 1) / min(shape)
    np.testing.assert_allclose(np.linalg.svdvals(noise) ** 2, expected, atol=1e-5)
    np.testing.assert_allclose(sample.matrix.T @ rows, rows @ matrix, atol=1e-12)
    copy = pickle.loads(pickle.dumps(sample))
    np.testing.assert_allclose(copy.matrix @ (1e200 * columns) / 1e200, matrix @ columns)


@pytest.mark.parametrize("sampler", ["haar", "dense"])
def test_noise_entries_have_mean_zero_and_white_variance(sampler):
    model, rng = fa.RectangularModel(0.0, 2 / 3), np.random.default_rng(0)
    samples = [model.sample(2, rng=rng, sampler=sampler) for _ in range(200)]
    entries = np.array([convert_to_array(sample.matrix) for sample in samples])
    variance = model.spectrum.eigenvalues(2).mean() / 3
    assert np.abs(entries.mean(axis=0)).max() < 4 * (variance / 200) ** 0.5
    np.testing.assert_allclose((entries**2).mean(axis=0), variance, rtol=4 * (2 / 200) ** 0.5)


@pytest.mark.parametrize("shape", [*SHAPES, (1, 1), (1, 4)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-10), (np.float32, 1e-4)])
def test_secular_equation_gives_top_singular_triplet(shape, dtype, tolerance):
    model = fa.RectangularModel(16.0, shape[0] / shape[1], NOISE)
    inner = model.sample(shape[0], rng=1, dtype=dtype).matrix.inner
    left, values, right = np.linalg.svd(inner @ np.eye(shape[1]))
    assert inner.get_outlier() == pytest.approx(values[0] ** 2, rel=tolerance)
    vectors = [inner.backend.transfer_to_host(inner.get_singular_vector(side)) for side in (0, 1)]
    actual = np.outer(*vectors) / np.sqrt(np.prod(shape))
    np.testing.assert_allclose(actual, np.outer(left[:, 0], right[0]), atol=tolerance)
    assert vectors[0].dtype == dtype


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((-1, 0.5), ValueError, "snr must be"),
        ((1, 0), ValueError, "aspect_ratio must be"),
        ((1, 0.5, fa.spectra.Uniform()), ValueError, r"squared singular values.*-1\.73"),
        ((1, 0.5, fa.spectra.Empirical([0])), ValueError, "some positive"),
        ((1, 0.5, fa.priors.Rademacher()), TypeError, "noise must be a Spectrum"),
        ((1, 0.5, None, fa.priors.Sphere(), NOISE), TypeError, "column_prior must be a Prior"),
    ],
)
def test_invalid_parameters_are_rejected(arguments, error, message):
    with pytest.raises(error, match=message):
        fa.RectangularModel(*arguments)


def test_impossible_sizes_are_rejected_before_allocation():
    with pytest.raises(ValueError, match="leave no column"):
        fa.RectangularModel(1, 10).sample(4)
    with pytest.raises(MemoryError, match="by 1,000,000,000,000 columns"):
        fa.RectangularModel(1, 1e-9).sample(1000)
    with pytest.raises(MemoryError, match='sampler="fast"'):
        fa.RectangularModel(1, 0.5).sample(10**6, sampler="dense")
