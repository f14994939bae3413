"""The user's code, compiled through the cache, and ready to be linked."""

from collections import ChainMap
from pathlib import Path
from typing import NamedTuple

from microrpc.elf.interface import Interface
from microrpc.toolchain.cache import digest, is_whole, recall, remember
from microrpc.toolchain.compilers import Compiler
from microrpc.toolchain.linker import TRIAL_ADDRESS, Layout, Site, link_module, read_module
from microrpc.toolchain.options import Sources
from microrpc.toolchain.search import source_files


class Compiled(NamedTuple):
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
    key = in_flash, sources, library, _code_stamp()
    made = recall(compiler, key)
    if made is None or not all(map(is_whole, made[1])):
        from microrpc.toolchain.resolve import Resolver  # pyelftools is slow to import

        resolver = Resolver(compiler, sources, in_flash)
        objects, interface, roots = resolver.build()
        paths, inputs, contents = zip(*objects, strict=True)
        made = interface.to_json(), paths, resolver.link_flags, roots, digest(contents)
        remember(compiler, key, dict(ChainMap(*inputs)), made)
    return Compiled(compiler, Interface.from_json(made[0]), list(map(Path, made[1])), *made[2:])


def _code_stamp() -> list[int]:
    """Changes with the code that makes the interface and the thunks."""
    package = Path(__file__).parents[1]
    paths = [*package.glob("toolchain/*.py"), *package.glob("elf/*.py")]
    return [path.stat().st_mtime_ns for path in sorted(paths)]
