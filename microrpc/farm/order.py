"""What passes between a session's process and its keeper.

The order is the keeper's argument. On standard output come notes, a line each, up to the one that
names the place; after it, standard input and output are the serial port. The note that says why
the keeper stopped goes to standard error.
"""

import json
from dataclasses import asdict, dataclass
from typing import Self

from microrpc.farm.request import Request

NOTE = b"microrpc keeper: "
"""Tells a note from what gRPC or ssh may print."""

UNRELEASED = 3
"""The keeper's exit status if the coordinator may still have something of its owner's."""


@dataclass(frozen=True)
class Order:
    request: Request
    owner: str
    """HOST/USER as labgrid shows it. No other session has the same."""
    timeout: float
    baudrate: int | None
    """None leaves it to the place."""
    dtr: bool | None
    rts: bool | None
    only_release: bool = False
    """Clear up after a keeper that was killed."""

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(Request(**fields.pop("request")), **fields)


def encode_note(**fields: object) -> bytes:
    return NOTE + json.dumps(fields).encode() + b"\n"


def decode_note(line: bytes) -> dict[str, str]:
    """Empty for a line that is no note."""
    _, found, text = line.partition(NOTE)
    return dict(json.loads(text)) if found else {}
