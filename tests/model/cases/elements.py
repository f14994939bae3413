"""Operators on single elements, and reductions."""

import numpy as np

from tests.model.cases import layers
from tests.model.cases.net import quantization
from tests.model.cases.windows import activation


def arithmetic(net, kind):
    form = net.each("same", "same", "channel", "scalar", "left", "right", "both", "both in 5-D")
    rank = 5 if form == "both in 5-D" else net.pick(1, 2, 3, 4, 4, 5)
    full = net.shape(rank, (1, 2, 3, 4, 5, 7, 8, 17) if rank < 4 else (1, 2, 2, 3, 4, 5))

    def thinned():
        shape = [net.pick(1, n) for n in full]
        return shape[net.pick(0, 0, net.rng.integers(rank)) :]

    shapes = {
        "same": [full, full],
        "channel": [full, full[-1:]][:: net.pick(1, -1)],
        "scalar": [full, net.pick([], [1])][:: net.pick(1, -1)],
        "left": [thinned(), full],
        "right": [full, thinned()],
    }.get(form) or [thinned(), thinned()]
    limit = activation(net)
    reach = 0.8 if limit == "RELU_N1_TO_1" else 3.5
    constant = net.each(None, None, None, 0, 1)
    levels = net.each(None, None, None, None, None, 5)
    a, b = (
        net.random(shape, reach * net.pick(1, 1, 1, 0.1), levels=levels, constant=i == constant)
        for i, shape in enumerate(shapes)
    )
    return layers.arithmetic(net, kind, a, b, limit)


def add(net):
    return arithmetic(net, "ADD")


def sub(net):
    return arithmetic(net, "SUB")


def mul(net):
    return arithmetic(net, "MUL")


def mean(net):
    form = net.each("image", "image", "last", "one", "some", "some", "all")
    rank = 4 if form == "image" else net.pick(2, 3, 4, 5)
    shuffled = [int(axis) - net.pick(0, 0, rank) for axis in net.rng.permutation(rank)]
    axes = {
        "image": net.pick([1, 2], [2, 1]),
        "last": [-1],
        "one": net.pick(shuffled[0], shuffled[:1], shuffled[:1] * 2),
        "some": shuffled[: min(net.pick(2, 3), rank - 1)],
        "all": shuffled,
    }[form]
    x = net.random(net.shape(rank))
    output = quantization(x) if net.each("same", "other", "other") == "same" else None
    return layers.mean(net, x, axes, net.each(True, False), output)


def softmax(net):
    shape = [*net.shape(net.each(0, 1, 1, 2, 3), (1, 2, 3)), net.pick(1, 2, 3, 5, 10, 12, 33, 64)]
    x = net.random(shape, net.each(0.5, 2, 4, 8, 30))
    dtype = net.each("int8", "int8", "int16") if net.quantized else None
    return layers.softmax(net, x, net.each(1.0, 1.0, 0.3, 2.5), dtype)


def arg_max(net):
    rank = net.each(1, 2, 3, 4)
    x = net.random(net.shape(rank), levels=net.each(None, 1, 2))
    axis = int(net.rng.integers(-rank, rank))
    dtype = net.each("int32", "int64")
    inputs = [x, net.integers(net.pick(axis, [axis]))]
    return net.apply("ARG_MAX", inputs, net.real(x).argmax(axis), dtype, output_type=dtype.upper())


def every_value(net, reach, dtype=None):
    """An input that holds each of the 256 integers, or floats that include the corners."""
    dtype = np.dtype(dtype or net.dtype)
    if dtype.kind == "f":
        corners = [0, 1, -1, 3, -3, 6, 1e-6, -1e-6, 20, -20, 100, -100]
        return net.given(np.float32([[*corners, *net.rng.uniform(-reach, reach, 25)]]))
    shape = net.pick([256], [1, 257], [7, 37], [1, 3, 29, 3], [2, 4, 4, 8])
    scale, zero_point = net.any_quantization(reach)
    low = np.iinfo(dtype).min
    values = np.resize(net.rng.permutation(256) + low, shape).astype(dtype)
    return net.given(values, scale, zero_point + 128 + low)


def logistic(net):
    x = every_value(net, net.each(1, 4, 8, 12, 24))
    output = (2.0**-8, -128) if net.quantized else None
    return net.apply("LOGISTIC", [x], 1 / (1 + np.exp(-net.real(x))), output=output)


def tanh(net):
    x = every_value(net, net.each(0.5, 2, 4, 6, 12))
    output = (2.0**-7, 0) if net.quantized else None
    return net.apply("TANH", [x], np.tanh(net.real(x)), output=output)


def rectifier(net, kind):
    x = every_value(net, net.pick(4, 8, 10))
    output = quantization(x) if net.each("same", "other", "other") == "same" else None
    return net.apply(kind, [x], np.clip(net.real(x), *layers.LIMITS[kind]), output=output)


def relu(net):
    return rectifier(net, "RELU")


def relu6(net):
    return rectifier(net, "RELU6")


def leaky_relu(net):
    x = every_value(net, 4)
    alpha = net.each(0.01, 0.1, 0.2, 0.5, 1.5)
    real = np.where(net.real(x) < 0, alpha, 1) * net.real(x)
    return net.apply("LEAKY_RELU", [x], real, alpha=alpha)


def hard_swish(net):
    x = every_value(net, net.each(0.5, 2, 4, 8, 30))
    return net.apply("HARD_SWISH", [x], net.real(x) * np.clip(net.real(x) + 3, 0, 6) / 6)


def quantize(net):
    scale, zero_point = net.any_quantization(4)
    steps = net.rng.uniform(-140, 140, net.pick(23, 32, 41)) - zero_point
    steps[::2] = np.floor(steps[::2]) + 0.5
    x = net.given(np.float32([[0, *steps * scale]]))
    return net.apply("QUANTIZE", [x], net.real(x), output=(scale, zero_point))


def requantize(net):
    source, target, scale_changes = net.each(
        *[("int8", "int8", True)] * 2,
        *[("uint8", "int8", changes) for changes in (True, False)],
        *[("int8", "uint8", changes) for changes in (True, False)],
    )
    x = every_value(net, 4, source)
    scale, zero_point = x.scale, x.zero_point - 128 * (source == "uint8")
    if scale_changes:
        scale, zero_point = net.calibrate(net.real(x) * net.pick(0.5, 0.7, 1, 3))
    output = scale, zero_point + 128 * (target == "uint8")
    return net.apply("QUANTIZE", [x], net.real(x), target, output)


def dequantize(net):
    x = every_value(net, 4) if net.variant == 0 else net.random(net.shape(2))
    return net.apply("DEQUANTIZE", [x], net.real(x), "float32")
