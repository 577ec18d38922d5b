"""Show a progress bar if standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any


@contextmanager
def open_progress_bar(step_count: int, enabled: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each number of completed steps, of `step_count` in all."""
    if not (enabled and step_count and _is_terminal()):
        yield lambda count: None
        return
    with _make_bar() as bar:
        yield partial(bar.advance, bar.add_task("Sweeping", total=step_count))


@contextmanager
def open_stage_bar(stages: Sequence[str]) -> Iterator[Callable[[str, int], None]]:
    """Yield a function to call with the current one of `stages` and the count of products so far.

    The stages differ in length, so the bar shows the elapsed time and predicts none.
    """
    if not _is_terminal():
        yield lambda stage, product_count: None
        return
    from rich.progress import BarColumn, TimeElapsedColumn

    with _make_bar("{task.description}", BarColumn(), TimeElapsedColumn()) as bar:
        task = bar.add_task(stages[0].capitalize(), total=len(stages))

        def report_stage(stage: str, product_count: int) -> None:
            description = stage.capitalize() + f", product {product_count:,}" * bool(product_count)
            bar.update(task, description=description, completed=stages.index(stage))

        yield report_stage


def _is_terminal() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


def _make_bar(*columns: Any) -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
