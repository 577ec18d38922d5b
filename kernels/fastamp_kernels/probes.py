"""One step of Lanczos' three-term recurrence for several probes at once."""

import math

import numpy as np

from .jit import Array, jit_internal, jit_kernel
from .linalg import dot
from .pointers import Pointer, cast_address, get_pointer, offset_pointer
from .pool import partitioned, run_parallel
from .threads import choose_thread_count, get_partition_range


@jit_internal
def _subtract_projection(vector: Pointer, unit_vector: Pointer, count: int) -> float:
    projection = dot(vector, unit_vector, count)
    for i in range(count):
        vector[i] -= projection * unit_vector[i]
    return projection


@partitioned
@jit_kernel
def _advance_partition(
    partition: int,
    partition_count: int,
    products: Array,
    current: Array,
    previous: Array,
    locked_addresses: Array,
    out: Array,
) -> None:
    n = products.shape[1]
    begin, end = get_partition_range(partition, partition_count, len(products), 1)
    for k in range(begin, end):
        vector = offset_pointer(get_pointer(products), k * n)
        _subtract_projection(vector, offset_pointer(get_pointer(previous), k * n), n)
        out[0, k] = _subtract_projection(vector, offset_pointer(get_pointer(current), k * n), n)
        # Project these out last: components that the other projections reintroduce would grow.
        for address in locked_addresses:
            _subtract_projection(vector, cast_address(address, vector), n)
        out[1, k] = math.sqrt(dot(vector, vector, n))
        scale = 1.0 / out[1, k] if out[1, k] > 0 else 0.0
        for i in range(n):
            vector[i] *= scale


def advance_probes(
    products: Array, current: Array, previous: Array, locked_addresses: Array
) -> Array:
    """Overwrite each row of `products` with the next Lanczos vector, and return its (α, β).

    A row is orthogonalised against the same row of `current` and `previous`, and against the unit
    vectors at `locked_addresses`. The three arrays are C-contiguous, with equal shape and dtype.
    """
    out = np.empty((2, len(products)))
    partition_count = min(
        choose_thread_count(products.nbytes * (8 + 3 * len(locked_addresses))), len(products)
    )
    run_parallel(
        _advance_partition, partition_count, products, current, previous, locked_addresses, out
    )
    return out
