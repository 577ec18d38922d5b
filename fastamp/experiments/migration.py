"""Convert the rows of a `fastamp-sweep-1` file to the current format."""

from itertools import count
from pathlib import Path

import numpy as np

from fastamp.execution import state_evolution
from fastamp.io.atomic import write_atomically

from .grid import Cell, remove_addresses
from .sweep_file import FORMAT
from .table import Row
from .trials import Settings

_FORMAT_1_VERSION = "0.1.0"
# By the third step an algorithm has used its denoiser, its Onsager terms and its memory.
_COMPARED_STEP_COUNT = 3
# A saved standard error has 11 degrees of freedom, so two independent Monte Carlo values differ
# by ten of them with probability 2e-5. The other methods are accurate to the absolute tolerance.
_STANDARD_ERROR_COUNT, _ABSOLUTE_TOLERANCE = 10, 1e-6


def migrate_row(row: Row) -> Row:
    """Convert a row. Its digest cannot be recomputed, so `cell` is empty until it is matched."""
    names = {
        name: row[name] and remove_addresses(row[name]) for name in ("noise", "prior", "algorithm")
    }
    return (
        row | names | {"cell": None, "probe": None, "version": _FORMAT_1_VERSION, "format": FORMAT}
    )


def has_same_prediction(row: Row, cell: Cell, settings: Settings) -> bool:
    """Check whether the first steps of a migrated row's prediction match those of `cell`."""
    curves = row["curves"]
    if "theory_mse" not in curves:
        return True
    step_count = min(len(curves["theory_mse"]), _COMPARED_STEP_COUNT)
    try:
        prediction = state_evolution(
            cell.model,
            cell.algorithm,
            init=settings.init,
            iterations=step_count,
            tol=0,
            rng=settings.seed,
        )
    except ValueError:
        return False
    for score in ("overlap", "mse"):
        actual = getattr(prediction, score)
        saved, standard_error = (
            np.array(curves[f"theory_{score}{suffix}"][: len(actual)]) for suffix in ("", "_error")
        )
        tolerance = _STANDARD_ERROR_COUNT * standard_error + _ABSOLUTE_TOLERANCE * (1 + abs(saved))
        if np.any(abs(actual - saved) > tolerance):
            return False
    return True


def write_backup(path: Path) -> None:
    """Copy the file to NAME.bak, or to NAME.2.bak and so on if that has other contents."""
    contents = path.read_bytes()
    for number in count(1):
        backup = path.with_name(f"{path.name}{f'.{number}' if number > 1 else ''}.bak")
        if not backup.exists(follow_symlinks=False):
            with write_atomically(backup, permission_source=path) as temporary_path:
                temporary_path.write_bytes(contents)
            return
        if backup.is_file() and backup.read_bytes() == contents and not backup.samefile(path):
            return
