"""Keep alive the memory that C has left a struct pointing into."""

from collections.abc import Iterator

from microrpc.device.allocator import Lifetime, owner_of
from microrpc.device.memory import span_at
from microrpc.elf.c_types import CType
from microrpc.program.reference import Ref
from microrpc.protocol.job import Span

_MOST_STRUCTS = 64
_MOST_POINTERS = 4096


def pointers_in(ctype: CType, offset: int = 0) -> Iterator[tuple[int, CType]]:
    """Where a value of this type holds pointers, and their types."""
    if ctype.kind == "pointer":
        yield offset, ctype
    elif ctype.kind == "array" and (inner := list(pointers_in(ctype.element))):
        for index in range(min(ctype.length, _MOST_POINTERS)):
            yield from ((offset + index * ctype.element.size + at, to) for at, to in inner)
    for field in ctype.fields:
        yield from pointers_in(field.type, offset + field.bit_offset // 8)


class Watch:
    """The pointers inside one value, as they are after a call."""

    def __init__(self, ref: Ref, pointers: list[tuple[int, CType]]) -> None:
        self.ref, self._pointers = ref, pointers
        self._first = ref.at(ref.type, min(offset for offset, _ in pointers))
        end = ref.address + max(offset + ctype.size for offset, ctype in pointers)
        self._data = bytearray(end - self._first.address)
        self._fetched = False

    @classmethod
    def of(cls, ref: Ref | None) -> "list[Watch]":
        """One, or none for a value that has no pointers."""
        return [cls(ref, pointers)] if ref and (pointers := list(pointers_in(ref.type))) else []

    def reads(self) -> list[Span]:
        """What fetches them along with the call, where that can be done."""
        data = memoryview(self._data)
        span = span_at(self.ref.remote, self._first.address, len(data), data)
        self._fetched = span is not None
        return [span] if span else []

    def update(self, known: list[Lifetime]) -> list[Ref]:
        """Make the value's owner keep those of `known` that it points into. Return the targets."""
        ref, owner, targets = self.ref, self.ref.owner, []
        data = self._data if self._fetched else self._first.read(len(self._data))
        for offset, pointer in self._pointers:
            at = ref.address + offset - self._first.address
            address = int.from_bytes(data[at : at + pointer.size], "little")
            target = owner_of(address, known)
            owner.kept.pop(ref.address + offset, None)
            if target and target is not owner:
                owner.kept[ref.address + offset] = target
            if target and target.holds(address, pointer.element.size):
                targets.append(Ref(pointer.element, ref.remote, address, target))
        return targets


def reachable(owners: list[Lifetime]) -> list[Lifetime]:
    """These, and all that they keep, of what has not ended."""
    known, listed = list(owners), set(owners)
    for owner in known:  # which grows meanwhile
        known += (new := set(owner.kept.values()) - listed)
        listed |= new
    return [owner for owner in known if not owner.ended_by]


def keep_alive(watches: list[Watch], given: list[Lifetime], follow: bool) -> None:
    """`given` is the memory that the call had. With `follow`, go on to the structs pointed to."""
    known = reachable(given) if watches else []
    seen = {watch.ref.address for watch in watches}
    for watch in watches:  # which grow meanwhile
        for target in watch.update(known):
            if follow and target.address not in seen and len(seen) < _MOST_STRUCTS:
                seen.add(target.address)
                watches += Watch.of(target)
