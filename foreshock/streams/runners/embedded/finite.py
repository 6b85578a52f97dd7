"""Runs a finished log: learn from the warm-up, then stream the rest. It waits for training, so it is repeatable."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from threading import Event
from typing import Any

from foreshock.connectors.reading import SortedLog
from foreshock.connectors.sinks import open_sinks
from foreshock.connectors.store import Store
from foreshock.durations import FOREVER, is_duration, parse_duration
from foreshock.errors import InputError
from foreshock.events import no_events
from foreshock.feedback import Feedback
from foreshock.formats import as_json
from foreshock.settings import Settings
from foreshock.streams.engine.fitted import Fitted
from foreshock.streams.runners.embedded.folder import SUMMARY, claimed
from foreshock.streams.runners.embedded.pipeline import OWNER, Pipeline
from foreshock.streams.store.schedule import Schedule
from foreshock.streams.training.fitting import train
from foreshock.streams.training.logs import read_log
from foreshock.streams.training.saved_models import saved_model
from foreshock.streams.training.trainer import Trainer, describe


def run_finite(
    source: SortedLog,
    out: Path,
    settings: Settings,
    feedback: Feedback,
    stop_requests: Callable[[], AbstractContextManager[Event]],
) -> dict[str, Any] | None:
    """The summary; or None if told to stop, in which case the same call resumes.

    Requests to stop are taken only while streaming, since before that there is nothing to checkpoint.
    """
    schedule, given = Schedule.finite(settings), saved_model(settings, source.clock.dated)
    cut = warmup_end(source, settings.warmup or ("0%" if given else "30%"))
    with claimed(out, source.fingerprint + (given.version if given else ""), settings):
        folder = Store(out)
        if folder.is_file(SUMMARY):
            feedback.note(f"This job is already finished in {out}.")
            # Opening and closing them sends the alerts that a receiver had not taken by the end.
            for sink in open_sinks(settings, Store(settings.store or out), OWNER):
                sink.close()
            finished: dict[str, Any] = folder.read_json(SUMMARY)
            return finished
        with closing(Pipeline(out, settings, schedule)) as pipeline:
            run = _Run(source, cut, pipeline, settings, schedule, feedback)
            run.begin(given)
            with stop_requests() as stop:
                if not run.stream(stop):
                    return None
            summary = pipeline.summary()
        folder.write(SUMMARY, as_json(summary))
        return summary


def warmup_end(source: SortedLog, warmup: str) -> int:
    first, last = _time_at(source, 0), _time_at(source, source.count - 1)
    if warmup.endswith("%"):
        share = warmup.removesuffix("%").strip()
        if not share.replace(".", "", 1).isdecimal() or float(share) >= 100:
            raise InputError(f"--warmup: {warmup!r} is not a share below 100%")
        return _time_at(source, int(float(share) / 100 * source.count))
    end = first + parse_duration(warmup) if is_duration(warmup) else source.clock.parse(warmup, "--warmup")
    if end > last:
        raise InputError(f"--warmup {warmup} takes in the whole log and leaves nothing to stream; use `foreshock fit`")
    return end


def _time_at(source: SortedLog, position: int) -> int:
    return int(source.slice(position, 1)["time"][0])


class _Run:
    def __init__(
        self,
        source: SortedLog,
        cut: int,
        pipeline: Pipeline,
        settings: Settings,
        schedule: Schedule,
        feedback: Feedback,
    ) -> None:
        self._source, self._cut, self._pipeline = source, cut, pipeline
        self._settings, self._schedule, self._feedback = settings, schedule, feedback
        self._trainer = Trainer(pipeline.registry, settings, schedule)
        self._end = _time_at(source, source.count - 1) + 1

    def begin(self, given: Fitted | None) -> None:
        pipeline, source = self._pipeline, self._source
        if pipeline.place:
            self._feedback.note(f"Resuming after event {pipeline.place['read']:,} of {source.count:,}.")
            return
        for rejected in source.rejected():
            pipeline.write("rejected", rejected)
        if given:
            pipeline.registry.start_with(given, "given")
        elif pipeline.registry.serving() is None:
            log = read_log(source, self._settings, source.position(self._cut), self._feedback)
            pipeline.registry.start_with(train(log, self._settings, self._feedback), "warm-up")
        pipeline.follow_store(quiet=True)
        pipeline.place = {"read": 0, "paused": False}
        pipeline.checkpoint()

    def stream(self, stop: Event) -> bool:
        """Whether it reached the end."""
        pipeline = self._pipeline
        with closing(self._trainer):
            while pipeline.watermark < self._end:
                if stop.is_set():
                    pipeline.checkpoint()
                    return False
                if pipeline.place["paused"]:
                    self._at_pause()
                self._step()
                pipeline.publish()
                pipeline.checkpoint(only_if_due=True)
        for shard in pipeline.shards:
            shard.archive.cut()
            shard.overview.finished = True
        pipeline.flush()
        pipeline.publish(force=True)
        return True

    def _step(self) -> None:
        """Stream one batch, but not past the next pause, so that what happens there sees the same events every time."""
        pipeline, source, read = self._pipeline, self._source, self._pipeline.place["read"]
        pause = self._next_pause()
        # Within a stride, the shards' records are merged in time order, and a request to stop is soon seen.
        limit = min(pause, *(shard.processor.stride for shard in pipeline.shards))
        events = source.slice(read, self._settings.batch_size + 1)
        count = min(int(events["time"].search_sorted(limit)), self._settings.batch_size)
        watermark = min(events["time"][count] if count < events.height else self._end, limit)
        pipeline.take(events.head(count) if count else no_events(), watermark, source.clock.dated)
        pipeline.place = {"read": read + count, "paused": watermark == pause}
        self._feedback.progress("Streaming" if watermark > self._cut else "Warming up", read / source.count)

    def _next_pause(self) -> int:
        now, read = self._pipeline.watermark, self._pipeline.place["read"]
        if now < self._cut:
            return self._cut
        if self._schedule.retrain_every == FOREVER or read == self._source.count:
            return FOREVER
        return self._schedule.next_snapshot(max(now, _time_at(self._source, read)), warming=False)

    def _at_pause(self) -> None:
        pipeline = self._pipeline
        if pipeline.watermark > self._cut and (job := self._trainer.triggers.due(pipeline.watermark)):
            # What training writes to the store is not undone by a crash, so a resumed run must start here.
            pipeline.checkpoint()
            self._feedback.progress("Retraining", pipeline.place["read"] / self._source.count)
            self._trainer.start(job)
            if result := self._trainer.wait():
                self._feedback.note(describe(result))
        pipeline.follow_store()
