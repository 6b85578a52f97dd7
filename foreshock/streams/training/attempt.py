"""One training, from snapshots to the registry. It runs in a child process, which may crash or be killed."""

import json
import sys
from dataclasses import asdict, dataclass, replace

from foreshock.connectors.snapshots import Snapshots
from foreshock.connectors.store import Store
from foreshock.durations import FOREVER, NEVER
from foreshock.errors import ForeshockError
from foreshock.settings import Settings, make_settings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.store.registry import Attempt, ModelChange, Registry
from foreshock.streams.training.fitting import FEWEST_EVENTS, train
from foreshock.streams.training.gate import Verdict, graph_changes, judge
from foreshock.streams.training.risk_gate import with_best_risks
from foreshock.streams.training.window import Window

_JUDGED = 0.25
"""The most of the window that is kept from the challenger to judge it on."""
_REAL = 2
"""What scores this many times the serving threshold is no false alarm, so an outage cannot dull the next model."""


@dataclass(frozen=True)
class Job:
    trigger: str
    until: int
    retrain_every: int


def attempt(job: Job, settings: Settings, store: Store) -> Attempt:
    registry, snapshots = Registry(store), Snapshots(store)
    serving, first = registry.serving(), registry.serving(0)
    if serving is None or first is None:
        log = Window.read(snapshots, NEVER, job.until).log(settings, incidents=True)
        fitted = train(log, settings, unattended=True)
        registry.add(fitted)
        promoted = registry.serve(fitted.version, "warm-up", after=None, judged_until=job.until)
        return Attempt(job.until, job.trigger, "promoted" if promoted else "refused", "the first model", fitted.version)

    # The first model's memory sets the window, so that windows do not grow from one model to the next.
    usual = max(registry.description(first.version)["pace"]["memory"], job.retrain_every % FOREVER)
    window = Window.read(snapshots, max(job.until - (settings.retrain_window or 2 * usual), NEVER), job.until)
    champion, times = registry.load(serving.version), window.events["time"]
    cut = max(times[int((1 - _JUDGED) * len(times))] if len(times) else NEVER, champion.origin.until + 1)
    if (unseen := int((times >= cut).sum())) < FEWEST_EVENTS:
        return Attempt(job.until, job.trigger, "refused", f"only {unseen} events are new to the serving model")
    names = settings.candidate or (champion.model.name if settings.names_saved_model else settings.model,)
    entries = [_challenge(champion, window, cut, settings.changed(model=name)) for name in names]
    best, verdict = max(entries, key=lambda entry: entry[1].gain)
    decision = {
        "trigger": job.trigger,
        "champion_version": champion.version,
        "judged_since": cut,
        "judged_until": job.until,
        **asdict(verdict),
        "gain": verdict.gain,
        "passed": bool(verdict.passed),
        "candidates": {fitted.model.name: its.gain for fitted, its in entries},
        "graph": graph_changes(champion.model, best.model),
    }
    registry.add(best, decision)
    return _promote(job, registry, serving, best, verdict)


def _challenge(champion: Fitted, window: Window, cut: int, settings: Settings) -> tuple[Fitted, Verdict]:
    past = window.before(cut)
    if "false_alarms" not in settings.model_fields_set:
        settings = settings.model_copy(update={"false_alarms": champion.budget})
    # `auto` is to choose afresh, so it never starts from the champion.
    start = champion.model if champion.model.name == settings.model != "auto" else None
    log, whole = past.log(settings, incidents=False), past.log(settings, incidents=True)
    challenger = train(log, settings, start=start, whole=whole, unattended=True)
    ceilings = {kind: _REAL * score for kind, score in champion.calibration.thresholds(challenger.budget).items()}
    challenger = replace(challenger, calibration=challenger.calibration.below(ceilings))
    old, new = (window.log(settings, f.model.basis, incidents=False).since(cut - 1) for f in (champion, challenger))
    if old.scored.sum() < FEWEST_EVENTS:
        raise ForeshockError("nearly all the latest events were muted or alerting, so there is nothing to judge on")
    verdict = judge(champion.model, old, challenger.model, new)
    unseen = window.log(settings, incidents=True).since(cut - 1) if settings.target else new
    challenger, improved = with_best_risks(champion, challenger, unseen, settings)
    return challenger, replace(verdict, better_risks=tuple(improved))


def _promote(job: Job, registry: Registry, serving: ModelChange, challenger: Fitted, verdict: Verdict) -> Attempt:
    if not verdict.passed:
        outcome, detail = "refused", f"no better beyond noise: {verdict}"
    elif serving.held:
        outcome, detail = "refused", f"better, but the serving model is held: {verdict}"
    elif registry.serve(challenger.version, job.trigger, after=serving, judged_until=job.until):
        outcome, detail = "promoted", str(verdict)
    else:
        outcome, detail = "refused", "the serving model changed during training"
    return Attempt(job.until, job.trigger, outcome, detail, challenger.version)


def main() -> None:
    """Take the job on standard input, so that no secret shows in the list of processes."""
    order = json.load(sys.stdin)
    store = Store(order["store"])
    try:
        Registry(store).record(attempt(Job(**order["job"]), make_settings(**order["settings"]), store))
    except ForeshockError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
