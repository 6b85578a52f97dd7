"""Prometheus metrics, and the routes that tell whether a service is well. No metric has a label for a key."""

import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import ThreadingHTTPServer
from threading import Thread

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    MetricsHandler,
    ProcessCollector,
    disable_created_metrics,
)

from foreshock.basics.errors import InputError

READY_WITHIN, ALIVE_WITHIN = 30.0, 300.0
"""Seconds in which every loop must have turned. The second leaves room for compiling on a first start."""
_LATENCIES = 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300
_COUNT_SUMS = {
    "forecasts": "Forecasts of a total count that have been scored.",
    "loss": "The sum of their pinball losses.",
    "baseline_loss": "The sum of a smoothed rate's losses on the same counts.",
    "covered": "Those that held the count between p10 and p90.",
    "expected": "The sum of their means.",
    "observed": "The sum of the counts that came.",
}
_RISK_SUMS = {
    "scored": "Risks that have been scored.",
    "loss": "The sum of their squared errors.",
    "baseline_loss": "The sum of the usual risk's squared errors in their place.",
    "expected": "The sum of those risks.",
    "observed": "Those that came true.",
}

logger = logging.getLogger(__name__)


class Health:
    """Each of a service's loops beats whenever it turns."""

    def __init__(self, *loops: str) -> None:
        self._started = time.monotonic()
        self._beats: dict[str, float | None] = dict.fromkeys(loops)
        self._worked = dict.fromkeys(loops, self._started)
        self._obstacles: dict[str, str] = {}

    def beat(self, loop: str) -> None:
        self._beats[loop] = self._worked[loop] = time.monotonic()
        if self._obstacles.pop(loop, None):
            logger.info("The %s goes on.", loop)

    def blocked(self, loop: str, reason: str) -> None:
        """It waits for something outside, until its next beat. A restart would not help, so it counts as alive."""
        if self._obstacles.get(loop) != reason:
            logger.warning("The %s waits: %s", loop, reason)
        self._beats[loop], self._obstacles[loop] = time.monotonic(), reason

    def stuck_for(self, loop: str) -> float:
        return time.monotonic() - self._worked[loop]

    def unready(self) -> list[str]:
        """What is wrong, for each loop that does no work."""
        idle = [loop for loop, beat in self._beats.items() if not beat or time.monotonic() - beat > READY_WITHIN]
        return _not_turning(idle) + [f"{loop} waits: {reason}" for loop, reason in dict(self._obstacles).items()]

    def stalled(self) -> list[str]:
        now = time.monotonic()
        return _not_turning(
            [loop for loop, beat in self._beats.items() if now - (beat or self._started) > ALIVE_WITHIN]
        )


class _LatestWarning(logging.Handler):
    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text = record.getMessage()


def _not_turning(loops: list[str]) -> list[str]:
    return [f"not turning: {', '.join(loops)}"] if loops else []


class Metrics:
    """Those that every service has: of its process, and of the trainings that it starts."""

    def __init__(self, *loops: str) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry, self.health = CollectorRegistry(), Health(*loops)
        ProcessCollector(registry=self.registry)
        self.trainings = self._counter("trainings", "Trainings that ended.", outcome=("promoted", "refused", "failed"))
        self.training = self._gauge("training", "1 while a training runs.")
        stuck = Gauge("foreshock_stuck_seconds", "Time since a loop last turned.", ["loop"], registry=self.registry)
        for loop in loops:
            stuck.labels(loop).set_function(partial(self.health.stuck_for, loop))

    def _counter(self, name: str, text: str, **labels: tuple[str, ...]) -> Counter:
        counter = Counter(f"foreshock_{name}", text, list(labels), registry=self.registry)
        # A series that is born at 1 shows no increase, so every one starts at 0.
        for values in labels.values():
            for value in values:
                counter.labels(value)
        return counter

    def _gauge(self, name: str, text: str, start: float = 0) -> Gauge:
        gauge = Gauge(f"foreshock_{name}", text, registry=self.registry)
        gauge.set(start)
        return gauge


class StreamMetrics(Metrics):
    """Of a worker or a live run. Each is about this process and the shards that it holds.

    Ages and lags are given a function, which a scrape calls: the loop that would set them may be what is stuck.
    """

    def __init__(self, *loops: str) -> None:
        super().__init__(*loops)
        unknown = float("nan")
        self.events = self._counter("events", "Events taken, late ones included.")
        self.rejected = self._counter("rejected", "Messages or rows set aside.")
        self.late = self._counter("late_events", "Events that came behind the watermark.")
        self.missed = self._counter("missed_offsets", "Offsets of a source that were gone before they were read.")
        self.missed_bytes = self._counter("missed_bytes", "Bytes known to have been gone before they were read.")
        self.missed_files = self._counter("missed_files", "Followed files that went before they were read to the end.")
        self.dropped_datagrams = self._counter("dropped_datagrams", "Syslog messages over UDP that found no room.")
        self.files = self._gauge("followed_files", "Files that are followed under their own names.")
        self.spool_bytes = self._gauge("spool_bytes", "What the listeners have taken that is not yet read.")
        self.wrong_clocks = self._gauge("wrong_clocks", "Keys that have been found to have a wrong clock.")
        self.alerts = self._counter("alerts", "Incidents that fired.", kind=())
        self.situations = self._counter("situations", "Situations that fired.")
        self.open_situations = self._gauge("situations_open", "Situations that have not resolved.")
        self.budget_spent = self._gauge("budget_spent_pages", "Pages that count against the budget, so far.")
        self.budget_allowed = self._gauge("budget_allowed_pages", "Pages that the budget has allowed so far.")
        self.budget = self._gauge("budget_pages_per_day", "What the budget allows in a day of event time.")
        self.count_sums = {
            name: self._counter(f"count_{name}", text, horizon=(), scope=()) for name, text in _COUNT_SUMS.items()
        }
        self.risk_sums = {
            name: self._counter(f"risk_{name}", text, horizon=(), target=()) for name, text in _RISK_SUMS.items()
        }
        self.muted = self._counter("muted_alerts", "Incidents that a mute held back.")
        self.evicted = self._counter("evicted_keys", "Keys dropped to stay within --max-keys.")
        self.undelivered = self._gauge("alerts_undelivered", "Alerts that a receiver has yet to accept.")
        self.source_lag = self._gauge("source_lag_messages", "Messages not yet read from the sources.")
        self.journal_lag = self._gauge("journal_lag_blocks", "Blocks in the journal that are not yet scored.")
        self.watermark_delay = self._gauge("watermark_delay_seconds", "Wall clock less the watermark.", unknown)
        self.checkpoint_age = self._gauge("checkpoint_age_seconds", "Age of the oldest work not in a checkpoint.")
        self.shards = self._gauge("shards", "Shards held.")
        self.keys = self._gauge("keys", "Keys held.")
        self.unlisted = self._gauge("keys_not_in_table", "Keys held that the key table lacks.")
        self.unheard = self._gauge("keys_without_events", "Keys in service, by the key table, that have had no event.")
        self.state_bytes = self._gauge("state_bytes", "Size of the keys' state.")
        self.warming = self._gauge("warming", "1 while a shard has no model yet.")
        self.model_age = self._gauge("model_age_seconds", "Time since the serving model last changed.", unknown)
        # Without labels of its own, an Info would show one nameless model during the warm-up.
        self.model = Info("foreshock_model", "The model that serves.", ["model", "version"], registry=self.registry)
        self.latency = Histogram(
            "foreshock_latency_seconds",
            "From reading a block of events to delivering its records.",
            buckets=_LATENCIES,
            registry=self.registry,
        )


@contextmanager
def exposing(metrics: Metrics, address: tuple[str, int] | None) -> Iterator[None]:
    """Serve from a thread of its own, so that a stalled loop is reported and does not just go unanswered."""
    if address is None:
        yield
        return
    (host, port), warning = address, _LatestWarning(logging.WARNING)
    probes = {"/livez": metrics.health.stalled, "/readyz": metrics.health.unready}

    class Handler(MetricsHandler):
        registry = metrics.registry
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path not in probes:
                self.send_error(404)
            else:
                troubles = probes[path]()
                troubles += [f"latest warning: {warning.text}"] if troubles and warning.text else []
                self.send_response(503 if troubles else 200)
                self.send_header("Content-Type", "text/plain")
                self.end_headers()
                self.wfile.write("".join(f"{line}\n" for line in troubles or ["ok"]).encode())

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise InputError(f"--metrics: cannot listen on {host}:{port}: {error.strerror}") from None
    with server:
        Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        logging.getLogger("foreshock").addHandler(warning)
        try:
            yield
        finally:
            logging.getLogger("foreshock").removeHandler(warning)
            server.shutdown()
