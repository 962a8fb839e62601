"""Models of every shape can be explored, on any screen."""

import io

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.pages import (
    FRUIT,
    neighbor_ids,
    pixel_of,
    plotted,
    press,
    region,
    settle,
    tint_at,
    type_row,
    typed_row,
    verdict,
)


def test_regression_on_one_feature_shows_the_mean_and_takes_a_correction(page, show):
    show(rows=[[1], [2], [3], [10]], labels=[1.5, 2.5, 5.0, 40.5])
    type_row(page, 2)
    expect(verdict(page)).to_have_text("3")
    press(page, "Correct row 2")
    page.get_by_label("Right label").fill("0.5")
    press(page, "Save")
    expect(verdict(page)).to_have_text("1.5")


def test_a_model_with_no_number_is_plotted_in_bands(page, show):
    rows = [["red", True], ["red", True], ["red", False], ["green", True], [None, False]]
    show(rows=rows, labels=["a", "a", "b", "c", "d"], feature_names=["color", "ripe"], k=1)
    assert typed_row(page) == ["red", "true"]
    page.get_by_label("Across").select_option(label="color")
    page.locator(".plot canvas").click(position=pixel_of(page, 0.42, 1.42))
    expect(verdict(page)).to_have_text("b")
    assert typed_row(page) == ["red", "false"]


def test_an_unseen_category_gets_a_band_of_its_own(page, show):
    show(rows=[["red"], ["red"], ["green"]], labels=["a", "a", "b"], k=1)
    type_row(page, "blue")
    points = plotted(page)
    assert round(points["query"][0]["x"]) not in {round(point["x"]) for point in points["rows"]}


def test_close_labels_are_told_apart_and_a_weighted_mean_says_so(page, show):
    show(rows=[[row] for row in range(10)], labels=[1013 + row / 10 for row in range(10)], k=2, weights="distance")
    type_row(page, 2.3)
    expect(verdict(page)).to_have_text("1013.23")
    expect(region(page, "Nearest neighbors").locator(".tag")).to_have_text(["1013.2", "1013.3"])
    expect(region(page, "Prediction")).to_contain_text("weighted by nearness")


def test_the_text_beside_an_embedding_is_in_view_and_whole(page, show):
    text = "Why was I charged twice for the same order, when the first payment had already gone through?"
    vectors = np.random.default_rng(0).normal(size=(5, 40)).tolist()
    show(rows=[{"v": each, "note": text} for each in vectors], labels=list("aabbb"), metadata=["note"])
    line = region(page, "Nearest neighbors").locator(".text").first
    line.scroll_into_view_if_needed()
    expect(line).to_contain_text(text)
    expect(line).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(("value", "shown"), [(1, ".verdict"), (1e200, ".problem")])
def test_on_a_phone_the_outcome_is_in_view_after_predict(page, show, refusals, value, shown):
    refusals.append(422)
    page.set_viewport_size({"width": 360, "height": 500})
    show(rows=np.random.default_rng(0).normal(size=(9, 12)).tolist(), labels=list("abcabcabc"))
    page.get_by_label("x0", exact=True).fill(str(value))
    page.get_by_label("x0", exact=True).press("Enter")
    expect(page.locator(shown)).to_be_in_viewport(ratio=1)


def test_dates_and_gaps_are_plotted_and_a_click_gives_a_date(page, show):
    rows = [{"day": f"2024-01-{day:02}", "size": None if day == 5 else day % 7} for day in range(1, 29)]
    show(rows=rows, labels=["early"] * 14 + ["late"] * 14)
    page.get_by_label("Across").select_option(label="day")
    noon_of_the_third = 1_704_283_200
    page.locator(".plot canvas").click(position=pixel_of(page, noon_of_the_third, 0.5))
    expect(verdict(page)).to_have_text("early")
    assert typed_row(page)[0].startswith("2024-01-03")
    type_row(page, "2024-01-27", "")
    expect(region(page, "Prediction")).to_contain_text("size: The value is missing")


def test_a_value_that_the_api_refuses_is_named_once_and_leaves_no_stale_answer(page, show, refusals):
    refusals.append(422)
    show(**FRUIT)
    page.get_by_label("grams", exact=True).fill("1e200")
    press(page, "Predict")
    expect(region(page, "Prediction").get_by_role("alert")).to_contain_text("grams")
    for across in ("<b>width</b>", "grams"):
        page.get_by_label("Across").select_option(label=across)
        expect(page.locator("[aria-busy]")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(1)
    expect(neighbor_ids(page)).to_have_count(0)
    type_row(page, 170, 7.6)
    assert tint_at(page, 175, 7.0) == "blue"


def test_hundreds_of_features_and_many_classes_are_shown_in_part(page, show):
    rows = np.random.default_rng(0).integers(0, 9, size=(120, 300))
    show(rows=rows.tolist(), labels=[f"class {row % 60}" for row in range(120)], metric="cosine")
    expect(region(page, "Nearest neighbors")).to_contain_text("the 12 largest of 300")
    expect(region(page, "Plot")).to_contain_text("and 46 more")
    press(region(page, "Your row"), "Show more (288 left)")
    assert len(typed_row(page)) == 24
    page.get_by_role("link", name="Quality").click()
    expect(region(page, "Confusion matrix")).to_contain_text("the 12 most confused of 60 labels")


def test_under_a_projection_the_shares_are_the_components(page, show):
    show(**FRUIT, projection={"method": "pca", "dimensions": 1})
    expect(region(page, "Nearest neighbors").locator("thead")).to_contain_text("component[0]")


def test_a_million_rows_open_on_a_sample_and_start_nothing_heavy(page, api):
    rows, file = np.random.default_rng(0).random((1_000_000, 3), np.float32), io.BytesIO()
    np.savez(file, X=rows, y=(rows[:, 0] > rows[:, 1]).astype(np.int8))
    api.post("/models?id=million", content=file.getvalue(), headers={"Content-Type": "application/x-npz"})
    routes = set()
    page.on("request", lambda request: routes.add(request.url.partition("/models/million")[2].partition("?")[0]))
    page.goto("./#/models/million")
    settle(page)
    expect(region(page, "Plot")).to_contain_text("a sample of 1,500 of 1,000,000 rows")
    assert len(plotted(page)["rows"]) == 1500
    page.get_by_role("link", name="Quality").click()
    expect(page.get_by_role("button", name="Evaluate", exact=True)).to_be_visible()
    assert routes == {"", "/rows", "/predict"}
    press(page, "Diagnose")
    expect(region(page, "Diagnostics")).to_contain_text("Intrinsic dimension", timeout=60_000)


@pytest.mark.parametrize("tab", ["Explore", "File", "Quality", "Rows", "Details"])
def test_nothing_overflows_a_phone(page, show, tab):
    page.set_viewport_size({"width": 340, "height": 700})
    show(**FRUIT)
    page.get_by_role("link", name=tab).click()
    expect(page.get_by_role("link", name=tab)).to_have_attribute("aria-current", "page")
    expect(page.get_by_role("progressbar")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_the_plot_follows_dark_mode(page, show):
    show(**FRUIT)
    outline = "Chart.getChart(document.querySelector('canvas')).data.datasets[0].pointBorderColor"
    light = page.evaluate(outline)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 19, 27)")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert page.evaluate(outline) != light
