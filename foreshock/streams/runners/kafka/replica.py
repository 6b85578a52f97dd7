"""One shard as a worker holds it: its state, and its position in the journal. It knows no Kafka client."""

import logging
import time
from collections.abc import Iterator
from itertools import chain

from foreshock.basics.declared import Part, Saved, restore, state_of
from foreshock.basics.durations import FOREVER, NEVER
from foreshock.connectors.checkpoints import Checkpoints
from foreshock.connectors.kafka.reader import Messages
from foreshock.connectors.metrics import StreamMetrics
from foreshock.connectors.reading.times.strays import live_gap
from foreshock.connectors.sinks import open_sinks
from foreshock.domain.records import Records, merge, tables
from foreshock.streams.engine.fleet_stage import Setup
from foreshock.streams.engine.inputs import Activation, FleetChange, Input, Mutes, Resume, Rules, Stall, Watermark
from foreshock.streams.runners.arrivals import as_inputs
from foreshock.streams.runners.kafka.deployment import Deployment
from foreshock.streams.runners.kafka.journal import Block, Control
from foreshock.streams.runners.kafka.reports import decode_report, encode_report
from foreshock.streams.runners.kafka.source_offsets import SourceOffsets
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.shard import Shard

logger = logging.getLogger(__name__)


class Replica(Part):
    """Making one resumes from the shard's latest checkpoint, whichever worker wrote it."""

    shard: Saved[Shard]
    position: Saved[int]
    """The offset of the next record in the journal."""
    _offsets: Saved[SourceOffsets]
    _awaits_model: Saved[bool]
    _stalled: Saved[bool]
    _reported: Saved[tuple[int, Setup | None]]
    """The watermark and the setup in the latest report."""
    report_offset: Saved[int | None]
    _gathered: Saved[dict[str, list[int]]]
    """For the fleet stage: the offset of the next report, and the place of each shard's latest."""

    def __init__(self, deployment: Deployment, index: int, metrics: StreamMetrics) -> None:
        settings, store, owner = deployment.settings, deployment.store, f"shard-{index}"
        self._deployment, self._index, self._metrics = deployment, index, metrics
        self.shard = Shard(settings, deployment.schedule, store, index, deployment.shards)
        self._checkpoints = Checkpoints(store, owner)
        self.position, self._offsets, self._awaits_model, self._stalled = (
            0,
            SourceOffsets(live_gap(settings)),
            True,
            False,
        )
        self._reported, self.report_offset, self._gathered = (NEVER, None), None, {}
        restore(self, self._checkpoints.load() or {})
        self.shard.overview.rejected = self._offsets.overall().rejected if index == 0 else 0
        self.unsaved_since: float | None = None
        self.sinks = open_sinks(settings, store, owner)

    @property
    def unsaved_for(self) -> float:
        """Seconds since the oldest work that is in no checkpoint began."""
        return time.monotonic() - since if (since := self.unsaved_since) else 0

    def apply(self, record: Block | Control) -> Iterator[tuple[Records, list[bytes]]]:
        """Its records and reports, in pieces of bounded size. The replica is fit to checkpoint only after the last."""
        self.unsaved_since = self.unsaved_since or time.monotonic()
        if isinstance(record, Control):
            inputs, events, dated = list(self._control_inputs(record)), None, None
        else:
            missed, events, dated = self._offsets.missed(record), self._offsets.take(record), record.dated
            inputs = list(self._news_of_sources(missed)) if self._index == 0 else []
        overall = self._offsets.overall()
        hold = self._deployment.schedule.end_of_warmup(overall.first) if self._awaits_model else FOREVER
        watermark, dated = Watermark(overall.watermark, hold), self.shard.archive.dated if dated is None else dated
        steps = [[*inputs, watermark]] if events is None else chain([inputs], as_inputs(events, dated, watermark))
        for number, (records, report) in enumerate(piece for step in steps for piece in self.shard.apply(*step)):
            said, self._reported = self._reported, (report.watermark, report.setup)
            news = said != self._reported or report.changes.height or len(report.counts) or report.shares.height
            if news or tables(records):
                yield self._to_sinks(records), encode_report(report, self.position, number) if news else []
        self._tell_sinks_the_time()
        self.position += 1

    def gather(self, messages: Messages, topic: str) -> Records:
        """For the first shard: take reports into the fleet stage, each once."""
        fresh = []
        for offset, message in zip(messages.offsets, messages.values, strict=True):
            place, report = decode_report(message or b"", f"offset {offset} of {topic}")
            if list(place) > self._gathered.get(str(report.shard), []):
                self._gathered[str(report.shard)] = list(place)
                fresh.append(report)
        # One at a time, since an acknowledgement or a stalled source takes effect where it stands among them.
        records = merge([self.shard.gather(report) for report in fresh])
        self.report_offset, self.unsaved_since = messages.last + 1, self.unsaved_since or time.monotonic()
        self._to_sinks(records)
        self._tell_sinks_the_time()
        return records

    def checkpoint(self) -> None:
        """The records that `apply` gave must have been delivered."""
        if self.unsaved_since is None:
            return
        for sink in self.sinks:
            sink.flush()
        self._checkpoints.save(self.position, state_of(self))
        self.unsaved_since = None

    def close(self) -> None:
        for sink in self.sinks:
            sink.close()

    def _to_sinks(self, records: Records) -> Records:
        for name, table in tables(records).items():
            for sink in self.sinks:
                sink.add(name, table)
        return records

    def _tell_sinks_the_time(self) -> None:
        """The fleet stage waits for the slowest shard, so its records come last."""
        for sink in self.sinks:
            sink.reach((self.shard.stage or self.shard.processor).watermark)

    def _control_inputs(self, control: Control) -> Iterator[Input]:
        self._awaits_model &= control.awaits_model
        yield Mutes(control.mutes)
        yield Rules(control.rules)
        if control.fleet_serial > self.shard.fleet_serial:
            yield FleetChange(self._deployment.fleets.load(control.fleet), control.fleet_serial)
        if control.version and control.serial > self.shard.serial:
            yield Activation(Registry(self._deployment.store).load(control.version), control.serial)

    def _news_of_sources(self, missed: dict[str, range]) -> Iterator[Input]:
        """Every shard sees the same spans, so one of them speaks for all."""
        for source, offsets in missed.items():
            self._metrics.missed.inc(len(offsets))
            logger.error("Offsets %d to %d of %s were gone before they were read.", offsets[0], offsets[-1], source)
        overall, after = self._offsets.overall(), self._deployment.settings.stalled_after
        if overall.stalled != self._stalled:
            yield Stall(after) if overall.stalled and after != "never" else Resume()
        self._stalled, self.shard.overview.rejected = overall.stalled, overall.rejected
