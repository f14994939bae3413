"""A thread that takes orders, and that Ctrl-C can reach."""

import contextlib
import ctypes
import queue
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Worker:
    """Runs tasks in turn until `stop`, then `last`. An exception that escapes goes to `failed`."""

    def __init__(
        self, failed: Callable[[BaseException], None], last: Callable[[], None] = lambda: None
    ) -> None:
        self._failed, self._last = failed, last
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._stopped = self._exposed = False
        # A daemon, since one that waits for a farm's place must not keep the program alive.
        self._thread = threading.Thread(target=self._run, name="microrpc tune", daemon=True)

    def submit(self, task: Callable[[], None]) -> None:
        if self._thread.ident is None:
            self._thread.start()
        self._tasks.put(task)

    def interruptibly(self, action: Callable[[], T]) -> T:
        """For a task: do something that `stop` may break into with KeyboardInterrupt.

        Sessions are made to survive that anywhere, and they stop the function on the device.
        """
        try:
            with self._lock:
                if self._stopped:
                    raise KeyboardInterrupt
                self._exposed = True
            return action()
        finally:
            with self._lock:  # the exception, if one was sent, lands by the end of this block
                self._exposed = False

    def stop(self) -> None:
        with self._lock:
            self._tasks.put(None)
            if self._exposed and not self._stopped and self._thread.ident:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._thread.ident), ctypes.py_object(KeyboardInterrupt)
                )
            self._stopped = True

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(seconds, 0))

    def _run(self) -> None:
        try:
            with contextlib.suppress(KeyboardInterrupt):
                while (task := self._tasks.get()) and not self._stopped:
                    task()
        except BaseException as error:
            self._failed(error)
        finally:
            self._last()
