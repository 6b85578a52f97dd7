"""Writes what happened to incidents as alert records."""

from typing import NamedTuple

import numpy as np
import polars as pl

from foreshock.basics.compiled import Hashes
from foreshock.basics.durations import describe_duration
from foreshock.basics.text import LONGEST_MESSAGE, in_sentence
from foreshock.domain.fleet import WHOLE_FLEET
from foreshock.domain.quotes import quoted_columns
from foreshock.domain.record_fields import RecordHeader, event_lists, figure
from foreshock.domain.records import ALERTS, Records
from foreshock.streams.alerting.incidents import RESOLVED, STRONGER, Incident, Transition
from foreshock.streams.alerting.severity import Severities


class Change(NamedTuple):
    """What situations are made from: an incident that fired, grew stronger or resolved."""

    status: str
    incident: str
    key: str
    key_hash: int
    kind: str
    label: str | None
    level: int
    group: str | None
    severity: str
    message: str
    time: int
    """A resolution's is a nanosecond after its record's."""
    onset: int
    score: float
    fewer: bool
    asked: bool
    """Whether the user, or the log's own level, asked for the alert."""
    rule: str | None
    runbook: str | None
    quote: str | None
    """As JSON."""


_TYPES = {"key_hash": pl.UInt64, "score": pl.Float64, "fewer": pl.Boolean, "asked": pl.Boolean}
_TYPES |= dict.fromkeys(["level", "time", "onset"], pl.Int64)
CHANGES = pl.Schema({name: _TYPES.get(name, pl.String) for name in Change._fields})


News = list[tuple[Transition, Change]]


def news_of(transitions: list[Transition], header: RecordHeader, severities: Severities) -> News:
    """Whichever way the stream was cut, a key's news of one instant comes in one order."""
    transitions = sorted(transitions, key=lambda t: (t.time, t.incident.fired, t.status, _about(t.incident)))
    incidents = [transition.incident for transition in transitions]
    ids = header.ids([*map(_about, incidents)], _keys(incidents), np.array([each.fired for each in incidents]))
    return [(t, _change(t, name, severities.of(t.incident))) for t, name in zip(transitions, ids, strict=True)]


def change_table(news: News) -> pl.DataFrame:
    return pl.DataFrame([change for _, change in news], CHANGES, orient="row")


def alert_records(news: News, header: RecordHeader) -> pl.DataFrame:
    if not (shown := [pair for pair in news if pair[0].status != STRONGER]):
        return Records().alerts
    transitions, incidents = [each for each, _ in shown], [each.incident for each, _ in shown]
    subjects, times = [f"{_about(t.incident)}\0{t.status}" for t in transitions], [t.time for t in transitions]
    common = header.columns(subjects, [incident.key for incident in incidents], _keys(incidents), np.array(times))
    columns = {
        "observed": [figure(incident.observed) for incident in incidents],
        "expected": [figure(incident.expected) for incident in incidents],
        "because": event_lists([incident.because for incident in incidents], "ratio"),
        "roots": event_lists([incident.roots for incident in incidents], "share"),
        "condition": [incident.condition or None for incident in incidents],
    }
    own = pl.DataFrame(columns, {name: ALERTS[name] for name in columns})
    own = own.hstack(quoted_columns([transition.quote for transition in transitions]))
    return common.hstack(own).hstack(change_table(shown).drop("key", "time")).select(ALERTS.names())


def _about(incident: Incident) -> str:
    return f"alert\0{incident.kind}\0{incident.topic}"


def _keys(incidents: list[Incident]) -> Hashes:
    return np.array([incident.key_hash for incident in incidents], np.uint64)


def _change(transition: Transition, name: str, severity: str) -> Change:
    status, time, each, remark, quote = transition
    message = f"{_subject(each)} {each.clause}.".lstrip()
    if status == RESOLVED:
        message = resolved_after(time - each.opened, remark, message)
    elif remark:
        message = f"Still open {remark}: {message}"
    # A key that is retired at an event resolves just before it, and so perhaps just behind the watermark.
    time, onset = time + (status == RESOLVED), each.began
    what = each.key, each.key_hash, each.kind, each.label, each.level, each.group
    how = each.fewer, not each.threshold, each.rule, each.runbook, quote.to_json()
    return Change(status, name, *what, severity, message, time, onset, round(each.score, 3), *how)


def resolved_after(length: int, remark: str, message: str) -> str:
    """A record that ends something keeps its sentence, however long. The lead gives way if both do not fit."""
    lead = f"Resolved after {describe_duration(length)}{', as ' * bool(remark)}{remark}."
    return f"{lead} {message}" if len(lead) + len(message) < LONGEST_MESSAGE else f"Resolved. {message}"


def _subject(incident: Incident) -> str:
    return "The fleet" if incident.group == WHOLE_FLEET else incident.key and in_sentence(incident.key)
