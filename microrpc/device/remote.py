"""The state that a session shares with its devices, tensors and functions."""

import itertools
import os
import threading
import weakref
from pathlib import Path

from microrpc.device.allocator import Allocation, Allocator
from microrpc.device.capabilities import Capabilities, Info, Listing
from microrpc.device.device_types import CPU, device_label
from microrpc.device.lifetime import Lifetime
from microrpc.device.link import Link
from microrpc.errors import (
    CallTimeout,
    ConnectError,
    DeviceReset,
    Disconnected,
    MicroRPCError,
    RemoteError,
    StaleHandle,
)
from microrpc.protocol import messages as m
from microrpc.protocol.framing import body_capacity
from microrpc.protocol.job import Job, Span

_BYTES_LENGTH_SIZE = 3  # the longest varint before a result of type bytes

_links_by_index: dict[int, Link] = {}
_remotes: "weakref.WeakSet[Remote]" = weakref.WeakSet()


class Remote:
    """One connected device. It closes when told to, or when nothing refers to it any more.

    Hold `lock` around any use, and call `ready` before relying on what the device has.
    """

    def __init__(self, link: Link) -> None:
        self.link = link
        self.lock = threading.RLock()
        self.epoch = Lifetime("that memory")
        """Every allocation lies within it. It ends at `clear`, a restart or `close`."""
        self.allocators: dict[tuple[int, int], Allocator] = {}
        self.loaded_code: weakref.WeakKeyDictionary[Lifetime, Path] = weakref.WeakKeyDictionary()
        """For the memory of each module, its ELF file."""
        self.restarts = 0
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
        self.table = {
            text.partition(";")[0]: Listing(number, text)
            for number, text in enumerate(description.signatures)
        }
        self.capabilities = Capabilities.of(self.table, terms.features)
        self.packed_interface = description.interface
        self.regions = {(r.device_type, r.device_index): r for r in description.regions}
        self._new_epoch()
        self.generation += 1
        self._connected = True

    def _new_epoch(self) -> None:
        self.epoch.end("the device restarted")  # unless something has said why
        self.epoch = epoch = Lifetime("that memory")
        self.allocators = {
            key: Allocator(region, device_label(self.index, *key), epoch)
            for key, region in self.regions.items()
        }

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
        self.epoch.end(since)
        self.restarts += 1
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
        if self.allocators[key].epoch.ended_by:  # clear() was interrupted
            self.clear()
        return self.allocators[key]

    def default_device(self) -> tuple[int, int]:
        self.ready()
        if not self.allocators:
            raise ValueError(f"the firmware on {self.info.board} declares no memory for tensors")
        return (CPU, 0) if (CPU, 0) in self.allocators else next(iter(self.allocators))

    def allocate(self, size: int, holder: str, alignment: int = 0) -> Allocation:
        return self.allocator(self.default_device()).allocate(size, holder, alignment)

    def allocations(self) -> list[Allocation]:
        return [held for allocator in self.allocators.values() for held in allocator.allocations()]

    def pack_addresses(self, *addresses: int) -> bytes:
        size = self.capabilities.pointer_size
        if size is None:
            raise RemoteError(f"the firmware on {self.info.board} takes no addresses")
        for address in addresses:
            if not 0 <= address < 1 << 8 * size:
                raise OverflowError(f"{address:#x} is no address where pointers have {size} bytes")
        return b"".join(address.to_bytes(size, "little") for address in addresses)

    def run(self, job: Job, doing: str) -> None:
        try:
            self.link.run(job, doing)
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

    def answers(self) -> bool:
        """One round trip, which needs none of the firmware's functions or memory."""
        self._require_open()
        for _ in range(2):  # the first may be the news of a restart
            try:
                self.ready()
                self.run(
                    Job(reads=[Span(m.SPACE_CALL, 0, 1, memoryview(bytearray(1)))]), "checking"
                )
                return True
            except DeviceReset:
                continue
            except MicroRPCError:
                break
        return False

    def elf_files(self) -> list[Path]:
        """Those of the loaded modules, and of the firmware if it is known."""
        firmware = self.link.settings.find_firmware(self.info.build_id)
        modules = [elf for memory, elf in self.loaded_code.items() if not memory.ended_by]
        return [*modules, *filter(None, [firmware])]

    def clear(self) -> None:
        self.ready()
        self.epoch.end("clear()")
        self._new_epoch()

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
        self.epoch.end(by)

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
