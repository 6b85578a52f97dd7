"""Options of a running stream, embedded or on Kafka."""

from typing import Literal

from foreshock.settings.fields import Duration, PositiveDuration, Repeatable
from foreshock.settings.options import STREAMS, Group, Topic, Use, option


class Named(Group):
    use = Use(Topic.STREAM, (*STREAMS, "reshard", "produce", "tail", "Monitor"))

    name: str = option(
        "foreshock",
        "Name of the deployment: part of record ids, and prefix of topics.",
        pattern=r"^[A-Za-z0-9][\w.-]*$",
    )


class Scoring(Group):
    use = Use(Topic.STREAM, (*STREAMS, "trainer", "Monitor"))

    forecast_every: Literal["event", "never"] | PositiveDuration | None = option(
        None, "At most one forecast for a key in this time. Default: from the warm-up.", "event|DURATION|never"
    )
    half_life: Literal["never"] | PositiveDuration | None = option(
        None, "How fast rates follow the stream. Default: the length of the warm-up.", "DURATION|never"
    )


class KeyLimits(Group):
    use = Use(Topic.STREAM, (*STREAMS, "Monitor"))

    key_ttl: PositiveDuration | None = option(
        None, "Retire a key that has had no event for this long.", "DURATION", also=("backtest", "trainer")
    )
    end_label: Repeatable[str] = option(
        (), "Retire a key when it has an event with this label.", "GLOB", also=("backtest", "fit", "trainer")
    )
    max_keys: int | None = option(
        None, "Most keys held at once; those quiet longest make room. Default: as many as memory allows.", ge=1
    )
    max_labels: int = option(200_000, "Most labels told apart; further ones count as one unknown label.", ge=1)


class Running(KeyLimits, Scoring, Named):
    use = Use(Topic.STREAM, STREAMS)

    store: str | None = option(
        None,
        "Folder or s3:// address of models, snapshots and checkpoints.",
        "PLACE",
        also=("trainer", "reshard", "serve", "models", "mute", "ack", "dismiss", "handover", "outbox", "score"),
    )
    warmup: str | None = option(
        None,
        "Events before this only teach the model. Default for files: 30%.",
        "SHARE|DURATION|TIME",
        also=("trainer", "backtest"),
    )
    lateness: Duration = option(
        "5s", "How long live events may trail newer ones and still be scored.", "DURATION", also=("Monitor",)
    )
    checkpoint_every: PositiveDuration = option(
        "30s", "Wall-clock time between checkpoints.", "DURATION", shapes_result=False
    )
    shards: int | None = option(
        None, "Independent groups of keys. Default: 1, or 4 on Kafka.", ge=1, le=1024, also=("reshard",)
    )
    parquet: bool = option(
        False, "When the run ends, also write its records as Parquet.", only=("run",), shapes_result=False
    )
    batch_size: int = option(
        65_536, "Events processed at a time. It never changes a result.", ge=1, shapes_result=False
    )
