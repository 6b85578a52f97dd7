"""The jobs of an engineer on call, in a real browser."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import quote
from urllib.request import urlopen

import polars as pl
import pytest
from playwright.sync_api import expect

from foreshock.connectors.sinks.links import link_to
from foreshock.connectors.store import Store
from foreshock.domain.rules import Rule
from foreshock.streams.engine.inputs import Rules
from foreshock.streams.store import incident_history
from foreshock.streams.store.registry import Registry
from foreshock.web.report import write_report
from tests.commands import command, written
from tests.logs import chain_events
from tests.streaming import burst, fit_on, write_log
from tests.web.fleets import Running, ending_in_a_burst

pytestmark = pytest.mark.ops
LEAST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of ["white", ...colours]) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const linear = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((c) => c > 10 ? ((c / 255 + 0.055) / 1.055) ** 2.4 : c / 3294);
    return 0.05 + 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2];
  };
  const behind = (node) => node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  const texts = [...document.querySelectorAll("body :not(svg *, noscript)")]
    .filter((node) => [...node.childNodes].some((child) => child.nodeType === 3));
  return Math.min(...texts.map((node) => {
    const ratio = light([...behind(node), getComputedStyle(node).color]) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def outage(tmp_path_factory):
    """A finished run, in which trouble spreads along a row of four linked keys."""
    folder, keys = tmp_path_factory.mktemp("outage"), [f"unit-{number}" for number in range(8)]
    spreading = [event for hop, key in enumerate(keys[2:6]) for event in burst(key, 17_000 + 40 * hop)]
    log = write_log(folder / "log.csv", sorted(chain_events(seed=2) + spreading, key=lambda event: event[2]))
    log.write_text(log.read_text() + "unit-1,tick,yesterday\n")
    pl.DataFrame({"key": keys, "site": ["north"] * 6 + ["south"] * 2}).write_csv(folder / "keys.csv")
    pl.DataFrame({"a": keys[:-1], "b": keys[1:]}).write_csv(folder / "links.csv")
    fleet = "--key-table", folder / "keys.csv", "--group", "site", "--topology", folder / "links.csv"
    link = "--link", "https://logs.example/?host={key}&from={start}"
    command("run", log, "--out", folder / "out", "--model", "pgem", "--warmup", "70%", *fleet, *link)
    return folder / "out"


def widest(out):
    return max(written(out, "situations"), key=lambda situation: situation["size"])


def test_a_link_leads_to_the_outage_its_origin_and_the_events_of_its_burst(page, outage):
    page.goto(link_to(widest(outage), (outage / "report.html").as_uri()))
    expect(page.locator("text.label")).to_contain_text(["unit-2", "unit-3", "unit-4", "unit-5"])
    expect(page.locator(".tile", has_text="Likely origin").locator("b")).to_have_text("unit-2")
    expect(page.locator(".topology text")).to_contain_text(["unit-2", "unit-1"])
    page.locator("rect.bar").first.click()
    expect(page.locator("rect.marked")).to_be_visible()
    before = page.locator("line.event").count()
    page.get_by_role("link", name="Zoom in").click()
    expect(page.locator("line.event")).not_to_have_count(before)
    assert page.locator(".tall tbody tr").count() == page.locator("line.event").count() > 0
    page.locator("nav").get_by_text("Groups").click()
    page.get_by_role("link", name="site=north").click()
    expect(page.locator("path.line")).to_have_count(2)
    page.locator("nav").get_by_text("Health").click()
    expect(page.get_by_role("row", name="yesterday")).to_contain_text("is not a number")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_can_be_read_and_nothing_overflows_on_a_phone(page, outage, scheme):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    views = "overview", "incidents", "keys", "handover", "actions", "models", "health"
    for view in *views, f"situation?id={widest(outage)['situation']}":
        page.goto(f"{(outage / 'report.html').as_uri()}#{view}")
        expect(page.locator("nav [data-current]")).to_contain_text(view[:3].title())
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.evaluate("[...document.querySelectorAll('table')].every((each) => each.offsetWidth < 360)")
    assert page.locator("nav a").last.bounding_box()["x"] < 320


def test_dragging_zooms_into_a_burst_and_a_refresh_keeps_the_focus(page, running, serve):
    running.feed(ending_in_a_burst())
    page.goto(serve() + "#key?name=unit-1&since=19900&until=20100")
    box = page.locator(".selectable").bounding_box()
    for share, action in (0.4, page.mouse.down), (0.7, page.mouse.up):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 40)
        action()
    expect(page.locator("h2").first).to_contain_text("events in 6")
    page.mouse.move(0, 0)
    page.get_by_role("link", name="Later").focus()
    running.feed([("unit-1", "tick", 21_000)])
    expect(page.locator(".aside", has_text="as of")).to_contain_text("21,000")
    expect(page.get_by_role("link", name="Later")).to_be_focused()
    running.feed([("unit-3", "straggler", 7)])
    page.locator("nav").get_by_text("Health").click()
    expect(page.get_by_role("row", name="straggler")).to_be_visible()
    serve.stop()
    page.locator("nav").get_by_text("Keys").click()
    expect(page.get_by_text("This view could not be loaded")).to_be_visible()


def test_search_finds_old_incidents_and_any_key_however_it_is_typed(page, store, serve, ask, monkeypatch, tmp_path):
    monkeypatch.setattr(incident_history, "_PART", 20)
    running, long = Running(store, shards=1, alert_on="boom").activate(), "é" * 2_000
    names = ["Zürich 2", "Zürich", "Łódź", long, *(f"k{number}" for number in range(400))]
    running.feed(
        [(key, "boom", 1_000 * place) for place, key in enumerate(names[:300])]
        + [(key, "tick", 400_000) for key in names]
        + [("k399", "boom", 400_000)]
    )
    assert store.list(incident_history.HISTORY)
    address = serve()
    assert ask(f"{address}api/key?name={quote(long)}")[0] == 200
    assert [
        each["t"] for each in ask(f"{address}api/incidents?q=k150+had")[1]["resolved"] if each["kind"] == "alert_on"
    ] == [154_000]
    write_report(tmp_path, store, {"keys": 404, "labels": 2})
    for base in address, (tmp_path / "report.html").as_uri():
        page.goto(base + "#keys")
        for typed, found in (" ZURICH ", ["Zürich", "Zürich 2"]), ("lodz", ["Łódź"]), ("alert on", ["k399"]):
            page.get_by_role("searchbox").fill(typed)
            expect(page.locator("td .key")).to_have_text(found)
        page.goto(base + "#incidents?q=alert_on")
        expect(page.locator(".incident").first).to_contain_text("k399")


def test_a_rollback_and_a_stop_are_shown_as_they_are(page, running, serve):
    running.feed(chain_events(seed=2))
    registry, other = Registry(running.store), fit_on(chain_events(), "poisson")
    registry.add(other)
    registry.serve(other.version, "rollback", after=registry.serving())
    for shard in running.shards:
        shard.overview.stopped = True
    running.publish()
    page.goto(serve())
    expect(page.locator(".verdict h1")).to_have_text("Stopped")
    expect(page.locator(".tile", has_text="Model")).to_contain_text(f"poisson{other.version}, not yet in use")
    page.locator("nav").get_by_text("Models").click()
    expect(page.get_by_role("row", name="rollback").locator(".badge")).to_have_text(["serving", "not yet in use"])
    expect(page.get_by_role("row", name="pgem").locator(".badge")).to_have_text(["used last"])
    listed = command("models", "list", "--store", running.store.place).splitlines()
    assert [line.split()[0] for line in listed if "serving" in line] == [other.version]
    assert command("graph", running.store.place) == command("graph", f"{running.store.place}/models/{other.version}")


def test_a_neural_model_on_s3_behind_a_proxy_on_a_sub_path(page, place, serve, request):
    running = Running(Store(place)).activate(fit_on(chain_events(keys=4), "rmtpp", train_time="3s"))
    running.feed(ending_in_a_burst())
    upstream = serve(on=running.store)

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            with (
                suppress(OSError),
                urlopen(upstream + self.path.split("/tools/foreshock/", 1)[1], timeout=60) as answer,
            ):
                self.send_response(200)
                self.send_header("Content-Type", answer.headers["Content-Type"])
                self.end_headers()
                self.wfile.write(answer.read())

    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
    Thread(target=proxy.serve_forever, daemon=True).start()
    request.addfinalizer(proxy.shutdown)
    page.goto(f"http://127.0.0.1:{proxy.server_port}/tools/foreshock/#key?name=unit-1")
    expect(page.locator("path.expected").first).to_be_attached()
    expect(page.get_by_text("Typical wait")).to_be_visible()


def test_a_page_links_to_the_users_own_logs(page, outage):
    found = widest(outage)
    page.goto(f"{(outage / 'report.html').as_uri()}#situation?id={found['situation']}")
    start = int(min(origin["t"] for origin in found["origin"])) - 300
    address = f"https://logs.example/?host={found['keys'][0]}&from={start}"
    expect(page.get_by_role("link", name="Logs")).to_have_attribute("href", address)


def test_a_page_shows_its_labels_its_runbook_and_what_it_cost(page, running, serve):
    runbooks = {"jam": "https://wiki.example.org/jam", "leak": "javascript:alert(1)"}
    for shard in running.shards:
        list(shard.apply(Rules(tuple(Rule(label, label, runbook=runbook) for label, runbook in runbooks.items()))))
    running.feed([*ending_in_a_burst(), ("unit-4", "jam", 20_100), ("unit-5", "leak", 20_100)], 20_101)
    page.goto(serve())
    budget = running.shards[0].stage.paging
    expect(page.locator(".tile", has_text="Pages")).to_contain_text(
        f"{budget['pages']}budget: {budget['budgeted']} of "
    )
    expect(page.get_by_role("link", name="Runbook")).to_have_attribute("href", runbooks["jam"])
    expect(page.locator(".situation", has_text="leak")).to_contain_text(runbooks["leak"])
    page.locator(".situation", has_text="Runbook").filter(has_text="jam").get_by_role("link").first.click()
    expect(page.locator(".verdict .chip")).to_have_text(["jam"])
