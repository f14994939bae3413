"""Join the protocol to a transport and a clock."""

import contextlib
import inspect
import logging
import math
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from microrpc.device.progress import ProgressBar
from microrpc.errors import ConnectError, DeviceReset, Disconnected, LinkError, MicroRPCError
from microrpc.protocol import messages as m
from microrpc.protocol.console import Console
from microrpc.protocol.description import Description, parse_description
from microrpc.protocol.engine import Counts, Engine
from microrpc.protocol.framing import Deframer
from microrpc.protocol.handshake import Handshake, Terms
from microrpc.protocol.job import Job, Span
from microrpc.protocol.pacer import Pacer
from microrpc.protocol.watchdog import Watchdog
from microrpc.transport.base import Transport

_BITS_PER_BYTE = 10
_STOP_AFTER_CTRL_C_SECONDS = 1.0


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
        self._clock = clock
        self._deframer = Deframer()
        self._console = Console(_shielded(settings.on_log or _log_line))
        self._counts = Counts()
        self._bytes_sent = self._bytes_received = 0
        self._engine: Engine | None = None
        self._exchanging = False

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
        # Ctrl-C can leave the flag set, so it is the stack that decides.
        if self._exchanging and any(
            frame.f_code is Link._exchange.__code__ and frame.f_locals.get("self") is self
            for frame, _ in traceback.walk_stack(inspect.currentframe())
        ):
            raise RuntimeError(
                "this session is in the middle of an operation: on_log and signal handlers cannot"
                " use it"
            )

    def open(self) -> tuple[Terms, Description]:
        """Start a new session on the device."""
        deadline = self._clock() + self.settings.timeout
        failed = f"cannot connect to {self.transport.name}"
        while True:
            try:
                self.transport.wait_for_port(deadline - self._clock())
                return self._open(deadline)
            except DeviceReset:  # many boards restart just after their port opens
                if self._clock() >= deadline:
                    raise ConnectError(f"{failed}: the device keeps restarting.") from None
            except m.ProtocolViolation as error:
                raise ConnectError(f"{failed}: {broken_protocol(error)}") from None
            except MicroRPCError as error:
                if self.transport.vanished and self._clock() < deadline:
                    continue  # a board that makes its own USB port takes it along when it restarts
                kind = type(error) if isinstance(error, ConnectError) else ConnectError
                raise kind(f"{failed}: {error}") from error.__cause__

    def _open(self, deadline: float) -> tuple[Terms, Description]:
        settings = self.settings
        self._console.restart()
        handshake = Handshake(
            self._deframer,
            self._console,
            os.urandom(4),
            settings.max_packet_size,
            settings.timeout,
            deadline,
        )
        try:
            self._exchange(handshake, self._clock())
        except Disconnected as error:
            raise handshake.hung_up(str(error)) from error.__cause__
        terms = handshake.terms
        assert terms is not None

        self._engine = engine = Engine(
            self._deframer,
            self._console,
            self._counts,
            terms,
            Pacer(terms, settings.baudrate / _BITS_PER_BYTE, settings.timeout),
            Watchdog(settings.timeout, terms.features, self.transport.lossless),
            settings.timeout,
            settings.call_timeout,
        )
        text = bytearray(terms.description_size)
        now = self._clock()
        engine.start(Job(reads=[Span(m.SPACE_DESCRIPTION, 0, len(text), memoryview(text))]), now)
        self._exchange(engine, now)
        return terms, parse_description(bytes(text))

    def run(self, job: Job, doing: str, size: int = 0) -> None:
        """Run a job that copies `size` bytes.

        `doing` starts the message of any error, and labels the progress bar.
        """
        assert self._engine is not None
        bar = ProgressBar.if_wanted(job, doing, size) if size else None
        now = self._clock()
        self._engine.start(job, now)
        self._finish(self._engine, now, doing, bar)

    def restart(self) -> None:
        """Restart the firmware. `open` must follow."""
        assert self._engine is not None
        now = self._clock()
        self._engine.start_restart(now)
        with contextlib.suppress(DeviceReset):
            self._finish(self._engine, now, "restarting the firmware", None)

    def _finish(self, engine: Engine, now: float, doing: str, bar: ProgressBar | None) -> None:
        try:
            self._exchange(engine, now, bar)
        except KeyboardInterrupt:
            self._stop_call(engine)
            raise
        except m.ProtocolViolation as error:
            raise LinkError(f"{doing} on {self.transport.name}: {broken_protocol(error)}") from None
        except MicroRPCError as error:
            error.args = (f"{doing} on {self.transport.name}: {error}",)
            raise

    @property
    def stuck(self) -> bool:
        """Whether the last job failed on a function that would neither end nor stop."""
        return self._engine is not None and self._engine.stuck

    def _stop_call(self, engine: Engine) -> None:
        """Whatever goes wrong here, the next job meets it again and reports it."""
        if engine.can_stop_call:
            now = self._clock()
            engine.start(Job(), now)
            with contextlib.suppress(MicroRPCError, m.ProtocolViolation):
                self._exchange(engine, now, until=now + _STOP_AFTER_CTRL_C_SECONDS)

    def _exchange(
        self,
        machine: Engine | Handshake,
        now: float,
        bar: ProgressBar | None = None,
        until: float = math.inf,
    ) -> None:
        transport, clock = self.transport, self._clock
        self._exchanging = True
        try:
            while not machine.finish() and now < until:
                if out := machine.poll(now):
                    self._bytes_sent += len(out)
                    transport.write(out)
                data = transport.read(machine.wake_at - now)
                now = clock()
                if data:
                    self._bytes_received += len(data)
                    machine.receive(data, now)
                if bar:
                    bar.update(now)
        finally:
            if bar:
                bar.close()
            self._console.flush()
            self._exchanging = False


def broken_protocol(how: m.ProtocolViolation | str) -> str:
    return f"the firmware breaks the protocol: {how}. Flash the board again."


def _log_line(line: str) -> None:
    logging.getLogger("microrpc.device").info("%s", line)


def _shielded(on_log: Callable[[str], object]) -> Callable[[str], None]:
    """A mistake in `on_log` must not cost the result of a call that cannot be repeated."""

    def deliver(line: str) -> None:
        try:
            on_log(line)
        except Exception:
            logging.getLogger("microrpc").exception("on_log failed on %r", line)

    return deliver
