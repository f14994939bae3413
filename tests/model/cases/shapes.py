"""Operators that move elements, and unusual ways to connect operators."""

import numpy as np

from tests.model.cases import layers
from tests.model.cases.net import quantization


def reshape(net):
    x = net.random(net.shape(net.pick(2, 3, 4)))
    shape = net.rng.permutation([x.shape[0] * x.shape[1], *x.shape[2:], 1]).tolist()
    if net.chance(0.5):
        shape[net.rng.integers(len(shape))] = -1
    if net.each("operand", "option") == "operand":
        return layers.reshape(net, x, shape)
    return net.move("RESHAPE", [x], net.real(x).reshape(shape), new_shape=shape)


def squeeze(net):
    x = net.random(net.rng.permutation([1, 1, *net.shape(2)]))
    ones = [axis - net.pick(0, 4) for axis, n in enumerate(x.shape) if n == 1]
    axes = ones[: net.each(0, 1, 2)]
    return net.move("SQUEEZE", [x], net.real(x).squeeze(tuple(axes) or None), squeeze_dims=axes)


def expand_dims(net):
    x = net.random(net.shape(net.pick(1, 2, 3)))
    axis = int(net.rng.integers(-len(x.shape) - 1, len(x.shape) + 1))
    inputs = [x, net.integers(net.pick(axis, [axis]))]
    return net.move("EXPAND_DIMS", inputs, np.expand_dims(net.real(x), axis))


def keras_reshape(net):
    """A reshape whose batch size is read from its input: SHAPE, STRIDED_SLICE, PACK, RESHAPE."""
    x = net.random([net.pick(1, 1, 2), *net.shape(3)])
    x.signature = (-1, *x.shape[1:])
    shape = net.apply("SHAPE", [x], x.shape, "int32", out_type="INT32")
    inputs = [shape, *(net.integers([n]) for n in (0, 1, 1))]
    batch = net.move("STRIDED_SLICE", inputs, x.shape[0], shrink_axis_mask=1)
    rest = net.pick([-1], [x.shape[1] * x.shape[2], x.shape[3]])
    sizes = [x.shape[0], *rest]
    inputs = [batch, *map(net.integers, rest)]
    packed = net.move("PACK", inputs, sizes, values_count=len(sizes), axis=0)
    return net.move("RESHAPE", [x, packed], net.real(x).reshape(sizes))


def concatenation(net):
    rank, axis = net.each((1, 0), (2, 1), (3, 1), (4, 0), (4, 1), (4, 2), (4, 3), (5, 2))
    shape = net.shape(rank, (1, 2, 3, 4, 5))
    one_scale = net.each(True, True, False)
    parts = []
    for position in range(net.pick(1, 2, 2, 2, 3, 4)):
        shape[axis] = net.pick(1, 2, 3, 4, 7)
        like = parts[0] if parts and one_scale else None
        parts.append(net.random(shape, like=like, constant=position > 0 and net.chance(0.3)))
    if net.chance(0.2):
        parts.append(parts[0])
    output = quantization(parts[0]) if one_scale or net.chance(0.3) else None
    return layers.concatenate(net, parts, axis - net.pick(0, rank), output)


def pad(net):
    rank = net.each(1, 2, 3, 4, 4, 4, 5)
    x = net.random(net.shape(rank, (1, 2, 3, 4, 5)))
    margins = [net.shape(2, (0, 0, 1, 1, 2, 3)) for _ in range(rank)]
    if rank == 4 and net.chance(0.5):
        margins[0] = margins[3] = [0, 0]
    filled = net.each("PAD", "PADV2") == "PADV2"
    fill = net.random(net.pick([], [1]), like=x, constant=True) if filled else None
    return layers.pad(net, x, margins, fill)


def transpose(net):
    rank = net.each(2, 3, 3, 4, 4, 4, 5)
    x = net.random(net.shape(rank, (1, 2, 2, 3, 3, 4, 5, 7)))
    order = net.rng.permutation(rank)
    return net.move("TRANSPOSE", [x, net.integers(order)], net.real(x).transpose(order))


def strided_slice(net):
    rank = net.each(1, 2, 3, 3, 4, 4, 5)
    x = net.random(net.shape(rank, (2, 3, 4, 5, 7, 9) if rank < 4 else (1, 2, 3, 4, 5)))

    def span(n):
        low, high = sorted(net.rng.choice(n + 1, 2, replace=False).tolist())
        step = net.pick(1, 1, 1, 2, 3, -1, -1, -2)
        begin, end = (low, high) if step > 0 else (high - 1, low - 1)
        beyond = (n + 2) * np.sign(step).item()
        end = beyond if end < 0 else end - net.pick(0, n) * (end < n)
        begin = net.pick(begin, begin, begin - n, None, None, -beyond)
        return slice(begin, net.pick(end, end, None, beyond), step)

    index = [span(n) for n in x.shape]
    form = net.each("plain", "plain", "shrink", "shrink", "ellipsis", "new axis", "short", "mixed")
    axis = int(net.rng.integers(rank))
    if form in ("shrink", "mixed"):
        index[axis] = int(net.rng.integers(-x.shape[axis], x.shape[axis]))
    if form in ("ellipsis", "mixed"):
        start = int(net.rng.integers(rank))
        index[start : start + net.pick(0, 1, 2)] = [...]
    if form in ("new axis", "mixed"):
        index.insert(axis, None)
    if form == "short":
        index = index[: max(axis, 1)]

    rows, masks = [], dict.fromkeys(["begin", "end", "ellipsis", "new_axis", "shrink_axis"], 0)
    for position, item in enumerate(index):
        if isinstance(item, slice):
            rows.append([1 if n is None else n for n in (item.start, item.stop, item.step)])
            masks["begin"] |= (item.start is None) << position
            masks["end"] |= (item.stop is None) << position
        elif isinstance(item, int):
            rows.append([item, item + 1, 1])
            masks["shrink_axis"] |= 1 << position
        else:
            rows.append([0, 0, 1])
            masks["new_axis" if item is None else "ellipsis"] |= 1 << position
    inputs = [x, *map(net.integers, np.transpose(rows))]
    options = {f"{name}_mask": mask for name, mask in masks.items()}
    return net.move("STRIDED_SLICE", inputs, net.real(x)[tuple(index)], **options)


def used_twice(net):
    x = net.random(net.shape(2))
    square = layers.arithmetic(net, "MUL", x, x)
    return layers.arithmetic(net, "SUB", layers.arithmetic(net, "ADD", square, square), x)


def output_consumed(net):
    """An output, and a reshape of it, must survive the operators that follow."""
    first = layers.dense(net, net.random([2, 5]), 6)
    view = layers.reshape(net, first, [3, 4])
    net.output(view, first)
    return layers.dense(net, layers.arithmetic(net, "ADD", view, net.random([4])), 5)


def input_is_output(net):
    x = net.random(net.shape(2))
    net.output(x, net.random(net.shape(1)))
    return layers.arithmetic(net, "MUL", x, net.random([], constant=True))


def long_skip(net):
    """A tensor that is read last through a reshape, after others have come and gone."""
    x = net.random([1, *net.shape(2, (2, 3)), 2])
    view = layers.reshape(net, x, [-1, 2])
    y = layers.conv(net, layers.depthwise(net, layers.conv(net, x, 3), kernel=2), 2)
    return layers.arithmetic(net, "ADD", layers.reshape(net, y, [-1, 2]), view)


def shared_weights(net):
    """One constant under two inputs, whose zero points fold into different biases."""
    first = layers.dense(net, net.random([2, 7]), 4, bias=None)
    net.output(first)
    x, weights = net.random([3, 7]), net.operators[-1].inputs[1]
    real = net.real(x) @ (weights.data * (weights.scale if net.quantized else 1)).T
    return net.apply("FULLY_CONNECTED", [x, weights, None], real, keep_num_dims=False)


def unused(net):
    """An input that nothing reads, and a result that nothing reads."""
    net.random([3])
    x = net.random(net.shape(2))
    layers.arithmetic(net, "ADD", x, x)
    return layers.arithmetic(net, "MUL", x, x)
