"""The host's record of who holds which part of a device's memory."""

import bisect
import gc
import heapq
import weakref
from collections import deque

from microrpc.device.lifetime import Lifetime
from microrpc.errors import OutOfMemory
from microrpc.protocol.description import Region
from microrpc.protocol.job import Span

ALIGNMENT = 16
FREED = "it was freed"


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


class Allocation(Lifetime):
    """A range of device memory that something holds. It returns when freed or collected."""

    __slots__ = ("_allocator", "_offset", "address", "nbytes")

    def __init__(self, allocator: "Allocator", offset: int, holder: str) -> None:
        super().__init__(holder, allocator.epoch)
        self._allocator, self._offset = allocator, offset
        self.address = allocator.region.address + offset
        self.nbytes = 0
        """Of its data. Padding and guard bytes may lie around that."""

    def __repr__(self) -> str:
        return f"<{self.holder}: {self.nbytes:,} B at {self.address:#x}>"

    def free(self) -> None:
        """Return the memory now. Whatever used it goes stale."""
        self.end(FREED)

    def end(self, by: str) -> None:
        super().end(by)
        self._allocator.release(self)

    def room_after(self, address: int) -> int:
        return self.address + self.nbytes - address if address >= self.address else -1

    def span(self, offset: int, size: int, data: memoryview | None) -> Span:
        self.check()
        region = self._allocator.region
        return Span(region.space, self.address - region.address + offset, size, data)


class _Lease(weakref.ref[Allocation]):
    __slots__ = ("holder", "offset", "size")
    holder: str
    offset: int
    size: int


class Allocator:
    """Best-fit allocation in one region, at a cost that does not grow with the number held.

    `_leases` is the truth, and changes in single steps. The holes are an index over it, which is
    built again if Ctrl-C lands in the middle of an update.
    """

    def __init__(self, region: Region, name: str, epoch: Lifetime) -> None:
        self.region = region
        self.epoch = epoch
        self._name = name
        self._start = min(-region.address % ALIGNMENT, region.size)
        self.total_bytes = (region.size - self._start) // ALIGNMENT * ALIGNMENT

        self._leases: dict[int, _Lease] = {}
        # The collector may run in any thread at any time, so all that it does is append here.
        self._collected: deque[_Lease] = deque()
        self._on_collected = self._collected.append  # one bound method for all the leases
        self._rebuild_index()

    @property
    def free_bytes(self) -> int:
        self._catch_up()
        return self._free_bytes

    def allocate(self, size: int, holder: str, alignment: int = 0) -> Allocation:
        if size == 0:
            return Allocation(self, self._start, holder)
        rounded = round_up(size, ALIGNMENT) + max(alignment - ALIGNMENT, 0)
        self._catch_up()
        if self._largest_hole() < rounded <= self.total_bytes:
            gc.collect()  # tensors that only reference cycles keep
            self._catch_up()
        if self._largest_hole() < rounded:
            raise self._out_of_memory(size)

        self._index_is_sound = False
        hole_size = self._sizes[bisect.bisect_left(self._sizes, rounded)]
        offset, _ = self._holes_by_size[hole_size].popitem()
        self._remove_hole(offset, hole_size)
        self._add_hole(offset + rounded, hole_size - rounded)
        new = Allocation(self, offset, holder)
        new.address, new.nbytes = round_up(new.address, alignment or 1), size
        lease = _Lease(new, self._on_collected)
        lease.offset, lease.size, lease.holder = offset, rounded, holder
        self._leases[offset] = lease
        self._index_is_sound = True
        return new

    def allocations(self) -> list[Allocation]:
        found = (lease() for _, lease in sorted(self._leases.items()))
        return [allocation for allocation in found if allocation and not allocation.ended_by]

    def release(self, allocation: Allocation) -> None:
        lease = self._leases.get(allocation._offset)
        if lease is not None and lease() is allocation:
            self._collected.append(lease)

    def _catch_up(self) -> None:
        if not self._index_is_sound:
            self._rebuild_index()
        self._index_is_sound = False
        while self._collected:
            lease = self._collected.popleft()
            # One that Ctrl-C caught half made has no offset.
            if self._leases.get(getattr(lease, "offset", -1)) is lease:
                del self._leases[lease.offset]
                self._return_range(lease.offset, lease.size)
        self._index_is_sound = True

    def _rebuild_index(self) -> None:
        self._index_is_sound = False
        self._leases = {
            offset: lease
            for offset, lease in self._leases.items()
            if (allocation := lease()) and not allocation.ended_by
        }
        self._size_at: dict[int, int] = {}
        self._size_before: dict[int, int] = {}
        self._holes_by_size: dict[int, dict[int, None]] = {}
        self._sizes: list[int] = []
        self._free_bytes = 0
        position = self._start
        for offset in sorted(self._leases):
            self._add_hole(position, offset - position)
            position = offset + self._leases[offset].size
        self._add_hole(position, self._start + self.total_bytes - position)
        self._index_is_sound = True

    def _return_range(self, offset: int, size: int) -> None:
        before = self._size_before.get(offset, 0)
        after = self._size_at.get(offset + size, 0)
        if before:
            self._remove_hole(offset - before, before)
        if after:
            self._remove_hole(offset + size, after)
        self._add_hole(offset - before, before + size + after)

    def _add_hole(self, offset: int, size: int) -> None:
        if size:
            self._size_at[offset] = self._size_before[offset + size] = size
            self._free_bytes += size
            if size not in self._holes_by_size:
                self._holes_by_size[size] = {}
                bisect.insort(self._sizes, size)
            self._holes_by_size[size][offset] = None

    def _remove_hole(self, offset: int, size: int) -> None:
        del self._size_at[offset], self._size_before[offset + size]
        self._free_bytes -= size
        holes = self._holes_by_size[size]
        holes.pop(offset, None)
        if not holes:
            del self._holes_by_size[size]
            del self._sizes[bisect.bisect_left(self._sizes, size)]

    def _largest_hole(self) -> int:
        return self._sizes[-1] if self._sizes else 0

    def _out_of_memory(self, size: int) -> OutOfMemory:
        message = (
            f"cannot place {size:,} B on {self._name}: {self._free_bytes:,} B free of"
            f" {self.total_bytes:,}, largest block {self._largest_hole():,}."
        )
        if largest := heapq.nlargest(3, self._leases.values(), key=lambda lease: lease.size):
            holders = ", ".join(f"{lease.holder} {lease.size:,} B" for lease in largest)
            message += f" Largest holders: {holders}."
        if size > self.total_bytes:
            return OutOfMemory(f"{message} Work on the data in smaller pieces.")
        return OutOfMemory(f"{message} Release tensors with free(), or all of them with clear().")
