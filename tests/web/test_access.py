"""Keys, the policy, and serving under a path prefix."""

import pytest
from playwright.sync_api import Error, expect

from tests.servers import Server
from tests.web.pages import FRUIT, copied_command, neighbor_ids, press, run, settle, type_row, verdict

KEY, READ_KEY, PREFIX = "key-that-may-write", "key-that-may-read", "/tools/knn"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    flags = ["--database", "none", "--read-key", READ_KEY, "--root-path", PREFIX]
    with Server(tmp_path_factory.mktemp("guarded"), *flags, key=KEY) as running:
        running.client.post("/models", json={"id": "fruit", **FRUIT}).raise_for_status()
        yield f"{running.url}{PREFIX}/"


def enter(page, key):
    expect(page.get_by_label("Key")).to_be_focused()
    page.keyboard.type(key)
    page.keyboard.press("Enter")


def test_the_key_is_asked_for_kept_and_forgotten(page, guarded):
    page.goto(f"{guarded}#/models/fruit")
    enter(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    enter(page, KEY)
    settle(page)
    page.reload()
    settle(page)
    press(page, "Forget key")
    expect(page.get_by_label("Key")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_a_copied_command_names_the_key_without_holding_it(page, guarded, tmp_path):
    page.goto(f"{guarded}#/models/fruit")
    enter(page, KEY)
    settle(page)
    type_row(page, 100, 5)
    command = copied_command(page)
    assert KEY not in command
    assert run(command, tmp_path, KNN_API_KEY=KEY)["predictions"] == ["lemon"]


def test_a_read_key_predicts_previews_and_evaluates_and_is_offered_no_write(page, guarded):
    page.goto(f"{guarded}#/models/fruit")
    enter(page, READ_KEY)
    settle(page)
    type_row(page, 146, 6.7)
    page.get_by_label("Neighbors, k").press("Home")
    expect(neighbor_ids(page)).to_have_text(["7"])
    expect(verdict(page)).to_have_text("lemon")
    expect(page.locator("main").get_by_role("button")).to_have_text(["Predict", "Reset"])
    page.get_by_role("link", name="Quality").click()
    expect(page.locator(".confusion")).to_be_visible()
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
    expect(page.get_by_role("link", name="Rows")).to_have_count(0)


def test_a_model_of_the_folder_is_offered_no_write(page, api, fit, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/fixed.parquet").write_bytes(api.get(f"/models/{fit(**FRUIT)['id']}/export").content)
    with Server(tmp_path, "--database", "none", "--models", str(tmp_path / "models")) as server:
        page.goto(f"{server.url}/#/models/fixed")
        settle(page)
        expect(page.locator("main").get_by_role("button")).to_have_text(["Export", "Predict"])


def test_every_request_stays_under_the_prefix(page, guarded):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(guarded)
    enter(page, KEY)
    press(page, "Try the penguins example")
    settle(page)
    assert [address for address in addresses if not address.startswith(guarded)] == []
    assert page.get_by_role("link", name="API").evaluate("(link) => link.href") == f"{guarded}docs"


def test_the_policy_forbids_parsing_text_as_markup(browser, server):
    with browser.new_page() as page:
        page.goto(server.url)
        with pytest.raises(Error, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>text</b>'")
