"""Explains alerts: what made the model expect what it did, and which earlier event an incident goes back to."""

import numpy as np

from foreshock.basics.compiled import Floats, Ints
from foreshock.basics.durations import NEVER
from foreshock.basics.text import in_sentence
from foreshock.models.contract import PointProcess, State
from foreshock.models.derived.roots import root_shares
from foreshock.streams.alerting.incidents import Incident
from foreshock.streams.state.history import RECENT
from foreshock.streams.state.key_states import KeyStates
from foreshock.streams.state.labels import Labels
from foreshock.streams.state.scored_batch import ScoredBatch

_LISTED = 5
"""Causes, roots or origins: as many as somebody who is paged will read."""
_PAUSE = 10
"""Times the usual gap within the evidence: a longer one ends a run."""


def explain_events(alerts: list[Incident], scored: ScoredBatch, events: Ints, states: KeyStates) -> None:
    """For alerts that these events fired."""
    add_causes(alerts, scored.model, scored.states_before(events), scored.batch.labels[events])
    labels, times = scored.recent(events, states.history, older=RECENT // 2)
    _add_roots(alerts, scored.model, states.labels, labels, times)
    _add_onsets(alerts, times[:, -RECENT:])
    for alert, its in zip(alerts, labels[:, -RECENT:], strict=True):
        if alert.label is None:
            commonest = np.bincount(its[-int(alert.observed) :]).argmax()
            alert.clause += f", mostly {in_sentence(states.labels.names[commonest])}"


def add_causes(alerts: list[Incident], model: PointProcess, states: State, codes: Ints) -> None:
    """Explain the intensity of these labels, at the alerts' times."""
    names, times = model.basis.names, np.array([alert.opened for alert in alerts])
    for alert, (causes, condition) in zip(alerts, model.explain(states, times, codes), strict=True):
        alert.because = tuple((names[label], int(time), float(ratio)) for label, time, ratio in causes[:_LISTED])
        alert.condition = condition if alert.label else ""


def _add_roots(alerts: list[Incident], model: PointProcess, labels: Labels, numbers: Ints, times: Ints) -> None:
    """Rank each key's recent events by how much of the alert's evidence they account for."""
    # A span is measured in single precision, so it is stretched a little to take in its first event.
    began = np.array([[alert.opened - alert.span - alert.span // 10_000] for alert in alerts])
    names = [[labels.names[number] for number in row] for row in numbers.tolist()]
    concerned = [[alert.label in (None, name) for name in row] for alert, row in zip(alerts, names, strict=True)]
    shares = root_shares(model, labels.codes[numbers], times, times != NEVER, (times >= began) & concerned)
    for alert, named, when, its in zip(alerts, names, times.tolist(), shares, strict=True):
        alert.roots = tuple((named[place], when[place], share) for place, share in likeliest(its))


def likeliest(shares: Floats) -> list[tuple[int, float]]:
    """The places of the largest few, with their shares. One that has little of an equal part is left out."""
    ranked = np.argsort(-shares.round(9), kind="stable")[:_LISTED].tolist()
    return [(place, float(shares[place])) for place in ranked if shares[place] >= 1 / _LISTED**2]


def _add_onsets(alerts: list[Incident], times: Ints) -> None:
    """Evidence takes some events to gather, so the trouble began with the first of the run that they are part of."""
    for alert, its_times in zip(alerts, times, strict=True):
        latest = np.flatnonzero(its_times != NEVER)[::-1]
        gaps = -np.diff(its_times[latest])
        if len(within := gaps[gaps.cumsum() <= alert.span]):
            pauses = gaps > (pause := int(_PAUSE * np.quantile(within[:_PAUSE], 0.75)))
            first = int(its_times[latest[np.r_[pauses, True].argmax()]])
            # The run may reach back further than a key's history does.
            alert.onset = first if pauses.any() else min(first, max(alert.opened - alert.span, first - pause))
