"""Runs a finished log: learn from the warm-up, then stream the rest. It waits for training, so it is repeatable."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from foreshock.basics.durations import FOREVER, seconds
from foreshock.basics.progress import Feedback
from foreshock.basics.text import as_json
from foreshock.connectors.mutes import read_mutes
from foreshock.connectors.reading import Cursor, SortedLog, read_incidents
from foreshock.connectors.rules import as_toml, put_rules_in_force, read_rules
from foreshock.connectors.sinks import open_sinks
from foreshock.connectors.store import Store
from foreshock.domain.fleet import Fleet
from foreshock.settings import Settings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.engine.inputs import EventBatch, Watermark
from foreshock.streams.runners.embedded.folder import SUMMARY, claimed
from foreshock.streams.runners.embedded.pipeline import OWNER, Pipeline
from foreshock.streams.training.cutting import without
from foreshock.streams.training.fitting import train
from foreshock.streams.training.fleet_checks import fleet_of
from foreshock.streams.training.logs import read_log
from foreshock.streams.training.saved_models import saved_model
from foreshock.streams.training.scheduling import finite_schedule, warmup_end
from foreshock.streams.training.trainer import Trainer, describe, note_rules

_FRAME_SECONDS, _LOOK_SECONDS = 1, 0.2


class Playback(NamedTuple):
    """A stretch of event time that passes slowly enough to be watched, by `step` each second."""

    since: int
    until: int
    step: int

    def next_start(self, now: int) -> int:
        return self.since if now < self.since else FOREVER


AT_ONCE = Playback(FOREVER, FOREVER, 0)


def run_finite(
    source: SortedLog,
    out: Path,
    settings: Settings,
    feedback: Feedback,
    stop_requests: Callable[[], AbstractContextManager[Event]],
    playback: Playback = AT_ONCE,
) -> dict[str, Any] | None:
    """The summary; or None if told to stop, in which case the same call resumes.

    Requests to stop are taken only while streaming, since before that there is nothing to checkpoint.
    """
    schedule, fleet, rules = finite_schedule(settings), fleet_of(source, settings, feedback), read_rules(settings.rules)
    given = saved_model(settings, fleet, source.clock.dated)
    cut = warmup_end(source, settings.warmup or ("0%" if given else "30%"))
    inputs = source.fingerprint + fleet.version + (given.version if given else "") + as_toml(rules)
    inputs += read_incidents(settings.incidents, settings, source.clock.dated).write_csv() if settings.incidents else ""
    with claimed(out, inputs, settings):
        folder = Store(out)
        if folder.is_file(SUMMARY):
            feedback.note(f"This job is already finished in {out}.")
            # Opening and closing them sends the alerts that a receiver had not taken by the end.
            for sink in open_sinks(settings, Store(settings.store or out), OWNER):
                sink.close()
            finished: dict[str, Any] = folder.read_json(SUMMARY)
            return finished
        with closing(Pipeline(out, settings, schedule)) as pipeline:
            put_rules_in_force(pipeline.store, rules)
            run = _Run(source, cut, pipeline, settings, feedback)
            cursor = Cursor(source, run.begin(given, fleet), settings.batch_size)
            with closing(cursor), stop_requests() as stop:
                if not run.stream(cursor, stop, playback):
                    return None
            summary = pipeline.summary() | {"keys": source.count_keys(), "warmup_end": seconds(cut)}
        folder.write(SUMMARY, as_json(summary))
        return summary


class _Run:
    def __init__(self, source: SortedLog, cut: int, pipeline: Pipeline, settings: Settings, feedback: Feedback) -> None:
        self._source, self._cut, self._pipeline = source, cut, pipeline
        self._settings, self._schedule, self._feedback = settings, finite_schedule(settings), feedback
        self._trainer = Trainer(pipeline.registry, settings, self._schedule)
        self._end = source.time_at(source.count - 1) + 1

    def begin(self, given: Fitted | None, fleet: Fleet) -> int:
        """How many events have been streamed already."""
        pipeline, source = self._pipeline, self._source
        if pipeline.place:
            waiting = sum(shard.processor.waiting for shard in pipeline.shards)
            read = source.position(pipeline.watermark) + waiting
            self._feedback.note(f"Resuming after event {read:,} of {source.count:,}.")
            return read
        for rejected in source.rejected():
            pipeline.write("rejected", rejected)
        pipeline.fleets.put_in_force(fleet)
        if given:
            pipeline.registry.start_with(given, "given")
        elif pipeline.registry.serving() is None:
            log = read_log(source, self._settings, source.position(self._cut), self._feedback, fleet)
            log = without(log, self._settings.target, read_mutes(pipeline.store), fleet=fleet)
            pipeline.registry.start_with(fitted := train(log, self._settings, self._feedback, fleet=fleet), "warm-up")
            note_rules(fitted.rules)
        pipeline.follow_store(quiet=source.position(self._cut) > 0)
        pipeline.place = {"paused": False}
        pipeline.checkpoint()
        return 0

    def stream(self, cursor: Cursor, stop: Event, playback: Playback) -> bool:
        """Whether it reached the end."""
        pipeline = self._pipeline
        with closing(self._trainer):
            while pipeline.watermark < self._end:
                if stop.is_set():
                    pipeline.checkpoint()
                    pipeline.publish(force=True, stopped=True)
                    return False
                if pipeline.place["paused"] and not self._at_pause(cursor, stop):
                    continue
                playing = playback.since <= pipeline.watermark < playback.until
                until = pipeline.watermark + playback.step if playing else playback.next_start(pipeline.watermark)
                self._step(cursor, until)
                pipeline.publish(force=playing)
                stop.wait(_FRAME_SECONDS * playing)
                pipeline.checkpoint(only_if_due=True)
        for shard in pipeline.shards:
            shard.archive.cut()
            shard.overview.finished = True
        pipeline.flush()
        pipeline.publish(force=True)
        return True

    def _step(self, cursor: Cursor, until: int) -> None:
        """Stream one batch, but not past the next pause, so that what happens there sees the same events every time."""
        pipeline, source, read = self._pipeline, self._source, cursor.position
        pause = self._next_pause(cursor.next_time)
        # Within a stride, the shards' records are merged in time order, and a request to stop is soon seen.
        limit = min(pause, until, *(shard.processor.stride for shard in pipeline.shards))
        events = cursor.take(before=limit)
        watermark = min(cursor.next_time, self._end, limit)
        pipeline.apply(EventBatch(events, source.clock.dated), Watermark(watermark))
        pipeline.place = {"paused": watermark == pause}
        self._feedback.progress("Streaming" if watermark > self._cut else "Warming up", read / source.count)

    def _next_pause(self, next_event: int) -> int:
        now = self._pipeline.watermark
        if now < self._cut:
            return self._cut
        if FOREVER in (self._schedule.retrain_every, next_event):
            return FOREVER
        return self._schedule.next_snapshot(max(now, next_event), warming=False)

    def _at_pause(self, cursor: Cursor, stop: Event) -> bool:
        """Whether all that was due is done. Told to stop, it drops a training, which a resumed run begins again."""
        pipeline = self._pipeline
        if pipeline.watermark > self._cut and (job := self._trainer.triggers.due(pipeline.watermark)):
            # What training writes to the store is not undone by a crash, so a resumed run must start here.
            pipeline.checkpoint()
            self._feedback.progress("Retraining", cursor.position / self._source.count)
            self._trainer.start(job)
            while not (result := self._trainer.wait(_LOOK_SECONDS)):
                if stop.is_set():
                    return False
            self._feedback.note(describe(result))
        pipeline.follow_store()
        return True
