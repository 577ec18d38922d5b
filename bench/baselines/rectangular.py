"""These baselines run Bayes AMP on a wide matrix with white noise and two ±1 signals.

On white noise it has the fixed point of rectangular OAMP, with one product a side in each step.
"""

import numpy as np
from scipy.sparse.linalg import svds

from .amp import compute_overlap
from .sampling import DctOperator


class RotatedTable:
    """U·S·Vᵀ plus a spike, with the rotations of two `rotation_type` operators from `sampling`."""

    def __init__(self, rotation_type, strength, signals, product_count, rng):
        self.shape, self._signals = tuple(map(len, signals)), signals
        self._strength = strength / np.sqrt(np.prod(self.shape, dtype=float))
        self._rotations = [rotation_type(0.0, signal, product_count, rng) for signal in signals]
        self._singular_values = np.sqrt(_sample_white_spectrum(*self.shape, rng))
        # Two DCTs with aligned frequencies would make the product nearly banded.
        is_dct, rank = rotation_type is DctOperator, self.shape[0]
        self._indices = (
            slice(None),
            rng.permutation(self.shape[1])[:rank] if is_dct else slice(rank),
        )

    def multiply(self, x, side):
        scaled = np.zeros(self.shape[side])
        rotated = self._rotations[1 - side]._rotate_vector(x, True)
        scaled[self._indices[side]] = self._singular_values * rotated[self._indices[1 - side]]
        product = self._rotations[side]._rotate_vector(scaled, False)
        product += self._strength * (self._signals[1 - side] @ x) * self._signals[side]
        return product


def run_bayes_amp(multiply, strength, signal, rows, iterations, columns=0.0, row_slope=0.0):
    """Return the rows' last overlap. `rows` is a posterior mean; `multiply` maps to a side."""
    for _ in range(iterations):
        iterate = multiply(rows, 1)
        ratio = len(rows) / len(iterate)
        weight = strength / ratio**0.5
        columns = np.tanh(weight * (iterate - ratio * row_slope * columns))
        column_slope = weight * (1 - columns @ columns / len(columns))
        rows = np.tanh(weight * (multiply(columns, 0) - column_slope * rows))
        row_slope = weight * (1 - rows @ rows / len(rows))
    return compute_overlap(rows, signal)


def run_spectral_bayes_amp(matrix, strength, signal, iterations):
    """Start from `svds`. Its vectors are a fixed point of linear AMP, which gives the memory."""
    left, _, right = svds(matrix, 1, tol=1e-3, rng=0)
    (row_count, column_count), snr = matrix.shape, strength**2
    ratio = row_count / column_count
    row_overlap, column_overlap = (snr**2 - ratio) / (snr * (snr + np.array([ratio, 1])))
    rows = np.tanh(np.sqrt(row_count * row_overlap) / (1 - row_overlap) * left[:, 0])
    columns = np.sqrt(column_count * column_overlap) * right[0]
    row_slope = strength / ratio**0.5 * (1 - rows @ rows / row_count)

    def multiply(x, side):
        return x @ matrix if side else matrix @ x

    return run_bayes_amp(multiply, strength, signal, rows, iterations, columns, row_slope)


def _sample_white_spectrum(row_count, column_count, rng):
    root = (row_count / column_count) ** 0.5
    angles = np.linspace(np.pi, 0, 2049)
    nodes = 1 + root**2 + 2 * root * np.cos(angles)
    masses = np.sin(angles) ** 2 / nodes
    levels = (np.cumsum(masses) - masses / 2) / masses.sum()
    return rng.permutation(np.interp((np.arange(row_count) + 0.5) / row_count, levels, nodes))
