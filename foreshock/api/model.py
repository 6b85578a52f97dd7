"""A fitted model, as users hold it."""

import os

import polars as pl

from foreshock.api.events import Events, Time
from foreshock.api.options import settings_from
from foreshock.errors import InputError
from foreshock.models.contract import Edge
from foreshock.models.evaluation import Evaluation, evaluate
from foreshock.models.graphs.mixed import DependencyGraph
from foreshock.settings.fitting import Fitting
from foreshock.streams.fitted import Fitted, load_model, save_model
from foreshock.streams.starting import check_fits
from foreshock.streams.training import train

_EDGE_TYPES = pl.String, pl.String, pl.Float64, pl.Boolean, pl.Int64, pl.Float64, pl.Float64, pl.Float64


class Model:
    """A calibrated model. `fit` and `load` make one, and it never changes."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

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
        return list(self._fitted.model.basis.names)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the folder that `load` and `--model` take."""
        save_model(self._fitted, os.fspath(folder))

    def evaluate(self, events: Events, since: Time | None = None) -> Evaluation:
        """Its fit to these events, with no online learning. Those before `since` are history only."""
        check_fits(self._fitted, events._settings, events._clock.dated)
        log = events._log(self._fitted.model.basis)
        return evaluate(self._fitted.model, log if since is None else log.since(events._parse(since, "since") - 1))

    def rules(self) -> dict[str, list[str]]:
        """What it learned, as sentences for each label."""
        return self._fitted.model.rules()

    def edges(self) -> pl.DataFrame:
        """The columns of `foreshock graph --all`: selected edges, then rejected candidates."""
        return edge_table(self._edges())

    def graph(self) -> DependencyGraph:
        """The selected edges, to be questioned."""
        return DependencyGraph.from_edges(self._edges(), self.labels)

    def _edges(self) -> list[Edge]:
        if (edges := self._fitted.model.edges()) is None:
            raise InputError(f"the model {self.name} has no graph")
        return edges


def fit(events: Events, model: str = "auto", **options: object) -> Model:
    """Learn and calibrate a model. The options are those of `foreshock fit`."""
    settings = settings_from(options | {"model": model}, Fitting, "target", "horizon", base=events._settings)
    return Model(train(events._log(), settings))


def load(folder: str | os.PathLike[str]) -> Model:
    """Open a saved model. Nothing in it is run as code."""
    return Model(load_model(os.fspath(folder)))


def edge_table(edges: list[Edge]) -> pl.DataFrame:
    table = pl.DataFrame(edges, dict(zip(Edge._fields, _EDGE_TYPES, strict=True)), orient="row")
    return table.sort("selected", "score", descending=True, maintain_order=True)
