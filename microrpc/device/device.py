"""A region of a board's memory, named as a DLPack device."""

from dataclasses import dataclass

from microrpc.device.device_types import SESSION_MASK, device_label, device_name
from microrpc.device.remote import Remote


@dataclass(frozen=True, slots=True)
class Device:
    """Where tensors live. Get one from `Session.cpu`, `Session.device` or `Session.devices`."""

    _remote: Remote
    _key: tuple[int, int]

    def __post_init__(self) -> None:
        if not isinstance(self._remote, Remote):
            raise TypeError("to get a device, call session.cpu() or session.device(kind)")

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

    def __repr__(self) -> str:
        return device_label(self._remote.index, *self._key)
