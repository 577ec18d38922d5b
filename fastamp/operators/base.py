"""The base class of every matrix inside fastamp."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse.linalg import LinearOperator

from fastamp.backends.base import Backend
from fastamp.backends.block import Block
from fastamp.spectra.jacobi import Jacobi
from fastamp.utils.types import Floats

from .polynomial import apply_polynomial


class Operator(LinearOperator):
    """A real symmetric matrix. A subclass defines `apply_block`."""

    #: Whether it stores only O(N) numbers, so that a run's own vectors dominate memory.
    is_compact = False
    #: The number of vectors of length N that each product adds to its storage.
    vectors_per_product = 0
    #: The spectral norm by which quantized entries typically differ from the matrix's own.
    quantization_error = 0.0
    #: Whether `rounding` is that of the entries alone, while the sums are in float64.
    has_rounded_entries = False

    def __init__(self, size: int, dtype: DTypeLike, backend: Backend) -> None:
        super().__init__(np.dtype(dtype), (size, size))
        self.size, self.backend = size, backend
        #: The dtype of the blocks in a run.
        self.block_dtype = np.dtype(np.float64)
        #: The relative error of a product.
        self.rounding = float(np.finfo(self.dtype).eps)

    def apply_block(self, block: Block) -> Block:
        """Return the product with each vector of `block`."""
        raise NotImplementedError

    def apply_polynomial(
        self, jacobi: Jacobi, coefficients: Floats, vector: Block, eigenvector: Block | None
    ) -> Block:
        """Return Σcⱼpⱼ(Y)·`vector` for the orthonormal polynomials p₁, p₂, … of `jacobi`.

        `eigenvector` has squared norm N, and is projected out.
        """
        return apply_polynomial(
            self.backend,
            lambda block, _: self.apply_block(block),
            jacobi,
            coefficients,
            [vector],
            [eigenvector],
            self.rounding,
        )

    def get_entries(self) -> Any:
        """Return the host array or CSR array that it multiplies by, if there is one."""
        return None

    def toarray(self) -> Floats:
        """Return the matrix as an array."""
        return self._multiply_rows(np.eye(self.size, dtype=self.block_dtype))

    def __matmul__(self, other: Any) -> Any:
        if self._is_native_vector(other):
            return self._multiply_rows(other[None].copy())[0]
        return super().__matmul__(other)

    def matvec(self, x: Any) -> Floats:
        """Multiply by a vector, or by a batch of vectors.

        Parameters
        ----------
        x : array_like of shape (..., N)
            The vectors, along the last axis.

        Returns
        -------
        ndarray of shape (..., N)
            The products.
        """
        if self._is_native_vector(x):  # SciPy's dispatch takes 5 µs
            return self._multiply_rows(x[None].copy())[0]
        return super().matvec(x)

    def _is_native_vector(self, x: Any) -> bool:
        return (
            type(x) is np.ndarray and x.shape == (self.size,) and x.dtype == self._select_dtype(x)
        )

    def _matmat(self, columns: Any) -> Floats:
        columns = columns.toarray() if hasattr(columns, "toarray") else np.asarray(columns)
        return self._multiply_batch(columns.mT).mT

    def _matvec(self, vectors: Any) -> Floats:
        if isinstance(vectors, np.matrix):  # SciPy passes it on unchecked, as an N × 1 column
            return self._matmat(vectors)
        return self._multiply_batch(np.asarray(vectors))

    def _multiply_batch(self, vectors: Floats) -> Floats:
        """Multiply along the last axis. Every shape that a user passes is checked here."""
        if vectors.shape[-1] != self.size:
            raise ValueError(f"x must hold vectors of length {self.size}, got {vectors.shape[-1]}")
        if vectors.dtype.kind == "c":
            return self._multiply_batch(vectors.real) + 1j * self._multiply_batch(vectors.imag)
        rows = np.array(vectors, self._select_dtype(vectors), order="C").reshape(-1, self.size)
        return (self._multiply_rows(rows) if len(rows) else rows).reshape(vectors.shape)

    def _multiply_rows(self, rows: Floats) -> Floats:
        backend = self.backend
        product = self.apply_block(backend.transfer_from_host(rows, rows.dtype))
        return backend.transfer_to_host(product)

    def _select_dtype(self, vectors: Floats) -> np.dtype:
        return self.block_dtype

    def _adjoint(self) -> Operator:
        return self

    _transpose = _adjoint
