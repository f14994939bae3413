"""From a Python number to a C one, whole or not at all."""

import numbers
import operator
import struct

import numpy as np

from microrpc.dtypes import as_array
from microrpc.elf.c_types import CType, Field
from microrpc.program.layout import dtype_of
from microrpc.program.reference import ref_of

_INTEGER_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}


def struct_code(ctype: CType) -> str | None:
    """Where `struct` alone makes every check that a plain int or float needs, its format."""
    if ctype.kind == "float":
        return {4: "f", 8: "d"}.get(ctype.size)
    code = _INTEGER_CODES.get(ctype.size) if ctype.kind in ("int", "enum") else None
    return code if ctype.signed else code and code.upper()


def encode_number(ctype: CType, value: object, what: str) -> bytes:
    if ref_of(value) and not isinstance(value, str):
        raise TypeError(f"{what} needs a number. Of a variable or a pointer, give its .value.")
    if ctype.kind == "enum" and isinstance(value, str):
        if value not in ctype.values:
            raise ValueError(f"{what}: {value!r} is not one of {', '.join(ctype.values)}")
        value = ctype.values[value]
    if ctype.is_char and isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        if len(data) != 1:
            raise ValueError(f"{what} is one char, but got {len(data)} bytes")
        return data
    if isinstance(value, np.generic | np.ndarray) and not value.ndim and value.dtype.kind in "biuf":
        value = value.item()

    dtype, given = dtype_of(ctype), type(value).__name__
    if dtype.kind in "biu":
        try:
            number = operator.index(value)  # type: ignore[arg-type]
        except TypeError:
            raise TypeError(f"{what} must be an integer ({dtype.name}), not {given}") from None
        _check_range(number, 1 if dtype.kind == "b" else 8 * ctype.size, ctype, what, dtype.name)
        return number.to_bytes(ctype.size, "little", signed=ctype.signed)
    if not isinstance(value, numbers.Complex if dtype.kind == "c" else numbers.Real):
        kind = "a number" if dtype.kind == "c" else "a real number"
        raise TypeError(f"{what} must be {kind} ({dtype.name}), not {given}")
    if not (code := struct_code(ctype)):
        return as_array([value], dtype, what).tobytes()
    try:
        return struct.pack(f"<{code}", value)
    except (OverflowError, struct.error):
        raise OverflowError(f"{what}: {_show(value)} is too large for {dtype.name}") from None


def encode_bits(field: Field, old: bytes, value: object, what: str) -> bytes:
    """The bytes that hold a bit-field, with its neighbours as they are in `old`."""
    ctype, shift = field.type, field.bit_offset % 8
    number = int.from_bytes(encode_number(ctype, value, what), "little", signed=ctype.signed)
    _check_range(number, field.bits, ctype, what, f"its {field.bits} bits")
    mask = ((1 << field.bits) - 1) << shift
    new = (int.from_bytes(old, "little") & ~mask) | ((number << shift) & mask)
    return new.to_bytes(len(old), "little")


def _check_range(number: int, bits: int, ctype: CType, what: str, room: str) -> None:
    low = -(1 << bits - 1) if ctype.signed else 0
    high = low + (1 << bits) - 1
    if not low <= number <= high:
        raise OverflowError(f"{what}: {_show(number)} does not fit {room} ({low} to {high})")


def _show(number: object) -> str:
    if isinstance(number, int) and number.bit_length() > 256:  # str() refuses the longest
        return f"an integer of {number.bit_length()} bits"
    return str(number)
