"""A vector type for Numba, for loops that LLVM does not tile in registers automatically.

LLVM lowers these operations to the target's instruction set. An argument `like` selects the vector
type: it is a vector, or a pointer, which selects a 256-bit vector of its element type. The
`emit_` functions generate the code of an operation, for use in other intrinsics.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

SimdVector = Any


class VectorType(types.Type):
    """This Numba type represents a SIMD vector of `dtype` that is `bits` wide."""

    def __init__(self, dtype: Any, bits: int) -> None:
        self.dtype = dtype
        self.count = bits // dtype.bitwidth
        super().__init__(name=f"Vector({dtype} x {self.count})")


def _get_vector_type(like: Any) -> VectorType:
    return like if isinstance(like, VectorType) else VectorType(like.dtype, 256)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, vector_type.count))


def _shuffle_lanes(builder: Any, value: Any, indices: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), indices)
    return builder.shuffle_vector(value, value, mask)


def _list_strides(vector_type: Any) -> list[int]:
    return [stride for stride in (8, 4, 2, 1) if stride < vector_type.count]


def _add_halves(builder: Any, value: Any, half_lengths: list[int]) -> Any:
    for half in half_lengths:
        low = _shuffle_lanes(builder, value, list(range(half)))
        value = builder.fadd(low, _shuffle_lanes(builder, value, list(range(half, 2 * half))))
    return value


def emit_splat(builder: Any, element: Any, lane_count: int) -> Any:
    """Generate the code of `splat`."""
    undefined = ir.Constant(ir.VectorType(element.type, lane_count), ir.Undefined)
    first_lane = builder.insert_element(undefined, element, ir.IntType(32)(0))
    return _shuffle_lanes(builder, first_lane, [0] * lane_count)


@intrinsic
def splat(typing_context: Any, value: Any, like: Any) -> Any:
    """Broadcast `value` to every lane."""
    vector_type = _get_vector_type(like)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.cast(builder, args[0], value, vector_type.dtype)
        return emit_splat(builder, element, vector_type.count)

    return vector_type(value, like), generate_code


@intrinsic
def get_lane_count(typing_context: Any, like: Any) -> Any:
    """Return the number of lanes in the vector type of `like`."""
    return types.intp(like), lambda *_: ir.IntType(64)(_get_vector_type(like).count)


@intrinsic
def get_cache_line_length(typing_context: Any, source: Any) -> Any:
    """Return the number of elements of the pointer `source` in a 64-byte cache line."""
    return types.intp(source), lambda *_: ir.IntType(64)(512 // source.dtype.bitwidth)


def get_widest_type(dtype: Any) -> VectorType:
    """Return the type of a vector of `dtype` that is as wide as the target's registers."""
    features = cpu_target.target_context.codegen().magic_tuple()[2]
    return VectorType(dtype, 512 if "+avx512f" in features else 256)


def _convert_lanes(context: Any, builder: Any, value: Any, dtype: Any, target: VectorType) -> Any:
    result_type = context.get_value_type(target)
    if isinstance(dtype, types.Integer):
        return (builder.sitofp if dtype.signed else builder.uitofp)(value, result_type)
    if dtype.bitwidth > target.dtype.bitwidth:
        return builder.fptrunc(value, result_type)
    return value if dtype == target.dtype else builder.fpext(value, result_type)


@intrinsic
def make_zero(typing_context: Any, lanes: Any) -> Any:
    """Return a zero vector with the dtype and the length of the tuple `lanes`."""
    vector_type = VectorType(lanes.dtype, lanes.count * lanes.dtype.bitwidth)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(vector_type), None)

    return vector_type(lanes), generate_code


def emit_load(
    context: Any, builder: Any, pointer: Any, dtype: Any, target: VectorType, mask: Any = None
) -> Any:
    """Generate the code of `load`. Lanes outside `mask` are not read, and are zero."""
    memory_type = ir.VectorType(context.get_data_type(dtype), target.count)
    if mask is None:
        value = builder.load(builder.bitcast(pointer, memory_type.as_pointer()), align=1)
    else:
        operands = [pointer, ir.IntType(32)(1), mask, memory_type(None)]
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(memory_type, [operand.type for operand in operands]),
            f"llvm.masked.load.v{target.count}{memory_type.element.intrinsic_name}.p0",
        )
        value = builder.call(function, operands)
    return _convert_lanes(context, builder, value, dtype, target)


@intrinsic
def load(typing_context: Any, source: Any, index: Any, like: Any) -> Any:
    """Load the vector that starts at `source[index]`, converted to the precision of `like`."""
    vector_type = _get_vector_type(like)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.gep(args[0], [args[1]])
        return emit_load(context, builder, pointer, source.dtype, vector_type)

    return vector_type(source, types.intp, like), generate_code


@intrinsic
def convert_lanes(typing_context: Any, value: Any, like: Any) -> Any:
    """Convert `value` to the precision of `like`, and keep its number of lanes."""
    vector_type = VectorType(like.dtype, value.count * like.dtype.bitwidth)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _convert_lanes(context, builder, args[0], value.dtype, vector_type)

    return vector_type(value, like), generate_code


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    """Generate the code of `store`."""
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


@intrinsic
def store(typing_context: Any, target: Any, index: Any, value: Any) -> Any:
    """Store the vector `value`, starting at `target[index]`."""
    if target.dtype != value.dtype:
        return None

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit_store(builder, builder.gep(args[0], [args[1]]), args[2])

    return types.void(target, types.intp, value), generate_code


@intrinsic
def transpose_square(
    typing_context: Any, target: Any, target_stride: Any, source: Any, source_stride: Any
) -> Any:
    """Store the transpose of the 4 × 4 elements at `source`, whose rows are a stride apart."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row_type = ir.VectorType(context.get_data_type(source.dtype), 4)
        targets, sources = (
            [
                builder.bitcast(
                    builder.gep(pointer, [builder.mul(stride, stride.type(i))]),
                    row_type.as_pointer(),
                )
                for i in range(4)
            ]
            for pointer, stride in (args[:2], args[2:])
        )
        rows = [builder.load(pointer, align=1) for pointer in sources]
        for masks in (([0, 4, 2, 6], [1, 5, 3, 7]), ([0, 1, 4, 5], [2, 3, 6, 7])):
            rows = [
                builder.shuffle_vector(*rows[i : i + 2], ir.VectorType(ir.IntType(32), 4)(mask))
                for mask in masks
                for i in (0, 2)
            ]
        for row, pointer in zip(rows, targets, strict=True):
            builder.store(row, pointer, align=1)

    return types.void(source, types.intp, source, types.intp), generate_code


def _make_binary_intrinsic(operation: Callable[..., Any]) -> Any:
    @intrinsic
    def apply_operation(typing_context: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: operation(builder, *args)

    return apply_operation


add = _make_binary_intrinsic(ir.IRBuilder.fadd)
subtract = _make_binary_intrinsic(ir.IRBuilder.fsub)
multiply = _make_binary_intrinsic(ir.IRBuilder.fmul)


def emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Generate the code of `multiply_add`."""
    return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])


@intrinsic
def multiply_add(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c, fused if the target supports it."""
    return a(a, a, a), lambda context, builder, _, args: emit_multiply_add(builder, *args)


@intrinsic
def reduce_add(typing_context: Any, vector_type: Any) -> Any:
    """Return the sum of the lanes."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _add_halves(builder, args[0], _list_strides(vector_type))
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector_type.dtype(vector_type), generate_code


def emit_pair_sums(builder: Any, a: Any, b: Any) -> Any:
    """Generate the code of `reduce_add_pair`."""
    count = a.type.count
    mask_type = ir.VectorType(ir.IntType(32), count)
    evens = [lane + offset for lane in range(0, count, 2) for offset in (0, count)]
    value = builder.fadd(
        builder.shuffle_vector(a, b, mask_type(evens)),
        builder.shuffle_vector(a, b, mask_type([lane + 1 for lane in evens])),
    )
    return _add_halves(builder, value, _list_strides(a.type)[:-1])


@intrinsic
def reduce_add_pair(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the sums of the lanes of `a` and of `b`, as a vector of two lanes."""
    pair_type = VectorType(a.dtype, 2 * a.dtype.bitwidth)
    return pair_type(a, a), lambda context, builder, _, args: emit_pair_sums(builder, *args)


@intrinsic
def select_nan(typing_context: Any, value: Any, if_nan: Any, otherwise: Any) -> Any:
    """Return `if_nan` in the lanes in which `value` is NaN, and `otherwise` in the others."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_unordered("uno", args[0], args[0]), args[1], args[2])

    return value(value, value, value), generate_code


@intrinsic
def apply_lane_hadamard(typing_context: Any, vector_type: Any) -> Any:
    """Apply the unnormalised Walsh-Hadamard transform across the lanes."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, lanes = args[0], range(vector_type.count)
        for stride in _list_strides(vector_type):
            signs = ir.Constant(value.type, [-1.0 if lane & stride else 1.0 for lane in lanes])
            swapped = _shuffle_lanes(builder, value, [lane ^ stride for lane in lanes])
            signed = builder.fmul(value, signs, flags=["contract"])
            value = builder.fadd(signed, swapped, flags=["contract"])
        return value

    return vector_type(vector_type), generate_code
