"""A C function on the device, called like a Python one."""

import contextlib
import functools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from microrpc.device.remote import Remote
from microrpc.device.stopwatch import Measure, Schedule
from microrpc.errors import MicroRPCError, RemoteError, StaleHandle
from microrpc.program.arguments import check_arguments, too_large
from microrpc.program.batch import Batch
from microrpc.program.callee import Callee
from microrpc.program.signature import SCALAR_FORMATS, Signature
from microrpc.protocol import messages as m
from microrpc.timing import Timing


class Function(Callee):
    """Get one from `Session.get_function`, or from a `Module`: the constructor is private.

    One in the firmware stays valid across `reset()`.
    """

    def __init__(
        self, remote: Remote, listed_as: str, signature: Signature | None = None, /
    ) -> None:
        super().__init__(remote, listed_as, signature)
        # Where `struct` alone makes every check that plain ints and floats need, let it. It would
        # take any number for a bool.
        types = [parameter.type.name for parameter in self._signature.parameters]
        self._numbers: struct.Struct | None = None
        if all(name in SCALAR_FORMATS and name != "bool_" for name in types):
            self._numbers = struct.Struct("<" + "".join(SCALAR_FORMATS[name] for name in types))

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def signature(self) -> str:
        """Such as "add(int32 a, int32 b) -> int32", or plain C's own prototype."""
        return self._describe()

    def __repr__(self) -> str:
        return f"<function {self.signature} on remote[{self._remote.index}]>"

    def __call__(self, *args: object, call_timeout: float | None = None) -> Any:
        """Run it once, for at most `call_timeout` seconds, and return its result.

        A NumPy array may stand in for a tensor. It is copied in and, unless the parameter is
        const or the call fails, back.
        """
        timeout = self._timeout(call_timeout)
        with self._remote.lock:
            self._bind()
            if (packed := self._pack_numbers(args)) is not None:
                return self._call(packed, timeout)
            try:
                return self._run_batch([self._check_row(args)], 0, timeout)[0]
            except MicroRPCError as error:
                error.index = None
                raise

    def map(self, *columns: Iterable[object], call_timeout: float | None = None) -> list[Any]:
        """Call it once for each row of `columns`, one for each parameter, in few round trips.

        All arguments are checked first. The first call that fails raises, with its position as
        the exception's `index`; the calls before it have taken effect, and later ones do not run.
        """
        timeout = self._timeout(call_timeout)
        rows = self._rows(columns)
        with self._remote.lock:
            self._bind()
            calls = []
            for index, row in enumerate(rows):
                with _naming_the_call(index):
                    calls.append(self._check_row(row))
            results: list[Any] = []
            try:
                while len(results) < len(calls):
                    results += self._run_batch(calls, len(results), timeout)
            except MicroRPCError as error:
                if error.index is not None:
                    error.index += len(results)
                    error.add_note(f"in call {error.index} of the map")
                raise
            return results

    def time(
        self,
        *args: object,
        number: int = 1,
        repeat: int = 3,
        min_repeat_ms: float = 0,
        call_timeout: float | None = None,
    ) -> Timing:
        """Measure it on the device: one call to warm up, then `repeat` runs of `number` calls.

        `number` grows until a run takes `min_repeat_ms`, and `call_timeout` limits each run. Arrays
        are copied in once, and are neither restored between calls nor copied back.
        """
        schedule = Schedule.check(number, repeat, min_repeat_ms)
        with self._stopwatch(args, call_timeout) as measure:
            return schedule.run(measure)

    @contextlib.contextmanager
    def _stopwatch(self, args: Sequence[object], call_timeout: float | None) -> Iterator[Measure]:
        remote, timeout = self._remote, self._timeout(call_timeout)
        with remote.lock:
            self._bind()
            checked = self._check_row(args)
            if ".time" not in remote.signatures:
                raise RemoteError(
                    f"the firmware on {remote.info.board} cannot time functions. Add the part"
                    " that microrpc/timer.h describes."
                )
            with self._staged(checked) as packed:
                yield functools.partial(self._measure, packed, timeout)

    @contextlib.contextmanager
    def _staged(self, call: Any) -> Iterator[bytes]:
        """Keep a call's arrays on the device for a while. Gives its packed arguments."""
        batch = Batch(self._remote, self._number, self.name, self._result_size)
        try:
            batch.add(call)
            yield batch.upload(self._doing)
        finally:
            batch.release()

    def _pack_numbers(self, args: Sequence[object]) -> bytes | None:
        """The quick way. It gives None for all that it is not sure of, errors included."""
        if self._numbers is None or self._numbers.size > self._room:
            return None
        for value in args:
            if type(value) is not int and type(value) is not float:
                return None
        try:
            return self._numbers.pack(*args)
        except (struct.error, OverflowError):
            return None

    def _rows(self, columns: Sequence[Iterable[object]]) -> list[tuple[object, ...]]:
        wanted = len(self._signature.parameters)
        if len(columns) != wanted or not wanted:
            raise TypeError(
                f"map takes one sequence for each parameter, and at least one: {self.signature}"
                f" has {wanted}, but got {len(columns)}"
            )
        lists = [list(column) for column in columns]
        if len(set(lengths := [len(column) for column in lists])) > 1:
            raise ValueError(f"map needs sequences of one length, but got lengths {lengths}")
        return list(zip(*lists, strict=True))

    def _check_row(self, row: Sequence[object]) -> Any:
        """What `_run_batch` needs for one call."""
        if (packed := self._pack_numbers(row)) is not None:
            return [packed]
        arguments = check_arguments(self._signature, row, self._remote)
        size = sum(len(argument) for argument in arguments if isinstance(argument, bytes))
        if size > self._room:
            raise too_large(self.name, size, self._room, self._remote)
        return arguments

    def _run_batch(self, calls: list[Any], start: int, timeout: float) -> list[Any]:
        """Make as many of the calls from `start` on as one request holds.

        An error's `index` counts from `start`.
        """
        batch = Batch(self._remote, self._number, self.name, self._result_size)
        try:
            while start + batch.calls < len(calls) and batch.add(calls[start + batch.calls]):
                pass
            job = batch.run(self._doing, timeout)
            if job.result_kind != m.OK:
                failure = self._failure(job, batch.calls, timeout)
                if failure.index:
                    batch.fetch(failure.index, self._doing)
                    batch.copy_back(failure.index)
                raise failure
            results = self._results(job, batch.calls)
            batch.copy_back(batch.calls)
            return results
        except MicroRPCError as error:
            if batch.calls <= 1:
                error.index = 0
            raise
        finally:
            batch.release()


@contextlib.contextmanager
def _naming_the_call(index: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError, StaleHandle) as error:
        error.args = (f"call {index} of the map: {error}",)
        vars(error)["index"] = index
        raise
