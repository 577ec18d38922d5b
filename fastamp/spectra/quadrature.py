"""Discretisation of a distribution that is defined by its atoms, bands and density."""

import math
from collections.abc import Callable

import numpy as np

from fastamp.utils.types import Floats

#: The lower and the upper endpoint.
type Interval = tuple[float, float]
type Density = Callable[[Floats], Floats]

_MIN_GAP_FRACTION = math.pi / 1000  # the maximum spacing of 500 Chebyshev nodes
# A density δ^α at distance δ from an edge gives a finite G there if α > 0. Over these two
# distances, in units of the band's width, this ratio detects α < 0.01.
_EDGE_OFFSETS, _MIN_HARD_EDGE_RATIO = np.array([1e-12, 1e-8]), 1e-4**0.01


def discretize_distribution(
    atoms: tuple[Floats, Floats],
    bands: list[Interval],
    density: Density,
    cell_count: int,
    check_masses: Callable[[Floats], None],
) -> tuple[Floats, Floats]:
    """Return (nodes, weights) with `cell_count` cells per band, normalised after `check_masses`."""
    components = [atoms, *(discretize_band(density, band, cell_count)[1:] for band in bands)]
    nodes, masses = (
        np.concatenate(arrays, dtype=float) for arrays in zip(*components, strict=True)
    )
    check_masses(masses)
    return nodes[masses > 0], masses[masses > 0] / masses.sum()


def tabulate_quantiles(
    atoms: tuple[Floats, Floats],
    bands: list[Interval],
    density: Density,
    cell_count: int,
    check_masses: Callable[[Floats], None],
) -> tuple[Floats, Floats]:
    """Return the knots (levels, eigenvalues) of the piecewise linear quantile function."""
    positions, atom_masses = (np.asarray(array, dtype=float) for array in atoms)
    knots, increments = [np.repeat(positions, 2)], [np.outer(atom_masses, [0, 1]).ravel()]
    for band in bands:
        edges, _, cell_masses = discretize_band(density, band, cell_count)
        knots.append(edges)
        increments.append(np.append(0, cell_masses))
    order, masses = np.argsort(np.concatenate(knots), kind="stable"), np.concatenate(increments)
    check_masses(masses)
    levels = np.cumsum(masses[order])
    return levels / levels[-1], np.concatenate(knots)[order]


def find_gaps(bands: list[Interval], atom_positions: Floats, support: Interval) -> list[Interval]:
    """Return the intervals between bands and atoms wider than `_MIN_GAP_FRACTION` of `support`."""
    intervals = np.reshape([*bands, *zip(atom_positions, atom_positions, strict=True)], (-1, 2))
    intervals = intervals[np.argsort(intervals[:, 0])]
    lows, highs = np.maximum.accumulate(intervals[:-1, 1]), intervals[1:, 0]
    is_wide = highs - lows > _MIN_GAP_FRACTION * np.ptp(support)
    return list(zip(lows[is_wide].tolist(), highs[is_wide].tolist(), strict=True))


def is_hard_edge(density: Density, band: Interval, side: int) -> bool:
    """Check whether `density` stays positive at the upper (`side` 1) or lower edge of `band`."""
    edge = band[side > 0]
    # The larger scale keeps the offsets above the rounding error of a shifted band.
    scale = max(band[1] - band[0], 1e-3 * abs(edge))
    outer_density, inner_density = density(edge - side * scale * _EDGE_OFFSETS) * np.ones(2)
    return bool(outer_density > _MIN_HARD_EDGE_RATIO * inner_density)


def discretize_band(
    density: Density, band: Interval, cell_count: int
) -> tuple[Floats, Floats, Floats]:
    """Return the cells' (edges, nodes, masses), refined where `density` may be singular."""
    (low, high), phase = band, np.linspace(0, 2 * np.pi, 2 * cell_count + 1)
    angle = (phase - np.sin(phase)) / 2
    points = low + (high - low) * np.sin(angle / 2) ** 2
    widths = (high - low) * np.pi / (2 * cell_count) * np.sin(angle) * (1 - np.cos(phase))
    nodes = points[1::2]
    is_interior = (low < nodes) & (nodes < high)
    masses = np.zeros(cell_count)
    masses[is_interior] = widths[1::2][is_interior] * density(nodes[is_interior])
    return points[::2], nodes, masses
