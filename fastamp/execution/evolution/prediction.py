"""Predicting a run: selecting how to take expectations, and reporting their standard errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Event
from typing import Any, Literal

import numpy as np

from fastamp.algorithms import Algorithm, StepRecord
from fastamp.algorithms.base import PosteriorMeanAlgorithm
from fastamp.backends.cpu import CPU
from fastamp.execution.loop import check_limits, check_sides, check_single_snr
from fastamp.execution.spikes.lockstep import combine_traces, stack_curves
from fastamp.execution.spikes.splitting import check_zero_mean, split_algorithm
from fastamp.execution.trace import Trace
from fastamp.models import RectangularModel
from fastamp.models.rectangular import Model, check_model, get_rank
from fastamp.models.signals import sample_signal
from fastamp.onsager.recursion import check_capacity
from fastamp.utils.memory import require_memory
from fastamp.utils.types import Floats, Seed
from fastamp.utils.validation import check_count, check_number

from .limit import NoPredictionError
from .problem import Problem
from .samples import CoordinateSpace, SampleSpace

type Integration = Literal["auto", "exact", "gauss-hermite", "monte-carlo"]

DEFAULT_SAMPLES, _MIN_SAMPLES = 200_000, 2000
# Errors propagate from step to step, so only whole reruns show their size. Small ones are enough.
_PILOT_COUNT, _PILOT_FRACTION = 12, 1 / 64


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Trace):
    """The limit of a run as N → ∞.

    Its `mean`, `covariance`, `gram`, `jacobian` and `onsager` are the true ones, whatever the
    algorithm assumes. They have a row for each iterate; after a spectral start, row 0 is the
    eigenvector's. For a rectangular model they, `overlap` and `expect` describe the rows, and `mse`
    is ‖ûv̂ᵀ − uvᵀ‖²/(2MN). For a rank-k model the scores and their errors have a column for each
    spike, and `mean` to `onsager` and `expect` are in `spikes`.

    Attributes
    ----------
    overlap : ndarray
        The squared cosine with the signal after each denoising.
    mse : ndarray
        ‖x̂x̂ᵀ − XXᵀ‖²/(2N²) after each denoising.
    status : Status
        Why the algorithm stops.
    iterations : int
        The number of denoisings.
    integration : str
        The method of the expectations: "gauss-hermite", "exact" or "monte-carlo".
    column_overlap : ndarray or None
        The columns' squared cosine after each denoising, or `None` for a symmetric model.
    spikes : tuple of Prediction
        For a rank-k model, the rank-one prediction of each spike; otherwise empty.
    """

    overlap: Floats
    mse: Floats
    integration: str
    _problem: Problem
    _sample_count: int
    _seed: int

    @property
    def overlap_error(self) -> Floats:
        """The standard error of each overlap, computed on first access; zero unless Monte Carlo."""
        return self._standard_errors[0]

    @property
    def mse_error(self) -> Floats:
        """The standard error of each mse, computed on first access; zero unless Monte Carlo."""
        return self._standard_errors[1]

    def expect(self, psi: Callable[[Floats, Floats], Any], samples: int = 1_000_000) -> Any:
        """Compute E ψ(iterates, X) by Monte Carlo.

        Parameters
        ----------
        psi : callable
            `psi(iterates, signal)` gets an array with a row for each iterate and a column for each
            sample, and the samples of X. It returns a value for each sample, along its last axis.
            OAMP from a correlated start has no simple joint distribution, so there `iterates` has
            the last row alone.
        samples : int, default 1,000,000
            The number of samples, at least 2000.

        Returns
        -------
        float or ndarray
            The mean of `psi` over its last axis.
        """
        if not self._get_records():
            raise ValueError(
                f"{self._problem.algorithm} made no iterates here (it ended with "
                f"status: {self.status}), so there is nothing to average over"
            )
        samples = check_count("samples", samples, _MIN_SAMPLES)
        byte_count = 48 * samples * (len(self._records) + 2)
        require_memory(byte_count, "this expectation", "use fewer samples")
        is_gaussian = self.integration == "gauss-hermite"
        sample_iterates = self._sample_gaussian_iterates if is_gaussian else self._replay_iterates
        values = np.asarray(psi(*sample_iterates(samples)))
        if values.shape[-1:] != (samples,):
            raise ValueError(
                f"psi must return a value for each of {samples} samples, not shape {values.shape}"
            )
        return values.mean(axis=-1)

    def _sample_gaussian_iterates(self, sample_count: int) -> tuple[Floats, Floats]:
        rng = np.random.default_rng(self._seed)
        signal = sample_signal(self._problem.model.priors[0], sample_count, np.dtype(float), rng)
        rows = slice(-1 if np.ma.is_masked(self.covariance) else 0, None)
        variances, axes = np.linalg.eigh(np.asarray(self.covariance)[rows, rows])
        factor = axes * np.sqrt(np.maximum(variances, 0))
        noise = factor @ rng.standard_normal((len(axes), sample_count))
        return self.mean[rows, None] * signal + noise, signal

    def _replay_iterates(self, sample_count: int) -> tuple[Floats, Floats]:
        rng, row_count = np.random.default_rng([self._seed, 0]), len(self._records)
        space = self._problem.draw_samples(sample_count, rng)
        _, workspace = self._problem.run_in_space(space, self.iterations, keeps_iterates=True)
        blocks = workspace.list_iterates()[:row_count]
        if len(blocks) < row_count:
            raise ValueError(
                f"on these samples the algorithm stopped after {len(blocks)} of its "
                f"{row_count} iterates; predict fewer iterations"
            )
        return CPU.transfer_to_host(CPU.stack_blocks(blocks)), space.signal

    @cached_property
    def _standard_errors(self) -> Floats:
        if self.spikes:
            errors = [np.transpose([spike.overlap_error, spike.mse_error]) for spike in self.spikes]
            return stack_curves(errors).swapaxes(0, 1)
        if self.integration != "monte-carlo" or not self.iterations:
            return np.zeros((2, len(self.overlap)))
        count, tables = max(int(self._sample_count * _PILOT_FRACTION), _MIN_SAMPLES), []
        for stream in range(1, _PILOT_COUNT + 1):
            rng = np.random.default_rng([self._seed, stream])
            space = self._problem.draw_samples(count, rng)
            trace, _ = self._problem.run_in_space(space, self.iterations, checks_slopes=False)
            tables.append(trace.tabulate_scores(self.iterations))
        # The square of a diverging run's mse would overflow.
        norms = np.hypot.reduce(tables - np.mean(tables, axis=0), axis=0)
        return norms * math.sqrt(count / self._sample_count / (_PILOT_COUNT - 1))


def state_evolution(
    model: Model,
    algorithm: Algorithm,
    *,
    init: str | float = "spectral",
    iterations: int = 50,
    tol: float = 1e-6,
    samples: int = DEFAULT_SAMPLES,
    integration: Integration = "auto",
    rng: Seed = 0,
) -> Prediction:
    """Predict `run` on a sample of the model as N → ∞.

    Parameters
    ----------
    model : SpikedModel or RectangularModel
        The true model.
    algorithm : Algorithm
        The algorithm. Its assumed parameters may differ from the model's, except for `OAMP` and
        `RectangularOAMP`.
    init : "spectral" or float, default "spectral"
        The top eigenvector, or a start with this correlation.
    iterations : int, default 50
        The maximum number of denoisings.
    tol : float, default 1e-6
        The relative change at which the algorithm has converged. Zero disables that test alone.
    samples : int, default 200,000
        The number of Monte Carlo samples, at least 2000.
    integration : {"auto", "gauss-hermite", "exact", "monte-carlo"}, default "auto"
        The method of the expectations. "auto" takes "gauss-hermite" for correct AMP and OAMP with
        the true parameters, "exact" for other linear algorithms, and "monte-carlo" for the rest.
    rng : int, Generator or None, default 0
        The seed of the Monte Carlo samples.

    Returns
    -------
    Prediction
        The scores and the true parameters by iteration.

    Examples
    --------
    >>> import fastamp as fa
    >>> print(fa.state_evolution(fa.SpikedModel(4.0), fa.CorrectAMP()).overlap[-1].round(6))
    0.75
    """
    return predict_run(model, algorithm, init, iterations, tol, rng, samples, integration)


def predict_run(
    model: Model,
    algorithm: Algorithm,
    init: str | float,
    iterations: int,
    tol: float,
    rng: Seed,
    samples: int = DEFAULT_SAMPLES,
    integration: Integration = "auto",
    cancel_event: Event | None = None,
) -> Prediction:
    """Compute `state_evolution`, until another thread sets `cancel_event`."""
    check_model(model)
    iterations, tol = check_prediction_limits(algorithm, iterations, tol)
    check_sides(algorithm, isinstance(model, RectangularModel), "model")
    samples = check_count("samples", samples, _MIN_SAMPLES)
    seed = int(np.random.default_rng(rng).integers(1 << 63))
    problem = Problem(model, algorithm, check_init(init), cancel_event)
    if rank := get_rank(model):
        algorithms = split_algorithm(algorithm, rank)
        check_zero_mean(model.priors[0], NoPredictionError)
        arguments = init, iterations, tol, rng, samples, integration, cancel_event
        spikes = [
            predict_run(replace(model, snr=snr), item, *arguments)
            for snr, item in zip(np.atleast_1d(model.snr), algorithms, strict=True)
        ]
        methods = ", ".join(dict.fromkeys(spike.integration for spike in spikes))
        return replace(spikes[0], **combine_traces(spikes), integration=methods)
    check_single_snr(algorithm)
    method = _select_method(problem, integration)
    if method == "gauss-hermite":
        assert isinstance(algorithm, PosteriorMeanAlgorithm)
        problem = replace(problem, algorithm=algorithm.specialize_to_limit(model.snr))
        trace = problem.run_quadrature(iterations, tol)
        records = trace.get_scored_records()
        if algorithm.requires_filters:
            is_nested = problem.correlation is None and not vars(algorithm).get("damping")
            records = _complete_filter_records(records, is_nested)
    else:
        space: SampleSpace
        if method == "exact":
            space = CoordinateSpace()
        else:
            byte_count = 32 * samples * min(iterations, 50)
            require_memory(byte_count, "this prediction", "use fewer samples")
            space = problem.draw_samples(samples, np.random.default_rng([seed, 0]))
        trace, workspace = problem.run_in_space(space, iterations, tol)
        records = workspace.get_true_records()[: len(trace.get_scored_records())]
    assert trace.status
    overlap, mse = trace.tabulate_scores()
    return Prediction(
        overlap,
        mse,
        trace.status,
        len(trace.scores),
        records,
        method,
        problem,
        samples,
        seed,
        column_overlap=trace.tabulate_column_overlaps(),
    )


def check_prediction_limits(algorithm: Algorithm, iterations: int, tol: float) -> tuple[int, float]:
    """Apply `check_limits` to a prediction, which also needs the true Onsager memory."""
    iterations, tol = check_limits(algorithm, iterations, tol)
    if not (algorithm.is_one_shot or algorithm.requires_filters):
        check_capacity(iterations, tol)
    return iterations, tol


def check_init(init: Any) -> float | None:
    """Return the correlation of the start, or `None` for a spectral one."""
    if isinstance(init, str):
        if init != "spectral":
            hint = "; a random start has a correlation of about 1/sqrt(N)" * (init == "random")
            raise ValueError(f'init must be "spectral" or a correlation, not {init!r}{hint}')
        return None
    return check_number('init, unless "spectral",', init, 0, 1)


def _select_method(problem: Problem, integration: str) -> str:
    algorithm = problem.algorithm
    is_applicable = {
        "gauss-hermite": problem.is_well_specified,
        "exact": algorithm.is_linear and not algorithm.requires_filters,
        "monte-carlo": not algorithm.requires_filters,
    }
    methods = [method for method in is_applicable if is_applicable[method]]
    if not methods:
        raise NoPredictionError(
            f"state evolution covers {type(algorithm).__name__} only with the model's own prior, "
            "noise and snr"
        )
    method = methods[0] if integration == "auto" else str(integration).replace("_", "-")
    if method not in methods:
        raise ValueError(
            f"integration={integration!r} does not apply to {algorithm} on this model; "
            f"use 'auto' or one of {methods}"
        )
    return method


def _complete_filter_records(records: list[StepRecord], is_nested: bool) -> list[StepRecord]:
    """From a spectral start each r is a sufficient statistic, so Cov(rₛ, rₜ) = gₛ for s ≤ t.

    That fails with damping, or from a correlated start, so then only the diagonals are given.
    """
    if not is_nested:
        return [record._replace(gram=record.gram[-1:]) for record in records]
    means = np.array([record.mean for record in records])
    return [
        record._replace(covariance=means[: t + 1] / (record.mean / record.covariance[-1]))
        for t, record in enumerate(records)
    ]
