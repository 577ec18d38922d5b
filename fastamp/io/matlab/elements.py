"""The tagged data elements that make up a MAT file of version 5 to 7."""

import io
import struct
import zlib
from typing import BinaryIO

import numpy as np

from fastamp.utils.memory import require_memory

_CHUNK_SIZE = 1 << 16
_COMPRESSED = 15
_DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_DTYPES |= {12: "i8", 13: "u8", 16: "u1"}


class ElementStream:
    """A forward-only reader of the top-level variable at `offset`, decompressed on demand."""

    def __init__(self, file: BinaryIO, offset: int, byte_order: str) -> None:
        self.file, self.offset, self.byte_order = file, offset, byte_order
        self.position = 0
        self._decompressor: zlib._Decompress | None = None
        file.seek(offset)
        data_type, byte_count = self.read_tag()
        self.next_offset = offset + 8 + byte_count
        file.seek(offset + 8 if data_type == _COMPRESSED else offset)
        self.position = 0
        if data_type == _COMPRESSED:
            self._decompressor = zlib.decompressobj()

    def read_tag(self) -> tuple[int, int]:
        """Read a data type and a byte count."""
        return self._unpack_tag(self._read_tag_bytes())

    def read_array(self) -> np.ndarray:
        """Read one numeric element, in native byte order."""
        data_type, data = self.read_element()
        if data_type not in _DTYPES:
            raise ValueError(f"unknown data type {data_type}")
        dtype = _DTYPES[data_type]
        return data.view(self.byte_order + dtype).astype(dtype, copy=False)

    def read_element(self) -> tuple[int, np.ndarray]:
        """Read the data type and the bytes of one element."""
        tag = self._read_tag_bytes()
        data_type, byte_count = self._unpack_tag(tag)
        if data_type >> 16:  # up to 4 bytes of data are stored inside the tag
            return data_type & 0xFFFF, tag[4:][: data_type >> 16]
        return data_type, self._read_bytes(byte_count)

    def skip_to(self, position: int) -> None:
        if position < self.position:
            raise ValueError("an element is longer than its tag declares")
        if self._decompressor is None:
            self.file.seek(position - self.position, io.SEEK_CUR)
            self.position = position
        while self.position < position:
            self._read_bytes(min(position - self.position, _CHUNK_SIZE))

    def verify_checksum(self) -> None:
        """Decompress to the end of the variable, where zlib compares its checksum."""
        while self._decompressor and self._read_chunk(_CHUNK_SIZE):
            pass

    def _read_tag_bytes(self) -> np.ndarray:
        self.skip_to(self.position + -self.position % 8)  # elements are aligned to 8 bytes
        return self._read_bytes(8)

    def _unpack_tag(self, tag: np.ndarray) -> tuple[int, int]:
        return struct.unpack(f"{self.byte_order}II", tag.data)

    def _read_bytes(self, byte_count: int) -> np.ndarray:
        require_memory(byte_count, "reading a MAT variable", "save the matrix as .npy")
        data, start = np.empty(byte_count, np.uint8), 0
        while start < byte_count:
            if not (chunk := self._read_chunk(min(byte_count - start, _CHUNK_SIZE))):
                raise EOFError("a variable is truncated")
            data.data[start : start + len(chunk)] = chunk
            start += len(chunk)
        self.position += byte_count
        return data

    def _read_chunk(self, max_size: int) -> bytes:
        if (decompressor := self._decompressor) is None:
            return self.file.read(max_size)
        while not decompressor.eof:
            input_size = min(self.next_offset - self.file.tell(), _CHUNK_SIZE)
            compressed = decompressor.unconsumed_tail or self.file.read(input_size)
            if (chunk := decompressor.decompress(compressed, max_size)) or not compressed:
                return chunk
        return b""
