"""Read a .tflite file, and trust nothing in it."""

import inspect
import math
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from microrpc.dtypes import Array
from microrpc.errors import ModelError
from microrpc.extras import install_extra
from microrpc.model.graph import TYPES, Graph, Layer, Operand, short

try:
    import tflite
    from flatbuffers import flexbuffers
except ImportError as missing:
    raise ModelError(
        f"reading a .tflite file needs microrpc[model]. {install_extra('model')}"
    ) from missing

MAX_LAYERS = 4096
MAX_TENSORS = 16384
_MOST_OPERANDS = 256
_MOST_DIMENSIONS = 16
_LONGEST_NAME = 1 << 16
_LONGEST_CUSTOM_OPTIONS = 1 << 16

_BUILTIN_CODE_SLOT = 10

_BAD_BYTES = (struct.error, IndexError, TypeError, ValueError, OverflowError)


class _Damage(Exception):
    pass


def _names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


_OPS = _names(tflite.BuiltinOperator)
_TYPES = _names(tflite.TensorType)


def read_tflite(path: Path) -> Graph:
    data = path.read_bytes()
    try:
        return _Reader(data).graph(path.name)
    except _Damage as damage:
        problem = str(damage)
    except _BAD_BYTES:
        problem = "it refers to data past its end"
    raise ModelError(
        f"{path.name!r} is a truncated or damaged .tflite file ({len(data):,} B): {problem}. Copy"
        " or convert it again."
    )


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._model = tflite.Model.GetRootAs(data, 0)
        self._text_left = len(data)

    def graph(self, name: str) -> Graph:
        model = self._model
        if model.Version() != 3:
            raise ModelError(f"{name!r} has version {model.Version()} of the schema, and not 3")
        if not model.SubgraphsLength():
            raise _Damage("it has no graph")
        main = model.Subgraphs(0)
        for what, count, limit in [
            ("tensors", main.TensorsLength(), MAX_TENSORS),
            ("layers", main.OperatorsLength(), MAX_LAYERS),
            ("inputs", main.InputsLength(), _MOST_OPERANDS),
            ("outputs", main.OutputsLength(), _MOST_OPERANDS),
        ]:
            if count > len(self._data) // 4:
                raise _Damage(f"it claims {count:,} {what}")
            if count > limit:
                raise ModelError(f"{name!r} has {count:,} {what}; the limit is {limit:,}")

        self._operands = [self._operand(i, main.Tensors(i)) for i in range(main.TensorsLength())]
        graph = Graph(
            name,
            self._required(main.InputsAsNumpy()),
            self._required(main.OutputsAsNumpy()),
            [self._layer(i, main.Operators(i)) for i in range(main.OperatorsLength())],
        )
        _check_order(graph)
        return graph

    def _operand(self, index: int, tensor: Any) -> Operand:
        if (rank := max(tensor.ShapeLength(), tensor.ShapeSignatureLength())) > _MOST_DIMENSIONS:
            raise _Damage(f"tensor {index} has {rank:,} dimensions")
        shape = tuple(_vector(tensor.ShapeAsNumpy()).tolist())
        kind = _TYPES.get(tensor.Type(), f"type {tensor.Type()}").lower()
        scales = zero_points = _vector(0)
        axis = 0
        if quantization := tensor.Quantization():
            scales = _vector(quantization.ScaleAsNumpy())
            zero_points = _vector(quantization.ZeroPointAsNumpy())
            axis = quantization.QuantizedDimension()
        operand = Operand(index, self._text(tensor.Name()), shape, kind, scales, zero_points, axis)
        signature = _vector(tensor.ShapeSignatureAsNumpy())[: len(shape)]
        operand.open_axes = tuple(np.flatnonzero(signature < 0).tolist())

        if kind not in TYPES:
            operand.oddity = f"of the type {kind}"
        elif tensor.Sparsity():
            operand.oddity = "sparse"
        elif tensor.IsVariable():
            operand.oddity = "a variable, which keeps state between inferences"
        elif min(shape, default=0) < 0:
            operand.oddity = "of no fixed shape"
        if len(content := self._buffer(tensor.Buffer())):
            if operand.oddity:
                operand.data = content
            elif len(content) == operand.nbytes:
                operand.data = content.view(operand.dtype).reshape(shape)
            else:
                raise _Damage(f"tensor {index}, {operand}, has {len(content):,} B of data")
        elif not operand.oddity and math.prod(shape) == 0 and len(shape) == 1:
            operand.data = np.zeros(0, operand.dtype)  # an empty list, such as a scalar's shape
        return operand

    def _buffer(self, index: int) -> Array:
        if index == 0:
            return _vector(0)
        if index >= self._model.BuffersLength():
            raise _Damage(f"a tensor is in buffer {index}, which is not there")
        buffer = self._model.Buffers(index)
        if buffer.Offset() > 1:  # it follows the FlatBuffer
            return np.frombuffer(self._data, np.uint8, buffer.Size(), buffer.Offset())
        return _vector(buffer.DataAsNumpy())

    def _text(self, text: bytes | None) -> str:
        """Names could all be one long string, so they may not add up to more than a few files."""
        self._text_left -= len(text or b"") // 4
        if self._text_left < 0 or len(text or b"") > _LONGEST_NAME:
            raise _Damage("its names are impossibly long")
        return (text or b"").decode("utf-8", "backslashreplace")

    def _optional(self, indices: Array | int) -> list[Operand | None]:
        listed = _vector(indices)
        if len(listed) > _MOST_OPERANDS:
            raise _Damage(f"a layer has more than {_MOST_OPERANDS} inputs or outputs")
        if not all(-1 <= index < len(self._operands) for index in listed):
            raise _Damage("it uses a tensor that is not there")
        return [self._operands[index] if index >= 0 else None for index in listed]

    def _required(self, indices: Array | int) -> list[Operand]:
        operands = self._optional(indices)
        if None in operands:
            raise _Damage("it uses a tensor that is not there")
        return [operand for operand in operands if operand]

    def _layer(self, index: int, operator: Any) -> Layer:
        if operator.OpcodeIndex() >= self._model.OperatorCodesLength():
            raise _Damage(f"layer {index} has no operator")
        code = self._model.OperatorCodes(operator.OpcodeIndex())
        op = _op_name(code)
        inputs = self._optional(operator.InputsAsNumpy())
        layer = Layer(index, op, inputs, self._required(operator.OutputsAsNumpy()))
        if op == "CUSTOM":
            layer.op = self._text(code.CustomCode())[:200] or op
            if operator.CustomOptionsLength() > _LONGEST_CUSTOM_OPTIONS:
                raise _Damage(f"layer {index} has over {_LONGEST_CUSTOM_OPTIONS:,} B of options")
            layer.custom = _vector(operator.CustomOptionsAsNumpy()).tobytes()
            layer.options = _custom_options(layer.custom)
        else:
            layer.options = _builtin_options(
                tflite.BuiltinOptions, operator.BuiltinOptionsType(), operator.BuiltinOptions()
            ) | _builtin_options(
                tflite.BuiltinOptions2, operator.BuiltinOptions2Type(), operator.BuiltinOptions2()
            )
        return layer


def _vector(found: Array | int) -> Array:
    """The generated reader gives 0 for a vector that is absent."""
    return np.zeros(0, np.uint8) if isinstance(found, int) else found


def _op_name(code: Any) -> str:
    """A file may set either of two fields, and the larger holds. The package reads only one."""
    field = code._tab.Offset(_BUILTIN_CODE_SLOT)
    (wide,) = struct.unpack_from("<i", code._tab.Bytes, code._tab.Pos + field) if field else (0,)
    number = max(wide, code.DeprecatedBuiltinCode())
    return _OPS.get(number, f"BUILTIN_{number}")


def _builtin_options(union: type, kind: int, table: Any) -> dict[str, float]:
    """The fields that are single numbers, by their names in the schema."""
    reader = getattr(tflite, _names(union).get(kind, ""), None)
    if table is None or not isinstance(reader, type):
        return {}
    options = reader()
    options.Init(table.Bytes, table.Pos)
    found = {}
    for name, getter in vars(reader).items():
        is_field = inspect.isfunction(getter) and getter.__code__.co_argcount == 1
        if is_field and not name.endswith(("AsNumpy", "Length", "IsNone")):
            value = getter(options)
            if isinstance(value, int | float):
                found[re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()] = value
    return found


def _custom_options(data: bytes) -> dict[str, float]:
    """The numbers in a FlexBuffer map. A custom operator may use any other format too."""
    try:
        entries = flexbuffers.GetRoot(data).AsMap
        keys = entries.Keys
        pairs = [(keys[i].AsKey, entries[i]) for i in range(min(len(keys), _MOST_OPERANDS))]
        return {key: ref.Value for key, ref in pairs if ref.IsNumeric or ref.IsBool}
    except (*_BAD_BYTES, KeyError):
        return {}


def _check_order(graph: Graph) -> None:
    known = set(graph.inputs)
    if len(known) != len(graph.inputs) or not graph.outputs:
        raise _Damage("it has no output, or lists an input twice")
    for operand in graph.inputs:
        operand.data = None  # a default value, which a caller always replaces
    for layer in graph.layers:
        for operand in filter(None, layer.inputs):
            if operand.data is None and not operand.oddity and operand not in known:
                raise _Damage(f"{layer} reads tensor {operand.index}, which nothing has written")
        for operand in layer.outputs:
            if operand in known:
                raise _Damage(f"{layer} writes tensor {operand.index} a second time")
            operand.data = None
            known.add(operand)
    for operand in graph.outputs:
        if operand not in known and operand.data is not None:
            raise ModelError(
                f"cannot run {graph.name!r}: its output {short(operand.name)!r} is a constant."
                " Convert it without that output."
            )
        if operand not in known:
            raise _Damage(f"nothing writes its output, tensor {operand.index}")
