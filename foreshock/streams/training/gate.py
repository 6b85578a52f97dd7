"""Decides whether a challenger is better than the champion by more than noise, and spoils no forecast of counts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from foreshock.basics.compiled import Floats, Ints
from foreshock.basics.durations import describe_duration
from foreshock.basics.errors import ForeshockError
from foreshock.domain.coded import CodedEvents
from foreshock.models.contract import PointProcess
from foreshock.models.derived.likelihood import likelihood
from foreshock.models.log import EventLog
from foreshock.streams.counts.feed import Feed
from foreshock.streams.counts.rehearsing import Walk, last_rounds, rehearse_keys
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.state.ordering import arrange
from foreshock.streams.training.window import Window

STANDARD_ERRORS = 2.5
JUDGED = 0.25
"""The most of the window that is kept from a trial to judge it on."""
_LEAST_GAIN = 0.002
"""Nats per event. With enough data any gain is certain, but a swap should also be worth making."""
_BLOCKS = 30
_MOST_EDGES = 200
_MOST_WINDOWS, _FEWEST_WINDOWS, _MOST_KEYS = 400, 5, 1_000
_LEAST_HARM = 0.01
"""Of the champion's loss on counts."""


@dataclass(frozen=True)
class Verdict:
    """Log-likelihoods are in nats per judged event."""

    events: int
    champion: float
    challenger: float
    standard_error: float
    count_harm: tuple[int, float] | None = None
    """A horizon at which the challenger's counts are clearly worse, and by what share of the champion's loss."""

    @property
    def gain(self) -> float:
        return self.challenger - self.champion

    @property
    def passed(self) -> bool:
        return self.gain > max(STANDARD_ERRORS * self.standard_error, _LEAST_GAIN) and not self.count_harm

    @property
    def rule(self) -> str:
        """The one that decided."""
        if self.passed:
            return "clearly better"
        if self.count_harm:
            return (
                f"likelier, but {self.count_harm[1]:.0%} worse at counts over {describe_duration(self.count_harm[0])}"
            )
        if abs(self.gain) <= STANDARD_ERRORS * self.standard_error:
            return "no better beyond noise"
        return "clearly worse" if self.gain < 0 else f"better by less than the {_LEAST_GAIN} that a swap is worth"

    def __str__(self) -> str:
        gain = f"gain {self.gain:+.4f} ± {self.standard_error:.4f}"
        return f"{self.rule}: {gain} nats per event on {self.events:,} events"


def judge(
    champion: PointProcess, champion_log: EventLog, challenger: PointProcess, challenger_log: EventLog
) -> Verdict:
    """The two logs hold the same events, each in its model's label codes."""
    counts, theirs = block_likelihoods(champion, champion_log)
    _, ours = block_likelihoods(challenger, challenger_log)
    events = int(counts.sum())
    if not np.isfinite(ours.sum()):
        raise ForeshockError(f"fitting {challenger.name} failed: its likelihood is not finite, so no model was kept")
    return Verdict(events, theirs.sum() / events, ours.sum() / events, standard_error(ours - theirs, counts))


def judge_counts(
    verdict: Verdict, champion: Fitted, challenger: PointProcess, window: Window, cut: int, horizons: tuple[int, ...]
) -> Verdict:
    """Run the count feed with each model, and compare the losses after the cut. Only a pass can be overturned."""
    if not verdict.passed:
        return verdict
    rivals = tuple(replace(champion, model=model, network=None) for model in (champion.model, challenger))
    for horizon, theirs, ours in compare_counts(rivals, window, cut, horizons):
        harm, noise = (ours - theirs).mean(), standard_error(ours - theirs, np.ones(len(ours), np.int64))
        if harm > max(STANDARD_ERRORS * noise, _LEAST_HARM * theirs.mean()):
            return replace(verdict, count_harm=(horizon, float(harm / max(theirs.mean(), 1e-9))))
    return verdict


def compare_counts(
    rivals: tuple[Fitted, ...], window: Window, cut: int, horizons: tuple[int, ...]
) -> Iterator[tuple[int, Floats, Floats]]:
    """For each horizon that can be judged: the two models' losses in each window after the cut."""
    if not horizons:
        return
    keys = np.unique(window.events.key_hashes)[:_MOST_KEYS]
    events = arrange(window.events.take(window.events.key_hashes <= keys[-1]), ordered_ties=False)
    for horizon in sorted(horizons):
        times = last_rounds(events, horizon, window.until - 1, _MOST_WINDOWS)
        if np.count_nonzero(judged := np.array(times) >= cut + horizon) < _FEWEST_WINDOWS:
            continue
        theirs, ours = (_count_losses(each, events, times)[judged] for each in rivals)
        yield horizon, theirs, ours


def _count_losses(fitted: Fitted, events: CodedEvents, times: range) -> Floats:
    """Of the keys' totals and the fleet's, in the window that ends at each time."""
    feed = Feed((times.step,), times.step, fitted.volumes.zone)
    events = events.relabelled(fitted.merging(fitted.model.basis.names).apply)
    walk = Walk(fitted.forecaster, events, fitted.forecaster_shape)
    (track,) = feed.tracks.values()
    return np.diff([track.scores["loss"].sum() for _ in rehearse_keys(feed, walk, times)], prepend=0)


def block_likelihoods(model: PointProcess, log: EventLog) -> tuple[Ints, Floats]:
    """Events and log-likelihood by block. A key's events are not independent, so noise is judged between blocks.

    A block is a sequence; where there are few, each is also cut by time.
    """
    fit, rows, times = likelihood(model, log), log.rows[log.scored], log.times[log.scored]
    slices = -(-_BLOCKS // log.sequences)
    edges = np.quantile(times - times.min(), np.arange(1, slices) / slices)
    blocks, size = rows * slices + np.searchsorted(edges, times - times.min()), log.sequences * slices
    totals = np.bincount(blocks, fit.log_rates - fit.integrals, size).astype(np.float64)
    totals[slices - 1 :: slices] -= fit.tails
    return np.bincount(blocks, minlength=size), totals


def standard_error(totals: Floats, counts: Ints) -> float:
    """Of the mean per event."""
    residuals = totals - counts * totals.sum() / counts.sum()
    return float(np.sqrt((residuals**2).sum() * len(totals) / (len(totals) - 1)) / counts.sum())


def graph_changes(champion: PointProcess, challenger: PointProcess) -> dict[str, list[tuple[str, str]]] | None:
    """The first edges gained and lost, where both models have a graph."""
    graphs = champion.edges(), challenger.edges()
    if graphs[0] is None or graphs[1] is None:
        return None
    old, new = ({(edge.cause, edge.effect) for edge in graph or () if edge.selected} for graph in graphs)
    return {"added": sorted(new - old)[:_MOST_EDGES], "removed": sorted(old - new)[:_MOST_EDGES]}
