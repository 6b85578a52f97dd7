"""What every detector must do. One that is added to the registry needs a kind of trouble in `troubled`."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foreshock.basics.declared import restore, state_of
from foreshock.basics.durations import SECOND
from foreshock.basics.text import LONGEST_MESSAGE
from foreshock.domain.levels import ERROR
from foreshock.domain.records import merge
from foreshock.streams.alerting.detectors import DETECTORS
from foreshock.streams.alerting.evidence import LEAST, OVER
from foreshock.streams.engine.inputs import EventBatch, Stall, Watermark
from foreshock.streams.volumes.profile import ALL, HEARD
from foreshock.streams.volumes.series import Deviations
from tests.streaming import Both, batches, burst, firing, fit_on, play, through_bytes

SPAN, STEPS = 200_000, ("open", "write", "close")
OPTIONS = {"target": "crash", "horizon": "10m", "risk_every": "2000s", "false_alarms": "0.002"}


def calm(seed):
    """Twenty machines that run jobs and send a beat, and now and then creak and crash; and short sessions."""
    rng, events = np.random.default_rng(seed), []
    for key in (f"m{number}" for number in range(20)):
        for start in np.cumsum(rng.uniform(500, 1_500, SPAN // 1_000)):
            events += [(key, label, start + 9 * place + rng.uniform(0, 5)) for place, label in enumerate(STEPS)]
        events += [(key, "beat", t + rng.uniform(0, 20)) for t in range(0, SPAN, 2_000)]
        for start in rng.uniform(0, SPAN, 8):
            events += [(key, "creak", start), (key, "crash", start + rng.uniform(300, 500))]
    for number, start in enumerate(rng.uniform(0, SPAN, 600)):
        steps = ("login", "odd", "logout") if number < 2 else ("login", "logout")
        events += [(f"s{seed}-{number}", label, start + 7 * place) for place, label in enumerate(steps)]
    return [event for event in events if event[2] < SPAN]


def troubled():
    rng, events = np.random.default_rng(0), []
    for key, label, t in calm(2):
        quiet = (key == "m1" and 20_000 < t < 50_000) or ((key, label) == ("m2", "beat") and 30_000 < t < 50_000)
        dark = key[0] == "m" and key[-1] < "7" and 90_000 < t < 105_000
        shuffled = label in STEPS and (130_000 < t < 138_000 or (key == "m3" and 60_000 < t < 70_000))
        events += [(key, str(rng.choice(STEPS)) if shuffled else label, t)] * (not quiet and not dark)
    events += [(f"m{key}", "creak", t) for key in range(20) for t in rng.uniform(160_000, 161_000, 2)]
    events += [("stuck", "login", 18_000), ("slow", "login", 25_000), ("slow", "logout", 28_000)]
    return [*events, *burst("m4", 10_000, "write"), ("m5", "panic", 15_000)]


def with_levels(batch):
    return batch._replace(events=replace(batch.events, levels=batch.events.matching("panic") * np.int8(ERROR)))


@cache
def inputs(cuts=()):
    found = [with_levels(each) if isinstance(each, EventBatch) else each for each in batches(troubled(), cuts)]
    return [*found, Stall(60 * SECOND), *batches([("m0", "beat", SPAN + 1)]), Watermark(2 * SPAN * SECOND)]


@cache
def model():
    return fit_on(calm(1), **OPTIONS)


def engine():
    return Both(model(), alert_on="panic", forecast_every="never", **OPTIONS)


def watched(*stretches):
    """The records, and all that each detector gave. Between stretches of inputs, the engine is restarted."""
    given, records, both = {kind.name: [] for kind in DETECTORS}, [], None
    for stretch in stretches:
        former, both = both, engine()
        for new, old in zip(*([*each.processors, each.stage] for each in (both, former or both)), strict=True):
            restore(new, through_bytes(state_of(old)))
            for name, detector in new.watch.detectors.items():
                detector.inspect = _noting(detector.inspect, given[name])
        records.append(play(both, *stretch))
    return merge(records), given


def _noting(inspect, given):
    def noted(sight):
        if (evidence := inspect(sight)) and len(evidence.rows):
            given.append(evidence)
        return evidence

    return noted


@cache
def whole():
    return watched(inputs())


@cache
def in_pieces():
    pieces = inputs(tuple(range(13, 14_000, 211)))
    return watched(*(pieces[start : start + 30] for start in range(0, len(pieces), 30)))


def figures(given):
    found = [(each.times, each.statistics, each.observed, each.expected, each.phases != OVER) for each in given]
    table = np.concatenate([np.column_stack(each) for each in found])
    # The end of a wait that gave no evidence may be told or not.
    table = table[(table[:, 1] >= LEAST) | (table[:, -1] == 1)]
    return table[np.lexsort(table.T[::-1])]


@pytest.mark.parametrize("kind", DETECTORS, ids=lambda kind: kind.name)
class TestEveryDetector:
    def test_it_gives_finite_evidence_in_time_order_for_each_subject(self, kind):
        table = figures(whole()[1][kind.name])
        assert np.isfinite(table).all() and (table[:, 1:] >= 0).all()
        for evidence in whole()[1][kind.name]:
            order = np.argsort(evidence.rows, kind="stable")
            assert (np.diff(evidence.times[order])[np.diff(evidence.rows[order]) == 0] >= 0).all()

    def test_neither_batches_nor_restarts_change_what_it_gives(self, kind):
        np.testing.assert_allclose(figures(in_pieces()[1][kind.name]), figures(whole()[1][kind.name]), rtol=1e-12)

    def test_its_alerts_are_short_sentences_and_end(self, kind):
        alerts = whole()[0].alerts.filter(kind=kind.kind)
        assert alerts["status"].n_unique() == 2
        for message in alerts["message"]:
            assert message.endswith(".") and len(message) <= LONGEST_MESSAGE
            assert "None" not in message and "nan" not in message


def test_neither_batches_nor_restarts_change_a_record():
    assert_frame_equal(in_pieces()[0].alerts, whole()[0].alerts)
    assert_frame_equal(in_pieces()[0].situations, whole()[0].situations)


def test_an_incident_keeps_its_onset_though_it_grows_and_resolves_in_one_batch():
    def onsets(cuts):
        outputs = engine().processors[0].apply(*batches(troubled(), cuts))
        return pl.concat(each.report.changes for each in outputs).sort("time", "incident", "status")["onset"]

    assert onsets(()).equals(onsets(range(13, 14_000, 29)))


def test_weak_evidence_keeps_open_what_another_detector_has_just_opened():
    def ends(*calls):
        play(both := engine(), *batches([("m0", "beat", 0)]))
        for call in calls:
            both.stage.watch.look(Deviations._make(map(np.array, zip(*call, strict=True))))
        return [incident.until for incident in both.stage.watch.incidents.unresolved]

    unheard, fewer = (SECOND, 0, HEARD, True, 500.0, 2.0, 1.0, 1), (2 * SECOND, 0, ALL, False, LEAST, 1.0, 2.0, 1)
    assert ends([unheard, fewer]) == ends([unheard], [fewer]) == [ends([unheard])[0] + SECOND]


def test_shuffled_labels_with_the_usual_counts_are_a_misfit_of_the_fleet():
    times = firing(whole()[0], kind="misfit", group="*")["t"]
    assert times.is_between(130_000, 133_000).any()


def test_one_keys_shuffled_labels_give_evidence_of_a_misfit():
    times, statistics = figures(whole()[1]["misfit"])[:, :2].T
    shuffled = (times > 60_000 * SECOND) & (times < 72_000 * SECOND)
    assert statistics[shuffled].max() > 10 > statistics[times < 10_000 * SECOND].max(initial=0)
