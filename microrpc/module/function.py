"""A plain C function, in a module or in flash."""

import base64
import binascii
import contextlib
import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from microrpc.errors import LinkError, MicroRPCError, StaleHandle
from microrpc.module.call import CCall
from microrpc.module.layout import dtype_of, innermost, scalar_type
from microrpc.module.memory import Owner
from microrpc.module.values import Pointer
from microrpc.protocol import messages as m
from microrpc.protocol.job import Call, Job
from microrpc.session.batch import too_large
from microrpc.session.function import Function
from microrpc.session.remote import Remote
from microrpc.session.signature import Parameter, Signature, Type
from microrpc.toolchain.c_types import CType, Interface, Prototype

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
        result = prototype.result.type
        signature = Signature(
            prototype.name, _nearest(result) if result.kind != "void" else Type("void"), parameters
        )
        super().__init__(remote, ".invoke" if home else prototype.name, signature)
        self._numbers = None
        self._prototype, self._pointer_size, self._home = prototype, pointer_size, home
        self._prefix = thunk.to_bytes(pointer_size, "little") if home else b""
        if home and address:
            self._pointer = Pointer(CType("function"), home, address)

    @property
    def signature(self) -> str:
        """Such as "void fir(const float *x, float *y, size_t n)"."""
        return str(self._prototype)

    def _problem(self) -> str | None:
        return self._prototype.problem

    def _bind(self) -> None:
        if self._home:
            try:
                self._home.check()
            except StaleHandle:
                since = self._home.tensor._block and self._home.tensor._block.arena.stale_since
                raise StaleHandle(
                    f"the module of {self.name} has been gone since {since or 'unload()'}."
                    " Load it again."
                ) from None
        super()._bind()
        result = self._prototype.result.type
        self._result_size = 0 if result.is_record else result.size

    def _check_row(self, row: Sequence[object]) -> CCall:
        return CCall(self._remote, self._prototype, self._pointer_size, tuple(row))

    def _run_batch(self, calls: list[CCall], start: int, timeout: float) -> list[Any]:
        """Calls that borrow buffers go one by one, since each must be checked before the next."""
        plain = []
        for call in calls[start : start + self._remote.capacity // (len(self._prefix) or 1)]:
            if (packed := call.plain) is None:
                break
            plain.append([self._prefix + packed])
        try:
            return (
                super()._run_batch(plain, 0, timeout)
                if plain
                else [self._run_alone(calls, start, timeout)]
            )
        except MicroRPCError as error:
            if error.index is not None or len(plain) <= 1:
                error.index = start + (error.index or 0)
            raise

    def _run_alone(self, calls: list[Any], index: int, timeout: float) -> Any:
        remote = self._remote
        call: CCall = calls[index]
        calls[index] = None  # so that its buffers go with it
        try:
            writes, packed, reads = call.stage()
            if len(packed := self._prefix + packed) > self._room:
                raise too_large(self.name, len(packed), self._room, remote)
            job = Job(writes, Call(self._number, 1, packed, self._result_size, timeout), reads)
            remote.run(job, self._doing, sum(span.size for span in writes + reads))
            if job.result_kind != m.OK:
                raise self._failure(job, 1, timeout)

            (value,) = self._results(job, 1)
            result = self._prototype.result.type
            handle = self._conclude(call, value if result.kind == "pointer" else None)
            return (
                handle if result.kind == "pointer" else call.returned if result.is_record else value
            )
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
    try:
        if ctype.kind != "pointer":
            return Type(str(ctype)) if ctype.is_record else scalar_type(ctype)
        element = innermost(ctype.element)
        if element.is_char:
            return Type("bytes")
        dtype = None if element.kind == "void" else dtype_of(element)
        return Type(str(ctype), None, True, ctype.to_const, dtype)
    except (TypeError, ValueError):
        return Type(str(ctype))


def functions_in_flash(remote: Remote) -> dict[str, CFunction]:
    try:
        packed = base64.b64decode(remote.packed_interface, validate=True)
        text = zlib.decompressobj().decompress(packed, _LARGEST_INTERFACE)
        interface = Interface.from_json(json.loads(text))
    except (ValueError, binascii.Error, zlib.error, RecursionError) as error:
        raise LinkError(
            f"the firmware's list of C functions cannot be read ({error}). Flash the board again."
        ) from None
    return {
        name: CFunction(remote, prototype, interface.pointer_size)
        for name, prototype in interface.functions.items()
        if name in remote.signatures
    }
