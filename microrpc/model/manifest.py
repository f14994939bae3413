"""All that the host needs to run a compiled model. It goes into archives, and into flash."""

import dataclasses
import json
import math
import typing
from dataclasses import dataclass
from typing import Any

import numpy as np

from microrpc.errors import ModelError
from microrpc.model.graph import MAX_BYTES, MAX_RANK, TYPES
from microrpc.toolchain.options import is_c_name

FORMAT = "microrpc model"
VERSION = 1
MAX_MANIFEST_SIZE = 16 << 20


@dataclass(frozen=True)
class TensorEntry:
    index: int
    name: str
    shape: list[int]
    dtype: str
    scale: float | None
    zero_point: int
    offset: int | None
    """In the arena; None for one that was worked out ahead of time."""
    value: list[float] | None
    """Its elements then."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class LayerEntry:
    op: str
    name: str
    kernel: str
    """The C function that runs it, or "none"."""
    input_shapes: list[list[int]]
    output_shapes: list[list[int]]
    outputs: list[int]
    macs: int
    arena_bytes: int
    constant_bytes: int


@dataclass(frozen=True)
class Manifest:
    name: str
    prefix: str
    sources: list[str]
    headers: list[str]
    include: list[str]
    arena_bytes: int
    inputs: list[int]
    outputs: list[int]
    tensors: list[TensorEntry]
    layers: list[LayerEntry]

    @property
    def constant_bytes(self) -> int:
        return sum(layer.constant_bytes for layer in self.layers)

    def to_json(self, indent: int | None = None) -> bytes:
        fields = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(self)}
        return json.dumps(fields, indent=indent).encode()

    @classmethod
    def from_json(cls, text: bytes, where: str) -> "Manifest":
        try:
            fields = json.loads(text)
            if fields["format"] != FORMAT:
                raise ValueError("it is of another format")
            if fields["version"] > VERSION:
                raise ModelError(
                    f"{where} has version {fields['version']} of the model format, and this"
                    f" microrpc reads up to version {VERSION}. Upgrade microrpc."
                )
            manifest: Manifest = _build(cls, fields)
            manifest._check()
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise ModelError(f"{where} has a damaged manifest: {error!r:.200}") from None
        return manifest

    def _check(self) -> None:
        for tensor in self.tensors:
            if tensor.dtype not in TYPES or len(tensor.shape) > MAX_RANK or min([0, *tensor.shape]):
                raise ValueError(f"tensor {tensor.index} is impossible")
            if tensor.offset is None:
                np.array(tensor.value or [], tensor.dtype).reshape(tensor.shape)
            elif not 0 <= tensor.offset <= self.arena_bytes - tensor.nbytes:
                raise ValueError(f"tensor {tensor.index} is outside the arena")
        placed = {tensor.index for tensor in self.tensors if tensor.offset is not None}
        if not placed >= {*self.inputs, *self.outputs}:
            raise ValueError("an input or output has no place")
        if not is_c_name(self.prefix) or not 0 < self.arena_bytes <= MAX_BYTES:
            raise ValueError("its prefix or its arena is impossible")


def _build(kind: Any, value: Any) -> Any:
    """`value` as the annotated type. Unknown keys are passed over."""
    arguments = typing.get_args(kind)
    if dataclasses.is_dataclass(kind) and isinstance(kind, type):
        return kind(**{f.name: _build(f.type, value[f.name]) for f in dataclasses.fields(kind)})
    if type(None) in arguments:
        return None if value is None else _build(arguments[0], value)
    if arguments and isinstance(value, list):
        return [_build(arguments[0], item) for item in value]
    if type(value) is kind or (kind is float and type(value) in (int, bool)):
        return value
    raise TypeError(f"it has a {type(value).__name__} in the wrong place")
