import numpy as np
import pytest

from foreshock.basics.durations import SECOND
from foreshock.models.search import search
from foreshock.models.search.rates import smoothed
from tests.logs import to_log
from tests.models.rules.worlds import DAY, after, both, explanation, fit, rate, selected, world

BOTH = world(both, seed=1)


@pytest.fixture(scope="module")
def model():
    return fit("pgem", BOTH)


def test_each_cause_gets_its_own_window(model):
    edges = selected(model)
    assert set(edges) == {("heat", "trip"), ("load", "trip")}
    assert edges["heat", "trip"].lag == pytest.approx(300, rel=0.02)
    assert edges["load", "trip"].lag == pytest.approx(60, rel=0.02)
    assert all(edge.sign == 1 and edge.ratio > 20 for edge in edges.values())


def test_rejected_candidates_score_below_the_edges(model):
    rejected = [edge.score for edge in model.edges() if not edge.selected]
    assert len(rejected) == 4 * 4 - 2
    assert max(rejected) < min(edge.score for edge in selected(model).values())


def test_an_intensity_is_explained_by_the_events_behind_it(model):
    causes, situation = explanation(model, "trip", [("heat", 0), ("door", 90), ("load", 100)], 110)
    assert {(model.basis.names[label], time / SECOND) for label, time, _ in causes} == {("heat", 0), ("load", 100)}
    assert all(cause.ratio > 100 for cause in causes)
    assert "of heat" in situation and "of load" in situation


def test_rules_put_the_highest_rate_first(model):
    rules = model.rules()
    assert len(rules["door"]) == 1 and len(rules["trip"]) == 4
    assert "with no" not in rules["trip"][0]


def test_a_cause_that_suppresses_has_a_negative_sign():
    def draw(key):
        key.draw("repair", 1 / 3000)
        key.draw("fault", 1 / 300, lambda t: np.where(key.age("repair", t) <= 1000, 0.05, 1))

    edges = selected(fit("pgem", world(draw)))
    assert {pair: edge.sign for pair, edge in edges.items()} == {("repair", "fault"): -1}


def test_a_stand_in_is_dropped_once_the_true_causes_are_in():
    """`either` alone predicts `alarm` best, since it comes with both of its causes."""

    def draw(key):
        key.draw("a", 1 / 1000)
        key.draw("b", 1 / 1000)
        echoed = np.r_[key.times["a"], key.times["b"]]
        key.times["either"] = echoed[key.rng.random(len(echoed)) < 0.85]
        key.draw("alarm", 1 / 20, lambda t: np.where(np.minimum(key.age("a", t), key.age("b", t)) <= 50, 1, 0.01))

    log = world(draw)
    assert set(selected(fit("pgem", log, max_parents=1))) == {("either", "alarm")}
    assert set(selected(fit("pgem", log))) == {("a", "alarm"), ("b", "alarm")}


def test_no_window_is_narrower_than_the_clock():
    log = to_log([(key, z, 600 * n + 60 * (z == "b")) for key in range(5) for n in range(50) for z in "ab"])
    assert {edge.lag % 60 for edge in selected(fit("pgem", log)).values()} == {0}
    assert rate(fit("pgem", log), "b", [("b", 0), ("a", 540)], 600) == pytest.approx(1 / 60, rel=0.05)


def test_the_number_of_threads_changes_nothing(model, monkeypatch):
    monkeypatch.setattr(search, "_WORTH_A_THREAD", 0)
    for threads in (1, 4):
        monkeypatch.setattr(search, "usable_cores", lambda threads=threads: threads)
        assert fit("pgem", BOTH).edges() == model.edges()


def test_smoothing_trusts_many_events_and_gives_an_unvisited_cell_the_mean():
    rates = smoothed(np.array([0.0, 1000, 20, 0]), np.array([0, 10, 0.01, 1e4]), 0.5)
    assert rates[:3] == pytest.approx([0.5, 100, 2000], rel=0.1)
    assert 0 < rates[3] < 2e-4


def test_a_key_stuck_in_a_brief_situation_is_surprising_but_not_without_bound():
    """`close` always ends the wait that `open` begins, within seconds."""
    rng = np.random.default_rng(0)
    events = [(key, z, 100 * key + lag) for key in range(300) for z, lag in [("open", 0), ("close", rng.exponential())]]
    model = fit("pgem", to_log([*events, (0, "end", DAY)]), forbidden=frozenset({("open", "close")}))
    assert rate(model, "close", [("open", 0)], 1) == pytest.approx(1, rel=0.2)
    assert 50 < model.integral(after(model, [("open", 0)]), np.array([DAY * SECOND]))[0] < 100
    assert explanation(model, "close", [("open", 0)], 1).situation == "with no close so far"


@pytest.mark.parametrize("name", ["pgem", "pcim"])
def test_a_fleet_that_was_serviced_at_one_instant_does_not_make_that_age_certain_for_good(name):
    """The log ends as all keys of one age are serviced, so the time beyond that age is a few seconds in all."""
    rng = np.random.default_rng(0)
    events = [(key, label, t) for key in range(200) for label, t in [("install", 0), ("service", 100 * DAY)]]
    events += [(key, "install", float(rng.integers(100 * DAY))) for key in range(200, 600)]
    events += [(key, "warn", float(rng.integers(1, 100 * DAY))) for key in range(200) for _ in range(2)]
    model = fit(name, to_log(events, resolution=SECOND))
    state = after(model, [("install", 0), ("warn", 99 * DAY)])
    assert model.integral(state, np.array([130 * DAY * SECOND]))[0] < 50


def test_a_heartbeat_that_stops_on_a_busy_key_is_expected_only_for_so_long():
    rng = np.random.default_rng(0)
    beats = [(key, "beat", 900 * i + rng.uniform(0, 10)) for key in range(5) for i in range(200)]
    model = fit("pgem", to_log(beats + [(k, "work", t) for k in range(5) for t in rng.uniform(0, 180_000, 300)]))
    assert rate(model, "beat", [("beat", 0), ("work", 850)], 900) > 0.05
    assert rate(model, "beat", [("beat", 0), ("work", 9_000)], 9_001) < 0.002


def test_the_lull_before_a_delayed_effect_is_no_inhibition():
    rng, events = np.random.default_rng(0), []
    for key in range(20):
        for t in 3_600 * np.unique(rng.integers(0, 360 * 24, 45)):
            events += [(key, "A", t), (key, "B", t), (key, "C", t + DAY)]
    edges = [edge for edge in fit("pgem", to_log(events)).edges() if edge.selected and edge.effect == "C"]
    assert {(edge.sign, edge.lag) for edge in edges if edge.cause != "C"} == {(1, DAY)}
