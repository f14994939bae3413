"""Calls of one function that travel in one request. A single call is a batch of one."""

import functools
from typing import Any, Self

import numpy as np

from microrpc.device.entry import Entry
from microrpc.device.stopwatch import Sample, Schedule
from microrpc.elf.c_types import CType
from microrpc.errors import DeviceError, OutOfMemory
from microrpc.program.arguments import Arguments
from microrpc.program.layout import dtype_of
from microrpc.program.staging import Stage
from microrpc.protocol.job import Job, Span
from microrpc.timing import Timing


class Results:
    """How the results of one type come back."""

    def __init__(self, ctype: CType) -> None:
        self._type = ctype
        self.size = None if ctype.kind == "bytes" else 0 if ctype.is_record else ctype.size
        """Of each, in the answer. A struct is written to memory instead."""

    @functools.cached_property
    def _dtype(self) -> np.dtype[Any]:
        return dtype_of(self._type)

    def decode(self, data: bytes | bytearray, count: int) -> list[Any]:
        if self.size is None:
            return [bytes(data)]
        results: list[Any] = np.frombuffer(data, self._dtype).tolist() if data else [None] * count
        return results


class Batch:
    """Gives the same results as making its calls one by one. Use it in a `with` block."""

    def __init__(self, entry: Entry, results: Results) -> None:
        self._entry, self._results, self._remote = entry, results, entry.remote
        self._stage = Stage(entry.remote)
        self._packed: list[bytes] = []
        self._size = 0
        self._alone: Arguments | None = None

    def __len__(self) -> int:
        return len(self._packed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stage.release()
        if self._alone:
            self._alone.release()

    def add(self, call: Arguments | bytes) -> bool:
        """Add a call, or return False if it must wait for the next batch. The first never does."""
        index, each = len(self), self._results.size
        if index and (
            self._alone or each is None or (index + 1) * (each or 1) > self._remote.capacity
        ):
            return False
        if isinstance(call, Arguments):
            if index and (call.alone or self._stage.conflicts(call.host_data)):
                return False
            self._alone = call if call.alone else None
        try:
            packed = call if isinstance(call, bytes) else call.pack(self._stage, index)
            self._entry.check_fits(self._size + len(packed), index + 1)
        except (OutOfMemory, ValueError):
            if not index:
                raise
            self._stage.release(index)
            return False
        self._packed.append(packed)
        self._size += len(packed)
        return True

    def run(self, timeout: float) -> list[Any]:
        """Copy the arrays in, make the calls, and copy back the outputs of those that succeed."""
        entry, stage, alone = self._entry, self._stage, self._alone
        reads = stage.reads() + (alone.reads() if alone else [])
        try:
            data = entry.run(self._packed, self._results.size, timeout, self._writes(), reads)
        except DeviceError as error:
            if error.index:
                stage.release(error.index)
                self._copy([], stage.reads())
                stage.finish(entry.context)
            raise
        return self._finish(self._results.decode(data, len(self)), copy_back=True)

    def time(self, schedule: Schedule, timeout: float, restore: bool) -> Timing:
        """Time its one call. To `restore` is to copy the arrays in again before each run."""
        writes = self._writes()

        def measure(number: int, with_stack: bool) -> Sample:
            nonlocal writes
            self._copy(writes, [])
            writes = self._writes(restore=True) if restore else []
            return self._entry.measure(self._packed[0], timeout, number, with_stack)

        timing = schedule.run(measure)
        self._copy(
            [], self._stage.reads(only_guards=True) + (self._alone.reads() if self._alone else [])
        )
        self._finish([None], copy_back=False)
        return timing

    def _writes(self, restore: bool = False) -> list[Span]:
        in_place = self._alone.in_place if self._alone else []
        return self._stage.writes(restore) + [span for a in in_place for span in a.writes]

    def _copy(self, writes: list[Span], reads: list[Span]) -> None:
        if writes or reads:
            self._remote.run(Job(writes, None, reads), self._entry.doing)

    def _finish(self, results: list[Any], copy_back: bool) -> list[Any]:
        home = self._entry.code or self._remote.epoch
        if self._alone:
            results = [self._alone.conclude(self._stage, home, results[0])]
        try:
            self._stage.finish(self._entry.context, copy_back)
        except DeviceError as error:
            results.clear()  # a pointer or a struct, which the traceback would keep
            if (error.index or 0) < len(self) - 1:
                error.add_note(f"{len(self) - 1 - (error.index or 0)} later calls had run too")
            raise
        return results
