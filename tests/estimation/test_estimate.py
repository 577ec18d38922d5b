"""`estimate` against the signal, against PCA by ARPACK, and across storage precisions."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.sparse.linalg import LinearOperator, eigsh

import fastamp as fa
from fastamp import priors, spectra

SIZE, MIN_PACKED_SIZE = 800, 1000
FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
SPHERE, RADEMACHER_PRIOR = priors.Sphere(), priors.Rademacher()
BERNOULLI_PRIOR, SPARSE_PRIOR = priors.Discrete([0, 1], [0.9, 0.1]), priors.SparseGaussian(0.1)
PRIORS = [
    SPHERE,
    RADEMACHER_PRIOR,
    BERNOULLI_PRIOR,
    SPARSE_PRIOR,
    priors.GaussianMixture([-1, 2], [0.3, 0.5], [0.7, 0.3]),
]
SEMICIRCLE, UNIFORM = spectra.Semicircle(), spectra.Uniform()
NOISE_SPECTRA = [
    SEMICIRCLE,
    spectra.Rademacher(),
    UNIFORM,
    spectra.MarchenkoPastur(0.25),
    spectra.Quartic(0.0),
    spectra.Interpolated(0.2),
]


@cache
def sample_noise_matrix(noise, n):
    if noise == "Wishart":
        factor = np.random.default_rng(0).standard_normal((n, 2 * n))
        return factor @ factor.T / (2 * n) - np.eye(n)
    return fa.SpikedModel(0.0, noise).sample(n, rng=0, sampler="dense").matrix


def sample_spiked_matrix(strengths, noise=UNIFORM, prior=RADEMACHER_PRIOR, seed=1, n=SIZE):
    """Return Y, and an array with one signal per column."""
    rng = np.random.default_rng(seed)
    signals = np.array([prior.sample(n, rng) for _ in strengths]).T
    signals *= n**0.5 / np.linalg.norm(signals, axis=0)
    return sample_noise_matrix(noise, n) + (signals * strengths) @ signals.T / n, signals


def compute_overlap(vector, signal):
    return float(np.sum(vector * signal) ** 2 / np.sum(vector**2) / np.sum(signal**2))


def compute_top_eigenvectors(matrix, rank=1):
    return eigsh(matrix, rank, which="LA", tol=1e-10, rng=0)[1]


@pytest.mark.parametrize("noise", [*NOISE_SPECTRA, "Wishart"], ids=repr)
def test_overlap_exceeds_pca_and_matches_predicted_overlap(noise):
    improvements, prediction_errors, spectral_errors = [], [], []
    for seed, prior in enumerate(PRIORS):
        matrix, signal = sample_spiked_matrix([2.2], noise, prior, seed)
        result = fa.estimate(matrix, rank=1)
        overlap = compute_overlap(result.components, signal)
        pca_overlap = compute_overlap(compute_top_eigenvectors(matrix), signal)
        improvements.append(overlap - pca_overlap)
        prediction_errors.append(result.predicted_overlap[0] - overlap)
        spectral_errors.append(result.spectral_overlap[0] - pca_overlap)
    assert min(improvements) > -0.01
    assert np.mean(improvements) > 0.04
    assert np.mean(np.abs(prediction_errors)) < 0.05
    assert np.mean(np.abs(spectral_errors)) < 0.05


def test_overlap_and_predictions_approach_their_limits_with_default_arguments():
    """As N → ∞ the overlap is 5/9 for PCA, 0.866 for correct AMP and 0.920 for OAMP."""
    model, rows = fa.SpikedModel(4.0, spectra.MarchenkoPastur(0.25), RADEMACHER_PRIOR), []
    for seed in range(6):
        sample = model.sample(20_000, rng=seed, sampler="fast")
        result = fa.estimate(LinearOperator(sample.matrix.shape, sample.matrix.matvec))
        assert (result.priors, result.methods) == ((RADEMACHER_PRIOR,), ("OAMP",))
        overlap = compute_overlap(result.components[:, 0], sample.signal)
        rows.append([overlap, *result.predicted_overlap, *result.spectral_overlap, *result.snr])
    means, standard_errors = np.mean(rows, axis=0), stats.sem(rows)
    assert means[0] > 0.9
    assert np.all(abs(means - [0.920, 0.920, 5 / 9, 4.0]) < 4 * standard_errors)
    assert np.all(standard_errors < 0.015 * means)


def test_components_are_posterior_means_on_scale_of_signal():
    matrix, signal = sample_spiked_matrix([1.6], prior=BERNOULLI_PRIOR)
    component = fa.estimate(matrix, prior=BERNOULLI_PRIOR).components
    assert np.sum(component * signal) / np.sum(component**2) == pytest.approx(1, abs=0.05)


@pytest.fixture(scope="module")
def matrix_and_estimate():
    matrix, _ = sample_spiked_matrix([1.6])
    return matrix, fa.estimate(matrix)


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (1e-8, 0), (1, 5), (1, -1e4)])
def test_components_are_invariant_under_scale_and_shift(matrix_and_estimate, scale, shift):
    matrix, expected = matrix_and_estimate
    result = fa.estimate(scale * matrix + shift * np.eye(SIZE))
    assert_allclose(result.components, expected.components, atol=1e-6)
    assert_allclose(result.predicted_overlap, expected.predicted_overlap, atol=1e-8)
    assert_allclose(result.strength, scale * expected.strength, rtol=1e-8)


def test_estimate_is_deterministic_and_picklable(matrix_and_estimate):
    matrix, expected = matrix_and_estimate
    unpickled = pickle.loads(pickle.dumps(fa.estimate(matrix)))
    assert_array_equal(unpickled.components, expected.components)


@cache
def compute_float64_reference(n):
    """Return a matrix with two spikes, its signals, its outliers and its float64 estimate."""
    matrix, signals = sample_spiked_matrix([-3.0, 2.0], n=n)
    outliers = np.linalg.eigvalsh(matrix)[[0, -1]]
    # `estimate` packs arrays, but keeps the storage of an operator.
    return matrix, signals, outliers, fa.estimate(fa.SymmetricOperator(matrix))


@pytest.mark.parametrize(
    ("n", "dtype", "scale", "shift"),
    [
        (SIZE, np.float32, 1, 0),
        (SIZE, np.float32, 1e-30, 0),
        (SIZE, np.float32, 1e30, 0),
        (MIN_PACKED_SIZE, np.float32, 1, 0),
        (MIN_PACKED_SIZE, np.float64, 1, 0),
        (MIN_PACKED_SIZE, np.float64, 1e-60, 0),
        (MIN_PACKED_SIZE, np.float64, 1e60, 0),
        (MIN_PACKED_SIZE, np.float64, 1, -1e4),
    ],
)
def test_float32_input_and_packed_storage_match_float64(n, dtype, scale, shift):
    """The scales overflow or underflow float32 squares, and the shift would absorb 4 digits."""
    matrix, signals, outliers, expected = compute_float64_reference(n)
    result = fa.estimate((scale * matrix + shift * np.eye(n)).astype(dtype))
    assert (result.methods, result.statuses) == (expected.methods, expected.statuses)
    assert (result.fits, result.notes) == (True, ())
    tolerance = 8 * FLOAT32_EPSILON
    assert_allclose((result.eigenvalues - shift) / scale, outliers, rtol=tolerance)
    assert_allclose(result.strength / scale, expected.strength, rtol=tolerance)
    assert_allclose(result.predicted_overlap, expected.predicted_overlap, rtol=tolerance)
    assert_allclose(result.spectral_overlap, expected.spectral_overlap, rtol=tolerance)
    # The rounding error of a float32 sum of n terms grows as √n.
    assert_allclose(result.components, expected.components, rtol=0, atol=tolerance * np.sqrt(n))
    assert compute_overlap(result.components[:, 0], signals[:, 0]) > 0.98


@pytest.mark.parametrize(("n", "dtype"), [(SIZE, np.float32), (MIN_PACKED_SIZE, np.float64)])
def test_float32_rounding_creates_no_outliers_near_atoms(n, dtype):
    """Rounding splits the two repeated eigenvalues of Rademacher noise into narrow clusters."""
    result = fa.estimate(sample_noise_matrix(spectra.Rademacher(), n).astype(dtype))
    assert result.rank == 0
    assert_allclose(result.noise.support, [-1, 1], atol=1e-4)


@pytest.mark.parametrize(
    "make_matrix",
    [
        lambda: sample_noise_matrix(SEMICIRCLE, SIZE),
        lambda: sample_spiked_matrix([0.6], SEMICIRCLE)[0],
        lambda: np.zeros((50, 50)),
        lambda: np.eye(50),
        lambda: np.ones((1, 1)),
    ],
    ids=["noise", "weak spike", "zero", "identity", "one entry"],
)
def test_matrix_without_outlier_gives_rank_zero_and_note(make_matrix):
    matrix = make_matrix()
    result = fa.estimate(matrix)
    assert result.components.shape == (len(matrix), 0)
    (note,) = result.notes
    assert note.startswith("No eigenvalue")
    assert np.isfinite(result.noise.support).all()


def test_spikes_of_both_signs_are_sorted_by_magnitude():
    matrix, signals = sample_spiked_matrix([2.0, -3.0])
    result = fa.estimate(matrix)
    assert_allclose(result.strength, [-3, 2], atol=0.15)
    assert compute_overlap(result.components[:, 0], signals[:, 1]) > 0.98
    assert compute_overlap(result.components[:, 1], signals[:, 0]) > 0.88


def compute_subspace_overlap(vectors, signals):
    """Return the mean squared cosine of the principal angles between two column spaces."""
    return np.sum((np.linalg.qr(vectors).Q.T @ np.linalg.qr(signals).Q) ** 2) / signals.shape[1]


@pytest.mark.parametrize("prior", [RADEMACHER_PRIOR, BERNOULLI_PRIOR, SPARSE_PRIOR], ids=repr)
@pytest.mark.parametrize("second_strength", [2.0, 2.02, 2.1])
def test_subspace_of_nearly_equal_spikes_is_at_least_as_accurate_as_pca(second_strength, prior):
    for seed in range(4):
        matrix, signals = sample_spiked_matrix([2.0, second_strength], prior=prior, seed=seed)
        result = fa.estimate(matrix)
        pca_overlap = compute_subspace_overlap(compute_top_eigenvectors(matrix, 2), signals)
        assert result.rank == 2
        assert compute_subspace_overlap(result.components, signals) > pca_overlap - 0.005


@pytest.mark.parametrize("strength", [100.0, 1e6])
def test_signal_is_recovered_at_very_high_snr(strength):
    matrix, signal = sample_spiked_matrix([strength])
    result = fa.estimate(matrix)
    assert result.rank == 1
    assert compute_overlap(result.components, signal) > 0.9999
    assert result.predicted_overlap[0] > 0.9999


def test_misspecified_prior_is_replaced_with_warning():
    matrix, signal = sample_spiked_matrix([2.0], prior=SPARSE_PRIOR)
    with pytest.warns(fa.EstimationWarning, match="contradicts the prior"):
        result = fa.estimate(matrix, prior=RADEMACHER_PRIOR)
    pca_overlap = compute_overlap(compute_top_eigenvectors(matrix), signal)
    assert f"prior {RADEMACHER_PRIOR}" in result.notes[0]
    assert compute_overlap(result.components, signal) > pca_overlap + 0.1


def test_large_sparse_matrix_is_estimated_without_densifying():
    n, rng = 100_000, np.random.default_rng(0)
    signal, edges = RADEMACHER_PRIOR.sample(n, rng), rng.integers(n, size=(2, 10 * n))
    edge_signs = signal[edges].prod(axis=0) * rng.choice([1, -1], 10 * n, p=[0.75, 0.25])
    adjacency = sparse.coo_array((edge_signs, tuple(edges)), shape=(n, n))
    result = fa.estimate(adjacency + adjacency.T)
    assert result.rank == 1
    component = result.components[:, 0]
    assert np.mean(np.sign(component * (component @ signal)) == signal) > 0.95


def test_equal_spikes_get_note_and_prediction_corrected_for_mixing():
    prediction_errors, note_count = [], 0
    for seed in range(12):
        matrix, signals = sample_spiked_matrix([3.0, 3.0], prior=SPHERE, seed=seed)
        result = fa.estimate(matrix)
        overlaps = [
            max(compute_overlap(component, signal) for signal in signals.T)
            for component in result.components.T
        ]
        prediction_errors.append(result.predicted_overlap - overlaps)
        note_count += any("mixture" in note for note in result.notes)
    assert note_count >= 9
    assert abs(np.mean(prediction_errors)) < 0.08  # the rank-one formula has a bias of 0.25
