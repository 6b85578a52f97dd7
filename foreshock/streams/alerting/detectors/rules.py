"""Events that somebody has said always matter."""

from typing import Any

import numpy as np

from foreshock.basics.declared import Saved
from foreshock.basics.durations import FOREVER, describe_duration
from foreshock.basics.text import counted, in_sentence, matches
from foreshock.domain.rules import Rule
from foreshock.streams.alerting.detectors.base import Detector
from foreshock.streams.alerting.evidence import LASTING, OVER, PASSING, Arrived, Evidence
from foreshock.streams.state.key_states import KeyStates

_MOST_KEYS = 100_000
"""That have had some of a rule's events, but too few so far. The one that had its last longest ago is forgotten."""


class RuleDetector(Detector[KeyStates, Arrived]):
    name, watches, calibrated, abnormal = "alert_on", Arrived, False, True

    _recent: Saved[dict[str, list[int]]]
    """For a rule that counts, and a key: the times of its latest events."""

    def __init__(self, states: KeyStates) -> None:
        super().__init__(states)
        self.rules: tuple[Rule, ...] = ()
        self._recent = {}

    def inspect(self, sight: Arrived) -> Evidence | None:
        found: list[tuple[int, int, dict[str, Any]]] = []
        for rule in self.rules:
            # Globs see the words as they were written, as well as the template that they were merged into.
            firing, clearing = (
                sight.events.matching(*globs) | self.states.labels.matching(globs)[sight.labels]
                for globs in ((rule.label,), (rule.until,) if rule.until else ())
            )
            for event in np.flatnonzero(firing | clearing).tolist():
                key = self.states.keys.names[sight.rows[event]]
                if not matches(key, rule.key):
                    continue
                label = sight.events.label_names.texts[int(sight.events.labels[event])]
                note = {"rule": rule.name, "severity": rule.severity, "runbook": rule.runbook, "label": label}
                note["topic"] = f"{rule.name}\0{'' if rule.until or rule.count > 1 else label}"
                if clearing[event]:
                    self._recent.pop(f"{rule.name}\0{key}", None)
                    found.append((event, OVER, note | {"clause": f"it had {in_sentence(label)}"}))
                elif clause := self._count(rule, key, in_sentence(label), int(sight.times[event])):
                    found.append((event, LASTING if rule.until else PASSING, note | {"clause": clause}))
        if not found:
            return None
        events, phases, notes = map(list, zip(*sorted(found, key=lambda each: each[0]), strict=True))
        statistics = self.baseline.rarity(self.states.labels.codes[labels := sight.labels[events]])
        return Evidence.of(sight.rows[events], sight.times[events], statistics, notes, labels=labels, phases=phases)

    def _count(self, rule: Rule, key: str, label: str, time: int) -> str | None:
        """What to say, if this event makes the rule fire."""
        why = "which always alerts" if rule.name == rule.label else f"which the rule {in_sentence(rule.name)} alerts on"
        if rule.count == 1:
            return f"had {label}, {why}"
        earlier = self._recent.pop(name := f"{rule.name}\0{key}", [])[1 - rule.count :]
        times = self._recent[name] = [each for each in (*earlier, time) if time - each <= (rule.within or FOREVER)]
        if len(self._recent) > _MOST_KEYS:
            del self._recent[next(iter(self._recent))]
        if len(times) < rule.count:
            return None
        return f"had {label} {counted(rule.count, 'time')} in {describe_duration(time - times[0])}, {why}"
