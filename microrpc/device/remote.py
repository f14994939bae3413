"""The state that a session shares with its devices, tensors and functions."""

import itertools
import os
import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from microrpc.device.allocator import Allocator
from microrpc.device.device_types import CPU, device_label
from microrpc.device.link import Link
from microrpc.errors import CallTimeout, ConnectError, DeviceReset, Disconnected, StaleHandle
from microrpc.protocol import messages as m
from microrpc.protocol.framing import body_capacity
from microrpc.protocol.job import Job

_BYTES_LENGTH_SIZE = 3  # the longest varint before a result of type bytes

_links_by_index: dict[int, Link] = {}
_remotes: "weakref.WeakSet[Remote]" = weakref.WeakSet()


@dataclass(frozen=True)
class Info:
    """What the firmware says of itself."""

    board: str
    build_id: str
    protocol_version: int
    abi: str
    emulated: bool


class Listing(NamedTuple):
    """A function's place in the firmware's table, and its signature as the firmware spells it."""

    number: int
    text: str


class Remote:
    """One connected device. It closes when told to, or when nothing refers to it any more.

    Hold `lock` around any use, and call `ready` before relying on what the device has.
    """

    def __init__(self, link: Link) -> None:
        self.link = link
        self.lock = threading.RLock()
        self.allocators: dict[tuple[int, int], Allocator] = {}
        self.loaded_code: weakref.WeakKeyDictionary[object, Path] = weakref.WeakKeyDictionary()
        """For the memory of each module, its ELF file."""
        self.generation = 0
        """One more each time that the firmware may have been replaced."""
        self._connected = False
        self._power_cycle_owed = False
        self._closed_by: str | None = None
        # setdefault is atomic. A lock here could be taken again by the collector's finalizer.
        self.index = next(
            i for i in itertools.count() if _links_by_index.setdefault(i, link) is link
        )
        self._release = weakref.finalize(self, _release, self.index, link)
        _remotes.add(self)
        try:
            self._connect()
        except BaseException:
            self._release()
            raise

    def _connect(self) -> None:
        terms, description = self.link.open()
        self.packet_size = terms.packet_size
        self.capacity = body_capacity(terms.packet_size)
        self.longest_bytes_result = self.capacity - _BYTES_LENGTH_SIZE
        self.info = Info(
            description.board,
            description.build_id,
            m.PROTOCOL_VERSION,
            description.abi,
            bool(terms.features & m.FEATURE_EMULATED),
        )
        self.signatures = {
            text.partition(";")[0]: Listing(number, text)
            for number, text in enumerate(description.signatures)
        }
        self.packed_interface = description.interface
        self._regions = {(r.device_type, r.device_index): r for r in description.regions}
        self._new_allocators()
        self.generation += 1
        self._connected = True

    def _new_allocators(self) -> None:
        self.allocators = {
            key: Allocator(region, device_label(self.index, *key))
            for key, region in self._regions.items()
        }

    def _end_tensors(self, since: str) -> None:
        self.loaded_code.clear()
        for allocator in self.allocators.values():
            allocator.stale_since = allocator.stale_since or since

    @property
    def closed(self) -> bool:
        return self._closed_by is not None

    def ready(self) -> None:
        self._require_open()
        if self._connected:
            return
        if self._power_cycle_owed and (power_cycle := self.link.transport.power_cycle):
            power_cycle()
            self._power_cycle_owed = False
        try:
            self._connect()
        except ConnectError as error:
            if type(error) is ConnectError:
                raise Disconnected(f"after its restart, {error}") from error.__cause__
            raise

    def _restarted(self, since: str) -> None:
        self._end_tensors(since)
        self._connected = False

    def _require_open(self) -> None:
        self.link.refuse_reentry()
        if self._closed_by:
            raise StaleHandle(
                f"the session with {self.link.transport.name} ended at {self._closed_by}."
                " Connect again."
            )

    def allocator(self, key: tuple[int, int]) -> Allocator:
        """The memory of a device, by its bare type and index."""
        self.ready()
        if key not in self.allocators:
            raise StaleHandle(f"the firmware no longer has {device_label(self.index, *key)}")
        if self.allocators[key].stale_since:  # clear() was interrupted
            self.clear()
        return self.allocators[key]

    def default_device(self) -> tuple[int, int]:
        self.ready()
        if not self.allocators:
            raise ValueError(f"the firmware on {self.info.board} declares no memory for tensors")
        return (CPU, 0) if (CPU, 0) in self.allocators else next(iter(self.allocators))

    def run(self, job: Job, doing: str, size: int = 0) -> None:
        try:
            self.link.run(job, doing, size)
        except DeviceReset as error:
            self._restarted("the device restarted")
            if job.call:
                error.args = (f"{error} A function that corrupts memory can cause this.",)
            raise
        except (CallTimeout, Disconnected) as error:
            if self.link.stuck and self.link.transport.power_cycle:
                self._power_cycle_owed = True
                self._restarted("the board was reset")
                self.link.transport.close()
                error.args = (f"{error} The board was reset: its state and tensors are lost.",)
            raise

    def listen(self, seconds: float) -> bool:
        self.ready()
        try:
            return self.link.listen(seconds)
        except DeviceReset:
            self._restarted("the device restarted")
            raise

    def elf_files(self) -> list[Path]:
        """Those of the loaded modules, and of the firmware if it is known."""
        firmware = self.link.settings.find_firmware(self.info.build_id)
        return [*self.loaded_code.values(), *filter(None, [firmware])]

    def clear(self) -> None:
        self.ready()
        self._end_tensors("clear()")
        self._new_allocators()

    def reset(self) -> None:
        self._require_open()
        if self.link.transport.power_cycle:
            self._power_cycle_owed = True
        else:
            self.ready()
            # If this is cut short, the next operation finds out whether the device restarted.
            try:
                self.link.restart()
            except Disconnected:
                if not self.link.transport.vanished:
                    raise
        self._restarted("reset()")
        self.ready()

    def close(self) -> None:
        self.link.refuse_reentry()
        self._end(by="close()")
        self._release()

    def _end(self, by: str) -> None:
        self._closed_by = self._closed_by or by
        self._end_tensors(by)

    def _after_fork(self) -> None:
        self.lock = threading.RLock()  # the thread that held it does not exist here
        if self._release.detach():
            self._end(by="fork(): it belongs to the parent process")
            del _links_by_index[self.index]
            self.link.disown()


def _release(index: int, link: Link) -> None:
    try:
        link.transport.close()
    finally:
        del _links_by_index[index]


def _after_fork() -> None:
    for remote in list(_remotes):
        remote._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
