import numpy as np
import pytest

import microrpc
from microrpc.protocol.framing import body_capacity
from tests.helpers import assert_same

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def test_signatures_come_from_the_device(mcu):
    assert mcu.functions["add"].signature == "add(int32 a, int32 b) -> int32"
    assert (
        mcu.functions["saxpy"].signature
        == "saxpy(float32 a, const float32 tensor x, float32 tensor y)"
    )
    assert mcu.functions["same_bool"].signature == "same_bool(bool value) -> bool"


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_pass_whole_or_not_at_all(mcu, name):
    same, limits = mcu.get_function(f"same_{name}"), np.iinfo(name)
    assert [same(limits.min), same(limits.max), same(np.uint8(5))] == [limits.min, limits.max, 5]
    for value in (limits.min - 1, limits.max + 1, 10**5000):
        with pytest.raises(OverflowError, match=f"'value' of same_{name}.*{limits.max}"):
            same(value)


def test_floats_and_bools_pass(mcu):
    f32, f64, flag = (mcu.get_function(f"same_{n}") for n in ("float32", "float64", "bool"))
    assert [f32(0.1), f32(3), f32(np.float16(2)), f32(-np.inf)] == [np.float32(0.1), 3, 2, -np.inf]
    assert f64(1e300) == 1e300
    assert np.isnan(f64(np.nan))
    assert [flag(True), flag(np.False_), flag(1)] == [True, False, True]
    assert mcu.get_function("mixed")(-1, 2, 3, 4, True, 6, 7, 8, -9, 10, 11, 12.5) == 54.5


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("add", (1,), TypeError),
        ("add", (1, 2, 3), TypeError),
        ("add", (1, 2.0), TypeError),
        ("add", (1, "2"), TypeError),
        ("add", (1, None), TypeError),
        ("add", (1, np.array([2])), TypeError),
        ("add", (1, np.int64(2**31)), OverflowError),
        ("same_float32", (1e39,), OverflowError),
        ("same_float32", (10**400,), OverflowError),
        ("same_float32", (np.complex64(1 + 1j),), TypeError),
        ("same_float32", ("1",), TypeError),
        ("same_bool", (2,), OverflowError),
        ("same_bool", ("yes",), TypeError),
        ("echo", ("text",), TypeError),
        ("echo", (5,), TypeError),
        ("checksum", (5,), TypeError),
        ("checksum", (np.array(["a"]),), TypeError),
        ("checksum", (np.zeros((1,) * 9),), ValueError),
        ("increment", (np.zeros(2, "int64"),), TypeError),
        ("increment", ([1, 2],), TypeError),
        ("increment", (np.frombuffer(bytes(8), "int32"),), ValueError),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_sent(mcu, name, arguments, error):
    before = mcu.stats
    with pytest.raises(error, match=name):
        mcu.get_function(name)(*arguments)
    assert mcu.stats == before


def test_a_wrong_dtype_names_the_parameter_and_both_types(mcu):
    for wrong in (np.zeros(3), mcu.zeros(3, "float64")):
        with pytest.raises(TypeError, match=r"'x' of saxpy needs dtype float32, but got float64"):
            mcu.get_function("saxpy")(1, wrong, np.zeros(3, "float32"))


def test_arguments_that_cannot_fit_say_so_with_the_sizes(mcu):
    echo, packet = mcu.get_function("echo"), mcu.max_packet_size
    room = body_capacity(packet) - 4
    assert echo(b"\xff" * (room - 2)) == b"\xff" * (room - 2)
    with pytest.raises(ValueError, match=rf"take {room + 1} bytes.* {packet} bytes.* {room}\."):
        echo(bytes(room - 1))


def test_a_result_that_cannot_fit_is_an_error(mcu):
    with pytest.raises(microrpc.RemoteError, match="does not fit"):
        mcu.get_function("blank")(4000)


@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
def test_an_output_array_is_copied_in_and_back_whatever_its_layout(mcu, dtype):
    whole = np.arange(24, dtype=dtype).reshape(4, 6)
    expected = whole.copy()
    expected[::2, 1::2] += 1
    mcu.get_function("increment")(whole[::2, 1::2].T)
    assert_same(whole, expected)
    assert mcu.cpu().free_bytes == mcu.cpu().total_bytes


def test_a_const_array_is_not_read_back(mcu):
    before = mcu.stats.bytes_received
    mcu.get_function("checksum")(np.ones(5000, "uint8"))
    assert mcu.stats.bytes_received - before < 1000


def test_the_same_array_twice_is_one_buffer_and_overlapping_outputs_are_refused(mcu):
    same_buffer, array = mcu.get_function("same_buffer"), np.zeros(6)
    assert same_buffer(array, array[:])
    assert not same_buffer(array[::2], array[1::2])
    with pytest.raises(ValueError, match="overlap"):
        same_buffer(array[1:], array[:-1])


def test_a_failed_call_gives_its_first_message_escaped_and_copies_nothing_back(mcu):
    with pytest.raises(microrpc.RemoteError, match=r"tally failed .*: nothing to add \\x1b\[2J$"):
        mcu.get_function("tally")(0)
    array = np.full(600, -5, np.int32)
    with pytest.raises(microrpc.RemoteError, match="negative") as caught:
        mcu.get_function("increment")(array)
    assert (array == -5).all()
    assert caught.value.index is None
    assert mcu.cpu().free_bytes == mcu.cpu().total_bytes


def test_a_missing_function_gives_near_names_the_firmware_and_the_way_to_add_it(mcu):
    with pytest.raises(microrpc.FunctionNotFound) as caught:
        mcu.get_function("arg_sort")
    for part in (
        "mean 'argsort'",
        mcu.info.board,
        mcu.info.build_id,
        "BOARD SOURCES",
        "load_module",
    ):
        assert part in str(caught.value)


def test_logs_arrive_as_lines_before_the_call_returns(mcu, log):
    mcu.get_function("say")("één\r\n\ntwo \x1b[31m".encode() + b"\xff\n" + b"x" * 150)
    assert log == ["één", "", r"two \x1b[31m\xff", "x" * 150]


def test_text_printed_outside_frames_is_a_log_too(mcu, log):
    mcu.get_function("say_raw")(b"from printf\nno line break")
    assert log == ["from printf", "no line break"]
    assert mcu.stats.damaged_frames == 0


def test_map_gives_each_result_in_order(mcu):
    before = mcu.stats.bytes_sent
    assert mcu.get_function("add").map(np.arange(700), range(0, 1400, 2)) == list(range(0, 2100, 3))
    assert mcu.stats.bytes_sent - before < 700 * 8.5
    assert mcu.get_function("echo").map([b"a", b"", b"c" * 200]) == [b"a", b"", b"c" * 200]
    assert mcu.get_function("sleep_ms").map([0, 0]) == [None, None]
    assert mcu.get_function("add").map([], []) == []


def test_map_stops_at_the_first_failure(mcu):
    tally = mcu.get_function("tally")
    start = tally(1)
    with pytest.raises(microrpc.RemoteError) as caught:
        tally.map([1] * 400 + [0] + [1] * 400)
    assert caught.value.index == 400
    assert tally(1) == start + 401


def test_map_checks_every_call_before_the_first_runs(mcu):
    before = mcu.stats
    with pytest.raises(OverflowError, match="call 500") as caught:
        mcu.get_function("tally").map([1] * 500 + [-1])
    assert caught.value.index == 500
    with pytest.raises(ValueError, match="call 1"):
        mcu.get_function("echo").map([b"", bytes(70000)])
    with pytest.raises(ValueError, match=r"\[2, 1\]"):
        mcu.get_function("add").map([1, 2], [1])
    with pytest.raises(TypeError):
        mcu.get_function("add").map([1, 2])
    assert mcu.stats == before


def test_map_copies_back_the_arrays_of_the_calls_that_succeeded(mcu):
    rows = np.array([[1, 1], [2, 2], [-3, -3], [4, 4]], np.int32)
    with pytest.raises(microrpc.RemoteError) as caught:
        mcu.get_function("increment").map(rows)
    assert caught.value.index == 2
    assert rows[:, 1].tolist() == [2, 3, -3, 4]


def test_map_over_overlapping_arrays_equals_a_loop(mcu):
    mapped, looped = np.arange(12, dtype=np.float32), np.arange(12, dtype=np.float32)
    mcu.get_function("saxpy").map(
        [2] * 8, *([mapped[i + k : i + k + 3] for i in range(8)] for k in (0, 1))
    )
    for i in range(8):
        looped[i + 1 : i + 4] += 2 * looped[i : i + 3]
    assert_same(mapped, looped)


def test_map_works_in_the_memory_that_one_call_needs(mcu):
    ballast = mcu.empty(mcu.cpu().total_bytes - 100, "uint8")
    rows = np.zeros((9, 10), np.int32)
    mcu.get_function("increment").map(rows)
    assert (rows == 1).all()
    assert ballast.device.free_bytes == 96


def test_a_calls_arrays_may_fill_the_memory(mcu):
    ballast = mcu.empty(mcu.cpu().total_bytes - 256, "uint8")
    x, y = np.ones((2, 32), "f4")
    saxpy = mcu.get_function("saxpy")
    saxpy(2, x, y)
    saxpy.map([2, 2], [x, x], [y, y])
    assert saxpy.time(2, x, y).samples
    assert (y.tolist(), ballast.device.free_bytes) == ([7] * 32, 256)


def test_writing_past_a_tensor_is_a_fault_that_names_the_parameter(mcu):
    spill, rows = mcu.get_function("spill"), np.zeros((4, 5), "int16")
    for call in (spill, spill.time):
        with pytest.raises(microrpc.DeviceFault, match="past the 5 elements of 'values'") as caught:
            call(rows[0], 6)
        assert (caught.value.cause, caught.value.index) == ("overrun", None)
    with pytest.raises(microrpc.DeviceFault, match="'values'") as caught:
        spill.map(rows, [5, 6, 5, 5])
    assert caught.value.index == 1
    assert "2 calls after it" in caught.value.__notes__[0]
    assert rows[:, 0].tolist() == [7, 0, 0, 0]
    assert mcu.cpu().free_bytes == mcu.cpu().total_bytes


def test_arguments_go_by_name(mcu):
    saxpy, y = mcu.get_function("saxpy"), np.zeros(2, "float32")
    saxpy(2, y=y, x=[1, 2])
    saxpy.map(x=[[1, 1]] * 2, y=[y, y], a=[10, 100])
    assert y.tolist() == [112, 114]
    assert saxpy.time(y=y, x=y, a=1, repeat=1).ticks > 0


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((1,), {"a": 2}, "'a' both by position and by name"),
        ((1, 2), {"b": 2}, "'b' both by position and by name"),
        ((1,), {"B": 2}, "no parameter 'B'. Did you mean 'b'"),
        ((), {"b": 2}, "takes 2 arguments, but got 1. It lacks 'a'"),
    ],
)
def test_a_mistaken_name_is_explained(mcu, args, kwargs, message):
    with pytest.raises(TypeError, match=message):
        mcu.get_function("add")(*args, **kwargs)
