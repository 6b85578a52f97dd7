"""The services of compose.yaml as plain processes, with their commands and configs. Places change, and the model."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import groupby
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from tests.commands import FORESHOCK, command
from tests.deploy.files import DEPLOY, RULES, SERVICES, load
from tests.kafka.rig import Broker
from tests.logs import chain_events
from tests.programs import alertmanager, eventually, fetch, free_port, need, running
from tests.services import PATIENCE, get

pytestmark = [pytest.mark.ops, pytest.mark.kafka]

TOKEN = "a-token-for-the-page"
DAY = 86_400


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """After a warm-up, a first model and an incident."""
    need("java"), need("mvn"), need("prometheus")
    folder = tmp_path_factory.mktemp("stack")
    broker = Broker(folder)
    names = "worker", "trainer", "page", "prometheus", "alertmanager", "inside"
    ports = {name: free_port() for name in names}
    kafka_ports = {"9092": broker.port, "19092": ports["inside"], "19093": broker.controller_port}

    def moved(text, **own_ports):
        known = kafka_ports | {"9093": ports["alertmanager"]} | own_ports
        text = re.sub(r"[\w.]+:([0-9]{4,5})\b", lambda match: f"127.0.0.1:{known[match[1]]}", str(text))
        return text.replace("/var/lib/", f"{folder}/")

    def start(name):
        environment = {"FORESHOCK_CONFIG": str(folder / "foreshock.toml"), "FORESHOCK_SERVE_TOKEN": TOKEN}
        assert SERVICES[name]["environment"].keys() <= environment.keys()
        words = [moved(word, **{"9750": ports[name], "8750": ports[name]}) for word in SERVICES[name]["command"]]
        quickest = {"FORESHOCK_MODEL": "pgem", "FORESHOCK_DELIVER_OLD": "true"}
        scored = {"FORESHOCK_TARGET": "fire", "FORESHOCK_HORIZON": "20m", "FORESHOCK_COUNT_OVER": "1h"}
        variables = os.environ | environment | quickest | scored
        return running(*FORESHOCK, *words, log=folder / f"{name}.log", cwd=folder, env=variables)

    (folder / "foreshock.toml").write_text(moved((DEPLOY / "foreshock.toml").read_text()))
    properties = {name[6:].lower().replace("_", "."): v for name, v in SERVICES["kafka"]["environment"].items()}
    properties["log.dirs"] = folder / "data"
    (folder / "extra.properties").write_text("".join(f"{name}={moved(v)}\n" for name, v in properties.items()))
    with ExitStack() as cleanup:
        cleanup.enter_context(broker)
        cleanup.enter_context(alertmanager(DEPLOY / "prometheus/alertmanager.yml", folder, ports["alertmanager"]))
        processes = {name: cleanup.enter_context(start(name)) for name in ("worker", "trainer", "page")}
        cleanup.enter_context(_prometheus(folder, ports))
        stack = SimpleNamespace(folder=folder, ports=ports, processes=processes, moved=moved)
        eventually(lambda: len(query(stack, "up == 1")) == 2 and query(stack, "foreshock_shards > 0"), PATIENCE)
        earlier, later = _recent_logs(folder)
        command("produce", earlier, "--brokers", broker.address)
        eventually(lambda: query(stack, 'increase(foreshock_alerts_total{kind="new_label"}[1h]) > 0'), 2 * PATIENCE)
        eventually(lambda: query(stack, "foreshock_model_info") and query(stack, "foreshock_latency_seconds_count > 0"))
        # Only what comes once the model serves is forecast, and then scored.
        command("produce", later, "--brokers", broker.address)
        for name in ("risk", "count"):
            eventually(lambda name=name: query(stack, f"increase(foreshock_{name}_observed_total[1h]) > 0"), PATIENCE)
        yield stack


def _recent_logs(folder):
    start = time.time() - 8 * DAY
    events = sorted([*chain_events(keys=1, seconds=8 * DAY), ("unit-0", "panic", 7.5 * DAY)], key=lambda e: e[2])
    for is_later, some in groupby(events, lambda event: event[2] > 7.6 * DAY):
        rows = (f"{key},{label},{start + seconds:.3f}\n" for key, label, seconds in some)
        (path := folder / f"log-{is_later:d}.csv").write_text("key,label,time\n" + "".join(rows))
        yield path


def _prometheus(folder, ports):
    config = load("prometheus/prometheus.yml")
    config["global"] = dict.fromkeys(config["global"], "1s")
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{ports['alertmanager']}"]}]
    for job in config["scrape_configs"]:
        (found,) = job.pop("dns_sd_configs")
        (name,) = found["names"]
        assert SERVICES[name]["command"][-1].endswith(f":{found['port']}")
        job["static_configs"] = [{"targets": [f"127.0.0.1:{ports[name]}"]}]
    (folder / "prometheus.yml").write_text(json.dumps(config))
    listen = f"--web.listen-address=127.0.0.1:{ports['prometheus']}"
    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=series", listen
    return running(need("prometheus"), *flags, log=folder / "prometheus.log", cwd=folder)


def ask(stack, service, path):
    return json.loads(fetch(f"http://127.0.0.1:{stack.ports[service]}{path}"))


def query(stack, expression):
    return ask(stack, "prometheus", "/api/v1/query?" + urlencode({"query": expression}))["data"]["result"]


def test_every_dashboard_query_has_data(stack):
    for panel in load("grafana/dashboard.json")["panels"]:
        for target in panel["targets"]:
            series = query(stack, target["expr"].replace("$__rate_interval", "10m"))
            assert series and all(one["value"][1] != "NaN" for one in series), panel["title"]
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= series[0]["metric"].keys()


def test_every_rule_reads_series_that_exist_and_none_fires(stack):
    for rule in RULES:
        selectors = re.findall(r"\b(?:up|process_\w+|foreshock_\w+)(?:{[^}]*})?", rule["expr"])
        assert selectors and all(query(stack, selector) for selector in selectors), rule["alert"]
    (group,) = ask(stack, "prometheus", "/api/v1/rules")["data"]["groups"]
    assert [rule["health"] for rule in group["rules"]] == ["ok"] * len(RULES)
    assert query(stack, 'ALERTS{alertstate="firing"}') == []


def test_a_situation_reaches_the_fleets_receiver(stack):
    path = "/api/v2/alerts?" + urlencode({"filter": 'kind="new_label"'})
    (alert,) = eventually(lambda: ask(stack, "alertmanager", path))
    assert (alert["labels"]["key"], alert["receivers"]) == ("unit-0", [{"name": "fleet"}])


def test_every_probe_passes(stack):
    for name in ("worker", "trainer", "page"):
        text = (DEPLOY / f"kubernetes/{name}.yaml").read_text()
        assert [get(stack.ports[name], path)[0] for path in re.findall(r"path: (/\w*)", text)] == [200] * 3
    for name in ("worker", "trainer"):
        _, _, *arguments = (
            stack.moved(w, **{"9750": stack.ports[name]}) for w in SERVICES[name]["healthcheck"]["test"]
        )
        assert subprocess.run([sys.executable, *arguments], env={"no_proxy": "*"}).returncode == 0


def test_they_stop_cleanly_having_logged_only_json_and_prometheus_notices(stack):
    """This one has to come last."""
    for name, process in stack.processes.items():
        process.terminate()
        status, log = process.wait(PATIENCE), (stack.folder / f"{name}.log").read_text()
        assert status == 0 and TOKEN not in log, log
        assert {tuple(json.loads(line)) for line in log.splitlines()} == {("time", "level", "logger", "message")}
    eventually(lambda: query(stack, 'ALERTS{alertname="ForeshockWorkersDown"}'))
