"""Improving on one eigenvector: selecting the algorithm, and running it while it gains."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastamp.algorithms import OAMP, CorrectAMP, RunOptions, Status
from fastamp.backends.block import Block
from fastamp.execution.block_workspace import Retention
from fastamp.execution.evolution.problem import Problem
from fastamp.execution.loop import run_iterations
from fastamp.execution.operator_workspace import OperatorWorkspace
from fastamp.execution.trace import TraceBuilder
from fastamp.measurement.provider import SpectralProvider
from fastamp.models import SpikedModel
from fastamp.operators.base import Operator
from fastamp.priors import Prior
from fastamp.priors.adaptive import AdaptivePrior
from fastamp.theory.principal import infer_strength_and_overlap
from fastamp.utils.types import Floats

_MAX_ITERATIONS = 40
# The values of r/√(g(1 + g)) at which the denoiser is tabulated.
_GRID = np.sinh(np.linspace(-7, 7, 4097))


class Component(NamedTuple):
    """An estimate of one spike's signal, and the method that produced it."""

    vector: Floats
    posterior_variance: Floats
    predicted_overlap: float
    prior: Prior
    method: str
    status: Status


class _Step(NamedTuple):
    estimate: Block
    prior: Prior
    gain: float


def refine_eigenvector(
    operator: Operator, provider: SpectralProvider, prior: Prior, adapts_prior: bool
) -> Component:
    """Run the cheapest algorithm whose prediction is near the best, until it stops gaining."""
    noise, size, backend = provider.get_noise(), operator.size, operator.backend
    strength, spectral_overlap = infer_strength_and_overlap(noise, provider.get_top_eigenvalue())
    method, algorithm = select_algorithm(SpikedModel(strength**2, noise, prior), size)
    adaptive = AdaptivePrior(prior) if adapts_prior else None
    # The outlier implies the same snr, and reading it needs no root of the R-transform.
    algorithm = replace(algorithm, prior=adaptive or prior, assumed_snr=None)
    retention = Retention(algorithm.requires_history, algorithm.requires_history, outputs=False)
    # The noise, the snr and the prior were fitted to this matrix, so they are not tested.
    workspace = OperatorWorkspace(operator, provider, retention, checks_model=False)
    options = RunOptions(_MAX_ITERATIONS, 1e-9, None, size, operator.rounding)
    trace, overlaps, steps = TraceBuilder(), [spectral_overlap], deque[_Step](maxlen=2)
    for _ in run_iterations(algorithm, workspace, provider, options, trace):
        prior, gain = adaptive.latest if adaptive else prior, trace.records[-1].gain
        steps.append(_Step(workspace.get_estimate_block(), prior, gain))
        overlaps.append(1 - prior.mmse(gain))
        improvement = overlaps[-1] - overlaps[-2]
        if len(overlaps) > 3 and improvement < compute_min_improvement(overlaps[-1], size) / 4:
            break
    status = trace.status or Status.CONVERGED
    if not steps:
        block = backend.scale_block(provider.get_top_eigenvector(), math.sqrt(spectral_overlap))
        vector, variance = backend.transfer_to_host(block)[0], np.full(size, 1 - spectral_overlap)
        return Component(vector, variance, spectral_overlap, prior, "PCA", status)
    # The estimate before OAMP's unstable iterate is suspect too, unless it is the eigenvector's.
    if status is Status.UNSTABLE and isinstance(algorithm, OAMP) and len(steps) > 1:
        del steps[-1], overlaps[-1]
    (block, prior, gain), overlap = steps[-1], overlaps[-1]
    method, vector = method if overlaps[2:] else "denoised PCA", backend.transfer_to_host(block)[0]
    if status is Status.UNSTABLE:  # correct AMP restores an estimate of the scheduled mean square
        overlap = min(overlap, float(np.mean(vector**2)))
    variance = _compute_posterior_variance(vector, prior, gain)
    return Component(vector, variance, overlap, prior, method, status)


def _compute_posterior_variance(means: Floats, prior: Prior, gain: float) -> Floats:
    """The posterior mean η increases with r, so it determines the posterior variance η′."""
    values, slopes = prior.denoise(math.sqrt(gain * (1 + gain)) * _GRID, gain)
    return np.interp(means, np.maximum.accumulate(values), np.broadcast_to(slopes, _GRID.shape))


def select_algorithm(model: SpikedModel, size: int) -> tuple[str, CorrectAMP | OAMP]:
    """Return correct AMP, which is cheaper, unless OAMP's predicted overlap is clearly higher."""
    parameters = model.prior, model.noise, model.snr
    correct_amp, oamp = CorrectAMP(*parameters), OAMP(*parameters)
    best = predict_overlap(model, oamp, size)
    if predict_overlap(model, correct_amp, size) >= best - compute_min_improvement(best, size):
        return "correct AMP", correct_amp
    return "OAMP", oamp


def predict_overlap(model: SpikedModel, algorithm: CorrectAMP | OAMP, size: int) -> float:
    """Run state evolution with the limits that this N sets on OAMP's degree and AMP's memory."""
    trace = Problem(model, algorithm, None).run_quadrature(_MAX_ITERATIONS, 1e-5, size)
    return max((score.overlap for score in trace.scores), default=0.0)


def compute_min_improvement(overlap: float, size: int) -> float:
    """An improvement well under the overlap's sampling error does not justify its cost or risk."""
    return 0.25 * math.sqrt((1 - overlap) / size)
