"""Read types, prototypes and globals from the compiler's DWARF. No C is parsed."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from elftools.dwarf.die import DIE

from microrpc.elf.c_types import (
    ENTRY_PREFIX,
    CType,
    Declared,
    Field,
    Interface,
    Kind,
    Prototype,
)
from microrpc.elf.file import open_elf
from microrpc.text import printable

_QUALIFIERS = {f"DW_TAG_{word}_type": word for word in ("const", "volatile", "restrict", "atomic")}
_TAGGED: dict[str | int | None, Kind] = {
    "DW_TAG_structure_type": "struct",
    "DW_TAG_class_type": "struct",
    "DW_TAG_union_type": "union",
    "DW_TAG_enumeration_type": "enum",
}
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_SIGNED = (5, 6)  # DW_ATE_signed and signed_char
_UNSIGNED = (7, 8, 16)  # DW_ATE_unsigned, unsigned_char and UTF
_ENCODINGS: dict[int, Kind] = {2: "bool", 3: "complex", 4: "float"}
_ENCODINGS |= dict.fromkeys(_SIGNED + _UNSIGNED, "int")
_SIZES = {"bool": (1,), "int": (1, 2, 4, 8), "float": (2, 4, 8), "complex": (8, 16)}
_ASSEMBLY = 0x8001  # DW_LANG_Mips_Assembler, which assemblers write for any CPU
_CPP = (4, 0x19, 0x1A, 0x21)  # DW_LANG_C_plus_plus, and its editions


def read_interface(
    image: Path,
    units: Mapping[Path, Collection[str]],
    functions: Collection[str],
    variables: Collection[str],
) -> Interface:
    """What the DWARF of these compilation units says of these names, and of all named types.

    `units` gives each one's weak definitions that another overrides.
    """
    with open_elf(image) as elf:
        reader = _Reader(elf.elfclass // 8, functions, variables)
        for unit in elf.get_dwarf_info().iter_CUs() if elf.has_dwarf_info() else ():
            top = unit.get_top_DIE()
            language = _value(top, "language")
            path = Path(
                os.fsdecode(_value(top, "comp_dir", b"")), os.fsdecode(_value(top, "name", b""))
            )
            if language != _ASSEMBLY and path in units:
                for die in top.iter_children():
                    if _name(_follow(die, "specification") or die) not in units[path]:
                        reader.visit(die, language in _CPP)
        return reader.interface


def _value(die: DIE, name: str, default: Any = None) -> Any:
    attribute = die.attributes.get(f"DW_AT_{name}")
    return default if attribute is None else attribute.value


def _name(die: DIE) -> str:
    return printable(_value(die, "name", b""))


def _follow(die: DIE | None, name: str = "type") -> DIE | None:
    attribute = f"DW_AT_{name}"
    return die.get_DIE_from_attribute(attribute) if die and attribute in die.attributes else None


class _Reader:
    def __init__(
        self, pointer_size: int, functions: Collection[str], variables: Collection[str]
    ) -> None:
        self.interface = Interface(pointer_size)
        self._functions, self._variables = functions, variables
        self._types: dict[int, CType] = {}
        self._void = CType("void", "void")
        self._ranks: dict[str, int] = {}

    def visit(self, die: DIE, cpp: bool) -> None:
        declaration = _follow(die, "specification") or die
        name = _name(declaration)
        if die.tag == "DW_TAG_typedef" or (die.tag in _TAGGED and name):
            self._add_type(name, self._type(die))
        elif die.tag == "DW_TAG_enumeration_type":
            self._add_type(f"enum {die.offset}", self._type(die))  # for its constants
        elif die.tag == "DW_TAG_subprogram" and "DW_AT_linkage_name" not in declaration.attributes:
            # A definition is better than a declaration, and a public one than a static namesake.
            rank = 0 if _value(die, "declaration") else 3 if _value(declaration, "external") else 2
            typed = die if rank or _value(die, "prototyped") else None
            if typed and name in self._functions and self._outranks(name, rank):
                self.interface.functions[name] = self._prototype(name, declaration, die, cpp)
        elif die.tag == "DW_TAG_variable" and name.startswith(ENTRY_PREFIX):
            self._visit_entry(name.removeprefix(ENTRY_PREFIX), declaration, cpp)
        elif die.tag == "DW_TAG_variable" and name in self._variables:
            rank = 0 if _value(die, "declaration") else 3
            if _value(declaration, "external") and self._outranks(name, rank):
                typed = die if "DW_AT_type" in die.attributes else declaration
                self.interface.variables[name] = self._declared(name, _follow(typed))

    def _visit_entry(self, name: str, die: DIE, cpp: bool) -> None:
        target = _follow(_bare(_follow(die)))
        function = _bare(target)
        if self._outranks(name, 1):
            if function and function.tag == "DW_TAG_subroutine_type":
                self.interface.functions[name] = self._prototype(name, function, function, cpp)
            else:
                self.interface.variables[name] = self._declared(name, target)

    def _outranks(self, name: str, rank: int) -> bool:
        if rank <= self._ranks.get(name, -1):
            return False
        self._ranks[name] = rank
        return True

    def _add_type(self, name: str, ctype: CType) -> None:
        known = self.interface.types.get(name)
        if known is None or (ctype.size and not known.size):  # complete, where it was opaque
            self.interface.types[name] = ctype

    def _prototype(self, name: str, declaration: DIE, definition: DIE, cpp: bool) -> Prototype:
        children = list(definition.iter_children())
        listed = [child for child in children if child.tag == "DW_TAG_formal_parameter"]
        parameters = [
            self._declared(_name(die) or f"arg{index}", _follow(die))
            for index, die in enumerate(listed)
        ]
        prototype = Prototype(name, self._declared("", _follow(declaration)), parameters)
        old_style = not cpp and not _value(declaration, "prototyped")
        if any(child.tag == "DW_TAG_unspecified_parameters" for child in children):
            prototype.problem = "it is variadic. Wrap it in a function with fixed parameters"
        elif old_style and any(p.type.kind == "float" and p.type.size == 4 for p in parameters):
            prototype.problem = "it takes a float, but has no prototype"
        return prototype

    def _declared(self, name: str, die: DIE | None) -> Declared:
        return Declared(name, self._type(die), _spell(die), _is_const(die))

    def _type(self, die: DIE | None) -> CType:
        if die is None:
            return self._void
        if die.offset in self._types:
            return self._types[die.offset]
        if die.tag in _QUALIFIERS or die.tag == "DW_TAG_typedef":
            inner = self._type(_follow(die))
            if die.tag == "DW_TAG_typedef" and not inner.name and inner.kind in _TAGGED.values():
                inner.name = _name(die)
            inner.alignment = max(inner.alignment, _value(die, "alignment", 0) * inner.is_record)
            return inner

        ctype = self._types[die.offset] = CType("other", _name(die), _value(die, "byte_size", 0))
        if die.tag == "DW_TAG_base_type":
            kind = _ENCODINGS.get(_value(die, "encoding"), "other")
            ctype.kind = (
                kind if ctype.size in _SIZES.get(kind, ()) and "bf16" not in ctype.name else "other"
            )
            ctype.signed = _value(die, "encoding") in _SIGNED
        elif die.tag in _POINTERS:
            ctype.kind, ctype.size = "pointer", self.interface.pointer_size
            ctype.target, ctype.to_const = self._type(_follow(die)), _is_const(_follow(die))
        elif die.tag == "DW_TAG_subroutine_type":
            ctype.kind = "function"
        elif die.tag == "DW_TAG_array_type" and "DW_AT_GNU_vector" not in die.attributes:
            self._read_array(ctype, die)
        elif die.tag in _TAGGED:
            ctype.kind, ctype.alignment = _TAGGED[die.tag], _value(die, "alignment", 0)
            (self._read_enum if ctype.kind == "enum" else self._read_fields)(ctype, die)
        return ctype

    def _read_array(self, ctype: CType, die: DIE) -> None:
        lengths = []
        for bound in die.iter_children():
            stated = bound.attributes.get("DW_AT_count") or bound.attributes.get(
                "DW_AT_upper_bound"
            )
            constant = stated is not None and "data" in stated.form
            lengths.append(
                stated.value + (stated.name != "DW_AT_count") if stated and constant else 0
            )
        element = self._type(_follow(die))
        for length in reversed(lengths or [0]):
            length = length if 0 < length < 1 << 31 else 0
            element = CType("array", size=length * element.size, target=element, length=length)
        vars(ctype).update(vars(element))

    def _read_enum(self, ctype: CType, die: DIE) -> None:
        ctype.values = {
            _name(child): _value(child, "const_value", 0) for child in die.iter_children()
        }
        ctype.signed = self._type(_follow(die)).signed or any(v < 0 for v in ctype.values.values())

    def _read_fields(self, ctype: CType, die: DIE) -> None:
        for member in die.iter_children():
            if member.tag in ("DW_TAG_member", "DW_TAG_inheritance") and not _value(
                member, "external"
            ):
                inner, bits = self._type(_follow(member)), _value(member, "bit_size", 0)
                start = _value(member, "data_member_location", 0)
                if not isinstance(start, int):
                    continue  # a virtual base
                offset = _value(member, "data_bit_offset", 8 * start)
                if (from_top := _value(member, "bit_offset")) is not None:
                    from_top -= (from_top >= 1 << 63) << 64
                    offset += 8 * _value(member, "byte_size", inner.size) - from_top - bits
                ctype.fields.append(Field(_name(member), inner, offset, bits))
                ctype.alignment = max(
                    ctype.alignment, _value(member, "alignment", 0), inner.alignment
                )


def _bare(die: DIE | None) -> DIE | None:
    while die and (die.tag in _QUALIFIERS or die.tag == "DW_TAG_typedef"):
        die = _follow(die)
    return die


def _is_const(die: DIE | None) -> bool:
    while die and (die.tag in _QUALIFIERS or die.tag in ("DW_TAG_typedef", "DW_TAG_array_type")):
        if die.tag == "DW_TAG_const_type":
            return True
        die = _follow(die)
    return False


def _spell(die: DIE | None) -> str:
    if die is None:
        return "void"
    if die.tag in _QUALIFIERS:
        inner = _spell(_follow(die))
        return inner if inner.endswith("*") or die.tag != "DW_TAG_const_type" else f"const {inner}"
    if die.tag in _POINTERS:
        return f"{_spell(_follow(die))} *".replace("* *", "**")
    if die.tag == "DW_TAG_array_type":
        return f"{_spell(_follow(die))}[]"
    if die.tag in _TAGGED:
        return f"{_TAGGED[die.tag]} {_name(die)}".strip()
    return _name(die) or "function"
