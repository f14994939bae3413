"""Tell the device memory that fixtures hold from what a test has left behind."""

import contextlib
import gc
import weakref
from collections.abc import Iterator

from microrpc.device.allocator import Block
from microrpc.session import Session


class Ledger:
    """It refers to blocks weakly, so that it changes nothing about when they are freed."""

    def __init__(self, session: Session) -> None:
        self._remote = session._remote
        self._generation = self._remote.generation
        self._held: dict[object, list[weakref.ref[Block]]] = {}

    def in_use(self) -> "weakref.WeakSet[Block]":
        with self._remote.lock:
            allocators = [
                allocator
                for allocator in self._remote.allocators.values()
                if not allocator.stale_since
            ]
            blocks = (lease() for allocator in allocators for lease in allocator._leases.values())
            return weakref.WeakSet(block for block in blocks if block and not block.freed)

    def free_all_but(self, kept: "weakref.WeakSet[Block]") -> None:
        with self._remote.lock:
            for block in self.in_use() - kept:
                block.allocator.free(block)

    @contextlib.contextmanager
    def charge_to(self, fixture: object) -> Iterator[None]:
        before = self.in_use()
        yield
        if self.in_use() - before:
            gc.collect()  # or the fixture's garbage would later seem to be lost
        self._held[fixture] = list(map(weakref.ref, self.in_use() - before))

    def forget(self, fixture: object) -> None:
        self._held.pop(fixture, None)

    @property
    def lost(self) -> bool:
        """Whether the board no longer has all that fixtures left there."""
        remote = self._remote
        if remote.closed or remote.generation != self._generation:
            return True
        in_use = self.in_use()
        return any(block() not in in_use for blocks in self._held.values() for block in blocks)

    def clean(self) -> bool:
        """Leave only the fixtures' memory in use, and return whether that could be done.

        Leftovers cannot just be freed around it: a fixture's struct may point into them by now.
        """
        if self._remote.closed:  # between two tests, by a thread or a hook
            return False
        held = self._fixtures_blocks()
        if not held:
            with self._remote.lock:
                self._remote.clear()
        elif self.in_use() - held:
            gc.collect()
        return not self.in_use() - held

    def _fixtures_blocks(self) -> "weakref.WeakSet[Block]":
        blocks = (block() for blocks in self._held.values() for block in blocks)
        return weakref.WeakSet(filter(None, blocks))
