"""Device memory by address, and who keeps it alive."""

import numpy as np

from microrpc.device.allocator import ALIGNMENT, round_up
from microrpc.device.device import Device
from microrpc.device.remote import Remote
from microrpc.device.tensor import Tensor, allocate
from microrpc.errors import StaleHandle
from microrpc.program.function import Function
from microrpc.protocol.job import Job, Span

GUARD = bytes.fromhex("a5c3 96e1 5a3c 691e b4d2 87f0 4b2d 780f")
"""Follows each array that is copied back."""
LONGEST_STRING = 1 << 16

_BYTE = np.dtype("uint8")


class Owner:
    """Holds a tensor for the C values in it, and whatever the pointers in those lead to."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.remote = tensor.device._remote
        self.start = tensor._address
        self.end = self.start + tensor.nbytes
        """Of its data, which guard bytes may follow."""
        self.kept: dict[int, Owner] = {}
        """By the address of the pointer."""

    @classmethod
    def allocate(
        cls, remote: Remote, size: int, alignment: int, holder: str
    ) -> tuple["Owner", int]:
        """A new block, and the first address in it with that alignment."""
        slack = max(alignment - ALIGNMENT, 0)
        owner = cls(allocate(Device(remote, remote.default_device()), size + slack, _BYTE, holder))
        return owner, round_up(owner.start, max(alignment, 1))

    @property
    def alive(self) -> bool:
        block = self.tensor._block
        return block is not None and not block.freed

    def check(self) -> None:
        self.tensor._live_block()

    def check_loaded(self, what: str) -> None:
        """As `check`, for the memory of a module or a model."""
        block = self.tensor._block
        since = block.allocator.stale_since if block else None
        if since or not self.alive:
            raise StaleHandle(f"{what} has been gone since {since or 'unload()'}. Load it again.")

    def keep(self, address: int, targets: "dict[int, Owner]") -> None:
        """`targets` has what the pointers in the value at `address` lead to, by their offsets."""
        self.kept |= {address + at: owner for at, owner in targets.items() if owner is not self}

    def holds(self, address: int, size: int = 0) -> bool:
        """With no size, the address just past the end counts, as it does in C."""
        return self.start <= address <= self.end - size

    def span(self, address: int, size: int, data: memoryview | None) -> Span:
        return self.tensor._span(address - self.start, size, data)

    def read(self, address: int, size: int) -> bytes:
        remote = self.remote
        with remote.lock:
            data = bytearray(size)
            if span := self._in_region(address, size, memoryview(data)):
                remote.run(Job(reads=[span]), "reading C data", size)
                return bytes(data)
            step = remote.longest_bytes_result
            peek, end = Function(remote, ".peek"), address + size
            return b"".join(peek(at, min(step, end - at)) for at in range(address, end, step))

    def read_text(self, address: int) -> bytes:
        with self.remote.lock:
            self.check()
            step, text = self.remote.longest_bytes_result, b""
            peek_text = Function(self.remote, ".text")
            while len(text) <= LONGEST_STRING:
                left = self.end - address - len(text) if self.holds(address, 1) else step
                text += (piece := bytes(peek_text(address + len(text), min(step, left))))
                if len(piece) < step:
                    return text
        raise ValueError(f"the string at {address:#x} does not end within {LONGEST_STRING} bytes")

    def write(self, address: int, data: bytes) -> None:
        with self.remote.lock:
            span = self._in_region(address, len(data), memoryview(data))
            if span is None:
                raise ValueError(
                    f"cannot write at {address:#x}, which is outside the device's regions"
                )
            self.remote.run(Job(writes=[span]), "writing C data", len(data))

    def _in_region(self, address: int, size: int, data: memoryview) -> Span | None:
        self.check()
        self.remote.ready()
        if self.tensor.nbytes and self.holds(address) and not self.holds(address, size):
            raise IndexError(
                f"{size} bytes at offset {address - self.start} pass the end of a block of"
                f" {self.end - self.start} bytes"
            )
        for allocator in self.remote.allocators.values():
            region = allocator.region
            if region.address <= address <= region.address + region.size - size:
                return Span(region.space, address - region.address, size, data)
        return None


def owner_of(address: int, candidates: "list[Owner]") -> Owner | None:
    """Blocks may touch, so one that has the address inside goes before one that it ends."""
    inside = (owner for size in (1, 0) for owner in candidates if owner.holds(address, size))
    return next(inside, None)
