"""What a device says that it is, and that it can do."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from microrpc.protocol import messages as m

_ADDRESS_SIZES = {"uint16 address": 2, "uint32 address": 4, "uint64 address": 8}


class Service(StrEnum):
    """The rows of a firmware's table that are for the host itself. docs/protocol.md has each."""

    PEEK = ".peek"
    TEXT = ".text"
    PEEK_WORDS = ".peek_words"
    POKE_WORDS = ".poke_words"
    START = ".start"
    INVOKE = ".invoke"
    TIME = ".time"
    MODEL = ".model"
    LAYERS = ".layers"


class Listing(NamedTuple):
    """A function's place in the firmware's table, and its signature as the firmware spells it."""

    number: int
    text: str


@dataclass(frozen=True)
class Info:
    """What the firmware says of itself."""

    board: str
    build_id: str
    protocol_version: int
    abi: str
    emulated: bool


@dataclass(frozen=True)
class Capabilities:
    """What the firmware can do, beside copying tensors and calling the functions in its table."""

    load_code: bool
    """Take modules and models into RAM."""
    read_memory: bool
    """Read outside its regions."""
    write_memory: bool
    """Write outside its regions."""
    word_access: bool
    """Read a number in one access, as a hardware register needs, and not by bytes."""
    time_calls: bool
    stop_calls: bool
    restart: bool
    """Restart itself. An emulator that the session started can be restarted anyway."""
    model_in_flash: bool
    pointer_size: int | None
    """In bytes. None if it takes no addresses."""

    @classmethod
    def of(cls, table: Mapping[str, Listing], features: int) -> "Capabilities":
        # Protocol 1 gives the size of a pointer only as the type of the services' addresses.
        fields = table[Service.PEEK].text.split(";") if Service.PEEK in table else []
        size = next((_ADDRESS_SIZES[field] for field in fields if field in _ADDRESS_SIZES), None)

        def has(*services: Service) -> bool:
            return size is not None and all(service in table for service in services)

        return cls(
            load_code=has(Service.START, Service.INVOKE),
            read_memory=has(Service.PEEK, Service.TEXT),
            write_memory=has(Service.POKE_WORDS),
            word_access=has(Service.PEEK_WORDS),
            time_calls=Service.TIME in table,
            stop_calls=bool(features & m.FEATURE_STOP),
            restart=bool(features & m.FEATURE_RESET),
            model_in_flash=has(Service.MODEL, Service.LAYERS),
            pointer_size=size,
        )
