"""The examples in the manual run as they are written."""

import json
import re
import shlex
import sys
from contextlib import closing
from pathlib import Path
from types import ModuleType

import polars as pl
import pytest
import typer.main
from pydantic import SecretStr

from foreshock.cli.app import app
from foreshock.connectors import sinks
from foreshock.connectors.reading import write_events
from foreshock.connectors.store import Store
from foreshock.demo.fleet import simulate_fleet
from foreshock.models.registry import MODELS
from foreshock.settings import make_settings
from foreshock.streams.alerting import watch
from tests.commands import command, written
from tests.connectors.sinks.conftest import hook  # noqa: F401
from tests.logs import chain_events
from tests.machines import machine_events
from tests.programs import eventually
from tests.streaming import eventful, feed, firing, fit_on, serving, write_log

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def contributed(monkeypatch):
    def contributed(index, name):
        monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
        exec(examples("contributing.md", "python")[index], vars(module))
        return module

    return contributed


@pytest.fixture
def demo_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "foreshock-demo").mkdir()
    write_events(tmp_path / "foreshock-demo" / "simulated-fleet-0.csv", simulate_fleet()[0], dated=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path


def test_the_python_example(demo_log, capsys):
    exec(examples("python.md", "python")[0], {})
    assert "firmware_panic, a label never seen before" in capsys.readouterr().out


@pytest.mark.parametrize(("page", "words"), [("models.md", "Gain over poisson"), ("alerts.md", "bearing change")])
def test_commands(demo_log, page, words):
    lines = "".join(examples(page, "sh")).splitlines()
    assert words in "".join(command(*shlex.split(line)[1:]) for line in lines)


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples("tutorial.md", "python")[0], {})
    said = [command(*shlex.split(line)[1:]) for line in "".join(examples("tutorial.md", "sh")).splitlines()]
    assert re.search(r"Keys +6\nLabels +6:", said[0]) and said[0].endswith("--year 2025 --lines syslog\n")
    outage = [s for s in written(tmp_path / "out", "situations") if "Database refused connection <*>" in s["labels"]]
    assert len({s["situation"] for s in outage}) == 1 and set(outage[-1]["keys"]) <= {"web-1", "web-2", "web-3"}
    pages = [
        [s for s in written(tmp_path / out, "situations") if s["status"] == "firing"] for out in ("out", "quieter")
    ]
    assert len(pages[0]) > len(pages[1])
    assert all(sum("2025-03-09T00:00" <= s["time"] < "2025-03-09T00:15" for s in each) == 1 for each in pages)
    assert "page on 'Queue is stuck'" in said[3] and "That rule does better" in said[3]
    assert said[4].endswith('label = "Queue is stuck"\nuntil = "Queue is moving again"\n')
    assert "Caught 6 of 6 incidents" in said[6] and "does better" not in said[6]


def test_the_notebook(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("".join(examples("notebook.md", "python")), names := {})
    first, *_, calm, warned = capsys.readouterr().out.splitlines()
    latest = dict(names["sites"].tail(2).select("key", "mean").rows())
    assert "of overheat" in first and latest == pytest.approx({"site=north": 135, "site=south": 75}, rel=0.1)
    assert float(calm.split()[-1]) < 0.05 and float(warned.split()[-1]) == pytest.approx(0.5, abs=0.2)
    assert pl.read_parquet("counts.parquet").schema == names["answer"].schema


def test_the_maintenance_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = pl.DataFrame(machine_events(keys=12, hours=3_000), ["machineID", "label", "seconds"], orient="row")
    events = events.with_columns(datetime=pl.from_epoch(pl.col("seconds") + 1_420_070_400).cast(pl.String))
    tables = {"errors": ("errorID", "leak|knock"), "maint": ("comp", "tick|start"), "failures": ("failure", "fail")}
    for name, (column, labels) in tables.items():
        rows = events.filter(pl.col("label").str.contains(labels))
        rows.select("datetime", "machineID", pl.col("label").alias(column)).write_csv(f"PdM_{name}.csv")
    Path("foreshock.toml").write_text(examples("maintenance.md", "toml")[0])
    Path("machines.csv").write_text("key,model,site\n" + "".join(f"machine-{n},m{n % 2},s{n % 3}\n" for n in range(12)))
    for line in "".join(examples("maintenance.md", "sh")).splitlines():
        command(*(word for pattern in shlex.split(line)[1:] for word in sorted(Path().glob(pattern)) or [pattern]))
    assert pl.read_csv("foreshock-backtest/at-risk.csv").height == 12
    assert {risk["target"] for risk in written(tmp_path / "out", "risks")} == {"failure_*"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_has_the_options_shown(page):
    text, commands = page.read_text(encoding="utf-8").replace("\\\n", ""), typer.main.get_command(app).commands
    for name, rest in re.findall(r"^(?:\$ )?foreshock (\w+)([^#|\n]*)", text, re.MULTILINE):
        shown = commands[name].commands[rest.split()[0]] if hasattr(commands[name], "commands") else commands[name]
        known = {flag for option in shown.params for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r" (--[\w-]+)", rest)) <= known, name + rest


def test_a_model_is_one_module_and_one_line(contributed, monkeypatch, tmp_path):
    contributed(0, "foreshock.models.rules.constant")
    monkeypatch.setitem(MODELS, "constant", "rules.constant:Constant")
    log = write_log(tmp_path / "log.csv", chain_events(keys=4))
    command("fit", log, "--model", "constant", "--out", tmp_path / "model")
    found = json.loads(command("evaluate", tmp_path / "model", log, "--json"))
    assert found["gain_over_poisson"] == pytest.approx(0, abs=1e-9)
    assert "forecasts" in command("run", log, "--model", tmp_path / "model", "--out", tmp_path / "out")


def test_a_detector_is_one_module_and_one_line(contributed, monkeypatch):
    detectors = *watch.DETECTORS, contributed(1, "hasty").Hasty
    monkeypatch.setattr(watch, "DETECTORS", detectors)
    processor = serving(fit_on(chain_events(), false_alarms="0.01"))
    alerts = firing(feed(processor, [("unit-0", "tick", 0), ("unit-0", "tick", 0.002)]))
    assert alerts["message"].to_list() == ["unit-0 had tick only 2 ms after the event before."]


def test_a_sink_is_one_module_and_one_line(contributed, hook, monkeypatch, tmp_path):  # noqa: F811
    contributed(2, "foreshock.connectors.sinks.chat")
    monkeypatch.setitem(sinks.RECEIVERS, "chat", "Chat")
    monkeypatch.setenv("no_proxy", "*")
    (sink,) = sinks.open_sinks(
        make_settings().model_copy(update={"chat": [SecretStr(hook.url)]}), Store(tmp_path), "run"
    )
    alerts = feed(serving(), eventful()).alerts
    with closing(sink):
        sink.add("alerts", alerts)
        sink.flush()
        assert eventually(lambda: hook.taken) == [{"text": "\n".join(alerts["message"])}]
