"""One operation, as requests: which may go next, and what each answer or loss means.

A job is some writes, then at most one call, then some reads. Chunks of its writes are disjoint,
so each can be sent again by itself; so can reads. The order around the call is kept by three
rules, none of which costs a round trip when nothing is lost:

- The call is guarded: the device runs it only if the writes just ahead of it arrived.
- No write is sent again while the call may have run, since it could overwrite the call's output.
- What a read brings counts only if the call is by then known to have run.
"""

from collections import deque
from collections.abc import Iterable
from typing import Final, NamedTuple

from microrpc.errors import RemoteError
from microrpc.protocol import messages as m

_LARGEST_FILL = 1 << 20  # keeps the device's silence short
_CALL_OVERHEAD = 2  # the guard and the call id

# What is known of the call.
_UNSENT: Final = 0
_SENT: Final = 1
_IN_DOUBT: Final = 2
_SETTLED: Final = 3


class Span(NamedTuple):
    """A range of an address space, and the host's side of the copy: None writes zeros."""

    space: int
    offset: int
    size: int
    data: memoryview | None

    def split(self, size: int) -> tuple["Span", "Span"]:
        space, offset, total, data = self
        head, tail = (None, None) if data is None else (data[:size], data[size:])
        return Span(space, offset, size, head), Span(space, offset + size, total - size, tail)


class Call(NamedTuple):
    """`repeats` calls of one function."""

    function: int
    repeats: int
    arguments: bytes
    """Those of each call, one after another."""
    result_size: int
    """Of all the calls together, at most."""
    timeout: float
    """Seconds that each may run."""
    timed: bool = False
    """Whether it should be pinged as little as can be."""


Request = tuple[int, bytes, int, Span | None]
"""Kind, body, the size of the answer's body, and the span that it copies."""


def argument_capacity(capacity: int, function: int, repeats: int) -> int:
    """How many bytes of arguments a call may have, where a body holds `capacity`."""
    return capacity - _CALL_OVERHEAD - len(m.varint(function)) - len(m.varint(repeats))


class Job:
    """Without a call, the writes and reads are in no order, and so must not overlap."""

    __slots__ = (
        "_reads",
        "_staged_size",
        "_state",
        "_writes",
        "call",
        "in_flight",
        "moved",
        "result",
        "result_kind",
        "size",
    )

    def __init__(
        self, writes: Iterable[Span] = (), call: Call | None = None, reads: Iterable[Span] = ()
    ) -> None:
        self.call = call
        self.result_kind: int = m.OK
        self.result: bytes | bytearray = b""
        self.in_flight = 0
        self.moved = 0
        """Bytes copied so far."""
        self._writes = deque([span for span in writes if span.size] if writes else ())
        self._reads = deque([span for span in reads if span.size] if reads else ())
        self.size = sum(s.size for s in (*self._writes, *self._reads)) if writes or reads else 0
        """Bytes to copy in all."""
        self._state: int = _SETTLED if call is None else _UNSENT
        self._staged_size = 0

    @property
    def done(self) -> bool:
        return self._state == _SETTLED and not (self.in_flight or self._writes or self._reads)

    @property
    def in_doubt(self) -> bool:
        """Whether it takes a ping to learn if the call ran."""
        return self._state == _IN_DOUBT

    def next_request(self, chunk: int, room: int, answer_room: int, call_id: int) -> Request | None:
        """The next request, if any may go, its body fits `room`, and a read's fits `answer_room`.

        A call's body lacks the guard, which the engine adds if requests are still in flight.
        """
        if self._state == _UNSENT and not self._writes:
            request = self._call_request(chunk, room, call_id)
        elif self._writes and self._state in (_UNSENT, _SETTLED):
            request = self._write_request(chunk, room)
        elif self._reads and self._state in (_SENT, _SETTLED):
            request = self._read_request(chunk, room, answer_room)
        else:
            return None
        if request is not None:
            self.in_flight += 1
        return request

    def _write_request(self, chunk: int, room: int) -> Request | None:
        span = self._writes[0]
        body = m.varint(span.space) + m.varint(span.offset)
        if span.data is None:
            kind, size = m.FILL, min(span.size, _LARGEST_FILL)
            body += m.varint(size) + b"\0"
        else:
            kind, size = m.WRITE, min(span.size, chunk - len(body))
            body += span.data[:size]
        return (kind, body, 0, _take(self._writes, size)) if len(body) <= room else None

    def _read_request(self, chunk: int, room: int, answer_room: int) -> Request | None:
        span = self._reads[0]
        size = min(span.size, chunk)
        body = m.varint(span.space) + m.varint(span.offset) + m.varint(size)
        fits = len(body) <= room and size <= answer_room
        return (m.READ, body, size, _take(self._reads, size)) if fits else None

    def _call_request(self, chunk: int, room: int, call_id: int) -> Request | None:
        assert self.call is not None
        function, repeats, arguments, result_size = self.call[:4]
        if self._staged_size:
            kind, body = m.STAGED, m.varint(self._staged_size)
        elif repeats == 1:
            kind, body = m.CALL, m.varint(function) + arguments
        else:
            kind, body = m.MAP, m.varint(function) + m.varint(repeats) + arguments

        if len(body) + _CALL_OVERHEAD > chunk:
            # Too long for this line: write it to the device in chunks, and run it from there.
            staged = m.varint(function) + m.varint(repeats) + arguments
            self._staged_size = len(staged)
            self._writes.append(Span(m.SPACE_CALL, 0, len(staged), memoryview(staged)))
            return self._write_request(chunk, room)
        if len(body) + _CALL_OVERHEAD > room:
            return None
        self._state = _SENT
        return kind, bytes((call_id,)) + body, result_size, None

    def lost(self, request: int, span: Span | None) -> None:
        """The request, or its answer, will never arrive."""
        self.in_flight -= 1
        if span is None:
            self._state = _IN_DOUBT
        else:
            (self._reads if request == m.READ else self._writes).appendleft(span)

    def answered(self, request: int, span: Span | None, kind: int, body: bytes) -> bool:
        """Take an answer, and return whether it brought the job nearer to its end."""
        self.in_flight -= 1
        if span is None:
            if kind == m.SKIPPED:
                self._state = _UNSENT
                return False
            self._settle(kind, body)
            return True

        if kind != m.OK:
            raise RemoteError(
                f"the device refused to copy {span.size:,} B at offset {span.offset:,} of its"
                f" address space {span.space}: {m.refusal(kind)}"
            )
        if request == m.READ:
            if len(body) != span.size:
                raise m.ProtocolViolation(f"it sent {len(body):,} B for a read of {span.size:,}")
            if self._state != _SETTLED:
                self._reads.appendleft(span)
                return False
            assert span.data is not None
            span.data[:] = body
        self.moved += span.size
        return True

    def call_ran(self, kind: int, result_size: int) -> None:
        """A ping says that the call in doubt ran. Its result waits in the call space."""
        result = bytearray(result_size)
        self._settle(kind, result)
        if result_size:
            self._reads.appendleft(Span(m.SPACE_CALL, 0, result_size, memoryview(result)))

    def call_did_not_run(self) -> None:
        self._state = _UNSENT

    def _settle(self, kind: int, result: bytes | bytearray) -> None:
        self._state = _SETTLED
        self.result_kind, self.result = kind, result
        self._writes.clear()  # these arrived, or the guard would not have let the call run
        if kind != m.OK:
            self._reads.clear()


def _take(spans: deque[Span], size: int) -> Span:
    """Remove up to `size` bytes from the first span."""
    if size == spans[0].size:
        return spans.popleft()
    head, spans[0] = spans[0].split(size)
    return head
