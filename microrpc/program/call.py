"""One call of plain C, with the buffers that it borrows and the checks on them afterwards."""

from dataclasses import dataclass

import numpy as np

from microrpc.device.remote import Remote
from microrpc.elf.c_types import CType, Declared, Prototype
from microrpc.errors import DeviceFault
from microrpc.program.arguments import check_apart, check_count, identity_of
from microrpc.program.encoding import (
    Copy,
    Encoder,
    HostData,
    device_address,
    encode_number,
    host_data,
    place,
)
from microrpc.program.layout import same_type
from microrpc.program.lifetimes import Watch, keep_alive
from microrpc.program.owner import GUARD, Owner
from microrpc.program.values import Pointer, String, Struct, Value, follow
from microrpc.protocol.job import Span


@dataclass
class _Buffer:
    """Host data that lies on the device for the call."""

    parameter: str
    data: HostData
    alignment: int
    writable: bool
    """Whether C's pointer lets it write."""
    address: int = 0


class CCall:
    """Checks the arguments as it is made. Then `stage`, run the job, and `conclude`."""

    def __init__(
        self, remote: Remote, prototype: Prototype, pointer_size: int, values: tuple[object, ...]
    ) -> None:
        self._remote, self._prototype, self._pointer_size = remote, prototype, pointer_size
        self.owners: list[Owner] = []
        """All the memory that the call is given."""
        self._buffers: dict[object, _Buffer] = {}
        self._watches: list[Watch] = []
        self._outputs: list[tuple[Copy, bytearray]] = []
        """Host data that C may write to, and what its copy holds afterwards."""
        self.returned: Struct | None = None
        self._copy_back = True

        check_count(prototype, len(prototype.parameters), len(values))
        self._parts = [
            self._check(p, value) for p, value in zip(prototype.parameters, values, strict=True)
        ]
        outputs = [
            (buffer.parameter, buffer.data.original)
            for buffer in self._buffers.values()
            if buffer.writable and buffer.data.original is not None
        ]
        check_apart(prototype.name, outputs)

    @property
    def plain(self) -> bytes | None:
        """The packed arguments, if they are all that there is to the call."""
        result = self._prototype.result.type
        if self._buffers or result.kind == "pointer" or result.is_record:
            return None
        # A struct may be left pointing into other memory, or no longer doing so.
        if self._watches and (len(self.owners) > 1 or self.owners[0].kept):
            return None
        return self._packed()

    def _address(self, address: int) -> bytes:
        return address.to_bytes(self._pointer_size, "little")

    def _packed(self) -> bytes:
        return b"".join(
            part if isinstance(part, bytes) else self._address(part.address) for part in self._parts
        )

    def _check(self, parameter: Declared, value: object) -> bytes | _Buffer:
        ctype, what = parameter.type, f"argument {parameter.name!r} of {self._prototype.name}"
        if ctype.is_record:
            if not (isinstance(value, Value) and same_type(ctype, value._type)):
                encoder = Encoder(self._remote, bytearray(ctype.size))
                encoder.put(ctype, 0, value, what)
                data = encoder.host_data()
                return self._borrow(parameter.name, data, ctype.alignment, writable=False)
            ctype = CType("pointer", target=ctype, to_const=True)
        elif ctype.kind != "pointer":
            return encode_number(ctype, value, what)

        found = device_address(self._remote, ctype, value, what)
        if found is None:
            data = host_data(self._remote, ctype, value, what)
            return self._borrow(parameter.name, data, ctype.element.alignment, not ctype.to_const)
        address, owner = found
        if owner:
            self.owners.append(owner)
        if isinstance(value, Value) and not ctype.to_const:
            self._watch(value)
        return self._address(address)

    def _watch(self, value: Value) -> None:
        if (watch := Watch(value, self._pointer_size)).pointers:
            self._watches.append(watch)

    def _borrow(self, parameter: str, data: HostData, alignment: int, writable: bool) -> _Buffer:
        source = data.array if data.original is None else data.original
        identity = identity_of(source), data.array.dtype
        buffer = self._buffers.setdefault(identity, _Buffer(parameter, data, alignment, writable))
        buffer.alignment = max(buffer.alignment, alignment)
        if writable and not buffer.writable:
            buffer.parameter, buffer.data, buffer.writable = parameter, data, True
        self.owners += data.kept.values()
        return buffer

    def stage(self, copy_back: bool = True) -> tuple[list[Span], bytes, list[Span]]:
        """Find room on the device. Return the writes, the packed arguments and the reads."""
        self._copy_back = copy_back
        writes, copies = [], []
        for buffer in self._buffers.values():
            holder = f"argument {buffer.parameter} of {self._prototype.name}"
            owner, buffer.address, raw = place(
                self._remote, buffer.data, buffer.alignment, holder, guarded=buffer.writable
            )
            self.owners.append(owner)
            writes.append(owner.span(buffer.address, len(raw), memoryview(raw)))
            copies += buffer.data.copies
            if buffer.writable:
                copies.append(Copy(repr(buffer.parameter), buffer.data, owner, buffer.address))
        self._outputs = [(copy, bytearray(copy.data.array.nbytes + len(GUARD))) for copy in copies]

        packed, result = self._packed(), self._prototype.result.type
        if result.is_record:
            owner, address = Owner.allocate(
                self._remote, result.size, result.alignment, str(result)
            )
            self.returned = Struct(result, owner, address)
            self.owners.append(owner)
            self._watch(self.returned)
            packed = self._address(address) + packed
        reads = []
        for copy, after in self._outputs:
            wanted = memoryview(after)[0 if copy_back else -len(GUARD) :]
            start = copy.address + len(after) - len(wanted)
            reads.append(copy.owner.span(start, len(wanted), wanted))
        return writes, packed, reads + [span for watch in self._watches for span in watch.reads()]

    def conclude(self, home: Owner, address: int | None, doing: str) -> Pointer | String | None:
        """Check the buffers, and copy them back. Return the handle for a returned `address`."""
        handle = None
        if address is not None:
            kept = [inner for owner in self.owners for inner in owner.kept.values()]
            handle = follow(
                self._prototype.result.type, address, self.owners + kept, home, as_text=True
            )
            if isinstance(handle, Pointer) and self.owners and handle._owner is home:
                self._watch(handle)  # C made this struct itself, perhaps around an argument
        lent = bool(self._buffers) or len(self.owners) > 1
        keep_alive(self._watches, [*self.owners, home], self._pointer_size, follow=lent)
        for copy, after in self._outputs:
            _check_guard(copy, after, doing)
        if self._copy_back:
            _copy_back(self._outputs, doing)
        return handle

    def release(self) -> None:
        """Let go of the buffers, which a traceback would otherwise keep."""
        self.owners, self._outputs, self._buffers, self._watches = [], [], {}, []
        self._parts, self.returned = [], None


def _check_guard(copy: Copy, after: bytearray, doing: str) -> None:
    array = copy.data.array
    if after[array.nbytes :] != GUARD:
        raise _fault(
            f"{doing}: it wrote past the {array.size} elements of {copy.name}. Other memory may be"
            " damaged too.",
            "overrun",
            copy.address + array.nbytes,
        )


def _copy_back(outputs: list[tuple[Copy, bytearray]], doing: str) -> None:
    """Only what has changed: an array in two lists has two copies, and one would undo the other."""
    changes = []
    for (name, data, _, address), after in outputs:
        array = data.array
        if after[: array.nbytes] == array.tobytes():
            continue
        if data.original is None:
            raise _fault(
                f"{doing}: it changed {name}, which is read-only. Pass a writable array, a"
                " bytearray or a Tensor.",
                "write to read-only data",
                address,
            )
        changes.append((data.original, np.frombuffer(after, array.dtype, array.size)))
    for original, changed in changes:
        original[...] = changed.reshape(original.shape)


def _fault(message: str, cause: str, address: int) -> DeviceFault:
    error = DeviceFault(message)
    error.cause, error.address = cause, address
    return error
