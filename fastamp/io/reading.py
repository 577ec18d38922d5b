"""Selecting the reader for a file, and converting its failures to one-line errors."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from fastamp.io.compression import get_content_suffix, is_compressed, open_file
from fastamp.io.errors import ContentError
from fastamp.io.named_matrix import NamedMatrix
from fastamp.io.options import ReadOptions, validate_options
from fastamp.io.structure import check_structure
from fastamp.io.validation import convert_to_path

_BINARY_SUFFIXES = (".npy", ".npz", ".mat", ".parquet", ".bed", ".h5ad")
_TEXT_SUFFIXES = (".mtx", ".csv", ".tsv", ".txt")
_PREFIX_LENGTH = 4096


def read_matrix(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    symmetric: bool | None = None,
    header: bool | None = None,
    index_column: str | Literal[False] | None = None,
    drop_columns: str | Iterable[str] = (),
) -> NamedMatrix:
    """Read a symmetric matrix or a data table, and the names of its rows and columns, from a file.

    Parameters
    ----------
    path : str or os.PathLike
        A .npy, .npz, .mat, .mtx, .parquet, .bed or .h5ad file. A file with any other suffix is read
        as UTF-8 text: Matrix Market if it starts with that banner, and otherwise a table, whose
        delimiter, decimal mark, labels and layout (full, one triangle or PHYLIP) are detected. Text
        may be compressed as .gz, .bz2 or .xz.
    variable : str, optional
        The array to read from a .npz or .mat file, such as ``"Y"``, or ``"Problem.A"`` for a field
        of a MATLAB struct; by default the only square matrix, or else the only matrix. In a .h5ad
        file, the layer to read instead of X.
    symmetric : bool, optional
        True requires a square matrix, and False reads a data table of any shape. By default a
        matrix that is not square is a data table; but an edge list is rejected, and so is part of a
        symmetric matrix.
    header : bool, optional
        Whether the first row of a text table has the column names. By default it is detected.
    index_column : str or False, optional
        The name of the column of a text or .parquet table that has the row names, or False if there
        is none. By default it is detected. A column without a name is called by its number, from
        ``"1"``.
    drop_columns : str or iterable of str, optional
        The names of the columns of a text or .parquet table to omit.

    Returns
    -------
    NamedMatrix
        The values in `matrix`, with `row_names` and `column_names`, each None if the file has no
        labels on that axis. The columns of a symmetric text table are sorted into the row order.

    Raises
    ------
    TypeError
        If an argument has the wrong type.
    OSError
        If the file cannot be opened, or is a pipe or a device.
    ValueError
        If the content is invalid, is ambiguous or contradicts an argument, or if its format needs
        an extra that is not installed. The message has the path and, for text, the line number.
    MemoryError
        If the matrix does not fit in the available memory.

    See Also
    --------
    write_components : Write estimated components with the names.

    Notes
    -----
    Nothing is unpickled. A missing value is NaN, and infinite values are returned as they are.

    Examples
    --------
    >>> from pathlib import Path
    >>> from fastamp.io import read_matrix
    >>> _ = Path("matrix.csv").write_text("a,b\\n1.0,0.5\\n0.5,2.0\\n")
    >>> table = read_matrix("matrix.csv")
    >>> table.matrix.tolist()
    [[1.0, 0.5], [0.5, 2.0]]
    >>> table.row_names, table.column_names
    (None, ['a', 'b'])
    """
    path = convert_to_path(path)
    options = validate_options(variable, symmetric, header, index_column, drop_columns)
    _check_readable(path)
    file_format = get_content_suffix(path)
    try:
        file_format = _detect_format(path)
        options.check_format(file_format)
        result = _read_format(path, file_format, options)
        check_structure(result, options.symmetric)
    except ContentError as error:
        raise ContentError(f"{path}: ", *error.args) from None
    except MemoryError:
        raise
    except Exception as error:  # on a corrupt file, the libraries raise almost any type
        cause = " ".join(str(error).split())[:200]
        if is_compressed(path):
            file_format = get_content_suffix(path) + path.suffix.lower()
        raise ValueError(
            f"{path}: not a valid {file_format} file ({cause}); save it again"
        ) from error
    return result


def _check_readable(path: Path) -> None:
    try:
        if path.is_fifo() or path.is_char_device():  # the prefix could not be read again
            raise OSError(None, "Is a pipe or device")
        path.open("rb").close()
    except OSError as error:
        raise type(error)(f"cannot open {path}: {error.strerror}; pass a readable file") from None


def _detect_format(path: Path) -> str:
    """Return "text", or the suffix of another format."""
    suffix = get_content_suffix(path)
    if suffix in _BINARY_SUFFIXES and is_compressed(path):
        raise ContentError(f"a compressed {suffix} file cannot be read; decompress it")
    if suffix in (*_BINARY_SUFFIXES, ".mtx"):
        return suffix
    with open_file(path, "rb") as file:
        prefix = file.read(_PREFIX_LENGTH)
    if suffix not in _TEXT_SUFFIXES and (not prefix or b"\0" in prefix):
        suffixes = ", ".join(_BINARY_SUFFIXES + _TEXT_SUFFIXES)
        raise ContentError(f"unknown format; save the matrix as {suffixes}")
    return ".mtx" if b"%matrixmarket" in prefix[:32].lower() else "text"


def _read_format(path: Path, file_format: str, options: ReadOptions) -> NamedMatrix:
    # The readers are imported on first use, because `import fastamp` imports this module.
    match file_format:
        case ".npy" | ".npz":
            from fastamp.io.numpy_files import read_npy, read_npz

            return NamedMatrix(read_npy(path) if file_format == ".npy" else read_npz(path, options))
        case ".mat":
            from fastamp.io.matlab.reader import read_mat

            return NamedMatrix(read_mat(path, options))
        case ".mtx":
            from fastamp.io.matrix_market.reader import read_mtx

            return NamedMatrix(read_mtx(path))
        case ".parquet":
            from fastamp.io.parquet import read_parquet

            return read_parquet(path, options)
        case ".bed":
            from fastamp.io.plink import read_bed

            return read_bed(path)
        case ".h5ad":
            from fastamp.io.h5ad import read_h5ad

            return read_h5ad(path, options.variable)
        case _:
            from fastamp.io.text.reader import read_text

            return read_text(path, options)
