"""Lets a long command finish its step and checkpoint when it is told to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event

_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextmanager
def stop_requests() -> Iterator[Event]:
    """The first Ctrl-C or SIGTERM sets the event. A second one acts as usual."""
    stop, usual = Event(), {number: signal.getsignal(number) for number in _SIGNALS}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        stop.set()
        restore()

    for number in _SIGNALS:
        signal.signal(number, request)
    try:
        yield stop
    finally:
        restore()
