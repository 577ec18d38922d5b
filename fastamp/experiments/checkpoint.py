"""Resume a sweep from its output file, and append to that file under a lock."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from fastamp.io.atomic import write_atomically
from fastamp.version import __version__

from .grid import Cell
from .migration import has_same_prediction, migrate_row, write_backup
from .probes import Prober, are_probes_close, probe_sampler
from .sweep_file import (
    FORMAT,
    FORMAT_1,
    HEADERS,
    RECTANGULAR_FORMAT,
    TRIAL_FORMAT,
    check_regular_file,
    encode_rows,
    read_rows,
    resolve_per_trial,
)
from .table import Row, get_row_key, is_rectangular, select_columns
from .trials import Settings


class Checkpoint:
    """Manage a sweep's output file. `completed_rows` maps each resumed cell to its saved row."""

    def __init__(
        self, path: Path, settings: Settings, cells: Sequence[Cell], per_trial: bool
    ) -> None:
        self._path, self._settings = path, settings
        rows = read_rows(path) if path.exists() else []
        self._probe_sampler = cache(partial(probe_sampler, settings.sampler))
        self._check_settings(rows)
        #: Whether new rows need their trials. A file that has trials stays in that format.
        self.per_trial = resolve_per_trial(rows, per_trial or None, path)
        self._needs_backup = any(row["format"] == FORMAT_1 for row in rows)
        self._rows = [migrate_row(row) for row in rows] if self._needs_backup else rows
        has_rectangular = any(map(is_rectangular, [*rows, *(cell.key_columns for cell in cells)]))
        summary_format = RECTANGULAR_FORMAT if has_rectangular else FORMAT
        self._format = TRIAL_FORMAT if self.per_trial else summary_format
        prober = Prober(settings.iterations)
        self._probes = {
            cell: prober.compute_probe(cell.custom_objects) + self._probe_sampler(cell.n)
            for cell in cells
        }
        matches = self._match_rows([row for row in self._rows if not row["error"]])
        self._pending_keys = {
            get_row_key(cell.key_columns) for cell in cells if cell not in matches
        }
        nested_fields = ["curves", *["trial_rows"] * self.per_trial]
        self.completed_rows = {
            cell: {name: row[name] for name in [*select_columns([row]), *nested_fields]}
            for cell, row in matches.items()
        }

    def prepare_file(self) -> None:
        """Rewrite the file in the current format, without a truncated line or rows to retry."""
        path = self._path
        retained_rows = [row for row in self._rows if get_row_key(row) not in self._pending_keys]
        contents = HEADERS[self._format] + encode_rows(retained_rows, self._format)
        if self._needs_backup:
            write_backup(path)
        if not path.exists() or path.read_bytes() != contents:
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(contents)

    def append_rows(self, rows: Mapping[Cell, Row]) -> None:
        """Append the rows of completed cells, and flush them to disk."""
        metadata = {"settings": str(self._settings), "version": __version__}
        contents = encode_rows(
            (row | metadata | self._get_identity(cell) for cell, row in rows.items()), self._format
        )
        with self._path.open("ab") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())

    def _get_identity(self, cell: Cell) -> Row:
        return {"cell": cell.digest, "probe": self._probes[cell]}

    def _check_settings(self, rows: list[Row]) -> None:
        requested = str(self._settings).split()
        for row in rows:
            if (saved := (row["settings"] or "").split()) != requested:
                raise ValueError(
                    f"{self._path} contains a sweep with {_format_difference(saved, requested)}, "
                    f"but this sweep has {_format_difference(requested, saved)}; use the same "
                    "settings or another file"
                )
            # A function that produced no scores may be corrected.
            has_scores = any(item["mse"] is not None for item in row.get("trial_rows", [row]))
            probe = self._probe_sampler(row["n"]) if has_scores else ()
            if probe and not are_probes_close((row["probe"] or ())[-len(probe) :], probe):
                raise ValueError(
                    f"{self._path} contains a sweep whose sampler returned different noise; use "
                    "the same function or another file"
                )

    def _match_rows(self, rows: list[Row]) -> dict[Cell, Row]:
        """Match cells to rows by digest and probe, preferring rows with equal key columns."""
        rows_by_key: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
        for row in rows:
            rows_by_key[get_row_key(row)].append(row)
        matches: dict[Cell, Row] = {}
        for cell in self._probes:
            if match := self._match_row(cell, rows_by_key[get_row_key(cell.key_columns)]):
                matches[cell] = match

        matched_ids = {id(row) for row in matches.values()}
        rows_by_digest: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if id(row) not in matched_ids:
                rows_by_digest[row["cell"]].append(row)
        for cell in self._probes:
            if cell in matches:
                continue
            if match := self._match_row(cell, rows_by_digest[cell.digest]):
                matches[cell] = match
            elif rows_by_key[get_row_key(cell.key_columns)]:
                raise ValueError(
                    "{path} contains {algorithm} for {noise} and {prior} with different parameters "
                    "or behavior; use a new label or file".format(
                        path=self._path, **cell.key_columns
                    )
                )
        return matches

    def _match_row(self, cell: Cell, candidates: list[Row]) -> Row | None:
        """Return the first matching row. A migrated row is assigned the cell's identity."""
        for row in candidates:
            if row["cell"] is None and has_same_prediction(row, cell, self._settings):
                row.update(self._get_identity(cell))
            if row["cell"] == cell.digest and are_probes_close(
                row["probe"] or (), self._probes[cell]
            ):
                return row
        return None


@contextmanager
def open_checkpoint(
    path: Path, settings: Settings, cells: Sequence[Cell], per_trial: bool
) -> Iterator[Checkpoint]:
    """Lock and read a sweep's file, and prepare it for appending. A rejected file is unchanged."""
    from filelock import FileLock, Timeout

    resolved_path = path.resolve()
    if not resolved_path.parent.is_dir():
        raise FileNotFoundError(
            f"the directory of {path} does not exist; create it or choose another"
        )
    check_regular_file(path)
    existing_paths = filter(Path.exists, (resolved_path.parent, resolved_path))
    if not all(os.access(existing_path, os.W_OK) for existing_path in existing_paths):
        checkpoint = Checkpoint(path, settings, cells, per_trial)
        if len(checkpoint.completed_rows) < len(cells):
            raise PermissionError(f"{path} or its directory is read-only; choose another file")
        yield checkpoint
        return
    with ExitStack() as stack:
        # The lock is a separate file, since replacing the output file would release a lock on it.
        lock_path = resolved_path.with_name(f".{resolved_path.name}.lock")
        try:
            stack.enter_context(FileLock(lock_path, blocking=False))
        except Timeout:
            raise BlockingIOError(
                f"{path} is locked by another sweep; wait for it to finish or choose another file"
            ) from None
        checkpoint = Checkpoint(path, settings, cells, per_trial)
        checkpoint.prepare_file()
        yield checkpoint


def _format_difference(items: list[str], excluded_items: list[str]) -> str:
    return " ".join(item for item in items if item not in excluded_items)
