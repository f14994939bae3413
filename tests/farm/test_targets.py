"""From a target's text to a board, and each way that this fails."""

import json
import math
import socket
import sys

import pytest

import microrpc
from microrpc import ConnectError, connect
from microrpc.farm.request import Request, parse_target
from tests.farm.lab import closed_port, keepers
from tests.helpers import assert_works, run, run_python


def test_a_target_is_tags_or_a_name_and_then_options(monkeypatch):
    monkeypatch.delenv("LG_COORDINATOR")
    plain = Request("a?b", {}, 0, 300, math.inf, None, "127.0.0.1:20408")
    assert parse_target("labgrid:a%3Fb") == plain
    text = "labgrid:board=m0,room=a?priority=-1.5&wait=inf&hold=9&serial=s&coordinator=[::1]:7"
    full = Request(None, {"board": "m0", "room": "a"}, -1.5, math.inf, 9, "s", "[::1]:7")
    assert parse_target(text) == full
    monkeypatch.setenv("LG_COORDINATOR", "lab.example")
    assert parse_target("labgrid:a").coordinator == "lab.example:20408"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "names no place"),
        ("?wait=1", "names no place"),
        ("//one", "names no place"),
        ("board=", "should be a name, '=' and a value"),
        ("board=a,b", "should be a name, '=' and a value"),
        ("board=a,board=b", "board is given twice"),
        ("one?wait", "should be a name, '=' and a value"),
        ("one?priorty=1", "Did you mean 'priority'"),
        ("one?priority=high", "priority must be a number"),
        ("one?priority=inf", "priority must be finite"),
        ("one?wait=nan", "wait must be a number"),
        ("one?wait=-1", "wait must be 0 seconds or more"),
        ("one?hold=0", "hold must be more than 0"),
        ("one?coordinator=127.0.0.1:99999", "coordinator must be HOST or HOST:PORT"),
        ("one", "LG_COORDINATOR must be HOST or HOST:PORT"),
    ],
)
def test_a_malformed_target_shows_the_mistake_and_the_form(text, said):
    with pytest.raises(ValueError, match=f"{said}.*labgrid:TAG=VALUE"):
        connect(f"labgrid:{text}")


def test_a_missing_extra_gives_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "labgrid", None)
    with closed_port() as port, pytest.raises(ConnectError, match=r'pip install .*"labgrid>='):
        connect(f"labgrid:one?coordinator=127.0.0.1:{port}")


def test_doctor_finds_labgrid():
    findings = {it["check"]: it["status"] for it in json.loads(run("doctor", "--json"))}
    assert findings["labgrid"] == "ok"


def test_a_session_brings_no_library_thread_or_signal_handler_into_its_process(lab):
    code = """
import signal, sys, threading, microrpc
with microrpc.connect("labgrid:one"):
    assert not {"labgrid", "grpc"} & set(sys.modules)
    assert threading.active_count() == 1
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
"""
    assert run_python(code).stderr == ""


def test_a_place_is_held_by_name_for_as_long_as_the_session(lab):
    with connect("labgrid:x86") as session:
        assert session.info.board == "qemu_x86"
        assert "labgrid:x86" in repr(session)
        assert_works(session, 50_000)
        session.reset()
        assert_works(session)
        assert list(lab.holders()) == ["x86"]
        assert "ada" in lab.client("who")
    assert lab.is_idle()
    assert not keepers()
    session.close()


def test_a_place_must_have_all_the_tags(lab, monkeypatch):
    monkeypatch.setenv("LG_COORDINATOR", "overridden by the option")
    with connect(f"labgrid:board=native,room=south?coordinator={lab.address}"):
        assert list(lab.holders()) == ["two"]


def test_an_alias_finds_its_place_and_a_users_own_comes_first(lab):
    for place, alias in [("one", "desk"), ("two", "desk"), ("x86", "pc"), ("one", "grace:desk")]:
        lab.ask("AddPlaceAlias", placename=place, alias=alias)
    with pytest.raises(ConnectError, match="several places have that alias: one, two"):
        connect("labgrid:desk")
    lab.ask("AddPlaceAlias", placename="two", alias="ada:desk")
    with connect("labgrid:desk"), connect("labgrid:pc"):
        assert set(lab.holders()) == {"two", "x86"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("onne", "no such place. Did you mean 'one'.*bare, one, two, x86"),
        ("board=m0", "no place has that tag. The farm has: board=native, board=qemu_x86"),
        ("board=qemu_x86,room=south", "no place has all those tags"),
        ("bare", "bare has no serial port. Check that its exporter runs"),
        ("one?serial=debug", "no single serial port called 'debug'.*from: uart"),
    ],
)
def test_what_the_farm_lacks_is_an_error_without_a_wait(lab, text, said):
    lab.add_place("bare")
    with pytest.raises(ConnectError, match=f"^cannot connect to labgrid:.*{said}") as caught:
        connect(f"labgrid:{text}{'&' if '?' in text else '?'}wait=inf")
    assert not isinstance(caught.value, microrpc.PortBusy)
    assert lab.is_idle()


def test_a_coordinator_that_is_absent_or_silent_is_named():
    with closed_port() as absent, socket.create_server(("127.0.0.1", 0)) as silent:
        for port, timeout in [(absent, 1000), (silent.getsockname()[1], 0.2)]:
            with pytest.raises(ConnectError, match=f"answers at 127.0.0.1:{port}.*LG_COORDINATOR"):
                connect(f"labgrid:one?coordinator=127.0.0.1:{port}", timeout=timeout)
    assert not keepers()


def test_the_coordinators_text_stays_text(lab, caplog):
    lab.add_place("evil\x1b[2J", "*/one/*", board="evil")
    with pytest.raises(ConnectError) as unknown:
        connect("labgrid:nowhere")
    with connect("labgrid:board=evil") as session, pytest.raises(microrpc.PortBusy) as busy:
        connect("labgrid:board=evil?wait=2")
    for text in (str(unknown.value), repr(session), str(busy.value), *caplog.messages):
        assert "evil\\x1b[2J" in text
        assert "\x1b" not in text


def test_the_commands_take_a_place(lab):
    assert run("call", "labgrid:one", "add", 2, 3).strip() == "5"
    assert lab.is_idle()
