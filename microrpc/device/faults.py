"""Explain a call that crashed or was stopped."""

from collections.abc import Callable
from typing import NamedTuple

from microrpc.errors import CallTimeout, DeviceFault
from microrpc.protocol.trap import Cause, Trap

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


class SourceLocation(NamedTuple):
    """What an address in the code belongs to."""

    function: str
    file: str | None
    line: int | None
    is_users: bool
    """Not microrpc's, nor a C library's."""

    def __str__(self) -> str:
        return f"{self.function} ({self.file}:{self.line})" if self.file else self.function


Locate = Callable[[int], SourceLocation | None]


def explain(
    trap: Trap, doing: str, limit: float, locate: Locate | None
) -> CallTimeout | DeviceFault:
    """`locate` is None if the image is not known."""
    here = locate(trap.pc) if locate and trap.pc else None
    caller = None
    if locate and not (here and here.is_users):
        # A return address is just past its call, and has the Thumb bit set on Arm.
        places = (locate(address - 2) for address in trap.callers)
        caller = next((place for place in places if place and place.is_users), None)

    where = f" in {here}" if here else ""
    if trap.file and not here:
        where = f" at {trap.file}:{trap.line}"
    if caller:
        where += f", probably called from {caller}" if trap.pc else f" in or below {caller}"
    if trap.pc:
        where += f", pc {trap.pc:#x}"
    unknown = "" if locate else " For the function and line, give connect() the ELF as `firmware`."

    error: CallTimeout | DeviceFault
    if trap.cause == Cause.STOPPED:
        error = CallTimeout(
            f"{doing}: it had not returned after {limit:g} s, and was stopped{where}. Raise"
            f" `call_timeout` if it needs longer.{unknown}"
        )
    else:
        advice = ""
        if trap.cause == Cause.STACK_OVERFLOW:
            advice = " Use less stack, or build with a larger `stack_size`."
        error = DeviceFault(f"{doing}: {_what(trap)}{where}.{advice}{unknown}")
        error.cause, error.address = _NAMES[trap.cause], trap.address
    error.pc = trap.pc or None
    if place := caller or here:
        error.function, error.file, error.line, _ = place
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
