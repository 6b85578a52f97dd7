"""Options that shape a model."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator

from foreshock.basics.durations import is_duration, parse_duration
from foreshock.models.registry import MODELS
from foreshock.settings.fields import PositiveDuration, Repeatable
from foreshock.settings.options import STREAMS, Group, Topic, Use, option

_LEARNERS = *STREAMS, "trainer", "fit"


class Budget(NamedTuple):
    """Pages allowed: `count` for each event, or in each `period` where there is one."""

    count: float  # type: ignore[assignment]
    period: int | None = None


def _budget(value: object) -> Budget | None:
    if value is None:
        return None
    count, per, period = str(value).partition("/")
    try:
        budget = Budget(float(count), parse_duration(period if is_duration(period) else f"1{period}") if per else None)
        if 0 < budget.count < (float("inf") if budget.period else 1) and budget.period != 0:
            return budget
    except ValueError:
        pass
    raise ValueError(f"{value!r} is neither a share of events, like 0.001, nor a number per time, like 2/d")


def _pair(separator: str, example: str) -> BeforeValidator:
    def parse(value: object) -> tuple[str, str]:
        left, _, right = (part.strip() for part in str(value).partition(separator))
        if not left or not right:
            raise ValueError(f"{value!r} is not of the form {example}")
        return left, right

    return BeforeValidator(parse)


_Edge = Annotated[tuple[str, str], _pair("->", "'cause->effect'")]
_Assignment = Annotated[tuple[str, str], _pair("=", "name=value")]


class Constraints(Group):
    use = Use(Topic.MODEL, (*_LEARNERS, "discover"))

    max_parents: int | None = option(None, "The most causes that a label may have.", ge=0)
    forbid: Repeatable[_Edge] = option((), "An edge that must not be learned; globs allowed.", "'CAUSE->EFFECT'")
    require: Repeatable[_Edge] = option((), "An edge that must be in the model; globs allowed.", "'CAUSE->EFFECT'")


class BudgetAndSeed(Group):
    use = Use(Topic.MODEL, (*_LEARNERS, "Monitor"))

    false_alarms: Annotated[Budget | None, BeforeValidator(_budget)] = option(
        None,
        "False pages allowed: per event like 0.001, or per time like 2/d. Default: whichever of those is fewer.",
        "SHARE|RATE",
    )
    seed: int = option(0, "Seed of everything that is random.", ge=0, also=("demo", "simulate", "backtest", "discover"))


class Fitting(BudgetAndSeed, Constraints):
    use = Use(Topic.MODEL, _LEARNERS)

    model: str = option("auto", "A model's name, or the folder of a saved model.", "NAME|MODEL", also=("backtest",))
    model_option: Repeatable[_Assignment] = option(
        (), "A setting of the chosen model.", "NAME=VALUE", also=("discover",)
    )
    train_time: PositiveDuration | None = option(None, "Stop training a neural model after this long.", "DURATION")
    holidays: str | None = option(
        None, "Days that follow Sunday's cycle: a country like DE or US-NY, or a file of dates.", "COUNTRY|FILE"
    )
    incidents: Path | None = option(
        None,
        "A table of known incidents: `start`, `end`, optionally `key`.",
        "FILE",
        also=("score",),
        shapes_result=False,
    )
    device: Literal["auto", "cpu", "cuda"] = option(
        "auto", "Where neural models train.", also=("discover",), shapes_result=False
    )

    @property
    def names_saved_model(self) -> bool:
        """Whether `--model` is a folder. One that is named like a model must be written `./pgem`."""
        return self.model not in MODELS
