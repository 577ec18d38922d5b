"""Samples whose noise comes from a user's function."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import fastamp as fa
from fastamp.models.user_noise import sample_user_matrix

SYMMETRIC, RECTANGULAR = fa.SpikedModel(4.0), fa.RectangularModel(4.0, 0.5)
parametrize_container = pytest.mark.parametrize(
    "convert", [np.asarray, sparse.csr_array, aslinearoperator]
)


def sample_signs(n, rng):
    upper = np.triu(rng.choice([-1.0, 1.0], (n, n)), 1)
    return (upper + upper.T) / n**0.5


def sample_table(n, rng):
    return rng.choice([-1.0, 1.0], (n, 2 * n)) / (2 * n) ** 0.5


@parametrize_container
@pytest.mark.parametrize("rank", [1, 3])
@pytest.mark.parametrize("sampler", [sample_signs, sample_table])
def test_matrix_is_unmodified_noise_plus_spike(sampler, rank, convert):
    rng = np.random.default_rng(rank)
    noise, strengths = sampler(20, rng), rng.uniform(1, 3, rank)
    original = noise.copy()
    signals = [rng.standard_normal((length, rank)) for length in dict.fromkeys(noise.shape)]
    matrix = sample_user_matrix(lambda n, rng: convert(noise), signals, strengths, rng)
    expected = original + signals[0] @ np.diag(strengths) @ signals[-1].T / noise.size**0.5
    np.testing.assert_allclose(matrix @ np.eye(noise.shape[1]), expected, atol=1e-13)
    np.testing.assert_allclose(matrix.T @ np.eye(20), expected.T, atol=1e-13)
    np.testing.assert_array_equal(noise, original)


def test_sparse_noise_stays_sparse():
    n = 200_000  # 320 GB as an array
    sample = SYMMETRIC.sample(n, rng=0, sampler=lambda n, rng: sparse.eye_array(n))
    np.testing.assert_allclose(sample.matrix @ sample.signal, 3 * sample.signal)


@pytest.mark.parametrize(
    ("model", "sampler"), [(SYMMETRIC, sample_signs), (RECTANGULAR, sample_table)]
)
def test_seed_determines_noise_and_function_does_not_affect_signal_or_start(model, sampler):
    first, repeat, other = (model.sample(30, rng=seed, sampler=sampler) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.matrix, repeat.matrix)
    noises = [
        sample.matrix
        - 2
        * np.outer(sample.signal, sample.signal if model is SYMMETRIC else sample.column_signal)
        / sample.matrix.size**0.5
        for sample in (first, other)
    ]
    assert abs(np.mean(np.sign(noises[0]) * np.sign(noises[1]))) < 0.25  # five standard errors
    built_in = model.sample(30, rng=0)
    np.testing.assert_array_equal(first.signal, built_in.signal)
    np.testing.assert_array_equal(first.start(0.3).vector, built_in.start(0.3).vector)


@parametrize_container
@pytest.mark.parametrize(
    ("model", "sampler", "algorithm"),
    [
        (SYMMETRIC, sample_signs, fa.OptimalSpectral()),
        (RECTANGULAR, sample_table, fa.RectangularOAMP(*RECTANGULAR.priors)),
    ],
)
def test_independent_signs_follow_gaussian_prediction(model, sampler, algorithm, convert):
    result = fa.simulate(model, algorithm, 600, sampler=lambda n, rng: convert(sampler(n, rng)))
    expected = fa.state_evolution(model, algorithm).overlap[-1]
    assert result.overlap[-1] == pytest.approx(expected, abs=2 / 600**0.5)


@parametrize_container
@pytest.mark.parametrize(
    ("model", "noise", "message"),
    [
        (SYMMETRIC, np.eye(3), r"shape \(4, 4\), but returned \w+ of shape \(3, 3\)"),
        (SYMMETRIC, np.triu(np.ones((4, 4))), "not symmetric"),
        (SYMMETRIC, np.diag([1, 1, np.nan, 1]), "(finite|NaN or infinity)"),
        (SYMMETRIC, np.eye(4) * 1j, "complex"),
        (RECTANGULAR, np.ones((8, 4)), r"shape \(4, 8\)"),
        (RECTANGULAR, np.where(np.eye(4, 8, 2), np.nan, 1), "(finite|NaN or infinity)"),
        (RECTANGULAR, np.full((4, 8), np.inf), "(finite|NaN or infinity)"),
    ],
)
def test_invalid_noise_is_rejected(model, noise, message, convert):
    with pytest.raises(ValueError, match=rf"^sampler\(4, rng\) .*{message}"):
        model.sample(4, sampler=lambda n, rng: convert(noise))


@pytest.mark.parametrize("result", [None, (np.eye(4), 1)])
def test_result_that_is_not_a_matrix_is_rejected(result):
    with pytest.raises(ValueError, match=f"but returned {type(result).__name__}$"):
        SYMMETRIC.sample(4, sampler=lambda n, rng: result)


def test_matrix_instead_of_function_is_rejected():
    with pytest.raises(ValueError, match=r"or a function of \(n, rng\)"):
        SYMMETRIC.sample(4, sampler=np.eye(4))
