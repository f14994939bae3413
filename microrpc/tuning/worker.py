"""A thread that takes orders, and whose waits for a device can be cancelled."""

import contextlib
import queue
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError

from microrpc.cancel import cancel_on


class Worker:
    """Runs tasks in turn until `stop`, then `last`. An exception that escapes goes to `failed`."""

    def __init__(
        self, failed: Callable[[BaseException], None], last: Callable[[], None] = lambda: None
    ) -> None:
        self._failed, self._last = failed, last
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._stopped = threading.Event()
        # A daemon, since one that waits for a compiler must not keep the program alive.
        self._thread = threading.Thread(target=self._run, name="microrpc tune", daemon=True)

    def submit(self, task: Callable[[], None]) -> None:
        if self._thread.ident is None:
            self._thread.start()
        self._tasks.put(task)

    def stop(self) -> None:
        """A function that the task has running on a device is stopped too."""
        self._stopped.set()
        self._tasks.put(None)

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(seconds, 0))

    def _run(self) -> None:
        try:
            with cancel_on(self._stopped), contextlib.suppress(CancelledError):
                while (task := self._tasks.get()) and not self._stopped.is_set():
                    task()
        except BaseException as error:
            self._failed(error)
        finally:
            self._last()
