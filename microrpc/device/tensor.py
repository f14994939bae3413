"""An array in a device's memory."""

import math
import operator
from collections.abc import Iterable, Iterator
from typing import NoReturn, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from microrpc.device.allocator import Block
from microrpc.device.device import Device
from microrpc.dtypes import Array, DType, as_array, describe, raw_bytes
from microrpc.errors import StaleHandle
from microrpc.protocol.job import Job, Span

ShapeLike = SupportsIndex | Iterable[SupportsIndex]
BytesLike = bytes | bytearray | memoryview | Array


class Tensor:
    """A row-major array on a device. Get one from `Session.array`, `empty` or `zeros`.

    The constructor is private. The memory returns at `free()`, or when the tensor and all its views
    have been collected.
    """

    __slots__ = ("__weakref__", "_block", "_device", "_dtype", "_shape", "_view_offset")

    def __init__(
        self,
        device: Device,
        block: Block,
        shape: tuple[int, ...],
        dtype: DType,
        view_offset: int | None = None,
        /,
    ) -> None:
        self._device = device
        self._block: Block | None = block
        self._shape = shape
        self._dtype = dtype
        self._view_offset = view_offset

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self._shape) * self._dtype.itemsize

    @property
    def device(self) -> Device:
        return self._device

    def numpy(self) -> Array:
        """Copy it to a new NumPy array."""
        array = np.empty(self._shape, self._dtype)
        self._read(0, raw_bytes(array, self._dtype))
        return array

    def copyfrom(self, array: ArrayLike) -> Self:
        """Overwrite it with an array of its shape and dtype, or a list whose values fit."""
        self._live_block()
        source = as_array(array, self._dtype, f"copying to {self._name}")
        if source.shape != self._shape:
            raise ValueError(
                f"cannot copy an array of shape {source.shape} to a tensor of shape {self._shape}"
            )
        self._write(0, self.nbytes, raw_bytes(source, self._dtype))
        return self

    def read_bytes(self, offset: int, size: int) -> bytes:
        """Copy `size` bytes from `offset`, which counts in bytes too."""
        offset, size = self._check_range("read", offset, size)
        data = bytearray(size)
        self._read(offset, memoryview(data))
        return bytes(data)

    def write_bytes(self, offset: int, data: BytesLike) -> None:
        """Overwrite the bytes from `offset` on."""
        if isinstance(data, np.ndarray):
            data = as_array(data, None, "write_bytes").tobytes()
        raw = memoryview(data).tobytes()
        offset, size = self._check_range("write", offset, len(raw))
        self._write(offset, size, memoryview(raw))

    def free(self) -> None:
        """Return the memory now, which ends its views too. Freeing a view ends only the view."""
        with self._device._remote.lock:
            block, self._block = self._block, None
            if block is not None and self._view_offset is None:
                block.allocator.free(block)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a 0-d tensor has no length")
        return self._shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, key: SupportsIndex | slice) -> "Tensor":
        """A view of one row, or of a run of rows, that shares this tensor's memory."""
        block = self._live_block()
        if not self._shape:
            raise IndexError("a 0-d tensor cannot be indexed")
        rows, row_shape = self._shape[0], self._shape[1:]
        if isinstance(key, slice):
            chosen = range(rows)[key]
            if chosen.step != 1:
                raise ValueError(f"a view needs a step of 1, not {chosen.step}. Slice its numpy().")
            first, shape = chosen.start, (len(chosen), *row_shape)
        elif isinstance(key, bool) or not hasattr(key, "__index__"):
            raise TypeError(
                "a tensor takes one integer or slice, for its first axis, not"
                f" {type(key).__name__}. Index its numpy()."
            )
        elif -rows <= operator.index(key) < rows:
            first, shape = operator.index(key) % rows, row_shape
        else:
            raise IndexError(f"index {key} is out of range for {self._name}")
        offset = (self._view_offset or 0) + first * math.prod(row_shape) * self._dtype.itemsize
        return Tensor(self._device, block, shape, self._dtype, offset)

    def __setitem__(self, key: SupportsIndex | slice, array: ArrayLike) -> None:
        self[key].copyfrom(array)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor is on the device: NumPy cannot have it without a copy")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tensor cannot be pickled or copied. Use its numpy().")

    def __repr__(self) -> str:
        block = self._block
        stale = block is None or block.freed or block.allocator.stale_since
        return f"<{'stale ' if stale else ''}{self._name} on {self._device}>"

    @property
    def _name(self) -> str:
        return f"tensor {describe(self._dtype, self._shape)}"

    def _live_block(self) -> Block:
        block = self._block
        if block is not None and (since := block.allocator.stale_since):
            raise StaleHandle(
                f"{self._name} on {self._device} is from before {since}. Make a new one."
            )
        if block is None or block.freed:
            raise StaleHandle(f"{self._name} on {self._device} was freed")
        return block

    @property
    def _address(self) -> int:
        return self._live_block().allocator.region.address + self._span(0, 0, None).offset

    def _span(self, offset: int, size: int, data: memoryview | None) -> Span:
        block = self._live_block()
        start = block.offset + (self._view_offset or 0) + offset
        return Span(block.allocator.region.space, start, size, data)

    def _check_range(self, verb: str, offset: int, size: int) -> tuple[int, int]:
        self._live_block()
        offset, size = operator.index(offset), operator.index(size)
        if offset < 0 or size < 0 or offset + size > self.nbytes:
            raise IndexError(
                f"cannot {verb} {size} bytes at offset {offset} of {self._name}, which has"
                f" {self.nbytes} bytes"
            )
        return offset, size

    def _read(self, offset: int, into: memoryview) -> None:
        remote = self._device._remote
        with remote.lock:
            span = self._span(offset, len(into), into)
            remote.ready()
            remote.run(Job(reads=[span]), f"reading {self._name}", span.size)

    def _write(self, offset: int, size: int, data: memoryview | None) -> None:
        """None writes zeros."""
        remote = self._device._remote
        with remote.lock:
            span = self._span(offset, size, data)
            remote.ready()
            remote.run(Job(writes=[span]), f"writing {self._name}", size)


def allocate(device: Device, shape: ShapeLike, dtype: DType, holder: str = "") -> Tensor:
    """A new tensor that holds whatever its memory held."""
    try:
        axes = shape if np.iterable(shape) else [shape]
        lengths = tuple(map(operator.index, axes))
    except TypeError:
        raise TypeError(f"a shape is an integer or a sequence of them, not {shape!r}") from None
    if any(length < 0 for length in lengths):
        raise ValueError(f"shape {lengths} has a negative length")
    remote = device._remote
    with remote.lock:
        size = math.prod(lengths) * dtype.itemsize
        block = remote.allocator(device._key).allocate(
            size, holder or f"tensor {describe(dtype, lengths)}"
        )
    return Tensor(device, block, lengths, dtype)
