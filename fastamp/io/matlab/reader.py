"""Detecting the version of a MAT file, and loading one of its variables."""

import math
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastamp.io.matlab import version5, version73
from fastamp.io.options import ReadOptions
from fastamp.io.validation import convert_to_csr
from fastamp.io.variables import Variable, find_candidate_names, load_variable


def read_mat(path: Path, options: ReadOptions) -> Any:
    with path.open("rb") as file:
        variables = _list_variables(path, file)
        # A top-level matrix takes precedence over the fields of a struct, such as its settings.
        names = find_candidate_names(variables, options.symmetric)
        top_level_names = [name for name in names if "." not in name]
        default_name = top_level_names[0] if len(top_level_names) == 1 else None
        values = load_variable(variables, options.variable or default_name, options.symmetric)
    return values if isinstance(values, np.ndarray) else convert_to_csr(values)


def _list_variables(path: Path, file: BinaryIO) -> dict[str, Variable]:
    from scipy.io import matlab

    if version73.is_hdf5(file):
        return version73.list_variables(path)
    if matlab.matfile_version(file)[0] == 1:
        return version5.list_variables(file)

    def load_version4(name: str) -> Any:
        return matlab.loadmat(file, variable_names=[name], spmatrix=False)[name]

    return {
        name: Variable(
            shape, 8 * math.prod(shape) * (matlab_class != "sparse"), partial(load_version4, name)
        )
        for name, shape, matlab_class in matlab.whosmat(file)
        if matlab_class != "char"
    }
