"""`Session.load_module`: compile, find room, link for that address, copy, and start."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from microrpc.cpu import Abi
from microrpc.device.allocator import ALIGNMENT, round_up
from microrpc.device.remote import Remote
from microrpc.errors import BuildError, OutOfMemory, RemoteError
from microrpc.options import check_at_least
from microrpc.program.function import Function
from microrpc.program.module import Module
from microrpc.program.owner import Owner
from microrpc.program.signature import Signature
from microrpc.protocol.job import Job
from microrpc.text import printable
from microrpc.toolchain.compiled import Compiled, compile_sources
from microrpc.toolchain.compilers import compiler_for
from microrpc.toolchain.linker import Layout, read_module
from microrpc.toolchain.options import Paths, Sources

_DEFAULT_HEAP = 64 << 10
_ROOM_FOR_PAGES = 64 << 10
_RELINK_SLACK = 16  # a linker may shorten instructions at one address and not at another
_WORTH_SENDING = re.compile(rb"(?s)[^\0].*?(?=\0{64}|\Z)")  # up to the next long run of zeros


def load(
    remote: Remote,
    paths: Paths,
    functions: Iterable[str] | None,
    search: Paths,
    include: Paths,
    define: Mapping[str, object] | None,
    cflags: Iterable[str],
    heap: int | None,
) -> Module:
    sources = Sources.check(paths, functions, search, include, define, cflags)
    if not sources.files and not sources.functions:
        raise ValueError("load_module needs sources, or functions to find with search")
    if heap is not None:
        heap = check_at_least("heap", heap, 0)
    name = printable(
        sources.files[0].name if sources.files else ", ".join(sources.functions or ())[:40]
    )

    with remote.lock:
        require_loader(remote)
        compiled = compile_sources(compiler_for(remote.info.abi), sources, in_flash=False)
        return load_compiled(remote, compiled, name, heap)


def require_loader(remote: Remote) -> None:
    remote.ready()
    if ".start" not in remote.signatures:
        raise RemoteError(
            f"the firmware on {remote.info.board} cannot load code. Put the functions in flash"
            " instead (microrpc flash BOARD SOURCES), or flash the stock image."
        )


def load_compiled(remote: Remote, compiled: Compiled, name: str, heap: int | None) -> Module:
    """The half of `load` that needs the device."""
    with remote.lock:
        free = remote.allocator(remote.default_device()).free_bytes
        page, first_address = first_site(remote)
        trial = measure_module(compiled, page, first_address)
        if heap is None:
            heap = min(free // 8, _DEFAULT_HEAP) if "malloc" in trial.symbols else 0

        room = round_up(trial.size + _RELINK_SLACK, ALIGNMENT)
        try:
            home, address = Owner.allocate(
                remote, room + heap, max(page, trial.alignment), f"module {name}"
            )
        except OutOfMemory as error:
            raise OutOfMemory(
                f"module {name} needs {trial.size:,} B of code and data and {heap:,} B of heap:"
                f" {error} Or choose less with functions=, or put the code in flash:"
                " microrpc flash BOARD SOURCES"
            ) from None
        try:
            elf = compiled.link(page, address)
            symbols = _copy_and_start(home, elf, name, address, room, heap)
        except BaseException:
            remote.loaded_code.pop(home, None)
            home.tensor.free()
            raise
    return Module(name, compiled.interface, home, symbols)


def first_site(remote: Remote) -> tuple[int, int]:
    """The page size for a module, and the address that it gets if the memory is empty."""
    with remote.lock:
        allocator = remote.allocator(remote.default_device())
        page = _page_size(remote, allocator.free_bytes)
        return page, round_up(allocator.region.address, page)


def measure_module(compiled: Compiled, page: int, address: int) -> Layout:
    """Link on trial where the module may well end up, which then spares the next link."""
    layout, _ = read_module(compiled.link(page, address))
    return read_module(compiled.link(page))[0] if address % layout.alignment else layout


def _page_size(remote: Remote, free: int) -> int:
    """What keeps data off the emulator's pages of code, where there is memory to spare for it."""
    if not remote.info.emulated or free < _ROOM_FOR_PAGES:
        return ALIGNMENT
    abi = Abi.parse(remote.info.abi)
    return abi.family.code_page if abi else ALIGNMENT


def _copy_and_start(
    home: Owner, elf: Path, name: str, address: int, room: int, heap: int
) -> dict[str, int]:
    remote = home.remote
    layout, image = read_module(elf)
    if layout.size > room:
        raise BuildError(f"module {name} grew from one address to another, to {layout.size:,} B")
    symbols = layout.symbols
    code_end = symbols["mrpc_module_code_end"]

    # Long runs of zeros, such as those up to the next page, are cheaper to fill than to send.
    # The heap too, or one module could pass off what another left there as its own work.
    remote.run(Job([home.span(address, room + heap, None)]), f"loading {name}")
    pieces = [
        home.span(address + run.start(), len(run[0]), memoryview(run[0]))
        for run in _WORTH_SENDING.finditer(image)
    ]
    remote.run(Job(pieces), f"loading {name}", len(image))

    remote.loaded_code[home] = elf
    signature = replace(
        Signature.parse(remote.signatures[".start"].text), name=f"the constructors of {name}"
    )
    Function(remote, ".start", signature)(
        symbols["mrpc_module_start"], address, code_end, address + room, heap
    )
    return symbols
