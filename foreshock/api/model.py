"""Models and graphs, as users hold them."""

import os
from dataclasses import fields

from foreshock.api.events import Events, Source, Time, as_events, events_for
from foreshock.api.feedback import FEEDBACK
from foreshock.api.options import Options, settings_from, split_reading
from foreshock.basics.durations import SECOND
from foreshock.basics.errors import InputError
from foreshock.connectors.rules import as_toml
from foreshock.models.derived.evaluation import Evaluation, evaluate
from foreshock.models.discovery import discovery
from foreshock.models.discovery.mixed import Graph, graph_of_model
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.risk.estimator import Estimator
from foreshock.streams.store.model_folders import load_model, save_model
from foreshock.streams.training.fitting import fit_options, train
from foreshock.streams.training.fleet_checks import known_beforehand
from foreshock.streams.training.saved_models import check_topology


class Model:
    """A calibrated model. `fit` and `load` make one, and it never changes."""

    def __init__(self, fitted: Fitted, reading: Options | None = None) -> None:
        self._fitted, self._reading = fitted, reading or {}
        """Frames are read like the one that it learned from. A saved model does not keep that."""

    def __repr__(self) -> str:
        return f"<Model {self.name} {self.version}>"

    @property
    def name(self) -> str:
        return self._fitted.model.name

    @property
    def version(self) -> str:
        """A digest of its content, which its records carry as `model`."""
        return self._fitted.version

    @property
    def labels(self) -> list[str]:
        return list(self._fitted.model.basis.names[: self._fitted.model.basis.own])

    @property
    def risk_thresholds(self) -> dict[tuple[str, float], float]:
        """Where the default threshold starts, for each target and horizon (in seconds) that it has learned."""
        learned = map(Estimator.from_parts, self._fitted.risks.values())
        return {(each.features.target, each.horizon / SECOND): each.threshold for each in learned}

    @property
    def paging_rules(self) -> str:
        """The rules that it learned from known incidents, as the TOML that `rules=` and `--rules` take."""
        return as_toml(self._fitted.rules)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the folder that `load` and `--model` take."""
        save_model(self._fitted, os.fspath(folder))

    def evaluate(self, events: Events | Source, since: Time | None = None, **options: object) -> Evaluation:
        """Its fit to these events, with no online learning. Those before `since` are history only.

        The options are those of the fleet, such as `topology`, and for a frame those of reading.
        """
        reading, options = split_reading(options)
        if not (events := events_for(self._fitted, events, self._reading | reading)):
            raise InputError("there are no events to evaluate")
        check_topology(self._fitted, fleet := events._fleet(settings_from(options, "evaluate")))
        log = events._log(fleet, events._settings, self._fitted)
        log = log if since is None else log.since(events._parse(since, "since") - 1)
        return evaluate(self._fitted.model, log, self._fitted.chain, self._fitted.network)

    def rules(self) -> dict[str, list[str]]:
        """What it learned, as sentences for each label."""
        return self._fitted.model.rules()

    def graph(self) -> Graph:
        """Which labels change the rate of which."""
        return graph_of_model(self._fitted.model)


def fit(events: Events | Source, model: str = "auto", **options: object) -> Model:
    """Learn and calibrate a model. The options are those of `foreshock fit`."""
    events, options = as_events(events, options)
    settings = settings_from(options | {"model": model}, "fit", base=events._settings)
    fleet = known_beforehand(events._fleet(settings), [events._table], settings)
    return Model(train(events._log(fleet, settings), settings, FEEDBACK, fleet=fleet), events._reading)


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a saved model. Nothing in it is run as code."""
    return Model(load_model(os.fspath(folder)))


def discover(events: Events | Source, **options: object) -> Graph:
    """The graph straight from a log. The options are those of `foreshock discover`."""
    events, options = as_events(events, options)
    settings = settings_from(options, "discover", base=events._settings)
    log = events._log(events._fleet(settings), settings)
    plan = discovery.Plan(**{field.name: getattr(settings, field.name) for field in fields(discovery.Plan)})
    return discovery.discover(log, fit_options(settings, log.names, FEEDBACK), plan)
