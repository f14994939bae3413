"""From DWARF's entries to C's types."""

import re
from collections import deque
from collections.abc import Container, Iterator
from typing import Any

from elftools.dwarf.die import DIE
from elftools.dwarf.dwarf_expr import DWARFExprParser

from microrpc.elf.c_types import VOID, CType, Declared, Field, Kind, Prototype
from microrpc.text import printable

_QUALIFIERS = {f"DW_TAG_{word}_type": word for word in ("const", "volatile", "restrict", "atomic")}
_ALIASES = ("DW_TAG_typedef", *_QUALIFIERS)
TAGGED: dict[str | int | None, Kind] = {
    "DW_TAG_structure_type": "struct",
    "DW_TAG_class_type": "struct",
    "DW_TAG_union_type": "union",
    "DW_TAG_enumeration_type": "enum",
}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_MEMBERS = ("DW_TAG_member", "DW_TAG_inheritance")
_SIGNED = (5, 6)  # DW_ATE_signed and signed_char
_UNSIGNED = (7, 8, 16)  # DW_ATE_unsigned, unsigned_char and UTF
_ENCODINGS: dict[int, Kind] = {2: "bool", 3: "complex", 4: "float"}
_ENCODINGS |= dict.fromkeys(_SIGNED + _UNSIGNED, "int")
_SIZES = {"bool": (1,), "int": (1, 2, 4, 8), "float": (2, 4, 8), "complex": (8, 16)}


def attribute(die: DIE, name: str, default: Any = None) -> Any:
    attribute = die.attributes.get(f"DW_AT_{name}")
    return default if attribute is None else attribute.value


def name_of(die: DIE) -> str:
    return printable(attribute(die, "name", b""))


def follow(die: DIE | None, name: str = "type") -> DIE | None:
    link = die.attributes.get(f"DW_AT_{name}") if die else None
    if link and link.form == "DW_FORM_ref_sig8":
        raise ValueError("it has type units. Build it without -fdebug-types-section")
    return die.get_DIE_from_attribute(link.name) if die and link else None


def children_of(die: DIE) -> Iterator[DIE]:
    """pyelftools would follow a damaged link to a sibling round and round."""
    for child in die.iter_children():
        if (after := follow(child, "sibling")) and after.offset <= child.offset:
            raise ValueError("an entry's sibling lies before it")
        yield child


class TypeReader:
    """Gives one `CType` for one entry, however often it is asked."""

    def __init__(self) -> None:
        self._typedefs: dict[int, str] = {}
        """The name for a struct, union or enum that has no tag, by its entry's offset."""
        self._types: dict[int, CType] = {}
        self._pointers: deque[tuple[CType, DIE | None]] = deque()
        """Those whose targets are yet to be read. Recursion would not survive a long chain."""

    def note_typedef(self, die: DIE) -> None:
        """Only the innermost names a type: other files may not have the outer ones."""
        if die.tag == "DW_TAG_typedef" and (target := bare(follow(die), _QUALIFIERS)):
            self._typedefs.setdefault(target.offset, name_of(die))

    def read(self, die: DIE | None) -> CType:
        ctype = self._type(die)
        while self._pointers:
            pointer, target = self._pointers[0]
            pointer.target = self._type(target)
            self._pointers.popleft()
        return ctype

    def prototype(self, name: str, declaration: DIE, definition: DIE, cpp: bool) -> Prototype:
        children = list(children_of(definition))
        listed = [child for child in children if child.tag == "DW_TAG_formal_parameter"]
        named = ((name_of(die) or f"arg{index}", die) for index, die in enumerate(listed))
        parameters = [self.declared(name, follow(die)) for name, die in named]
        prototype = Prototype(name, self.declared("", follow(declaration)), parameters)
        old_style = not cpp and not attribute(declaration, "prototyped")
        if any(child.tag == "DW_TAG_unspecified_parameters" for child in children):
            prototype.problem = "it is variadic. Wrap it in a function with fixed parameters"
        elif old_style and any(p.type.kind == "float" and p.type.size == 4 for p in parameters):
            prototype.problem = "it takes a float, but has no prototype"
        return prototype

    def declared(self, name: str, die: DIE | None) -> Declared:
        return Declared(name, self.read(die), _spell(die), _is_const(die))

    def _type(self, die: DIE | None) -> CType:
        if (die := follow(die, "signature") or die) is None:
            return VOID
        if die.offset in self._types:
            return self._types[die.offset]
        if die.tag in _ALIASES:
            self.note_typedef(die)
            inner = self._type(follow(die))
            inner.alignment = max(inner.alignment, attribute(die, "alignment", 0) * inner.is_record)
            return inner

        name = name_of(die) or (self._typedefs.get(die.offset, "") if die.tag in TAGGED else "")
        ctype = self._types[die.offset] = CType("other", name, attribute(die, "byte_size", 0))
        if die.tag == "DW_TAG_base_type":
            kind = _ENCODINGS.get(attribute(die, "encoding"), "other")
            if ctype.size in _SIZES.get(kind, ()) and "bf16" not in name:
                ctype.kind = kind
            ctype.signed = attribute(die, "encoding") in _SIGNED
        elif die.tag in _POINTERS:
            ctype.kind, ctype.size = "pointer", ctype.size or die.cu["address_size"]
            ctype.to_const = _is_const(follow(die))
            self._pointers.append((ctype, follow(die)))
        elif die.tag == "DW_TAG_subroutine_type":
            ctype.kind = "function"
        elif die.tag == "DW_TAG_array_type":
            self._read_array(ctype, die)
        elif die.tag in TAGGED:
            ctype.kind, ctype.alignment = TAGGED[die.tag], attribute(die, "alignment", 0)
            (self._read_enum if ctype.kind == "enum" else self._read_fields)(ctype, die)
        return ctype

    def _read_array(self, ctype: CType, die: DIE) -> None:
        element = self._type(follow(die))
        for length in reversed([_length_of(bound) for bound in children_of(die)] or [0]):
            element = element.array(length if 0 < length < 1 << 31 else 0)
        vector = CType("other", "a vector", element.size)
        vars(ctype).update(vars(vector if "DW_AT_GNU_vector" in die.attributes else element))

    def _read_enum(self, ctype: CType, die: DIE) -> None:
        ctype.values = {name_of(c): attribute(c, "const_value", 0) for c in children_of(die)}
        ctype.signed = self._type(follow(die)).signed or any(v < 0 for v in ctype.values.values())

    def _read_fields(self, ctype: CType, die: DIE) -> None:
        for member in (child for child in children_of(die) if child.tag in _MEMBERS):
            if attribute(member, "external") or (start := _offset_of(member)) is None:
                continue  # static, or a virtual base
            inner, bits = self._type(follow(member)), attribute(member, "bit_size", 0)
            offset = attribute(member, "data_bit_offset", 8 * start)
            if (from_top := attribute(member, "bit_offset")) is not None:
                from_top -= (from_top >= 1 << 63) << 64
                unit = 8 * attribute(member, "byte_size", inner.size)
                offset += unit - from_top - bits if die.cu.structs.little_endian else from_top
            ctype.fields.append(Field(name_of(member), inner, offset, bits))
            asked = attribute(member, "alignment", 0)
            ctype.alignment = max(ctype.alignment, inner.alignment, asked)


def _length_of(bound: DIE) -> int:
    """0 where it is not a constant."""
    for name, more in (("DW_AT_count", 0), ("DW_AT_upper_bound", 1)):
        if (stated := bound.attributes.get(name)) and re.search("data|const", stated.form):
            return int(stated.value) + more
    return 0


def _offset_of(member: DIE) -> int | None:
    """DWARF 2 gives it as an expression that adds a constant."""
    location = attribute(member, "data_member_location", 0)
    if isinstance(location, int):
        return location
    steps = DWARFExprParser(member.cu.structs).parse_expr(location)
    return steps[0].args[0] if [s.op_name for s in steps] == ["DW_OP_plus_uconst"] else None


def bare(die: DIE | None, without: Container[object] = _ALIASES) -> DIE | None:
    while die and die.tag in without:
        die = follow(die)
    return die


def _is_const(die: DIE | None) -> bool:
    while die and die.tag in (*_ALIASES, "DW_TAG_array_type"):
        if die.tag == "DW_TAG_const_type":
            return True
        die = follow(die)
    return False


def _spell(die: DIE | None) -> str:
    if die is None:
        return "void"
    if die.tag in _QUALIFIERS:
        inner = _spell(follow(die))
        return inner if inner.endswith("*") or die.tag != "DW_TAG_const_type" else f"const {inner}"
    if die.tag in _POINTERS:
        return f"{_spell(follow(die))} *".replace("* *", "**")
    if die.tag == "DW_TAG_array_type":
        return f"{_spell(follow(die))}[]"
    if die.tag in TAGGED:
        return f"{TAGGED[die.tag]} {name_of(die)}".strip()
    return name_of(die) or "function"
