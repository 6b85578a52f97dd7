"""The neural challenger: when a retraining tries one, how it learns, and whether it then gives the forecasts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from foreshock.basics.durations import NEVER, SECOND
from foreshock.basics.errors import ForeshockError
from foreshock.basics.machine import usable_memory
from foreshock.connectors.store import Store
from foreshock.models.contract import FitOptions, PointProcess
from foreshock.models.registry import is_available, model_class
from foreshock.settings import Settings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.store.challenges import Challenge, Challenges
from foreshock.streams.training.forecast_gate import ForecastVerdict, judge_network
from foreshock.streams.training.gate import JUDGED
from foreshock.streams.training.logs import sample_keys
from foreshock.streams.training.window import Window

_KIND = "neural"
FEWEST_EVENTS, _MOST_EVENTS = 10_000, 200_000
_LONGEST_PAUSE = 8
"""In intervals between retrainings."""
_FASTEST = 2_000
"""Events a second. A network costs a stream far more than the model does, and must not make alerts late."""
_LEAST_MEMORY, _SHARE_OF_MEMORY, _KEY_BYTES, _LABEL_BYTES = 1.5e9, 0.02, 1_032, 24
"""For training; and for keys' state, which must not push keys out."""


class Contest(NamedTuple):
    """A retraining whose own gate has spoken."""

    champion: Fitted
    chosen: Fitted
    """The champion, or the challenger that passed."""
    method: Callable[[Window], Fitted]
    """Learns as the challenger did, from an earlier part of the window."""
    adapted_by: int
    """If the chosen model follows a change: the time by which the method has enough events after it. Else `NEVER`."""
    interval: int
    """Between retrainings; 0 for one that was asked for."""

    def rival(self, earlier: Window) -> Fitted:
        """The chosen model as it would be had it seen nothing later."""
        is_unaware = self.chosen is self.champion and self.champion.origin.until < earlier.until
        return self.champion if is_unaware else self.method(earlier)


class Outcome(NamedTuple):
    network: PointProcess | None
    """The one to serve beside the chosen model."""
    state: str = ""
    """`promoted`, `kept`, `demoted`, `refused` or `not tried`; empty where there is nothing to say."""
    reason: str = ""
    verdict: ForecastVerdict | None = None

    @property
    def figures(self) -> dict[str, Any]:
        """For the gate's decision."""
        losses = [loss._asdict() | {"gain": loss.gain} for loss in self.verdict.losses] if self.verdict else []
        return {"outcome": self.state, "detail": str(self), "losses": losses}

    def __str__(self) -> str:
        what = {
            "promoted": "a neural model now gives the forecasts",
            "kept": "a neural model still gives the forecasts",
            "demoted": "the neural model no longer gives the forecasts",
            "refused": "a neural challenger was refused",
            "not tried": "no neural challenger was tried",
        }
        return f"{what[self.state]}: {self.reason}"


def challenge(contest: Contest, window: Window, settings: Settings, store: Store, automatic: bool) -> Outcome:
    """Only beside a model that is `automatic`: one that was asked for by name keeps its forecasts."""
    chosen, serving = contest.chosen, contest.champion.network
    if not (automatic and is_available(_KIND)):
        why = "PyTorch is not here to retrain it" if automatic else "--model or --candidate names another model"
        return Outcome(None, "demoted", why) if serving else Outcome(None)
    if reason := _obstacle(chosen, window, settings):
        return Outcome(None, "demoted" if serving else "not tried", reason)
    challenges = Challenges(store, window.until)
    last = challenges.latest()
    outdated = serving and (contest.adapted_by != NEVER or serving.basis.names != chosen.model.basis.names)
    if not outdated and (reason := _too_soon(last, window, contest.interval)):
        return Outcome(serving, "kept" if serving else "not tried", reason)
    # If the process dies from here on, that counts as a defeat, so that the next retrainings go through.
    challenges.record(defeat := Challenge(window.until, last.defeats + 1, last.learned_until))
    try:
        sample = replace(window, events=sample_keys([window.events], _MOST_EVENTS).events)
        return _contend(contest, sample, settings, challenges, defeat)
    except (ForeshockError, ImportError, OSError, RuntimeError, MemoryError) as error:
        return Outcome(None, "demoted" if serving else "refused", f"its training failed, with {error!r}")


def _contend(contest: Contest, window: Window, settings: Settings, past: Challenges, defeat: Challenge) -> Outcome:
    serving, times = contest.champion.network is not None, window.events.own.times
    cut = max(int(times[int((1 - JUDGED) * len(times))]), contest.adapted_by, defeat.learned_until)
    rival, trial = contest.rival(window.before(cut)), past.network() or contest.champion.network
    if not (trial and cut == defeat.learned_until and trial.basis.names == rival.model.basis.names):
        trial = learn_network(trial, rival, window.before(cut), settings)
    verdict = judge_network(rival, trial, window.as_seen_by(rival, settings), cut, settings)
    if not verdict.passed(serving):
        # One that is ahead, but not yet beyond noise, gets its next chance soon.
        lost = Challenge(defeat.until, 0 if verdict.is_ahead else defeat.defeats, cut)
        past.record(lost, replace(rival, network=trial))
        return Outcome(None, "demoted" if serving else "refused", str(verdict), verdict)
    network = learn_network(trial, contest.chosen, window, settings)
    past.record(Challenge(defeat.until, 0, window.until), replace(contest.chosen, network=network))
    return Outcome(network, "kept" if serving else "promoted", str(verdict), verdict)


def learn_network(start: PointProcess | None, fitted: Fitted, window: Window, settings: Settings) -> PointProcess:
    """With the model's labels. It raises no alert and must forecast in trouble too, so incidents are learned from."""
    log = window.as_seen_by(fitted, settings).log(settings, fitted.model.basis, incidents=True).of_known_labels()
    if log.scored.sum() < JUDGED * JUDGED * FEWEST_EVENTS:
        raise ForeshockError("too few events follow an earlier one of their key, and are not muted")
    budget = settings.train_time and settings.train_time / SECOND
    options = FitOptions(seed=settings.seed, device=settings.device, timezone=settings.timezone, time_budget=budget)
    return (start.refit if start else model_class(_KIND).fit)(log, options.within(0.5))


def _obstacle(chosen: Fitted, window: Window, settings: Settings) -> str | None:
    own, labels, most = window.events.own, len(chosen.model.basis.names), model_class(_KIND).max_labels
    events, keys = len(own) / window.coverage, len(np.unique(own.key_hashes)) / window.coverage
    too_fast = window.dated and events > _FASTEST * (window.until - int(own.times[0])) / SECOND
    state = keys * (_KEY_BYTES + _LABEL_BYTES * labels)
    obstacles = {
        "--neural-forecasts is never": settings.neural_forecasts == "never",
        "--forecast-every is never": settings.forecast_every == "never",
        "it could not honour --forbid": settings.forbid,
        f"it needs {FEWEST_EVENTS:,} events, and the window has {len(own):,}": len(own) < FEWEST_EVENTS,
        f"it takes {most:,} labels, and there are {labels:,}": labels > most,
        f"it would slow a stream of over {_FASTEST:,} events a second": too_fast,
        "there is too little memory": usable_memory() < max(_LEAST_MEMORY, state / _SHARE_OF_MEMORY),
    }
    return next((reason for reason, holds in obstacles.items() if holds), None)


def _too_soon(last: Challenge, window: Window, interval: int) -> str | None:
    """The pause doubles with each defeat."""
    if last.until == NEVER:
        return None
    pause = min(2**last.defeats, _LONGEST_PAUSE)
    if last.defeats and window.until - last.until < pause * interval:
        return f"the last one lost, so the next comes {pause} times --retrain-every after it"
    if (new := len(window.since(last.until - 1))) < JUDGED * FEWEST_EVENTS:
        return f"only {new:,} events have come since one was last judged"
    return None
