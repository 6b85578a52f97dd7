"""Options of the count feed."""

from typing import Self

from pydantic import model_validator

from foreshock.settings.fields import PositiveDuration, Repeatable
from foreshock.settings.options import STREAMS, Group, Topic, Use, option

_MOST_ROUNDS_TO_A_HORIZON = 10_000


class Counting(Group):
    use = Use(Topic.COUNTS, (*STREAMS, "trainer", "Monitor"))

    count_over: Repeatable[PositiveDuration] = option(
        (), "Forecast how many events each key, each group and the fleet will have in this time.", "DURATION"
    )
    count_every: PositiveDuration | None = option(
        None, "Event time between forecasts of counts. Default: the shortest --count-over.", "DURATION"
    )

    @property
    def count_interval(self) -> int:
        """For settings that have a horizon."""
        return self.count_every or min(self.count_over)

    @model_validator(mode="after")
    def _check_counting(self) -> Self:
        if self.count_every and not self.count_over:
            raise ValueError("--count-every needs a --count-over, like 1d, to say how far ahead to count")
        if self.count_over and max(self.count_over) > _MOST_ROUNDS_TO_A_HORIZON * self.count_interval:
            raise ValueError(
                f"--count-every may be at most {_MOST_ROUNDS_TO_A_HORIZON:,} times shorter than --count-over"
            )
        return self
