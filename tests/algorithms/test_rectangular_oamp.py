"""Rectangular OAMP: its predictions against other methods, and its runs against them."""

import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator

import fastamp as fa

SIGNS, SPHERE = fa.priors.Rademacher(), fa.priors.Sphere()
SPARSE, SKEWED = fa.priors.SparseGaussian(0.1), fa.priors.Discrete([-1, 4], [4, 1])
UNIFORM, TWO_ATOMS = 1 + fa.spectra.Uniform() / 3**0.5, fa.spectra.Empirical([0.2, 1.8])
MODEL, ALGORITHM = (
    fa.RectangularModel(2.25, 0.5, None, SIGNS, SIGNS),
    fa.RectangularOAMP(SIGNS, SIGNS),
)


class Bits(fa.priors.Prior):
    def sample(self, n, rng):
        return np.sqrt(2) * rng.integers(2, size=n)

    def denoise(self, r, gain):
        tilt = np.tanh((np.sqrt(2) * r - gain) / 2)
        return (1 + tilt) / np.sqrt(2), (1 - tilt**2) / 2


def get_final_scores(trace):
    return trace.overlap[-1], trace.column_overlap[-1], trace.mse[-1]


@pytest.mark.parametrize("aspect_ratio", [0.1, 0.8, 1, 3])
@pytest.mark.parametrize("priors", [(SIGNS, SIGNS), (SPHERE, SPARSE), (SKEWED, SPHERE)])
def test_fixed_point_on_white_noise_is_that_of_bayes_amp(aspect_ratio, priors):
    row_snr, column_snr = 1.5 * max(1, 1 / aspect_ratio), 1.5 * max(1, aspect_ratio)
    rows = columns = 0.3
    for _ in range(200):
        rows = 1 - priors[0].mmse(row_snr * columns)
        columns = 1 - priors[1].mmse(column_snr * rows)
    model = fa.RectangularModel(1.5, aspect_ratio, None, *priors)
    prediction = fa.state_evolution(model, fa.RectangularOAMP(*priors), tol=1e-9)
    expected = rows, columns, (1 - rows * columns) / 2
    assert get_final_scores(prediction) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("snr", "aspect_ratio", "priors", "expected"),
    [
        (1.21, 0.8, (SIGNS, SIGNS), (0.8038809, 0.7333313)),
        (1.21, 0.5, (SIGNS, SPHERE), (0.7969001, 0.5615634)),
        (2.25, 0.5, (SPHERE, SIGNS), (0.8178939, 0.8967464)),
        (2.25, 2.0, (SIGNS, SPHERE), (0.8967464, 0.8178939)),
    ],
)
def test_fixed_point_on_uniform_noise(snr, aspect_ratio, priors, expected):
    """The values are from an independent NumPy implementation, at degree 24."""
    model = fa.RectangularModel(snr, aspect_ratio, UNIFORM, *priors)
    prediction = fa.state_evolution(model, fa.RectangularOAMP(*priors))
    assert get_final_scores(prediction)[:2] == pytest.approx(expected, abs=1e-5)
    low_degree = fa.state_evolution(model, fa.RectangularOAMP(*priors, max_degree=2))
    assert low_degree.mse[-1] > prediction.mse[-1] + 0.005


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (MODEL, {"sampler": "haar"}),
        (MODEL, {"init": 0.3, "dtype": np.float32}),
        (fa.RectangularModel(2.25, 2, UNIFORM, SIGNS, SPHERE), {}),
        (fa.RectangularModel(2.25, 1, UNIFORM + 1, SPHERE, SPARSE), {"init": 0.3}),
        (fa.RectangularModel(2.0, 2, None, Bits(), SKEWED), {}),
        (fa.RectangularModel(0.6, 1, None, Bits(), Bits()), {"init": 0.5}),
    ],
    ids=["haar", "float32", "tall", "lower outlier", "asymmetric", "below threshold"],
)
def test_run_follows_prediction_at_every_step(model, options):
    algorithm = fa.RectangularOAMP(*model.priors, assumed_snr=model.snr)
    steps = {"iterations": 4, "tol": 0}
    result = fa.simulate(model, algorithm, 100_000, **{"sampler": "fast", **options}, **steps)
    prediction = fa.state_evolution(model, algorithm, init=options.get("init", "spectral"), **steps)
    assert result.iterations == 4
    for name in ("overlap", "column_overlap", "mse"):
        np.testing.assert_allclose(getattr(result, name), getattr(prediction, name), atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_run_that_falls_behind_its_schedule_still_recovers_the_signal(seed):
    model = fa.RectangularModel(0.5, 0.5, TWO_ATOMS, SPARSE, SKEWED)
    result = fa.simulate(model, fa.RectangularOAMP(*model.priors), 28_000, sampler="fast", rng=seed)
    assert result.mse[-1] < 0.001


@pytest.mark.parametrize("sampler", ["haar", "dense"])
def test_spherical_priors_give_scaled_singular_vectors(sampler):
    sample = fa.RectangularModel(6.0, 1.5).sample(90, rng=0, sampler=sampler)
    result = fa.run(sample.matrix, fa.RectangularOAMP(SPHERE, SPHERE), signal=sample.signal)
    left, _, right = np.linalg.svd(sample.matrix @ np.eye(60))
    actual = np.outer(result.estimate, result.column_estimate)
    np.testing.assert_allclose(
        actual / np.linalg.norm(actual), np.outer(left[:, 0], right[0]), atol=1e-10
    )
    assert result.overlap[-1] == pytest.approx((left[:, 0] @ sample.signal) ** 2 / 90)
    assert result.column_overlap is None
    assert result.mse is None


@pytest.mark.parametrize("sign", [1, -1])
def test_array_in_any_unit_is_measured_and_oriented_by_the_prior(sign):
    rng = np.random.default_rng(0)
    rows, columns = sign * SIGNS.sample(600, rng), SKEWED.sample(250, rng)
    matrix = 7 * (rng.standard_normal((600, 250)) + (2 / 250) ** 0.5 * np.outer(rows, columns))
    algorithm = fa.RectangularOAMP(SIGNS, SKEWED)
    result = fa.run(matrix, algorithm, signal=rows, column_signal=columns)
    prediction = fa.state_evolution(fa.RectangularModel(2, 2.4, None, SIGNS, SKEWED), algorithm)
    assert get_final_scores(result) == pytest.approx(get_final_scores(prediction), abs=2 / 600**0.5)
    assert result.estimate @ rows > 0
    error = np.outer(result.estimate, result.column_estimate) - np.outer(rows, columns)
    assert result.mse[-1] == pytest.approx(np.mean(error**2) / 2)


@pytest.mark.parametrize("snr", [0.0, 3.0])
def test_given_noise_spares_products_and_finds_the_same_outlier(snr):
    rng, vector_counts, results = np.random.default_rng(0), [], []
    rows, columns = SIGNS.sample(300, rng), SIGNS.sample(600, rng)
    matrix = rng.normal(np.outer(rows, columns) * (snr / 300) ** 0.5) / 600**0.5

    def multiply(vector):
        vector_counts[-1] += 1
        return matrix @ vector

    operator = LinearOperator(matrix.shape, multiply, lambda x: matrix.T @ x, dtype=float)
    for noise in (None, MODEL.spectrum):
        vector_counts.append(0)
        results.append(fa.run(operator, fa.RectangularOAMP(SPHERE, SPHERE, noise)))
    if snr:
        left = np.linalg.eigh(matrix @ matrix.T).eigenvectors[:, -1]
        for result in results:
            assert abs(result.estimate @ left) / np.linalg.norm(result.estimate) > 1 - 1e-5
        assert vector_counts[1] < vector_counts[0] / 3
    else:
        assert {result.status for result in results} == {fa.Status.NO_OUTLIER}


def test_noiseless_and_zero_arrays():
    rows, columns = np.tile([1.0, -1.0], 10), np.tile([1.0, 1.0, -1.0], 10)
    result = fa.run(np.outer(rows, columns), ALGORITHM, signal=rows, column_signal=columns)
    assert result.mse[-1] < 1e-9
    assert fa.run(np.zeros((20, 30)), ALGORITHM).status is fa.Status.NO_OUTLIER


@pytest.mark.parametrize("init", ["spectral", "random"])
def test_iterate_and_kept_iterates_agree(init):
    sample = MODEL.sample(1000, rng=0, sampler="fast")
    options = {"signal": sample.signal, "column_signal": sample.column_signal, "init": init}
    result = fa.run(sample.matrix, ALGORITHM, keep_iterates=True, **options)
    steps = list(fa.iterate(sample.matrix, ALGORITHM, **options))
    assert [step.column_overlap for step in steps] == pytest.approx(result.column_overlap, 1e-12)
    assert steps[-1].status is result.status is fa.Status.CONVERGED
    assert result.overlap[-1] > 0.85
    np.testing.assert_allclose(
        [step.column_estimate for step in steps], result.column_estimates[1:], atol=1e-12
    )
    np.testing.assert_allclose(np.tanh(result.column_iterates[-1]), result.column_estimate)


def test_below_threshold():
    model = fa.RectangularModel(0.5, 0.5, None, SIGNS, SIGNS)
    for trace in (fa.simulate(model, ALGORITHM, 1000), fa.state_evolution(model, ALGORITHM)):
        assert trace.status is fa.Status.NO_OUTLIER
        assert get_final_scores(trace) == pytest.approx((0, 0, 0.5))
    with pytest.raises(ValueError, match="give assumed_snr"):
        fa.simulate(model, ALGORITHM, 1000, init=0.5)


@pytest.mark.parametrize("wrong", [{"assumed_snr": 9.0}, {"noise": UNIFORM}])
def test_wrong_assumption_costs_accuracy_and_has_no_prediction(wrong):
    algorithm = fa.RectangularOAMP(SIGNS, SIGNS, **wrong)
    matched, mismatched = (fa.simulate(MODEL, item, 20_000) for item in (ALGORITHM, algorithm))
    assert 0.75 < mismatched.overlap[-1] < matched.overlap[-1] - 0.02
    with pytest.raises(ValueError, match="only with the model's own"):
        fa.state_evolution(MODEL, algorithm)


def test_expectation_uses_the_rows_iterates():
    prediction = fa.state_evolution(MODEL, ALGORITHM)
    value = prediction.expect(lambda iterates, signal: np.tanh(iterates[-1]) * signal, 50_000)
    assert value == pytest.approx(prediction.overlap[-1], abs=0.006)


@pytest.mark.parametrize(
    ("model", "algorithm", "message"),
    [
        (MODEL, fa.CorrectAMP(), "CorrectAMP needs a symmetric"),
        (fa.RectangularModel(4, 1), fa.OptimalSpectral(), "OptimalSpectral needs a symmetric"),
        (fa.SpikedModel(4), ALGORITHM, "RectangularOAMP needs a rectangular"),
    ],
)
def test_algorithm_of_the_other_kind_is_rejected(model, algorithm, message):
    for function in (
        lambda: fa.simulate(model, algorithm, 100),
        lambda: fa.state_evolution(model, algorithm),
        lambda: fa.sweep(model, algorithm, 100, trials=1),
        lambda: fa.run(model.sample(100).matrix, algorithm),
    ):
        with pytest.raises(TypeError, match=message):
            function()


def test_invalid_arguments_are_rejected():
    with pytest.raises(ValueError, match="max_degree"):
        fa.RectangularOAMP(SIGNS, SIGNS, max_degree=0)
    with pytest.raises(ValueError, match="squared singular values"):
        fa.RectangularOAMP(SIGNS, SIGNS, fa.spectra.Semicircle())
    with pytest.raises(ValueError, match="column_signal must be a vector of length 3"):
        fa.run(np.ones((2, 3)), ALGORITHM, column_signal=np.ones(2))
    with pytest.raises(TypeError, match="column_signal"):
        fa.run(np.eye(2), fa.CorrectAMP(), column_signal=np.ones(2))
