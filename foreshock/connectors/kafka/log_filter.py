"""Keeps the client libraries' logging to what an operator can use."""

import logging
import time

_REPEAT_SECONDS = 60
_ROUTINE = "because it is rebalancing", "GroupCoordinatorNotAvailableError"
"""A new broker has no coordinator until its first group forms."""


class _WithoutRepeats(logging.Handler):
    """aiokafka logs an error for each retry, ten a second while a broker is away."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._next: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        place, routine = (record.pathname, record.lineno), record.getMessage().endswith(_ROUTINE)
        if not routine and time.monotonic() >= self._next.get(place, 0):
            self._next[place] = time.monotonic() + _REPEAT_SECONDS
            logging.getLogger(__package__).warning("Kafka: %s", record.getMessage(), exc_info=record.exc_info)


def quieten_clients() -> None:
    # What matters of theirs comes as an exception. The rest is about retries, and timers that woke late.
    for library in "kafka", "faust", "mode":
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logger = logging.getLogger("aiokafka")
    logger.handlers, logger.propagate = [_WithoutRepeats()], False
