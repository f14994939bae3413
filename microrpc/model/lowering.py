"""From a graph to its steps, or to a list of all that stands in the way."""

import contextlib
from collections.abc import Mapping

from microrpc.errors import ModelError
from microrpc.model.custom import Kernel, call_kernel
from microrpc.model.graph import MAX_BYTES, MAX_RANK, Graph, Layer, Operand
from microrpc.model.ops import OPERATORS, detection
from microrpc.model.ops.folding import fold
from microrpc.model.ops.movement import copy_constant
from microrpc.model.step import FIX_SHAPES, Step, Unsupported


def lower(graph: Graph, kernels: Mapping[int, Kernel]) -> list[Step]:
    steps, problems = [], []
    for layer in graph.layers:
        try:
            steps.append(_step(layer, kernels.get(layer.index), graph))
        except Unsupported as reason:
            problems.append(f"{layer}: {reason}")
    used = {operand for layer in graph.layers for operand in layer.operands}
    for operand in graph.inputs:
        if operand not in used and (problem := _problem(operand)):
            problems.append(f"an input: {problem}")
    if problems:
        raise ModelError(
            "\n  ".join([f"cannot run {graph.name!r}:", *problems])
            + "\nA C function of your own can run a layer: see the option `ops`."
        )
    return steps


def _step(layer: Layer, kernel: Kernel | None, graph: Graph) -> Step:
    if layer.op == detection.OP:
        detection.declare_outputs(layer)
    known = kernel or layer.op in OPERATORS
    if problem := next(filter(None, map(_problem, layer.operands)), None):
        raise Unsupported(problem if known else f"there is no kernel for it, and {problem}")

    step = Step(layer)
    if kernel:
        with contextlib.suppress(Unsupported, KeyError):
            _check_not_empty(layer)
            OPERATORS[layer.op](step)  # for its outputs' shapes and its count of multiplications
        resized = any(operand.resized for operand in layer.inputs if operand)
        if resized and any(operand.open_axes for operand in layer.outputs):
            raise Unsupported(f"the file leaves its output's shape open. {FIX_SHAPES}")
        call_kernel(step, kernel)
    elif fold(layer):
        if layer.outputs[0] in graph.outputs:
            copy_constant(step)
    elif known:
        _check_not_empty(layer)
        OPERATORS[layer.op](step)
    else:
        raise Unsupported("there is no kernel for this operator")
    if problem := next(filter(None, map(_problem, layer.outputs)), None):  # which may have grown
        raise Unsupported(problem)
    return step


def _problem(operand: Operand) -> str | None:
    if operand.oddity:
        return f"tensor {operand.index} is {operand.oddity}"
    if len(operand.shape) > MAX_RANK:
        return f"tensor {operand.index}, {operand}, has more than {MAX_RANK} dimensions"
    if operand.nbytes > MAX_BYTES:
        return f"tensor {operand.index}, {operand}, is over the limit of {MAX_BYTES:,} B"
    return None


def _check_not_empty(layer: Layer) -> None:
    """An empty constant is fine as a list, such as a scalar's shape, but not as data."""
    lists = layer.inputs[1:] if layer.op in ("RESHAPE", "MEAN") else []
    for operand in layer.operands:
        if not operand.size and operand not in lists:
            raise Unsupported(f"tensor {operand.index}, {operand}, is empty")
