import random
import re

import pytest

from microrpc.dtypes import BY_NAME, dtype_code
from microrpc.paths import FIRMWARE
from microrpc.program.conversion import MAX_DIMS
from microrpc.protocol import messages as m
from microrpc.protocol.framing import DAMAGED, TEXT, Deframer, body_capacity, crc32c, decode, encode
from microrpc.protocol.trap import Cause


def constants(path, pattern):
    text = (FIRMWARE / path).read_text()
    return {name: int(value, 0) for name, value in re.findall(pattern, text)}


def test_c_and_python_agree_on_every_shared_number():
    define = r"#define MRPC_(\w+) (\w+)u\n"
    in_c = constants("src/wire.h", define)
    public = constants("include/microrpc/microrpc.h", define)
    in_c |= {name: public[name] for name in ("MIN_PACKET_SIZE", "MAX_PACKET_SIZE")}
    in_python = {
        name: value for name, value in vars(m).items() if re.fullmatch("[A-Z][A-Z_]+", name)
    }
    assert in_c | {"MAX_VARINT": 2**32 - 1} == in_python

    causes = constants("include/microrpc/trap.h", r"MRPC_TRAP_(\w+) = (\d+)")
    assert causes == {cause.name: cause.value for cause in Cause}

    header = "include/microrpc/function.h"
    codes = {name: dtype_code(dtype) for name, dtype in BY_NAME.items()}
    assert constants(header, r"MRPC_DTYPE_(\w+) = (\w+)") == codes | {"any": 0xFF}
    assert constants(header, define) == {"MAX_DIMS": MAX_DIMS}


def test_the_crc_is_crc32c():
    assert crc32c(b"123456789") == 0xE3069283


def test_frames_round_trip_and_stay_within_their_bound():
    rng = random.Random(0)
    for packet_size in range(64, 1100):
        size = body_capacity(packet_size)
        for body in (b"\xff" * size, bytes(size), rng.randbytes(size)):
            frame = encode(m.OK, 7, body)
            assert frame.index(0) == len(frame) - 1 < packet_size - 1
            assert decode(frame[:-1]) == (m.OK, 7, body)


def test_no_single_changed_byte_passes_the_check():
    frame = encode(m.OK, 1, b"ab\0c")
    for at in range(len(frame)):
        for value in set(range(256)) - {frame[at]}:
            changed = frame[:at] + bytes([value]) + frame[at + 1 :] + b"\0"
            assert all(kind in (TEXT, DAMAGED) for kind, _, _ in Deframer().feed(changed))


@pytest.mark.parametrize("piece", [1, 3, 1000])
def test_a_stream_splits_into_text_frames_and_damage_however_it_arrives(piece):
    good = b"\0" + encode(m.OK, 1, b"looks like text\n")
    stream = "bööt\r\n".encode() + good + encode(m.PING, 2, b"") + b"x" + good
    stream += good.replace(b"like", b"lake")
    deframer = Deframer()
    found = [
        f for at in range(0, len(stream), piece) for f in deframer.feed(stream[at : at + piece])
    ]
    assert [kind for kind, _, _ in found] == [TEXT, m.OK, TEXT, m.OK, DAMAGED]


@pytest.mark.parametrize("value", [0, 127, 128, 16383, 16384, 2**32 - 1])
def test_varints_round_trip(value):
    data = m.varint(value)
    assert m.read_varints(data + b"\5", 2) == ([value, 5], len(data) + 1)
