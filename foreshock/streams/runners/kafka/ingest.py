"""Turns users' messages into journal blocks, a round at a time: read, decode, write to every shard, commit."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from threading import Event

import numpy as np
import polars as pl

from foreshock.basics.durations import FOREVER, SECOND
from foreshock.connectors.kafka.reader import Commit, Interrupted, Messages, Partition, Reader
from foreshock.connectors.kafka.topics import administering
from foreshock.connectors.kafka.writer import Message, Writer
from foreshock.connectors.metrics import StreamMetrics
from foreshock.connectors.reading import MessageDecoder
from foreshock.connectors.reading.formats.schemas import RegistryUnavailableError, SchemaRegistry
from foreshock.connectors.reading.times.strays import first_believed, live_gap
from foreshock.domain.coded import CodedEvents
from foreshock.domain.events import Decoded, joined
from foreshock.streams.runners.arrivals import furthest_written
from foreshock.streams.runners.backlogs import MOST_HELD
from foreshock.streams.runners.kafka.control import ControlRelay
from foreshock.streams.runners.kafka.decoding import decode_round
from foreshock.streams.runners.kafka.deployment import Deployment
from foreshock.streams.runners.kafka.journal import Block, Placed, Span, encode_block, source_name
from foreshock.streams.runners.kafka.landmarks import Landmarks, find_place
from foreshock.streams.runners.kafka.partitions import SourcePartition, read_commit
from foreshock.streams.runners.watermarks import SourceProgress
from foreshock.streams.state.fleet_index import route
from foreshock.streams.store.rejected_rows import RejectedRows

_REVIEW_SECONDS = 0.5
"""Between commits, and between looks at who is idle and who is ahead."""
_SHORTEST_ROUND, _LONGEST_ROUND = 0.02, 1.0
_TRICKLE = 1_000
"""After a fetch of fewer messages it pays to let some gather. One of more is a backlog, which fills the round."""
_ROUND_BYTES = 32 * 2**20

logger = logging.getLogger(__name__)


class Ingest:
    def __init__(
        self,
        deployment: Deployment,
        reader: Reader,
        registry: SchemaRegistry | None,
        writer: Writer,
        relay: ControlRelay,
        metrics: StreamMetrics,
        shards_are_busy: Callable[[], bool],
    ) -> None:
        self._deployment, self._settings = deployment, deployment.settings
        self._reader, self._writer, self._relay, self._metrics = reader, writer, relay, metrics
        self._shards_are_busy, self._rejected = shards_are_busy, RejectedRows(deployment.store)
        self._decoder = MessageDecoder(self._settings, furthest_written(self._settings), registry, placed=True)
        # With its id, a topic that is made again is a new source, whose offsets are not repeats.
        self._names = {topic.name: f"{topic.name}@{topic.id[:8]}" for topic in deployment.sources}
        self._sizes = {topic.name: topic.partitions for topic in deployment.sources}
        self._own: dict[Partition, SourcePartition] = {}
        self._paused: set[Partition] = set()
        self._commits: dict[Partition, Commit] = {}
        self._marks: dict[Partition, SourceProgress] = {}
        """Of every source partition, whoever reads it, as of the latest review."""
        self._reviewed = 0.0
        self._landmarks, self._landmarks_due = Landmarks(deployment.store), 0.0
        metrics.source_lag.set_function(lambda: self._lag)

    async def run(self, stop: Event) -> None:
        while not stop.is_set():
            try:
                await self._claim()
                while not stop.is_set():
                    await self._round()
                await self._commit(is_last=True)
            except Interrupted:
                await asyncio.sleep(_SHORTEST_ROUND)
            except RegistryUnavailableError as error:
                # Nothing of the round was written, so it is read again from the commits.
                self._metrics.health.blocked("ingest", str(error))
                await asyncio.sleep(1)

    async def _claim(self) -> None:
        extents, own, is_news = await self._reader.claim(), {}, False
        await self._count_partitions()
        self._commits = await self._reader.commits(list({*self._partitions, *extents}))
        for key, extent in sorted(extents.items()):
            source = self._source(key)
            committed = read_commit(self._commits.get(key), source)
            landmark = max(committed.landmark, await asyncio.to_thread(self._landmarks.load, source))
            place = await find_place(self._reader, key, extent, landmark, committed.offset, committed.is_ours)
            own[key] = SourcePartition(source, committed, *place, self._settings, self._share_of_memory)
            self._reader.seek(key, own[key].offset)
            is_news |= not committed.is_ours or own[key].landmark != landmark
        if is_news:
            # A topic with a new id must not be read under its old one, or a restart would read it again.
            await asyncio.to_thread(self._check_sources)
        self._own = own
        # A new life must be on record before any block of it, or another worker might begin it elsewhere.
        await self._commit()
        self._note_marks()

    def _check_sources(self) -> None:
        with administering(self._settings) as admin:
            admin.check_unchanged(self._deployment.sources)

    async def _round(self) -> None:
        gathered, read_at = await self._gather()
        # Asked after reading, so that a partition that was added before these messages holds time back.
        await self._count_partitions()
        trackers = {key: partition.tracker for key, partition in self._own.items()}
        decoded = await asyncio.to_thread(decode_round, self._decoder, gathered, trackers) if gathered else {}
        decoded = {key: self._own[key].take(gathered[key], part, time.time_ns()) for key, part in decoded.items()}
        if reviewing := time.time() >= self._reviewed + _REVIEW_SECONDS:
            await self._judge_idleness()
        # Read again after a crash, a stray might be believed; but by then the shards would have passed its offset.
        await self._write_rejected(decoded)
        await self._write_blocks(decoded, read_at)
        if reviewing:
            await self._commit()
            await asyncio.to_thread(self._rejected.publish)
            if len(self._own) < len(self._marks):
                self._commits = await self._reader.commits(self._partitions)
            self._note_marks()
        self._pause_those_ahead()

    async def _gather(self) -> tuple[dict[Partition, Messages], float]:
        """A block costs a shard much the same whatever it holds, so rounds grow while the shards are busy.

        Otherwise one lasts a tenth of the lateness, which events wait anyway.
        """
        usual = min(max(self._settings.lateness / SECOND / 10, _SHORTEST_ROUND), _REVIEW_SECONDS)
        gathered: dict[Partition, list[Messages]] = defaultdict(list)
        fetched = await self._reader.read(_REVIEW_SECONDS / 2, self._settings.batch_size)
        began, room, size = time.time(), self._messages_a_round(), 0
        while fetched or gathered:
            for key, messages in fetched.items():
                gathered[key].append(messages)
                room, size = room - len(messages.values), size + sum(map(len, filter(None, messages.values)))
            length = _LONGEST_ROUND if self._shards_are_busy() else usual
            trickling = sum(len(messages.offsets) for messages in fetched.values()) < _TRICKLE
            if room <= 0 or size >= _ROUND_BYTES or (trickling and time.time() >= began + length):
                break
            if trickling:
                await asyncio.sleep(usual / 4)
            fetched = await self._reader.read(usual / 4, room)
        return {key: Messages.join(parts) for key, parts in gathered.items()}, began

    def _messages_a_round(self) -> int:
        """A batch. Of a backlog, which needs no waiting for, one for each shard, short of what forces a pause."""
        batch, before_pause = self._settings.batch_size, self._share_of_memory * len(self._own)
        return max(batch, min(self._lag, batch * self._deployment.shards, before_pause // 2))

    async def _write_blocks(self, decoded: dict[Partition, Decoded], read_at: float) -> None:
        spans = {key: span for key, partition in self._own.items() if (span := partition.next_span())}
        if spans:
            await self._writer.write("journal", await asyncio.to_thread(self._blocks, decoded, spans, read_at))

    def _blocks(
        self, decoded: dict[Partition, Decoded], spans: dict[Partition, Span], read_at: float
    ) -> dict[int, list[Message]]:
        parts = {index: part.events for index, key in enumerate(spans) if (part := decoded.get(key))}
        shares = [Placed.none()] * self._deployment.shards
        if (table := joined(parts.values())).height:
            indices = np.repeat(list(parts), [part.height for part in parts.values()])
            offsets = table["position"].to_numpy() + np.array([self._own[key].shift for key in spans])[indices]
            events = CodedEvents.of(table if "source" in table else table.drop("position"))
            routed = route(events, self._relay.index, len(shares), self._settings.target)
            shares = [Placed(its, indices[its.lines], offsets[its.lines]) for its in routed]
        topics = {name: self._sizes[topic] for topic, name in self._names.items()}
        blocks = (Block(share, list(spans.values()), topics, self._decoder.dated, read_at) for share in shares)
        return {shard: [(None, record) for record in encode_block(block)] for shard, block in enumerate(blocks)}

    async def _write_rejected(self, decoded: dict[Partition, Decoded]) -> None:
        for key, part in decoded.items():
            if part.rejected.height:
                rows = part.rejected.with_columns(source=pl.lit(source_name(*key)))
                await self._writer.publish("rejected", rows)
                self._metrics.rejected.inc(rows.height)
                self._rejected.add(source_name(*key), rows)

    async def _judge_idleness(self) -> None:
        """Only time in which the broker answered counts, so that neither an outage nor a pause passes for quiet."""
        elapsed = int(min(time.time() - self._reviewed, 2 * _REVIEW_SECONDS) * SECOND)
        answered = self._paused.issuperset(self._own)
        for key, partition in self._own.items():
            if standing := await self._reader.standing(key):
                partition.offset = max(partition.offset, standing.position)
                fresh = standing.as_of > self._reviewed
                answered = answered or fresh or partition.heard
                if fresh and standing.lag <= 0 and not partition.heard:
                    partition.tracker.rest(elapsed, self._marks.values(), time.time_ns())
            partition.heard = False
        if answered:
            self._metrics.health.beat("ingest")

    async def _commit(self, is_last: bool = False) -> None:
        commits = {key: partition.commit for key, partition in self._own.items()}
        if changed := {key: commit for key, commit in commits.items() if commit != self._commits.get(key)}:
            await self._reader.commit(changed)
            self._commits |= changed
        if due := is_last or time.monotonic() >= self._landmarks_due:
            self._landmarks_due = time.monotonic() + self._settings.checkpoint_every / SECOND
        landmarks = {partition.source: partition.landmark for partition in self._own.values()}
        await asyncio.to_thread(self._landmarks.save, landmarks, only_first=not due)

    def _note_marks(self) -> None:
        """The other workers' marks come with their commits."""
        self._marks = {key: read_commit(self._commits.get(key), self._source(key)).mark for key in self._partitions}
        self._reviewed = time.time()

    def _pause_those_ahead(self) -> None:
        marks = (self._marks | {key: partition.tracker.mark for key, partition in self._own.items()}).values()
        first = first_believed((mark.first for mark in marks), live_gap(self._settings))
        hold = self._deployment.schedule.end_of_warmup(first) if self._relay.awaits_model else FOREVER
        watermark, most = min([hold, *(mark.watermark for mark in marks)]), self._share_of_memory
        self._paused = {key for key, partition in self._own.items() if partition.events_ahead(watermark) > most}
        self._reader.pause(self._paused)

    async def _count_partitions(self) -> None:
        """A topic may grow. It never shrinks, though a broker may know nothing of it for a moment."""
        for topic, size in (await self._reader.partitions(list(self._sizes))).items():
            if size > self._sizes[topic]:
                logger.info("%s now has %d partitions. Time waits until the new ones are heard, or idle.", topic, size)
                self._sizes[topic] = size

    @property
    def _lag(self) -> int:
        return sum(max(self._reader.end(key) - partition.offset, 0) for key, partition in self._own.items())

    @property
    def _share_of_memory(self) -> int:
        """A partition's events that may wait in the shards for slower ones. One round more can get through."""
        return MOST_HELD // max(sum(self._sizes.values()), 1)

    @property
    def _partitions(self) -> list[Partition]:
        return [(topic, index) for topic, size in self._sizes.items() for index in range(size)]

    def _source(self, key: Partition) -> str:
        return source_name(self._names[key[0]], key[1])
