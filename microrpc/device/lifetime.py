"""How long device memory stays valid, and who keeps it so. Reading it needs none of this."""

from collections.abc import Iterable

from microrpc.errors import StaleHandle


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
        if self.kept:
            self.kept = {at: kept for at, kept in self.kept.items() if not 0 <= at - address < size}
        self.kept |= {address + at: target for at, target in targets.items() if target is not self}


def owner_of(address: int, candidates: Iterable[Lifetime]) -> Lifetime | None:
    """Allocations may touch, so one that has the address inside goes before one that it ends."""
    near = [owner for owner in candidates if owner.holds(address)]
    return max(near, key=lambda owner: owner.holds(address, 1), default=None)
