"""Correct AMP's coefficients from its state evolution (85) to (91), for runs and predictions.

Each estimate is a posterior mean given all the iterates so far. So E[x̂ₜX] = E[x̂ₜ²] = 1 − mmse(g),
E η′ = mmse(g), and E[x̂ₜx̂ₛ] = E[Xx̂ₛ] for s < t.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastamp.priors import Prior
from fastamp.spectra import Spectrum
from fastamp.utils.types import Floats
from fastamp_kernels.formulas import has_converged
from fastamp_kernels.schedule import derive_next_rows

from .combination import Combination, Innovation
from .recursion import QuadratureRecursion


class Plan(NamedTuple):
    """The model whose schedule is followed.

    `start_signal_product` and `start_mean_square` are E[Xx̂] and E[x̂²] of the first estimate, which
    is v/θ if `is_spectral`. `outliers` are the eigenvalues to compute responses at,
    `outlier_overlap` is the overlap that they give together, and `size` is N.
    """

    noise: Spectrum
    strength: float
    is_spectral: bool
    start_signal_product: float
    start_mean_square: float
    outliers: Floats = np.empty(0)
    outlier_overlap: float = 0.0
    size: float = math.inf

    @property
    def max_steps(self) -> float:
        """The number of steps for which the moments of `noise` are the matrix's."""
        return self.noise.max_steps if self.size < math.inf else math.inf

    def has_converged(self, prior: Prior, mean_squares: list[float], tol: float) -> bool:
        """Apply `has_converged` to the scheduled E[x̂²] so far.

        The errors of measured moments cause a spurious gain of O(1/N) in every step. From a weak
        start a linear denoiser can stall between one outlier and the next, below the sum of their
        overlaps.
        """
        tol = max(tol, 1 / self.size) if tol and self.max_steps < math.inf else tol
        min_mean_square = self.outlier_overlap if prior.is_linear and not self.is_spectral else 0.0
        return has_converged(mean_squares, tol, min_mean_square)


class ScheduleStep(NamedTuple):
    """One iterate's μ and rows of Σ, Δ, Φ and B; then c, g and mmse(g) for its denoising.

    The iterate's component along an outlier's eigenvector tends to √C times its `responses` entry.
    """

    mean: float
    covariance: Floats
    gram: Floats
    jacobian: Floats
    onsager: Floats
    responses: Floats
    weights: Floats
    gain: float
    mmse: float
    innovation: Innovation


def generate_schedule(plan: Plan, prior: Prior) -> Iterator[ScheduleStep]:
    """Yield the steps of correct AMP on the plan's model, without end."""
    recursion = QuadratureRecursion(plan.noise, plan.outliers, plan.strength)
    combination = Combination(plan.noise)
    signal_products, gram = (
        np.array([plan.start_signal_product]),
        np.array([plan.start_mean_square]),
    )
    jacobian = np.array([1 / plan.strength if plan.is_spectral else 0.0])
    while True:
        onsager, covariance = recursion.append_row(jacobian, gram)
        means = plan.strength * signal_products
        if len(means) > plan.max_steps:
            combination.freeze_weights()
        innovation = combination.append_iterate(means[-1], covariance)
        weights, gain = combination.weights, combination.gain
        mmse = prior.mmse(gain)
        if mmse < 1 / plan.size and not prior.is_linear:  # the error is under one entry
            combination.freeze_weights()
        responses = recursion.compute_responses(means)
        yield ScheduleStep(
            means[-1],
            covariance,
            gram,
            jacobian,
            onsager,
            responses,
            weights,
            gain,
            mmse,
            innovation,
        )
        gram, jacobian = derive_next_rows(signal_products, weights, mmse, plan.is_spectral)
        signal_products = np.concatenate((signal_products, gram[-1:]))
