"""Atheris's entry for the host: a real session whose device's answers the input tampers with.

Whatever comes, each operation must end, in virtual time, with a result or a documented error.
"""

import contextlib
import sys

import atheris
import numpy as np

with atheris.instrument_imports(include=["microrpc"]):
    from microrpc.errors import MicroRPCError
    from microrpc.program.signature import parse_signature
    from microrpc.protocol.description import parse_description
    from microrpc.protocol.framing import Deframer, decode, encode
    from microrpc.protocol.messages import ProtocolViolation
    from tests.simulator import Simulator

TIMEOUT = 1
OPERATIONS = [
    lambda s: s.get_function("add")(1, 2),
    lambda s: s.array(np.arange(50)).numpy(),
    lambda s: s.get_function("echo")(b"abc"),
    lambda s: s.get_function("saxpy").map([1, 2], np.ones((2, 3), "f4"), np.ones((2, 3), "f4")),
]


def fuzz_decoders(data):
    deframer = Deframer()
    deframer.feed(data)
    deframer.flush()
    assert decode(encode(0x80, 1, data)[:-1]) == (0x80, 1, data)
    with contextlib.suppress(ProtocolViolation):
        for text in parse_description(data).signatures:
            assert str(parse_signature(text)).replace("\t", "").isprintable()


def fuzz_session(data):
    source = atheris.FuzzedDataProvider(data)

    def tamper(frame):
        kind, tag, body = decode(frame.strip(b"\0"))
        match source.ConsumeIntInRange(0, 7):
            case 1:
                return b""
            case 2:
                return frame + source.ConsumeBytes(source.ConsumeIntInRange(0, 20))
            case 3:
                kind = source.ConsumeIntInRange(0x80, 0xA4)
            case 4:
                tag = source.ConsumeIntInRange(0, 255)
            case 5:
                body = source.ConsumeBytes(source.ConsumeIntInRange(0, 20))
            case 6:
                at = source.ConsumeIntInRange(0, len(body))
                body = body[:at] + source.ConsumeBytes(1) + body[at + 1 :]
        return b"\0" + encode(kind, tag, body)

    line = Simulator(256, 512, to_host=tamper)
    with (
        contextlib.suppress(MicroRPCError),
        line.connect(timeout=TIMEOUT, call_timeout=TIMEOUT) as s,
    ):
        for operation in OPERATIONS:
            # A changed description makes the caller's arguments wrong, hence the built-in errors.
            with contextlib.suppress(MicroRPCError, TypeError, ValueError, OverflowError):
                operation(s)
    assert line.now < 100 * TIMEOUT


def fuzz(data):
    (fuzz_session if data[:1] < b"\xc0" else fuzz_decoders)(data[1:])


if __name__ == "__main__":
    atheris.Setup(sys.argv, fuzz)
    atheris.Fuzz()
