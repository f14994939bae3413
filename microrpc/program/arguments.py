"""Check a call's arguments against its signature, before anything is sent."""

import itertools
import numbers
import operator
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from microrpc.device.remote import Remote
from microrpc.device.tensor import Tensor
from microrpc.dtypes import Array, as_array, dtype_code
from microrpc.program.signature import Parameter, Signature, Type
from microrpc.protocol.messages import MAX_VARINT, varint

MAX_DIMS = 8


@dataclass(frozen=True, slots=True)
class HostArray:
    """A NumPy array that stands in for a tensor."""

    array: Array
    is_output: bool


Argument = bytes | Tensor | HostArray
"""`bytes` is an argument that is already packed."""


def identity_of(array: Array) -> object:
    """Equal for arrays that are the same elements of the same memory, and so share one copy."""
    return array.__array_interface__["data"][0], array.shape, array.strides, array.dtype.str


def check_count(signature: object, wanted: int, given: int) -> None:
    if given != wanted:
        noun = "argument" if wanted == 1 else "arguments"
        raise TypeError(f"{signature} takes {wanted} {noun}, but got {given}")


def check_apart(function: str, outputs: Iterable[tuple[str, Array]]) -> None:
    """`outputs` has a parameter's name and its array, for each separate copy that comes back."""
    for (first, a), (second, b) in itertools.combinations(outputs, 2):
        if np.shares_memory(a, b):
            raise ValueError(
                f"arguments {first!r} and {second!r} of {function} overlap, so that copying one"
                " back would undo the other. Pass views of a Tensor instead."
            )


def too_large(name: str, size: int, room: int, remote: Remote) -> ValueError:
    return ValueError(
        f"the arguments of {name} take {size} bytes, but the session's packets of"
        f" {remote.packet_size} bytes have room for {room}. Pass large data as a tensor, or raise"
        " the packet size."
    )


def check_arguments(
    signature: Signature, values: Sequence[object], remote: Remote
) -> list[Argument]:
    parameters = signature.parameters
    check_count(signature, len(parameters), len(values))
    arguments = [
        _check(parameter, value, f"argument {parameter.name!r} of {signature.name}", remote)
        for parameter, value in zip(parameters, values, strict=True)
    ]
    outputs = {
        identity_of(argument.array): (parameter.name, argument.array)
        for parameter, argument in zip(parameters, arguments, strict=True)
        if isinstance(argument, HostArray) and argument.is_output
    }
    check_apart(signature.name, outputs.values())
    return arguments


def _check(parameter: Parameter, value: object, what: str, remote: Remote) -> Argument:
    if parameter.type.is_tensor:
        return _check_tensor(parameter.type, value, what, remote)
    if parameter.type.scalar:
        return pack_scalar(parameter.type, value, what)
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"{what} must be bytes, not {type(value).__name__}")
    data = bytes(value)
    return varint(len(data)) + data


def pack_scalar(scalar: Type, value: object, what: str) -> bytes:
    assert scalar.scalar is not None
    assert scalar.dtype is not None
    if (
        isinstance(value, np.generic | np.ndarray)
        and value.ndim == 0
        and value.dtype.kind in "biuf"
    ):
        value = value.item()

    if scalar.dtype.kind == "f":
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{what} must be a real number ({scalar}), not {type(value).__name__}")
        try:
            return scalar.scalar.pack(value)
        except (OverflowError, struct.error):
            raise OverflowError(f"{what}: {_show(value)} is too large for {scalar}") from None

    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(
            f"{what} must be an integer ({scalar}), not {type(value).__name__}"
        ) from None
    bits = 1 if scalar.dtype.kind == "b" else 8 * scalar.dtype.itemsize
    low = -(1 << bits - 1) if scalar.dtype.kind == "i" else 0
    high = low + (1 << bits) - 1
    if not low <= number <= high:
        raise OverflowError(f"{what}: {_show(number)} does not fit {scalar} ({low} to {high})")
    return scalar.scalar.pack(number)


def _show(number: object) -> str:
    if isinstance(number, int) and number.bit_length() > 256:  # str() refuses the longest
        return f"an integer of {number.bit_length()} bits"
    return str(number)


def _check_tensor(tensor: Type, value: object, what: str, remote: Remote) -> Tensor | HostArray:
    checked: Tensor | HostArray
    if isinstance(value, Tensor):
        value._live_block()
        if value.device._remote is not remote:
            raise ValueError(
                f"{what} is on {value.device}, which belongs to another session. Copy it over with"
                " session.array(tensor)."
            )
        if tensor.dtype is not None and value.dtype != tensor.dtype:
            raise TypeError(f"{what} needs dtype {tensor.dtype.name}, but got {value.dtype.name}")
        checked, shape, dtype = value, value.shape, value.dtype
    else:
        checked = HostArray(_check_array(tensor, value, what), not tensor.is_const)
        shape, dtype = checked.array.shape, checked.array.dtype
    if dtype.names:
        raise TypeError(f"{what} cannot take a structured dtype")
    if len(shape) > MAX_DIMS or any(length > MAX_VARINT for length in shape):
        raise ValueError(
            f"{what} has shape {shape}; a function takes at most {MAX_DIMS} dimensions, each"
            " shorter than 2**32"
        )
    return checked


def _check_array(tensor: Type, value: object, what: str) -> Array:
    if isinstance(value, numbers.Number | str) or value is None:
        raise TypeError(f"{what} must be a Tensor or a NumPy array, not {type(value).__name__}")
    if tensor.is_const:
        return as_array(value, tensor.dtype, what)
    if not isinstance(value, np.ndarray | bytearray):
        raise TypeError(
            f"{what} is written to, so it must be a Tensor or a NumPy array, not"
            f" {type(value).__name__}"
        )
    array = as_array(value, tensor.dtype, what)
    if not array.flags.writeable:
        raise ValueError(f"{what} is written to, but the array is read-only. Pass a copy().")
    return array


def pack_tensor(tensor: Tensor) -> bytes:
    space, offset, _, _ = tensor._span(0, 0, None)
    header = bytes([dtype_code(tensor.dtype), len(tensor.shape)])
    return varint(space) + varint(offset) + header + b"".join(map(varint, tensor.shape))
