"""Real firmware behind a pty and a cable that misbehaves."""

import threading
import time

import pytest

import microrpc
from microrpc.paths import FIRMWARE
from tests.helpers import (
    C_SOURCES,
    assert_same,
    assert_works,
    compile_for_host,
    firmware,
    random_bytes,
    wired,
)
from tests.wire import Wire


def workout(session, size):
    count, echo = session.get_function("count"), session.get_function("echo")
    for step in range(1, 4):
        assert_works(session, size)
        data = random_bytes(min(700, session.max_packet_size // 2), step).tobytes()
        assert echo(data) == data
        assert count() == step
    assert session.get_function("tally").map([1] * 300) == list(range(1, 301))


@pytest.mark.parametrize("fault", ["flip", "drop", "insert"])
def test_a_noisy_line_changes_no_result(board, fault):
    with wired(firmware(board), {fault: 1e-3, "baud": 921600}) as (session, wire):
        workout(session, 6000)
        assert wire.set()["faults"] > 20
        assert session.stats.retries > 0
        assert session.stats.damaged_frames > 0


@pytest.mark.parametrize("who", ["host", "device", "both"])
def test_a_line_that_echoes_is_harmless(who):
    lines = []
    with wired(cable={"echo": who, "baud": 921600}, on_log=lines.append) as (session, _):
        workout(session, 3000)
    assert lines == []


def test_an_adapter_that_holds_back_whole_usb_packets():
    with wired(cable={"hold_64": True}) as (session, wire):
        tensor = session.empty(200, "uint8")
        for size in range(40, 130):
            data = random_bytes(size).tobytes()
            tensor.write_bytes(0, data)
            assert tensor.read_bytes(0, size) == session.get_function("echo")(data) == data
        assert wire.set()["faults"] >= 4


@pytest.mark.parametrize("way", ["up", "down", "both"])
@pytest.mark.parametrize("baud", [0, 460800])
def test_an_adapter_that_loses_what_passes_64_bytes(way, baud):
    with wired(cable={"lose_past_64": way, "baud": baud}, baudrate=460800) as (session, wire):
        workout(session, 1500)
        assert wire.set()["faults"] > 0


@pytest.mark.parametrize("sizes", [(64, 128), (128, 128), (256, 512)])
def test_the_receive_ring_never_overflows(board, sizes):
    image = firmware(board, packet_size=sizes[0], rx_buffer=sizes[1])
    with microrpc.connect(image, timeout=1) as session:
        workout(session, 2000)
        session.get_function("sleep_ms")(1200)  # many more pings than the ring would hold
        assert session.stats.overflows == session.stats.retries == 0


def test_a_restart_raises_once_and_the_session_goes_on():
    with wired() as (session, wire):
        tensor, count = session.array([1, 2]), session.get_function("count")
        assert count() == 1
        wire.set(restart=True)
        with pytest.raises(microrpc.DeviceReset, match="calling count"):
            count()
        with pytest.raises(microrpc.StaleHandle, match="restarted"):
            tensor.numpy()
        assert count() == 1
        assert_works(session)


def test_a_call_that_a_restart_cuts_short_is_not_run_again():
    with wired() as (session, wire):
        restart = threading.Timer(0.3, lambda: wire.set(restart=True))
        restart.start()
        with pytest.raises(microrpc.DeviceReset):
            session.get_function("sleep_ms")(50_000)
        restart.join()
        assert session.get_function("count")(call_timeout=5) == 1


def test_a_function_follows_new_firmware_by_name_or_goes_stale(tmp_path):
    running = tmp_path / "image"
    running.symlink_to(firmware().elf)
    with Wire([str(running)]) as wire, microrpc.connect(wire.port) as session:
        add, tally = session.get_function("add"), session.get_function("tally")
        running.unlink()
        running.symlink_to(microrpc.build("native", packet_size=128).elf)
        wire.set(restart=True)
        with pytest.raises(microrpc.DeviceReset):
            tally(1)
        with pytest.raises(microrpc.StaleHandle, match="has no tally"):
            tally(1)
        assert (add(1, 2), session.max_packet_size) == (3, 128)
        assert "tally" not in session.functions


def test_reset_restarts_firmware_over_the_wire(board):
    with wired(firmware(board)) as (session, _):
        for _ in range(2):
            tensor = session.zeros(1, "int8")
            assert session.get_function("count")() == 1
            session.reset()
            with pytest.raises(microrpc.StaleHandle, match="reset"):
                tensor.numpy()


def test_a_short_cut_is_ridden_out():
    with wired(cable={"baud": 921600}, timeout=2) as (session, wire):
        orders = [threading.Timer(at, wire.set, kwargs={"cut": at < 1}) for at in (0.1, 1.1)]
        for order in orders:
            order.start()
        data = random_bytes(30_000)
        assert_same(session.array(data).numpy(), data)
        for order in orders:
            order.join()
        assert session.stats.retries > 0


def test_a_long_cut_disconnects_and_tensors_outlast_it():
    with wired(timeout=0.5) as (session, wire):
        tensor = session.array([1, 2, 3])
        wire.set(cut=True)
        with pytest.raises(microrpc.Disconnected, match=r"reading tensor int64\[3\].*0\.5 s"):
            tensor.numpy()
        wire.set(cut=False)
        assert tensor.numpy().tolist() == [1, 2, 3]


def test_a_cut_during_a_long_call_does_not_wait_for_call_timeout():
    with wired(timeout=0.5) as (session, wire):
        cut = threading.Timer(0.8, lambda: wire.set(cut=True))
        cut.start()
        began = time.monotonic()
        with pytest.raises(microrpc.Disconnected):
            session.get_function("sleep_ms")(50_000)
        assert 0.8 < time.monotonic() - began < 10
        cut.join()


def test_an_unplugged_port_disconnects():
    with wired() as (session, wire):
        wire.unplug()
        for _ in range(2):
            with pytest.raises(microrpc.Disconnected, match="went away"):
                session.get_function("add")(1, 2)


def test_a_call_may_run_far_longer_than_timeout():
    with wired(firmware("qemu_x86"), timeout=1) as (session, _):
        began = time.monotonic()
        session.get_function("sleep_ms")(8000)
        assert 8 <= time.monotonic() - began < 16
        assert session.stats.retries == session.stats.overflows == 0


def test_a_call_that_fills_the_line_with_logs_is_not_taken_for_dead():
    lines = []
    with wired(cable={"baud": 115200}, timeout=0.5, on_log=lines.append) as (session, _):
        session.get_function("chatter")(500)
    assert lines == ["a line that fills the wire"] * 500


def test_a_call_that_ends_in_time_is_not_blamed_for_the_lines_delay():
    with wired(cable={"baud": 115200, "latency_ms": 150}) as (session, _):
        session.get_function("sleep_ms")(900, call_timeout=1)


def test_an_echo_of_what_a_function_prints_does_not_fill_the_ring():
    with wired(firmware(rx_buffer=128), {"echo": "device"}) as (session, _):
        session.get_function("ramble")(150)
        assert session.get_function("add")(1, 2) == 3
        assert session.stats.overflows == 0


def test_a_cut_just_after_a_restart_disconnects():
    with wired(timeout=0.5) as (session, wire):
        wire.set(restart=True)
        with pytest.raises(microrpc.DeviceReset):
            session.zeros(1, "int8")
        wire.set(cut=True)
        with pytest.raises(microrpc.Disconnected):
            session.zeros(1, "int8")


def test_call_timeout_is_for_each_call_of_a_map():
    with microrpc.connect("native", call_timeout=0.6, timeout=1) as session:
        sleep_ms = session.get_function("sleep_ms")
        assert len(sleep_ms.map([100] * 12)) == 12
        with pytest.raises(microrpc.CallTimeout) as caught:
            sleep_ms.map([1, 1, 1000, 1])
        assert caught.value.index == 2
        assert session.get_function("add")(1, 2, call_timeout=5) == 3


def test_a_port_without_the_optional_parts():
    sources = [*FIRMWARE.glob("src/*.c"), FIRMWARE / "stock/functions.c"]
    program = compile_for_host("polled", [*sources, C_SOURCES / "polled_port.c"])
    with Wire([str(program)]) as wire, microrpc.connect(wire.port, timeout=0.5) as session:
        assert (session.info.board, session.info.emulated) == ("unknown", False)
        session.get_function("sleep_ms")(1500)
        with pytest.raises(microrpc.CallTimeout):
            session.get_function("sleep_ms")(1500, call_timeout=0.1)
        with pytest.raises(microrpc.CallTimeout, match="earlier call"):
            session.get_function("add")(1, 2, call_timeout=0.1)
        tensor = session.array([7])
        with pytest.raises(microrpc.RemoteError, match="cannot restart"):
            session.reset()
        with pytest.raises(microrpc.RemoteError, match="cannot time"):
            session.get_function("add").time(1, 2)
        assert session.stats.overflows == 0
        wire.set(flip=1e-3)
        assert_works(session)
        assert tensor.numpy() == 7
