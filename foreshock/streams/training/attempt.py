"""One training, from snapshots to the registry. It runs in a child process, which may crash or be killed."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from threading import Thread
from typing import NamedTuple

import numpy as np

from foreshock.basics.durations import FOREVER, NEVER
from foreshock.basics.errors import ForeshockError
from foreshock.connectors.fleets import Fleets
from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.domain.fleet import Fleet
from foreshock.models.contract import AdaptiveModel, PointProcess
from foreshock.models.log import EventLog
from foreshock.models.registry import model_class
from foreshock.settings import Settings, make_settings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.store.registry import Attempt, ModelChange, Registry
from foreshock.streams.training.change import Change, find_change, follow_change
from foreshock.streams.training.fitting import FEWEST_EVENTS, fit_options, learnable, train
from foreshock.streams.training.gate import JUDGED, Verdict, graph_changes, judge, judge_counts
from foreshock.streams.training.network_challenge import Contest, Outcome, challenge
from foreshock.streams.training.risk_gate import renewed_risks
from foreshock.streams.training.window import Window

_TRIAL_TIME = 1 / 3
"""The share of `--train-time` for each trial."""


@dataclass(frozen=True)
class Job:
    trigger: str
    until: int
    retrain_every: int


class _Trial(NamedTuple):
    """A way to learn, and how a model that it made of the earlier events did on the later ones."""

    settings: Settings
    change: Change | None
    verdict: Verdict
    start: PointProcess | None
    """What the fit of the whole window begins from."""
    model: PointProcess


def attempt(job: Job, settings: Settings, store: Store) -> Attempt:
    registry, snapshots = Registry(store), Snapshots(store)
    fleet = Fleets(store).in_force()
    serving, first = registry.serving(), registry.serving(0)
    if serving is None or first is None:
        log = Window.read(snapshots, NEVER, job.until, fleet).believed(settings).log(settings, incidents=True)
        fitted = train(log, settings, unattended=True, fleet=fleet)
        registry.add(fitted)
        promoted = registry.serve(fitted.version, "warm-up", after=None, judged_until=job.until)
        return Attempt(job.until, job.trigger, "promoted" if promoted else "refused", "the first model", fitted.version)

    # The first model's memory sets the window, so that windows do not grow from one model to the next.
    usual = max(registry.description(first.version)["pace"]["memory"], job.retrain_every % FOREVER)
    window = Window.read(snapshots, max(job.until - (settings.retrain_window or 2 * usual), NEVER), job.until, fleet)
    champion = registry.load(serving.version)
    window = window.as_seen_by(champion, settings)
    if (unseen := len(window.since(champion.origin.until))) < 2 * FEWEST_EVENTS:
        return Attempt(job.until, job.trigger, "refused", f"only {unseen} events are new to the serving model")
    shift = find_change(champion.model, window.log(settings, champion.model.basis, incidents=True))
    if shift is not None and job.until - shift > min(job.retrain_every // 2, champion.scales.new_normal_after):
        window = window.accepting(shift)
    log = window.log(settings, champion.model.basis, incidents=False)
    change = find_change(champion.model, log)
    cut = _cut(log, champion.origin.until, change)
    own_kind = "auto" if champion.chain else champion.model.name
    names = settings.candidate or (own_kind if settings.names_saved_model else settings.model,)
    trials = [trial for name in names for trial in _trials(champion, window, cut, change, settings.changed(model=name))]
    best = max(trials, key=lambda trial: trial.verdict.gain)
    verdict, challenger = judge_counts(best.verdict, champion, best.model, window, cut, settings.count_over), champion
    # Learning from the whole window and calibrating are most of the cost, so they need a use.
    renews = settings.target or settings.incidents or not champion.volumes.keys
    if is_kept := verdict.passed or renews or job.trigger == "request":
        challenger = _challenger(champion, window, best, fleet)
        since = max(champion.origin.until, serving.judged_until or NEVER, int(window.events.times[0]))
        challenger = replace(challenger, risks=renewed_risks(champion, challenger, window, since, settings, fleet))
    contest = _contest(job, champion, challenger if verdict.passed else champion, best, cut, fleet)
    neural = challenge(contest, window, settings, store, automatic=names == ("auto",))
    challenger = replace(challenger, network=neural.network if verdict.passed else None)
    decision = {
        "trigger": job.trigger,
        "champion_version": champion.version,
        "change": best.change and best.change.time,
        "judged_since": cut,
        "judged_until": job.until,
        **asdict(verdict),
        "gain": verdict.gain,
        "passed": bool(verdict.passed),
        "rule": verdict.rule,
        "candidates": {name: max(t.verdict.gain for t in trials if t.settings.model == name) for name in names},
        "graph": graph_changes(champion.model, challenger.model),
        **({"neural": neural.figures} if neural.state else {}),
    }
    if is_kept:
        registry.add(challenger, decision)
    news = f"; {neural}" if neural.state not in ("", "not tried") else ""
    if verdict.passed:
        return _promote(job, registry, serving, challenger, f"{verdict}{news}")
    chosen, parts = _renewed(champion, challenger, neural)
    if not parts:
        return Attempt(job.until, job.trigger, "refused", f"{verdict}{news}", challenger.version if is_kept else None)
    # A version that has served before keeps the decision that it has.
    is_news = neural.state and chosen.version not in registry.versions()
    registry.add(chosen, decision | {"renewal": True, "graph": None} if is_news else None)
    detail = f"new {' and '.join(parts)} alone, since the model is {verdict}{news}"
    return _promote(job, registry, serving, chosen, detail)


def _cut(log: EventLog, learned_until: int, change: int | None) -> int:
    """Where judging begins. What is new to the champion, or follows a change, is shared by both sides."""
    times = np.sort(log.times[log.scored])
    new = times[times > (learned_until if change is None else max(learned_until, change))]
    if len(new) < FEWEST_EVENTS:
        raise ForeshockError("nearly all the latest events were muted or alerting, so there is nothing to judge on")
    return int(max(times[int((1 - JUDGED) * len(times))], new[len(new) // 2]))


def _trials(champion: Fitted, window: Window, cut: int, change: int | None, settings: Settings) -> Iterator[_Trial]:
    """A model of the events before the cut; and after a change, also those that go by what followed it."""
    log = learnable(window.before(cut).log(settings, incidents=False), settings)
    options = fit_options(settings, log.names, unattended=True).within(_TRIAL_TIME)
    start = _start(champion, settings, log, change)
    model = (start.refit if start else model_class(settings.model).fit)(log, options)
    start = model if settings.model == "auto" else start  # The family that was judged is the one to serve.
    old, new = (window.log(settings, each.basis, incidents=False).since(cut - 1) for each in (champion.model, model))
    yield _Trial(settings, None, judge(champion.model, old, model, new), start, model)
    if change is None or log.since(change).scored.sum() < FEWEST_EVENTS:
        return
    # A few hours must not replace what weeks have shown of the cycles, and the gate could not tell.
    shows_cycles = window.until - change >= 2 * champion.volumes.longest_cycle
    for afresh in (False, True) if shows_cycles and isinstance(model, AdaptiveModel) else (False,):
        changed = follow_change(model, log, Change(change, afresh), options)
        yield _Trial(settings, Change(change, afresh), judge(champion.model, old, changed, new), start, changed)


def _challenger(champion: Fitted, window: Window, trial: _Trial, fleet: Fleet) -> Fitted:
    """The trial's method, applied to the whole window."""
    settings = trial.settings
    if settings.false_alarms is None:
        settings = settings.model_copy(update={"false_alarms": champion.budget})
    log, whole = window.log(settings, incidents=False), window.log(settings, incidents=True)
    start, bucket = trial.start, champion.volumes.width
    fitted = train(
        log, settings, start=start, whole=whole, change=trial.change, unattended=True, fleet=fleet, bucket=bucket
    )
    # Drift is a fall from this figure, so it must be of the stream as it is now.
    origin = fitted.origin if trial.change is None else replace(fitted.origin, log_likelihood=trial.verdict.challenger)
    origin = replace(origin, former_templates=champion.origin.former_templates)
    # A window holds few incidents, so what earlier ones taught stays.
    rules = {rule.name: rule for rule in (*fitted.rules, *champion.rules)}
    importance = fitted.importance | champion.importance
    return replace(fitted, origin=origin, rules=tuple(rules[name] for name in sorted(rules)), importance=importance)


def _contest(job: Job, champion: Fitted, chosen: Fitted, trial: _Trial, cut: int, fleet: Fleet) -> Contest:
    """What a network must beat is learned afresh, since the trial may have seen the events that they are judged on."""
    change, bare = None if chosen is champion else trial.change, {"target": (), "incidents": None}
    afresh = trial._replace(settings=trial.settings.model_copy(update=bare), change=change, start=None)
    method = partial(_challenger, champion, trial=afresh, fleet=fleet)
    interval = 0 if job.trigger == "request" else job.retrain_every % FOREVER
    return Contest(champion, chosen, method, cut if change else NEVER, interval)


def _start(champion: Fitted, settings: Settings, log: EventLog, change: int | None) -> PointProcess | None:
    """`auto` chooses afresh if the stream has changed, or if there is now far more to choose on."""
    model = champion.model
    if settings.model != "auto":
        return model if model.name == settings.model else None
    settled = change is None and log.counts.sum() <= 2 * model.basis.counts.sum()
    return model if settled and (model.name == "auto" or champion.chain) else None


def _renewed(champion: Fitted, challenger: Fitted, neural: Outcome) -> tuple[Fitted, list[str]]:
    """A champion that stays still takes what does not rest on the model. Also gives the names of those parts."""
    chosen, parts = champion, []
    if any(risk is not champion.risks.get(name) for name, risk in challenger.risks.items()):
        chosen, parts = replace(chosen, risks=challenger.risks), ["risks"]
    if challenger.volumes.keys and not champion.volumes.keys:
        chosen = replace(chosen, volumes=challenger.volumes)
        parts.append("detectors")
    if set(challenger.rules) != set(champion.rules) or challenger.importance != champion.importance:
        chosen = replace(chosen, rules=challenger.rules, importance=challenger.importance)
        parts.append("lessons of known incidents")
    if neural.network is not champion.network:
        chosen = replace(chosen, network=neural.network)
        parts.append("forecasts")
    return chosen, parts


def _promote(job: Job, registry: Registry, serving: ModelChange, chosen: Fitted, detail: str) -> Attempt:
    if serving.held:
        outcome, detail = "refused", f"the serving model is held; otherwise {detail}"
    elif registry.serve(chosen.version, job.trigger, after=serving, judged_until=job.until):
        outcome = "promoted"
    else:
        outcome, detail = "refused", "the serving model changed during training"
    return Attempt(job.until, job.trigger, outcome, detail, chosen.version)


def _end_with_parent() -> None:
    """It holds our standard input open for as long as it lives."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    """Take the job on standard input, so that no secret shows in the list of processes."""
    order = json.loads(sys.stdin.readline())
    Thread(target=_end_with_parent, daemon=True).start()
    registry = Registry(Store(order["store"]))
    try:
        registry.record(attempt(Job(**order["job"]), make_settings(**order["settings"]), registry.store))
        registry.prune()
    except ForeshockError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
