"""A plain C function, in a module or in flash."""

import base64
import contextlib
import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from microrpc.device.remote import Remote
from microrpc.elf.c_types import CType, Prototype
from microrpc.elf.interface import Interface
from microrpc.errors import LinkError, MicroRPCError
from microrpc.program.call import CCall
from microrpc.program.function import Function
from microrpc.program.layout import dtype_of, innermost, scalar_type
from microrpc.program.owner import Owner
from microrpc.program.signature import Parameter, Signature, Type
from microrpc.program.values import Pointer
from microrpc.protocol.job import Job

_LARGEST_INTERFACE = 4 << 20


class CFunction(Function):
    def __init__(
        self,
        remote: Remote,
        prototype: Prototype,
        pointer_size: int,
        home: Owner | None = None,
        thunk: int = 0,
        address: int = 0,
    ) -> None:
        """`home` is the memory of its module, with its `thunk` and `address`; None in flash."""
        parameters = tuple(Parameter(p.name, _nearest(p.type)) for p in prototype.parameters)
        signature = Signature(prototype.name, _nearest(prototype.result.type), parameters)
        super().__init__(remote, ".invoke" if home else prototype.name, signature)
        self._numbers = None
        self._prototype, self._pointer_size, self._home = prototype, pointer_size, home
        self._prefix = thunk.to_bytes(pointer_size, "little") if home else b""
        if home and address:
            self._pointer = Pointer(CType("function"), home, address)

    def _describe(self) -> str:
        return str(self._prototype)

    def _problem(self) -> str | None:
        return self._prototype.problem

    def _bind(self) -> None:
        if self._home:
            self._home.check_loaded(f"the module of {self.name}")
        super()._bind()

    def _largest_result(self) -> int:
        result = self._prototype.result.type
        return 0 if result.is_record else result.size

    def _check_row(self, row: Sequence[object]) -> CCall:
        return CCall(self._remote, self._prototype, self._pointer_size, tuple(row))

    def _run_batch(self, calls: list[CCall], start: int, timeout: float) -> list[Any]:
        """Calls that borrow buffers go one by one, since each must be checked before the next."""
        plain = []
        most = self._remote.capacity // max(len(self._prefix), 1)
        for call in calls[start : start + most]:
            if (packed := call.plain) is None:
                break
            plain.append([self._prefix + packed])
        if plain:
            return super()._run_batch(plain, 0, timeout)
        try:
            return [self._run_alone(calls[start], timeout)]
        except MicroRPCError as error:
            error.index = 0
            raise

    def _run_alone(self, call: CCall, timeout: float) -> Any:
        result = self._prototype.result.type
        try:
            writes, packed, reads = call.stage()
            value = self._call(self._prefix + packed, timeout, writes, reads)
            if result.kind == "pointer":
                return self._conclude(call, value)
            self._conclude(call, None)
            return call.returned if result.is_record else value
        finally:
            call.release()

    @contextlib.contextmanager
    def _staged(self, call: CCall) -> Iterator[bytes]:
        remote = self._remote
        try:
            writes, packed, reads = call.stage(copy_back=False)
            if writes:
                remote.run(Job(writes), self._doing, sum(span.size for span in writes))
            yield self._prefix + packed
            if reads:
                remote.run(Job(reads=reads), self._doing)
            self._conclude(call, None)
        finally:
            call.release()

    def _conclude(self, call: CCall, address: int | None) -> object:
        home = self._home or Owner.allocate(self._remote, 0, 0, "")[0]
        return call.conclude(home, address, f"{self._doing} on {self._remote.link.transport.name}")

    def _results(self, job: Job, calls: int) -> list[Any]:
        if len(job.result) != calls * self._result_size:
            raise self._nonsense(job)
        if not self._result_size:
            return [None] * calls
        return list(np.frombuffer(job.result, dtype_of(self._prototype.result.type)).tolist())


def _nearest(ctype: CType) -> Type:
    """The session's own type that is most like it, by which the command line reads an argument."""
    if ctype.is_record or ctype.kind == "void":
        return Type(str(ctype))
    try:
        if ctype.kind != "pointer":
            return scalar_type(ctype)
        element = innermost(ctype.element)
        if element.is_char:
            return Type("bytes")
        dtype = None if element.kind == "void" else dtype_of(element)
        return Type(str(ctype), is_tensor=True, is_const=ctype.to_const, dtype=dtype)
    except (TypeError, ValueError):
        return Type(str(ctype))


def functions_in_flash(remote: Remote) -> dict[str, CFunction]:
    try:
        packed = base64.b64decode(remote.packed_interface, validate=True)
        text = zlib.decompressobj().decompress(packed, _LARGEST_INTERFACE)
        interface = Interface.from_json(json.loads(text))
    except (ValueError, zlib.error, RecursionError) as error:
        raise LinkError(
            f"the firmware's list of C functions cannot be read ({error}). Flash the board again."
        ) from None
    return {
        name: CFunction(remote, prototype, interface.pointer_size)
        for name, prototype in interface.functions.items()
        if name in remote.signatures
    }
