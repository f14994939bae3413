"""How long a function took on the device."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """What `Function.time` measured. Seconds are for one call, and virtual on an emulator."""

    samples: tuple[float, ...]
    """Ticks a call, for each repeat."""
    unit: str
    """Of a tick: "cycles" on silicon, "instructions" on an emulator, "ns" on the native board."""
    ticks_per_second: int
    number: int
    """The calls in each repeat, after `min_repeat_ms` has raised it."""
    stack_bytes: int | None
    """The most stack that one call used. None if the firmware cannot tell."""

    @property
    def ticks(self) -> float:
        """The median of `samples`."""
        return statistics.median(self.samples)

    @property
    def results(self) -> tuple[float, ...]:
        """Seconds a call, for each repeat."""
        return tuple(sample / self.ticks_per_second for sample in self.samples)

    @property
    def mean(self) -> float:
        return statistics.mean(self.results)

    @property
    def median(self) -> float:
        return statistics.median(self.results)

    @property
    def min(self) -> float:
        return min(self.results)

    @property
    def max(self) -> float:
        return max(self.results)

    @property
    def std(self) -> float:
        return statistics.pstdev(self.results)

    def __str__(self) -> str:
        text = f"{format_ticks(self.ticks)} {self.unit} a call"
        if self.unit == "cycles":
            text += f" ({self.median * 1e6:,.2f} us)"
        low, high = format_ticks(min(self.samples)), format_ticks(max(self.samples))
        if low != high:
            text += f", from {low} to {high}"
        return text if self.stack_bytes is None else f"{text}, {self.stack_bytes:,} B of stack"


def format_ticks(ticks: float) -> str:
    """With a decimal only where it matters."""
    return f"{ticks:,.1f}".removesuffix(".0") if ticks < 1000 else f"{ticks:,.0f}"
