"""A Numba pipeline that lets a kernel run its own partitions on the thread pool.

The kernel's first argument is `partition`. If it is negative, it is the negated address of the
pool: a prologue then saves the arguments in a frame, and the pool calls the kernel once for each
partition. No worker needs the GIL, and the kernel's body is compiled once.
"""

import functools
from typing import Any

from llvmlite import ir
from numba.core import callconv, cgutils, compiler_machinery, lowering, typed_passes

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
# Numba's calling convention passes pointers to the result and to the exception first.
_PARTITION_INDEX = 2
#: status = callback(partition, frame address). The status is 0, or Numba's code for an exception.
CALLBACK_TYPE = ir.FunctionType(_INT32, [_INT64, _INT64])


def _define_callback(kernel: Any, frame_type: Any) -> Any:
    callback = ir.Function(kernel.module, CALLBACK_TYPE, f"{kernel.name}.callback")
    callback.linkage = "internal"
    builder = ir.IRBuilder(callback.append_basic_block())
    frame = builder.load(builder.inttoptr(callback.args[1], frame_type.as_pointer()))
    args = [builder.extract_value(frame, index) for index in range(len(kernel.args))]
    args[_PARTITION_INDEX] = callback.args[0]
    status = builder.call(kernel, args, attrs=("noinline",))
    is_none = builder.icmp_signed("==", status, callconv.RETCODE_NONE)
    builder.ret(builder.select(is_none, callconv.RETCODE_OK, status))
    return callback


class _PartitionLower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        builder, args = self.builder, self.function.args
        partition, partition_count = args[_PARTITION_INDEX : _PARTITION_INDEX + 2]
        with builder.if_then(builder.icmp_signed("<", partition, _INT64(0))):
            frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, args))
            callback = _define_callback(self.function, frame.allocated_type)
            status, pool = cgutils.alloca_once(builder, _INT64), builder.neg(partition)
            addresses = [builder.ptrtoint(pointer, _INT64) for pointer in (callback, frame)]
            job = [status, args[1], pool, *addresses, partition_count]
            # The pool's first word is the address of its compiled `_run_job`.
            job_type = ir.FunctionType(_INT32, [value.type for value in job])
            run_job = builder.load(builder.inttoptr(pool, job_type.as_pointer().as_pointer()))
            builder.call(run_job, job)
            builder.ret(builder.trunc(builder.load(status), _INT32))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _PartitionLowering(typed_passes.NativeLowering):
    _name = "fastamp_partition_lowering"
    lowering_class = _PartitionLower


@functools.cache
def add_prologue(compiler_class: Any) -> Any:
    """Return a subclass of a Numba compiler whose kernels have the prologue."""

    class PartitionCompiler(compiler_class):
        def define_pipelines(self) -> list[Any]:
            (pipeline,) = super().define_pipelines()
            pipeline.passes = [
                (_PartitionLowering if step is typed_passes.NativeLowering else step, description)
                for step, description in pipeline.passes
            ]
            pipeline.finalize()
            return [pipeline]

    return PartitionCompiler
