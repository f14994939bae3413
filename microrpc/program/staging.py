"""Lend host data to the device: find room, copy it in, check its guard bytes, and copy it back."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from microrpc.device.allocator import Allocation
from microrpc.device.lifetime import Lifetime
from microrpc.device.remote import Remote
from microrpc.dtypes import Array, DType
from microrpc.errors import DeviceFault
from microrpc.protocol.job import Span

GUARD = bytes.fromhex("a5c3 96e1 5a3c 691e b4d2 87f0 4b2d 780f")
"""Follows each array that C may write to."""

_MOST_ARRAYS = 64  # in a batch, where each new one is checked for overlap with all the others


@dataclass(eq=False)
class HostData:
    """An array that a pointer or a tensor is given. It is not read until it is staged."""

    name: str
    """For errors."""
    array: Array
    dtype: DType
    """The layout of its elements on the device."""
    alignment: int = 0
    writable: bool = False
    """Whether C may write to it."""
    takes_changes: bool = False
    """Whether it is the caller's own memory, and not read-only."""
    links: "dict[int, HostData]" = field(default_factory=dict)
    """The host data that the pointers in it lead to, by their offsets."""
    kept: dict[int, Lifetime] = field(default_factory=dict)
    """Likewise, the device memory."""

    def __post_init__(self) -> None:
        array = self.array
        address = array.__array_interface__["data"][0]
        self.identity = address, array.shape, array.strides, array.dtype, self.dtype
        """Equal for the same elements of the same memory, which share one copy."""

    def to_bytes(self) -> bytearray:
        converted = np.zeros(self.array.shape, self.dtype)  # with zeros between any fields
        converted[...] = self.array
        return bytearray(converted.reshape(-1).view(np.uint8).data)


def check_apart(function: str, arguments: Iterable[HostData]) -> None:
    outputs = [data for data in dict.fromkeys(arguments) if data.writable and data.takes_changes]
    for first, second in itertools.combinations(outputs, 2):
        if np.shares_memory(first.array, second.array):
            raise ValueError(
                f"arguments {first.name} and {second.name} of {function} overlap, so that copying"
                " one back would undo the other. Pass views of a Tensor instead."
            )


class _Staged(NamedTuple):
    data: HostData
    call: int
    """The first call of the batch that uses it."""
    address: int
    sent: Span
    """With its guard, if it has one."""
    received: bytearray
    """Where an output lands first, so that a call that fails leaves the array as it was."""


class Stage:
    """The copies for one request. Once `release`d, each lives on only if something points to it."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._staged: dict[object, _Staged] = {}
        self._allocations: dict[object, Allocation] = {}

    @property
    def allocations(self) -> list[Allocation]:
        return list(self._allocations.values())

    def conflicts(self, others: Iterable[HostData]) -> bool:
        """Whether a call with these must wait: it uses what is written here, or the reverse."""
        return any(
            len(self._staged) >= _MOST_ARRAYS
            or (
                (new.writable or old.writable)
                and (new.identity == old.identity or np.may_share_memory(new.array, old.array))
            )
            for new in others
            for old, *_ in self._staged.values()
        )

    def place(self, data: HostData, call: int = 0) -> Allocation:
        """Find room for it, and for all that it points to."""
        if (key := data.identity) not in self._staged:
            size = len(raw := self.linked(data, call))
            raw += GUARD if data.writable else b""
            new = self._remote.allocator().allocate(
                len(raw) or 1, f"the copy of {data.name}", data.alignment
            )
            self._allocations[key] = new
            sent = new.span(0, len(raw), memoryview(raw))
            new.nbytes = size
            new.keep(new.address, 0, self.targets(data))
            received = bytearray(len(raw) if data.writable else 0)
            self._staged[key] = _Staged(data, call, new.address, sent, received)
        return self._allocations[key]

    def linked(self, data: HostData, call: int = 0) -> bytearray:
        """Its bytes, once all that it points to has been placed."""
        raw = data.to_bytes()
        for offset, target in data.links.items():
            packed = self._remote.pack_addresses(self.place(target, call).address)
            raw[offset : offset + len(packed)] = packed
        return raw

    def targets(self, data: HostData) -> dict[int, Lifetime]:
        """What its pointers lead to, by their offsets."""
        return data.kept | {at: self.place(to) for at, to in data.links.items()}

    def release(self, first_call: int = 0) -> None:
        """Let go of the copies for this call and later ones."""
        self._staged = {key: s for key, s in self._staged.items() if s.call < first_call}
        self._allocations = {key: self._allocations[key] for key in self._staged}

    def writes(self, restore: bool = False) -> list[Span]:
        """To `restore` is to write again what C may have changed, and leave its guard as it is."""
        if restore:
            return [s.sent.split(s.sent.size - len(GUARD))[0] for s in self._outputs()]
        return [staged.sent for staged in self._staged.values()]

    def reads(self, only_guards: bool = False) -> list[Span]:
        spans = [s.sent._replace(data=memoryview(s.received)) for s in self._outputs()]
        return [span.split(span.size - len(GUARD))[1] for span in spans] if only_guards else spans

    def finish(self, context: str, copy_back: bool = True) -> None:
        """After the reads, check each call's outputs and copy them back. A fault has `index`."""
        for _, group in itertools.groupby(self._outputs(), lambda staged: staged.call):
            outputs = list(group)
            for staged in outputs:
                if not staged.received.endswith(GUARD):
                    what = f"wrote past the {staged.data.array.size} elements of {staged.data.name}"
                    message = f"{context}: it {what}. Other memory may be damaged too."
                    raise _fault(message, "overrun", staged, staged.sent.size - len(GUARD))
            if copy_back:
                _copy_back([s for s in outputs if s.sent.data != memoryview(s.received)], context)

    def _outputs(self) -> list[_Staged]:
        return [staged for staged in self._staged.values() if staged.data.writable]


def _copy_back(changed: list[_Staged], context: str) -> None:
    for staged in changed:
        if not staged.data.takes_changes:
            raise _fault(
                f"{context}: it changed {staged.data.name}, which is read-only. Pass a writable"
                " array, a bytearray or a Tensor.",
                "write to read-only data",
                staged,
            )
    for data, _, _, _, received in changed:
        array = data.array
        array[...] = np.frombuffer(received, data.dtype, array.size).reshape(array.shape)


def _fault(message: str, cause: str, staged: _Staged, offset: int = 0) -> DeviceFault:
    error = DeviceFault(message)
    error.cause, error.address, error.index = cause, staged.address + offset, staged.call
    return error
