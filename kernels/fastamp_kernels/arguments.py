"""Argument type checks for the public kernels. They run at compile time, not on each call."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import sigutils

_REAL_TYPES = (types.Boolean, types.Integer, types.Float)
_TYPE_DESCRIPTIONS = ("a real number", "a 1-D array of real numbers", "a 2-D array of real numbers")


def check_real_type(name: str, numba_type: Any, ndim: int) -> None:
    """Raise `TypeError` unless the argument `name` is real and has `ndim` dimensions."""
    element_type, actual_ndim = numba_type, 0
    if isinstance(numba_type, types.Array):
        element_type, actual_ndim = numba_type.dtype, numba_type.ndim
    elif isinstance(numba_type, types.List | types.ListType | types.UniTuple):
        element_type, actual_ndim = numba_type.dtype, 1
    if actual_ndim != ndim or not isinstance(element_type, _REAL_TYPES):
        raise TypeError(f"{name} must be {_TYPE_DESCRIPTIONS[ndim]}, got {numba_type}")


def check_product_types(a: Any, x: Any, out: Any) -> np.dtype:
    """Check the Numba types of a matrix, a vector and an output. Return the dtype of `a`'s view."""
    for name, numba_type, ndim in (("a", a, 2), ("x", x, 1), ("out", out, 1)):
        check_real_type(name, numba_type, ndim)
    if not isinstance(out.dtype, types.Float):
        raise TypeError(f"out must be a float32 or float64 array, got {out}")
    return np.dtype(np.uint8 if a.dtype == types.boolean else a.dtype.name)


def require_real(**ndims: int) -> Callable[[Any], Any]:
    """Return a decorator that requires each named argument to be real, with the given `ndim`.

    A wrong type then raises a `TypeError` that names the argument, not a compiler error.
    """

    def add_type_checks(dispatcher: Any) -> Any:
        compile_unchecked = dispatcher.compile

        def compile_checked(signature: Any) -> Any:
            names = inspect.signature(dispatcher.py_func).parameters
            argument_types = sigutils.normalize_signature(signature)[0]
            for name, numba_type in zip(names, argument_types, strict=True):
                if name in ndims:
                    check_real_type(name, numba_type, ndims[name])
            return compile_unchecked(signature)

        dispatcher.compile = compile_checked
        return dispatcher

    return add_type_checks
