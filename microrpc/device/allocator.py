"""Who holds which part of a device's memory, and for how long. Reading it needs none of this."""

import gc
import heapq
import weakref
from collections import deque
from collections.abc import Iterable

from sortedcontainers import SortedList

from microrpc.errors import OutOfMemory, StaleHandle
from microrpc.protocol.description import Region
from microrpc.protocol.job import Span

ALIGNMENT = 16
FREED = "it was freed"


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


class Lifetime:
    """By itself, it stands for all memory up to the next `clear()`, restart or `close()`."""

    __slots__ = ("__weakref__", "_ended_by", "_within", "holder", "kept")

    def __init__(self, holder: str, within: "Lifetime | None" = None) -> None:
        self.holder = holder
        """What the memory is for, such as "tensor float32[8]" or "module fir.c"."""
        self.kept: dict[int, Lifetime] = {}
        """What the pointers in this memory lead to, by the address of each pointer."""
        self._within = within
        self._ended_by: str | None = None

    @property
    def ended_by(self) -> str | None:
        return (self._within and self._within.ended_by) or self._ended_by

    def end(self, by: str) -> None:
        self._ended_by = self._ended_by or by
        self.kept = {}

    def check(self) -> None:
        if since := self.ended_by:
            raise StaleHandle(f"{self.holder} has been gone since {since}. Make or load it again.")

    def room_after(self, address: int) -> int:
        """The bytes of this memory from `address` on. Negative for an address outside it."""
        return -1

    def holds(self, address: int, size: int = 0) -> bool:
        """With no size, the address just past the end counts, as it does in C."""
        return self.room_after(address) >= size

    def keep(self, address: int, size: int, targets: "dict[int, Lifetime]") -> None:
        """A value was written. `targets` has what its pointers lead to, by their offsets."""
        self.kept = {at: kept for at, kept in self.kept.items() if not 0 <= at - address < size}
        self.kept |= {address + at: target for at, target in targets.items() if target is not self}


def owner_of(address: int, candidates: Iterable[Lifetime]) -> Lifetime | None:
    """Allocations may touch, so one that has the address inside goes before one that it ends."""
    near = [owner for owner in candidates if owner.holds(address)]
    return max(near, key=lambda owner: owner.holds(address, 1), default=None)


class Allocation(Lifetime):
    """A range of device memory that something holds. It returns when freed or collected."""

    __slots__ = ("_allocator", "_lease", "address", "nbytes")

    def __init__(self, allocator: "Allocator", address: int, nbytes: int, holder: str) -> None:
        """`nbytes` is of its data. Padding and guard bytes may lie around that."""
        super().__init__(holder, allocator.epoch)
        self._allocator, self.address, self.nbytes = allocator, address, nbytes
        self._lease: weakref.ref[Allocation] | None = None

    def __repr__(self) -> str:
        return f"<{self.holder}: {self.nbytes:,} B at {self.address:#x}>"

    def free(self) -> None:
        """Return the memory now. Whatever used it goes stale."""
        self.end(FREED)

    def end(self, by: str) -> None:
        super().end(by)
        if self._lease:
            self._allocator.give_back(self._lease)

    def room_after(self, address: int) -> int:
        return self.address + self.nbytes - address if address >= self.address else -1

    def span(self, offset: int, size: int, data: memoryview | None) -> Span:
        self.check()
        region = self._allocator.region
        return Span(region.space, self.address - region.address + offset, size, data)


class Allocator:
    """Best-fit allocation in one region, at a cost that barely grows with the number held.

    `_leases` is the truth, and changes in single steps. The holes are an index over it, which is
    built again if Ctrl-C lands in the middle of an update.
    """

    def __init__(self, region: Region, name: str, epoch: Lifetime) -> None:
        self.region, self.epoch, self._name = region, epoch, name
        self._start = round_up(region.address, ALIGNMENT)
        usable = max(region.address + region.size - self._start, 0)
        self.total_bytes = usable // ALIGNMENT * ALIGNMENT

        self._leases: dict[weakref.ref[Allocation], tuple[int, int]] = {}
        """The start and the size of what each allocation takes up."""
        # The collector may run in any thread at any time, so all that it does is append here.
        self._returned: deque[weakref.ref[Allocation]] = deque()
        self.give_back = self._returned.append
        self._rebuild_index()

    @property
    def free_bytes(self) -> int:
        self._catch_up()
        return self._free_bytes

    def allocations(self) -> list[Allocation]:
        return [held for lease in self._leases if (held := lease()) and not held.ended_by]

    def allocate(self, size: int, holder: str, alignment: int = 0) -> Allocation:
        if size == 0:
            return Allocation(self, self._start, 0, holder)
        needed = round_up(size, ALIGNMENT) + max(alignment - ALIGNMENT, 0)
        self._catch_up()
        if self._largest_hole() < needed <= self.total_bytes:
            gc.collect()  # tensors that only reference cycles keep
            self._catch_up()
        if self._largest_hole() < needed:
            raise self._out_of_memory(size)

        self._index_is_sound = False
        hole_size, start = self._holes[self._holes.bisect_left((needed, 0))]
        self._remove_hole(start, hole_size)
        self._add_hole(start + needed, hole_size - needed)
        new = Allocation(self, round_up(start, alignment or 1), size, holder)
        self._leases[lease := weakref.ref(new, self.give_back)] = start, needed
        new._lease, self._index_is_sound = lease, True
        return new

    def _catch_up(self) -> None:
        if not self._index_is_sound:
            self._rebuild_index()
        self._index_is_sound = False
        while self._returned:
            if taken := self._leases.pop(self._returned.popleft(), None):
                start, size = taken
                before, after = self._size_before.get(start, 0), self._size_at.get(start + size, 0)
                self._remove_hole(start - before, before)
                self._remove_hole(start + size, after)
                self._add_hole(start - before, before + size + after)
        self._index_is_sound = True

    def _rebuild_index(self) -> None:
        self._index_is_sound = False
        leases = self._leases.items()
        self._leases = {ref: taken for ref, taken in leases if (a := ref()) and not a.ended_by}
        self._holes: SortedList[tuple[int, int]] = SortedList()
        self._size_at: dict[int, int] = {}
        self._size_before: dict[int, int] = {}
        self._free_bytes, position = 0, self._start
        for start, size in [*sorted(self._leases.values()), (self._start + self.total_bytes, 0)]:
            self._add_hole(position, start - position)
            position = start + size
        self._index_is_sound = True

    def _add_hole(self, start: int, size: int) -> None:
        if size:
            self._size_at[start] = self._size_before[start + size] = size
            self._free_bytes += size
            self._holes.add((size, start))

    def _remove_hole(self, start: int, size: int) -> None:
        if size:
            del self._size_at[start], self._size_before[start + size]
            self._free_bytes -= size
            self._holes.remove((size, start))

    def _largest_hole(self) -> int:
        return self._holes[-1][0] if self._holes else 0

    def _out_of_memory(self, size: int) -> OutOfMemory:
        message = (
            f"cannot place {size:,} B on {self._name}: {self._free_bytes:,} B free of"
            f" {self.total_bytes:,}, largest block {self._largest_hole():,}."
        )
        held = ((taken, a.holder) for ref, (_, taken) in self._leases.items() if (a := ref()))
        if largest := ", ".join(f"{name} {taken:,} B" for taken, name in heapq.nlargest(3, held)):
            message += f" Largest holders: {largest}."
        if size > self.total_bytes:
            return OutOfMemory(f"{message} Work on the data in smaller pieces.")
        return OutOfMemory(f"{message} Release tensors with free(), or all of them with clear().")
