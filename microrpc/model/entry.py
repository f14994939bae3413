"""Call a model's layers on the device, with copies to and from its arena in the same round trip."""

import contextlib
import struct
from collections.abc import Iterator, Sequence

from microrpc.device.link import broken_protocol
from microrpc.device.remote import Remote
from microrpc.errors import LinkError
from microrpc.program.function import Function
from microrpc.program.signature import Signature, Type
from microrpc.protocol.job import Span


class Entry(Function):
    """`PREFIX_run_layers`, whose arguments here are the first layer and the end."""

    def __init__(self, remote: Remote, name: str, listed_as: str, addresses: Sequence[int]) -> None:
        """`addresses` go before the arguments: a module's thunk, if any, and the arena."""
        super().__init__(remote, listed_as, Signature(name, Type.parse("int32"), ()))
        self._doing = f"running {name}"
        size = 8 if "uint64" in remote.signatures[".peek"].text else 4
        self._prefix = b"".join(address.to_bytes(size, "little") for address in addresses)

    def run(
        self, layers: range, writes: list[Span], reads: list[Span], call_timeout: float | None
    ) -> int | None:
        """Returns the layer that failed, if one did."""
        timeout = self._timeout(call_timeout)
        self._bind()
        failed: int = self._call(self._check_row([layers]), timeout, writes, reads)
        if failed and failed - 1 not in layers:
            raise LinkError(broken_protocol(f"it blames layer {failed - 1}, which did not run"))
        return failed - 1 if failed else None

    def _check_row(self, row: Sequence[object]) -> bytes:
        (layers,) = row
        assert isinstance(layers, range)
        return self._prefix + struct.pack("<II", layers.start, layers.stop)

    @contextlib.contextmanager
    def _staged(self, call: bytes) -> Iterator[bytes]:
        yield call
