"""A progress bar for transfers that turn out to be long, on a terminal only."""

import contextlib
import sys
import time
from collections.abc import Generator

from microrpc.protocol.job import Job

_APPEARS_AFTER = 0.5
_REDRAWN_EVERY = 0.1
_SMALLEST_SIZE = 1024


def progress_of(job: Job, label: str) -> Generator[None, None, None]:
    """Advance it as the job goes on, and close it afterwards."""
    draw_at, on_terminal = time.monotonic() + _APPEARS_AFTER, False
    with contextlib.suppress(AttributeError, ValueError):  # replaced by something else, or closed
        on_terminal = job.size >= _SMALLEST_SIZE and sys.stderr.isatty()
    while not on_terminal or time.monotonic() < draw_at:
        yield

    from rich import progress as p
    from rich.console import Console

    columns = p.TextColumn("{task.description}", markup=False), p.BarColumn()
    figures = p.TaskProgressColumn(), p.DownloadColumn(), p.TransferSpeedColumn()
    with p.Progress(
        *(*columns, *figures, p.TimeRemainingColumn()),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(label, total=job.size, completed=job.moved)
        while True:
            if (now := time.monotonic()) >= draw_at:
                draw_at = now + _REDRAWN_EVERY
                bar.update(task, completed=min(job.moved, job.size), refresh=True)
            yield
