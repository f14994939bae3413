"""Check that host data is what a C array holds, and give it C's layout."""

import numpy as np

from microrpc.device.tensor import Tensor
from microrpc.dtypes import Array, DType, as_array, device_dtype
from microrpc.elf.c_types import CType
from microrpc.program.layout import dtype_of, innermost


def typed_array(element: CType, value: object, what: str) -> Array:
    buffer = isinstance(value, bytes | bytearray | memoryview)
    listed = isinstance(value, list | tuple | range) and element.kind != "void"
    if not (buffer or listed or isinstance(value, np.ndarray | Tensor)):
        raise TypeError(f"{what} needs an array of {element}, not {type(value).__name__}")
    if listed:
        array = as_array(value, element_dtype(element, None, what), what)
    else:
        array = as_array(value, None, what)
        given = device_dtype(array.dtype)
        raw = element.kind == "void" or (buffer and innermost(element).size == given.itemsize == 1)
        needed = given if raw else element_dtype(element, given, what)
        if not _same_fields(given, needed):
            raise TypeError(f"{what} needs dtype {needed}, but got {given}")
        if array.dtype != needed:
            converted = np.zeros(array.shape, needed)  # with zeros between the fields
            converted[...] = array
            array = converted
    if element.size and array.nbytes % element.size:
        raise ValueError(f"{what} needs whole rows of {element}, but got shape {array.shape}")
    return array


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
