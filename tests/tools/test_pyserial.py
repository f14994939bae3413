"""Where pyserial needs help."""

from serial.tools import list_ports, list_ports_linux

import microrpc
from microrpc.transport.usb import usb_ports
from tests.helpers import assert_works
from tests.link.test_transports import serial_server


def test_a_device_that_goes_while_the_ports_are_listed_is_left_out(monkeypatch):
    class Going(list_ports_linux.SysFS):
        """Its link in /sys was there a moment ago, but its files no longer are."""

        subsystem = property(lambda self: "usb", lambda self, _: None)
        device_path = property(lambda self: "/no such/1-1/1-1:1.0", lambda self, _: None)

    listings = iter([["/dev/no-such-port"], []])
    monkeypatch.setattr(list_ports, "comports", lambda: [Going(name) for name in next(listings)])
    assert usb_ports() == []


def test_rfc2217_works_where_warnings_are_errors():
    with serial_server(True) as (address, _), microrpc.connect(f"rfc2217://{address}") as session:
        assert_works(session)
