"""Convolutions, fully connected layers and pooling."""

from tests.model.cases import layers

CHANNELS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16)


def activation(net):
    return net.each(*layers.LIMITS)


def geometry(net, dilates=True):
    """An image's batch, height and width, and a window that has at least one place in it."""
    size = net.each("row", "column", "small", "any", "any", "any")
    height, width = net.shape(2, (1, 2, 3) if size == "small" else (2, 3, 4, 5, 6, 7, 9))
    height, width = 1 if size == "row" else height, 1 if size == "column" else width
    window = {
        "kernel": net.shape(2, (3, 4, 5) if size == "small" else (1, 2, 3, 3, 4, 5)),
        "stride": net.shape(2, (1, 1, 1, 2, 2, 3)),
        "padding": "SAME" if size == "small" else net.each("SAME", "VALID"),
    }
    dilation = net.shape(2, (1, 2, 2, 3)) if dilates and net.each(0, 0, 1) else [1, 1]
    if window["padding"] == "VALID":
        window["kernel"] = [
            min(k, (n - 1) // d + 1)
            for k, n, d in zip(window["kernel"], (height, width), dilation, strict=True)
        ]
    if dilates:
        window["dilation"] = dilation
    return [net.each(1, 1, 1, 1, 2, 3), height, width], window


def operands(net, shape):
    """An input, and options for the weights. Small integers in both need a multiplier above 1."""
    faint = net.quantized and net.each(0, 0, 0, 0, 0, 1)
    return net.random(shape, levels=2 if faint else None), {
        "activation": activation(net),
        "bias": net.each(True, True, True, True, None, False),
        "per_channel": net.each(True, True, False),
        "largest": 2 if faint else 127,
    }


def conv(net):
    image, window = geometry(net)
    x, options = operands(net, [*image, net.pick(*CHANNELS)])
    return layers.conv(net, x, net.pick(*CHANNELS), **window, **options)


def common_conv(net):
    """The windows of real networks, for which kernels have fast paths."""
    kernel, stride = net.each((1, 1), (1, 1), (1, 2), (3, 1), (3, 1), (3, 2))
    depth = net.pick(4, 8, 12, 16, 20, 32) if kernel == 1 else net.pick(1, 3, 4, 4, 8, 8)
    x, options = operands(net, [1, *net.shape(2, range(kernel, 8)), depth])
    padding = net.each("SAME", "SAME", "VALID")
    return layers.conv(net, x, net.pick(2, 3, 4, 5, 8, 16), kernel, stride, padding, **options)


def depthwise(net):
    image, window = geometry(net)
    x, options = operands(net, [*image, net.pick(*CHANNELS)])
    return layers.depthwise(net, x, net.each(1, 1, 1, 2, 3, 4), **window, **options)


def common_depthwise(net):
    x, options = operands(net, [1, *net.shape(2, range(3, 9)), net.pick(4, 6, 8, 12, 16)])
    padding = net.each("SAME", "SAME", "VALID")
    return layers.depthwise(net, x, 1, 3, net.each(1, 2), padding, **options)


def fully_connected(net):
    depth = net.pick(1, 2, 3, 4, 5, 7, 8, 13, 16, 18, 31, 32, 64)
    form = net.each("vector", "vector", "batch", "kept", "flattened", "folded")
    leading = {"vector": [1], "batch": [net.pick(2, 3, 5)]}.get(form)
    shape = [*(leading or net.shape(net.pick(2, 3), (1, 2, 3))), depth]
    if form == "folded":  # a row of weights spans the last two axes
        depth *= shape[-2]
    x, options = operands(net, shape)
    return layers.dense(net, x, net.pick(*CHANNELS, 17), depth, form == "kept", **options)


def pool(net, kind):
    image, window = geometry(net, dilates=False)
    if net.each(0, 0, 0, 0, 1):
        window = {"kernel": image[1:]}
    limit = activation(net)
    x = net.random([*image, net.pick(*CHANNELS)], 1.5 if limit == "RELU_N1_TO_1" else 7)
    return layers.pool(net, kind, x, activation=limit, **window)


def average_pool(net):
    return pool(net, "AVERAGE_POOL_2D")


def max_pool(net):
    return pool(net, "MAX_POOL_2D")
