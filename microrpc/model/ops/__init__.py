"""For each operator, a function that checks a layer and fills in its step."""

from collections.abc import Callable

from microrpc.model.ops import activation, arithmetic, detection, movement, reduction, weighted
from microrpc.model.step import Step

OPERATORS: dict[str, Callable[[Step], None]] = {
    "CONV_2D": weighted.conv,
    "DEPTHWISE_CONV_2D": weighted.depthwise,
    "FULLY_CONNECTED": weighted.fully_connected,
    "AVERAGE_POOL_2D": reduction.pool,
    "MAX_POOL_2D": reduction.pool,
    "MEAN": reduction.mean,
    "ARG_MAX": reduction.arg_max,
    "SOFTMAX": reduction.softmax,
    **dict.fromkeys(["ADD", "SUB", "MUL"], arithmetic.arithmetic),
    **dict.fromkeys(activation.CURVES, activation.activation),
    "QUANTIZE": activation.quantize,
    "DEQUANTIZE": activation.dequantize,
    **dict.fromkeys(["RESHAPE", "SQUEEZE", "EXPAND_DIMS"], movement.reshape),
    "TRANSPOSE": movement.transpose,
    "STRIDED_SLICE": movement.strided_slice,
    "CONCATENATION": movement.concatenation,
    "PACK": movement.concatenation,
    **dict.fromkeys(["PAD", "PADV2"], movement.pad),
    **dict.fromkeys(["SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"], movement.space_and_batch),
    detection.OP: detection.detection,
}
