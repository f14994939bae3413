"""A progress bar for transfers that turn out to be long, on a terminal only."""

import sys
from typing import TYPE_CHECKING

from microrpc.protocol.job import Job

if TYPE_CHECKING:
    from rich.progress import Progress

_APPEARS_AFTER = 0.5
_REDRAWN_EVERY = 0.1
_SMALLEST_SIZE = 1024


class ProgressBar:
    def __init__(self, job: Job, label: str) -> None:
        self._job = job
        self._label = label
        self._draw_at: float | None = None
        self._progress: Progress | None = None

    @classmethod
    def if_wanted(cls, job: Job, label: str) -> "ProgressBar | None":
        try:
            wanted = job.size >= _SMALLEST_SIZE and sys.stderr.isatty()
        except (AttributeError, ValueError):  # replaced by something else, or closed
            wanted = False
        return cls(job, label) if wanted else None

    def update(self, now: float) -> None:
        if self._draw_at is None:
            self._draw_at = now + _APPEARS_AFTER
        if now >= self._draw_at:
            self._draw_at = now + _REDRAWN_EVERY
            progress = self._progress or self._open()
            done = min(self._job.moved, self._job.size)
            progress.update(progress.task_ids[0], completed=done, refresh=True)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()

    def _open(self) -> "Progress":
        from rich import progress as p
        from rich.console import Console

        self._progress = progress = p.Progress(
            p.TextColumn("{task.description}", markup=False),
            p.BarColumn(),
            p.TaskProgressColumn(),
            p.DownloadColumn(),
            p.TransferSpeedColumn(),
            p.TimeRemainingColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        progress.add_task(self._label, total=self._job.size, completed=self._job.moved)
        progress.start()
        return progress
