"""Rebuild a built-in spectrum or prior from its name in a sweep's table, which is its repr."""

import ast
import operator
from types import ModuleType
from typing import Any

from fastamp.priors import Prior
from fastamp.spectra import Spectrum

_OPERATORS = {ast.Add: operator.add, ast.Mult: operator.mul}


def parse_name(name: str, module: ModuleType) -> Any:
    """Return the distribution of `module` that `name` describes, or `None` if there is none.

    The name comes from a file, so only literals, + and *, and the public distributions are
    evaluated.
    """

    def evaluate(node: ast.expr) -> Any:
        match node:
            case ast.Call(ast.Name(class_name), [], keywords) if class_name in module.__all__:
                arguments = {str(item.arg): ast.literal_eval(item.value) for item in keywords}
                return getattr(module, class_name)(**arguments)
            case ast.BinOp(left, ast.Add() | ast.Mult() as operation, right):
                return _OPERATORS[type(operation)](evaluate(left), evaluate(right))
        return float(ast.literal_eval(node))

    if "#" in name:  # the second of two distributions that have the same repr
        return None
    try:
        distribution = evaluate(ast.parse(name, mode="eval").body)
    except SyntaxError, TypeError, ValueError:
        return None
    is_defined = type(distribution) not in (Spectrum, Prior)
    return distribution if is_defined and isinstance(distribution, Spectrum | Prior) else None
