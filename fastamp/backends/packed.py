"""One triangle of a symmetric matrix in float32 or int16, and the resulting error."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import norm

from fastamp.utils.memory import require_memory
from fastamp.utils.types import Floats
from fastamp_kernels.packing import pack_triangle
from fastamp_kernels.product import multiply_packed
from fastamp_kernels.triangle import PANEL_ROWS

from .block import Block

# Up to this many rows whose scale exceeds the median by this ratio are stored exactly. A short row
# has too few entries for the packing kernel to detect one of large magnitude.
_MAX_EXACT_ROWS, _MAX_SCALE_RATIO = 8, 8
_FLOAT32_ROUNDING = 2.0**-24
_POWER_ITERATIONS = 8


class PackedMatrix:
    """The strict triangle in low precision; the diagonal and large-magnitude entries exact."""

    def __init__(self, rows: Floats, storage: str) -> None:
        dtype = np.dtype(storage)
        require_memory(rows.size * dtype.itemsize / 2, f"{storage} storage", "use storage=None")
        self._data, scales, limits, excluded_counts = pack_triangle(rows, dtype)
        exact_rows = np.argsort(limits)[-_MAX_EXACT_ROWS:]
        exact_rows = exact_rows[limits[exact_rows] > _MAX_SCALE_RATIO * np.median(limits)]
        scales[exact_rows] = limits[exact_rows] = 0
        # The product runs in float32, so its inputs are normalized first.
        self._max_scale = float(scales.max()) or 1.0
        self._scales = np.append(scales / self._max_scale, [0] * PANEL_ROWS).astype(np.float32)
        self._limits = limits
        self._diagonal = rows.diagonal().astype(float)
        row_indices = np.union1d(np.flatnonzero(excluded_counts), exact_rows)
        self._large_entries = _extract_large_entries(rows, row_indices, limits)

    def multiply_block(self, block: Block) -> Block:
        """Return the product with each vector."""
        vectors = block._data
        product = multiply_packed(
            self._data, self._scales, self._max_scale, self._diagonal, vectors
        )
        if self._large_entries is not None:
            product += (self._large_entries @ vectors.T).T
        return Block(product)

    @cached_property
    def error_bound(self) -> float:
        """The worst case, in which all rounding errors of entries and sums have the same sign."""
        size = len(self._diagonal)
        relative = 4 * _FLOAT32_ROUNDING + (0.5 / 32767 if self._data.dtype == np.int16 else 0.0)
        frobenius = norm(np.sqrt(2 * np.arange(size)) * self._limits)
        # Each entry of a product is a float32 sum of N terms, which stays within the matrix's norm.
        vector = np.random.default_rng(0).standard_normal((1, size))
        for _ in range(_POWER_ITERATIONS):
            vector /= norm(vector[0]) or 1.0
            vector = multiply_packed(
                self._data, self._scales, self._max_scale, np.zeros(size), vector
            )
        return float(relative * frobenius + size * _FLOAT32_ROUNDING * norm(vector[0]))


def _extract_large_entries(
    rows: Floats, row_indices: Floats, limits: Floats
) -> sparse.csr_array | None:
    """Return the symmetric matrix of the entries that exceed their row's limit."""
    if not len(row_indices):
        return None
    columns = [np.flatnonzero(np.abs(rows[i, :i], dtype=float) > limits[i]) for i in row_indices]
    i, j = np.repeat(row_indices, [len(indices) for indices in columns]), np.concatenate(columns)
    lower = sparse.csr_array((rows[i, j].astype(float), (i, j)), shape=rows.shape)
    return lower + lower.T
