"""Numerics of the Stieltjes transform G, the self-energy S = z − 1/G and the R-transform.

Far from the support, a short Gauss rule gives S. Near it, each spectrum supplies its own function.
"""

from collections.abc import Callable

import numpy as np

from fastamp.utils.roots import find_increasing_roots
from fastamp.utils.types import Floats
from fastamp_kernels.jacobi import solve_far_field_r_transform

from .jacobi import Jacobi
from .quadrature import Interval

#: A function of an array that returns its values and its derivatives.
type Transform = Callable[[Floats], tuple[Floats, Floats]]

# A rule of FAR_NODE_COUNT nodes gives G to rounding error beyond _FAR_RADIUS half-widths of the
# support from its centre.
FAR_NODE_COUNT, _FAR_RADIUS = 32, 1.2


def compute_far_quadrature(jacobi: Jacobi) -> tuple[Floats, Floats]:
    """Return (nodes, weights) such that S(z) = mean + Σ weights/(z − nodes).

    S − mean is the variance times G of the Jacobi matrix without its first row.
    """
    diagonal, off_diagonal = jacobi
    if len(diagonal) == 1:
        return np.empty(0), np.empty(0)
    nodes, weights = Jacobi(diagonal[1:], off_diagonal[1:]).compute_quadrature()
    return nodes, off_diagonal[0] ** 2 * weights


def evaluate_self_energy(
    z: Floats, support: Interval, evaluate_far: Transform, evaluate_near: Transform
) -> tuple[Floats, Floats]:
    """Return S and S′, selecting the function for each point by its distance from `support`."""
    points = np.array(z, dtype=complex).ravel()
    low, high = support
    is_far = abs(points - (low + high) / 2) > _FAR_RADIUS * (high - low) / 2
    energy, slope = np.empty_like(points), np.empty_like(points)
    if is_far.any():
        energy[is_far], slope[is_far] = evaluate_far(points[is_far])
    if not is_far.all():
        with np.errstate(divide="ignore", invalid="ignore"):
            energy[~is_far], slope[~is_far] = evaluate_near(points[~is_far])
    if not np.iscomplexobj(z):
        energy, slope = energy.real, slope.real
    return energy.reshape(np.shape(z)), slope.reshape(np.shape(z))


def solve_r_transform(
    x: Floats,
    support: Interval,
    far_quadrature: tuple[Floats, Floats],
    mean: float,
    solve_near: Transform,
) -> tuple[Floats, Floats]:
    """Return R and R′ from R = S(R + 1/x). `solve_near` gets x < 0 and roots near `support`."""
    low, high = support
    min_far_point = (low + high) / 2 + _FAR_RADIUS * (high - low) / 2
    r, slope = solve_far_field_r_transform(*far_quadrature, mean, min_far_point, x.flatten())
    if (is_near := np.isnan(r)).any():
        r[is_near], slope[is_near] = solve_near(x.ravel()[is_near])
    return r.reshape(x.shape), slope.reshape(x.shape)


def solve_near_r_transform(
    x: Floats, upper_edge: float, mean: float, self_energy: Transform
) -> tuple[Floats, Floats]:
    """Return R and R′ for 0 ≤ x ≤ G(upper_edge), by bracketed Newton iteration."""
    pole = 1 / np.maximum(x, 1e-60 / (upper_edge - mean or 1.0))

    def compute_residual(r: Floats) -> tuple[Floats, Floats]:
        energy, slope = self_energy(np.maximum(r + pole, upper_edge))
        return r - energy, 1 - slope

    low = np.maximum(mean, upper_edge - pole)
    high = np.full_like(low, upper_edge)
    r = find_increasing_roots(compute_residual, low, high, upper_edge - mean)
    slope = self_energy(np.maximum(r + pole, upper_edge))[1]
    with np.errstate(invalid="ignore"):  # S′ is infinite at the edge
        return r, pole**2 * np.nan_to_num(slope / (slope - 1), nan=1.0)


def evaluate_semicircle_stieltjes(z: Floats) -> tuple[Floats, Floats]:
    """Return G and G′ of the semicircle on [−2, 2], at complex points."""
    root = np.sqrt(z - 2) * np.sqrt(z - -2.0)  # subtraction keeps the sign of a zero imaginary part
    value = 2 / (z + root)
    return value, -value / root
