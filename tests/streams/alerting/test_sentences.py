"""What a situation says when a group has paged and one key joins it."""

import pytest

from foreshock.domain.fleet import NO_FLEET, WHOLE_FLEET
from foreshock.streams.alerting.alert_records import Change
from foreshock.streams.alerting.situations.situation import Situation
from foreshock.streams.state.fleet_index import index_of

DROP = "The fleet had 2 events in 60 min, where 11 would be usual."


def firing(key, kind, message, score, group=None):
    given = {"status": "firing", "incident": key, "key": key, "key_hash": 1, "kind": kind, "group": group}
    given |= {"severity": "warning", "message": message, "time": 0, "onset": 0, "score": score}
    return Change(**dict.fromkeys(Change._fields) | given)


def said_after(key, score):
    situation = Situation("id", "warning", linger=0, lead=DROP, opened=0)
    situation.add(firing(WHOLE_FLEET, "drop", DROP, 3.4, group=WHOLE_FLEET), is_new=True, leads=True)
    situation.add(firing(key, "burst", f"{key} had 60 events at once.", score), is_new=True, leads=False)
    return situation.record("updated", 0, index_of(NO_FLEET))["message"]


@pytest.mark.parametrize("score", [2, 20])
def test_it_tells_of_both(score):
    assert said_after("pump", score) == f"{DROP} pump had 60 events at once."


def test_where_both_do_not_fit_it_tells_of_the_stronger():
    assert said_after("pump" * 25, 20) == f"{'pump' * 25} had 60 events at once."
    assert said_after("pump" * 25, 2) == DROP
