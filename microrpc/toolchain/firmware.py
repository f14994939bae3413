"""Build an image: the core, the stock application, a board, and the user's sources."""

import dataclasses
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from microrpc.errors import BuildError, ConnectError
from microrpc.options import check_at_least
from microrpc.protocol.messages import MAX_PACKET_SIZE, MIN_PACKET_SIZE
from microrpc.toolchain.boards import MIN_STACK_SIZE, Board
from microrpc.toolchain.c_types import THUNK_PREFIX
from microrpc.toolchain.cache import (
    compile_object,
    convert_image,
    digest,
    file_digest,
    link_image,
    remember_build,
)
from microrpc.toolchain.compiled import compile_sources
from microrpc.toolchain.compilers import find_compiler
from microrpc.toolchain.linker import RUNTIME_FLAGS
from microrpc.toolchain.options import (
    FLAGS,
    SOURCE_SUFFIXES,
    Sources,
    c_string,
    define_flags,
)
from microrpc.toolchain.paths import FIRMWARE
from microrpc.toolchain.tools import find_tool

MAX_RX_BUFFER = 1 << 20

_OUR_FLAGS = ("-std=c99", "-Wall", "-Wextra", "-Wconversion")

# The UART on standard input and output, byte for byte: -nographic would act on some bytes.
_QEMU_OPTIONS = (
    *("-nodefaults", "-nic", "none", "-display", "none", "-monitor", "none"),
    *("-chardev", "stdio,id=uart,signal=off", "-serial", "chardev:uart"),
    # Time follows the count of instructions, at MRPC_EMULATED_INSTRUCTIONS_PER_SECOND. Every
    # board's timer then moves at least twice for each, which makes the count exact.
    *("-icount", "shift=7,sleep=on"),
)
_EMULATOR_MARKER = 0x756D6571  # as in firmware/arch/mcu/mcu.c


@dataclass(frozen=True)
class Firmware:
    """A built image. Get one from `build`, and pass it to `connect` to run it emulated."""

    board: str
    elf: Path
    hex: Path | None
    """The image as Intel HEX, for a microcontroller."""
    bin: Path | None
    """The bytes of its flash."""
    build_id: str
    """What `Session.info.build_id` is on a device that runs this image."""
    packet_size: int
    rx_buffer: int
    _manifest: Board = field(repr=False)

    @property
    def command(self) -> list[str]:
        """Runs the emulator, or the native binary, with the UART on standard input and output."""
        if self._manifest.toolchain == "host":
            return [str(self.elf)]
        if not self._manifest.emulator:
            raise ConnectError(f"{self.board} cannot be emulated: its board.toml has no 'emulator'")
        program, *machine = self._manifest.emulator
        command = [find_tool(program, error=ConnectError), *machine, *_QEMU_OPTIONS]
        if self.bin:
            from microrpc.toolchain.elf import read_symbols  # pyelftools is slow to import

            address = read_symbols(self.elf)["mrpc_emulator_marker"]
            command += [
                "-device",
                f"loader,addr={address:#x},data={_EMULATOR_MARKER:#x},data-len=4",
            ]
        return [*command, "-kernel", str(self.elf)]


def build_image(
    manifest: Board,
    user: Sources,
    packet_size: int | None,
    rx_buffer: int | None,
    stack_size: int | None,
) -> Firmware:
    packet_size, rx_buffer = _buffer_sizes(manifest, packet_size, rx_buffer)
    user = dataclasses.replace(user, cflags=manifest.cflags + user.cflags)
    stack = _stack_size(manifest, stack_size)
    compiler = find_compiler(manifest.toolchain, manifest.cpu, manifest.fpu)
    settings = {
        "MRPC_PACKET_SIZE": f"{packet_size}u",
        "MRPC_RX_BUFFER": f"{rx_buffer}u",
        "MRPC_STACK_SIZE": f"{stack}u",
        "MRPC_BOARD": c_string(manifest.name),
        "MRPC_ABI": c_string(compiler.abi),
    }

    arch = [FIRMWARE / "arch" / name for name in compiler.arch]
    headers = [f"-I{folder}" for folder in (FIRMWARE / "include", FIRMWARE / "runtime", *arch)]
    extra_flags = [*user.defines, *(f for f in user.cflags if not f.startswith("-std="))]
    our_flags = [*FLAGS, *_OUR_FLAGS, *headers, *extra_flags]

    # Few files see the settings, so that all of a board's images share the other objects.
    stock = FIRMWARE / "stock"
    configured = [stock / "main.c", stock / "stack.c"]
    ours = _sources_in([FIRMWARE / "src", stock, *arch])
    ours += [(manifest.folder / name).resolve() for name in manifest.sources]
    ours.remove(stock / "build_id.c")
    units = [(path, our_flags + define_flags(settings) * (path in configured)) for path in ours]
    units += _runtime_units(manifest, user, stack)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(lambda unit: compile_object(compiler, *unit), units))
    paths, contents = [item.path for item in objects], [item.content for item in objects]
    link_flags = list(user.cflags)
    if user.files or user.functions:
        compiled = compile_sources(compiler, user, in_flash=True)
        paths += compiled.objects
        contents.append(compiled.content)
        link_flags = compiled.link_flags

    script = [manifest.folder / manifest.linker_script] if manifest.linker_script else []
    script += [path for folder in arch for path in folder.glob("*.ld")]
    build_id = digest(
        compiler.identity,
        [compiler.command[1:], FLAGS, extra_flags, settings],
        contents + [file_digest(path) for path in script],
    )[:16]
    id_flags = our_flags + define_flags({"MRPC_BUILD_ID": c_string(build_id)})
    paths.append(compile_object(compiler, stock / "build_id.c", id_flags).path)

    link_flags = [*FLAGS, *link_flags, *compiler.link_flags]
    link_flags += [flag for path in script for flag in ("-T", str(path))]
    try:
        elf = link_image(compiler, manifest.name, paths, link_flags)
    except BuildError as error:
        raise _too_large(manifest.name, str(error)) or _name_clash(str(error)) or error from None
    remember_build(build_id, elf)
    hex_file = convert_image(compiler, elf, "ihex", ".hex") if compiler.objcopy else None
    bin_file = convert_image(compiler, elf, "binary", ".bin") if compiler.objcopy else None
    return Firmware(
        manifest.name, elf, hex_file, bin_file, build_id, packet_size, rx_buffer, manifest
    )


def _too_large(board: str, linker_said: str) -> BuildError | None:
    found = re.findall(r"region [`'](\w+)'.* overflowed by (\d+) bytes", linker_said)
    excess = dict(sorted((region, int(size)) for region, size in found))
    if not excess:
        return None
    amounts = " and ".join(f"{size:,} B too much {name}" for name, size in excess.items())
    advice = (
        "Shrink the data, or stack_size or packet_size."
        if "RAM" in excess
        else "Try -Os in cflags."
    )
    return BuildError(
        f"the image does not fit {board}: it needs {amounts.replace('FLASH', 'flash')}. {advice}"
    )


def _name_clash(linker_said: str) -> BuildError | None:
    found = re.search(
        rf"(?:multiple definition of [`']|duplicate symbol: ){THUNK_PREFIX}(\w+)", linker_said
    )
    return found and BuildError(
        f"the firmware would have two functions named {found[1]!r}; the stock functions count."
        " Rename yours, make it static, or leave it out with functions=."
    )


def _runtime_units(board: Board, user: Sources, stack: int) -> list[tuple[Path, list[str]]]:
    """What stands in for parts of the C library. A host process keeps its own heap."""
    names = ["assert.c"]
    if user.files or user.functions:
        names += ["stdio.c", "support.c"] + ["heap.c"] * (board.toolchain != "host")
    given = [flag for flag in user.defines if flag.startswith("-DMRPC_HEAP_SIZE=")]
    heap = given or [f"-DMRPC_HEAP_SIZE={stack}u"]
    return [
        (
            FIRMWARE / "runtime" / name,
            [*RUNTIME_FLAGS, "-DMRPC_IN_FLASH", *heap * (name == "heap.c")],
        )
        for name in names
    ]


def _buffer_sizes(board: Board, packet_size: int | None, rx_buffer: int | None) -> tuple[int, int]:
    if packet_size is not None:
        packet_size = check_at_least("packet_size", packet_size, MIN_PACKET_SIZE)
    if rx_buffer is not None:
        rx_buffer = check_at_least("rx_buffer", rx_buffer, MIN_PACKET_SIZE)

    if packet_size is None:
        half_the_ring = max((rx_buffer or board.rx_buffer) // 2, MIN_PACKET_SIZE)
        packet_size = min(board.packet_size, half_the_ring)
    if rx_buffer is None:
        rx_buffer = packet_size * board.rx_buffer // board.packet_size

    if packet_size > MAX_PACKET_SIZE:
        raise ValueError(f"packet_size must be at most {MAX_PACKET_SIZE}, not {packet_size}")
    if rx_buffer > MAX_RX_BUFFER:
        raise ValueError(f"rx_buffer must be at most {MAX_RX_BUFFER}, not {rx_buffer}")
    if rx_buffer < packet_size:
        raise ValueError(
            f"rx_buffer={rx_buffer} cannot hold a packet of packet_size={packet_size}. Give one of"
            " the two, and the other adjusts."
        )
    return packet_size, rx_buffer


def _stack_size(board: Board, stack_size: int | None) -> int:
    size = (board.stack_size or 1 << 20) if stack_size is None else stack_size
    return -(-check_at_least("stack_size", size, MIN_STACK_SIZE) // 16) * 16


def _sources_in(folders: list[Path]) -> list[Path]:
    return [
        p for folder in folders for p in sorted(folder.iterdir()) if p.suffix in SOURCE_SUFFIXES
    ]
