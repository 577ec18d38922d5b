"""Estimating the spikes' signals: one at a time under scalar priors, or all of them jointly."""

import math
from dataclasses import replace

import numpy as np

from fastamp.algorithms import Status
from fastamp.measurement import Measurement
from fastamp.measurement.gaps import find_gap_degree
from fastamp.priors import Prior, Sphere
from fastamp.priors.fitting import select_prior, select_sign

from .channel import MAX_OVERLAP, JointEstimate
from .channel_priors import FixedPrior, ProductPrior
from .dependence import are_columns_dependent
from .diagnostics import compute_mixing_ratios
from .entries import Entries
from .equalization import Equalized
from .held_out import DEFAULT_STEP, select_step
from .isolation import isolate_spike
from .joint import generate_joint_estimates, iterate_with_priors
from .refinement import Component, refine_eigenvector

# The joint prior has more parameters, so it must gain this many standard errors of an overlap.
_JOINT_Z_SCORE = 2.0


def estimate_components(
    equalized: Equalized,
    entries: Entries | None,
    user_prior: Prior | None,
    fits: bool,
    is_gram: bool,
    rng: np.random.Generator,
) -> list[Component]:
    """Select the method, and return a component for each outlier.

    Where the model `fits`, state evolution guides each spike's AMP, unless the signals are mixed or
    dependent. Otherwise the prior is joint, and held-out entries select the step. Iterations on a
    Gram matrix would only approach the sample's direction, so it is denoised once.
    """
    operator, measurement = equalized.operator, equalized.measurement
    size, rank = measurement.eigenvectors.shape
    is_mixed = bool(compute_mixing_ratios(measurement.strength * measurement.detected, size).any())
    separate = None
    if user_prior is not None or not rank or (fits and not is_mixed):
        separate = [_denoise_eigenvector(measurement, index, user_prior) for index in range(rank)]
    if separate is None or (user_prior is None and _may_joint_gain(measurement)):
        estimates = generate_joint_estimates(operator, measurement, rng)
        first = next(estimates)
        if separate is None or _is_joint_better(first, separate):
            if first.is_gaussian:
                return [_build_pca_component(measurement, index) for index in range(rank)]
            steps = [first] if is_gram else [first, *estimates]
            step = len(steps) if fits else DEFAULT_STEP
            if entries and not is_gram:
                step = select_step(entries, equalized, len(steps), rng)
            if step == 0:
                return [_build_pca_component(measurement, index) for index in range(rank)]
            return _split_columns(
                steps[step - 1], "joint OAMP" if step > 1 else "jointly denoised PCA"
            )
    if is_gram or not fits:
        return separate
    if rank and (gap_degree := find_gap_degree(measurement.noise, size)):
        return _refine_across_gap(equalized, separate, user_prior, gap_degree - 1, rng)
    return [
        component
        if component.method == "PCA"
        else refine_eigenvector(
            *isolate_spike(operator, measurement, index),
            component.prior,
            adapts_prior=component.prior is not user_prior,
        )
        for index, component in enumerate(separate)
    ]


def _refine_across_gap(
    equalized: Equalized,
    denoised: list[Component],
    user_prior: Prior | None,
    degree: int,
    rng: np.random.Generator,
) -> list[Component]:
    """Iterate with a filter whose `degree` is too low to resolve an eigenvalue in the gap."""
    measurement = equalized.measurement
    # A prior that is not symmetric has selected each eigenvector's sign.
    products = np.sum(measurement.eigenvectors.T * [item.vector for item in denoised], axis=1)
    oriented = replace(
        measurement, eigenvectors=measurement.eigenvectors * np.copysign(1, products)
    )
    priors = [item.prior for item in denoised]
    is_given = all(prior is user_prior for prior in priors)
    prior = FixedPrior(priors) if is_given else ProductPrior(priors, user_prior)
    if prior.is_linear:
        return denoised
    refined = _split_columns(
        iterate_with_priors(equalized.operator, oriented, prior, degree, rng), "OAMP"
    )
    return [
        new if new.predicted_overlap > old.predicted_overlap and old.method != "PCA" else old
        for old, new in zip(denoised, refined, strict=True)
    ]


def _build_pca_component(
    measurement: Measurement, index: int, prior: Prior | None = None
) -> Component:
    """Return √C·v, the posterior mean under a Gaussian prior."""
    size, overlap = len(measurement.eigenvectors), float(measurement.overlap[index])
    vector = math.sqrt(max(overlap * size, 1)) * measurement.eigenvectors[:, index]
    variance = np.full(size, 1 - overlap)
    return Component(vector, variance, overlap, prior or Sphere(), "PCA", Status.CONVERGED)


def _denoise_eigenvector(
    measurement: Measurement, index: int, user_prior: Prior | None
) -> Component:
    size, overlap = len(measurement.eigenvectors), float(measurement.overlap[index])
    if not 0 < overlap < MAX_OVERLAP:
        return _build_pca_component(measurement, index, user_prior)
    eigenvector = math.sqrt(size) * measurement.eigenvectors[:, index]
    prior, gain = select_prior(eigenvector, overlap, user_prior), overlap / (1 - overlap)
    if prior.is_linear:
        return _build_pca_component(measurement, index, prior)
    r = gain / math.sqrt(overlap) * eigenvector
    if prior is user_prior:
        r *= select_sign(prior, r, gain)
    vector, variance = prior.denoise(r, gain)
    variance, overlap = np.broadcast_to(variance, size), 1 - prior.mmse(gain)
    return Component(vector, variance, overlap, prior, "denoised PCA", Status.CONVERGED)


def _may_joint_gain(measurement: Measurement) -> bool:
    """A correlation ρ with other eigenvectors removes about the fraction ρ² of an estimate's error.

    So a joint prior, which is slow to fit, cannot pass `_is_joint_better` unless ρ² exceeds z/√N.
    Low moments show only part of ρ, so half of that ρ is enough.
    """
    size, rank = measurement.eigenvectors.shape
    min_correlation = math.sqrt(_JOINT_Z_SCORE / math.sqrt(size)) / 2
    return rank > 1 and are_columns_dependent(measurement.eigenvectors, min_correlation)


def _is_joint_better(joint: JointEstimate, separate: list[Component]) -> bool:
    overlap = np.mean([component.predicted_overlap for component in separate])
    standard_error = math.sqrt(max(1 - overlap, 0) / len(joint.components))
    return bool(joint.overlap.mean() > overlap + _JOINT_Z_SCORE * standard_error)


def _split_columns(estimate: JointEstimate, method: str) -> list[Component]:
    columns = estimate.components.T, estimate.posterior_std.T**2, estimate.overlap, estimate.priors
    return [Component(*fields, method, Status.CONVERGED) for fields in zip(*columns, strict=True)]
