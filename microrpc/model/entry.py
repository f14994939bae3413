"""Call a model's layers on the device, with copies to and from its arena in the same round trip."""

import contextlib
import struct
from collections.abc import Iterator, Sequence

from microrpc.protocol import messages as m
from microrpc.protocol.job import Call, Job, Span
from microrpc.session.function import Function
from microrpc.session.remote import Remote
from microrpc.session.signature import Signature, Type


class Entry(Function):
    """`PREFIX_run_layers`, whose arguments here are the first layer and the end."""

    def __init__(self, remote: Remote, name: str, row: str, addresses: Sequence[int]) -> None:
        """`addresses` go before the arguments: a module's thunk, if any, and the arena."""
        super().__init__(remote, row, Signature(name, Type.parse("int32"), ()))
        self._doing = f"running {name}"
        size = 8 if "uint64" in remote.signatures[".peek"][1] else 4
        self._prefix = b"".join(address.to_bytes(size, "little") for address in addresses)

    def run(
        self, layers: range, writes: list[Span], reads: list[Span], call_timeout: float | None
    ) -> int | None:
        """Returns the layer that failed, if one did."""
        timeout = self._timeout(call_timeout)
        self._bind()
        packed = self._check_row([layers])
        job = Job(writes, Call(self._number, 1, packed, self._result_size, timeout), reads)
        self._remote.run(job, self._doing, sum(span.size for span in writes + reads))
        if job.result_kind != m.OK:
            error = self._failure(job, 1, timeout)
            error.index = None
            raise error
        (failed,) = self._results(job, 1)
        if failed and failed - 1 not in layers:
            raise self._nonsense(job)
        return failed - 1 if failed else None

    def _check_row(self, row: Sequence[object]) -> bytes:
        (layers,) = row
        assert isinstance(layers, range)
        return self._prefix + struct.pack("<II", layers.start, layers.stop)

    @contextlib.contextmanager
    def _staged(self, call: bytes) -> Iterator[bytes]:
        yield call
