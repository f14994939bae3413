"""What the device prints during a test."""

from collections import deque

_MOST_LINES = 1000  # a function that hangs in a loop with a printf makes millions


class Output:
    def __init__(self) -> None:
        self.lines: list[str] = []
        """The test's own list, which it may change."""
        self._unreported: deque[str] = deque(maxlen=_MOST_LINES)
        self._count = 0

    def add(self, line: str) -> None:
        self.lines.append(line)
        self._unreported.append(line)
        self._count += 1

    def take_for_report(self) -> str:
        """The lines since this was last called."""
        dropped = self._count - len(self._unreported)
        lines = [f"[microrpc: {dropped:,} earlier lines are left out]"] if dropped else []
        lines += self._unreported
        self._unreported.clear()
        self._count = 0
        return "\n".join(lines)

    def clear(self) -> None:
        self.lines.clear()
        self.take_for_report()
