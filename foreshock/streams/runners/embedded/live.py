"""Runs on growing files and listeners. Unlike a finite run it never waits for a retraining."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

import polars as pl

from foreshock.basics.declared import restore, state_of
from foreshock.basics.durations import FOREVER, SECOND, describe_time
from foreshock.basics.progress import Feedback
from foreshock.basics.text import as_json
from foreshock.connectors.listening import listening, open_ports
from foreshock.connectors.metrics import StreamMetrics, exposing
from foreshock.connectors.store import Store
from foreshock.domain.coded import CodedEvents
from foreshock.domain.events import no_events, rfc_3339
from foreshock.settings import Settings
from foreshock.streams.engine.inputs import Resume, Stall, Watermark
from foreshock.streams.runners.arrivals import as_inputs, furthest_written
from foreshock.streams.runners.embedded.folder import SUMMARY, claimed
from foreshock.streams.runners.embedded.intake import Intake
from foreshock.streams.runners.embedded.pipeline import Pipeline
from foreshock.streams.runners.file_watcher import FileWatcher
from foreshock.streams.runners.metrics import LossMetrics, ShardMetrics, poll_trainer
from foreshock.streams.store.registry import Registry
from foreshock.streams.store.schedule import Schedule
from foreshock.streams.training.saved_models import check_fits, start_live
from foreshock.streams.training.scheduling import live_schedule
from foreshock.streams.training.trainer import Trainer

_POLL_SECONDS, _REVIEW_SECONDS = 0.05, 0.5


def run_live(sources: Sequence[str], out: Path, settings: Settings, feedback: Feedback, stop: Event) -> dict[str, Any]:
    """The summary, once told to stop. The same call resumes. Without `--follow`, the sources are its history."""
    schedule, metrics, store = live_schedule(settings), StreamMetrics("follow"), Store(settings.store or out)
    watcher = FileWatcher(store, settings)
    job = "follow " + "\n".join(str(Path(source).absolute()) for source in sources) if settings.follow else "listen"
    with (
        open_ports(settings) as ports,
        exposing(metrics, settings.metrics),
        claimed(out, job, settings),
        closing(Intake(sources, out, settings, feedback)) as intake,
    ):
        if not (settings.warmup or settings.names_saved_model or Registry(store).serving()):
            schedule = _warming_on_history(schedule, intake, settings)
        with (
            closing(Pipeline(out, settings, schedule)) as pipeline,
            closing(Trainer(pipeline.registry, settings, schedule)) as trainer,
        ):
            restore(intake, pipeline.place)
            start_live(pipeline.registry, settings, schedule, watcher.fleet)
            live = _Live(intake, pipeline, trainer, watcher, settings, schedule, metrics)
            with listening(ports, intake.spool, settings, furthest_written(settings)) as check_listeners:
                feedback.note(f"{_doing(sources, settings)} Ctrl-C stops.")
                if pipeline.registry.serving() is None:
                    feedback.note(f"Warming: there are no alerts until a model is learned from {_warmup(schedule)}.")
                live.run(stop, check_listeners)
            live.finish()
            summary = pipeline.summary() | intake.losses | {"resent": intake.resends.dropped}
            Store(out).write(SUMMARY, as_json(summary))
            return summary


def _warming_on_history(schedule: Schedule, intake: Intake, settings: Settings) -> Schedule:
    """With no model and no `--warmup`, the warm-up is all that the files hold now."""
    if schedule.snapshot_every is None or (history := intake.end_of_history()) is None:
        return schedule
    last, dated = history
    end = min(last, time.time_ns()) - settings.lateness
    return replace(schedule, warmup=describe_time(end, dated), warmup_end=end)


def _warmup(schedule: Schedule) -> str:
    return f"--warmup {schedule.warmup}" if schedule.warmup_end is None else f"the events up to {schedule.warmup}"


def _doing(sources: Sequence[str], settings: Settings) -> str:
    more = f" and {len(sources) - 1:,} more" if len(sources) > 1 else ""
    said = [f"Following {sources[0]}{more}."] if settings.follow else []
    for what, address in [("OTLP and /events", settings.listen), ("syslog", settings.listen_syslog)]:
        said += [f"Listening for {what} on {address[0]}, port {address[1]}."] if address else []
    return " ".join(said)


class _Live:
    def __init__(
        self,
        intake: Intake,
        pipeline: Pipeline,
        trainer: Trainer,
        watcher: FileWatcher,
        settings: Settings,
        schedule: Schedule,
        metrics: StreamMetrics,
    ) -> None:
        self._intake, self._pipeline, self._trainer, self._watcher = intake, pipeline, trainer, watcher
        self._settings, self._schedule, self._metrics = settings, schedule, metrics
        self._shard_metrics, self._loss_metrics = ShardMetrics(metrics), LossMetrics(metrics, intake.losses)
        metrics.spool_bytes.set_function(lambda: intake.spool.waiting)
        self._awaits_model = True
        self._reviewed = time.monotonic()
        self._heard = False

    def run(self, stop: Event, check_listeners: Callable[[], None]) -> None:
        self._review()
        while not stop.is_set():
            if not self._waiting:
                self._read()
            if time.monotonic() >= self._reviewed + _REVIEW_SECONDS:
                check_listeners()
                self._review()
            self._metrics.health.beat("follow")
            if self._waiting or not self._intake.has_more:
                stop.wait(_POLL_SECONDS)

    def finish(self) -> None:
        """What was written up to the request is taken, unless it is a backlog."""
        if not self._waiting:
            self._read(last=True)
            if self._intake.caught_up:
                self._intake.tracker.advance(time.time_ns(), patient=False)
                self._take(no_events())
        self._checkpoint()
        self._pipeline.shards[0].overview.losses = self._intake.losses
        self._pipeline.publish(force=True, stopped=True)

    def _read(self, last: bool = False) -> None:
        began, decoded = time.monotonic(), self._intake.read(last)
        if decoded.rejected.height:
            self._pipeline.write("rejected", decoded.rejected)
            self._metrics.rejected.inc(decoded.rejected.height)
        if decoded.events.height:
            if fitted := self._pipeline.shards[0].processor.fitted:
                check_fits(fitted, self._settings, self._intake.dated)
            self._heard = True
            self._record_late(decoded.events)
            self._take(decoded.events)
            self._metrics.latency.observe(time.monotonic() - began)
            if not self._pipeline.place:
                # Without one, a start after a kill would take the rotations since now for history.
                self._checkpoint()

    def _record_late(self, events: pl.DataFrame) -> None:
        watermark = self._pipeline.watermark
        if (late := events.filter(events["time"] < watermark)).height:
            stamps = rfc_3339(late["time"]) if self._intake.dated else pl.lit(None, pl.String)
            times = late["time"].to_numpy()
            rows = late.select("key", "label", t=times / SECOND, time=stamps, behind=(watermark - times) / SECOND)
            self._pipeline.write("late", rows)

    def _take(self, events: pl.DataFrame) -> None:
        mark = self._intake.mark
        hold = self._schedule.end_of_warmup(mark.first) if self._awaits_model else FOREVER
        resumed = [Resume()] if events.height else []
        for inputs in as_inputs(CodedEvents.of(events), self._intake.dated, Watermark(mark.watermark, hold)):
            self._pipeline.apply(*resumed, *inputs)

    def _review(self) -> None:
        """Take up what has changed in the store and on the wall clock."""
        pipeline, tracker = self._pipeline, self._intake.tracker
        poll_trainer(self._trainer, self._metrics)
        untried = self._awaits_model and not pipeline.registry.attempts(latest=1)
        self._watcher.poll()
        pipeline.follow_store()
        self._awaits_model = untried and pipeline.shards[0].processor.fitted is None
        if self._intake.caught_up and not (self._heard or self._waiting):
            elapsed, was_stalled = min(time.monotonic() - self._reviewed, 2 * _REVIEW_SECONDS), tracker.stalled
            tracker.rest(int(elapsed * SECOND), [tracker.mark], time.time_ns())
            if tracker.stalled and not was_stalled:
                pipeline.apply(Stall(tracker.mark.quiet))
        self._take(no_events())
        self._heard, self._reviewed = False, time.monotonic()
        self._shard_metrics.see(pipeline.shards)
        self._shard_metrics.see_serving(pipeline.registry.serving())
        self._loss_metrics.see(self._intake.losses)
        self._metrics.files.set(self._intake.follower.files.following)
        self._metrics.undelivered.set(pipeline.undelivered)
        pipeline.shards[0].overview.losses = self._intake.losses
        pipeline.publish()
        if pipeline.checkpoint_is_due:
            self._checkpoint()

    def _checkpoint(self) -> None:
        self._pipeline.place = state_of(self._intake)
        self._pipeline.checkpoint()
        self._intake.spool.trim()

    @property
    def _waiting(self) -> bool:
        return self._pipeline.shards[0].held
