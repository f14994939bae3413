"""How C types lie in memory, and what they are to NumPy."""

from collections.abc import Iterator

import numpy as np

from microrpc.dtypes import DType
from microrpc.elf.c_types import CType, Field

_LETTERS = {"bool": "b", "float": "f", "complex": "c"}
_MOST_POINTERS = 4096


def fields_of(record: CType) -> dict[str, Field]:
    """By name, with the members of unnamed structs and unions among them."""
    found: dict[str, Field] = {}
    for field in record.fields:
        if field.name:
            found[field.name] = field
        else:
            for name, inner in fields_of(field.type).items():
                found[name] = inner._replace(bit_offset=field.bit_offset + inner.bit_offset)
    return found


def innermost(ctype: CType) -> CType:
    return innermost(ctype.element) if ctype.kind == "array" else ctype


def dtype_of(ctype: CType) -> DType:
    """A pointer is an unsigned integer. Raises TypeError for what NumPy cannot stand for."""
    if ctype.kind == "array":
        element = dtype_of(ctype.element)
        return np.dtype((element.base, (ctype.length, *element.shape)))
    if ctype.kind in ("int", "enum", "pointer", *_LETTERS):
        letter = _LETTERS.get(ctype.kind, "i" if ctype.signed else "u")
        return np.dtype(f"<{letter}{ctype.size}")
    fields = fields_of(ctype)
    if not fields or any(field.bits for field in fields.values()):
        reason = ", with its bit-fields" if fields else ""
        raise TypeError(f"NumPy has no dtype for {ctype}{reason}")
    formats = [dtype_of(field.type) for field in fields.values()]
    offsets = [field.bit_offset // 8 for field in fields.values()]
    return np.dtype(
        {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": ctype.size}
    )


def holds_numbers(ctype: CType) -> bool:
    """Whether it is a number, or an array of them. An enum may also be given by name."""
    return innermost(ctype).kind in ("bool", "int", "float", "complex")


def access_width(ctype: CType) -> int:
    """The size of the loads and stores that C would use for it, or for its elements."""
    ctype = innermost(ctype)
    if ctype.is_record:
        return max((access_width(field.type) for field in ctype.fields), default=1)
    return ctype.size or 1


def pointers_in(ctype: CType, offset: int = 0) -> Iterator[tuple[int, CType]]:
    """Where a value of this type holds pointers, and their types."""
    if ctype.kind == "pointer":
        yield offset, ctype
    elif ctype.kind == "array" and (inner := list(pointers_in(ctype.element))):
        for index in range(min(ctype.length, _MOST_POINTERS)):
            yield from ((offset + index * ctype.element.size + at, to) for at, to in inner)
    for field in ctype.fields:
        yield from pointers_in(field.type, offset + field.bit_offset // 8)


def same_type(first: CType, second: CType) -> bool:
    """Types from different files are different objects, and one of them may be opaque."""
    if first.kind in ("pointer", "array") and first.kind == second.kind:
        return first.length == second.length and same_type(first.element, second.element)
    if first.is_record or second.is_record:
        complete = first.size and second.size
        layouts = [
            [(f.name, f.bit_offset, f.bits, f.type.kind) for f in t.fields] for t in (first, second)
        ]
        alike = not complete or (first.size == second.size and layouts[0] == layouts[1])
        return (first.kind, first.name) == (second.kind, second.name) and alike
    kinds = {"int" if t.kind == "enum" else t.kind for t in (first, second)}
    signs = first.signed == second.signed or first.is_char or second.is_char
    return len(kinds) == 1 and first.size == second.size and signs
