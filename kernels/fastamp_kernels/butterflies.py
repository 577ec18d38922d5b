"""The register-level steps of a Walsh-Hadamard transform, as Numba intrinsics."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .simd import VectorType, emit_load, emit_store

#: The number of entries that `load_chunk` holds in registers: one or two cache lines.
CHUNK_SIZE = 16


@intrinsic
def load_chunk(typing_context: Any, source: Any, index: Any) -> Any:
    """Load the `CHUNK_SIZE` entries from `source[index]` as one vector."""
    chunk_type = VectorType(source.dtype, CHUNK_SIZE * source.dtype.bitwidth)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.gep(args[0], [args[1]])
        return emit_load(context, builder, pointer, source.dtype, chunk_type)

    return chunk_type(source, types.intp), generate_code


@intrinsic
def stream_chunk(typing_context: Any, target: Any, index: Any, chunk: Any) -> Any:
    """Store `chunk` past the cache, so that its lines are not first read from memory.

    `target[index]` must start a cache line. Call `flush_streams` before another thread reads it.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(builder.gep(args[0], [args[1]]), args[2].type.as_pointer())
        flag = builder.module.add_metadata([ir.IntType(32)(1)])
        builder.store(args[2], pointer, align=64).set_metadata("nontemporal", flag)

    return types.void(target, types.intp, chunk), generate_code


@intrinsic
def flush_streams(typing_context: Any) -> Any:
    """Order this thread's earlier `stream_chunk` stores before its later ones."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.fence("seq_cst")

    return types.void(), generate_code


@intrinsic(prefer_literal=True)
def apply_butterfly(typing_context: Any, values: Any, stride: Any, radix: Any) -> Any:
    """Transform a constant number `radix` of 256-bit vectors in place, `stride` entries apart."""
    if not isinstance(radix, types.IntegerLiteral):
        return None
    vector_type, indices = VectorType(values.dtype, 256), range(radix.literal_value)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [builder.gep(args[0], [builder.mul(args[1], args[1].type(k))]) for k in indices]
        rows = [emit_load(context, builder, item, values.dtype, vector_type) for item in pointers]
        for bit in (1 << stage for stage in range(indices[-1].bit_length())):
            rows = [
                (builder.fsub if k & bit else builder.fadd)(rows[k & ~bit], rows[k | bit])
                for k in indices
            ]
        for pointer, row in zip(pointers, rows, strict=True):
            emit_store(builder, pointer, row)

    return types.void(values, types.intp, radix), generate_code
