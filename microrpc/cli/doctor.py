"""`microrpc doctor`."""

import importlib.metadata
import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial

import click

from microrpc import __version__
from microrpc.cli.common import json_option, print_json, print_table
from microrpc.errors import MicroRPCError
from microrpc.farm.transport import NEEDS_LABGRID
from microrpc.protocol.framing import crc_is_native
from microrpc.toolchain.boards import RUNNERS, board_names, find_board
from microrpc.toolchain.compilers import find_compiler
from microrpc.toolchain.paths import cache_folder
from microrpc.toolchain.runners import find_runner
from microrpc.toolchain.tools import find_tool
from microrpc.transport.serial_port import how_to_get_permission, port_names

_FOR_THE_DEMO = ("x86 compiler", "qemu-system-i386")
SLOW_CRC = (
    "crcmod lacks its C extension, so checksums are about 30 times slower. Install a C compiler"
    " and Python's headers (sudo apt-get install gcc python3-dev), then run: pip install"
    " --force-reinstall --no-cache-dir crcmod"
)


@dataclass(frozen=True)
class Finding:
    check: str
    status: str
    detail: str


@click.command()
@json_option
def doctor(as_json: bool) -> int:
    """Check this computer's tools, and say how to get what is missing.

    The status is 1 if something that `microrpc demo` needs is missing.
    """
    findings = [
        Finding("microrpc", "ok", f"{__version__} on Python {platform.python_version()}"),
        _check_crc(),
        _check_cache(),
        *_check_boards(),
        _check_labgrid(),
        *_check_ports(),
    ]
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        print_table([], [(f.status, f.check, f.detail) for f in findings])
    return int(any(finding.status == "missing" for finding in findings))


def _check_crc() -> Finding:
    if crc_is_native():
        return Finding("crcmod", "ok", "has its C extension")
    return Finding("crcmod", "warning", SLOW_CRC)


def _check_cache() -> Finding:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return Finding("build cache", "missing", f"{error}. Set MICRORPC_CACHE to another folder.")
    return Finding("build cache", "ok", str(folder))


def _check_boards() -> Iterator[Finding]:
    boards = [find_board(name) for name in board_names()]
    checks: dict[str, Callable[[], object]] = {}
    for board in boards:
        compiler = partial(find_compiler, board.toolchain, board.cpu, board.fpu)
        checks[f"{board.toolchain} compiler"] = partial(lambda find: find().identity, compiler)
    programs = sorted({board.emulator[0] for board in boards if board.emulator})
    checks |= {program: partial(find_tool, program) for program in programs}
    checks |= {
        runner: partial(lambda name: " ".join(find_runner(name)), runner) for runner in RUNNERS
    }
    for name, check in checks.items():
        try:
            yield Finding(name, "ok", str(check()))
        except MicroRPCError as error:
            yield Finding(name, "missing" if name in _FOR_THE_DEMO else "warning", str(error))


def _check_labgrid() -> Finding:
    try:
        return Finding("labgrid", "ok", importlib.metadata.version("labgrid"))
    except importlib.metadata.PackageNotFoundError:
        return Finding("labgrid", "warning", NEEDS_LABGRID)


def _check_ports() -> Iterator[Finding]:
    for port in port_names():
        if os.name == "posix" and not os.access(port, os.R_OK | os.W_OK):
            yield Finding(port, "warning", f"no permission. {how_to_get_permission(port)}")
