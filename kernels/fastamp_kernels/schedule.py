"""The small linear algebra of one step of correct AMP's schedule."""

import numpy as np

from .jit import Array, jit_kernel
from .linalg import extend_inverse

#: The relative rounding error of a variance that remains after cancellation against earlier rows.
VARIANCE_ROUNDING = 1e-13


@jit_kernel
def extend_combination(
    directions: Array,
    precisions: Array,
    covariance: Array,
    means: Array,
    weights: Array,
    tolerance: float,
) -> tuple[float, float, float]:
    """Add an iterate to c = Σ⁻¹μ (91), which is `weights`, from its row of Σ.

    Return the mean and the variance of its residual on the earlier iterates, and the increase in
    g = c·μ. If that variance is under `tolerance` of its own, c stays and the increase is −1.
    """
    t = len(covariance) - 1
    mean, variance = extend_inverse(directions, precisions, covariance, means)
    if not variance > tolerance * abs(covariance[t]):
        return mean, variance, -1.0
    for i in range(t + 1):
        weights[i] += mean / variance * directions[t, i]
    return mean, variance, mean * mean / variance


@jit_kernel
def derive_next_rows(
    signal_products: Array, weights: Array, mmse: float, is_spectral: bool
) -> tuple[Array, Array]:
    """Return the rows of Δ and Φ for the posterior mean of the iterates with these `weights`.

    `signal_products` holds E[Xx̂] for the earlier estimates, which is also their product with it.
    """
    count = len(weights)
    gram, jacobian = np.zeros(count + 1), np.zeros(count + 1)
    for i in range(count):
        gram[i], jacobian[i] = signal_products[i], mmse * weights[i]
    gram[count] = 1 - mmse
    if not is_spectral:  # the start's own noise is independent of the iterates'
        gram[0] *= 1 - mmse
    return gram, jacobian
