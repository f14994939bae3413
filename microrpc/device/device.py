"""A region of a board's memory, named as a DLPack device."""

from microrpc.device.device_types import SESSION_MASK, device_label, device_name
from microrpc.device.remote import Remote


class Device:
    """Where tensors live. Get one from `Session.cpu`, `Session.device` or `Session.devices`.

    The constructor is private.
    """

    __slots__ = ("_key", "_remote")

    def __init__(self, remote: Remote, key: tuple[int, int], /) -> None:
        if not isinstance(remote, Remote):
            raise TypeError("to get a device, call session.cpu() or session.device(kind)")
        self._remote = remote
        self._key = key

    @property
    def kind(self) -> str:
        """The name of its DLPack type, such as "cpu"."""
        return device_name(self._key[0])

    @property
    def index(self) -> int:
        return self._key[1]

    @property
    def device_type(self) -> int:
        """The DLPack code plus 128 x (the session's index + 1)."""
        return self._key[0] + SESSION_MASK * (self._remote.index + 1)

    @property
    def total_bytes(self) -> int:
        with self._remote.lock:
            return self._remote.allocator(self._key).total_bytes

    @property
    def free_bytes(self) -> int:
        """What tensors do not hold. Each holds a multiple of 16 bytes."""
        with self._remote.lock:
            return self._remote.allocator(self._key).free_bytes

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Device):
            return NotImplemented
        return other._remote is self._remote and other._key == self._key

    def __hash__(self) -> int:
        return hash((self._remote, self._key))

    def __repr__(self) -> str:
        return device_label(self._remote.index, *self._key)
