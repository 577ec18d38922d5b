"""A Numba pipeline that optimises each kernel once, together with its callees.

Numba's own optimises and assembles every function separately, and again in each of its callers.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.environment import lookup_environment


class KernelCompiler(Compiler):
    """It generates machine code only for a function that Python can call."""

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        library_type = _CalleeLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = library_type(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        return super().compile_extra(function)


class _KernelLibrary(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        """Leave the Python wrapper unoptimised: it only unpacks the arguments."""
        if module.name == "wrapper":
            for function in module.functions:
                if function.name.startswith("_ZN7cpython"):
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Defer all passes until the callees are linked."""

    def _optimize_final_module(self) -> None:
        full_passes, builder = self._codegen._module_pass_manager()
        # Reference counts prevent vectorisation, so they are pruned first.
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)
        full_passes.run(self._final_module, builder)

    def _finalize_specific(self) -> None:
        super()._finalize_specific()
        # A callee needs its environment to raise an exception with run-time arguments.
        for variable in self._final_module.global_variables:
            if environment := lookup_environment(variable.name):
                self._codegen.set_env(variable.name, environment)


class _CalleeLibrary(_KernelLibrary):
    """Unoptimised code that is only linked into its callers."""

    @property
    def codegen(self) -> Any:
        """Receive Numba's call of `set_env`, whose variable has no address yet."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """Leave the environment to `_KernelLibrary`."""

    def _optimize_final_module(self) -> None:
        """Leave all passes to the caller."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0
