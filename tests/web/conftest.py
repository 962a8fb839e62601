"""One server and one browser for all the tests, and a fresh tab for each."""

import re
import shutil
from contextlib import ExitStack
from functools import cache
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import Server, require
from tests.web.pages import settle

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PERMISSIONS = {"chromium": ["clipboard-read", "clipboard-write"]}
_serials = count()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("web"), "--database", "none") as running:
        yield running


@pytest.fixture(scope="package")
def launch():
    """For this package only: while Playwright runs, no other event loop can start on this thread."""
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright, ExitStack() as browsers:

        @cache
        def launched(name):
            if name == "firefox":
                started = playwright.firefox.launch(executable_path=require("firefox-esr"), channel="moz-firefox")
            else:
                path = shutil.which("chromium-headless-shell") or require("chromium")  # which opens tabs more slowly
                started = playwright.chromium.launch(executable_path=path, args=OFFLINE)
            return browsers.enter_context(started)

        yield launched


@pytest.fixture
def browser_name():
    return "chromium"


@pytest.fixture
def browser(launch, browser_name):
    return launch(browser_name)


@pytest.fixture
def refusals():
    """The statuses and network errors that a test provokes. Chromium logs each, whatever the page does."""
    return []


@pytest.fixture
def page(browser, browser_name, server, refusals):
    """Fails the test on any console error, uncaught exception, or request to another host."""
    errors, hosts = [], set()
    with browser.new_context(base_url=server.url, permissions=PERMISSIONS.get(browser_name)) as context:
        tab = context.new_page()
        tab.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        tab.on("pageerror", lambda error: errors.append(error.stack))
        tab.on("request", lambda request: hosts.add(re.split("[/:]+", request.url.removeprefix("blob:"))[1]))
        yield tab
    assert [text for text in errors if not any(str(status) in text for status in refusals)] == []
    assert hosts == {"127.0.0.1"}


@pytest.fixture
def api(server):
    return server.client


@pytest.fixture
def fit(api):
    return lambda **body: api.post("/models", json={"id": f"model-{next(_serials)}", **body}).raise_for_status().json()


@pytest.fixture
def show(page, fit):
    """Fits a model and opens it."""

    def fit_and_show(**body):
        model = fit(**body)
        page.goto(f"./#/models/{model['id']}")
        settle(page)
        return model

    return fit_and_show


@pytest.fixture
def latency(page):
    """Every answer of the service takes this much longer to reach the page."""
    page.add_init_script(
        """const direct = fetch;
        globalThis.fetch = async (...request) => {
            const response = await direct(...request);
            await new Promise((resolve) => setTimeout(resolve, 250));
            return response;
        };"""
    )
