"""A way into code on the device: it takes packed arguments, and gives packed results."""

from collections.abc import Sequence

from microrpc.device.allocator import Allocation
from microrpc.device.capabilities import Service
from microrpc.device.faults import explain
from microrpc.device.link import broken_protocol
from microrpc.device.remote import Remote
from microrpc.device.stopwatch import ANSWER, Sample
from microrpc.errors import DeviceError, LinkError, RemoteError, StaleHandle
from microrpc.protocol import messages as m
from microrpc.protocol.job import Call, Job, Span, argument_capacity
from microrpc.protocol.trap import Cause, read_trap
from microrpc.text import printable


class Entry:
    """A row of the firmware's table, or loaded code. Hold the lock, and `bind` first."""

    def __init__(
        self,
        remote: Remote,
        listed_as: str,
        name: str = "",
        doing: str = "",
        code: Allocation | None = None,
        thunk: int = 0,
    ) -> None:
        """`name` and `doing` are for errors. `code` is the module that has the `thunk`."""
        self.remote, self.code = remote, code
        self.name = name or listed_as
        self.doing = doing or f"calling {self.name}"
        self._listed_as, self._thunk = listed_as, thunk
        self._listing = remote.table[listed_as]
        self._generation: int | None = None

    @property
    def context(self) -> str:
        """How an error starts."""
        return f"{self.doing} on {self.remote.link.transport.name}"

    def bind(self) -> None:
        """Find the row again if the device has restarted, perhaps with other firmware."""
        remote = self.remote
        if self.code:
            self.code.check()
        remote.ready()
        if self._generation != remote.generation:
            listing = remote.table.get(self._listed_as)
            if listing is None or listing.text != self._listing.text:
                raise StaleHandle(
                    f"the firmware that is now on the device (build {remote.info.build_id}) has no"
                    f" {self.name} of this signature"
                )
            self._listing = listing
            self._prefix = remote.pack_addresses(self._thunk) if self.code else b""
            self._room = argument_capacity(remote.capacity, listing.number, 1)
            self._generation = remote.generation

    def check_fits(self, size: int, calls: int = 1) -> None:
        """Raise ValueError unless one request holds this many calls, with `size` bytes in all."""
        room = self._room
        if calls > 1:
            room = argument_capacity(self.remote.capacity, self._listing.number, calls)
        self._check_room(size + calls * len(self._prefix), room)

    def _check_room(self, size: int, room: int) -> None:
        if size > room:
            raise ValueError(
                f"the arguments of {self.name} take {size} bytes, but the session's packets of"
                f" {self.remote.packet_size} bytes have room for {room}. Pass large data as a"
                " tensor, or raise the packet size."
            )

    def run(
        self,
        calls: Sequence[bytes],
        result_size: int | None,
        timeout: float | None = None,
        writes: Sequence[Span] = (),
        reads: Sequence[Span] = (),
    ) -> bytes | bytearray:
        """Make the calls between their copies, in one round trip, and return all their results.

        `result_size` is of each, or None for a single call that returns `bytes`. Where there are
        several calls, a DeviceError has the `index` of the one that failed.
        """
        remote, count = self.remote, len(calls)
        timeout = timeout or remote.link.settings.call_timeout
        packed = self._prefix + self._prefix.join(calls)
        if len(packed) > self._room:
            self._check_room(len(packed), self._room)
        size = remote.capacity if result_size is None else count * result_size
        job = Job(writes, Call(self._listing.number, count, packed, size, timeout), reads)
        remote.run(job, self.doing)
        if job.result_kind != m.OK:
            raise self._failure(job, count, timeout)
        start = 0
        if result_size is None:
            size, start = self._leading_number(job)
        if start + size != len(job.result):
            raise self._nonsense(job)
        return job.result[start:]

    def measure(self, packed: bytes, timeout: float, number: int, with_stack: bool) -> Sample:
        """Make `number` calls under the device's stopwatch."""
        remote = self.remote
        stopwatch = remote.table[Service.TIME].number
        request = m.varint(self._listing.number) + m.varint(number) + bytes([with_stack])
        request += self._prefix + packed
        self._check_room(len(request), argument_capacity(remote.capacity, stopwatch, 1))
        job = Job((), Call(stopwatch, 1, request, ANSWER.size, timeout, timed=True))
        remote.run(job, f"timing {self.name}")
        if job.result_kind != m.OK:
            raise self._failure(job, 1, timeout)
        try:
            return Sample.parse(job.result, number)
        except m.ProtocolViolation as violation:
            raise LinkError(broken_protocol(violation)) from None

    def _failure(self, job: Job, calls: int, timeout: float) -> DeviceError:
        index, start = self._leading_number(job)
        if index >= calls:
            raise self._nonsense(job)
        body, failed = bytes(job.result), f"{self.name} failed on {self.remote.link.transport.name}"
        error: DeviceError
        if job.result_kind == m.TRAPPED:
            try:
                trap = read_trap(body, start)
            except m.ProtocolViolation:
                raise self._nonsense(job) from None
            error = explain(trap, self.context, timeout, self.remote.elf_files())
            if trap.cause == Cause.STACK_OVERFLOW:  # which can leave no trace of its location
                error.function = error.function or self.name
        elif job.result_kind == m.FAILED:
            error = RemoteError(f"{failed}: {printable(body[start:])}")
        else:
            error = RemoteError(f"{failed}: it refused its arguments: {m.refusal(job.result_kind)}")
        error.index = index if calls > 1 else None
        return error

    def _leading_number(self, job: Job) -> tuple[int, int]:
        try:
            (number,), end = m.read_varints(bytes(job.result[: m.MAX_VARINT_SIZE]), 1)
        except m.ProtocolViolation:
            raise self._nonsense(job) from None
        return number, end

    def _nonsense(self, job: Job) -> LinkError:
        what = f"it sent {len(job.result):,} B that are no result of {self.name}"
        return LinkError(broken_protocol(what))
