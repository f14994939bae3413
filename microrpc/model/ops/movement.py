"""Operators that move elements and leave their values, on any type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from microrpc.model.graph import MAX_RANK, TYPES, Layer, Operand
from microrpc.model.ops import checks, geometry, scaling
from microrpc.model.ops.activation import requantizing_table
from microrpc.model.step import Record, Step, Table, Unsupported
from microrpc.session.dtypes import Array

View = Callable[[Array], Array]


def reshape(step: Step) -> None:
    """The output's declared shape decides, so a second input is not read."""
    source, output = checks.operands(step.layer, 1, optional=1)
    checks.one_type(source, output, among=TYPES)
    if source.size != output.size:
        raise Unsupported(f"{source} cannot become {output}. Give the model's inputs fixed shapes")
    step.same_as = source


def transpose(step: Step) -> None:
    _copy_view(step, transposing(step.layer))


def strided_slice(step: Step) -> None:
    _copy_view(step, slicing(step.layer))


def transposing(layer: Layer) -> View:
    source, listed, _ = checks.operands(layer, 2)
    rank = len(source.shape)
    order = [checks.axis_of(rank, axis) for axis in checks.integers(listed, "permutation")]
    if sorted(order) != list(range(rank)):
        raise Unsupported(f"{order} is no order of {rank} dimensions")
    return lambda array: array.transpose(order)


def slicing(layer: Layer) -> View:
    _, *bounds, _ = checks.operands(layer, 4)
    begins, ends, strides = (checks.integers(bound, "bounds") for bound in bounds)
    if not len(begins) == len(ends) == len(strides):
        raise Unsupported("its bounds differ in length")

    def masked(name: str, position: int) -> bool:
        return bool(int(layer.options.get(f"{name}_mask", 0)) >> position & 1)

    index: list[Any] = []
    for position, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        if masked("ellipsis", position):
            index.append(...)
        elif masked("new_axis", position):
            index.append(None)
        elif masked("shrink_axis", position):
            index.append(0 if masked("begin", position) else begin)
        else:
            stop = (
                None if masked("end", position) else end + begin * bool(layer.options.get("offset"))
            )
            index.append(slice(None if masked("begin", position) else begin, stop, stride))
    index += [...] * (... not in index)  # so that one element is a view too

    def view(array: Array) -> Array:
        try:
            return np.asarray(array[tuple(index)])
        except (IndexError, ValueError) as error:
            raise Unsupported(f"its bounds do not suit its input: {error}") from None

    return view


def _copy_view(step: Step, view: View) -> None:
    """NumPy works out the strides, on an array with no memory behind it."""
    source, output = step.layer.operands[0], step.layer.outputs[0]
    checks.one_type(source, output, among=TYPES)
    whole = np.lib.stride_tricks.as_strided(
        np.zeros(1, source.dtype), source.shape, _strides(source, source.shape), writeable=False
    )
    part = view(whole)
    checks.expect_shape(output, part.shape)
    if part.size == source.size and part.flags.c_contiguous:
        step.same_as = source
        return
    start = part.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
    layer = _copy(source, part.shape, part.strides, _strides(output, part.shape), start, 0)
    step.call("copy.h", "mrpc_copy", layer, source, output)


def concatenation(step: Step) -> None:
    layer = step.layer
    *sources, output = checks.operands(layer, len(layer.inputs) or 1)
    checks.one_type(*sources, output, among=TYPES)
    axis = checks.axis_of(len(output.shape), layer.options.get("axis", 0))
    strides, position = _strides(output, output.shape), 0
    for source in sources:
        shape = list(source.shape)
        if layer.op == "PACK":
            shape.insert(axis, 1)
        if len(shape) != len(strides) or not np.array_equal(
            np.delete(shape, axis), np.delete(output.shape, axis)
        ):
            raise Unsupported(f"{source} is no part of {output}")
        copy = _copy(source, shape, _strides(source, shape), strides, 0, position * strides[axis])
        if same_quantization(source, output):
            step.call("copy.h", "mrpc_copy", copy, source, output)
        else:
            table = requantizing_table(source, output)
            step.call("copy.h", "mrpc_copy_through", copy, table, source, output)
        position += shape[axis]
    if position != output.shape[axis]:
        raise Unsupported(f"its inputs do not add up to {output}")
    scaling.fuse_activation(step)


def same_quantization(a: Operand, b: Operand) -> bool:
    same = np.array_equal(a.scales, b.scales) and np.array_equal(a.zero_points, b.zero_points)
    return same or a.type not in ("int8", "uint8", "int16")


def pad(step: Step) -> None:
    source, listed, output = checks.operands(step.layer, 2, optional=1)
    checks.one_type(source, output, among=TYPES)
    margins = checks.integers(listed, "paddings")
    if len(margins) != 2 * len(source.shape) or min(margins, default=0) < 0:
        raise Unsupported(f"the paddings {margins} do not suit {source}")
    before, after = margins[::2], margins[1::2]
    shape = [sum(parts) for parts in zip(before, source.shape, after, strict=True)]
    checks.expect_shape(output, shape)

    value: Operand | Table | None = checks.optional_input(step.layer, 2)
    if isinstance(value, Operand):
        checks.one_type(value, output, among=TYPES)
    else:
        quantized = output.type in ("int8", "uint8", "int16") and len(output.scales)
        zero = checks.quantization(output)[1] if quantized else 0
        value = Table("padding", np.array([zero], output.dtype))
    strides = _strides(output, shape)
    start = sum(margin * stride for margin, stride in zip(before, strides, strict=True))
    copy = _copy(source, source.shape, _strides(source, source.shape), strides, 0, start)
    step.kernel = "mrpc_copy"
    step.call("copy.h", "mrpc_fill", value, output.dtype.itemsize, output, output.size)
    step.call("copy.h", "mrpc_copy", copy, source, output)


def _strides(operand: Operand, shape: Sequence[int]) -> list[int]:
    return geometry.strides(shape, operand.dtype.itemsize)


def _copy(
    source: Operand, shape: Sequence[int], a: Sequence[int], b: Sequence[int], start: int, to: int
) -> Record:
    run = source.dtype.itemsize
    axes = geometry.merge(list(zip(shape, a, b, strict=True)))
    if axes and axes[0][1:] == (run, run):
        run *= axes.pop(0)[0]
    assert len(axes) <= MAX_RANK
    fields = {"walk": geometry.walk(axes), "run": run, "from": start, "to": to}
    return Record("mrpc_copy_layer", "copy", fields)


def copy_constant(step: Step) -> None:
    """Put an output that was worked out ahead of time in the arena, where callers look."""
    output = step.layer.outputs[0]
    values, output.data = checks.constant(output, "value"), None
    strides = _strides(output, output.shape)
    layer = _copy(output, output.shape, strides, strides, 0, 0)
    step.call("copy.h", "mrpc_copy", layer, Table("value", values), output)
