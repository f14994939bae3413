"""Run one variant on one board: load it, check it, and time it."""

from collections.abc import Sequence

from microrpc.device.stopwatch import Sample, Schedule
from microrpc.errors import BuildError, CallTimeout, DeviceError, OutOfMemory
from microrpc.program.c_function import CFunction
from microrpc.program.function import Function
from microrpc.program.loader import load_compiled
from microrpc.session import Session
from microrpc.timing import Timing
from microrpc.tuning.experiment import Experiment, Variant, raise_if_hosts_fault
from microrpc.tuning.inputs import describe
from microrpc.tuning.trial import Status, Trial, failed

# The fewest and the most samples. Between the two, as many as fit in the budget.
_SAMPLES = {"instructions": (1, 1), "cycles": (3, 5), "ns": (5, 51)}
_BUDGET_SECONDS = 0.05
_SHORTEST_SAMPLE_SECONDS = 50e-6
_STATUSES: dict[type, Status] = {CallTimeout: "hang", OutOfMemory: "memory", BuildError: "build"}


def run_trial(session: Session, target: str, experiment: Experiment, variant: Variant) -> Trial:
    """What the variant does wrong is returned. The loss of the board may not be its doing, and is
    raised: a LinkError, or a CallTimeout.
    """
    assert variant.compiled
    session.clear()
    try:
        module = load_compiled(
            session._remote, variant.compiled, experiment.function, experiment.heap
        )
        function = module[experiment.function]
        if not isinstance(function, CFunction):
            raise TypeError(f"{experiment.function} is a variable, not a function")

        inputs, outputs = (experiment.inputs.copy_for(function._prototype) for _ in range(2))
        result = function(*outputs)
        if problem := experiment.expectation.problem(outputs, result):
            return failed(variant.config, "wrong", problem, target)
        del result  # a returned pointer keeps its array on the device
        timing = _time(function, inputs, describe(inputs, "") != describe(outputs, ""))
    except (DeviceError, BuildError) as error:
        if isinstance(error, BuildError):
            raise_if_hosts_fault(error)
        link = session._remote.link
        if isinstance(error, CallTimeout) and link.stuck and link.transport.power_cycle:
            raise  # a frozen emulator looks the same as a hang with interrupts masked
        return failed(variant.config, _STATUSES.get(type(error), "crash"), error, target)
    code = module._symbols["mrpc_module_code_end"] - module._symbols["mrpc_module_address"]
    return Trial(variant.config, "ok", timing, code_bytes=code, target=target)


def _time(function: Function, inputs: Sequence[object], writes_inputs: bool) -> Timing:
    """`Function.time` would give a sort its own sorted output. Here each call gets the inputs."""

    def afresh(number: int, with_stack: bool) -> Sample:
        with function._stopwatch(inputs, None) as measure:
            return measure(number, with_stack)

    first = afresh(1, True)
    if first.unit == "instructions" and not first.disturbed:
        return Timing((first.ticks,), first.unit, first.ticks_per_second, 1, first.stack_bytes)

    fewest, most = _SAMPLES[first.unit]
    fitting = int(_BUDGET_SECONDS * first.ticks_per_second / max(first.ticks, 1))
    repeat = max(fewest, min(fitting, most))
    if writes_inputs:
        return Schedule(1, repeat, 0).run(
            lambda number, stack: first if stack else afresh(1, False)
        )
    least = _SHORTEST_SAMPLE_SECONDS if first.unit == "ns" else 0
    return function.time(*inputs, repeat=repeat, min_repeat_ms=1000 * least)
