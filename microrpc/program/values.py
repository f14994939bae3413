"""C values that stay on the device. Each use of one is a read or a write there."""

import operator
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from microrpc.device.lifetime import Lifetime, owner_of
from microrpc.device.remote import Remote
from microrpc.dtypes import Array
from microrpc.elf.c_types import CType
from microrpc.program.encoding import Value, store
from microrpc.program.layout import dtype_of, fields_of, holds_numbers, innermost
from microrpc.program.reference import Ref, decode_text, pointee
from microrpc.program.show import show_pointer, show_value
from microrpc.text import suggest


class _View(Value):
    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a value on the device cannot be pickled or copied")

    def __repr__(self) -> str:
        return show_value(self._ref)

    def _member(self, name: str) -> Ref:
        fields = fields_of(self._ref.type)
        if name not in fields:
            raise AttributeError(f"{self._ref.type} has no field {name!r}.{suggest(name, fields)}")
        return self._ref.member(fields[name])


class Struct(_View):
    """A struct or union. Its fields are its attributes, and `dict(struct)` copies them."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return load(self._member(name))

    def __setattr__(self, name: str, value: object) -> None:
        store(self._member(name), value, f"{self._ref.type}.{name}")

    def __dir__(self) -> list[str]:
        return list(fields_of(self._ref.type))

    def __bytes__(self) -> bytes:
        return self._ref.read(self._ref.type.size)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        fields: dict[str, Any] = _copy(self._ref.prefetched(self._ref.type.size), as_text=True)
        return iter(fields.items())


class _WithFields(_View):
    """Where it leads to a struct, that one's fields go before its own attributes."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if not name.startswith("_") and name in fields_of(self._ref.type):
            return load(self._member(name))
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "value" and name not in fields_of(self._ref.type):
            store(self._ref, value, f"the {self._ref.type}")
        else:
            store(self._member(name), value, f"{self._ref.type}.{name}")

    @property
    def value(self) -> Any:
        """What is there: a number, a pointer, a struct, or a NumPy copy of an array."""
        found = load(self._ref)
        element = innermost(self._ref.type)
        if isinstance(found, CArray) and not (element.is_record or element.kind == "pointer"):
            return found.numpy()
        return found

    @property
    def address(self) -> int:
        return self._ref.address


class Variable(_WithFields):
    """A global, or a value from `Module.new` that is not a struct."""

    __slots__ = ()

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        return load(self._ref)[key]

    def __setitem__(self, key: SupportsIndex | slice, value: object) -> None:
        load(self._ref)[key] = value

    def __iter__(self) -> Iterator[Any]:
        inner: Iterable[Any] = load(self._ref)
        return iter(inner)


class CArray(_View):
    """An array inside a struct or a global. One with no declared length takes any index from 0."""

    __slots__ = ()

    def __len__(self) -> int:
        if not self._ref.type.length:
            raise TypeError(f"{self._ref.type} has no declared length")
        return self._ref.type.length

    def __iter__(self) -> Iterator[Any]:
        if self._ref.type.element.kind in ("int", "float"):
            return iter(self.tolist())  # in one read
        return iter([self[index] for index in range(len(self))])

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        """A slice is a copy, which is read-only so that a write to it is not lost unnoticed."""
        part = _part(self._ref, key)
        if not isinstance(key, slice):
            return load(part)
        return np.frombuffer(part.read(part.type.size), dtype_of(part.type.element))

    def __setitem__(self, key: SupportsIndex | slice, value: object) -> None:
        part = _part(self._ref, key)
        if part.type.size:
            store(part, value, f"an element of {self._ref.type}")
        elif not isinstance(value, Sized) or len(value):
            raise ValueError(f"this slice of {self._ref.type} is empty, and has room for nothing")

    def numpy(self) -> Array:
        array: Array = self[: len(self)]
        return array

    def tolist(self) -> list[Any]:
        return list(self.numpy().tolist())

    def string(self) -> str:
        """The text before its first zero."""
        return decode_text(self.numpy().tobytes().partition(b"\0")[0])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype)


class Pointer(_WithFields):
    """An address, from C or `Module.cast`. Pass it, index it, or use the fields of its struct."""

    __slots__ = ()
    _is_pointer = True

    def _as_array(self) -> CArray:
        if not self._ref.type.size:
            raise TypeError(f"the size of {self._ref.type} is not known. Use read_bytes().")
        return CArray(self._ref.at(self._ref.type.array(0)))

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        return self._as_array()[key]

    def __setitem__(self, key: SupportsIndex | slice, value: object) -> None:
        self._as_array()[key] = value

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        if not self._ref.type.fields:
            raise TypeError("a pointer has no length. Slice it: pointer[:n].")
        return iter(Struct(self._ref))

    def read_bytes(self, offset: int, size: int) -> bytes:
        if operator.index(size) < 0:
            raise ValueError(f"cannot read {size} bytes")
        return self._ref.at(self._ref.type, operator.index(offset)).read(operator.index(size))

    def string(self) -> str:
        return self._ref.read_text()

    def __int__(self) -> int:
        return self._ref.address

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Value):
            return NotImplemented
        return other._ref.remote is self._ref.remote and other._ref.address == self._ref.address

    def __hash__(self) -> int:
        return hash(self._ref.address)

    def __repr__(self) -> str:
        return show_pointer(self._ref)


class String(str):
    """Text that C returned. Given for a pointer that is not const, it is its address."""

    pointer: Pointer

    @property
    def _ref(self) -> Ref:
        return self.pointer._ref

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """A copy or a pickle is the text alone."""
        return str, (str(self),)


def load(ref: Ref, as_text: bool = True) -> Any:
    """A number or a pointer is read now. A struct or an array becomes a view."""
    ctype, owner = ref.type, ref.owner
    if ctype.is_record or ctype.kind == "array":
        owner.check()
        return Struct(ref) if ctype.is_record else CArray(ref)
    if ctype.kind != "pointer":
        return ref.number()
    # A `char *` that can be written through may be a buffer with no text in it yet.
    as_text = as_text and ctype.to_const
    return follow(ctype, ref.remote, ref.number(), [*owner.kept.values(), owner], owner, as_text)


def follow(
    pointer: CType,
    remote: Remote,
    address: int,
    candidates: Iterable[Lifetime],
    otherwise: Lifetime,
    as_text: bool,
) -> Pointer | String | None:
    """The handle for an address. It keeps alive the candidate that it points into."""
    if address == 0:
        return None
    handle = Pointer(pointee(pointer, remote, address, owner_of(address, candidates) or otherwise))
    if not (as_text and pointer.element.is_char):
        return handle
    text = String(handle._ref.read_text())
    text.pointer = handle
    return text


def _copy(ref: Ref, as_text: bool) -> Any:
    """As `load`, with dicts for structs and lists for arrays. A union's pointers may be no text."""
    ctype = ref.type
    if ctype.is_record:
        found: dict[str, Any] = {}
        for field in ctype.fields:
            value = _copy(ref.member(field), as_text and ctype.kind != "union")
            found |= {field.name: value} if field.name else value if field.type.is_record else {}
        return found
    if ctype.kind != "array":
        return load(ref, as_text)
    if ctype.length and holds_numbers(ctype):
        return CArray(ref).tolist()
    return [_copy(_part(ref, index), as_text) for index in range(ctype.length)]


def _part(array: Ref, key: SupportsIndex | slice) -> Ref:
    """One element, or for a slice, a shorter array."""
    length, element = array.type.length, array.type.element
    if not isinstance(key, slice):
        index = operator.index(key)
        if length and not -length <= index < length:
            raise IndexError(f"index {index} is out of range for an array of {length}")
        return array.at(element, (index % length if length else index) * element.size)
    if not length and (key.stop is None or min(key.start or 0, key.stop) < 0):
        raise IndexError(
            "the length is not known, so a slice needs its end, counted from the start"
        )
    chosen = range(length or key.stop)[key]
    if chosen.step != 1:
        raise ValueError("a slice of device memory needs a step of 1")
    return array.at(element.array(len(chosen)), chosen.start * element.size)
