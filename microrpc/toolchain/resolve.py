"""From the user's sources to objects, an interface and thunks, for a module or for flash."""

import os
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from microrpc.elf.c_types import VOID, Declared, Prototype
from microrpc.elf.dwarf import DebugInfo
from microrpc.elf.file import ElfFile, Symbol
from microrpc.elf.interface import ENTRY_PREFIX, THUNK_PREFIX, Interface
from microrpc.errors import BuildError
from microrpc.extras import install_extra
from microrpc.paths import FIRMWARE
from microrpc.text import some_of, suggest
from microrpc.toolchain import linker, options
from microrpc.toolchain.cache import Object, compile_object, digest, store_text
from microrpc.toolchain.compilers import Compiler
from microrpc.toolchain.search import Search
from microrpc.toolchain.thunks import write_table, write_thunks

_UNDECLARED = r"'(\w+)' (?:undeclared|was not declared)|undeclared identifier '(\w+)'"
_IN_FIRMWARE = r"(mrpc|__asan|__ubsan)_\w+"  # which the trial link, as a module, lacks
_TABLES = ("mrpc_user_functions", "mrpc_model_functions")  # which the stock application serves
_PACKED = "mrpc_packed"


class _Unit(NamedTuple):
    source: Path
    compiled_as: Path
    object: Object
    defined: dict[str, Symbol]
    """Its public symbols."""

    @property
    def strong(self) -> set[str]:
        return {name for name, symbol in self.defined.items() if symbol.binding != "weak"}


class Resolver:
    """Compiles and links on trial until nothing is missing."""

    def __init__(self, compiler: Compiler, sources: options.Sources, in_flash: bool) -> None:
        if compiler.libc_flags is None:
            raise BuildError(f"your own C for x86 needs microrpc[x86]. {install_extra('x86')}")
        self._compiler, self._sources, self._in_flash = compiler, sources, in_flash
        self._compile_ours = cache(partial(compile_object, compiler, flags=linker.RUNTIME_FLAGS))
        self._search = Search(sources.search)
        self._units: list[_Unit] = []
        self._tried: dict[Path, _Unit | BuildError] = {}
        self._entries: list[str] = []
        self._imports: list[str] = []
        self._in_firmware: list[str] = []
        self.link_flags = list(sources.cflags)

    def build(self) -> tuple[list[Object], Interface, list[str]]:
        """The objects, what they offer, and the symbols that the linker must keep."""
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            self._units = list(pool.map(self._compile, self._sources.files))
        wanted = self._choose_names()
        roots = [ENTRY_PREFIX * (name in self._entries) + name for name in wanted]
        roots += [name for name in _TABLES if self._in_flash and name in self._defined()]
        elf = self._link_until_complete(roots)

        interface = self._read_interface(ElfFile(elf).debug, wanted)
        aligns = self._compiler.abi.family.aligns_arguments
        parameters = (p for function in interface.functions.values() for p in function.parameters)
        packed = {p.type for p in parameters if aligns and self._is_packed(p)}
        text = write_thunks(interface, self._entries, packed)
        thunks = store_text(text + (write_table(interface) if self._in_flash else ""), ".c")
        objects = [*(unit.object for unit in self._units), self._compile_ours(thunks)]
        roots = [THUNK_PREFIX + n for n, f in interface.functions.items() if not f.problem] + roots
        return objects + ([] if self._in_flash else self._support()), interface, roots

    def _read_interface(self, debug: DebugInfo, wanted: list[str]) -> Interface:
        """A name is looked up in the file that supplies it: another may have a namesake."""
        units = [unit.compiled_as for unit in self._units]
        interface = Interface(self._compiler.abi.family.sizes.pointer, types=debug.types(units))
        defined = self._defined()
        for name in dict.fromkeys([*wanted, *(n for n, s in defined.items() if not s.is_code)]):
            symbol = ENTRY_PREFIX + name if name in self._entries else name
            # As to the linker, a strong definition is the one, or else the first weak one.
            suppliers = [unit for unit in self._units if symbol in unit.defined]
            unit = max(suppliers, key=lambda unit: unit.defined[symbol].binding != "weak")
            found = debug.definition(name, [unit.compiled_as])
            if not found and symbol != name:  # a header declares it, and the link found the rest
                linked = [unit.compiled_as for unit in self._units if name in unit.defined]
                found = debug.definition(name, linked) or debug.pointee(symbol, name)
            found = found or debug.declaration(name, units)
            if isinstance(found, Prototype):
                interface.functions[name] = found
            elif found and not name.startswith(ENTRY_PREFIX):
                interface.variables[name] = found
            elif defined[symbol].is_code:
                problem = "nothing gives its types. Declare it in one of the C sources"
                interface.functions[name] = Prototype(name, Declared("", VOID, "void"), [], problem)
        return interface

    def _compile(self, source: Path, entries: tuple[str, ...] = ()) -> _Unit:
        flags, compiled_as = self._sources.flags(self._compiler, source), source
        if entries or source.suffix in options.HEADER_SUFFIXES:
            # Taking its address is what makes the compiler emit a static or inline function.
            cpp = source.suffix in options.CPP_SUFFIXES
            lines = [f"/* Generated by microrpc, to follow -include. {digest(source)} */"]
            for name in entries:
                declaration = f"__typeof__({name}) *const {ENTRY_PREFIX}{name}"
                lines += [f"extern {declaration};", f"{declaration} = &{name};"]
            compiled_as = store_text("\n".join([*lines, ""]), ".cpp" if cpp else ".c")
            flags += ["-include", str(source)]
        made = compile_object(self._compiler, compiled_as, flags, source.name)
        if compiled_as != source:  # whose text has the source's path in it, as the content must not
            read = [known for path, known in made.inputs.items() if path != str(compiled_as)]
            made = made._replace(content=digest(entries, list(filter(None, read))))
        return _Unit(source, compiled_as, made, ElfFile(made.path).public_symbols)

    def _defined(self) -> dict[str, Symbol]:
        return {name: symbol for unit in self._units for name, symbol in unit.defined.items()}

    def _is_packed(self, parameter: Declared) -> bool:
        """DWARF does not say that a struct is packed, but that moves it to other registers."""
        if not (parameter.type.is_record and parameter.type.access_width >= 8):
            return False
        for source, *_ in self._units:
            cpp = source.suffix in options.CPP_SUFFIXES
            check = "static_assert" if cpp else "_Static_assert"
            check += f'(__alignof__({parameter.spelling}) >= 8, "{_PACKED}");\n'
            flags = [*self._sources.flags(self._compiler, source), "-include", str(source), "-O0"]
            try:
                compile_object(self._compiler, store_text(check, ".cpp" if cpp else ".c"), flags)
            except BuildError as error:  # or for another reason: the type is unknown to this source
                if re.search(f"assertion failed.*{_PACKED}", str(error)):
                    return True
        return False

    def _choose_names(self) -> list[str]:
        """The functions and globals to offer. Each is afterwards defined, or has an entry."""
        names = filter(options.is_c_name, self._defined())
        public = [name for name in names if not name.startswith(("mrpc_", "_Z"))]
        wanted = public if (asked := self._sources.functions) is None else list(asked)
        for name in wanted:
            if name not in self._defined():
                self._supply(name, self._search.likely(name))

        assembly = [u for u in self._units if u.source.suffix in options.ASSEMBLY_SUFFIXES]
        typed = self._defined().keys() - {name for unit in assembly for name in unit.defined}
        self._make_entries([name for name in wanted if name not in typed])
        for name in wanted:
            found = name in self._defined() or name in self._entries
            if not found and not self._supply(name, self._search.possible(name)):
                raise linker.MissingName(
                    f"cannot find {name!r}, which no source declares or"
                    f" defines.{suggest(name, public)}{self._search_failure(name)}"
                )
        return wanted

    def _make_entries(self, names: list[str]) -> None:
        """Offer the names to each source in turn. The compiler says which it does not know."""
        for index, unit in enumerate(self._units[: len(self._sources.files)]):
            left = [name for name in names if name not in self._entries]
            while left and unit.source.suffix not in options.ASSEMBLY_SUFFIXES:
                try:
                    self._units[index] = self._compile(unit.source, tuple(left))
                except BuildError as error:
                    unknown = {a or b for a, b in re.findall(_UNDECLARED, str(error))}
                    if not unknown & set(left):
                        raise
                    left = [name for name in left if name not in unknown]
                else:
                    self._entries += left
                    break

    def _supply(self, symbol: str, candidates: Iterable[Path]) -> bool:
        """Add the first of these files that defines the symbol, and clashes with nothing."""
        present = {unit.source for unit in self._units}
        taken = {name for unit in self._units for name in unit.strong}
        for path in candidates:
            if path not in self._tried and path not in present:
                try:
                    self._tried[path] = self._compile(path)
                except BuildError as error:
                    self._tried[path] = error
            unit = self._tried.get(path)
            if isinstance(unit, _Unit) and symbol in unit.defined and not unit.strong & taken:
                self._units.append(unit)
                return True
        return False

    def _search_failure(self, symbol: str) -> str:
        errors = (self._tried.get(path) for path in self._search.likely(symbol))
        error = next((error for error in errors if isinstance(error, BuildError)), None)
        return f"\nThe file that seems to define it does not compile: {error}" if error else ""

    def _support(self) -> list[Object]:
        """What the user's code needs as a module."""
        imports = "".join(f"MRPC_IMPORT({name});\n" for name in self._imports)
        sources = [FIRMWARE / "module" / "entry.c", *sorted(FIRMWARE.glob("runtime/*.c"))]
        sources += [store_text(f'#include "module.h"\n{imports}', ".c")] if imports else []
        return list(map(self._compile_ours, sources))

    def _link_until_complete(self, roots: list[str]) -> Path:
        """Only the linker knows which missing symbols matter: it drops what is not reached."""
        link = partial(linker.link_module, self._compiler)
        while True:
            objects = [item.path for item in (*(u.object for u in self._units), *self._support())]
            try:
                return link(objects, self.link_flags, roots, elsewhere=self._in_firmware)
            except BuildError as error:
                if not (missing := linker.undefined_symbols(error)):
                    raise
                if not self._supply_some(list(missing)):
                    needs = [f"{n}, which {who or 'the code'} needs" for n, who in missing.items()]
                    raise BuildError(
                        f"nothing defines {some_of(needs, 8, '; nor ')}. Add the file that does to"
                        " the sources, name its folder in search=, or leave out what needs it with"
                        f" functions=.{self._search_failure(next(iter(missing)))}"
                    ) from None

    def _supply_some(self, missing: list[str]) -> bool:
        """Try the quick and likely sources of symbols first. Return whether any had something."""

        def from_search(candidates: Callable[[str], Iterable[Path]]) -> bool:
            count = len(self._units)
            for name in missing:
                if name not in self._defined():
                    self._supply(name, candidates(name))
            return len(self._units) > count

        ours = [n for n in missing if re.fullmatch(_IN_FIRMWARE, n) and n not in self._in_firmware]
        if self._in_flash and ours:
            self._in_firmware += ours
            return True
        if from_search(self._search.likely):
            return True
        libc_flags = self._compiler.libc_link_flags
        if libc_flags and libc_flags[-1] not in self.link_flags:
            self.link_flags += libc_flags
            return True
        unknown = [name for name in missing if name not in self._imports]
        borrows = self._compiler.abi.family.is_host
        if borrows and (found := list(filter(linker.is_host_function, unknown))):
            self._imports += found
            return True
        return from_search(self._search.possible)
