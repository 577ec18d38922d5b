"""Decorators that compile each category of function with its own Numba options."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.core.registry import CPUDispatcher

from .cache import KernelCache
from .compiler import KernelCompiler

Array = Any  # kernels accept many dtypes and layouts

# Sums may be reordered and fused, but NaN and infinity keep their IEEE semantics.
_FAST_MATH_FLAGS = {"reassoc", "contract", "nsz"}
# Python's error model adds a branch to every division, which prevents vectorisation.
_COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": KernelCompiler}
_INLINE_OPTIONS = {"forceinline": True, "fastmath": {"contract"}}


def check_jit_enabled() -> None:
    """Raise `RuntimeError` if Numba's compiler is disabled."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError(
            "NUMBA_DISABLE_JIT is set, but fastamp's kernels use LLVM intrinsics and cannot run "
            "as plain Python; unset it"
        )


def _compile_lazily(function: Callable[..., Any], **options: Any) -> Any:
    if not numba.config.DISABLE_JIT:
        return numba.njit(**options, **_COMMON_OPTIONS)(function)

    # The import must still succeed, for a program that debugs its own jitted code.
    @functools.wraps(function)
    def reject_call(*args: Any, **kwargs: Any) -> None:
        check_jit_enabled()

    vars(reject_call).update(py_func=function, compile=reject_call)
    return reject_call


def jit_uncached(function: Callable[..., Any]) -> Any:
    """Compile `function` on its first call, to run without the GIL.

    Use it for a kernel that takes a jitted function, which the disk cache cannot use as a key.
    """
    return _compile_lazily(function, nogil=True, fastmath=_FAST_MATH_FLAGS)


def jit_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` as `jit_uncached` does, and cache it if a directory is writable."""
    dispatcher = jit_uncached(function)
    with contextlib.suppress(RuntimeError):  # raised if no cache directory is writable
        dispatcher._cache = KernelCache(function)
    return dispatcher


def jit_internal(function: Callable[..., Any]) -> Any:
    """Compile `function` without a Python wrapper, so that only jitted code can call it."""
    return _compile_lazily(function, no_cpython_wrapper=True, fastmath=_FAST_MATH_FLAGS)


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile `function` to be inlined into its callers, without reordering its arithmetic."""
    dispatcher = _compile_lazily(function, **_INLINE_OPTIONS)
    if isinstance(dispatcher, CPUDispatcher):
        dispatcher.__class__ = _InlineDispatcher
    return dispatcher


class _InlineDispatcher(CPUDispatcher):
    """Python can call it. Jitted code calls a copy that has no wrapper or machine code."""

    @functools.cached_property
    def _callee(self) -> Any:
        return _compile_lazily(self.py_func, no_cpython_wrapper=True, **_INLINE_OPTIONS)

    @property
    def _numba_type_(self) -> Any:
        return self._callee._numba_type_
