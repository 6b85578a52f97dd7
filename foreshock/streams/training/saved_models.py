"""The saved model that a stream may start from."""

import logging
from difflib import get_close_matches

from foreshock.connectors.fleets import Fleets
from foreshock.connectors.holidays import read_holidays
from foreshock.connectors.store import Store
from foreshock.errors import InputError
from foreshock.fleet import Fleet
from foreshock.models.registry import MODELS, model_class
from foreshock.settings.parts import TrainingSettings
from foreshock.settings.reading import Observation
from foreshock.settings.risk import Risk
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.questions import check_targets, questions
from foreshock.streams.store.model_folders import load_model
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.schedule import Schedule


def saved_model(settings: TrainingSettings, fleet: Fleet, dated: bool | None = None) -> Fitted | None:
    """The model in the folder that `--model` names, or None if it names a kind of model."""
    for name in settings.candidate:
        model_class(name)
    if settings.holidays:
        read_holidays(settings.holidays)
    if not settings.names_saved_model:
        model_class(settings.model)
        return None
    if not Store(settings.model).list(""):
        near = get_close_matches(settings.model, MODELS, n=1)
        hint = f"did you mean {near[0]}?" if near else f"the names are {', '.join(MODELS)}"
        raise InputError(f"--model: {settings.model!r} is neither a saved model nor a model's name; {hint}")
    fitted = load_model(settings.model)
    check_fits(fitted, settings, dated)
    check_risks(fitted, settings)
    check_topology(fitted, fleet)
    return fitted


def check_fits(fitted: Fitted, settings: Observation, dated: bool | None) -> None:
    """Refuse events that are read otherwise than those that the model learned from."""
    if fitted.origin.ties != settings.ties:
        raise InputError(f"the model was fitted with --ties {fitted.origin.ties}, and must be used with it")
    if dated is not None and dated != fitted.model.basis.dated:
        clocks = "times on a clock of their own", "dates"
        raise InputError(f"the model learned from {clocks[not dated]}, but this log has {clocks[dated]}")


def check_topology(fitted: Fitted, fleet: Fleet) -> None:
    if fitted.model.basis.context and fleet.links.is_empty():
        raise InputError("the model learned from the events of linked keys, so it needs a --topology")


def check_risks(saved: Fitted, settings: Risk) -> None:
    """Refuse a target that the model has no label for, and warn of risks that it was not fitted for."""
    check_targets(saved.model.basis.names, settings)
    for question in questions(settings):
        if question.name not in saved.risks:
            logging.getLogger(__name__).warning(
                "The model has not learned the risk of %s, so that is simulated from its rates, which is slower "
                "and often less sharp. To learn it, give `foreshock fit` this --target and --horizon.",
                question,
            )


def start_live(registry: Registry, settings: TrainingSettings, schedule: Schedule, fleet: Fleet) -> None:
    """See that a live stream has a model, or a warm-up to make one. A store that has a model keeps it."""
    if serving := registry.serving():
        check_topology(registry.load(serving.version), fleet)
    if given := saved_model(settings, fleet):
        registry.start_with(given, "given")
    elif registry.serving() is None and schedule.warmup_length is None and schedule.warmup_end is None:
        raise InputError("a live source needs a saved --model, or a --warmup that is a duration or a time")
    Fleets(registry.store).put_in_force(fleet)
