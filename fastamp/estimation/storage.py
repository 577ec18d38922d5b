"""Selecting the storage of a dense matrix, since hundreds of products follow."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from fastamp.measurement import Measurement
from fastamp.operators import SymmetricOperator
from fastamp.operators.base import Operator
from fastamp.operators.conversion import convert_to_operator
from fastamp.operators.narrow import NarrowOperator
from fastamp.utils.memory import fits_in_memory

from .entries import Entries

_MIN_PACKED_SIZE = 1000
# From this size a float32 triangle takes 8 MiB, and a product is bound by reading it.
_MIN_INT16_SIZE = 2048
# A sparse product reads an entry in the time that a packed one reads about this many.
_SPARSE_ENTRY_COST = 16
# A mean of more standard deviations of an entry would take most of the allowed error.
_MAX_MEAN_RATIO = 3


def compress_if_sparse(operator: Operator, entries: Entries) -> tuple[Operator, Entries]:
    """Return both in compressed sparse row form, if an array is nearly all zeros."""
    is_sparse = _is_large_array(operator) and entries.density * _SPARSE_ENTRY_COST <= 1
    if not (is_sparse and fits_in_memory(4 * operator.size**2)):
        return operator, entries
    compressed = convert_to_operator(entries.compress_rows())
    return compressed, Entries(compressed.get_entries())


def pack_operator(operator: Operator, entries: Entries | None, is_scaled: bool) -> Operator:
    """Return a large array in narrow storage if that fits in memory, and any other as it is.

    A row has one int16 step, so scaling the columns would amplify the errors of small entries.
    """
    if not (entries and _is_large_array(operator) and fits_in_memory(4 * operator.size**2)):
        return operator
    assert isinstance(operator, SymmetricOperator)
    size, row_norm = operator.size, math.sqrt(entries.sum_off_diagonal_squares().mean())
    if is_scaled:
        return NarrowOperator(operator, "float32", row_norm)
    storage: Literal["float32", "int16"] = "int16" if size >= _MIN_INT16_SIZE else "float32"
    mean, deviation = entries.estimate_mean_and_deviation()
    if abs(mean) > _MAX_MEAN_RATIO * deviation and fits_in_memory(12 * size**2):
        return NarrowOperator(operator, storage, math.sqrt(size) * deviation, mean)
    return NarrowOperator(operator, storage, row_norm)


def correct_eigenvalues(operator: Operator, measurement: Measurement) -> Measurement:
    """Replace the eigenvalues of quantized entries by Rayleigh quotients of the exact ones."""
    if not (isinstance(operator, NarrowOperator) and operator.quantization_error):
        return measurement
    vectors = measurement.eigenvectors
    return replace(measurement, eigenvalues=np.sum(vectors * (operator.exact @ vectors), axis=0))


def _is_large_array(operator: Operator) -> bool:
    return isinstance(operator, SymmetricOperator) and operator.size >= _MIN_PACKED_SIZE
