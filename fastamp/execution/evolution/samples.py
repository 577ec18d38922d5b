"""The vectors of a prediction: orthonormal directions, of which X is the first, and estimates.

Inner products are means over the entries.
"""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from fastamp.onsager.recursion import MAX_ROWS
from fastamp.utils.arrays import grow_matrix
from fastamp.utils.types import Floats
from fastamp_kernels.allocation import allocate_pooled
from fastamp_kernels.gaussians import draw_keys, fill_normal
from fastamp_kernels.pool import run_parallel
from fastamp_kernels.samples import combine_rows, narrow_vector, project_rows
from fastamp_kernels.threads import choose_thread_count

# NumPy requests huge pages for a slab, whose first use then takes far fewer page faults.
_ROWS_PER_SLAB = 16
# Within this factor of 1, a vector's norm leaves its significant entries in float32's range.
_MAX_UNSCALED_NORM = 2.0**64


class SampleSpace(Protocol):
    """It stores the directions and the estimates, and combines them."""

    signal: Floats

    def append_estimate(self, estimate: Floats, direction_count: int) -> tuple[Floats, Floats]:
        """Return the coordinates on `direction_count` directions, and the row of Δ."""

    def build_vector(self, coordinates: Floats, weights: Floats) -> Floats:
        """Return the weighted sum of the first directions and of the first estimates."""


class CoordinateSpace:
    """The directions are the coordinate axes. That is exact if only second moments matter."""

    _LENGTH = MAX_ROWS + 3
    _NORM = math.sqrt(_LENGTH)

    def __init__(self) -> None:
        self._estimates = np.empty((0, self._LENGTH))
        self.signal = self.build_vector(np.ones(1), np.empty(0))

    def append_estimate(self, estimate: Floats, direction_count: int) -> tuple[Floats, Floats]:
        self._estimates = np.concatenate((self._estimates, estimate[None]))
        return estimate[:direction_count] / self._NORM, self._estimates @ estimate / self._LENGTH

    def build_vector(self, coordinates: Floats, weights: Floats) -> Floats:
        vector = weights @ self._estimates[: len(weights)]
        vector[: len(coordinates)] += self._NORM * coordinates
        return vector


class MonteCarloSpace:
    """The directions are the signal and Gaussian draws, which a triangular matrix orthonormalizes.

    Every step reads all earlier vectors, so they are stored in float32. The inner products are
    those of the stored values, in float64, so their matrix stays positive semidefinite.
    """

    def __init__(self, signal: Floats, rng: np.random.Generator) -> None:
        self.signal, self._rng = signal, rng
        self._free_rows, self._rows = generate_rows(len(signal)), list[Floats]()
        self._addresses, self._whitener = np.empty(0, np.intp), np.zeros((32, 32))
        self._direction_rows, self._estimate_rows = [0], list[int]()
        self._estimate_scales = np.empty(0)
        narrow_vector(signal, self._append_row())
        self._project_row(0)

    def append_estimate(self, estimate: Floats, direction_count: int) -> tuple[Floats, Floats]:
        self._draw_directions(direction_count - 1)
        if len(self._direction_rows) < direction_count:
            self._draw_direction()  # the estimate's pass also orthonormalizes it
        self._estimate_rows.append(len(self._rows))
        scale = store_scaled(estimate, self._append_row())
        self._estimate_scales = np.append(self._estimate_scales, scale)
        products = scale * self._project_row(self._estimate_rows[-1])
        whitener = self._whitener[:direction_count, :direction_count]
        coordinates = whitener @ products[self._direction_rows[:direction_count]]
        return coordinates, self._estimate_scales * products[self._estimate_rows]

    def build_vector(self, coordinates: Floats, weights: Floats) -> Floats:
        count, estimate_count = len(coordinates), len(weights)
        self._draw_directions(count)
        row_weights = np.zeros(len(self._rows))
        row_weights[self._direction_rows[:count]] = coordinates @ self._whitener[:count, :count]
        scales = self._estimate_scales[:estimate_count]
        row_weights[self._estimate_rows[:estimate_count]] = weights * scales
        vector = allocate_pooled(self.signal.shape, self.signal.dtype)
        combine_rows(self._addresses, row_weights, vector)
        return vector

    def _append_row(self) -> Floats:
        self._rows.append(row := next(self._free_rows))
        self._addresses = np.append(self._addresses, row.ctypes.data)
        return row

    def _draw_direction(self) -> None:
        self._direction_rows.append(len(self._rows))
        row, key = self._append_row(), draw_keys(self._rng, 1).item()
        run_parallel(fill_normal, choose_thread_count(100 * len(row)), row, key)

    def _draw_directions(self, count: int) -> None:
        while len(self._direction_rows) < count:
            self._draw_direction()
            self._project_row(0)

    def _project_row(self, index: int) -> Floats:
        """Return a row's products with all rows, and orthonormalize the latest direction."""
        length, rows = len(self.signal), self._direction_rows
        products, draw_products = project_rows(self._addresses, length, index, rows[-1]) / length
        count = len(rows) - 1
        whitener = self._whitener[:count, :count]
        coordinates = whitener @ draw_products[rows[:-1]]
        norm = math.sqrt(draw_products[rows[-1]] - coordinates @ coordinates)
        self._whitener = grow_matrix(self._whitener, count + 1)
        self._whitener[count, : count + 1] = np.append(-coordinates @ whitener, 1.0) / norm
        return products


def store_scaled(vector: Floats, row: Floats) -> float:
    """Write `vector` to the float32 `row`, divided by the returned scale."""
    norm = math.sqrt(narrow_vector(vector, row))
    if not 0 < norm < math.inf or 1 / _MAX_UNSCALED_NORM < norm < _MAX_UNSCALED_NORM:
        return 1.0
    narrow_vector(vector / norm, row)
    return norm


def generate_rows(length: int) -> Iterator[Floats]:
    """Yield uninitialized float32 vectors, without end."""
    while True:
        yield from np.empty((_ROWS_PER_SLAB, length), np.float32)
