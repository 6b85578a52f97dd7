import pytest
from playwright.sync_api import expect

from tests.commands import command
from tests.machines import HOUR, machine_events
from tests.streaming import write_log

pytestmark = pytest.mark.ops


def test_the_page_has_its_plots_and_shows_a_key_as_text_even_where_no_failure_came(page, tmp_path):
    name = "<img src=x>"
    events = [event for event in machine_events(keys=10) if event[1] != "fail" or event[2] < 700 * HOUR]
    log = write_log(tmp_path / "log.csv", [*events, (name, "leak", 999 * HOUR), (name, "knock", 1000 * HOUR)])
    asked = "--target", "fail", "--target", "knock", "--horizon", "8h", "--risk-every", "8h"
    command(
        "backtest", log, *asked, "--model", "poisson", "--warmup", "80%", "--retrain-every", "never", "--out", tmp_path
    )
    page.goto((tmp_path / "backtest.html").as_uri())
    expect(page.locator(".verdict").first).to_contain_text("Caught 0 of 0 failures")
    expect(page.locator("svg.plot")).to_have_count(8)
    choosing = page.locator(".card", has_text="Choosing --risk-threshold")
    expect(choosing.locator("tr[aria-current]")).to_contain_text(["in use", "in use"])
    failures = page.locator(".verdict").last.inner_text().split("Caught ")[1].split()[2]
    expect(choosing.locator(".aside")).to_have_text(["0 failures in all", f"{failures} failures in all"])
    expect(page.locator(".key", has_text=name).first).to_be_visible()
    assert "NaN" not in page.locator("main").inner_html()
