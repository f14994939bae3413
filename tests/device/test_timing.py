import numpy as np
import pytest

import microrpc
from microrpc.device.stopwatch import Sample, Schedule
from microrpc.paths import FIRMWARE
from tests.helpers import C_SOURCES, compile_for_host, wired
from tests.wire import Wire

TIMED = C_SOURCES / "timed.c"
CALL = 8  # instructions that moving the arguments into place may leave in a count


@pytest.fixture
def timed(mcu):
    return mcu.load_module(TIMED)


def is_native(session):
    return session.info.abi.startswith("host:")


def test_the_unit_is_honest_and_a_known_loop_has_its_known_count(mcu, timed):
    timing = timed.spin.time(1000, repeat=5)
    assert timing.unit == ("ns" if is_native(mcu) else "instructions")
    assert len(timing.results) == 5
    assert timing.min <= timing.median <= timing.max
    assert timing.median == pytest.approx(timing.ticks / timing.ticks_per_second)
    if not is_native(mcu):
        assert len(set(timing.samples)) == 1
        assert timing.ticks == pytest.approx(2000, abs=CALL)
        assert timed.spin.time(1003).ticks - timing.ticks == 6
        assert timed.spin.time(1000, number=2000, repeat=1).ticks == pytest.approx(2000, abs=CALL)
        assert timed.empty.time().ticks <= 2
        assert mcu.get_function("add").time(1, 2, number=10).ticks <= 2 * CALL


def test_pings_and_masked_interrupts_leave_a_long_count_right(mcu, timed):
    if is_native(mcu):
        assert timed.spin.time(10**8, repeat=1).ticks > 0
        return
    assert timed.spin.time(40_000_000, repeat=1).ticks == pytest.approx(80_000_000, rel=0.001)
    assert timed.spin_masked.time(4_000_000, repeat=1).ticks == pytest.approx(8e6, abs=2 * CALL)


def test_a_sleep_is_timed_in_seconds(mcu):
    assert mcu.get_function("sleep_ms").time(20, repeat=1).mean > 0.0199


@pytest.mark.mcu(exclude="native*", emulated=True)
def test_an_emulated_sleep_repeats_whatever_the_hosts_load(mcu):
    timing = mcu.get_function("sleep_ms").time(100, repeat=10)
    assert timing.max - timing.min < 0.001 * timing.min
    assert timing.mean == pytest.approx(0.1, rel=0.002)


def test_it_makes_one_call_and_then_number_times_repeat_on_arrays_sent_once(mcu, timed):
    values = np.zeros(400, np.int32)
    before = mcu.stats
    timing = timed.bump.time(values, 1, number=4, repeat=5)
    assert mcu.stats.bytes_sent - before.bytes_sent < 1.5 * values.nbytes
    assert mcu.stats.bytes_received - before.bytes_received < 0.5 * values.nbytes
    assert (timed.calls.value, timing.number) == (21, 4)
    timed.look.time(values, number=2, repeat=2)
    assert timed.first_seen.value == 4  # not restored
    assert not values.any()


def test_functions_with_tensors_and_results_can_be_timed(mcu):
    x, y = np.ones(64, "float32"), mcu.zeros(64, "float32")
    free = mcu.cpu().free_bytes
    assert mcu.get_function("saxpy").time(1, x, y, number=2, repeat=2).ticks > 0
    assert y.numpy().tolist() == [5] * 64
    assert mcu.get_function("echo").time(b"abc").ticks >= 0
    assert mcu.cpu().free_bytes == free


def test_min_repeat_ms_raises_number(timed):
    timing = timed.spin.time(1000, repeat=2, min_repeat_ms=5)
    assert timing.number > 1
    assert timing.number * timing.results[-1] >= 0.005
    assert timed.empty.time(repeat=1, min_repeat_ms=1).number > 100


def test_peak_stack_use_is_reported(mcu, timed):
    slack = 4000 if "sanitized" in mcu.info.board else 160  # its clock is deep
    assert 1000 <= timed.use_stack.time().stack_bytes <= 1000 + slack
    assert timed.empty.time().stack_bytes < slack


def test_a_failure_while_timing_is_reported_and_timing_goes_on(mcu, timed):
    with pytest.raises(microrpc.DeviceFault, match="crash_on_third_call"):
        timed.crash_on_third_call.time(number=5)
    with pytest.raises(microrpc.CallTimeout):
        timed.hang.time(call_timeout=0.3)
    with pytest.raises(microrpc.RemoteError, match="nothing to add"):
        mcu.get_function("tally").time(0)
    with pytest.raises(microrpc.DeviceFault, match="wrote past"):
        timed.bump.time(np.zeros(4, np.int32), 5)
    assert timed.spin.time(100).ticks > 0


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"number": 0}, ValueError),
        ({"number": 2**32}, ValueError),
        ({"repeat": 1.5}, TypeError),
        ({"min_repeat_ms": -1}, ValueError),
        ({"min_repeat_ms": float("nan")}, ValueError),
    ],
)
def test_bad_options_are_refused_before_anything_is_sent(mcu, options, error):
    before = mcu.stats.bytes_sent
    with pytest.raises(error, match=next(iter(options))):
        mcu.get_function("add").time(1, 2, **options)
    assert mcu.stats.bytes_sent == before


def test_the_unit_holds_through_a_cable_with_the_smallest_packets():
    cable = {"baud": 921600}
    with wired(microrpc.build("qemu_x86"), cable, max_packet_size=64, timeout=20) as (session, _):
        timing = session.load_module(TIMED).spin.time(1000)
        assert (timing.unit, timing.ticks) == ("instructions", pytest.approx(2000, abs=CALL))


def test_a_counter_may_wrap_but_not_stand_still():
    sources = [*FIRMWARE.glob("src/*.c"), C_SOURCES / "counter_port.c"]
    program = compile_for_host("counter", sources)
    with Wire([str(program)]) as wire, microrpc.connect(wire.port) as session:
        timing = session.get_function("pass").time(1000, number=2, repeat=1)
        assert (timing.ticks, timing.unit, timing.mean) == (200_000, "cycles", 0.1)
        assert str(timing) == "200,000 cycles a call (100,000.00 us)"
        for name, arguments in [("stop_counter", ()), ("pass", (1,))]:
            with pytest.raises(microrpc.RemoteError, match="timer does not advance"):
                session.get_function(name).time(*arguments)


def test_x86_refuses_to_time_where_qemu_does_not_count_instructions():
    command = microrpc.build("qemu_x86").command
    del command[command.index("-icount") : command.index("-icount") + 2]
    with Wire(command) as wire, microrpc.connect(wire.port, timeout=20) as session:
        add = session.get_function("add")
        with pytest.raises(microrpc.RemoteError, match="-icount"):
            add.time(1, 2)


def test_a_disturbed_run_is_taken_again():
    runs = iter([(100, 0), (900, 9), (100, 0), (100, 0)])

    def measure(number, with_stack):
        ticks, interrupts = next(runs)
        return Sample(ticks, ticks, "cycles", 1000, interrupts, None)

    assert Schedule(1, 2, 0).run(measure).samples == (100, 100)


def test_arrays_can_be_restored_before_each_run(timed):
    timed.look.time(np.full(4, 9, np.int32), number=2, repeat=3, restore_arrays=True)
    assert timed.first_seen.value == 10  # by the second call of the last run
    with pytest.raises(microrpc.DeviceFault, match="wrote past"):
        timed.bump.time(np.zeros(4, np.int32), 5, restore_arrays=True)
