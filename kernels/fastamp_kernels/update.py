"""The fused vector update: linear combination, denoiser and inner products in one pass.

A set of vectors is passed as an array of addresses, so that each can be allocated, shared and freed
separately. A probe at address zero and a term of weight zero are skipped. All sums are in float64.
"""

import numpy as np

from .denoisers import IDENTITY, NO_TABLE, denoise_in_place
from .jit import Array, jit_internal, jit_kernel
from .pointers import Pointer, allocate_stack, cast_address, get_pointer, offset_pointer
from .pool import partitioned, run_parallel
from .threads import choose_thread_count, get_partition_range

_CHUNK_SIZE = 2048
NO_ADDRESSES = np.empty(0, np.intp)


@jit_internal
def _add_rows(
    chunk: Pointer, rows: Array, weights: Pointer, like: Pointer, start: int, count: int
) -> None:
    """Add the weighted vectors at the addresses `rows` to `chunk`, four per pass."""
    sources, factors, pending_count = allocate_stack(4, like), allocate_stack(4, 0.0), 0
    for row in range(len(rows)):
        if weights[row] == 0.0:
            continue
        sources[pending_count] = offset_pointer(cast_address(rows[row], like), start)
        factors[pending_count] = weights[row]
        pending_count += 1
        if pending_count == 4:
            a, b, c, d = sources[0], sources[1], sources[2], sources[3]
            p, q, r, s = factors[0], factors[1], factors[2], factors[3]
            for i in range(count):
                chunk[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
            pending_count = 0
    for row in range(pending_count):
        a, p = sources[row], factors[row]
        for i in range(count):
            chunk[i] += p * a[i]


@jit_internal
def _accumulate_inner_products(
    chunk: Pointer, rows: Array, out: Array, start: int, count: int, sums: Pointer
) -> None:
    """Add the inner products of `chunk` with `rows`, then with the vectors of `out`, to `sums`."""
    sources, sum_indices, pending_count = allocate_stack(4, chunk), allocate_stack(4, 0), 0
    length = out.shape[-1]
    for row in range(len(rows) + out.size // length):
        if row >= len(rows):
            sources[pending_count] = offset_pointer(
                get_pointer(out), (row - len(rows)) * length + start
            )
        elif rows[row] == 0:
            continue
        else:
            sources[pending_count] = offset_pointer(cast_address(rows[row], chunk), start)
        sum_indices[pending_count] = row
        pending_count += 1
        if pending_count == 4:
            a, b, c, d = sources[0], sources[1], sources[2], sources[3]
            p = q = r = s = 0.0
            for i in range(count):
                value = np.float64(chunk[i])
                p, q, r, s = p + value * a[i], q + value * b[i], r + value * c[i], s + value * d[i]
            sums[sum_indices[0]] += p
            sums[sum_indices[1]] += q
            sums[sum_indices[2]] += r
            sums[sum_indices[3]] += s
            pending_count = 0
    for row in range(pending_count):
        a, p = sources[row], 0.0
        for i in range(count):
            p += np.float64(chunk[i]) * a[i]
        sums[sum_indices[row]] += p


@partitioned
@jit_kernel
def _combine_partition(
    partition: int,
    partition_count: int,
    out: Array,
    base: Array,
    base_weight: float,
    rows: Array,
    weights: Array,
    kind: int,
    table: Array,
    slopes_address: int,
    probes: Array,
    partial_sums: Array,
    write: bool,
) -> None:
    chunk, slopes = allocate_stack(_CHUNK_SIZE, 0.0), allocate_stack(_CHUNK_SIZE, 0.0)
    length = out.shape[-1]
    vector_count = out.size // length
    for index in range(len(weights)):
        if weights[index] != 0.0 and rows[index % len(rows)] == 0:
            raise ValueError("a term with a nonzero weight has been released")
    sum_count = len(probes) + vector_count + 1
    sums = offset_pointer(get_pointer(partial_sums), partition * vector_count * sum_count)
    begin, end = get_partition_range(partition, partition_count, length, _CHUNK_SIZE)
    for start in range(begin, end, _CHUNK_SIZE):
        count = min(_CHUNK_SIZE, end - start)
        for vector in range(vector_count if write else 0):
            offset = vector * length + start
            source = offset_pointer(get_pointer(base), offset)
            target = offset_pointer(get_pointer(out), offset)
            for i in range(count):
                chunk[i] = base_weight * source[i] if base_weight != 0.0 else 0.0
            _add_rows(
                chunk,
                rows,
                offset_pointer(get_pointer(weights), vector * len(rows)),
                target,
                start,
                count,
            )
            if kind != IDENTITY:
                denoise_in_place(kind, table, chunk, slopes, count)
                slope_sum = 0.0
                for i in range(count):
                    slope_sum += slopes[i]
                sums[(vector + 1) * sum_count - 1] += slope_sum
                if slopes_address:
                    slopes_out = offset_pointer(cast_address(slopes_address, slopes), offset)
                    for i in range(count):
                        slopes_out[i] = slopes[i]
            for i in range(count):
                target[i] = chunk[i]
        for vector in range(vector_count):
            target = offset_pointer(get_pointer(out), vector * length + start)
            _accumulate_inner_products(
                target, probes, out, start, count, offset_pointer(sums, vector * sum_count)
            )


def combine_vectors(
    out: Array,
    rows: Array,
    weights: Array,
    probes: Array = NO_ADDRESSES,
    base: Array = None,
    base_weight: float = 1.0,
    kind: int = IDENTITY,
    table: Array = NO_TABLE,
    slopes: Array = None,
    write: bool = True,
) -> Array:
    """Set out = η(base_weight·base + weights·rows), and return its inner products.

    `out` is one vector or a C-contiguous array of k vectors. `rows` and `probes` contain the
    addresses of vectors of the same length and dtype. `weights` is a flattened k × len(rows)
    matrix. `out` may alias `base`, or one of `rows` if k = 1. `kind` and `table` select η, and
    `slopes` (float64, shaped like `out`) receives η′. If `write` is false, `out` is only read.

    The result has a row for each vector of `out`: its inner products with the probes and with the
    k vectors, and then Ση′. For `IDENTITY`, Ση′ is 0 and `slopes` is unused.

    It raises `ValueError` if `weights` has the wrong length, or a nonzero weight has address zero.
    """
    vector_count = out.size // out.shape[-1]
    if len(weights) != vector_count * len(rows):
        raise ValueError(f"expected {vector_count} × {len(rows)} weights, got {len(weights)}")
    partition_count = choose_thread_count(out.nbytes * (len(rows) + len(probes) + 2 + 16 * kind))
    partial_sums = np.zeros((partition_count * vector_count, len(probes) + vector_count + 1))
    if base is None:
        base, base_weight = out, 0.0
    slopes_address = 0 if slopes is None else get_address(slopes)
    arguments = (
        out,
        base,
        base_weight,
        rows,
        weights,
        kind,
        table,
        slopes_address,
        probes,
        partial_sums,
        write,
    )
    if partition_count == 1:
        _combine_partition(0, 1, *arguments)
        return partial_sums
    run_parallel(_combine_partition, partition_count, *arguments)
    return partial_sums.reshape(partition_count, vector_count, -1).sum(axis=0)


@jit_kernel
def get_address(vector: Array) -> int:
    """Return the address of a contiguous `vector`, faster than `ndarray.ctypes` in Python."""
    return np.intp(vector.ctypes.data)  # type: ignore[return-value]
