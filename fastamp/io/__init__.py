"""Reading a matrix from a file, and writing estimated components."""

from fastamp.io.named_matrix import NamedMatrix
from fastamp.io.reading import read_matrix
from fastamp.io.writing import write_components

__all__ = ["NamedMatrix", "read_matrix", "write_components"]
