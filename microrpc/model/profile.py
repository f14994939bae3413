"""Where an inference's time goes, as a table, a CSV file or a Chrome trace."""

import csv
import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

from microrpc.model.graph import short
from microrpc.session.timing import format_ticks
from microrpc.text import printable
from microrpc.toolchain.options import PathLike

Shapes = tuple[tuple[int, ...], ...]

_NAME_WIDTH = 24


@dataclass(frozen=True)
class Row:
    """One layer."""

    index: int
    op: str
    name: str
    input_shapes: Shapes
    output_shapes: Shapes
    ticks: float
    share: float
    """Of all the ticks, from 0 to 1."""
    macs: int
    arena_bytes: int
    """That are in use as it runs."""
    constant_bytes: int
    kernel: str
    """The C function that ran it: one of ours starts with mrpc_. "none" if it needs no code."""
    device: str


@dataclass(frozen=True)
class Profile(Sequence[Row]):
    """A row for each layer, in the order in which they run."""

    _rows: tuple[Row, ...]
    unit: str
    ticks_per_second: int

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Row, ...]: ...
    def __getitem__(self, index: int | slice) -> Row | tuple[Row, ...]:
        return self._rows[index]

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def ticks(self) -> float:
        return sum(row.ticks for row in self._rows)

    def __repr__(self) -> str:
        """The table."""
        titles = ["#", "op", "name", "input", "output", self.unit, "share", "MACs", "arena B"]
        lines = [[*titles, "const B", "kernel", "device"]]
        for row in self._rows:
            text = [row.index, row.op, short(printable(row.name), _NAME_WIDTH)]
            shapes = [_shapes(row.input_shapes[:1]), _shapes(row.output_shapes)]
            sizes = [f"{size:,}" for size in (row.macs, row.arena_bytes, row.constant_bytes)]
            times = [format_ticks(row.ticks), f"{row.share:.1%}"]
            lines.append([*map(str, text), *shapes, *times, *sizes, row.kernel, row.device])
        sizes = [
            f"{sum(row.macs for row in self._rows):,}",
            f"{max((row.arena_bytes for row in self._rows), default=0):,}",
            f"{sum(row.constant_bytes for row in self._rows):,}",
        ]
        lines.append(["", "total", "", "", "", format_ticks(self.ticks), "", *sizes, "", ""])
        return _table(lines, numeric=(0, 5, 6, 7, 8, 9))

    def save_csv(self, path: PathLike) -> None:
        """In UTF-8, with a byte order mark only if a name needs it to be read as such."""
        names = [field.name for field in dataclasses.fields(Row)]
        cells = [[*map(_cell, dataclasses.astuple(row)), self.unit] for row in self._rows]
        plain = all(str(cell).isascii() for row in cells for cell in row)
        with open(path, "w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
            csv.writer(file).writerows([[*names, "unit"], *cells])

    def save_chrome_trace(self, path: PathLike) -> None:
        """For Perfetto, or chrome://tracing. The layers lie end to end."""
        device = self._rows[0].device if self._rows else ""
        track = {"pid": 1, "tid": 1}
        events = [{"ph": "M", "name": "process_name", "args": {"name": device}, **track}]
        ticks, start = 0.0, 0
        for row in self._rows:
            # Viewers keep nanoseconds, and a rounding error would make two layers overlap.
            ticks += row.ticks
            end = round(ticks * 1e9 / self.ticks_per_second)
            times = {"ts": start / 1000, "dur": (end - start) / 1000}
            details = dataclasses.asdict(row) | {"unit": self.unit}
            name = f"{row.op} {row.name}"
            events.append(
                {"ph": "X", "name": name, "cat": "layer", **times, **track, "args": details}
            )
            start = end
        Path(path).write_text(json.dumps({"traceEvents": events}, indent=1) + "\n", "utf-8")


def _shapes(shapes: Shapes) -> str:
    return " ".join("x".join(map(str, shape)) or "scalar" for shape in shapes)


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        return _shapes(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet would take these for a formula, after a semicolon too if it splits there.
    parts = printable(value).replace("\t", "\\t").split(";")
    return ";".join("'" * part.lstrip(' "').startswith(tuple("=+-@")) + part for part in parts)


def _table(lines: list[list[str]], numeric: Sequence[int]) -> str:
    cells = [[printable(cell).replace("\t", "\\t") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if column in numeric else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in cells
    )
