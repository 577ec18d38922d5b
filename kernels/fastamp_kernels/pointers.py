"""Raw pointers for kernels. They have no reference counts or negative indices, so loops vectorise.

A pointer holds no reference to its array. Take pointers to arguments, or use `allocate_stack`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Pointer = Any


@intrinsic
def get_pointer(typing_context: Any, array: Any) -> Any:
    """Return a pointer to the first element of a contiguous `array`."""
    if not (isinstance(array, types.Array) and array.layout in "CF"):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), generate_code


@intrinsic
def offset_pointer(typing_context: Any, pointer: Any, offset: Any) -> Any:
    """Return `pointer` advanced by `offset` elements."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.intp), generate_code


@intrinsic
def cast_address(typing_context: Any, address: Any, like: Any) -> Any:
    """Cast an integer `address` to a pointer of the same type as `like`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], args[1].type)

    return like(types.intp, like), generate_code


@intrinsic(prefer_literal=True)
def allocate_stack(typing_context: Any, count: Any, like: Any) -> Any:
    """Allocate uninitialised stack memory for a constant `count` of values of `like`'s type."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    element_type = types.unliteral(like)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        llvm_type = context.get_data_type(element_type)
        with builder.goto_entry_block():  # `cgutils.alloca_once` would always fill it with zeros
            buffer = builder.alloca(ir.ArrayType(llvm_type, count.literal_value))
        buffer.align = 64
        return builder.bitcast(buffer, llvm_type.as_pointer())

    return types.CPointer(element_type)(count, like), generate_code


@intrinsic
def load_atomic(typing_context: Any, pointer: Any) -> Any:
    """Load the value at `pointer` atomically, with acquire ordering."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "acquire", pointer.dtype.bitwidth // 8)

    return pointer.dtype(pointer), generate_code


def _make_atomic_update(operation: str) -> Any:
    """Return an intrinsic that updates the integer at a pointer, and returns its old value."""

    @intrinsic
    def update_atomic(typing_context: Any, pointer: Any, value: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, *args, "acq_rel")

        return pointer.dtype(pointer, pointer.dtype), generate_code

    return update_atomic


add_atomic = _make_atomic_update("add")
exchange_atomic = _make_atomic_update("xchg")


@intrinsic
def replace_zero_atomic(typing_context: Any, pointer: Any, value: Any) -> Any:
    """Store `value` if the integer at `pointer` is zero, and return whether it was."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        outcome = builder.cmpxchg(args[0], args[1].type(0), args[1], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(pointer, pointer.dtype), generate_code


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """Generate the code of `prefetch`."""
    int32, byte_pointer = ir.IntType(32), ir.IntType(8).as_pointer()
    function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, byte_pointer), int32(0), int32(3), int32(1)])


@intrinsic
def prefetch(typing_context: Any, pointer: Any) -> Any:
    """Prefetch the cache line at `pointer`. An invalid address does not fault."""
    return types.void(pointer), lambda context, builder, _, args: emit_prefetch(builder, *args)


@intrinsic
def align_pointer(typing_context: Any, pointer: Any) -> Any:
    """Return `pointer` advanced to the start of a cache line, by at most 63 bytes."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int64 = ir.IntType(64)
        address = builder.add(builder.ptrtoint(args[0], int64), int64(63))
        return builder.inttoptr(builder.and_(address, int64(-64)), args[0].type)

    return pointer(pointer), generate_code


@intrinsic
def get_row_pointer(typing_context: Any, array: Any, index: Any) -> Any:
    """Return `get_pointer(array[index])` for a C-contiguous `array`, without creating the view."""
    if not (isinstance(array, types.Array) and array.layout == "C"):
        return None

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.make_array(array)(context, builder, args[0])
        offset = args[1]
        for length in cgutils.unpack_tuple(builder, fields.shape)[1:]:
            offset = builder.mul(offset, length)
        return builder.gep(fields.data, [offset])

    return types.CPointer(array.dtype)(array, types.intp), generate_code


@intrinsic
def copy_elements(typing_context: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy `count` elements between two ranges that do not overlap."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cgutils.raw_memcpy(builder, *args, source.dtype.bitwidth // 8)

    return types.void(source, source, types.intp), generate_code
