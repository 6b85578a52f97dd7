import re

import numpy as np
import pytest

from foreshock.basics.errors import InputError
from foreshock.basics.progress import SILENT, Feedback
from foreshock.models.contract import FitOptions
from foreshock.models.derived.likelihood import Likelihood, likelihood
from foreshock.models.rules import auto
from foreshock.models.rules.auto import _clearly_better, _comparison
from tests.logs import to_log
from tests.models.rules.worlds import DAY, fit, ordered, selected, world


def mixed(key):
    """An order, and a delay: no single kind of rule is best for both."""
    ordered(key)
    key.draw("warning", 1 / 3000)
    key.draw("failure", 1 / 100, lambda t: np.where(abs(key.age("warning", t) - 700) <= 100, 1, 0.005))


def fit_aloud(log):
    notes = []
    return fit("auto", log, feedback=Feedback(SILENT.progress, notes.append)), "\n".join(notes)


def test_trees_serve_where_orders_and_delays_matter():
    log, fresh = world(mixed), world(mixed, seed=1)
    model, said = fit_aloud(log)
    for name in ("poisson", "pgem", "ogem-tree-w", "hawkes"):
        assert likelihood(model, fresh).total > likelihood(fit(name, log), fresh).total
    assert [line.split()[0] for line in said.splitlines()[1:]] == ["poisson", "pcim", "hawkes"]
    assert [line.split()[0] for line in said.splitlines() if line.endswith("  chosen")] == ["pcim"]


def test_cascades_that_add_up_and_fade_get_hawkes():
    def draw(key):
        key.draw("quake", 1 / 2000)
        generation = key.times["quake"]
        while len(generation):
            generation = np.repeat(generation, key.rng.poisson(0.8, len(generation)))
            generation = generation + key.rng.exponential(100, len(generation))
            key.times["quake"] = np.r_[key.times["quake"], generation[generation < key.end]]

    assert fit("auto", world(draw, seconds=2 * DAY)).name == "hawkes"


def refit_aloud(model, log):
    notes = []
    return model.refit(log, FitOptions(feedback=Feedback(SILENT.progress, notes.append))), "\n".join(notes)


def test_a_small_log_gets_trees_and_a_longer_one_the_choice():
    small = world(mixed, keys=1, seconds=20_000)
    model, said = fit_aloud(small)
    assert "too few events" in said and np.isfinite(likelihood(model, small).total)
    assert "chosen" in refit_aloud(model, world(mixed))[1]


def test_a_refit_keeps_the_choice_and_takes_new_labels():
    refitted, said = refit_aloud(fit("auto", world(ordered)), world(mixed))
    assert not said
    assert set(selected(refitted)) == {("pump", "surge"), ("valve", "surge"), ("warning", "failure")}


def test_many_labels_are_compared_on_the_commonest_with_the_rest_as_causes(monkeypatch):
    def draw(key):
        key.draw("rare", 1 / 5000)
        key.draw("flood", 1 / 10, lambda t: key.age("rare", t) <= 100)

    monkeypatch.setattr(auto, "_MOST_LABELS", 1)
    model, said = fit_aloud(world(draw))
    poisson, pcim, _ = (float(line.split()[1]) for line in said.splitlines()[1:])
    assert "of the 1 commonest labels" in said and pcim == pytest.approx(np.log(1 / 10) - 1, abs=0.2)
    assert pcim > poisson + 3 and set(model.rules()) == {"rare", "flood"}


def test_a_long_log_is_compared_on_a_part(monkeypatch):
    monkeypatch.setattr(auto, "_MOST_EVENTS", 500)
    model, said = fit_aloud(log := world(ordered))
    assert re.search("on (499|500) held-out events", said)
    assert model.basis.counts.sum() == log.counts.sum() > 5_000


@pytest.mark.parametrize(("days_apart", "name"), [(0.2, "auto"), (100, "hawkes")])
def test_a_near_tie_goes_to_hawkes_only_where_trees_would_forecast_slowly(monkeypatch, days_apart, name):
    """A working day, which the trees fit a little better."""
    monkeypatch.setattr(auto, "_NEAR", 0.5)
    rng = np.random.default_rng(0)
    days, hours = rng.integers(200 * days_apart, size=4_000), rng.choice([*range(24), *[*range(9, 17)] * 3], 4_000)
    seconds = (days * 24 + hours + 0.5 + rng.random(4_000)) * 3_600
    assert fit("auto", to_log([(n % 20, "job", t) for n, t in enumerate(seconds // 1)], dated=True)).name == name


THOUSANDS = to_log([(n // 10, f"host{n % 2_100}", n) for n in range(4_200)], open_ended=False)


def test_thousands_of_labels_go_to_lantern():
    assert fit("auto", THOUSANDS, device="cpu", time_budget=0.1).name == "lantern"


def test_without_torch_the_refusal_names_lantern(monkeypatch):
    monkeypatch.setattr(auto, "is_available", lambda name: False)
    with pytest.raises(InputError, match=r"2,100 labels.*lantern.*foreshock\[neural\]"):
        fit("auto", THOUSANDS)


@pytest.mark.parametrize(("hawkes", "ending"), [(-95.0, "-0.950"), (-88.0, "does not hold for most of the time.")])
def test_the_comparison_says_why_a_higher_score_was_passed_over(hawkes, ending):
    assert _comparison({"pcim": -90.0, "hawkes": hawkes}, 100, 3, "pcim").endswith(ending)


def test_a_lead_that_comes_from_one_incident_does_not_change_the_family():
    log = to_log([(0, "beat", second) for second in range(801)])
    level, steady, once = (Likelihood(rates, np.zeros(800), np.zeros(1)) for rates in np.zeros((3, 800)))
    steady.log_rates[:], once.log_rates[:], once.log_rates[:50] = 0.1, -0.1, 20
    assert once.total > steady.total
    assert _clearly_better(steady, level, log) and not _clearly_better(once, level, log)
