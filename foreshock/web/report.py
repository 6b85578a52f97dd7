"""The self-contained page that a finite run leaves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foreshock.connectors.store import Store


def write_report(out: Path, store: Store, summary: dict[str, Any], planted: Sequence[dict[str, Any]] = ()) -> None:
    """`planted` is given by the demo: each has `key`, `kind`, `label`, `t`, `what` and `caught_after`."""
