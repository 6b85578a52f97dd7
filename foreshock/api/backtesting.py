"""Backtests of failure risk."""

from dataclasses import replace

import polars as pl

from foreshock.api.events import Events, Source, as_events
from foreshock.api.feedback import FEEDBACK
from foreshock.api.options import settings_from
from foreshock.basics.errors import InputError
from foreshock.connectors.reading.sorted_log import SortedLog, Spooled
from foreshock.domain.events import Decoded
from foreshock.domain.frames import DATETIME, as_frame
from foreshock.streams.training import backtest as replaying


def backtest(events: Events | Source, **options: object) -> replaying.Backtest:
    """Score failure risk against what followed. The options are those of `foreshock backtest`."""
    events, options = as_events(events, options)
    settings = settings_from(options, "backtest", base=events._settings)
    if not settings.target:
        raise InputError("a backtest needs a target and a horizon, like target='failure_*', horizon='48h'")
    parts = Spooled()
    parts.add(Decoded(events._table, events.rejected.clear()))
    with SortedLog(parts, events._clock, "") as log:
        found = replaying.backtest(log, settings, FEEDBACK)
    # A float of seconds holds a date to about a microsecond.
    moments = (pl.col("t") * 1e6).round().cast(pl.Int64) * 1000 if events._clock.dated else pl.lit(None)
    rows = found.rows.with_columns(datetime=moments.cast(DATETIME))
    return replace(found, rows=rows, at_risk=as_frame("risks", found.at_risk.lazy()).collect())
