"""Explain a call that crashed or was stopped."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from microrpc.elf.interface import THUNK_PREFIX
from microrpc.errors import CallTimeout, DeviceFault
from microrpc.paths import BOARDS, FIRMWARE, cache_folder
from microrpc.protocol.trap import Cause, Trap
from microrpc.text import printable

_NULL_PAGE = 256
_NAMES = {
    Cause.OTHER: "processor exception",
    Cause.BAD_ADDRESS: "bad address",
    Cause.MISALIGNED: "misaligned address",
    Cause.ILLEGAL_INSTRUCTION: "illegal instruction",
    Cause.STACK_OVERFLOW: "stack overflow",
    Cause.DIVISION_BY_ZERO: "division by zero",
    Cause.ASSERTION: "failed assertion",
    Cause.ABORT: "abort()",
}


class _Frame(NamedTuple):
    """What an address in the code belongs to."""

    function: str
    file: str | None
    line: int | None
    is_users: bool
    """Not microrpc's, nor a C library's."""

    def __str__(self) -> str:
        return f"{self.function} ({self.file}:{self.line})" if self.file else self.function


def _locator(files: Sequence[Path]) -> Callable[[int], _Frame | None]:
    from microrpc.elf.file import ElfFile

    open_file = functools.cache(ElfFile)

    def locate(address: int) -> _Frame | None:
        for path in files:
            with contextlib.suppress(ValueError):  # a file that is unreadable must not hide a crash
                if found := open_file(path).locate(address):
                    function, file, line = found
                    is_users = _is_users(file) and not function.startswith(THUNK_PREFIX)
                    name = printable(function.removeprefix(THUNK_PREFIX))
                    return _Frame(name, file and printable(file), line, is_users)
        return None

    return locate


def _is_users(file: str | None) -> bool:
    """A C library's debug information names files that are not on this computer, bar Zig's."""
    if file is None or "ziglang" in Path(file).parts or not os.path.exists(file):
        return False
    return not any(map(Path(file).is_relative_to, (FIRMWARE, BOARDS, cache_folder())))


def explain(
    trap: Trap, doing: str, limit: float, files: Sequence[Path]
) -> CallTimeout | DeviceFault:
    """`files` are the ELF files of the code on the device, as far as they are known."""
    locate = _locator(files)
    here = locate(trap.pc) if trap.pc else None
    caller = None
    if not (here and here.is_users):
        # A return address is just past its call, and has the Thumb bit set on Arm.
        frames = (locate(address - 2) for address in trap.callers)
        caller = next((frame for frame in frames if frame and frame.is_users), None)

    where = f" in {here}" if here else ""
    if trap.file and not here:
        where = f" at {trap.file}:{trap.line}"
    if caller:
        where += f", probably called from {caller}" if trap.pc else f" in or below {caller}"
    if trap.pc:
        where += f", pc {trap.pc:#x}"
    unknown = "" if files else " For the function and line, give connect() the ELF as `firmware`."

    error: CallTimeout | DeviceFault
    if trap.cause == Cause.STOPPED:
        error = CallTimeout(
            f"{doing}: it had not returned after {limit:g} s, and was stopped{where}. Raise"
            f" `call_timeout` if it needs longer.{unknown}"
        )
    else:
        overflow = trap.cause == Cause.STACK_OVERFLOW
        advice = " Use less stack, or build with a larger `stack_size`." if overflow else ""
        error = DeviceFault(f"{doing}: {_what(trap)}{where}.{advice}{unknown}")
        error.cause, error.address = _NAMES[trap.cause], trap.address
    error.pc = trap.pc or None
    if frame := caller or here:
        error.function, error.file, error.line, _ = frame
    elif trap.file:
        error.file, error.line = trap.file, trap.line
    return error


def _what(trap: Trap) -> str:
    what = _NAMES[trap.cause]
    if trap.expression:
        return f"{what} `{trap.expression}`"
    if trap.address is None:
        return what
    if trap.cause == Cause.STACK_OVERFLOW:
        return f"{what} at address {trap.address:#x}"
    if trap.address < _NULL_PAGE:
        return f"{what} {trap.address:#x} (a null pointer)"
    return f"{what} {trap.address:#x}"
