"""Opening a Matrix Market file, and assembling its matrix."""

from pathlib import Path
from typing import Any

from fastamp.io.compression import open_file
from fastamp.io.matrix_market.assembly import assemble_dense, assemble_sparse
from fastamp.io.matrix_market.entries import read_blocks
from fastamp.io.matrix_market.header import read_header


def read_mtx(path: Path) -> Any:
    # Comments may be in any encoding; elsewhere a replacement character is a syntax error.
    with open_file(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        header = read_header(file)
        assemble_matrix = assemble_dense if header.layout == "array" else assemble_sparse
        return assemble_matrix(header, read_blocks(file, header))
