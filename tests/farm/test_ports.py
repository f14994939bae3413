"""The serial ports of places."""

import os
import termios

import pytest
import serial

import microrpc
from microrpc import ConnectError, connect
from microrpc.farm.places import Resource
from microrpc.farm.routes import route_to_coordinator, route_to_port
from tests.farm.lab import closed_port, emulated, raw_port
from tests.helpers import assert_works, eventually, firmware, wired
from tests.wire import Wire


def line_speed(path):
    descriptor = os.open(path, os.O_RDONLY | os.O_NOCTTY)
    try:
        return termios.tcgetattr(descriptor)[5]
    finally:
        os.close(descriptor)


def test_local_ports_work_with_the_pyserial_that_the_extra_installs():
    assert serial.VERSION.startswith("3.5")
    with wired() as (session, _):
        assert_works(session)


def test_a_port_that_ser2net_opens_on_acquiring_runs_at_its_own_speed_or_the_callers(lab):
    with Wire(firmware().command) as wire:
        port = {"cls": "RawSerialPort", "port": wire.port, "speed": 921600}
        with lab.export({"real": {"uart": port}}, "rack"):
            lab.add_place("real")
            for options, speed in [({}, termios.B921600), ({"baudrate": 57600}, termios.B57600)]:
                with connect("labgrid:real", timeout=20, **options) as session:
                    assert_works(session, 20_000)
                    assert line_speed(wire.port) == speed
                assert lab.is_idle()


def test_a_ser2net_that_does_not_start_is_an_error_without_a_wait(lab):
    port = {"cls": "RawSerialPort", "port": "/dev/null"}
    with lab.export({"real": {"uart": port}}, "broken", ser2net="#!/bin/sh\nexit 1\n"):
        lab.add_place("real")
        with pytest.raises(ConnectError, match=r"not available.*exporter's log"):
            connect("labgrid:real?wait=inf")


def test_one_of_several_ports_is_chosen_by_name_or_is_called_default(lab):
    lab.add_place("both", "*/one/*")
    lab.ask("AddPlaceMatch", placename="both", pattern="*/x86/*", rename="pc")
    with pytest.raises(ConnectError, match=r"several serial ports.*\?serial=NAME from: pc, uart"):
        connect("labgrid:both")
    with connect("labgrid:both?serial=pc") as session:
        assert session.info.board == "qemu_x86"
    lab.ask("DeletePlaceMatch", placename="both", pattern="*/one/*")
    lab.ask("AddPlaceMatch", placename="both", pattern="*/one/*", rename="default")
    with connect("labgrid:both") as session:
        assert session.info.board == "native"


def test_a_port_that_cannot_be_used_is_explained_and_its_place_released(lab, boards):
    with closed_port() as closed:
        cases = {
            "closed": (raw_port(closed), f"socket://127.0.0.1:{closed}: nothing listens"),
            "never": (raw_port(None), "has not opened the serial port"),
            "telnet": (raw_port(closed, protocol="telnet"), "protocol 'telnet'"),
        }
        with lab.export({name: {"uart": port} for name, (port, _) in cases.items()}, "odd"):
            for name, (_, said) in cases.items():
                lab.add_place(name)
                with pytest.raises(ConnectError, match=said):
                    connect(f"labgrid:{name}", timeout=2)
                assert lab.is_idle()


def test_a_board_that_someone_uses_behind_the_farms_back_is_busy(lab, boards):
    with connect(f"socket://127.0.0.1:{boards[0]}"), pytest.raises(microrpc.PortBusy):
        connect("labgrid:one")
    assert lab.is_idle()


def test_a_port_that_closes_ends_the_session_and_frees_the_place(lab, tmp_path):
    with emulated("native", tmp_path) as port:
        exporter = lab.export({"brief": {"uart": raw_port(port)}}, "brief")
        lab.add_place("brief")
        session = connect("labgrid:brief")
    with exporter, session:
        eventually(lab.is_idle)
        with pytest.raises(microrpc.Disconnected, match="closed the connection"):
            assert_works(session)


@pytest.fixture
def forwards(monkeypatch):
    """What labgrid's SSH manager is asked for. No ssh runs."""
    from labgrid.util.ssh import sshmanager

    asked = []
    monkeypatch.setattr(sshmanager, "request_forward", lambda *it: asked.append(it) or 7)
    return asked


def route(**params):
    params = {"host": "rack", "port": 9, "protocol": "raw"} | params
    return route_to_port(Resource("uart", "NetworkSerialPort", True, "", params))


def test_lg_proxy_and_isolated_exporters_are_reached_through_ssh(forwards, monkeypatch):
    assert route(proxy="gate", proxy_required=False) == "socket://rack:9"
    assert route(host="::1") == "socket://[::1]:9"
    assert route(proxy="gate", proxy_required=True) == "socket://localhost:7"
    monkeypatch.setenv("LG_PROXY", "me@jump")
    assert route() == "socket://localhost:7"
    assert route_to_coordinator("lab:8") == "localhost:7"
    assert forwards == [("gate", "rack", 9), ("me@jump", "rack", 9), ("me@jump", "lab", 8)]


@pytest.mark.parametrize(
    "params",
    [
        {"host": "rack/?logging=debug"},
        {"host": None},
        {"port": "9?x"},
        {"port": 70000},
        {"proxy": "-v", "proxy_required": True},
    ],
)
def test_an_exporter_cannot_add_to_a_url_or_to_sshs_options(forwards, params):
    with pytest.raises(ConnectError, match="its exporter gives"):
        route(**params)
    assert not forwards
