"""Locating the header and the rows of a data table among titles, notes and empty margins."""

from dataclasses import dataclass, replace

import numpy as np

from fastamp.io.errors import ContentError
from fastamp.io.text.buffer import Lines
from fastamp.io.text.header import is_numeric_header
from fastamp.io.text.lines import Line
from fastamp.io.text.numbers import is_number
from fastamp.io.text.profile import Profile, is_mostly_text

_MAX_TITLE_COUNT = 100
_SUMMARY_NAMES = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass(frozen=True)
class Layout:
    """The rows of a data table, which have `width` cells each."""

    rows: Lines
    width: int
    columns: range  # without the empty margins
    names: list[str] | None  # for `columns`
    is_text: list[bool]  # for `columns`
    all_lines: Lines

    def check_blank_rows(self, values: np.ndarray) -> None:
        """Raise if a skipped line may be a sample: without names, the later rows would shift."""
        first, last = self.rows.numbers[0], self.rows.numbers[-1]
        if last - first >= len(self.rows) and np.isnan(values).any():
            for number in np.setdiff1d(np.arange(first, last), self.rows.numbers).tolist():
                line = self.all_lines[number - 1]
                if line.is_blank() and len(line.split_cells()) == self.width:
                    raise ContentError(
                        f"line {number} has only empty cells, and may be a blank row or a sample "
                        "without values; delete it, or write NA in it"
                    )


def find_layout(lines: Lines, all_lines: Lines, has_header: bool | None) -> Layout:
    """Find the table in `lines`, which are `all_lines` without comments and blank lines."""
    profile, end = Profile(lines), len(lines)
    while end > 1 and profile.is_note(lines[end - 1]):
        end -= 1
    header, rows = _split_header(lines.get_range(0, end), profile, has_header)
    if not rows:
        raise ContentError("found no rows of numbers below the header; add the values")
    if rows[-1].get_first_cell().lower().rstrip(":") in _SUMMARY_NAMES:
        raise ContentError(
            f"line {rows[-1].number} is named {rows[-1].get_first_cell()!r}, and would be "
            "analyzed as a sample; delete the summary row, or rename it"
        )
    _check_widths(rows, profile.width)
    if header is None and has_header is not False:
        header = _find_comment_header(rows[0], all_lines, profile)

    cells = header.split_cells() if header else []
    start, stop = _find_margins(rows, profile.width)
    while cells and not cells[-1] and len(cells) > stop:
        cells.pop()
    if header and len(cells) == stop - 1:
        cells.insert(0, "")
    if header and not stop <= len(cells) <= profile.width:
        raise ContentError(
            f"line {header.number} has {len(cells)} column names where {stop} are expected; "
            "write one for each column, and quote those that contain the delimiter"
        )
    # A column with a name is part of the table even if it is empty.
    start = next((index for index in range(start) if cells and cells[index]), start)
    stop = max(stop, len(cells))
    names = cells[start:] if header else None
    is_text = profile.is_text[start:stop]
    return Layout(rows, profile.width, range(start, stop), names, is_text, all_lines)


def _split_header(
    lines: Lines, profile: Profile, has_header: bool | None
) -> tuple[Line | None, Lines]:
    """Return the header, if there is one, and the rows below it."""
    top = list(lines.get_range(0, _MAX_TITLE_COUNT))
    first_row = next((index for index, line in enumerate(top) if not profile.is_note(line)), 0)
    # A title may have a number, such as "Year,2024", but it neither starts with one nor is full.
    candidates = (
        index
        for index, line in enumerate(top)
        if profile.is_full(line) or is_number(line.get_first_cell())
    )
    start = end = next(candidates, 0)
    while end < len(top) and is_mostly_text(profile.select_cells(top[end])):
        end += 1
    if has_header is False:
        return None, lines.get_range(min(start, first_row))
    if end > start:
        # Units and group labels repeat, and names do not.
        header = max(reversed(top[start:end]), key=lambda line: len(set(line.split_cells()) - {""}))
        # Below several header lines, pandas writes the name of the index on one of its own.
        has_index_line = end - start > 1 and end < len(top) and not profile.select_cells(top[end])
        return header, lines.get_range(end + has_index_line)
    rows = lines.get_range(start + 1, start + 1 + profile.sample_size)
    sample = [row for row in rows if len(row.split_cells()) == profile.width]
    if has_header or (
        sample
        and len(top[start].split_cells()) in (profile.width - 1, profile.width)
        and is_numeric_header(top[start], sample, profile.numeric_indices)
    ):
        return top[start], lines.get_range(start + 1)
    return None, lines.get_range(min(start, first_row))


def _find_comment_header(first_row: Line, all_lines: Lines, profile: Profile) -> Line | None:
    """Return a header that starts with "#", as those of `numpy.savetxt` and PLINK 2 do."""
    line = all_lines[max(first_row.number - 2, 0)]
    if not line.is_comment():
        return None
    line = replace(line, text=line.text.lstrip("# "))
    cells = line.split_cells()
    return line if len(cells) == profile.width and not any(map(is_number, cells)) else None


def _check_widths(rows: Lines, width: int) -> None:
    """Raise for a row of another width, before any column is read."""
    is_spaced = rows.delimiter == " "
    counts = rows.count_character(rows.delimiter, merges_runs=is_spaced)
    if is_spaced:
        counts -= rows.match_first_byte(" ")
    for row in rows.select(counts != width - 1):
        check_width(row, width)


def check_width(row: Line, width: int) -> None:
    if (count := len(row.split_cells())) != width:
        raise ContentError(
            f"line {row.number} has {count} cells where {width} are expected; "
            "write every row in full, with NA for a missing value"
        )


def _find_margins(rows: Lines, width: int) -> tuple[int, int]:
    """Return the range of the columns between those at either side that are empty in every row."""
    start, stop, delimiter = width, 0, rows.delimiter
    for index, text in enumerate(rows.generate_texts()):
        # Splitting a row that has the margins found so far would not narrow them.
        if text.startswith(delimiter * start) and text.endswith(delimiter * (width - stop)):
            continue
        check_width(rows[index], width)
        cells = rows[index].split_cells()
        start = next((index for index in range(start) if cells[index]), start)
        stop = next((index for index in range(width, stop, -1) if cells[index - 1]), stop)
        if (start, stop) == (0, width):
            break
    return start, stop
