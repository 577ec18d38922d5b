"""The `fastamp` command."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Exit, Option, Typer

from fastamp.version import __version__
from fastamp_kernels.jit import check_jit_enabled

from . import plot
from .compare import predict_scores, simulate_estimators
from .estimation import estimate
from .sweeps import reproduce_figure, sweep_grid

_COLLECTION_THRESHOLD = 500_000

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("simulate")(simulate_estimators)
app.command("predict")(predict_scores)
app.command("estimate")(estimate)
app.command("sweep")(sweep_grid)
app.command("figure")(reproduce_figure)
app.add_typer(plot.app, name="plot")


def _print_version(enabled: bool) -> None:
    if enabled:
        print(f"fastamp {__version__}")
        raise Exit


@app.callback()
def _check_environment(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Approximate message passing for spiked matrices with rotationally invariant noise."""
    check_jit_enabled()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Invalid input prints a one-line error, without a traceback."""
    if arguments is None:  # the process is this command's own
        # Numba's compiler allocates millions of objects that stay reachable until the exit.
        gc.set_threshold(_COLLECTION_THRESHOLD)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label or a path can contain characters outside the console's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="fastamp")
    except (ValueError, TypeError, OSError, MemoryError, RuntimeError) as error:
        print(f"error: {' '.join(str(error).split()) or type(error).__name__}", file=sys.stderr)
        sys.exit(1)
