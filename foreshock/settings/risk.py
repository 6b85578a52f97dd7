"""Options of failure risk."""

from typing import Self

from pydantic import model_validator

from foreshock.settings.fields import PositiveDuration, Repeatable
from foreshock.settings.options import STREAMS, Group, Topic, Use, option

_ROUNDS_TO_A_HORIZON = 4
_MOST_ROUNDS_TO_A_HORIZON = 10_000


class Risk(Group):
    use = Use(Topic.RISK, (*STREAMS, "trainer", "backtest", "Monitor"))

    target: Repeatable[str] = option(
        (), "Labels whose risk is wanted. Each GLOB gets a risk of its own.", "GLOB", also=("fit",)
    )
    horizon: Repeatable[PositiveDuration] = option((), "How far ahead a risk looks.", "DURATION", also=("fit",))
    risk_every: PositiveDuration | None = option(
        None, "Event time between risks. Default: a quarter of the shortest horizon.", "DURATION"
    )
    risk_threshold: float | None = option(
        None,
        "Alert and page at this risk. Default: it follows the risks, and the budget bounds pages.",
        "P",
        gt=0,
        le=1,
    )

    @property
    def risk_interval(self) -> int:
        """For settings that have a horizon."""
        return self.risk_every or max(min(self.horizon) // _ROUNDS_TO_A_HORIZON, 1)

    @model_validator(mode="after")
    def _check_risk(self) -> Self:
        if self.target and not self.horizon:
            raise ValueError("--target needs a --horizon, like 48h, to say how far ahead to look")
        if self.horizon and not self.target:
            raise ValueError("--horizon needs a --target, like 'failure_*', to say which labels to look out for")
        if self.horizon and min(self.horizon) > _MOST_ROUNDS_TO_A_HORIZON * self.risk_interval:
            raise ValueError(f"--risk-every may be at most {_MOST_ROUNDS_TO_A_HORIZON:,} times shorter than --horizon")
        return self


class Backtesting(Risk):
    use = Use(Topic.RISK, ("backtest",))

    top: int | None = option(
        None, "Also say what visiting this many of the riskiest keys each round would catch.", ge=1
    )
    visit_cost: float | None = option(
        None, "What a visit costs. With --failure-cost it chooses the threshold.", gt=0, lt=1e18
    )
    failure_cost: float | None = option(None, "What a failure costs that no visit prevented.", gt=0, lt=1e18)

    @model_validator(mode="after")
    def _both_costs(self) -> Self:
        if (self.visit_cost is None) != (self.failure_cost is None):
            raise ValueError("--visit-cost and --failure-cost go together")
        return self
