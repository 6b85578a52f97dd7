"""Commands that show and change which model a deployment serves."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from foreshock.basics.durations import DAY, describe_time
from foreshock.basics.errors import ForeshockError, InputError
from foreshock.cli.console import note, print_lines, print_table
from foreshock.cli.options import Settings, command, required_store

if TYPE_CHECKING:
    from foreshock.streams.engine.fitted import Fitted
    from foreshock.streams.store.registry import ModelChange, Registry

commands = typer.Typer()
models = typer.Typer(no_args_is_help=True, help="Show and change the models of a deployment, or of a run's folder.")
commands.add_typer(models, name="models")

_CHOICE = "A version in --store, or its first digits; or the folder of a saved model."


@command(models, "models list")
def list_models(settings: Settings) -> None:
    """Print the versions, oldest first, and the trainings that left none."""
    registry, serving = _deployment(settings)
    served = {change.version: change.serial for change in registry.history()}
    rows = [_summary(registry, version, serving, version in served) for version in registry.versions()]
    rows.sort(key=lambda row: (row[0], served.get(row[1], 0), row[1]))
    print_table(("Version", "Model", "Learned until", "Gain", "State"), [row[1:] for row in rows])
    for attempt in registry.attempts(latest=5):
        if attempt.version is None:
            note(f"A training ({attempt.trigger}) {attempt.outcome}: {attempt.detail}.")


@command(models, "models show")
def show(
    settings: Settings,
    model: Annotated[str, typer.Argument(metavar="[MODEL]", help=f"{_CHOICE} Default: the one serving.")] = "",
) -> None:
    """Print what a model learned as rules, with its budget and the gate's decision."""
    fitted, decision = _find(model, settings)
    origin, basis = fitted.origin, fitted.model.basis
    span = " to ".join(describe_time(time, basis.dated) for time in (origin.since, origin.until))
    a_day = fitted.pace.pages(fitted.budget) * DAY / max(fitted.pace.span, 1)
    lines = [
        f"{fitted.model.name} {fitted.version}",
        f"Learned from {origin.events:,} events with {len(basis.names):,} labels, {span}.",
        f"Held-out log-likelihood: {origin.log_likelihood:.4f} nats per event.",
        f"Its budget comes to {a_day:.3g} pages a day.",
        *(["A neural model beside it gives the forecasts; all else comes from the rules."] if fitted.network else []),
        *_decision_lines(decision),
    ]
    for label, rules in fitted.model.rules().items():
        lines += ["", label, *(f"  {rule}" for rule in rules)]
    print_lines(lines)


@command(models, "models promote")
def promote(model: Annotated[str, typer.Argument(metavar="MODEL", help=_CHOICE)], settings: Settings) -> None:
    """Serve this model, whatever the gate said."""
    registry, serving = _deployment(settings)
    fitted, _ = _find(model, settings)
    current = registry.description(serving.version)
    if (fitted.origin.ties, fitted.model.basis.dated) != (current["origin"]["ties"], current["model"]["dated"]):
        raise InputError(f"{model} differs from the serving model in --ties, or in whether its times are dates")
    if fitted.version not in registry.versions():
        registry.add(fitted)
    _serve(registry, serving, fitted.version, "operator", settings.hold)


@command(models, "models rollback")
def rollback(settings: Settings) -> None:
    """Return to the model that served before, and hold it until `models resume`."""
    from foreshock.streams.store.registry import ROLLBACK

    registry, serving = _deployment(settings)
    if (version := registry.earlier_version()) is None:
        raise InputError(f"no model served before {serving.version}, or none that is still kept")
    _serve(registry, serving, registry.load(version).version, ROLLBACK, held=True)


@command(models, "models resume")
def resume(settings: Settings) -> None:
    """Lift a hold, so that retraining may replace the serving model again."""
    registry, serving = _deployment(settings)
    if not serving.held:
        raise InputError(f"the serving model, {serving.version}, is not held")
    _serve(registry, serving, serving.version, "resumed", held=False)


@command(models, "models retrain")
def retrain(settings: Settings) -> None:
    """Ask for a retraining now. The next trainer to look takes it up, and the gate judges it as usual."""
    _deployment(settings)[0].requested = True
    note("Asked for a retraining. `foreshock models list` will show how it ended.")


def _deployment(settings: Settings) -> tuple["Registry", "ModelChange"]:
    from foreshock.streams.store.registry import Registry

    registry = Registry(required_store(settings))
    if (serving := registry.serving()) is None:
        raise InputError(f"{settings.store} has no model yet; --store takes a deployment's store or a run's --out")
    return registry, serving


def _find(model: str, settings: Settings) -> tuple["Fitted", dict[str, Any] | None]:
    from foreshock.connectors.store import Store
    from foreshock.streams.store.model_folders import load_model

    if model and (settings.store is None or Store(model).list("")):
        return load_model(model), None
    registry, serving = _deployment(settings)
    version = registry.resolve(model) if model else serving.version
    return registry.load(version), registry.decision(version)


def _serve(registry: "Registry", current: "ModelChange", version: str, reason: str, held: bool) -> None:
    if not registry.serve(version, reason, after=current, held=held, judged_until=current.judged_until):
        raise ForeshockError("the serving model has just changed; look at `foreshock models list`, then try again")
    note(f"Serving {version}" + (", held until `foreshock models resume`." if held else "."))


def _summary(registry: "Registry", version: str, serving: "ModelChange", served: bool) -> tuple[Any, ...]:
    """A time to sort by, then the cells."""
    try:
        described, decision = registry.description(version), registry.decision(version)
        name, until, dated = described["model"]["name"], described["origin"]["until"], described["model"]["dated"]
    except (ForeshockError, KeyError, TypeError):
        return 0, version, "", "", "", "damaged"
    name += " + neural" * ("network" in described)
    judged = decision and "renewal" not in decision
    gain = f"{decision['gain']:+.4f} ± {decision['standard_error']:.4f}" if decision and judged else ""
    state = "serving" + ", held" * serving.held if version == serving.version else "served" if served else "refused"
    return until, version, name, describe_time(until, dated), gain, state


def _decision_lines(decision: dict[str, Any] | None) -> list[str]:
    if decision is None:
        return []
    gain = f"{decision['gain']:+.4f} ± {decision['standard_error']:.4f} nats per event on {decision['events']:,} events"
    verdict = "passed" if decision["passed"] else "refused"
    verdict = "the rules stay, since their challenger was refused" if "renewal" in decision else verdict
    verdict += f" ({decision['rule']})" if "rule" in decision else ""
    lines = [f"Gate ({decision['trigger']}): {verdict}, with {gain} against {decision['champion_version']}."]
    for change, edges in (decision["graph"] or {}).items():
        if edges:
            lines.append(f"Edges {change}: {', '.join(f'{cause} → {effect}' for cause, effect in edges)}.")
    return lines + ([f"Forecasts: {decision['neural']['detail']}."] if "neural" in decision else [])
