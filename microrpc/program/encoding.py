"""From Python values to the bytes of C ones. Nothing is truncated or reinterpreted."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from microrpc.device.remote import Remote
from microrpc.device.tensor import Tensor
from microrpc.dtypes import Array, as_array
from microrpc.elf.c_types import CType, Field
from microrpc.program.arguments import pack_scalar
from microrpc.program.arrays import element_dtype, typed_array
from microrpc.program.function import Function
from microrpc.program.layout import (
    bit_field_size,
    dtype_of,
    fields_of,
    innermost,
    same_type,
    scalar_type,
)
from microrpc.program.owner import GUARD, Owner
from microrpc.program.values import CArray, Pointer, String, Value, Variable
from microrpc.protocol.job import Job
from microrpc.text import suggest

_NUMBERS = ("bool", "int", "float", "complex")


@dataclass
class Encoder:
    """Builds the bytes of one value."""

    remote: Remote
    data: bytearray
    kept: dict[int, Owner] = field(default_factory=dict)
    """What the pointers in it lead to, by their offsets."""
    copies: list["Copy"] = field(default_factory=list)
    """The host's arrays that those pointers let C write to."""

    def put(
        self, ctype: CType, offset: int, value: object, what: str, member: Field | None = None
    ) -> None:
        if member and member.bits:
            self._put_bits(member, offset, value, what)
            return
        if ctype.kind == "pointer":
            address, owner = self._pointer(ctype, value, what)
            if owner:
                self.kept[offset] = owner
            data = address.to_bytes(ctype.size, "little")
        elif isinstance(value, Value) and (ctype.is_record or ctype.kind == "array"):
            data = self._copy(ctype, offset, value, what)
        elif ctype.is_record:
            self._put_fields(ctype, offset, value, what)
            return
        elif ctype.kind == "array":
            self._put_elements(ctype, offset, value, what)
            return
        else:
            data = encode_number(ctype, value, what)
        self.data[offset : offset + len(data)] = data

    def host_data(self) -> "HostData":
        return HostData(np.frombuffer(bytes(self.data), np.uint8), None, self.kept, self.copies)

    def _pointer(self, ctype: CType, value: object, what: str) -> tuple[int, Owner | None]:
        if found := device_address(self.remote, ctype, value, what):
            return found
        data = host_data(self.remote, ctype, value, what)  # a copy, which lives as long as we do
        owner, address, raw = place(self.remote, data, ctype.element.alignment, what, guarded=True)
        span = owner.span(address, len(raw), memoryview(raw))
        self.remote.run(Job([span]), "writing C data", len(raw))
        self.copies += data.copies
        if not ctype.to_const:
            self.copies.append(Copy(what, data, owner, address))
        return address, owner

    def _copy(self, ctype: CType, offset: int, value: Value, what: str) -> bytes:
        _check_session(self.remote, value._owner, what)
        if not same_type(ctype, value._type):
            raise TypeError(f"{what} needs {ctype}, but got {value._type}")
        for address, owner in value._owner.kept.items():
            if 0 <= address - value._address < ctype.size:
                self.kept[offset + address - value._address] = owner
        return value._owner.read(value._address, ctype.size)

    def _put_fields(self, record: CType, offset: int, value: object, what: str) -> None:
        fields = fields_of(record)
        if isinstance(value, np.void) and value.dtype.names:
            value = {name: value[name] for name in value.dtype.names}
        elif isinstance(value, tuple) and len(value) == len(fields):
            value = dict(zip(fields, value, strict=True))
        if not isinstance(value, Mapping):
            raise TypeError(
                f"{what} needs {record}: from new(), or as a dict of its fields; not"
                f" {type(value).__name__}"
            )
        for name, inner in value.items():
            if name not in fields:
                raise TypeError(f"{record} has no field {name!r}.{suggest(str(name), fields)}")
            member = fields[name]
            self.put(
                member.type, offset + member.bit_offset // 8, inner, f"{record}.{name}", member
            )

    def _put_elements(self, ctype: CType, offset: int, value: object, what: str) -> None:
        """As in C, the elements that are not given are zero."""
        element = ctype.element
        if isinstance(value, str) and element.is_char:
            value = encode_text(value, what)
        room = ctype.size or len(self.data) - offset
        if isinstance(value, list | tuple) and innermost(element).kind not in _NUMBERS:
            _check_fits(ctype, room, len(value) * element.size, what)
            for index, item in enumerate(value):
                self.put(element, offset + index * element.size, item, what)
        else:
            array = typed_array(element, value, what)
            _check_fits(ctype, room, array.nbytes, what)
            self.data[offset : offset + array.nbytes] = array.tobytes()

    def _put_bits(self, member: Field, offset: int, value: object, what: str) -> None:
        ctype, shift, bits = member.type, member.bit_offset % 8, member.bits
        number = int.from_bytes(encode_number(ctype, value, what), "little", signed=ctype.signed)
        low = -(1 << bits - 1) if ctype.signed else 0
        if not low <= number < low + (1 << bits):
            raise OverflowError(f"{what}: {number} does not fit its {bits} bits")
        size, mask = bit_field_size(member), ((1 << bits) - 1) << shift
        old = int.from_bytes(self.data[offset : offset + size], "little")
        new = (old & ~mask) | ((number << shift) & mask)
        self.data[offset : offset + size] = new.to_bytes(size, "little")


def store(
    ctype: CType, owner: Owner, address: int, value: object, what: str, member: Field | None
) -> None:
    with owner.remote.lock:
        owner.check()
        if member and member.bits:
            data = bytearray(owner.read(address, bit_field_size(member)))
        elif ctype.kind == "array" and not ctype.length:
            data = bytearray(typed_array(ctype.element, value, what).nbytes)
        else:
            data = bytearray(ctype.size)
        encoder = Encoder(owner.remote, data)
        encoder.put(ctype, 0, value, what, member)
        owner.write(address, bytes(data))
        owner.kept = {
            at: kept for at, kept in owner.kept.items() if not 0 <= at - address < len(data)
        }
        owner.keep(address, encoder.kept)


def encode_number(ctype: CType, value: object, what: str) -> bytes:
    if isinstance(value, Variable):
        raise TypeError(f"{what} needs a number. Give the variable's .value.")
    if ctype.kind == "enum" and isinstance(value, str):
        if value not in ctype.values:
            raise ValueError(f"{what}: {value!r} is not one of {', '.join(ctype.values)}")
        value = ctype.values[value]
    if ctype.is_char and isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        if len(data) != 1:
            raise ValueError(f"{what} is one char, but got {len(data)} bytes")
        return data
    scalar = scalar_type(ctype)
    if scalar.scalar:
        return pack_scalar(scalar, value, what)
    if not isinstance(value, numbers.Complex):  # float16 and complex, which `struct` lacks
        raise TypeError(f"{what} must be a number, not {type(value).__name__}")
    return as_array([value], dtype_of(ctype), what).tobytes()


def encode_text(text: str, what: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{what}: C would end the string at its zero character. Give bytes.")
    return text.encode("utf-8", "surrogateescape") + b"\0"


def device_address(
    remote: Remote, pointer: CType, value: object, what: str
) -> tuple[int, Owner | None] | None:
    """The address of something that is on the device already. None for anything else."""
    target = pointer.element
    if value is None:
        return 0, None
    if isinstance(value, String) and not (pointer.to_const and target.is_char):
        value = value.pointer
    if isinstance(value, Tensor):
        owner = Owner(value)
        _check_session(remote, owner, what)
        needed = value.dtype if target.kind == "void" else element_dtype(target, value.dtype, what)
        if value.dtype != needed:
            raise TypeError(f"{what} needs dtype {needed}, but got {value.dtype}")
        return owner.start, owner
    if isinstance(value, Function):
        value = getattr(value, "_pointer", value)
    if isinstance(value, Value):
        _check_session(remote, value._owner, what)
        given = value._type
        untyped = target.kind == "void" or (isinstance(value, Pointer) and given.kind == "void")
        decays = isinstance(value, CArray | Variable) and given.kind == "array"
        if not (
            untyped
            or same_type(target, given)
            or (decays and same_type(innermost(target), innermost(given)))
        ):
            raise TypeError(f"{what} needs {pointer}, but got the address of {given}")
        return value._address, value._owner
    if target.kind == "function":
        raise TypeError(
            f"{what} is a function pointer, and C cannot call back into Python. Give a function of"
            " a module, or None."
        )
    return None


@dataclass
class HostData:
    """What a pointer is given from the host."""

    array: Array
    """In C's layout."""
    original: Array | None = None
    """The caller's own, if it can take C's changes."""
    kept: dict[int, Owner] = field(default_factory=dict)
    copies: list["Copy"] = field(default_factory=list)


class Copy(NamedTuple):
    """Host data on the device, with guard bytes after it."""

    name: str
    data: HostData
    owner: Owner
    address: int


def place(
    remote: Remote, data: HostData, alignment: int, holder: str, guarded: bool
) -> tuple[Owner, int, bytes]:
    """Find room for host data. Return its owner, its address, and the bytes to write there."""
    raw = data.array.tobytes() + (GUARD if guarded else b"")
    owner, address = Owner.allocate(remote, len(raw) or 1, alignment, holder)
    owner.end = address + data.array.nbytes
    owner.keep(address, data.kept)
    return owner, address, raw


def host_data(remote: Remote, pointer: CType, value: object, what: str) -> HostData:
    target = pointer.element
    if isinstance(value, str):
        if not (target.is_char or target.kind == "void"):
            raise TypeError(f"{what} needs {pointer}, not str. Give an array, or bytes.")
        value = encode_text(value, what)
    elif isinstance(value, bytes) and target.is_char:
        value += b"\0"
    holds_numbers = innermost(target).kind in (*_NUMBERS, "void")
    if isinstance(value, Mapping | list | tuple) and not holds_numbers:
        items = [value] if isinstance(value, Mapping) else value
        encoder = Encoder(remote, bytearray(len(items) * target.size))
        encoder.put(CType("array", target=target), 0, items, what)
        return encoder.host_data()
    array = typed_array(target, value, what)
    original = np.asarray(value) if isinstance(value, np.ndarray | bytearray | memoryview) else None
    return HostData(array, original if original is not None and original.flags.writeable else None)


def _check_fits(array: CType, room: int, size: int, what: str) -> None:
    if size > room:
        raise ValueError(f"{what} is {array}, which has {room} bytes, but got {size}")


def _check_session(remote: Remote, owner: Owner, what: str) -> None:
    owner.check()
    if owner.remote is not remote:
        raise ValueError(f"{what} belongs to another session")
