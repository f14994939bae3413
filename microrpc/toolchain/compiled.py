"""The user's code, compiled through the cache, and ready to be linked."""

import os
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from microrpc.elf.interface import THUNK_PREFIX, Interface
from microrpc.toolchain.cache import compile_object, digest, recall, remember, store_text
from microrpc.toolchain.compilers import Compiler
from microrpc.toolchain.linker import (
    RUNTIME_FLAGS,
    TRIAL_ADDRESS,
    Layout,
    Site,
    link_module,
    read_module,
)
from microrpc.toolchain.options import Sources
from microrpc.toolchain.search import source_files
from microrpc.toolchain.thunks import write_table


@dataclass(frozen=True)
class Compiled:
    compiler: Compiler
    interface: Interface
    objects: list[Path]
    link_flags: list[str]
    roots: list[str]
    content: str
    """A digest of all its source, wherever that lies."""

    def link(self, site: Site) -> Path:
        """As a module."""
        return link_module(self.compiler, self.objects, self.link_flags, self.roots, *site)

    def measure(self, site: Site) -> Layout:
        """Link on trial where the module may well end up, which then spares the next link."""
        layout, _ = read_module(self.link(site))
        if site.address % layout.alignment:
            layout, _ = read_module(self.link(Site(TRIAL_ADDRESS, site.page)))
        return layout


def compile_sources(compiler: Compiler, sources: Sources, in_flash: bool) -> Compiled:
    """Runs no compiler, and reads no DWARF, if nothing that it read last time has changed."""
    # Any file of a library may come to define a symbol, but they are too many to read each time.
    library = [(path, path.stat().st_mtime_ns) for path in source_files(sources.search)]
    key = in_flash, astuple(sources), library, _code_stamp()
    made = recall(compiler, key)
    if made is None or not all(map(os.path.exists, made["objects"])):
        made, inputs = _compile(compiler, sources, in_flash)
        remember(compiler, key, inputs, made)
    objects = [Path(path) for path in made["objects"]]
    interface = Interface.from_json(made["interface"])
    return Compiled(
        compiler, interface, objects, made["link_flags"], made["roots"], made["content"]
    )


def _compile(
    compiler: Compiler, sources: Sources, in_flash: bool
) -> tuple[dict[str, Any], dict[str, str | None]]:
    from microrpc.toolchain.resolve import resolve  # pyelftools is slow to import

    program = resolve(compiler, sources, in_flash)
    interface = program.interface
    generated = program.thunks + (write_table(interface) if in_flash else "")
    thunks = compile_object(compiler, store_text(generated, ".c"), RUNTIME_FLAGS)
    objects = [*program.objects, thunks, *([] if in_flash else program.support)]
    roots = [THUNK_PREFIX + name for name, f in interface.functions.items() if not f.problem]
    made = {
        "interface": interface.to_json(),
        "objects": [str(item.path) for item in objects],
        "content": digest([item.content for item in objects]),
        "link_flags": program.link_flags,
        "roots": roots + program.roots,
    }
    return made, {path: known for item in objects for path, known in item.inputs.items()}


def _code_stamp() -> list[int]:
    """Changes with the code that makes the interface and the thunks."""
    package = Path(__file__).parents[1]
    paths = [*package.glob("toolchain/*.py"), *package.glob("elf/*.py")]
    return [path.stat().st_mtime_ns for path in sorted(paths)]
