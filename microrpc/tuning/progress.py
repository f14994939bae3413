"""A run's progress bar, on a terminal only."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from microrpc.timing import format_ticks
from microrpc.tuning.trial import Trial

if TYPE_CHECKING:
    from rich.console import Console

Show = Callable[[Sequence[Trial]], None]
"""Takes the trials that have finished since it was last called."""


@contextlib.contextmanager
def progress_bar(label: str, total: int) -> Iterator[Show]:
    try:
        wanted = sys.stderr.isatty()
    except (AttributeError, ValueError):  # replaced by something else, or closed
        wanted = False
    if not wanted:
        yield lambda trials: None
        return

    from rich import progress as p
    from rich.console import Console

    console = Console(file=sys.stderr)
    bar = p.Progress(
        p.TextColumn(label, markup=False),
        p.BarColumn(),
        p.MofNCompleteColumn(),
        p.TimeRemainingColumn(),
        p.TextColumn("{task.description}", markup=False),
        console=console,
        refresh_per_second=4,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("waiting for the first result", total=total)
    best, failures = None, 0

    def show(trials: Sequence[Trial]) -> None:
        nonlocal best, failures
        for trial in trials:
            failures += trial.timing is None
            if trial.timing and (best is None or trial.timing.ticks < best.ticks):
                best = trial.timing
            parts = [f"best {format_ticks(best.ticks)} {best.unit}"] if best else []
            parts += [f"{failures} failed"] if failures else []
            bar.update(task, advance=1, description=", ".join(parts))

    with bar, contextlib.redirect_stderr(_AboveTheBar(console)):
        yield show


class _AboveTheBar(io.StringIO):
    """Stands in for stderr. It is no terminal, so long transfers draw no bars of their own."""

    def __init__(self, console: "Console") -> None:
        super().__init__()
        self._console, self._unfinished = console, ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            self._console.out(line, highlight=False)
        return len(text)
