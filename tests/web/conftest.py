import json
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from foreshock.basics.progress import SILENT
from foreshock.connectors.store import Store
from foreshock.settings import make_settings
from foreshock.web.server import serving
from tests.programs import free_port, need
from tests.web.fleets import Running

TOKEN = "correct-horse-battery"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def running(store):
    """Two shards that serve a model and have had no event."""
    return Running(store).activate()


@pytest.fixture
def serve(store):
    """Starts a server on the store with these options, and gives its address."""
    with ExitStack() as servers:

        def start(on=store, **options):
            port = free_port()
            servers.enter_context(serving(on, make_settings(serve=port, **options), SILENT))
            return f"http://127.0.0.1:{port}/"

        start.stop = servers.close
        yield start


@pytest.fixture
def ask():
    def ask(url, method="GET", **headers):
        try:
            response = urlopen(Request(url, headers=headers, method=method), timeout=60)
        except HTTPError as error:
            response = error
        with response:
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.load(response) if is_json else response.read().decode()

    return ask


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = need("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, the content policy is broken, or anything is asked of another host."""
    page, faults = browser.new_page(viewport={"width": 1360, "height": 900}), []
    own = "file:", "data:", "http://127.0.0.1:"
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def on_call(page):
    """A page that has the token."""
    page.add_init_script(f"sessionStorage.setItem('foreshock token', '{TOKEN}')")
    return page
