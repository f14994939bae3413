"""A model as its file describes it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from microrpc.dtypes import Array, DType
from microrpc.text import printable

MAX_RANK = 6
MAX_BYTES = 1 << 30
"""Of one tensor, and of the arena: the kernels count in 32 bits."""

TYPES = ("float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")
"""What a tensor can hold. The kernels take fewer."""


@dataclass(eq=False)
class Operand:
    """One of the file's tensors."""

    index: int
    name: str
    shape: tuple[int, ...]
    type: str
    scales: Array
    """None, one, or one for each position along `axis`."""
    zero_points: Array
    axis: int = 0
    data: Array | None = None
    """Of a constant."""
    oddity: str | None = None
    """What keeps any kernel from using it, such as "sparse"."""
    open_axes: tuple[int, ...] = ()
    """Those whose lengths the converter did not work out. It writes 1 for each."""
    resized: bool = False
    """Whether one of those turned out otherwise."""

    def settle(self, shape: Sequence[int]) -> None:
        """Take the shape that its layer gives it, if that differs on open axes alone."""
        if len(shape) == len(self.shape) and min(shape, default=1) > 0:
            changed = {axis for axis, length in enumerate(shape) if length != self.shape[axis]}
            if changed <= set(self.open_axes):
                self.shape, self.open_axes = tuple(shape), ()
                self.resized |= bool(changed)

    @property
    def dtype(self) -> DType:
        return np.dtype(self.type)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.type}[{','.join(map(str, self.shape))}]"


@dataclass(eq=False)
class Layer:
    """One use of an operator."""

    index: int
    op: str
    """Such as "CONV_2D", or a custom operator's own name."""
    inputs: list[Operand | None]
    """None for an optional one that is left out."""
    outputs: list[Operand]
    options: dict[str, float] = field(default_factory=dict)
    custom: bytes = b""

    @property
    def name(self) -> str:
        """The file names tensors alone, so a layer goes by its first output."""
        return self.outputs[0].name if self.outputs else ""

    @property
    def operands(self) -> list[Operand]:
        return [operand for operand in (*self.inputs, *self.outputs) if operand]

    def __str__(self) -> str:
        return layer_label(self.index, self.op, self.name)


@dataclass
class Graph:
    name: str
    inputs: list[Operand]
    outputs: list[Operand]
    layers: list[Layer]


def layer_label(index: int, op: str, name: str) -> str:
    return f"layer {index} ({printable(op)} {short(name)!r})"


def short(name: str, most: int = 60) -> str:
    """The converter joins the names of all that it fuses, and the end says most."""
    return name if len(name) <= most else "..." + name[3 - most :]
