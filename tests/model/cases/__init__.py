"""Seeded models for every operator: `CASES[name](seed)` gives a model and inputs for it.

Loading a model costs far more than running it, so each holds several independent variants. A
variant is a function that adds a few tensors and operators to a `Net`, and returns an output.
"""

import functools
import zlib

import numpy as np

from tests.model.cases import detection, elements, shapes, windows
from tests.model.cases.net import Case, Net

__all__ = ["CASES", "Case"]

BUDGET = 4096  # bytes of constants and activations that a model aims to stay within


def telling(net, tensor):
    """Whether a wrong kernel would be likely to give this output another value."""
    if tensor not in net.values:
        return True
    counts = np.unique(net.values[tensor], return_counts=True)[1]
    if counts.sum() < 6:
        return len(counts) == counts.sum() and net.chance(0.3)
    return counts.max() <= 0.75 * counts.sum()


def pack(name, dtype, variants, rounds, seed):
    """Draw each variant until it is telling and fits its share of what is left of the budget."""
    net = Net([seed, zlib.crc32(name.encode())], dtype, awkward=True)
    lists = net.tensors, net.operators, net.inputs, net.outputs
    total = rounds * len(variants)
    for position in range(total):
        net.variant, which = divmod(position, len(variants))
        lengths = [len(items) for items in lists]
        left = BUDGET - sum(tensor.nbytes for tensor in net.tensors)
        share = max(left * min(1.5 / (total - position), 1), BUDGET / total / 2)
        for attempt in range(300):
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            net.output(variants[which](net))
            size = sum(tensor.nbytes for tensor in net.tensors[lengths[0] :])
            # Some combinations of options can never meet the demands, so these ease.
            if size <= share * 1.01**attempt and (attempt > 150 or telling(net, net.outputs[-1])):
                break
    return net.case()


RESHAPES = [shapes.reshape, shapes.squeeze, shapes.expand_dims, shapes.keras_reshape]
WIRING = [
    shapes.used_twice,
    shapes.output_consumed,
    shapes.input_is_output,
    shapes.long_skip,
    shapes.shared_weights,
    shapes.unused,
]
RECTIFIERS = [elements.relu, elements.relu6]
SIGMOIDS = [elements.logistic, elements.tanh]
CURVES = [elements.leaky_relu, elements.hard_swish]

# For each model, its variants and how many there are of each.
INT8 = {
    "conv": ([windows.conv], 8),
    "common_conv": ([windows.common_conv], 6),
    "depthwise": ([windows.depthwise], 8),
    "common_depthwise": ([windows.common_depthwise], 6),
    "fully_connected": ([windows.fully_connected], 12),
    "pool": ([windows.average_pool, windows.max_pool], 6),
    "add": ([elements.add], 10),
    "sub": ([elements.sub], 10),
    "mul": ([elements.mul], 10),
    "mean": ([elements.mean], 12),
    "softmax": ([elements.softmax], 10),
    "logistic_tanh": (SIGMOIDS, 4),
    "relu_relu6": (RECTIFIERS, 3),
    "leaky_relu_hard_swish": (CURVES, 4),
    "quantize_dequantize": ([elements.quantize, elements.dequantize], 5),
    "requantize": ([elements.requantize], 6),
    "arg_max": ([elements.arg_max], 8),
    "reshapes": (RESHAPES, 3),
    "concatenation": ([shapes.concatenation], 8),
    "pad_transpose": ([shapes.pad, shapes.transpose], 7),
    "strided_slice": ([shapes.strided_slice], 12),
    "detection": ([detection.detection], 6),
    "wiring": (WIRING, 1),
}
FLOAT32 = {
    "conv": ([windows.conv], 6),
    "depthwise": ([windows.depthwise], 6),
    "fully_connected": ([windows.fully_connected], 6),
    "pool": ([windows.average_pool, windows.max_pool], 4),
    "arithmetic": ([elements.add, elements.sub, elements.mul], 4),
    "mean": ([elements.mean], 7),
    "softmax_arg_max": ([elements.softmax, elements.arg_max], 5),
    "activations": (RECTIFIERS + SIGMOIDS + CURVES, 2),
    "reshapes_concatenation": ([*RESHAPES, shapes.concatenation, shapes.concatenation], 2),
    "pad_transpose": ([shapes.pad, shapes.transpose], 4),
    "strided_slice": ([shapes.strided_slice], 8),
    "detection": ([detection.detection], 6),
    "wiring": (WIRING, 1),
}
CASES = {
    f"{name}_{dtype}": functools.partial(pack, name, dtype, *contents)
    for dtype, models in (("int8", INT8), ("float32", FLOAT32))
    for name, contents in models.items()
}
