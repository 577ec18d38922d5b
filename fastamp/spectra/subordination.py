"""Numerics of a free sum: its self-energy by subordination, and its density, atoms and edges."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastamp.utils.roots import find_boundary, find_increasing_roots
from fastamp.utils.types import Floats

from .quadrature import Density, Interval
from .transforms import Transform

# The minimum |Im z| at which S is evaluated, in standard deviations.
_MIN_IMAGINARY_PART = 1e-17
# Bounds on the rounding error of Im G in a gap: in inverse standard deviations, and relative to G.
_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 1e-8, 1e-6
_BAND_GRID_SIZE = 2048
# Newton's method stops after a relative step below these, which leaves about its square.
_CONTINUATION_TOLERANCE, _FINAL_TOLERANCE = 3e-2, 1e-9


def evaluate_self_energy(
    self_energies: Sequence[Transform], variance: float, z: Floats
) -> tuple[Floats, Floats]:
    """Return S = ΣSᵢ(ωᵢ) and S′, where ωᵢ = z − Σⱼ≠ᵢSⱼ(ωⱼ), for two or more centred terms.

    Newton's method is continued from large Im z toward the real axis, to stay on one branch.
    """
    imaginary_part = deviation = math.sqrt(variance)
    targets = np.maximum(abs(z.imag), _MIN_IMAGINARY_PART * deviation)
    initial_offsets = -(deviation**2) / (z.real + 1j * np.maximum(targets, 2 * deviation))
    offsets = np.tile(initial_offsets, (len(self_energies), 1))
    active = np.arange(len(z))
    while len(active):
        previous = offsets[:, active]
        points = z.real[active] + 1j * np.maximum(targets[active], imaginary_part)
        offsets[:, active] = current = _solve_offsets(
            self_energies, points, previous, _CONTINUATION_TOLERANCE
        )
        relative_change = np.max(abs(current / previous - 1))
        active = active[targets[active] < imaginary_part]
        imaginary_part /= 8 if relative_change > 1e-2 else 1e3
    points = z.real + 1j * targets
    offsets = _solve_offsets(self_energies, points, offsets, _FINAL_TOLERANCE)
    energies, slopes = _evaluate_terms(self_energies, points, offsets)
    omega_slopes = _solve_coupled_system(np.ones_like(slopes), slopes, np.ones_like(slopes))
    energy, slope = energies.sum(axis=0), np.sum(slopes * omega_slopes, axis=0)
    return np.where(z.imag < 0, energy.conj(), energy), np.where(z.imag < 0, slope.conj(), slope)


def compute_density(
    x: Floats, self_energy: Transform, variance: float, atom_positions: Floats
) -> Floats:
    """Return −Im G(x)/π, or zero at an atom and where Im G is rounding error."""
    z = x.ravel() + 0j
    with np.errstate(all="ignore"):
        value = 1 / (z - self_energy(z)[0])
    tolerance = np.maximum(
        _ABSOLUTE_TOLERANCE / math.sqrt(variance), _RELATIVE_TOLERANCE * abs(value)
    )
    is_in_band = (-value.imag > tolerance) & ~np.isin(z.real, atom_positions)
    return np.where(is_in_band, -value.imag / np.pi, 0.0).reshape(x.shape)[()]


def compute_atoms(
    first: tuple[Floats, Floats], second: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """Return the (positions, masses) of a free sum's atoms, from those of its two terms."""
    # Two eigenspaces intersect if their dimensions sum to more than N.
    pairs: list[tuple[float, float]] = []
    for term_atoms, other_atoms in ((first, second), (second, first)):
        for position, mass in zip(*term_atoms, strict=True):
            if mass > 0.5:
                other_positions, other_masses = map(np.asarray, other_atoms)
                pairs += zip(position + other_positions, (mass - 1) + other_masses, strict=True)
    atoms = {position: mass for position, mass in pairs if mass > 1e-14}
    return np.array([*atoms], dtype=float), np.array([*atoms.values()], dtype=float)


def find_edge_stieltjes(
    r_transform: Transform, side: int, max_stieltjes: float, variance: float
) -> float:
    """Return |G| at the upper edge if `side` is 1, or at the lower edge if it is −1.

    K = R + 1/x decreases until x²R′ = 1, or until `max_stieltjes`, where a term is at its own edge.
    """
    bound = min(max_stieltjes, 1e7 / math.sqrt(variance or 1.0))

    def evaluate(log_x: Floats) -> tuple[Floats, Floats]:
        """Return ln(x²R′), which is nearly linear in ln x, and its difference quotient."""
        x = np.exp(log_x - np.array([0, 1e-6]))
        with np.errstate(divide="ignore", invalid="ignore"):
            value, previous = np.log(x**2 * r_transform(side * x)[1])
            return value, (value - previous) * 1e6

    high = np.log(bound) - 1e-9
    if not evaluate(high)[0] >= 0:
        return max_stieltjes
    return float(np.exp(find_increasing_roots(evaluate, high - 40, high, 1e4)))


def find_bands(
    density: Density, support: Interval, atom_positions: ArrayLike = ()
) -> list[Interval]:
    """Return the intervals where `density` is positive, by a grid search and then refinement."""
    grid = np.linspace(*support, _BAND_GRID_SIZE)
    # An atom has a gap on either side, which may be far narrower than the grid's step.
    distances = (grid[1] - grid[0]) * np.outer([-1, 1], 0.5 ** np.arange(1, 15))
    inner = np.union1d((grid[1:] + grid[:-1]) / 2, np.add.outer(atom_positions, distances))
    inner = inner[(grid[0] < inner) & (inner < grid[-1])]
    points = np.concatenate([grid[:1], inner, grid[-1:]])
    is_positive = np.pad(density(inner) > np.zeros(len(inner)), 1)
    transitions = np.flatnonzero(is_positive[1:] != is_positive[:-1])
    if not len(transitions):
        return []
    inside = points[transitions + ~is_positive[transitions]]
    outside = points[transitions + is_positive[transitions]]
    edges = outside.copy()
    is_interior = (outside > grid[0]) & (outside < grid[-1])
    if is_interior.any():
        edges[is_interior] = find_boundary(
            lambda x: density(x) > 0, inside[is_interior], outside[is_interior]
        )
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def _evaluate_terms(self_energies: Sequence[Transform], z: Floats, offsets: Floats) -> Floats:
    """Return Sᵢ and Sᵢ′ at z + offsetᵢ, in an array of shape (2, terms, points)."""
    pairs = [
        self_energy(z + offset) for self_energy, offset in zip(self_energies, offsets, strict=True)
    ]
    return np.swapaxes(pairs, 0, 1)


def _solve_offsets(
    self_energies: Sequence[Transform], z: Floats, initial_offsets: Floats, tolerance: float
) -> Floats:
    """Solve for ωᵢ − z by Newton steps in the logarithm, as it spans many orders of magnitude."""
    offsets, active = initial_offsets.copy(), np.arange(len(z))
    term_indices = np.arange(len(self_energies))
    # Subtracting a term from the total would cancel if that term dominates.
    other_indices = (term_indices + term_indices[1:, None]) % len(term_indices)
    for _ in range(50):
        current = offsets.take(active, axis=1)
        energies, slopes = _evaluate_terms(self_energies, z[active], current)
        inverse = -1 / energies[other_indices].sum(axis=0)
        ratio = current * inverse
        residual = np.log(abs(ratio)) + 1j * np.angle(ratio)  # faster than the complex logarithm
        step = _solve_coupled_system(inverse, slopes * current, residual)
        step_norm = abs(step).max(axis=0)
        updated = current * np.exp(-step / np.maximum(step_norm, 1))
        # The root is in the upper half-plane, so an iterate below the real axis is reflected.
        updated.imag = abs(updated.imag)
        offsets[:, active] = updated
        active = active[(step_norm > tolerance) & (abs(residual).max(axis=0) > 1e-15)]
        if not len(active):
            break
    return offsets


def _solve_coupled_system(left: Floats, right: Floats, constants: Floats) -> Floats:
    """Solve xᵢ + leftᵢ·Σⱼ≠ᵢ rightⱼxⱼ = constantsᵢ for each column.

    |Sᵢ′| ≤ |Im Sᵢ|/Im ωᵢ makes the system diagonally dominant up to scaling, so elimination needs
    no pivoting. `np.linalg.solve` would call LAPACK once for each column.
    """
    indices = np.arange(len(constants))
    rows = np.concatenate([left[:, None] * right, constants[:, None]], axis=1)
    rows[indices, indices] = 1
    for index in indices:
        pivot_row = rows[index, index + 1 :] / rows[index, index]
        rows[:, index + 1 :] -= rows[:, index, None] * pivot_row
        rows[index, index + 1 :] = pivot_row
    return rows[:, -1]
