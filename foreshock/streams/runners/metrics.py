"""Shows a live stream's shards and trainings in its metrics."""

import logging
import math
import time
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime

from prometheus_client import Counter as Metric

from foreshock.basics.durations import NEVER, SECOND, describe_duration
from foreshock.connectors.metrics import Metrics, StreamMetrics
from foreshock.streams.counts.scores import Sums
from foreshock.streams.engine.processor import ALERT_KINDS
from foreshock.streams.store.registry import Attempt, ModelChange
from foreshock.streams.store.shard import Shard
from foreshock.streams.training.trainer import Trainer, describe

_COMPARE_EVERY = 5.0
"""Seconds. Holding the keys against the key table visits them all."""
_MANY_LATE, _LATE_SHARE, _WARN_EVERY = 10, 0.01, 600.0

logger = logging.getLogger(__name__)


class ShardMetrics:
    def __init__(self, metrics: StreamMetrics) -> None:
        self._metrics = metrics
        self._counters = {"events": metrics.events, "late": metrics.late, "muted": metrics.muted}
        self._counters |= {"evicted": metrics.evicted} | {kind: metrics.alerts.labels(kind) for kind in ALERT_KINDS}
        self._counters["situations"] = metrics.situations
        self._compared = self._warned = -math.inf
        self._lately: Counter[str] = Counter()
        """What was counted since the last warning of late events, or the last time for one."""
        self._lately_since = time.monotonic()
        self._counted: dict[Shard, Counter[str]] = {}
        self._scored: dict[str, dict[Shard, dict[tuple[str, str], Sums]]] = {}
        self._version = ""
        self._watermark = self._model_changed = math.nan
        """Seconds since the epoch."""
        metrics.watermark_delay.set_function(lambda: time.time() - self._watermark)
        metrics.model_age.set_function(lambda: time.time() - self._model_changed)

    def see(self, shards: Collection[Shard]) -> None:
        """All the shards held. What one had counted before it is first seen came from a checkpoint, and is left out."""
        counted = {shard: shard.processor.counts + shard.fired for shard in shards}
        stages = {shard: shard.stage for shard in shards if shard.stage}
        for shard, stage in stages.items():
            counted[shard].update(situations=stage.situations.fired, muted=stage.watch.incidents.muted)
        for shard, counts in counted.items():
            for name, counter in self._counters.items():
                counter.inc(more := counts[name] - self._counted.get(shard, counts)[name])
                self._lately[name] += more
        self._counted = counted
        self._see_scores("scope", self._metrics.count_sums, {shard: shard.count_sums for shard in shards})
        self._see_scores("target", self._metrics.risk_sums, {shard: shard.processor.risk_sums for shard in shards})
        self._warn_of_late(shards)
        metrics, processors = self._metrics, [shard.processor for shard in shards]
        metrics.shards.set(len(shards))
        metrics.wrong_clocks.set(sum(shard.overview.timeliness.clocks.height for shard in shards))
        metrics.keys.set(sum(counts["live"] for counts in counted.values()))
        metrics.open_situations.set(sum(len(stage.situations.open) for stage in stages.values()))
        budgets = {"budgeted": metrics.budget_spent, "allowed": metrics.budget_allowed, "allowed_a_day": metrics.budget}
        for name, gauge in budgets.items():
            gauge.set(sum(stage.paging[name] for stage in stages.values()))
        if time.monotonic() > self._compared + _COMPARE_EVERY:
            self._compared, found = (
                time.monotonic(),
                [each.in_service.mismatches(each.watermark) for each in processors],
            )
            metrics.unlisted.set(sum(counts.get("unlisted", 0) for counts in found))
            metrics.unheard.set(sum(counts.get("unheard", 0) for counts in found))
        metrics.state_bytes.set(sum(processor.states.nbytes for processor in processors))
        metrics.warming.set(any(processor.fitted is None for processor in processors))
        watermark = min((shard.processor.watermark for shard in shards if shard.archive.dated), default=NEVER)
        self._watermark = math.nan if watermark == NEVER else watermark / SECOND
        fitted = processors[0].fitted if processors else None
        if fitted and fitted.version != self._version:
            self._version = fitted.version
            metrics.model.clear()
            metrics.model.labels(model=fitted.model.name, version=fitted.version)
            logger.info("Serving %s %s.", fitted.model.name, fitted.version)

    def _see_scores(self, by: str, counters: Mapping[str, Metric], held: Mapping[Shard, list[Sums]]) -> None:
        scored = {shard: {(f"{s['horizon']:.15g}", s[by]): s for s in its} for shard, its in held.items()}
        before, self._scored[by] = self._scored.get(by, {}), scored
        for shard, rows in scored.items():
            for labels, sums in rows.items():
                for name, counter in counters.items():
                    counter.labels(*labels).inc(sums[name] - before.get(shard, rows)[labels][name])

    def _warn_of_late(self, shards: Collection[Shard]) -> None:
        now, late, events = time.monotonic(), self._lately["late"], self._lately["events"]
        if warns := late >= max(_MANY_LATE, _LATE_SHARE * events) and now >= self._warned + _WARN_EVERY:
            tables = [shard.overview.timeliness.late_keys for shard in shards]
            key, _, behind, *_ = max((row for table in tables for row in table.rows()), key=lambda row: row[1])
            logger.warning(
                "%s of the last %s events came late. Most so far were of %s, by up to %s. See --lateness.",
                *(f"{late:,}", f"{events:,}", key, describe_duration(behind)),
            )
            self._warned = now
        if warns or now >= self._lately_since + _WARN_EVERY:
            self._lately, self._lately_since = Counter(), now

    def see_serving(self, serving: ModelChange | None) -> None:
        if serving:
            self._model_changed = datetime.fromisoformat(serving.at).timestamp()


class LossMetrics:
    """Of what a live run could not read. `losses` are the totals so far, which came from a checkpoint."""

    def __init__(self, metrics: StreamMetrics, losses: Mapping[str, int]) -> None:
        self._metrics, self._counted = metrics, losses
        self._said, self._warned = losses["dropped_datagrams"], -math.inf

    def see(self, losses: Mapping[str, int]) -> None:
        for name, total in losses.items():
            getattr(self._metrics, name).inc(total - self._counted[name])
        self._counted, dropped = losses, losses["dropped_datagrams"]
        if dropped > self._said and time.monotonic() >= self._warned + _WARN_EVERY:
            logger.error("%s syslog messages over UDP were dropped. TCP would wait.", f"{dropped - self._said:,}")
            self._said, self._warned = dropped, time.monotonic()


def poll_trainer(trainer: Trainer, metrics: Metrics) -> Attempt | None:
    if result := trainer.poll():
        metrics.trainings.labels(result.outcome).inc()
        logger.log(logging.WARNING if result.outcome == "failed" else logging.INFO, "%s", describe(result))
    metrics.training.set(trainer.busy)
    return result
