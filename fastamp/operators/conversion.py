"""The single conversion from a user's `matrix` to an operator."""

from typing import Any

from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from fastamp.backends.base import Storage
from fastamp.backends.cpu import CPU

from .base import Operator
from .dense import SymmetricOperator
from .external import ExternalOperator
from .rectangular import RectangularOperator
from .sparse import SparseOperator
from .table import convert_to_table


def convert_to_operator(matrix: Any, storage: Storage = None) -> Operator:
    """Validate an array, sparse matrix or `LinearOperator`, and wrap it."""
    if isinstance(matrix, Operator):
        return matrix
    if sparse.issparse(matrix):
        return SparseOperator(matrix, CPU)
    if isinstance(matrix, LinearOperator):
        return ExternalOperator(matrix, CPU)
    return SymmetricOperator(matrix, storage)


def convert_to_rectangular(matrix: Any) -> RectangularOperator:
    """Validate and wrap a matrix of any shape, whose rows and columns have their own signals."""
    return matrix if isinstance(matrix, RectangularOperator) else convert_to_table(matrix)
