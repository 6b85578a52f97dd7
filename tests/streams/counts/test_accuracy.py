"""The feed alone, on counts whose law is known."""

from datetime import UTC, date, datetime

import numpy as np
import pytest
from scipy import stats

from foreshock.basics.durations import DAY, FOREVER, HOUR, SECOND
from foreshock.models.clocks.calendar import zone_table
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.quantiles import LEVELS, quantiles_of
from foreshock.streams.counts.scores import count_scores, sums_of
from foreshock.streams.counts.series import GUESS, NO_GUESSES, ROOT, TOTAL, joined, of_subject, table_of

LABEL = np.uint64(7)


def run(table, step=HOUR, start=0, zone="UTC", holidays=(), outside=None, labels=None):
    """[steps, keys] of counts in; the feed, and the mean and quantiles that each key was given for each step, out."""
    feed, said = Feed((step,), step, zone_table(zone, holidays)), np.zeros((*table.shape, 4))
    keys, rng = np.arange(1, table.shape[1] + 1, dtype=np.uint64), np.random.default_rng(0)
    for row, counts in enumerate(table[:-1]):
        owners = keys.repeat(counts)
        times = start + row * step + rng.integers(1, step, len(owners))
        tallies = feed.tallies(owners, LABEL if labels is None else labels(row, owners), times)
        feed.add(joined([tallies, of_subject(tallies, ROOT)]))
        feed.begin(start + (row + 1) * step)
        guesses = NO_GUESSES if outside is None else table_of(GUESS, keys, TOTAL, mean=outside[row + 1])
        found = feed.hold_round(np.r_[ROOT, keys], lambda _, guesses=guesses: guesses, served=row > len(table) // 3)[
            step
        ]
        said[row + 1] = found.figures[(found.labels == TOTAL) & (found.subjects != ROOT), :4]
    said[..., 1:] //= 1
    return feed, said


def scores_of(feed):
    return count_scores(sums_of(feed, None, "keys"))[0]


def pinball(counts, quantiles):
    miss = counts[..., None] - quantiles
    return np.maximum(np.multiply(LEVELS, miss), np.subtract(LEVELS, 1) * miss).mean()


@pytest.mark.parametrize(("mean", "dispersion"), [(0.05, 1), (3, 1), (3, 6), (20, 2), (400, 1), (400, 30)])
def test_quantiles_are_those_of_a_negative_binomial_count(mean, dispersion):
    law = stats.poisson(mean) if dispersion == 1 else stats.nbinom(mean / (dispersion - 1), 1 / dispersion)
    found = quantiles_of(np.array([mean], float), np.array([dispersion], float))[0] // 1
    assert found == pytest.approx(law.ppf(LEVELS), abs=int(mean > 10))


@pytest.mark.parametrize("mean", [0.3, 5, 200])
@pytest.mark.parametrize("shape", [1e9, 2])
def test_steady_counts_lose_little_against_their_true_law_and_are_scored_as_they_were_served(mean, shape):
    law = stats.nbinom(shape, shape / (shape + mean))
    table = law.rvs((300, 10), np.random.default_rng(1))
    (feed, said), served = run(table), slice(102, -1)
    assert pinball(table[served], said[served, :, 1:]) < 1.1 * pinball(table[served], law.ppf(LEVELS))
    assert scores_of(feed) | {"baseline_loss": 0} == {
        "horizon": 3600,
        "scope": "keys",
        "forecasts": table[served].size,
        "loss": pytest.approx(pinball(table[served], said[served, :, 1:]), rel=1e-3),
        "baseline_loss": 0,
        "coverage": pytest.approx(np.mean((said[..., 1] <= table)[served] & (table <= said[..., 3])[served]), rel=1e-3),
        "bias": pytest.approx(said[served, :, 0].sum() / table[served].sum(), rel=1e-3),
    }
    assert scores_of(feed)["coverage"] > 0.75 and 0.93 < scores_of(feed)["bias"] < 1.07


def test_counts_that_run_by_a_clock_get_a_narrower_range_than_poisson_counts():
    said = run(np.full((100, 2), 60))[1][-1]
    assert said[:, 1:] == pytest.approx(60, abs=3)


def test_a_new_level_is_followed_within_a_few_windows():
    table = np.random.default_rng(2).poisson(np.r_[np.full(200, 10), np.full(12, 100)][:, None], (212, 5))
    assert run(table)[1][-4:, :, 0].mean() == pytest.approx(100, rel=0.15)


def test_the_mean_allows_for_floods_that_the_median_leaves_out():
    rng = np.random.default_rng(5)
    table = rng.poisson(np.where(rng.random((600, 10)) < 0.05, 20, 0.2))
    feed, said = run(table)
    assert 0.85 < scores_of(feed)["bias"] < 1.15 and np.median(said[200:, :, 2]) == 0


def test_a_cycle_is_not_believed_before_it_has_been_tried():
    """A flood dies away within its first day, and must not be expected again at the same hour."""
    table = np.random.default_rng(6).poisson(20_000 * 0.7 ** np.arange(30)[:, None] + 5)
    assert run(table)[1][23:, 0, 0].max() < 200


def test_office_hours_keep_to_the_local_clock_and_to_holidays():
    """Berlin's clocks go forward on 31 March 2024, and the Monday after is a holiday."""
    start = int(datetime(2024, 2, 5, tzinfo=UTC).timestamp()) * SECOND
    holidays, times = (date(2024, 4, 1),), start + HOUR * np.arange(59 * 24)
    local = zone_table("Europe/Berlin", holidays).local(times) // HOUR % 168
    rates = np.where((local < 120) & (local % 24 >= 9) & (local % 24 < 17), 50, 1)
    table = np.random.default_rng(3).poisson(rates[:, None], (len(times), 3))
    said = run(table, start=start, zone="Europe/Berlin", holidays=holidays)[1][..., 0].mean(axis=1)
    monday, tuesday = said[-72:-48], said[-48:-24]
    assert monday.max() < 12
    assert np.flatnonzero(tuesday > 25).tolist() == list(range(7, 15))


def test_an_outside_expert_gets_the_weight_that_it_earns_and_cannot_run_away():
    rng = np.random.default_rng(4)
    table = rng.poisson(rates := rng.choice([2, 20], (200, 10)))
    alone, knowing, wild = (scores_of(run(table, outside=each)[0]) for each in (None, rates, rates[::-1] * 1e6))
    assert knowing["loss"] < 0.45 * alone["loss"]
    assert wild["loss"] < 1.03 * alone["loss"] and wild["bias"] < 1.1


def test_only_the_labels_that_a_key_has_lately_had_take_room():
    feed = run(np.ones((400, 20), np.int64), labels=lambda row, keys: keys + np.uint64(100 * (row > 0)))[0]
    assert np.count_nonzero(feed.tracks[str(HOUR)].series["subject"] != ROOT) == 20 * (1 + 1)


def test_the_clock_rests_in_a_long_silence_until_the_next_event():
    feed = run(np.ones((3, 1), np.int64), DAY)[0]
    rounds = 0
    while feed.next_round < FOREVER:
        rounds += len(feed.hold_round(np.array([ROOT]), lambda _: NO_GUESSES, served=True))
    assert rounds == 1_000
    feed.add(feed.tallies(np.array([ROOT]), LABEL, np.array([5_000 * DAY + 1])))
    assert feed.next_round == 5_001 * DAY


def test_a_first_window_that_had_little_to_go_by_raises_no_later_mean():
    table = np.random.default_rng(0).poisson(12, (25, 200))
    table[0] //= 8
    assert run(table)[1][-5:, :, 0].mean() == pytest.approx(12, rel=0.04)
