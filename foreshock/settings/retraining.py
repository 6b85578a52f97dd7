"""Options of snapshots and retraining."""

from typing import Literal

from foreshock.settings.fields import PositiveDuration, Repeatable
from foreshock.settings.options import STREAMS, Group, Topic, Use, option


class Retraining(Group):
    use = Use(Topic.RETRAINING, (*STREAMS, "trainer"))

    retrain_every: Literal["never"] | PositiveDuration | None = option(
        None, "Event time between retrainings. Default: never for files, 1d live.", "DURATION|never", also=("backtest",)
    )
    retrain_window: PositiveDuration | None = option(
        None, "How much of the past to retrain on. Default: twice the warm-up, or two retrainings.", "DURATION"
    )
    candidate: Repeatable[str] = option((), "A model to try when retraining. Default: the one --model names.", "NAME")
    neural_forecasts: Literal["auto", "never"] = option(
        "auto", "Whether retraining tries a neural model for the forecasts, beside --model auto. It needs PyTorch."
    )
    retrain_timeout: PositiveDuration = option(
        "2h", "Wall-clock time after which a retraining is ended.", "DURATION", shapes_result=False
    )
    snapshot_every: Literal["never"] | PositiveDuration | None = option(
        None, "Event time between snapshots. Default: an eighth of --retrain-every.", "DURATION|never"
    )
    snapshot_retention: PositiveDuration | None = option(
        None, "Event time for which snapshots are kept. Default: for good with files, 90d live.", "DURATION"
    )
