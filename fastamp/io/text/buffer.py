"""The lines of a text file, as offsets into its bytes.

A string for each line would take longer than parsing a tall table. So arrays select the lines that
need a closer look, and only those become a `Line`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import numpy as np

from fastamp.io.compression import open_file
from fastamp.io.errors import ContentError
from fastamp.io.text.lines import BLANK_CHARACTERS, Line, detect_delimiter
from fastamp.utils.arrays import make_read_only
from fastamp.utils.memory import MemoryGuard, require_memory
from fastamp_kernels.lines import DATA_SUFFIX, copy_prefixes, count_bytes

# The bytes, the rows without labels and the values are in memory together.
_COPY_COUNT = 5
# The few copies of a chunk of this many characters stay in the cache, and take no page faults.
_CHUNK_LENGTH = 1 << 17


@dataclass(frozen=True)
class Lines:
    """Ascending lines of UTF-8 in `buffer`. Each ends at a newline, without spaces before it."""

    buffer: np.ndarray  # of uint8, with the space for `DATA_SUFFIX` allocated after it
    numbers: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    delimiter: str
    has_quotes: bool

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> Line:
        text = str(self.buffer.data[self.starts[index] : self.ends[index]], "utf-8")
        return Line(self.numbers.item(index), text, self.delimiter)

    def __iter__(self) -> Iterator[Line]:
        return map(Line, self.numbers.tolist(), self.generate_texts(), repeat(self.delimiter))

    def get_range(self, start: int, end: int | None = None) -> Lines:
        return self.select(slice(start, end))

    def select(self, key: slice | np.ndarray) -> Lines:
        return replace(
            self, numbers=self.numbers[key], starts=self.starts[key], ends=self.ends[key]
        )

    def find_suffixes(self, rows: list[Line]) -> Lines | None:
        """Return the offsets of `rows`, which are lines without a prefix and trailing blanks.

        The result is None if one may have had such blanks, so that its end is unknown.
        """
        lines = self.select(self.numbers.searchsorted([row.number for row in rows]))
        if lines.match_last_byte(BLANK_CHARACTERS).any():
            return None
        lengths = [len(row.text if row.text.isascii() else row.text.encode()) for row in rows]
        return replace(lines, starts=lines.ends - lengths)

    def generate_texts(self) -> Iterator[str]:
        view = self.buffer.data
        for start, end in zip(self.starts.data, self.ends.data, strict=True):
            yield str(view[start:end], "utf-8")

    def count_character(self, character: str, merges_runs: bool = False) -> np.ndarray:
        """Return the count of an ASCII `character` in each line, or that of its runs."""
        counts = np.empty(len(self), np.intp)
        count_bytes(self.buffer, self.starts, self.ends, ord(character), merges_runs, counts)
        return counts

    def join_prefixes(self) -> str:
        """Return each line up to its first delimiter, with newlines between them."""
        out = np.empty(np.sum(self.ends + 1 - self.starts), np.uint8)
        length = copy_prefixes(self.buffer, self.starts, ord(self.delimiter), out)
        return str(out.data[: length - 1], "utf-8")

    def match_first_byte(self, characters: str) -> np.ndarray:
        """Return whether each line starts with one of `characters`; an empty one with a newline."""
        return self._match_bytes(self.starts, characters)

    def match_last_byte(self, characters: str) -> np.ndarray:
        """Return whether each line ends with one of `characters`; an empty one with a newline."""
        return self._match_bytes(self.ends - 1, characters)

    def drop_blank_lines(self) -> Lines:
        characters = BLANK_CHARACTERS + "\n"
        if (is_candidate := self.match_first_byte(characters)).any():
            is_candidate &= self.match_last_byte(characters)
        return self._drop_lines(is_candidate, Line.is_blank)

    def drop_comments(self) -> Lines:
        """Remove the empty lines and the comments."""
        is_candidate, is_indented = self.match_first_byte("#\n"), self.match_first_byte(" ")
        if is_indented.any():
            is_candidate |= is_indented & (self.count_character("#") > 0)
        return self._drop_lines(is_candidate, lambda line: not line.text or line.is_comment())

    def check_quotes(self) -> None:
        if not self.has_quotes:
            return
        for line in self.select(self.count_character('"') % 2 == 1):
            if not line.is_blank():
                raise ContentError(
                    f"line {line.number} has an unclosed quote; close it, and keep a cell on one "
                    "line"
                )

    def _match_bytes(self, positions: np.ndarray, characters: str) -> np.ndarray:
        is_listed = np.zeros(256, bool)
        is_listed[list(characters.encode())] = True
        return is_listed.take(self.buffer.take(positions))

    def _drop_lines(self, is_candidate: np.ndarray, predicate: Callable[[Line], bool]) -> Lines:
        is_kept = ~is_candidate
        is_kept[is_candidate] = [not predicate(line) for line in self.select(is_candidate)]
        return self if is_kept.all() else self.select(is_kept)


def read_lines(path: Path) -> Lines:
    """Read every line, and detect the delimiter."""
    # NumPy requests huge pages, and so takes far fewer page faults than a `bytearray`.
    buffer, length = np.empty(0, np.uint8), 0
    newlines, has_quotes = [np.empty(0, np.intp)], False
    for text in _read_texts(path):
        data, ends = _encode_lines(text)
        start, length = length, length + len(data)
        if length + len(DATA_SUFFIX) > len(buffer):
            capacity = max(path.stat().st_size + 1, 2 * length) + len(DATA_SUFFIX)
            buffer, previous = np.empty(capacity, np.uint8), buffer[:start]
            buffer[:start] = previous
        buffer[start:length] = data
        newlines.append(start + ends)
        has_quotes |= '"' in text
    ends = np.concatenate(newlines)
    starts, numbers = np.append(0, ends + 1)[:-1], np.arange(1, len(ends) + 1)
    lines = Lines(make_read_only(buffer[:length]), numbers, starts, ends, "", has_quotes)
    reversed_texts = (lines[index].text for index in reversed(range(len(lines))))
    return replace(lines, delimiter=detect_delimiter(reversed_texts))


def _read_texts(path: Path) -> Iterator[str]:
    """Yield the text in blocks of whole lines, each with its newline."""
    operation, hint = f"reading {path}", "save the matrix as .npy"
    require_memory(_COPY_COUNT * path.stat().st_size, operation, hint)
    # The size of a compressed file does not bound that of its text.
    guard, pieces = MemoryGuard(operation, hint), list[str]()
    try:
        with open_file(path, "rt", encoding="utf-8-sig") as file:
            while chunk := file.read(_CHUNK_LENGTH):
                guard.reserve(_COPY_COUNT * len(chunk))
                if end := chunk.rfind("\n") + 1:
                    yield "".join([*pieces, chunk[:end]])
                    pieces.clear()
                pieces.append(chunk[end:])
    except UnicodeDecodeError:
        raise ContentError("not UTF-8 text; save it as UTF-8 ('CSV UTF-8' in Excel)") from None
    if any(pieces):
        yield "".join([*pieces, "\n"])


def _encode_lines(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of whole lines without trailing spaces, and the newlines' offsets."""
    data = np.frombuffer(text.encode(), np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    if (data[ends - 1] == ord(" ")).any():
        return _encode_lines("\n".join([line.rstrip(" ") for line in text.split("\n")]))
    return data, ends
