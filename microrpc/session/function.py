"""A C function on the device, called like a Python one."""

import contextlib
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from microrpc.errors import DeviceError, LinkError, MicroRPCError, RemoteError, StaleHandle
from microrpc.options import check_seconds
from microrpc.protocol import messages as m
from microrpc.protocol.job import Call, Job, argument_capacity
from microrpc.protocol.trap import Cause, read_trap
from microrpc.session.arguments import check_arguments
from microrpc.session.batch import Batch, too_large
from microrpc.session.faults import explain
from microrpc.session.remote import Remote
from microrpc.session.signature import SCALAR_FORMATS, Signature
from microrpc.session.stopwatch import ANSWER, Measure, Plan, Sample
from microrpc.session.timing import Timing
from microrpc.text import printable


class Function:
    """Get one from `Session.get_function`. It stays valid across `reset()`."""

    def __init__(self, remote: Remote, row: str, signature: Signature | None = None) -> None:
        """`row` is its name in the firmware's table."""
        self._remote = remote
        self._row, self._text = row, remote.signatures[row][1]
        self._signature = signature = signature or Signature.parse(self._text)
        self._doing = f"calling {signature.name}"
        self._generation: int | None = None

        # Where `struct` alone makes every check that plain ints and floats need, let it.
        formats = [SCALAR_FORMATS.get(p.type.name, "?") for p in signature.parameters]
        self._numbers = None if "?" in formats else struct.Struct("<" + "".join(formats))

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def signature(self) -> str:
        """Such as "add(int32 a, int32 b) -> int32"."""
        return str(self._signature)

    def __repr__(self) -> str:
        return f"<function {self.signature} on remote[{self._remote.index}]>"

    def __call__(self, *args: object, call_timeout: float | None = None) -> Any:
        """Run it once, for at most `call_timeout` seconds, and return its result.

        A NumPy array may stand in for a tensor. It is copied in and, unless the parameter is
        const or the call fails, back.
        """
        remote = self._remote
        timeout = self._timeout(call_timeout)
        try:
            with remote.lock:
                self._bind()
                packed = self._pack_numbers(args)
                if packed is None:
                    return self._run_batch([self._check_row(args)], 0, timeout)[0]
                job = Job((), Call(self._number, 1, packed, self._result_size, timeout))
                remote.run(job, self._doing)
                if job.result_kind != m.OK:
                    raise self._failure(job, 1, timeout)
                return self._results(job, 1)[0]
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
        plan = Plan.check(number, repeat, min_repeat_ms)
        with self._stopwatch(args, call_timeout) as measure:
            return plan.run(measure)

    @contextlib.contextmanager
    def _stopwatch(self, args: Sequence[object], call_timeout: float | None) -> Iterator[Measure]:
        remote, timeout = self._remote, self._timeout(call_timeout)

        def measure(number: int, with_stack: bool) -> Sample:
            row = remote.signatures[".time"][0]
            request = m.varint(self._number) + m.varint(number) + bytes([with_stack]) + packed
            if len(request) > (room := argument_capacity(remote.capacity, row, 1)):
                raise too_large(self.name, len(request), room, remote)
            job = Job((), Call(row, 1, request, ANSWER.size, timeout, timed=True))
            remote.run(job, f"timing {self.name}")
            if job.result_kind != m.OK:
                error = self._failure(job, 1, timeout)
                error.index = None
                raise error
            try:
                return Sample.parse(job.result, number)
            except m.ProtocolViolation as violation:
                raise LinkError(f"the firmware breaks the protocol: {violation}") from None

        with remote.lock:
            self._bind()
            checked = self._check_row(args)
            if ".time" not in remote.signatures:
                raise RemoteError(
                    f"the firmware on {remote.info.board} cannot time functions. Add the part"
                    " that microrpc/timer.h describes."
                )
            with self._staged(checked) as packed:
                yield measure

    @contextlib.contextmanager
    def _staged(self, call: Any) -> Iterator[bytes]:
        """Keep a call's arrays on the device for a while. Gives its packed arguments."""
        batch = Batch(self._remote, self._number, self.name, self._result_size)
        try:
            batch.add(call)
            yield batch.upload(self._doing)
        finally:
            batch.release()

    def _timeout(self, call_timeout: float | None) -> float:
        if call_timeout is None:
            return self._remote.link.settings.call_timeout
        return check_seconds("call_timeout", call_timeout)

    def _bind(self) -> None:
        """Find the function again if the device has restarted, perhaps with other firmware."""
        remote = self._remote
        remote.ready()
        if self._generation == remote.generation:
            return
        number, text = remote.signatures.get(self._row, (0, None))
        if text != self._text:
            raise StaleHandle(
                f"the firmware that is now on the device (build {remote.info.build_id}) has no"
                f" {self.signature}"
            )
        if problem := self._problem():
            raise TypeError(f"cannot call {self.signature}: {problem}.")
        result = self._signature.result
        unknown_size = remote.capacity if result.name == "bytes" else 0
        self._result_size = result.scalar.size if result.scalar else unknown_size
        self._number = number
        self._room = argument_capacity(remote.capacity, number, 1)
        self._generation = remote.generation

    def _problem(self) -> str | None:
        unknown = self._signature.unknown_type
        return unknown and f"this microrpc does not know the type {unknown!r}. Upgrade microrpc"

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
        """Make as many of the calls from `start` on as one request holds."""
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
            if error.index is not None or batch.calls <= 1:
                error.index = start + (error.index or 0)
            raise
        finally:
            batch.release()

    def _results(self, job: Job, calls: int) -> list[Any]:
        data, result = job.result, self._signature.result
        if result.scalar:
            if len(data) == calls * result.scalar.size:
                return [value for (value,) in result.scalar.iter_unpack(data)]
        elif result.name == "bytes":
            size, start = self._leading_number(job)
            if start + size == len(data):
                return [bytes(data[start:])]
        elif not data:
            return [None] * calls
        raise self._nonsense(job)

    def _failure(self, job: Job, calls: int, timeout: float) -> DeviceError:
        index, start = self._leading_number(job)
        if index >= calls:
            raise self._nonsense(job)
        link, body = self._remote.link, bytes(job.result)
        failed = f"{self.name} failed on {link.transport.name}"
        error: DeviceError
        if job.result_kind == m.TRAPPED:
            try:
                trap = read_trap(body, start)
            except m.ProtocolViolation:
                raise self._nonsense(job) from None
            locate = self._remote.locator()
            error = explain(trap, f"{self._doing} on {link.transport.name}", timeout, locate)
            if trap.cause == Cause.STACK_OVERFLOW:  # which can leave no trace of its place
                error.function = error.function or self.name
        elif job.result_kind == m.FAILED:
            error = RemoteError(f"{failed}: {printable(body[start:])}")
        else:
            error = RemoteError(f"{failed}: it refused its arguments: {m.refusal(job.result_kind)}")
        error.index = index
        return error

    def _leading_number(self, job: Job) -> tuple[int, int]:
        try:
            (number,), end = m.read_varints(bytes(job.result[: m.MAX_VARINT_SIZE]), 1)
        except m.ProtocolViolation:
            raise self._nonsense(job) from None
        return number, end

    def _nonsense(self, job: Job) -> LinkError:
        return LinkError(
            f"the firmware breaks the protocol: it sent {len(job.result):,} B that are no result of"
            f" {self._signature}. Flash the board again."
        )


@contextlib.contextmanager
def _naming_the_call(index: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError, StaleHandle) as error:
        error.args = (f"call {index} of the map: {error}",)
        vars(error)["index"] = index
        raise
