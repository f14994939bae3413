"""C values that stay on the device. Each use of one is a read or a write there."""

import operator
from collections.abc import Iterator, Sized
from typing import Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from microrpc.dtypes import Array
from microrpc.elf.c_types import CType, Field
from microrpc.program.layout import bit_field_size, dtype_of, fields_of, innermost
from microrpc.program.owner import Owner, owner_of
from microrpc.text import suggest


class Value:
    """A typed place in the device's memory. Given for a pointer, it is its address."""

    __slots__ = ("_address", "_const", "_owner", "_type")
    _type: CType
    _owner: Owner
    _address: int
    _const: bool

    def __init__(self, ctype: CType, owner: Owner, address: int, const: bool = False) -> None:
        # The subclasses take any assignment for one to a field on the device.
        object.__setattr__(self, "_type", ctype)
        object.__setattr__(self, "_owner", owner)
        object.__setattr__(self, "_address", address)
        object.__setattr__(self, "_const", const)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a value on the device cannot be pickled or copied")

    def __repr__(self) -> str:
        return f"<{self._type} at {self._address:#x}>"

    def _get(self, ctype: CType, offset: int = 0) -> Any:
        return load(ctype, self._owner, self._address + offset, self._const)

    def _set(
        self, ctype: CType, offset: int, value: object, what: str, field: Field | None = None
    ) -> None:
        from microrpc.program.encoding import store

        if self._const:
            raise TypeError(f"{what} is const")
        store(ctype, self._owner, self._address + offset, value, what, field)

    def _field(self, name: str) -> Field:
        fields = fields_of(self._type)
        if name not in fields:
            raise AttributeError(f"{self._type} has no field {name!r}.{suggest(name, fields)}")
        return fields[name]

    def _get_field(self, name: str) -> Any:
        field = self._field(name)
        start, shift = divmod(field.bit_offset, 8)
        if not field.bits:
            return self._get(field.type, start)
        data = self._owner.read(self._address + start, bit_field_size(field))
        number = (int.from_bytes(data, "little") >> shift) & ((1 << field.bits) - 1)
        if field.type.signed and number >> (field.bits - 1):
            number -= 1 << field.bits
        return bool(number) if field.type.kind == "bool" else number

    def _set_field(self, name: str, value: object) -> None:
        field = self._field(name)
        self._set(field.type, field.bit_offset // 8, value, f"{self._type}.{name}", field)

    def _elements(self, element: CType, start: int, count: int) -> Array:
        """A copy, which is read-only so that a write to it is not lost unnoticed."""
        data = self._owner.read(self._address + start * element.size, count * element.size)
        return np.frombuffer(data, dtype_of(element))


class Struct(Value):
    """A struct or union. Its fields are its attributes, and its only ones."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return self._get_field(name)

    def __setattr__(self, name: str, value: object) -> None:
        self._set_field(name, value)

    def __dir__(self) -> list[str]:
        return list(fields_of(self._type))

    def __bytes__(self) -> bytes:
        return self._owner.read(self._address, self._type.size)


class _WithFields(Value):
    """Where it leads to a struct, that one's fields go before its own attributes."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_") and name in fields_of(self._type):
            return self._get_field(name)
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "value" and name not in fields_of(self._type):
            self._set(self._type, 0, value, f"the {self._type}")
        else:
            self._set_field(name, value)

    @property
    def value(self) -> Any:
        """What is there: a number, a pointer, a struct, or a NumPy copy of an array."""
        found = self._get(self._type)
        element = innermost(self._type)
        if isinstance(found, CArray) and not (element.is_record or element.kind == "pointer"):
            return found.numpy()
        return found

    @property
    def address(self) -> int:
        return self._address


class Variable(_WithFields):
    """A global, or a value from `Module.new` that is not a struct."""

    __slots__ = ()

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        return self._get(self._type)[key]

    def __setitem__(self, key: SupportsIndex | slice, value: object) -> None:
        self._get(self._type)[key] = value


class CArray(Value):
    """An array inside a struct or a global. One with no declared length takes any index from 0."""

    __slots__ = ()

    def __len__(self) -> int:
        if not self._type.length:
            raise TypeError(f"{self._type} has no declared length")
        return self._type.length

    def __iter__(self) -> Iterator[Any]:
        if self._type.element.kind in ("int", "float"):
            return iter(self.tolist())  # in one read
        return iter([self[index] for index in range(len(self))])

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        start, count = _extent(key, self._type.length)
        element = self._type.element
        if count is None:
            return self._get(element, start * element.size)
        return self._elements(element, start, count)

    def __setitem__(self, key: SupportsIndex | slice, value: object) -> None:
        start, count = _extent(key, self._type.length)
        element = ctype = self._type.element
        if count == 0:  # as an array type, that would be one with room for any number
            if not isinstance(value, Sized) or len(value):
                raise ValueError(f"this slice of {self._type} is empty, and has room for nothing")
            return
        if count is not None:
            ctype = CType("array", size=count * element.size, target=element, length=count)
        self._set(ctype, start * element.size, value, f"an element of {self._type}")

    def numpy(self) -> Array:
        return self._elements(self._type.element, 0, len(self))

    def tolist(self) -> list[Any]:
        return list(self.numpy().tolist())

    def string(self) -> str:
        """The text before its first zero."""
        return _decode(self.numpy().tobytes().partition(b"\0")[0])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype)


class Pointer(_WithFields):
    """An address that C gave. Pass it back, index it, or use the fields of its struct."""

    __slots__ = ()

    def _as_array(self) -> CArray:
        if not self._type.size:
            raise TypeError(f"the size of {self._type} is not known. Use read_bytes().")
        return CArray(CType("array", target=self._type), self._owner, self._address, self._const)

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        return self._as_array()[key]

    def __setitem__(self, key: SupportsIndex | slice, value: object) -> None:
        self._as_array()[key] = value

    def __iter__(self) -> NoReturn:
        raise TypeError("a pointer has no length. Slice it: pointer[:n].")

    def read_bytes(self, offset: int, size: int) -> bytes:
        if operator.index(size) < 0:
            raise ValueError(f"cannot read {size} bytes")
        return self._owner.read(self._address + operator.index(offset), size)

    def string(self) -> str:
        return _decode(self._owner.read_text(self._address))

    def __int__(self) -> int:
        return self._address

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Value):
            return NotImplemented
        return other._owner.remote is self._owner.remote and other._address == self._address

    def __hash__(self) -> int:
        return hash(self._address)

    def __repr__(self) -> str:
        return f"<{self._type} * {self._address:#x}>"


class String(str):
    """Text that C returned. Given for a pointer that is not const, it is its address."""

    pointer: Pointer

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """A copy or a pickle is the text alone."""
        return str, (str(self),)


def load(ctype: CType, owner: Owner, address: int, const: bool) -> Any:
    """A number or a pointer is read now. A struct or an array becomes a view."""
    if ctype.is_record or ctype.kind == "array":
        owner.check()
        return (Struct if ctype.is_record else CArray)(ctype, owner, address, const)
    number = np.frombuffer(owner.read(address, ctype.size), dtype_of(ctype))[0].item()
    if ctype.kind != "pointer":
        return number
    # A `char *` that can be written through may be a buffer with no text in it yet.
    return follow(ctype, number, [*owner.kept.values(), owner], owner, ctype.to_const)


def follow(
    pointer: CType, address: int, candidates: list[Owner], otherwise: Owner, as_text: bool
) -> Pointer | String | None:
    """The handle for an address. It keeps alive the candidate that it points into."""
    if address == 0:
        return None
    handle = Pointer(
        pointer.element, owner_of(address, candidates) or otherwise, address, pointer.to_const
    )
    if not (as_text and pointer.element.is_char):
        return handle
    text = String(handle.string())
    text.pointer = handle
    return text


def _decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def _extent(key: SupportsIndex | slice, length: int) -> tuple[int, int | None]:
    """The first element, and how many there are if `key` is a slice."""
    if not isinstance(key, slice):
        index = operator.index(key)
        if length and not -length <= index < length:
            raise IndexError(f"index {index} is out of range for an array of {length}")
        return (index % length if length else index), None
    if not length and (key.stop is None or min(key.start or 0, key.stop) < 0):
        raise IndexError(
            "the length is not known, so a slice needs its end, counted from the start"
        )
    chosen = range(length or key.stop)[key]
    if chosen.step != 1:
        raise ValueError("a slice of device memory needs a step of 1")
    return chosen.start, len(chosen)
