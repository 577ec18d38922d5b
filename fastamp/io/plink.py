"""PLINK 1 binary genotypes, through bed-reader."""

import math
from pathlib import Path

import numpy as np

from fastamp.io.errors import ContentError
from fastamp.io.named_matrix import NamedMatrix
from fastamp.io.validation import import_extra, require_matrix, require_matrix_memory

_MAGIC_NUMBER_LENGTH, _CHUNK_LENGTH = 3, 1 << 18


def read_bed(path: Path) -> NamedMatrix:
    """Read the counts of allele 1, samples by variants: int8, or float32 if any is missing."""
    bed_reader = import_extra("bed_reader", "bed")
    with bed_reader.open_bed(path) as bed:  # this checks the magic number
        for suffix in (".fam", ".bim"):
            if not (companion := path.with_suffix(suffix)).is_file():
                raise ContentError(f"found no {companion}; keep the .bed, .fam and .bim together")
        require_matrix(bed.shape)
        dtype = np.dtype(np.float32 if _has_missing_genotypes(path) else np.int8)
        require_matrix_memory(dtype.itemsize * math.prod(bed.shape), bed.shape)
        genotypes = bed.read(dtype=dtype.name)
        is_unique = len(np.unique(bed.iid)) == len(bed.iid)
        sample_ids = bed.iid if is_unique else bed.fid + "_" + bed.iid
        return NamedMatrix(genotypes, sample_ids.tolist(), bed.sid.tolist())


def _has_missing_genotypes(path: Path) -> bool:
    """Search the packed genotypes for the bit pair 01, which is much faster than decoding them."""
    with path.open("rb") as file:
        file.seek(_MAGIC_NUMBER_LENGTH)
        while chunk := file.read(_CHUNK_LENGTH):
            codes = np.frombuffer(chunk, np.uint8)
            if (codes & ~(codes >> 1) & 0b01010101).any():
                return True
    return False
