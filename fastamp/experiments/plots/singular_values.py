"""Plot the singular values of a data table from the measured spectrum of their squares."""

import math

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fastamp.spectra import Empirical, Spectrum
from fastamp.utils.types import Floats

from .spectrum import plot_spectrum

# Block Lanczos gives its nodes in clusters, one for each step, which a histogram would show.
_NODES_PER_CLUSTER, _MIN_NODE_COUNT = 8, 17


class _InterpolatedDensity(Spectrum):
    """The piecewise linear density through the points (`positions`, `heights`)."""

    def __init__(self, positions: Floats, heights: Floats) -> None:
        self._positions, self._heights = positions, heights / np.trapezoid(heights, positions)

    @property
    def support(self) -> tuple[float, float]:
        return self._positions[0], self._positions[-1]

    def density(self, x: ArrayLike) -> Floats:
        return np.interp(np.asarray(x, float), self._positions, self._heights, 0, 0)


def plot_singular_values(noise: Spectrum, eigenvalues: Floats, ax: Axes) -> None:
    """Draw the square roots of the atoms of `noise`, and of the outlying `eigenvalues`."""
    squares, masses = noise.atoms
    # Centering a wide table leaves one zero, which is not part of the bulk.
    is_positive = squares > 0
    is_exact = is_positive.sum() < _MIN_NODE_COUNT or np.ptp(masses[is_positive]) < 1e-9
    if is_exact:
        spectrum: Spectrum = Empirical(np.sqrt(squares), masses)
    else:
        spectrum = _interpolate_density(Empirical(squares[is_positive], masses[is_positive]))
    plot_spectrum(spectrum, np.sqrt(eigenvalues), ax).set_xlabel("singular value")


def _interpolate_density(squares: Spectrum) -> Spectrum:
    """Return the density of the square roots, from a Gauss rule with a node for each cluster."""
    nodes, weights = squares.quadrature(math.ceil(len(squares.atoms[0]) / _NODES_PER_CLUSTER))
    nodes, (low, high) = np.sqrt(nodes), np.sqrt(squares.support)
    # The smallest Ritz value may be converging to zero, far below the bulk.
    positions = np.array([max(low, 1.5 * nodes[0] - 0.5 * nodes[1]), *nodes, high])
    # A Gauss weight is about the density times the spacing of the nodes.
    return _InterpolatedDensity(positions, np.pad(weights / np.gradient(positions)[1:-1], 1))
