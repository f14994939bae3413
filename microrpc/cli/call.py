"""`microrpc call`."""

import math
import os

import click
import numpy as np

from microrpc.cli.common import json_option, print_json, with_session
from microrpc.cli.values import UNREADABLE, for_json, read_value, refuse_option
from microrpc.dtypes import as_array
from microrpc.program.signature import Parameter
from microrpc.session import Session
from microrpc.timing import Timing

_TRUTH = {"true": True, "false": False, "1": True, "0": False}


# Unknown options are let through, since a negative number looks like one.
@click.command(context_settings={"ignore_unknown_options": True})
@with_session
@click.argument("function")
@click.argument("arguments", nargs=-1)
@click.option("--call-timeout", default=60.0, show_default=True, help="Seconds that it may run.")
@click.option(
    "--time", "timed", is_flag=True, help="Print how long it takes on the device instead."
)
@json_option
def call(
    session: Session,
    function: str,
    arguments: tuple[str, ...],
    call_timeout: float,
    timed: bool,
    as_json: bool,
) -> None:
    """Call FUNCTION on TARGET. Print its result, and the arrays that it writes.

    \b
    A number is written as in Python: -3, 0x1f, 2.5e3.
    A tensor or a pointer is a list such as [1,2,3], zeros such as int16[128],
    hex:00ff, or a .npy file, which is only read. A pointer may be null.
    A struct is JSON, such as {"gain":2}.
    Bytes are text, or hex:00ff. With --json they come back as hex digits.

    \b
    microrpc call qemu_x86 saxpy 2 [1,2,3] [10,10,10]
    """
    callee = session.get_function(function)
    parameters = callee._signature.parameters
    if len(arguments) != len(parameters):
        for text in arguments[len(parameters) :]:
            refuse_option(text)
        raise click.UsageError(
            f"{callee.signature} takes {len(parameters)} arguments, but got {len(arguments)}."
        )
    values = [
        _parse(parameter, text) for parameter, text in zip(parameters, arguments, strict=True)
    ]
    if timed:
        _print_timing(callee.time(*values, call_timeout=call_timeout), as_json)
        return
    result = callee(*values, call_timeout=call_timeout)
    outputs = {
        parameter.name: value
        for parameter, value in zip(parameters, values, strict=True)
        if isinstance(value, np.ndarray) and not parameter.type.is_const
    }

    if as_json:
        arrays = {name: for_json(array.tolist()) for name, array in outputs.items()}
        print_json({"result": for_json(result), "outputs": arrays})
        return
    if result is not None:
        click.echo(repr(result))
    for name, array in outputs.items():
        prefix = f"{name} = "
        click.echo(prefix + np.array2string(array, separator=", ", prefix=prefix))


def _print_timing(timing: Timing, as_json: bool) -> None:
    if as_json:
        print_json(
            {key: getattr(timing, key) for key in ("ticks", "unit", "median", "stack_bytes")}
        )
    else:
        click.echo(timing)


def _parse(parameter: Parameter, text: str) -> object:
    kind = parameter.type
    try:
        if kind.name == "bytes":
            return bytes.fromhex(text[4:]) if text.startswith("hex:") else os.fsencode(text)
        if kind.is_tensor or kind.dtype is None:
            return _parse_data(parameter, text)
        if kind.dtype.kind == "f":
            if math.isinf(float(text)) and "inf" not in text.lower():
                raise OverflowError(f"{text[:80]} is too large for the {kind} {parameter.name!r}")
            return float(text)
        return _TRUTH[text.lower()] if kind.dtype.kind == "b" else int(text, 0)
    except (*UNREADABLE, KeyError):
        refuse_option(text)
        raise click.UsageError(
            f"cannot read {text[:80]!r} as the {kind} {parameter.name!r}."
        ) from None


def _parse_data(parameter: Parameter, text: str) -> object:
    """Lists and bytes become arrays, so that what the function writes to them is shown."""
    value = read_value(text)
    if isinstance(value, bytearray):
        return np.frombuffer(value, parameter.type.dtype or np.uint8)
    if parameter.type.is_tensor and not isinstance(value, np.ndarray | dict | None):
        return as_array(value, parameter.type.dtype, f"argument {parameter.name!r}")
    return value
