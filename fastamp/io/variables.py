"""Selecting one of the named arrays in a .npz, .mat or .h5ad file."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fastamp.io.errors import VARIABLE, ContentError
from fastamp.io.validation import (
    Shape,
    format_shape,
    is_matrix,
    is_square,
    require_matrix,
    require_matrix_memory,
)


class Variable(NamedTuple):
    """A numeric array in a file of several, described without loading its data."""

    shape: Shape
    byte_count: int
    load: Callable[[], Any]


def find_candidate_names(variables: Mapping[str, Variable], symmetric: bool | None) -> list[str]:
    """List the square matrices, or all matrices if none is square or `symmetric` is False."""
    names = [name for name, variable in variables.items() if is_matrix(variable.shape)]
    square_names = [name for name in names if is_square(variables[name].shape)]
    return square_names if square_names and symmetric is not False else names


def load_variable(
    variables: Mapping[str, Variable], name: str | None, symmetric: bool | None
) -> Any:
    """Load the variable `name`, or the only candidate if `name` is None."""
    if not variables:
        raise ContentError("found no numeric variable; save the matrix as a plain numeric array")
    listing = ", ".join(f"{key!r} ({format_shape(item.shape)})" for key, item in variables.items())
    if name is None:
        names = find_candidate_names(variables, symmetric)
        if len(names) > 1:
            kind = "square " * all(is_square(variables[key].shape) for key in names)
            cause = f"found {len(names)} {kind}matrices among {listing}"
            raise ContentError(f"{cause}; pass ", VARIABLE, "NAME to choose one")
        if not names and len(variables) > 1:
            raise ContentError(f"found no matrix among {listing}; save a two-dimensional array")
        name = (names or list(variables))[0]
    elif name not in variables:
        raise ContentError(
            f"found no numeric variable {name!r}; pass ", VARIABLE, f"NAME with one of {listing}"
        )
    variable = variables[name]
    require_matrix(variable.shape)
    require_matrix_memory(variable.byte_count, variable.shape)
    return variable.load()
