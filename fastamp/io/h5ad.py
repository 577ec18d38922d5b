"""AnnData's .h5ad files, through anndata. Only the selected matrix and its names are loaded."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastamp.io.named_matrix import NamedMatrix
from fastamp.io.validation import convert_to_csr, import_extra
from fastamp.io.variables import Variable, load_variable


def read_h5ad(path: Path, layer: str | None) -> NamedMatrix:
    read_element = import_extra("anndata.io", "h5ad").read_elem
    with import_extra("h5py", "h5ad").File(path, "r") as file:
        nodes = {"X": file.get("X"), "raw.X": file.get("raw/X"), **file.get("layers", {})}
        variables = {
            name: _describe_node(node, partial(read_element, node))
            for name, node in nodes.items()
            if node is not None and node.attrs.get("encoding-type") != "null"
        }
        name = layer or ("X" if "X" in variables else None)
        matrix = load_variable(variables, name, symmetric=False)
        is_raw = (name or next(iter(variables))) == "raw.X"
        row_names, column_names = (
            read_element(file[key]).index.map(str).tolist()
            for key in ("obs", "raw/var" if is_raw else "var")
        )
    if matrix.shape != (len(row_names), len(column_names)):
        raise ValueError("the lengths of obs and var differ from the shape of the matrix")
    matrix = matrix if isinstance(matrix, np.ndarray) else convert_to_csr(matrix)
    return NamedMatrix(matrix, row_names, column_names)


def _describe_node(node: Any, load: Any) -> Variable:
    if hasattr(node, "dtype"):
        return Variable(node.shape, node.nbytes, load)
    # Compressed columns are copied to compressed rows.
    copy_count = 1 if node.attrs.get("encoding-type") == "csr_matrix" else 2
    byte_count = copy_count * sum(dataset.nbytes for dataset in node.values())
    return Variable(tuple(map(int, node.attrs["shape"])), byte_count, load)
