import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

RUNS = st.lists(st.tuples(st.integers(0, 255), st.integers(1, 140)), max_size=8).map(
    lambda runs: b"".join(bytes([value]) * length for value, length in runs)
)


def pack(lib, data):
    out = bytearray(lib.packbits_bound(len(data)))
    size = lib.packbits_pack(data, len(data), out, len(out))
    assert size >= 0
    return bytes(out[:size])


def test_a_run_and_literals_have_their_headers(lib):
    assert pack(lib, b"aaaaxy") == b"\xfda\x01xy"


@given(data=st.binary(max_size=300) | RUNS)
def test_unpacking_undoes_packing(lib, data):
    packed, out = pack(lib, data), bytearray(len(data))
    assert lib.packbits_unpack(packed, len(packed), out, len(out)) == len(data)
    assert out == data


@given(data=st.binary(max_size=40), room=st.integers(0, 200))
def test_no_input_makes_unpacking_overrun_its_output(lib, data, room):
    # A write just past the array would raise DeviceFault.
    assert lib.packbits_unpack(data, len(data), bytearray(room), room) <= room


@pytest.mark.parametrize(
    ("packed", "error"), [(b"\x02ab", "PACKBITS_TRUNCATED"), (b"\xf0a", "PACKBITS_NO_ROOM")]
)
def test_bad_input_is_reported(lib, packed, error):
    assert lib.packbits_unpack(packed, len(packed), bytearray(8), 8) == lib[error]


@pytest.mark.mcu(min_ram=100_000)
def test_a_blank_frame_shrinks_64_times(mcu, lib):
    frame, out = mcu.zeros((240, 320), "uint8"), mcu.empty(2000, "uint8")
    assert lib.packbits_pack(frame, frame.nbytes, out, out.nbytes) == frame.nbytes // 64


@pytest.mark.parametrize("run", [1, 32])
def test_speed(lib, mcu_benchmark, run):
    data = (np.arange(1024) // run).astype("uint8")
    packed, out = pack(lib, data), np.empty(lib.packbits_bound(1024), "uint8")
    mcu_benchmark(lib.packbits_pack, data, len(data), out, len(out))
    mcu_benchmark(lib.packbits_unpack, packed, len(packed), out, len(out))
