"""Let one thread end what another is waiting for."""

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextvars import ContextVar

LONGEST_WAIT = 0.05
"""Seconds that a wait which can be cancelled may last, before it calls `check_cancelled` again."""

_events: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancel_on", default=())


@contextlib.contextmanager
def cancel_on(event: threading.Event) -> Iterator[None]:
    """In this block, whatever waits for a device ends once another thread sets `event`.

    It raises `concurrent.futures.CancelledError`. A C function that is running is stopped, and the
    session goes on, as after Ctrl-C.
    """
    if not callable(getattr(event, "is_set", None)):
        raise TypeError(f"cancel_on needs a threading.Event, not {type(event).__name__}")
    token = _events.set((*_events.get(), event))
    try:
        yield
    finally:
        _events.reset(token)


def check_cancelled() -> bool:
    """Raise if the caller is cancelled. Otherwise, return whether it may yet be."""
    events = _events.get()
    if events and any(event.is_set() for event in events):
        raise CancelledError("it was cancelled")
    return bool(events)


def pause() -> None:
    """Between two tries at something that may take long to succeed."""
    check_cancelled()
    time.sleep(LONGEST_WAIT)
