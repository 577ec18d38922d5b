"""The labels of a pandas DataFrame."""

import sys
from typing import Any


def align_columns(matrix: Any) -> Any:
    """Put a DataFrame's columns in its rows' order, if the two axes have the same labels.

    Labels are compared as text, since `read_csv` parses an index and leaves a header as it is.
    """
    if not is_frame(matrix):
        return matrix
    rows, columns = matrix.index.map(str), matrix.columns.map(str)
    if rows.equals(columns) or not columns.is_unique or sorted(rows) != sorted(columns):
        return matrix
    return matrix.iloc[:, columns.get_indexer(rows)]


def get_row_names(matrix: Any) -> Any:
    """Return a DataFrame's index, or its columns if only those are named; otherwise `None`."""
    if not is_frame(matrix):
        return None
    is_default = matrix.index.equals(sys.modules["pandas"].RangeIndex(len(matrix)))
    is_same = sorted(matrix.index.map(str)) == sorted(matrix.columns.map(str))
    return matrix.columns if is_default and not is_same else matrix.index


def is_frame(matrix: Any) -> bool:
    """Return whether `matrix` is a DataFrame, without importing pandas."""
    pandas = sys.modules.get("pandas")  # without it, `matrix` cannot be a DataFrame
    return pandas is not None and isinstance(matrix, pandas.DataFrame)
