"""A dense symmetric matrix on the tuned product."""

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastamp.backends.base import Storage
from fastamp.backends.block import Block
from fastamp.backends.cpu import CPU
from fastamp.utils.memory import require_memory
from fastamp.utils.types import Floats
from fastamp_kernels.product import convert_to_rows, multiply_symmetric

from .base import Operator
from .labels import align_columns
from .validation import check_dense, check_shape

_ROUNDING = {"float32": 2.0**-23, "int16": 2.0**-14}


class SymmetricOperator(Operator):
    """A SciPy `LinearOperator` whose product reads one triangle, on all threads.

    Parameters
    ----------
    array : array_like of shape (N, N)
        A real, finite, symmetric matrix.
    storage : {None, "float32", "int16"}, default None
        `None` uses the array in place, memory maps too, and copies only one that is not contiguous
        or has a dtype that the processor cannot read. The other two pack one triangle into a
        quarter or an eighth of the bytes of a float64 array.

    Examples
    --------
    >>> import numpy as np, fastamp as fa
    >>> fa.SymmetricOperator([[2.0, 1.0], [1.0, 3.0]]) @ np.ones(2)
    array([3., 4.])
    """

    def __init__(self, array: ArrayLike, storage: Storage = None) -> None:
        if storage not in (None, *_ROUNDING):
            raise ValueError(f'storage must be None, "float32" or "int16", not {storage!r}')
        if sparse.issparse(array):
            raise TypeError("SymmetricOperator takes a dense array; use a sparse matrix as it is")
        dense = _convert_to_numeric(array)
        check_shape(dense.shape, dense.dtype)
        super().__init__(len(dense), np.float32 if dense.dtype == np.float32 else np.float64, CPU)
        if not (dense.flags.forc and dense.dtype.isnative) or dense.dtype.char in "eg":
            hint = "a contiguous float32 or float64 array is used in place"
            require_memory(8 * dense.size, "a copy of the matrix", hint)
        rows = convert_to_rows(dense)
        check_dense(rows, dense)
        self._store(rows, storage)

    @property
    def error_bound(self) -> float:
        """The largest norm that packing adds to the error of a product with a unit vector.

        It is the Frobenius norm of the entries' maximum rounding errors, plus N·2⁻²⁴ times the
        matrix's norm for the float32 sums. The first read estimates that norm by eight products.
        """
        return self._stored.error_bound

    def __matmul__(self, other: Any) -> Any:
        # Wrapping a vector in a block would add a quarter to a product at N = 500.
        is_vector = type(other) is np.ndarray and other.shape == (self.size,)
        if is_vector and other.dtype is self.dtype and self.storage is None and other.flags.carray:
            return multiply_symmetric(self._rows, other[None])[0]
        return super().__matmul__(other)

    def apply_block(self, block: Block) -> Block:
        return self._stored.multiply_block(block)

    def get_entries(self) -> Any:
        return self._rows

    def pack_copy(self, storage: Storage) -> SymmetricOperator:
        """Return this in-place matrix in `storage`, without checking it again."""
        other = copy.copy(self)
        other._store(self._rows, storage)  # noqa: SLF001
        return other

    def _store(self, rows: Any, storage: Storage) -> None:
        self.storage = storage
        self._stored = self.backend.store_dense(rows, storage)
        self._rows = None if storage else rows
        self.has_rounded_entries = self.dtype == np.float32 and not storage
        self.rounding = max(self.rounding, _ROUNDING.get(storage or "", 0.0))

    def toarray(self) -> Floats:
        """Return the matrix as an array.

        Returns
        -------
        ndarray of shape (N, N)
            A read-only view if `storage` is `None`, and otherwise the unpacked entries.
        """
        return super().toarray() if self._rows is None else self._rows

    def _select_dtype(self, vectors: Floats) -> np.dtype:
        return self.dtype if vectors.dtype.char == "f" else self.block_dtype


def _convert_to_numeric(array: ArrayLike) -> Floats:
    if np.ma.is_masked(array):
        raise ValueError("matrix has masked entries; fill them first")
    dense = np.asarray(align_columns(array))
    if dense.dtype == object and dense.ndim == 2:  # a DataFrame of nullable or mixed columns
        try:
            return dense.astype(float)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"matrix must hold real numbers, none of them missing: {error}"
            ) from None
    return dense
