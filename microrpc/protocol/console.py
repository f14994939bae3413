"""Turn a device's log frames and stray text into lines."""

from microrpc.protocol.events import Printed
from microrpc.text import printable

LONGEST_LINE = 4096


class Console:
    def __init__(self) -> None:
        self._line = b""
        self._next_count: int | None = None

    def take(self, printed: Printed) -> list[str]:
        """The lines that this completes. LOG frames are counted, so a lost one leaves a gap."""
        lines = []
        if (count := printed.log_count) is not None:
            missing = 0 if self._next_count is None else (count - self._next_count) & 0xFF
            self._next_count = (count + 1) & 0xFF
            if missing:
                lines = [*self.flush(), f"[microrpc: log frames lost here: {missing}]"]
        *whole, self._line = (self._line + printed.data).split(b"\n")
        lines += [piece for line in whole for piece in _pieces(line)]
        return lines + self.flush() if len(self._line) > LONGEST_LINE else lines

    def flush(self) -> list[str]:
        """A line that has no line break yet."""
        line, self._line = self._line, b""
        return _pieces(line) if line else []

    def restart(self) -> None:
        """Note that the device has started again, and its count with it."""
        self._next_count = None


def _pieces(line: bytes) -> list[str]:
    line = line.strip(b"\r")
    return [printable(line[i : i + LONGEST_LINE]) for i in range(0, len(line) or 1, LONGEST_LINE)]
