"""Find the compiler for a board, and run it."""

import functools
import importlib.util
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from microrpc.cpu import Abi
from microrpc.errors import BuildError
from microrpc.extras import install_extra
from microrpc.tools import ON_DEBIAN, find_tool, install_line, run_tool


class Compiler(NamedTuple):
    command: tuple[str, ...]
    """The program, and the flags that choose the target."""
    abi: Abi
    link_flags: tuple[str, ...] = ()
    module_flags: tuple[str, ...] = ()
    """As `link_flags`, for a module."""
    libc_flags: tuple[str, ...] | None = ()
    """What lets users' code find the C library's headers; None if there are none."""
    objcopy: str | None = None
    libc_link_flags: tuple[str, ...] = ()
    """What adds the C library to a link, where that is done only when it is needed."""

    @property
    def identity(self) -> str:
        """Changes when the compiler does, even behind the same name."""
        return _ask(*self.command, "--version")

    def run(self, arguments: Sequence[str], doing: str) -> None:
        _run([*self.command, *arguments], doing)

    def convert(self, elf: Path, form: str, output: Path) -> None:
        _run([str(self.objcopy), "-O", form, str(elf), str(output)], f"writing {output.name}")


def find_compiler(abi: Abi) -> Compiler:
    return {"gcc": _gcc, "zig": _zig, "cc": _cc}[abi.family.driver](abi, abi.family.flags(abi))


def compiler_for(abi: str) -> Compiler:
    """The compiler whose code runs on a device that says this of itself."""
    known = Abi.parse(abi)
    if known is None or (known.family.is_host and sys.platform != "linux"):
        raise BuildError(f"cannot compile modules here for a device whose ABI is {abi!r}")
    return find_compiler(known)


def _gcc(abi: Abi, flags: tuple[str, ...]) -> Compiler:
    gcc = find_tool(*abi.family.compilers)
    specs = [n for n in abi.family.c_libraries if os.path.isabs(_ask(gcc, f"-print-file-name={n}"))]
    if not specs:
        advice = ON_DEBIAN + install_line(Path(gcc).stem)
        raise BuildError(f"{Path(gcc).name} has no C library.{advice}")
    link_flags = ("-nostartfiles", "-Wl,--gc-sections", "-lm")
    command = gcc, *flags, f"--specs={specs[0]}"
    objcopy = "objcopy".join(gcc.rsplit("gcc", 1))
    return Compiler(command, abi, link_flags, (*link_flags, "-Wl,--no-demangle"), objcopy=objcopy)


def _cc(abi: Abi, flags: tuple[str, ...]) -> Compiler:
    if sys.platform == "win32":
        raise BuildError("the native board needs a POSIX system. Use qemu_x86 on Windows.")
    program, *given = shlex.split(os.environ.get("CC", "")) or ["cc"]
    found = shutil.which(program) or (program == "cc" and shutil.which("gcc"))
    if not found:
        advice = ON_DEBIAN + install_line("gcc libc6-dev")
        raise BuildError(f"the C compiler {program!r} was not found.{advice}")
    # At a fixed address, so that a crash can be looked up in the ELF file.
    link_flags = ("-lm", "-ldl", "-no-pie") if sys.platform == "linux" else ("-lm",)
    bare = "-nostdlib", "-static", "-no-pie", "-Wl,--gc-sections,--build-id=none,--no-demangle"
    return Compiler((found, *given, *flags), abi, link_flags, module_flags=(*bare, "-lgcc"))


def _zig(abi: Abi, flags: tuple[str, ...]) -> Compiler:
    """Zig's C compiler, which runs on any host. For stock firmware, an x86 Linux gcc will do."""
    command: tuple[str, ...]
    if zig := _find_zig():
        command = (zig, "cc", "-target", "x86-freestanding-none", f"-mcpu={abi.cpu}", *flags)
        # Without this, `f(); return sin(x);` silently loses the call of f.
        command += ("-fno-optimize-sibling-calls",)
        command += ("-mstack-alignment=16",)  # as code for musl expects of its callers
        musl = ("-target", "x86-linux-musl")  # its first link takes most of a minute
        # Unlike any other C compiler, it defines NDEBUG when it optimises.
        libc_flags = *musl, "-UNDEBUG", "-fno-sanitize=undefined"
        entries = ("-Wl,-e,mrpc_start",), ("-Wl,-e,mrpc_module_start",)
        return Compiler(command, abi, *entries, libc_flags, libc_link_flags=musl)
    if sys.platform == "linux" and platform.machine() == "x86_64" and (gcc := shutil.which("gcc")):
        flags = ("-m32", f"-march={abi.cpu}", "-mfpmath=sse", "-ffreestanding", *flags)
        link_flags = ("-no-pie", "-static", "-nostdlib", "-Wl,--build-id=none")
        return Compiler((gcc, *flags), abi, link_flags, libc_flags=None)
    raise BuildError(f"building for x86 needs microrpc[x86]. {install_extra('x86')}")


def _find_zig() -> str | None:
    package = importlib.util.find_spec("ziglang")
    origin = package.origin if package else None
    return origin and shutil.which("zig", path=Path(origin).parent)


def _ask(program: str, *question: str) -> str:
    file = os.stat(program)
    return _answer((program, *question), file.st_size, file.st_mtime_ns)


@functools.cache
def _answer(command: tuple[str, ...], size: int, modified: int) -> str:
    return _run(list(command), f"running {Path(command[0]).name}").partition("\n")[0]


def _run(command: list[str], doing: str) -> str:
    try:
        succeeded, said = run_tool(command)
    except OSError as error:
        raise BuildError(f"{doing}: cannot run {command[0]}: {error.strerror}") from error
    if not succeeded:
        raise BuildError(f"{doing} failed:\n{said}")
    return said
