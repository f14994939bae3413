"""Read types, prototypes and globals from a compiler's DWARF, lazily. No C is parsed."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DWARFInfo

from microrpc.elf.c_types import CType, Declared, Prototype
from microrpc.elf.dwarf_types import (
    TAGGED,
    TypeReader,
    attribute,
    bare,
    children_of,
    follow,
    name_of,
)
from microrpc.text import printable

_ASSEMBLY = 0x8001  # DW_LANG_Mips_Assembler, which assemblers write for any CPU
_CPP = (4, 0x19, 0x1A, 0x21)  # DW_LANG_C_plus_plus, and its editions
_TYPES = ("DW_TAG_typedef", "DW_TAG_base_type", *TAGGED)

Units = Collection[Path] | None
"""The source files of some compilation units, or None for all."""


class _Named(NamedTuple):
    """An entry at the top level of a unit."""

    cpp: bool
    die: DIE
    declaration: DIE
    """The entry that has its name, where this one only completes that."""


def units_of(dwarf: DWARFInfo) -> Iterator[CompileUnit]:
    return dwarf.iter_CUs() if dwarf.has_debug_info else iter(())


@contextlib.contextmanager
def parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # pyelftools raises whatever damage happens to cause
        reason = printable(getattr(error, "strerror", None) or repr(error)[:200])
        raise ValueError(f"{str(path)!r} is not an ELF file that can be read: {reason}") from error


class DebugInfo:
    """A lookup indexes units only until one has the answer, and builds only that answer's types."""

    def __init__(self, dwarf: DWARFInfo, path: Path) -> None:
        self.dwarf, self._path = dwarf, path
        self._reader = TypeReader()
        self._indexes: dict[int, dict[str, list[_Named]]] = {}

    def definition(self, name: str, units: Units = None) -> Prototype | Declared | None:
        """The function or variable that these units define. A public one wins over a static."""
        with parsing(self._path):
            static = None
            for named in self._objects(name, units):
                if not attribute(named.die, "declaration"):
                    if attribute(named.declaration, "external"):
                        return self._read(name, named)
                    static = static or named
            return static and self._read(name, static)

    def declaration(self, name: str, units: Units = None) -> Prototype | Declared | None:
        """A public function or variable, as a unit that only uses it has it."""
        with parsing(self._path):
            for named in self._objects(name, units):
                typed = named.die.tag == "DW_TAG_variable" or attribute(named.die, "prototyped")
                if typed and attribute(named.declaration, "external"):
                    return self._read(name, named)
        return None

    def pointee(self, pointer: str, name: str) -> Prototype | Declared | None:
        """What a global pointer points to, as a function or variable called `name`."""
        with parsing(self._path):
            for named in self._objects(pointer, None):
                target = follow(bare(follow(named.declaration)))
                if (function := bare(target)) and function.tag == "DW_TAG_subroutine_type":
                    return self._reader.prototype(name, function, function, named.cpp)
                return self._reader.declared(name, target)
        return None

    def type(self, name: str, units: Units = None) -> CType | None:
        """By its tag, its typedef or its own name. A complete one wins over an opaque one."""
        with parsing(self._path):
            opaque = None
            for named in self._named(name, units):
                if named.die.tag in _TYPES:
                    if (ctype := self._reader.read(named.die)).size:
                        return ctype
                    opaque = opaque or ctype
            return opaque

    def types(self, units: Units = None) -> dict[str, CType]:
        """All that have names. An enum with none is there for its constants, as "enum N"."""
        with parsing(self._path):
            names = dict.fromkeys(name for index in self._each_index(units) for name in index)
        return {name: ctype for name in names if (ctype := self.type(name, units))}

    def _read(self, name: str, named: _Named) -> Prototype | Declared:
        cpp, die, declaration = named
        if die.tag == "DW_TAG_subprogram":
            return self._reader.prototype(name, declaration, die, cpp)
        return self._reader.declared(name, follow(die) or follow(declaration))

    def _objects(self, name: str, units: Units) -> Iterator[_Named]:
        """Variables, and functions that have C's linkage."""
        for named in self._named(name, units):
            tag, mangled = named.die.tag, attribute(named.declaration, "linkage_name")
            if tag == "DW_TAG_variable" or (tag == "DW_TAG_subprogram" and not mangled):
                yield named

    def _named(self, name: str, units: Units) -> Iterator[_Named]:
        return (named for index in self._each_index(units) for named in index.get(name, ()))

    def _each_index(self, units: Units) -> Iterator[dict[str, list[_Named]]]:
        chosen = (unit for source in units or () for unit in self._by_source.get(source, ()))
        for unit in units_of(self.dwarf) if units is None else chosen:
            if unit.cu_offset not in self._indexes:
                self._indexes[unit.cu_offset] = self._index(unit)
            yield self._indexes[unit.cu_offset]

    @cached_property
    def _by_source(self) -> dict[Path, list[CompileUnit]]:
        found = defaultdict(list)
        for unit in units_of(self.dwarf):
            parts = (attribute(unit.get_top_DIE(), part, b"") for part in ("comp_dir", "name"))
            found[Path(*map(os.fsdecode, parts))].append(unit)
        return found

    def _index(self, unit: CompileUnit) -> dict[str, list[_Named]]:
        top, found = unit.get_top_DIE(), defaultdict(list)
        language = attribute(top, "language")
        for die in children_of(top) if language != _ASSEMBLY else ():
            declaration = follow(die, "specification") or die
            unnamed = f"enum {die.offset}" if die.tag == "DW_TAG_enumeration_type" else ""
            if name := name_of(declaration) or unnamed:
                found[name].append(_Named(language in _CPP, die, declaration))
            self._reader.note_typedef(die)
        return found
