"""Calls of one function that travel in one request, with the arrays that they borrow room for."""

from dataclasses import dataclass

import numpy as np

from microrpc.device.device import Device
from microrpc.device.remote import Remote
from microrpc.device.tensor import Tensor, allocate
from microrpc.dtypes import Array, device_dtype, raw_bytes
from microrpc.errors import OutOfMemory
from microrpc.program.arguments import Argument, HostArray, identity_of, pack_tensor, too_large
from microrpc.protocol.job import Call, Job, Span, argument_capacity

_MOST_ARRAYS = 64  # each new one is checked for overlap with all the others


@dataclass(slots=True)
class _StandIn:
    """The tensor that holds a host array for the length of the batch."""

    array: Array
    tensor: Tensor
    call: int
    """The first call that uses it."""
    result: Array | None = None
    """Where an output lands first, so that a call that fails leaves the array as it was."""

    def span(self, host: Array) -> Span:
        return self.tensor._span(0, self.tensor.nbytes, raw_bytes(host, self.tensor.dtype))


class Batch:
    """Gives the same results as making its calls one by one. `release` it when done."""

    def __init__(self, remote: Remote, function: int, name: str, result_size: int) -> None:
        self.calls = 0
        self._remote = remote
        self._function = function
        self._name = name
        self._result_size = result_size
        self._packed = bytearray()
        self._stand_ins: dict[object, _StandIn] = {}

    def add(self, arguments: list[Argument]) -> bool:
        """Add a call, or return False if it must wait for the next batch. The first never does."""
        remote = self._remote
        arrays = [argument for argument in arguments if isinstance(argument, HostArray)]
        full = (self.calls + 1) * (self._result_size or 1) > remote.capacity
        if self.calls and (full or any(map(self._must_wait, arrays))):
            return False

        try:
            packed = b"".join(map(self._pack, arguments))
        except OutOfMemory:
            if not self.calls:
                raise
            return self._take_back()
        room = argument_capacity(remote.capacity, self._function, self.calls + 1)
        if len(self._packed) + len(packed) > room:
            if not self.calls:
                raise too_large(self._name, len(packed), room, remote)
            return self._take_back()
        self._packed += packed
        self.calls += 1
        return True

    def _must_wait(self, host: HostArray) -> bool:
        """Whether an earlier call here writes what this one uses, or uses what it writes."""
        return len(self._stand_ins) >= _MOST_ARRAYS or any(
            (host.is_output or other.result is not None)
            and (host.array is other.array or np.may_share_memory(host.array, other.array))
            for other in self._stand_ins.values()
        )

    def _pack(self, argument: Argument) -> bytes:
        if isinstance(argument, bytes):
            return argument
        if isinstance(argument, Tensor):
            return pack_tensor(argument)
        array, identity = argument.array, identity_of(argument.array)
        stand_in = self._stand_ins.get(identity)
        if stand_in is None:
            device = Device(self._remote, self._remote.default_device())
            tensor = allocate(device, array.shape, device_dtype(array.dtype))
            stand_in = self._stand_ins[identity] = _StandIn(array, tensor, self.calls)
        if argument.is_output:
            stand_in.array = array  # a const view of the same memory may be read-only
            stand_in.result = np.empty(array.shape, stand_in.tensor.dtype)
        return pack_tensor(stand_in.tensor)

    def _take_back(self) -> bool:
        for identity, stand_in in list(self._stand_ins.items()):
            if stand_in.call == self.calls:
                self._stand_ins.pop(identity).tensor.free()
        return False

    def run(self, doing: str, timeout: float) -> Job:
        """Copy the arrays in, make the calls, and fetch the outputs if all succeed."""
        writes, reads = self._writes(), self._reads(self.calls)
        result_size = self.calls * self._result_size
        call = Call(self._function, self.calls, bytes(self._packed), result_size, timeout)
        job = Job(writes, call, reads)
        self._remote.run(job, doing, sum(span.size for span in writes + reads))
        return job

    def upload(self, doing: str) -> bytes:
        """Only copy the arrays in, and return the packed arguments."""
        if writes := self._writes():
            self._remote.run(Job(writes), doing, sum(span.size for span in writes))
        return bytes(self._packed)

    def fetch(self, calls: int, doing: str) -> None:
        """After a failure, fetch the outputs of the first `calls` calls, which succeeded."""
        self._remote.run(Job(reads=self._reads(calls)), doing)

    def copy_back(self, calls: int) -> None:
        for stand_in, result in self._outputs(calls):
            np.copyto(stand_in.array, result)

    def release(self) -> None:
        for stand_in in self._stand_ins.values():
            stand_in.tensor.free()

    def _outputs(self, calls: int) -> list[tuple[_StandIn, Array]]:
        stand_ins = self._stand_ins.values()
        return [(s, s.result) for s in stand_ins if s.result is not None and s.call < calls]

    def _writes(self) -> list[Span]:
        return [stand_in.span(stand_in.array) for stand_in in self._stand_ins.values()]

    def _reads(self, calls: int) -> list[Span]:
        return [stand_in.span(result) for stand_in, result in self._outputs(calls)]
