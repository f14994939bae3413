"""Keep alive the memory that C has left a struct pointing into."""

from microrpc.program.layout import pointers_in
from microrpc.program.owner import Owner, owner_of
from microrpc.program.values import Value
from microrpc.protocol.job import Span

_MOST_STRUCTS = 64


class Watch:
    """The pointers inside one value, as they are after a call."""

    def __init__(self, value: Value, pointer_size: int) -> None:
        self.value = value
        self.pointers = list(pointers_in(value._type))
        self._pointer_size = pointer_size
        self._first = min((offset for offset, _ in self.pointers), default=0)
        self._size = (
            max((offset + pointer_size for offset, _ in self.pointers), default=0) - self._first
        )
        self._data: bytes | bytearray | None = None

    def reads(self) -> list[Span]:
        """What fetches them along with the call, where that can be done."""
        owner, start = self.value._owner, self.value._address + self._first
        if not owner.holds(start, self._size):
            return []
        self._data = bytearray(self._size)
        return [owner.span(start, self._size, memoryview(self._data))]

    def update(self, known: list[Owner]) -> list[Value]:
        """Make the value's owner keep those of `known` that it points into. Return the targets."""
        owner, address, targets = self.value._owner, self.value._address, []
        data = self._data or owner.read(address + self._first, self._size)
        for offset, ctype in self.pointers:
            at = offset - self._first
            pointer = int.from_bytes(data[at : at + self._pointer_size], "little")
            target = owner_of(pointer, known)
            owner.kept.pop(address + offset, None)
            if target and target is not owner:
                owner.kept[address + offset] = target
            if target and target.holds(pointer, ctype.size):
                targets.append(Value(ctype, target, pointer))
        return targets


def keep_alive(watches: list[Watch], given: list[Owner], pointer_size: int, follow: bool) -> None:
    """`given` is the memory that the call had. With `follow`, go on to the structs pointed to."""
    known = list(given)
    for owner in known:  # which grows meanwhile
        known += [kept for kept in dict.fromkeys(owner.kept.values()) if kept not in known]
    known = [owner for owner in known if owner.alive]
    seen = {watch.value._address for watch in watches}
    for watch in watches:  # likewise
        for target in watch.update(known):
            if follow and target._address not in seen and len(seen) < _MOST_STRUCTS:
                seen.add(target._address)
                if (inner := Watch(target, pointer_size)).pointers:
                    watches.append(inner)
