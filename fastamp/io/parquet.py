"""Parquet tables, through pyarrow."""

from pathlib import Path
from typing import Any

import numpy as np

from fastamp.io.columns import assemble_table
from fastamp.io.named_matrix import NamedMatrix
from fastamp.io.options import ReadOptions
from fastamp.io.validation import import_extra, require_matrix_memory


def read_parquet(path: Path, options: ReadOptions) -> NamedMatrix:
    with import_extra("pyarrow.parquet", "parquet").ParquetFile(path) as file:
        shape = (file.metadata.num_rows, file.metadata.num_columns)
        dtypes = [_get_dtype(field.type) or np.dtype(float) for field in file.schema_arrow]
        require_matrix_memory(shape[0] * sum(dtype.itemsize for dtype in dtypes), shape)
        return assemble_table(_ParquetColumns(file.read()), options)


class _ParquetColumns:
    """The `ColumnSource` of a pyarrow table."""

    def __init__(self, table: Any) -> None:
        self.row_count, label_names = table.num_rows, []
        for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(index, str):
                label_names.append(index)
            # pandas stores a RangeIndex as metadata. Its default one is no row names.
            elif (index["start"], index["step"], index["name"]) != (0, 1, None):
                labels = np.arange(index["start"], index["stop"], index["step"])
                if len(labels) == self.row_count:
                    label_names.append(str(index["name"] or ""))
                    table = table.append_column(label_names[-1], [labels])
        names, self._columns = table.column_names, table.columns
        self.names: list[str] | None = names
        self.label_indices = [names.index(name) for name in label_names if name in names]
        self._dtypes = [_get_dtype(column.type) for column in self._columns]
        self.is_text = [dtype is None for dtype in self._dtypes]

    def read_labels(self, index: int, row_count: int | None = None) -> list[str]:
        labels = self._columns[index][:row_count].to_pylist()
        return ["" if label is None else str(label) for label in labels]

    def read_sample(self, index: int, row_count: int) -> np.ndarray:
        return self._columns[index][:row_count].cast("float64", safe=False).to_numpy()

    def read_values(self, indices: list[int]) -> np.ndarray:
        dtypes: set[Any] = {self._dtypes[index] for index in indices}
        if any(self._columns[index].null_count for index in indices):
            dtypes.add(np.dtype(np.float32))
        dtype, shape = np.result_type(*dtypes), (self.row_count, len(indices))
        require_matrix_memory(dtype.itemsize * shape[0] * shape[1], shape)
        values = np.empty(shape, dtype, order="F")
        for target, index in zip(values.T, indices, strict=True):
            column = self._columns[index]
            # NumPy would receive decimals, and booleans with nulls, as Python objects.
            is_native = self._dtypes[index] == dtype and "decimal" not in str(column.type)
            target[:] = (column if is_native else column.cast("float64", safe=False)).to_numpy()
        return values


def _get_dtype(arrow_type: Any) -> np.dtype | None:
    """Return the NumPy type for the values of a column, or None if they are not numbers."""
    from pyarrow import types

    if types.is_integer(arrow_type) or types.is_floating(arrow_type):
        return np.dtype(arrow_type.to_pandas_dtype())
    if types.is_boolean(arrow_type) or types.is_null(arrow_type):
        return np.dtype(bool)
    return np.dtype(float) if types.is_decimal(arrow_type) else None
