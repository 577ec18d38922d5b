"""The boundary values G(γ + i0) of a spectrum's Stieltjes transform, on a quadrature rule."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastamp.spectra import Spectrum
from fastamp.spectra.quadrature import discretize_band, is_hard_edge
from fastamp.utils.types import Floats
from fastamp.utils.validation import check_type

_BLOCK_SIZE = 128  # keeps the memory linear in the number of nodes


@dataclass(frozen=True)
class BoundaryValues:
    """Re G and |G|² at the nodes of two interleaved rules, whose weights sum to 1 together.

    `signs` is 1 on one rule and −1 on the other, so their difference estimates the error.
    `outlier_intervals` are the intervals of snr in which θG = 1 has a root outside the bands.
    """

    weights: Floats
    signs: Floats
    real_parts: Floats
    squared_moduli: Floats
    outlier_intervals: list[tuple[float, float]]


def has_atoms(noise: Spectrum) -> bool:
    """Check whether a spectrum has a point mass."""
    return bool(np.any(noise.atoms[1]))


def check_density(noise: Spectrum) -> None:
    """Require a spectrum without atoms, at which G(γ + i0) would be infinite."""
    check_type("noise", noise, Spectrum, "spectra.Uniform()")
    if has_atoms(noise):
        raise ValueError(
            f"the replica formula needs a noise spectrum with a density and no atoms, but {noise} "
            f"has atoms of total mass {np.sum(noise.atoms[1]):.3g}; a free sum with Wigner noise, "
            "such as noise + 0.1 * spectra.Semicircle(), has none"
        )


def get_boundary_values(noise: Spectrum, node_count: int) -> BoundaryValues:
    """Return the values at `node_count` nodes per band, cached on `noise`."""
    cache = vars(noise).setdefault("_boundary_value_cache", {})
    if node_count not in cache:
        cache[node_count] = _compute_boundary_values(noise, node_count)
    return cache[node_count]


def _compute_boundary_values(noise: Spectrum, node_count: int) -> BoundaryValues:
    rules = [discretize_band(noise.density, band, node_count)[1:] for band in noise.bands]
    nodes, masses = np.hstack(rules)
    widths = np.hstack([discretize_band(np.ones_like, band, node_count)[2] for band in noise.bands])
    noise._check_masses(masses)  # noqa: SLF001
    masses /= masses.sum()
    # The trapezoidal rule converges to the principal value at a pole midway between its nodes, so
    # the even nodes give Re G at the odd ones, and conversely.
    real_parts = np.zeros(len(nodes))
    for start in range(0, len(nodes), _BLOCK_SIZE):
        even_indices = slice(start, start + _BLOCK_SIZE, 2)
        kernel = nodes[even_indices, None] - nodes[1::2]
        np.divide(2, kernel, out=kernel, where=kernel != 0)
        real_parts[even_indices] = kernel @ masses[1::2]
        real_parts[1::2] -= masses[even_indices] @ kernel
    is_used = masses > 0
    real_parts, densities = real_parts[is_used], masses[is_used] / widths[is_used]
    signs = np.resize([1.0, -1.0], len(nodes))[is_used]
    squared_moduli = real_parts**2 + (np.pi * densities) ** 2
    return BoundaryValues(
        masses[is_used], signs, real_parts, squared_moduli, _find_outlier_intervals(noise)
    )


def _find_outlier_intervals(noise: Spectrum) -> list[tuple[float, float]]:
    """Return the intervals of snr with an outlier: above the support, then in each gap."""
    intervals = [(noise.edge_stieltjes**-2, math.inf)]
    for lower_band, upper_band in pairwise(noise.bands):
        if lower_band[1] < upper_band[0]:  # G decreases across a gap, and an outlier solves θG = 1
            with np.errstate(divide="ignore"):
                first, last = np.maximum(noise.stieltjes([lower_band[1], upper_band[0]]), 0) ** -2
            if is_hard_edge(noise.density, lower_band, 1):
                first = 0.0
            intervals.append((float(first), float(last)))
    return intervals
