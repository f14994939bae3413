"""How the keeper's main thread sleeps, and is told to stop."""

import contextlib
import queue

from microrpc.errors import Disconnected


class Alarm:
    """`ring` and `stop` are safe in any thread, and in a signal handler."""

    def __init__(self) -> None:
        self._rings: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._reason: str | None = None

    def ring(self) -> None:
        self._rings.put(None)

    def stop(self, reason: str) -> None:
        self._reason = self._reason or reason
        self.ring()

    def sleep(self, seconds: float) -> None:
        """Return early if it has rung since the last sleep. After `stop`, raise Disconnected."""
        with contextlib.suppress(queue.Empty):
            self._rings.get(timeout=0 if self._reason else max(seconds, 0))
            while True:
                self._rings.get_nowait()
        if self._reason:
            raise Disconnected(self._reason)
