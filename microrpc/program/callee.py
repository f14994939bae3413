"""One function of the firmware's table: find it, send it packed arguments, and read its answer."""

from collections.abc import Sequence
from typing import Any

from microrpc.device.faults import explain
from microrpc.device.link import broken_protocol
from microrpc.device.remote import Remote
from microrpc.device.stopwatch import ANSWER, Sample
from microrpc.errors import DeviceError, LinkError, RemoteError, StaleHandle
from microrpc.options import check_seconds
from microrpc.program.arguments import too_large
from microrpc.program.signature import Signature
from microrpc.protocol import messages as m
from microrpc.protocol.job import Call, Job, Span, argument_capacity
from microrpc.protocol.trap import Cause, read_trap
from microrpc.text import printable


class Callee:
    """The half of a `Function` that needs no Python values. Hold the lock, and `_bind` first."""

    def __init__(
        self, remote: Remote, listed_as: str, signature: Signature | None = None, /
    ) -> None:
        """`listed_as` is its name in the table, whose signature it has unless given another."""
        self._remote = remote
        self._listed_as = listed_as
        self._listed_signature = remote.signatures[listed_as].text
        self._signature = signature or Signature.parse(self._listed_signature)
        self._doing = f"calling {self._signature.name}"
        self._generation: int | None = None

    def _describe(self) -> str:
        return str(self._signature)

    def _problem(self) -> str | None:
        """Why it cannot be called, if it cannot."""
        unknown = self._signature.unknown_type
        return unknown and f"this microrpc does not know the type {unknown!r}. Upgrade microrpc"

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
        listing = remote.signatures.get(self._listed_as)
        if listing is None or listing.text != self._listed_signature:
            raise StaleHandle(
                f"the firmware that is now on the device (build {remote.info.build_id}) has no"
                f" {self._describe()}"
            )
        if problem := self._problem():
            raise TypeError(f"cannot call {self._describe()}: {problem}.")
        self._number = listing.number
        self._result_size = self._largest_result()
        self._room = argument_capacity(remote.capacity, listing.number, 1)
        self._generation = remote.generation

    def _largest_result(self) -> int:
        result = self._signature.result
        if result.scalar:
            return result.scalar.size
        return self._remote.capacity if result.name == "bytes" else 0

    def _call(
        self, packed: bytes, timeout: float, writes: Sequence[Span] = (), reads: Sequence[Span] = ()
    ) -> Any:
        """Make one call between its copies, and return its result."""
        if len(packed) > self._room:
            raise too_large(self._signature.name, len(packed), self._room, self._remote)
        job = Job(writes, Call(self._number, 1, packed, self._result_size, timeout), reads)
        size = sum(span.size for span in (*writes, *reads)) if writes or reads else 0
        self._remote.run(job, self._doing, size)
        self._raise_if_failed(job, timeout)
        return self._results(job, 1)[0]

    def _measure(self, packed: bytes, timeout: float, number: int, with_stack: bool) -> Sample:
        """Make `number` calls under the device's stopwatch."""
        remote, name = self._remote, self._signature.name
        stopwatch = remote.signatures[".time"].number
        request = m.varint(self._number) + m.varint(number) + bytes([with_stack]) + packed
        if len(request) > (room := argument_capacity(remote.capacity, stopwatch, 1)):
            raise too_large(name, len(request), room, remote)
        job = Job((), Call(stopwatch, 1, request, ANSWER.size, timeout, timed=True))
        remote.run(job, f"timing {name}")
        self._raise_if_failed(job, timeout)
        try:
            return Sample.parse(job.result, number)
        except m.ProtocolViolation as violation:
            raise LinkError(broken_protocol(violation)) from None

    def _raise_if_failed(self, job: Job, timeout: float) -> None:
        """For a job of one call, whose failure has no position."""
        if job.result_kind != m.OK:
            error = self._failure(job, 1, timeout)
            error.index = None
            raise error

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
        """The error for an answer that is not OK. Its `index` says which of the calls failed."""
        index, start = self._leading_number(job)
        if index >= calls:
            raise self._nonsense(job)
        name, port = self._signature.name, self._remote.link.transport.name
        body = bytes(job.result)
        error: DeviceError
        if job.result_kind == m.TRAPPED:
            try:
                trap = read_trap(body, start)
            except m.ProtocolViolation:
                raise self._nonsense(job) from None
            error = explain(trap, f"{self._doing} on {port}", timeout, self._remote.elf_files())
            if trap.cause == Cause.STACK_OVERFLOW:  # which can leave no trace of its place
                error.function = error.function or name
        elif job.result_kind == m.FAILED:
            error = RemoteError(f"{name} failed on {port}: {printable(body[start:])}")
        else:
            reason = m.refusal(job.result_kind)
            error = RemoteError(f"{name} failed on {port}: it refused its arguments: {reason}")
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
            broken_protocol(
                f"it sent {len(job.result):,} B that are no result of {self._describe()}"
            )
        )
