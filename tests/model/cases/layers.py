"""Layers with random weights and calibrated outputs, for the cases and the networks."""

import numpy as np

LIMITS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
}
ARITHMETIC = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}


def pair(value):
    return (value, value) if isinstance(value, int) else tuple(value)


def windows(image, kernel, stride, padding, dilation=(1, 1), fill=0.0):
    """What each output pixel sees, as [batch, row, column, channel, kernel row, kernel column]."""
    extent = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    if padding == "SAME":
        totals = [
            max((n - 1) // s * s + e - n, 0)
            for n, s, e in zip(image.shape[1:3], stride, extent, strict=True)
        ]
        margins = [(total // 2, total - total // 2) for total in totals]
        image = np.pad(image, [(0, 0), *margins, (0, 0)], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(image, extent, (1, 2))
    return view[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


def fused(net, kind, inputs, real, activation, **options):
    real = np.clip(real, *LIMITS[activation])
    return net.apply(kind, inputs, real, fused_activation_function=activation, **options)


def weighted(
    net, kind, x, shape, axis, product, activation="NONE", bias=True, per_channel=True,
    largest=127, **options,
):  # fmt: skip
    """Draw weights and biases that centre the result, as a folded batch normalization does.

    A `bias` of None is written as index -1, and False leaves it out of the list of inputs.
    """
    channels = shape[axis]
    steps = net.rng.integers(-largest, largest, shape, np.int8, endpoint=True)
    sums = product(steps.astype(float))
    rows = sums.reshape(-1, channels)
    centre = rows.mean(0) if bias and len(rows) >= 4 else np.zeros(channels)
    spread = {"RELU6": 3.5, "RELU_N1_TO_1": 0.7}.get(activation, 1.5)
    scale = spread / (np.sqrt(np.mean((rows - centre) ** 2)) or 1)
    scale = np.float32(scale * net.rng.uniform(0.6, 1.4, channels if per_channel else 1))
    offsets = spread * net.rng.normal(0.2, 0.3, channels) - centre * scale if bias else 0
    if net.quantized:
        inputs = [x, net.constant(steps, scale=scale, axis=axis if per_channel else 0)]
    else:
        along = [-1 if i == axis else 1 for i in range(len(shape))]
        inputs = [x, net.constant(steps * scale.reshape(along), "float32")]
    if bias and net.quantized:
        unit = scale * np.float32(x.scale)
        inputs.append(net.constant(np.round(offsets / unit), "int32", unit))
        offsets = inputs[-1].data * unit
    elif bias:
        inputs.append(net.constant(offsets, "float32"))
    elif bias is None:
        inputs.append(None)
    return fused(net, kind, inputs, sums * scale + offsets, activation, **options)


def sliding(stride, padding, dilation=None):
    options = {"padding": padding, "stride_h": stride[0], "stride_w": stride[1]}
    if dilation:
        options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    return options


def conv(net, x, channels, kernel=1, stride=1, padding="SAME", dilation=1, **more):
    kernel, stride, dilation = pair(kernel), pair(stride), pair(dilation)
    seen = windows(net.real(x), kernel, stride, padding, dilation)

    def product(weights):
        return np.einsum("bhwiyx,oyxi->bhwo", seen, weights)

    shape = [channels, *kernel, x.shape[3]]
    more |= sliding(stride, padding, dilation)
    return weighted(net, "CONV_2D", x, shape, 0, product, **more)


def depthwise(net, x, multiplier=1, kernel=3, stride=1, padding="SAME", dilation=1, **more):
    kernel, stride, dilation = pair(kernel), pair(stride), pair(dilation)
    seen = windows(net.real(x).repeat(multiplier, 3), kernel, stride, padding, dilation)

    def product(weights):
        return np.einsum("bhwcyx,yxc->bhwc", seen, weights[0])

    shape = [1, *kernel, x.shape[3] * multiplier]
    more |= sliding(stride, padding, dilation) | {"depth_multiplier": multiplier}
    return weighted(net, "DEPTHWISE_CONV_2D", x, shape, 3, product, **more)


def dense(net, x, units, depth=None, keep_num_dims=False, per_channel=False, **more):
    depth = depth or x.shape[-1]
    rows = net.real(x) if keep_num_dims else net.real(x).reshape(-1, depth)
    more |= {"keep_num_dims": keep_num_dims, "per_channel": per_channel}
    return weighted(net, "FULLY_CONNECTED", x, [units, depth], 0, lambda w: rows @ w.T, **more)


def pool(net, kind, x, kernel, stride=None, padding="VALID", activation="NONE"):
    kernel, stride = pair(kernel), pair(stride or kernel)
    seen = windows(net.real(x), kernel, stride, padding, fill=np.nan)
    real = (np.nanmax if kind == "MAX_POOL_2D" else np.nanmean)(seen, (4, 5))
    options = sliding(stride, padding) | {"filter_height": kernel[0], "filter_width": kernel[1]}
    real = np.clip(real, *LIMITS[activation])
    return net.move(kind, [x], real, fused_activation_function=activation, **options)


def arithmetic(net, kind, a, b, activation="NONE"):
    return fused(net, kind, [a, b], ARITHMETIC[kind](net.real(a), net.real(b)), activation)


def mean(net, x, axes, keep_dims=False, output=None):
    distinct = tuple({axis % len(x.shape) for axis in np.atleast_1d(axes)})
    real = net.real(x).mean(distinct, keepdims=keep_dims)
    return net.apply("MEAN", [x, net.integers(axes)], real, output=output, keep_dims=keep_dims)


def softmax(net, x, beta=1.0, dtype=None):
    powers = np.exp(beta * (net.real(x) - net.real(x).max(-1, keepdims=True)))
    dtype = np.dtype(dtype or net.dtype)
    output = {"int8": (2.0**-8, -128), "int16": (2.0**-16, -32768)}.get(dtype.name)
    real = powers / powers.sum(-1, keepdims=True)
    return net.apply("SOFTMAX", [x], real, dtype, output, beta=beta)


def reshape(net, x, shape):
    return net.move("RESHAPE", [x, net.integers(shape)], net.real(x).reshape(shape))


def pad(net, x, margins, fill=None):
    """PAD, or PADV2 when `fill` is a tensor."""
    real = np.pad(net.real(x), margins, constant_values=net.real(fill).item() if fill else 0)
    inputs = [x, net.integers(margins)]
    return net.move("PADV2", [*inputs, fill], real) if fill else net.move("PAD", inputs, real)


def concatenate(net, parts, axis, output=None):
    real = np.concatenate([net.real(part) for part in parts], axis)
    return net.apply("CONCATENATION", parts, real, output=output, axis=axis)
