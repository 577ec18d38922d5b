"""`help()` documents each public parameter and result, and the examples in it are correct."""

import doctest
import enum
import inspect
import re

import numpy as np
import pytest

import fastamp as fa
from fastamp import experiments, sklearn
from fastamp.experiments import plots

MODULES = [fa, fa.algorithms, fa.backends, fa.io, fa.kernels, fa.priors, fa.spectra, fa.theory]
# These examples compile a loop for their own function, which takes seconds and is never cached.
UNCACHED_KERNELS = {"gauss_hermite_mean", "monte_carlo_mean"}
# The back ends' interface to an operator, which a user does not call.
INTERNAL_METHODS = {
    "apply_block",
    "apply_polynomial",
    "discretize_outputs",
    "get_entries",
    "is_well_specified",
    "pack_copy",
    "specialize_to_limit",
}


def list_public_objects():
    """Return each public function, class, method and property once, by its qualified name."""
    objects = {}
    for module in [*MODULES, experiments, plots, sklearn]:
        for value in (getattr(module, name) for name in module.__all__):
            if callable(value):
                objects[value] = f"{value.__module__.split('.')[1]}.{value.__name__}"
    for owner in [value for value in objects if inspect.isclass(value)]:
        for name in dir(owner):
            member = inspect.getattr_static(owner, name)
            is_own = inspect.isfunction(member) and member.__module__.startswith("fastamp")
            if is_own and not name.startswith("_") and name not in INTERNAL_METHODS:
                objects.setdefault(getattr(owner, name), member.__qualname__)
    return objects


OBJECTS = list_public_objects()
parametrize_objects = pytest.mark.parametrize("value", OBJECTS, ids=OBJECTS.values())


def list_documented_names(docstring):
    """Return the names that the Parameters and Attributes sections describe."""
    sections = dict(re.findall(r"^(\w+)\n-+\n(.*?)(?=^\w+\n-+$|\Z)", docstring, re.M | re.S))
    text = sections.get("Parameters", "") + sections.get("Attributes", "")
    entries = re.findall(r"^([\w*, ]+?)(?: : .*)?\n +\S", text, re.M)
    return {name.strip("* ") for entry in entries for name in entry.split(",")}


def list_parameter_names(value):
    if inspect.isclass(value) and issubclass(value, enum.Enum):
        return set(value.__members__)
    is_warning = inspect.isclass(value) and issubclass(value, Warning)
    has_no_signature = is_warning or getattr(value, "_is_protocol", False)
    names = [] if has_no_signature else inspect.signature(value).parameters
    return {name for name in names if name != "self" and not name.startswith("_")}


@parametrize_objects
def test_docstring_describes_every_parameter_and_result(value):
    docstring = inspect.getdoc(value)
    assert list_parameter_names(value) <= list_documented_names(docstring)
    if not inspect.isclass(value):
        assert list_documented_names(docstring) <= list_parameter_names(value)
        has_result = inspect.signature(value).return_annotation not in (None, "None")
        assert not has_result or re.search(r"^(Returns|Yields)\n-+$", docstring, re.M)


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(value, id=name)
        for value, name in OBJECTS.items()
        if ">>>" in (value.__doc__ or "") and value.__name__ not in UNCACHED_KERNELS
    ],
)
def test_examples_give_documented_output(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = vars(inspect.getmodule(inspect.unwrap(value))) | vars(fa.kernels) | {"np": np}
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(value), namespace, "", None, None)
    assert doctest.DocTestRunner(verbose=False).run(examples).failed == 0
