"""The live page."""

from collections.abc import Iterator
from contextlib import contextmanager

from foreshock.connectors.store import Store
from foreshock.feedback import Feedback
from foreshock.settings import Settings


@contextmanager
def serving(store: Store, settings: Settings, feedback: Feedback) -> Iterator[bool]:
    """Serve the page from a thread if the settings ask for it, and say whether they did."""
    yield False
