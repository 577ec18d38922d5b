"""The result type of `read_matrix`."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class NamedMatrix:
    """A matrix read from a file, with the names of its rows and columns.

    Text, .parquet, .bed and .h5ad files have names. Names are strings, even if they are numeric.

    Attributes
    ----------
    matrix : numpy.ndarray or scipy.sparse.csr_array
        The M x N values: a read-only memory map for a .npy file, and a sparse array for a sparse
        file. A triangle is mirrored to the full matrix. A missing value is NaN.
    row_names : list of str or None
        The name of each row of `matrix`, or None if the file does not label its rows.
    column_names : list of str or None
        The name of each column of `matrix`, or None if the file does not label its columns.

    See Also
    --------
    read_matrix : Returns this class.
    """

    matrix: Any
    row_names: list[str] | None = None
    column_names: list[str] | None = None

    @property
    def names(self) -> list[str] | None:
        """One name for each index of a symmetric matrix, or None if neither axis has names.

        This is `row_names`, unless they are None, or only count from 0 or 1 while `column_names`
        are other labels. It is then `column_names`.
        """
        rows, columns = self.row_names, self.column_names
        if rows is None or (columns and is_range(rows) and set(rows).isdisjoint(columns)):
            return columns
        return rows

    def __repr__(self) -> str:
        return (
            f"NamedMatrix(matrix=<{type(self.matrix).__name__} of shape {self.matrix.shape}>, "
            f"row_names={_format_names(self.row_names)}, "
            f"column_names={_format_names(self.column_names)})"
        )


def is_range(labels: list[str]) -> bool:
    """Check whether `labels` are consecutive integers that start at 0 or 1."""
    return any(all(label == str(i) for i, label in enumerate(labels, start)) for start in (0, 1))


def _format_names(names: list[str] | None) -> str:
    if names is None or len(names) <= 3:
        return repr(names)
    return f"[{names[0]!r}, ..., {names[-1]!r}]"
