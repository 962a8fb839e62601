"""What is on screen is the state, however late the answers come."""

import pytest
from playwright.sync_api import expect

from tests.web.pages import (
    FRUIT,
    announcement,
    in_both_browsers,
    neighbor_ids,
    open_tab,
    pixel_of,
    press,
    region,
    settle,
    type_row,
    typed_row,
)

pytestmark = pytest.mark.usefixtures("latency")

BIRDS = {
    "rows": [[40, 18, 3500], [42, 17, 4050], [48, 15, 5000], [50, 14, 5900], [45, 16, 4400]],
    "labels": ["small", "small", "large", "large", "small"],
    "feature_names": ["bill", "depth", "mass"],
}


def retype(page, name, text):
    page.get_by_label(name, exact=True).select_text()
    page.keyboard.type(text)


@in_both_browsers
def test_a_typed_value_outlasts_a_click_on_the_plot(page, show):
    show(**BIRDS)
    page.get_by_label("Across").select_option(label="bill")
    page.get_by_label("Up", exact=True).select_option(label="depth")
    retype(page, "mass", "5888")
    page.locator(".plot canvas").click(position=pixel_of(page, 47, 17))
    expect(page.get_by_label("bill", exact=True)).not_to_have_value("45")
    settle(page)
    assert typed_row(page)[2] == "5888"
    expect(page.locator("tr.query")).to_contain_text("5888")


@in_both_browsers
def test_every_press_of_a_held_arrow_key_counts(page, show):
    show(**FRUIT)
    page.get_by_label("Across").select_option(label="grams")
    retype(page, "grams", "150")
    retype(page, "<b>width</b>", "7")
    page.locator(".plot canvas").focus()
    for _ in range(8):
        page.keyboard.down("ArrowLeft")
    page.keyboard.up("ArrowLeft")
    settle(page)
    assert typed_row(page) == ["134", "7"]


@in_both_browsers
def test_correct_works_straight_after_typing_and_keeps_the_row_and_the_trial(page, api, show):
    model = show(**BIRDS)
    page.get_by_label("Neighbors, k").press("End")
    expect(neighbor_ids(page)).to_have_count(5)
    retype(page, "mass", "5888")
    page.get_by_role("button", name="Correct row 4").click(delay=600)
    page.get_by_label("Right label").select_option(label="large")
    press(page, "Save")
    expect(announcement(page)).to_have_text("Corrected row 4.")
    open_tab(page, "Details")
    open_tab(page, "Explore")
    expect(page.get_by_label("Votes").locator("li").first).to_have_text("large3 of 560%")
    assert typed_row(page)[2] == "5888"
    assert api.get(f"/models/{model['id']}").json()["k"] == 3


@in_both_browsers
def test_typing_goes_on_while_the_page_is_drawn_anew(page, show):
    show(**BIRDS)
    press(page, "Delete row 4")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.get_by_label("mass", exact=True).fill("")
    page.keyboard.type("58881234", delay=200)
    expect(announcement(page)).to_have_text("Deleted row 4.")
    assert typed_row(page)[2] == "58881234"


def test_another_clients_settings_are_shown_with_their_answers(page, api, show):
    model = show(**BIRDS)
    api.patch(f"/models/{model['id']}", json={"k": 1})
    type_row(page, 41, 18, 3600)
    expect(neighbor_ids(page)).to_have_count(1)
    expect(page.get_by_label("Neighbors, k")).to_have_attribute("aria-valuetext", "1")
    assert typed_row(page) == ["41", "18", "3600"]


def test_another_clients_rows_are_counted_without_drawing_the_page_anew(page, api, show):
    model = show(**BIRDS)
    api.post(f"/models/{model['id']}/rows", json={"rows": [[41, 18, 3600]], "labels": ["small"]})
    type_row(page, 41, 18, 3600)
    expect(neighbor_ids(page).first).to_have_text("5")
    expect(page.locator("header.title")).to_contain_text("6 rows")
    expect(announcement(page)).to_be_empty()


@pytest.mark.parametrize(("arrives", "said"), [(True, "the model has changed"), (False, "has not been stored")])
def test_a_lost_answer_to_apply_is_told_from_a_lost_request(page, show, refusals, arrives, said):
    refusals.append("ERR_FAILED")
    model = show(**BIRDS)
    page.get_by_label("Neighbors, k").press("Home")
    page.route(f"**/models/{model['id']}", lambda route: (arrives and route.fetch(), route.abort()), times=1)
    press(page, "Apply to model")
    expect(page.get_by_text(said)).to_be_visible()
    expect(region(page, "Plot").get_by_text("This is a preview")).to_have_count(0 if arrives else 1)


def test_a_slider_that_is_moved_back_during_apply_stays_there(page, show):
    show(**BIRDS)
    page.get_by_label("Neighbors, k").press("Home")
    press(page, "Apply to model")
    page.get_by_label("Neighbors, k").fill("2")
    expect(announcement(page)).to_have_text("Applied the settings.")
    expect(page.get_by_label("Neighbors, k")).to_have_attribute("aria-valuetext", "3")
