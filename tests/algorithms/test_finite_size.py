"""Correct AMP matches its prediction at finite N, or reports a status that explains why not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

import fastamp as fa
from fastamp import priors, spectra
from tests.built_in_spectra import SPECTRA

SPHERE, RADEMACHER_PRIOR = priors.Sphere(), priors.Rademacher()
SPARSE_PRIOR = priors.SparseGaussian(0.1)
THREE_ATOM_SPECTRUM = spectra.Empirical([-1, 0, 2], [3, 5, 1])
GAPPED_MODEL = fa.SpikedModel(4.0, spectra.Interpolated(0.2))


def make_algorithm(model):
    return fa.CorrectAMP(model.prior, model.noise, model.snr)


def simulate_trials(model, n, trial_count, **options):
    algorithm = make_algorithm(model)
    return [fa.simulate(model, algorithm, n, rng=seed, **options) for seed in range(trial_count)]


def predict_overlap(model, **options):
    return fa.state_evolution(model, make_algorithm(model), **options).overlap[-1]


def get_final_overlaps(results):
    return np.array([result.overlap[-1] for result in results])


def count_degraded_runs(results, tolerance):
    """Count the runs whose final overlap is not within `tolerance` of their maximum."""
    return sum(not result.overlap[-1] > result.overlap.max() - tolerance for result in results)


@pytest.mark.parametrize(
    ("noise", "prior", "snr", "n", "init", "trial_count", "tolerance"),
    [
        (spectra.Interpolated(0.2), SPHERE, 1, 100_000, 0.1, 3, 0.01),
        (spectra.Interpolated(0.2), SPHERE, 4, 100_000, 0.1, 3, 0.01),
        (spectra.Rademacher(), SPHERE, 0.25, 8000, 0.1, 20, 0.01),
        (spectra.Rademacher(), RADEMACHER_PRIOR, 3, 2000, 0.1, 50, 0.02),
        (spectra.Semicircle(), RADEMACHER_PRIOR, 4, 2000, 0.001, 50, 0.01),
        (spectra.Uniform(), RADEMACHER_PRIOR, 2.5, 500, 0.2, 100, 0.01),
        (spectra.MarchenkoPastur(0.25), SPARSE_PRIOR, 3, 2000, 0.1, 100, 0.015),
        (spectra.MarchenkoPastur(0.25), RADEMACHER_PRIOR, 3, 2000, 0.1, 100, 0.035),
        (THREE_ATOM_SPECTRUM, SPHERE, 0.3, 100_000, 0.1, 3, 0.01),
    ],
    ids=repr,
)
def test_mean_overlap_matches_prediction(noise, prior, snr, n, init, trial_count, tolerance):
    model = fa.SpikedModel(snr, noise, prior)
    overlaps = get_final_overlaps(simulate_trials(model, n, trial_count, init=init))
    assert overlaps.mean() == pytest.approx(predict_overlap(model, init=init), abs=tolerance)


@pytest.mark.parametrize("snr", [0.7, 3.0])
@pytest.mark.parametrize("noise", SPECTRA, ids=repr)
def test_final_overlap_is_near_maximum(noise, snr):
    model = fa.SpikedModel(snr, noise, RADEMACHER_PRIOR)
    results = simulate_trials(model, 2000, 100, init=0.5, iterations=100)
    assert count_degraded_runs(results, 0.03) <= 2


@pytest.mark.parametrize("t", [0.03, 0.2])
def test_gapped_spectrum_reports_convergence_not_exact_recovery(t):
    model = fa.SpikedModel(3.0, spectra.Interpolated(t))
    results = simulate_trials(model, 100_000, 10, init=0.5, iterations=100)
    assert count_degraded_runs(results, 0.01) == 0
    assert {result.status for result in results} == {fa.Status.CONVERGED}


@pytest.mark.parametrize("prior", [SPHERE, RADEMACHER_PRIOR], ids=repr)
@pytest.mark.parametrize("init", ["spectral", 0.1])
def test_200_iterations_preserve_maximum_overlap(prior, init):
    model = fa.SpikedModel(2.5, spectra.Uniform(), prior)
    (result,) = simulate_trials(model, 20_000, 1, init=init, iterations=200, tol=0)
    assert result.iterations == 200
    assert result.overlap[-1] > result.overlap.max() - 0.01


@pytest.mark.parametrize(("snr", "init"), [(0.7, 0.5), (3.0, 0.5), (8.0, 0.1), (30.0, 0.5)])
def test_rademacher_noise_gives_exact_recovery(snr, init):
    model = fa.SpikedModel(snr, spectra.Rademacher())
    for result in simulate_trials(model, 100_000, 10, init=init):
        assert result.status is fa.Status.EXACT_RECOVERY
        assert result.overlap[-1] > 0.99


def test_undetermined_eigenvector_sign_is_reported_as_ambiguous():
    """ε√N·√C is below 1 for the outlier in the gap, and the sphere prior is symmetric."""
    results = simulate_trials(GAPPED_MODEL, 5000, 5, init=0.01, iterations=100)
    assert {result.status for result in results} == {fa.Status.AMBIGUOUS}


def test_estimate_does_not_depend_on_signal_argument():
    model = fa.SpikedModel(0.7, spectra.Rademacher(), RADEMACHER_PRIOR)
    sample = model.sample(2000, rng=0, sampler="fast")
    unscored, scored = (
        fa.run(sample.matrix, fa.CorrectAMP(model.prior), init=sample.start(0.5), signal=signal)
        for signal in (None, sample.signal)
    )
    assert_allclose(unscored.estimate, scored.estimate, rtol=0, atol=1e-9)


def test_weak_start_exceeds_pca_overlap_with_outlier_in_gap():
    model = fa.SpikedModel(0.5, spectra.Interpolated(0.2))
    overlaps = get_final_overlaps(simulate_trials(model, 100_000, 10, init=0.1))
    assert overlaps.mean() > fa.theory.spectral(model.noise, 0.5).overlap


@pytest.mark.parametrize("init", [0.1, 0.001, "random"])
def test_every_start_converges_to_fixed_point(init):
    model = fa.SpikedModel(6.0, prior=RADEMACHER_PRIOR)
    overlaps = get_final_overlaps(simulate_trials(model, 2000, 100, init=init))
    assert overlaps.min() > predict_overlap(model, init=0.1) - 0.05


def test_run_converges_when_empirical_start_correlation_differs_from_nominal():
    model = fa.SpikedModel(2.5, spectra.Uniform(), RADEMACHER_PRIOR)
    assert fa.simulate(model, make_algorithm(model), 500, init=0.2, rng=303).overlap[-1] > 0.7


def test_very_sparse_signal_at_low_snr_matches_predicted_mse():
    model = fa.SpikedModel(0.12, spectra.Uniform(), priors.SparseGaussian(0.001))
    (result,) = simulate_trials(model, 1_000_000, 1, init=0.5, sampler="fast")
    expected = fa.state_evolution(model, make_algorithm(model), init=0.5).mse[-1]
    assert result.mse[-1] == pytest.approx(expected, abs=0.01)


def test_oamp_overlap_decays_from_exact_start():
    model = fa.SpikedModel(0.1, prior=priors.SparseGaussian(0.02))
    algorithm = fa.OAMP(model.prior, model.noise, model.snr)
    expected = fa.state_evolution(model, algorithm, init=0.999).overlap[-1]
    result = fa.simulate(model, algorithm, 200_000, init=1.0, sampler="fast")
    for trace in (result, fa.state_evolution(model, algorithm, init=1.0)):
        assert trace.status is not fa.Status.EXACT_RECOVERY
        assert trace.overlap[-1] == pytest.approx(expected, abs=0.03)


@pytest.fixture(scope="module")
def gapped_sample_and_overlaps():
    """A dense sample, and the overlaps of its top outlier and of its outlier in the gap."""
    sample = GAPPED_MODEL.sample(800, rng=0, sampler="dense")
    eigenvalues, eigenvectors = np.linalg.eigh(sample.matrix)
    ((low, high),) = GAPPED_MODEL.noise.gaps
    (gap_index,) = np.flatnonzero((low + 0.05 < eigenvalues) & (eigenvalues < high - 0.05))
    return sample, (sample.signal @ eigenvectors[:, [-1, gap_index]]) ** 2 / 800


@pytest.mark.parametrize(
    "convert",
    [np.asarray, sparse.csr_array, lambda y: LinearOperator(y.shape, y.__matmul__, dtype=y.dtype)],
    ids=["dense", "sparse", "operator"],
)
def test_outlier_in_gap_adds_overlap_for_every_matrix_type(gapped_sample_and_overlaps, convert):
    sample, (top_overlap, gap_overlap) = gapped_sample_and_overlaps
    algorithm = make_algorithm(GAPPED_MODEL)
    result = fa.run(convert(sample.matrix), algorithm, init=sample.start(0.5), signal=sample.signal)
    assert gap_overlap > 0.05
    assert result.overlap[-1] > top_overlap + gap_overlap - 0.02


def test_schedule_matches_state_evolution():
    model = fa.SpikedModel(3.0, spectra.Uniform(), RADEMACHER_PRIOR)
    options = {"init": 0.5, "iterations": 4, "tol": 0}
    (result,) = simulate_trials(model, 200_000, 1, sampler="fast", **options)
    prediction = fa.state_evolution(model, make_algorithm(model), **options)
    assert_allclose(result.onsager, prediction.onsager, atol=0.005)
    assert_allclose(result.covariance, prediction.covariance, atol=0.005)


def test_non_boolean_stabilize_is_rejected():
    with pytest.raises(TypeError, match="stabilize must"):
        fa.CorrectAMP(stabilize="no")
