"""Correct AMP on a batch: a plan for each trial, one kernel call, and the tests of the model."""

from functools import partial

import numpy as np

from fastamp.algorithms import CorrectAMP, Status
from fastamp.backends.cpu import CPU
from fastamp.execution.scheduled import model_check
from fastamp.execution.scheduled.spike_fit import SpikeFit, SpikeFitter
from fastamp.execution.scheduled.start import CorrelatedStart
from fastamp.onsager.recursion import build_rules, get_initial_node_count
from fastamp.priors import Prior
from fastamp.priors.mixtures import get_mmse_quadrature
from fastamp.utils.types import Floats
from fastamp_kernels.correct_trials import Evidence, Plans, run_correct_trials
from fastamp_kernels.rows import allocate_rows
from fastamp_kernels.trial import CONVERGED, DEFERRED, FELL

from .run import BatchRun, build_empty_result
from .samples import SampleBatch


def run_correct_amp(run: BatchRun, algorithm: CorrectAMP) -> None:
    """Fill `run.results`, for the trials that do not contradict the assumed parameters."""
    batch, options, prior = run.batch, run.options, algorithm.prior
    fitter = SpikeFitter(batch.model.noise, batch.n, algorithm.assumed_snr, options.correlation)
    if not (fits := _fit_spikes(run, fitter, prior)):
        return
    plans, capacity = _build_plans(run, prior, fits)
    observations, combinations = allocate_rows((2, len(batch)), batch.n)
    evidence = Evidence(observations, combinations, np.zeros(len(batch)))
    vectors = allocate_rows((3, capacity + 1), batch.n)
    polynomials = np.empty((2, capacity, capacity, plans.nodes.shape[1]))
    codes = run.call_kernel(run_correct_trials, list(fits), plans, evidence, vectors, polynomials)
    ended = {trial: code for trial, code in zip(fits, codes, strict=True) if code != DEFERRED}
    if not prior.is_linear:
        rejected = _find_contradictions(run, prior, fits, plans, observations, list(ended))
        stopped = [trial for trial, code in ended.items() if code in (CONVERGED, FELL)]
        rejected += _find_lost_signals(batch, prior, evidence, stopped)
        ended = {trial: code for trial, code in ended.items() if trial not in rejected}
    for trial, code in ended.items():
        if code == CONVERGED or (code == FELL and options.tol > 0):
            is_unsupported = fitter.is_outlier_missing(fits[trial], is_exact=True)
            run.store_result(trial, Status.NO_OUTLIER if is_unsupported else Status.CONVERGED)
        else:
            run.store_result(trial, Status.ITERATION_LIMIT, is_repeated=code == FELL)


def _fit_spikes(run: BatchRun, fitter: SpikeFitter, prior: Prior) -> dict[int, SpikeFit]:
    """Return the fit of each trial that follows a schedule, and orient its eigenvector."""
    batch, is_spectral, fits = run.batch, run.options.correlation is None, {}
    products, outliers = _multiply_starts(batch), fitter.fit_outliers(batch.providers)
    for trial, (provider, visible) in enumerate(zip(batch.providers, outliers, strict=True)):
        if is_spectral and not (provider.has_outlier() and visible and visible.overlap):
            run.results[trial] = build_empty_result(Status.NO_OUTLIER)
            continue
        expects_outlier = fitter.expects_outlier(provider)
        fit = fitter.select_spike(expects_outlier, visible, partial(products.item, trial))
        if not (fitter.is_eigenvalue_consistent(provider) and fitter.is_strength_consistent(fit)):
            continue
        if visible and fit.spike.overlap:
            if fit.first_iterate and not prior.symmetric:
                continue  # its sign depends on a later query of the rotation
            spike = fitter.assumed if is_spectral and fitter.assumed else fit.spike
            run.orient_eigenvector(trial, spike.overlap)
        fits[trial] = fit
    return fits


def _multiply_starts(batch: SampleBatch) -> Floats:
    """Return ⟨x̂₁, (Y − κ₁)x̂₁⟩/N."""
    samples, starts = batch.samples, batch.inner_starts
    noise_terms = batch.compute_mean_products(starts, samples.diagonal * starts)
    signal_terms = samples.strength * batch.compute_mean_products(starts, samples.factors) ** 2
    return noise_terms + signal_terms - batch.model.noise.mean


def _build_plans(run: BatchRun, prior: Prior, fits: dict[int, SpikeFit]) -> tuple[Plans, int]:
    """Return the plans, and the number of steps for which their Gauss rules are exact."""
    trials, correlation, node_count = list(fits), run.options.correlation, get_initial_node_count(1)
    strengths, overlaps = np.array([fit.spike for fit in fits.values()]).T
    phi_00 = 1 / strengths if correlation is None else np.zeros(len(trials))
    columns = (
        strengths,
        np.sqrt(overlaps) * abs(run.signs[trials]),
        np.array([bool(fit.first_iterate) for fit in fits.values()]),
        *build_rules(run.batch.model.noise, node_count, phi_00),
    )
    arrays = [np.zeros((len(run.batch), *column.shape[1:])) for column in columns]
    for array, column in zip(arrays, columns, strict=True):
        array[trials] = column
    constants = correlation or 0.0, prior.is_linear, prior.get_fourth_moment()
    return Plans(*constants, *get_mmse_quadrature(), *arrays), node_count - 2


def _find_contradictions(
    run: BatchRun,
    prior: Prior,
    fits: dict[int, SpikeFit],
    plans: Plans,
    observations: Floats,
    trials: list[int],
) -> list[int]:
    """Return the `trials` whose eigenvector or first iterate contradicts `prior`."""
    batch, noise, rejected = run.batch, run.batch.model.noise, []
    for is_first_iterate in (False, True):
        group = [trial for trial in trials if bool(fits[trial].first_iterate) == is_first_iterate]
        if not group:
            continue
        if is_first_iterate:
            vectors = observations[group] - noise.mean * batch.samples.starts[group]
            block = batch.convert_to_block(vectors)
            start = CorrelatedStart(block, 1.0, plans.correlation)
            strengths, errors = np.array([fits[trial].first_iterate for trial in group]).T
            observation = model_check.describe_first_iterates(
                block, noise, strengths, errors, start
            )
        else:
            block = batch.convert_to_block(observations[group])
            observation = model_check.describe_eigenvectors(
                block, noise, plans.strengths[group], plans.signal_products[group]
            )
        is_consistent = model_check.is_prior_consistent(CPU, prior, observation)
        rejected += np.array(group)[~is_consistent].tolist()
    return rejected


def _find_lost_signals(
    batch: SampleBatch, prior: Prior, evidence: Evidence, trials: list[int]
) -> list[int]:
    if not trials:
        return []
    vectors, gains = evidence.combinations[trials], evidence.gains[trials]
    block = batch.convert_to_block(vectors)
    mean_squares = batch.compute_mean_products(vectors, vectors)
    is_lost = model_check.has_lost_signal(CPU, prior, block, mean_squares, gains)
    return np.array(trials)[is_lost].tolist()
