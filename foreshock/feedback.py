"""How long work tells a person what it is doing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Feedback:
    progress: Callable[[str, float], None]
    """Takes the stage, and the share of it that is done."""
    note: Callable[[str], None]
    """Takes what the user should read."""


SILENT = Feedback(lambda stage, share: None, lambda text: None)
