"""Check that host data is what a C array holds."""

import numbers

import numpy as np

from microrpc.device.tensor import Tensor
from microrpc.dtypes import Array, DType, as_array, device_dtype
from microrpc.elf.c_types import VOID, CType
from microrpc.program.layout import dtype_of, innermost
from microrpc.protocol.messages import MAX_VARINT

MAX_DIMS = 8


def typed_array(element: CType, value: object, what: str) -> tuple[Array, DType]:
    """The array for a pointer, and the dtype that it has on the device."""
    buffer = isinstance(value, bytes | bytearray | memoryview)
    listed = isinstance(value, list | tuple | range) and element.kind != "void"
    if not (buffer or listed or isinstance(value, np.ndarray | Tensor)):
        raise TypeError(f"{what} needs an array of {element}, not {type(value).__name__}")
    if listed:
        needed = element_dtype(element, None, what)
        array = as_array(value, needed, what)
    else:
        array = as_array(value, None, what)
        given = device_dtype(array.dtype)
        raw = element.kind == "void" or (buffer and innermost(element).size == given.itemsize == 1)
        needed = given if raw else element_dtype(element, given, what)
        if not _same_fields(given, needed):
            raise TypeError(f"{what} needs dtype {needed}, but got {given}")
    if element.size and array.size * needed.itemsize % element.size:
        raise ValueError(f"{what} needs whole rows of {element}, but got shape {array.shape}")
    return array, needed


def tensor_array(tensor: CType, value: object, what: str) -> tuple[Array, DType]:
    """As `typed_array`, for a tensor. One that is not const is known to be an output."""
    given = type(value).__name__
    if isinstance(value, numbers.Number | str) or value is None:
        raise TypeError(f"{what} must be a Tensor or a NumPy array, not {given}")
    if not tensor.to_const and not isinstance(value, np.ndarray | bytearray):
        raise TypeError(
            f"{what} is written to, so it must be a Tensor or a NumPy array, not {given}"
        )
    array = as_array(value, None if tensor.element is VOID else dtype_of(tensor.element), what)
    if not tensor.to_const and not array.flags.writeable:
        raise ValueError(f"{what} is written to, but the array is read-only. Pass a copy().")
    check_tensor(tensor, array.shape, dtype := device_dtype(array.dtype), what)
    return array, dtype


def check_tensor(tensor: CType, shape: tuple[int, ...], dtype: DType, what: str) -> None:
    if tensor.element is not VOID and dtype != dtype_of(tensor.element):
        raise TypeError(f"{what} needs dtype {tensor.element}, but got {dtype.name}")
    if dtype.names:
        raise TypeError(f"{what} cannot take a structured dtype")
    if len(shape) > MAX_DIMS or any(length > MAX_VARINT for length in shape):
        raise ValueError(
            f"{what} has shape {shape}; a function takes at most {MAX_DIMS} dimensions, each"
            " shorter than 2**32"
        )


def element_dtype(element: CType, given: DType | None, what: str) -> DType:
    element = innermost(element)
    if element.is_char and given is not None and given.kind in "iu" and given.itemsize == 1:
        return given  # whether char has a sign differs from board to board
    try:
        return dtype_of(element)
    except TypeError as error:
        raise TypeError(f"{what} cannot take an array: {error}") from None


def _same_fields(given: DType, needed: DType) -> bool:
    """Equal but for padding."""
    if given.names and given.names == needed.names:
        return all(
            given[n].shape == needed[n].shape and _same_fields(given[n].base, needed[n].base)
            for n in given.names
        )
    return given == needed
