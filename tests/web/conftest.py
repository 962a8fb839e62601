"""One server and one browser for all the tests, and a fresh tab for each."""

import re
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import Server, require
from tests.web.pages import settle

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_serials = count()


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("web"), "--database", "none") as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    """For this package only: while Playwright runs, no other event loop can start on this thread."""
    chromium = require("chromium")
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=OFFLINE) as running:
        yield running


@pytest.fixture
def refusals():
    """The statuses that a test provokes. Chromium logs each refused request as an error, whatever the page does."""
    return []


@pytest.fixture
def page(browser, server, refusals):
    """Fails the test on any console error, uncaught exception, or request to another host."""
    errors, hosts = [], set()
    with browser.new_context(base_url=server.url, permissions=["clipboard-read", "clipboard-write"]) as context:
        tab = context.new_page()
        tab.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        tab.on("pageerror", lambda error: errors.append(error.stack))
        tab.on("request", lambda request: hosts.add(re.split("[/:]+", request.url)[1]))
        yield tab
    assert [text for text in errors if not any(f"a status of {status}" in text for status in refusals)] == []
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
