"""Join the protocol to a transport and a clock."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from microrpc.cancel import LONGEST_WAIT, check_cancelled
from microrpc.device.progress import ProgressBar
from microrpc.errors import ConnectError, DeviceReset, Disconnected, LinkError, MicroRPCError
from microrpc.protocol import messages as m
from microrpc.protocol.console import Console
from microrpc.protocol.description import Description, parse_description
from microrpc.protocol.engine import Counts, Engine
from microrpc.protocol.events import Event, Failed, Printed, Restarted
from microrpc.protocol.framing import Deframer
from microrpc.protocol.handshake import Handshake, Terms
from microrpc.protocol.job import Job, Span
from microrpc.protocol.pacer import Pacer
from microrpc.protocol.watchdog import Watchdog
from microrpc.transport.base import Transport

_BITS_PER_BYTE = 10
_STOPPING_SECONDS = 1.0


@dataclass(frozen=True)
class Settings:
    """The arguments of `connect` that the link needs."""

    baudrate: int = 115200
    timeout: float = 5.0
    call_timeout: float = 60.0
    max_packet_size: int = m.MAX_PACKET_SIZE
    on_log: Callable[[str], object] | None = None
    find_firmware: Callable[[str], Path | None] = lambda build_id: None


@dataclass(frozen=True)
class Stats:
    """Counts since `connect`, as they were when `Session.stats` was read."""

    bytes_sent: int
    bytes_received: int
    retries: int
    """Requests that were lost, or whose answers were."""
    damaged_frames: int
    """In both directions."""
    overflows: int
    """Frames that found the device's receive ring full."""


class Link:
    """Runs one job at a time. The caller keeps other threads out."""

    def __init__(
        self, transport: Transport, settings: Settings, clock: Callable[[], float] = monotonic
    ) -> None:
        self.transport = transport
        self.settings = settings
        self.clock = clock
        self._deframer = Deframer()
        self._console = Console()
        self._counts = Counts()
        self._bytes_sent = self._bytes_received = 0
        self._engine: Engine | None = None
        # A flag would do, but Ctrl-C can leave one set. `with` always lets go of a lock.
        self._busy = threading.Lock()

    @property
    def stats(self) -> Stats:
        counts = self._counts
        return Stats(
            self._bytes_sent,
            self._bytes_received,
            counts.retries,
            counts.damaged_frames,
            counts.overflows,
        )

    def refuse_reentry(self) -> None:
        if self._busy.locked():
            raise RuntimeError(
                "this session is in the middle of an operation: on_log and signal handlers cannot"
                " use it"
            )

    def disown(self) -> None:
        """In a forked child, where a thread that was using it does not exist."""
        self._busy = threading.Lock()
        self.transport.disown()

    def open(self) -> tuple[Terms, Description]:
        """Start a new session on the device."""
        deadline = self.clock() + self.settings.timeout
        failed = f"cannot connect to {self.transport.name}"
        while True:
            try:
                self.transport.wait_for_port(deadline - self.clock())
                return self._open(deadline)
            except DeviceReset:  # many boards restart just after their port opens
                if self.clock() >= deadline:
                    raise ConnectError(f"{failed}: the device keeps restarting.") from None
            except m.ProtocolViolation as error:
                raise ConnectError(f"{failed}: {broken_protocol(error)}") from None
            except MicroRPCError as error:
                if self.transport.vanished and self.clock() < deadline:
                    continue  # a board that makes its own USB port takes it along when it restarts
                kind = type(error) if isinstance(error, ConnectError) else ConnectError
                raise kind(f"{failed}: {error}") from error.__cause__

    def _open(self, deadline: float) -> tuple[Terms, Description]:
        settings = self.settings
        self._console.restart()
        handshake = Handshake(
            self._deframer,
            os.urandom(4),
            settings.max_packet_size,
            settings.timeout,
            deadline,
        )
        try:
            self._exchange(handshake, self.clock())
        except Disconnected as error:
            raise handshake.hung_up(str(error)) from error.__cause__
        finally:
            if handshake.terms is None:
                with self._busy:
                    self._handle(handshake.give_up())
                self._end_line()
        terms = handshake.terms
        assert terms is not None

        self._engine = engine = Engine(
            self._deframer,
            self._counts,
            terms,
            Pacer(terms, settings.baudrate / _BITS_PER_BYTE, settings.timeout),
            Watchdog(settings.timeout, terms.features, self.transport.lossless),
            settings.timeout,
            settings.call_timeout,
        )
        text = bytearray(terms.description_size)
        now = self.clock()
        engine.start(Job(reads=[Span(m.SPACE_DESCRIPTION, 0, len(text), memoryview(text))]), now)
        self._exchange(engine, now)
        return terms, parse_description(bytes(text))

    def run(self, job: Job, doing: str) -> None:
        """`doing` starts the message of any error, and labels the progress bar."""
        assert self._engine is not None
        bar = ProgressBar.if_wanted(job, doing) if job.size else None
        now = self.clock()
        self._engine.start(job, now)
        self._finish(self._engine, now, doing, bar)

    def restart(self) -> None:
        """Restart the firmware. `open` must follow."""
        assert self._engine is not None
        now = self.clock()
        self._engine.start_restart(now)
        with contextlib.suppress(DeviceReset):
            self._finish(self._engine, now, "restarting the firmware", None)

    def listen(self, seconds: float) -> bool:
        """With no job, wait for bytes, and deliver what they say. Returns whether any came."""
        assert self._engine is not None
        check_cancelled()
        try:
            with self._busy:
                data = self.transport.read(seconds)
                self._bytes_received += len(data)
                self._handle(self._engine.listen(data))
        except MicroRPCError as error:
            raise self._explained(error, "listening") from error.__cause__
        return bool(data)

    def _finish(self, engine: Engine, now: float, doing: str, bar: ProgressBar | None) -> None:
        try:
            self._exchange(engine, now, bar)
        except (KeyboardInterrupt, CancelledError):
            self._stop_call(engine)
            raise
        except (MicroRPCError, m.ProtocolViolation) as error:
            raise self._explained(error, doing) from error.__cause__

    def _explained(self, error: Exception, doing: str) -> Exception:
        error = (
            LinkError(broken_protocol(error)) if isinstance(error, m.ProtocolViolation) else error
        )
        error.args = (f"{doing} on {self.transport.name}: {error}",)
        return error

    @property
    def stuck(self) -> bool:
        """Whether the last job failed on a function that would neither end nor stop."""
        return self._engine is not None and self._engine.stuck

    def _stop_call(self, engine: Engine) -> None:
        """Whatever goes wrong here, the next job meets it again and reports it."""
        if engine.can_stop_call:
            now = self.clock()
            engine.start(Job(), now)
            with contextlib.suppress(MicroRPCError, m.ProtocolViolation):
                self._exchange(engine, now, stop_by=now + _STOPPING_SECONDS)

    def _exchange(
        self,
        machine: Engine | Handshake,
        now: float,
        bar: ProgressBar | None = None,
        stop_by: float | None = None,
    ) -> None:
        """`stop_by` is the time allowed for cleaning up after a job, which cannot be cancelled."""
        transport, clock = self.transport, self.clock
        try:
            with self._busy:
                while not machine.finish() and (stop_by is None or now < stop_by):
                    cancellable = stop_by is None and check_cancelled()
                    if out := machine.poll(now):
                        self._bytes_sent += len(out)
                        transport.write(out)
                    wait = machine.wake_at - now
                    data = transport.read(min(wait, LONGEST_WAIT) if cancellable else wait)
                    now = clock()
                    if data:
                        self._bytes_received += len(data)
                        if events := machine.receive(data, now):
                            self._handle(events)
                    if bar:
                        bar.update(now)
        finally:
            if bar:
                bar.close()
            self._end_line()

    def _end_line(self) -> None:
        if lines := self._console.flush():
            with self._busy:
                self._log(lines)

    def _handle(self, events: list[Event]) -> None:
        """An error is raised last, so that `on_log` gets all that came with it."""
        error: Exception | None = None
        for event in events:
            match event:
                case Printed():
                    self._log(self._console.take(event))
                case Restarted():
                    self._console.restart()
                    error = DeviceReset(
                        "the device has restarted, and its tensors are gone. The session can go on."
                    )
                case Failed():
                    error = error or event.error
        if error:
            raise error

    def _log(self, lines: list[str]) -> None:
        for line in lines:
            try:
                if self.settings.on_log:
                    self.settings.on_log(line)
                else:
                    logging.getLogger("microrpc.device").info("%s", line)
            except Exception:  # it must not cost the result of a call that cannot be repeated
                logging.getLogger("microrpc").exception("on_log failed on %r", line)


def broken_protocol(how: object) -> str:
    return f"the firmware breaks the protocol: {how}. Flash the board again."
