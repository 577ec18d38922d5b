"""The layout of a triangle, and the loop that uses each of its entries twice in a product."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import jit_inline
from .pointers import emit_prefetch
from .simd import (
    VectorType,
    emit_load,
    emit_multiply_add,
    emit_pair_sums,
    emit_splat,
    emit_store,
    get_widest_type,
)

#: A sum and a factor for each of six rows fill 12 of AVX2's 16 registers.
PANEL_ROWS = 6
#: Packed rows are padded with zeros to a multiple of this: whole panels, and whole SIMD vectors.
PADDING = 48
_PREFETCH_BYTES = 768
# Starting a row and finishing it at the diagonal take as long as this many entries.
_ROW_OVERHEAD = 64


@jit_inline
def get_packed_offset(row: int) -> int:
    """Return the offset of a packed row. Rows have equal lengths within a band of `PADDING`."""
    band = row // PADDING * PADDING
    return (2 * row - band) * (band + PADDING) // 2


@jit_inline
def get_triangle_partition(partition: int, partition_count: int, row_count: int) -> tuple[int, int]:
    """Return the row range of one equal-work partition of a triangle, split between panels."""
    area = row_count * (row_count + 2.0 * _ROW_OVERHEAD) / partition_count
    begin = int(math.sqrt(area * partition + _ROW_OVERHEAD**2)) - _ROW_OVERHEAD
    end = int(math.sqrt(area * (partition + 1) + _ROW_OVERHEAD**2)) - _ROW_OVERHEAD
    is_last = partition + 1 == partition_count
    return begin - begin % PANEL_ROWS, row_count if is_last else end - end % PANEL_ROWS


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _emit_opaque(builder: Any, value: Any) -> Any:
    """Hide how `value` was computed, or LLVM derives more indices than there are registers."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], False)


def _emit_row_masks(builder: Any, column: Any, last_row: Any, lane_count: int) -> list[Any]:
    """Return each row's mask of the lanes before the diagonal. `column` is relative to row 0's."""
    index_type = ir.VectorType(ir.IntType(32), lane_count)
    first_columns, last_rows = (
        emit_splat(builder, builder.trunc(value, index_type.element), lane_count)
        for value in (column, last_row)
    )
    columns = builder.add(first_columns, index_type(list(range(lane_count))))
    exists = builder.icmp_signed("<", columns, last_rows)
    return [
        builder.and_(exists, builder.icmp_signed("<", columns, index_type([i] * lane_count)))
        for i in range(PANEL_ROWS)
    ]


@intrinsic
def multiply_panel(
    typing_context: Any,
    panel: Any,
    is_padded: Any,
    ranges: Any,
    vectors: Any,
    copy: Any,
    prefetch_rows: Any,
) -> Any:
    """Add to y the products with x of a panel of the strict triangle, and of its transpose.

    The loop is generated directly: as inlined Numba code, it spills registers.

    Parameters
    ----------
    panel : tuple
        A pointer to the first row, the stride, and the last row that exists, which others repeat.
    is_padded : bool
        Whether the rows hold zeros from the diagonal on. Otherwise those entries are not read.
    ranges : tuple
        The first row's index in x and y, and the range of columns.
    vectors : tuple
        Pointers to the rows' scales, to x and to y.
    copy : tuple or None
        A pointer to a buffer that receives the converted entries, and its stride.
    prefetch_rows : tuple or None
        Pointers to rows whose range of columns is prefetched. None prefetches later columns.
    """
    entry_type, dtype = panel[0].dtype, vectors[1].dtype
    vector_type, pair_type = get_widest_type(dtype), VectorType(dtype, 2 * dtype.bitwidth)
    # Only the pass over a copied tile has this combination. Its stride is a constant.
    is_copy = copy == types.none and prefetch_rows != types.none
    lane_count, line_length = vector_type.count, 512 // dtype.bitwidth

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (first_row, stride, last_row), (row, begin, end), (scales, x, y) = (
            cgutils.unpack_tuple(builder, args[index]) for index in (0, 2, 3)
        )
        intp, load = row.type, partial(emit_load, context, builder)

        def emit_columns(j: Any, masks: Sequence[Any] = (None,) * PANEL_ROWS) -> None:
            x_values, y_values = (load(builder.gep(p, [j]), dtype, vector_type) for p in (x, y))
            for i in range(PANEL_ROWS):
                entries = load(builder.gep(rows[i], [j]), entry_type, vector_type, masks[i])
                if copy != types.none:
                    buffer, buffer_stride = cgutils.unpack_tuple(builder, args[4])
                    offset = builder.add(builder.mul(buffer_stride, intp(i)), j)
                    emit_store(builder, builder.gep(buffer, [offset]), entries)
                total = emit_multiply_add(builder, entries, x_values, builder.load(sums[i]))
                builder.store(total, sums[i])
                y_values = emit_multiply_add(builder, entries, factors[i], y_values)
            emit_store(builder, builder.gep(y, [j]), y_values)

        def emit_prefetches(j: Any) -> None:
            if prefetch_rows == types.none:  # past the end, continue in the next panel
                j = builder.add(j, intp(8 * _PREFETCH_BYTES // entry_type.bitwidth))
                next_j = builder.add(j, builder.sub(builder.mul(stride, intp(PANEL_ROWS)), end))
                j = builder.select(builder.icmp_signed("<", j, end), j, next_j)
                j, pointers = _emit_opaque(builder, j), rows
            else:
                pointers = cgutils.unpack_tuple(builder, args[5])
            for pointer in pointers:
                emit_prefetch(builder, builder.gep(pointer, [j]))

        rows, sums, factors = [], [], []
        for i in map(intp, range(PANEL_ROWS)):
            offset = builder.mul(_emit_minimum(builder, i, last_row), stride)
            pointer = builder.gep(first_row, [offset])
            rows.append(pointer if is_copy else _emit_opaque(builder, pointer))
            sums.append(cgutils.alloca_once_value(builder, context.get_constant_null(vector_type)))
            scale, x_value = builder.gep(scales, [i]), builder.gep(x, [builder.add(row, i)])
            factor = builder.fmul(builder.load(scale), builder.load(x_value))
            factors.append(emit_splat(builder, factor, lane_count))

        count = builder.sub(_emit_minimum(builder, end, row), begin)
        count = builder.select(builder.icmp_signed("<", count, intp(0)), intp(0), count)
        tail = builder.add(begin, builder.and_(count, intp(-line_length)))
        with cgutils.for_range_slice(builder, begin, tail, intp(line_length)) as (j, _):
            emit_prefetches(j)
            for offset in range(0, line_length, lane_count):
                emit_columns(builder.add(j, intp(offset)))
        with builder.if_else(args[1]) as (if_padded, otherwise):
            with if_padded, cgutils.for_range_slice(builder, tail, end, intp(lane_count)) as (j, _):
                emit_columns(j)
            with otherwise, cgutils.for_range_slice(builder, tail, end, intp(lane_count)) as (j, _):
                emit_columns(j, _emit_row_masks(builder, builder.sub(j, row), last_row, lane_count))

        for i in range(0, PANEL_ROWS, 2):
            pair = emit_pair_sums(builder, builder.load(sums[i]), builder.load(sums[i + 1]))
            pointers = builder.gep(scales, [intp(i)]), builder.gep(y, [builder.add(row, intp(i))])
            values = (load(pointer, dtype, pair_type) for pointer in pointers)
            emit_store(builder, pointers[1], emit_multiply_add(builder, pair, *values))

    return types.void(panel, types.boolean, ranges, vectors, copy, prefetch_rows), generate_code
