"""Pass bytes between the keeper's standard streams and a place's serial port."""

import contextlib
import os
import threading

from microrpc.errors import ConnectError, Disconnected
from microrpc.farm.alarm import Alarm
from microrpc.farm.order import Order
from microrpc.transport.base import READ_SIZE, Transport
from microrpc.transport.tcp import TcpTransport

_READ_SECONDS = 0.05
CLOSED = "the session was closed."


class Relay:
    """Stops the alarm when either side ends."""

    def __init__(self, alarm: Alarm) -> None:
        self._alarm = alarm
        self._port: Transport | None = None
        self._reader: threading.Thread | None = None
        # Nothing that a library prints, and no ssh that it starts, may touch the session's bytes.
        self._source, self._sink = os.dup(0), os.dup(1)
        self._nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(self._nothing, 0)
        os.dup2(2, 1)
        threading.Thread(target=self._session_to_port, daemon=True).start()

    def open(self, url: str, baudrate: int, order: Order, greeting: bytes) -> None:
        """Connect to the port. The session gets `greeting` ahead of the first of its bytes."""
        try:
            if url.startswith("socket://"):
                self._port = TcpTransport(url, order.timeout)
            else:
                from microrpc.transport.serial_port import SerialTransport

                self._port = SerialTransport(url, baudrate, order.timeout, order.dtr, order.rts)
        except ConnectError as error:
            raise ConnectError(f"its serial port is {url.partition('?')[0]}: {error}") from None
        self.send(greeting)
        self._reader = threading.Thread(target=self._port_to_session, daemon=True)
        self._reader.start()

    def send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # the end of the input reports that the session has gone
            while data:
                data = data[os.write(self._sink, data) :]

    def close(self) -> None:
        """Hang up on the port, so that its next user finds it free."""
        port, self._port = self._port, None
        if self._reader:
            self._reader.join(4 * _READ_SECONDS)  # an idle session leaves it stuck in `send`
        if port:
            port.close()

    def end_output(self) -> None:
        """Let the session know now, since the release may take a while."""
        os.dup2(self._nothing, self._sink)

    def _session_to_port(self) -> None:
        with contextlib.suppress(OSError):
            while data := os.read(self._source, READ_SIZE):
                if port := self._port:
                    with contextlib.suppress(Disconnected, ValueError):  # the reader reports it
                        port.write_all(data)
        self._alarm.stop(CLOSED)

    def _port_to_session(self) -> None:
        try:
            while port := self._port:
                self.send(port.read(_READ_SECONDS))
        except Disconnected as error:
            self._alarm.stop(str(error))
