"""Scores, diagnostics and tuning."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.pages import FRUIT, MARKUP, announcement, open_tab, press, region


@pytest.fixture
def badly_scaled(page, fit):
    """Unscaled, a column of noise drowns the one that decides the label."""
    rows = np.random.default_rng(0).normal(size=(200, 2)) * [1, 1000]
    model = fit(rows=rows.tolist(), labels=(rows[:, 0] > 0).tolist(), scaler="none")
    page.goto(f"./#/models/{model['id']}/quality")
    return model


def test_the_scores_confusion_and_advice_are_those_of_the_api(page, api, fit):
    path = f"/models/{fit(**FRUIT)['id']}"
    page.goto(f"./#{path}/quality")
    evaluation = api.post(f"{path}/evaluate", json={}).json()
    expect(region(page, "Score").locator("b").first).to_have_text("87.5%")
    expect(region(page, "Confusion matrix").locator(".tag")).to_have_text([MARKUP, "lemon"])
    expect(region(page, "Confusion matrix").locator("td")).to_have_text(["4", "0", "100%", "1", "3", "75%"])
    drawn = (
        region(page, "Score against k")
        .locator("canvas")
        .evaluate("(canvas) => Chart.getChart(canvas).data.datasets[0].data")
    )
    assert drawn == [{"x": each["k"], "y": each["score"]} for each in evaluation["scores_by_k"]]
    found = api.get(f"{path}/diagnostics").json()
    expect(region(page, "Diagnostics").locator("li")).to_have_count(len(found["advice"]))
    expect(region(page, "Diagnostics")).not_to_contain_text("feature_weights")
    ranked = sorted(found["importance"], key=found["importance"].get, reverse=True)
    expect(region(page, "Feature importance").locator(".tag")).to_have_text(ranked)


def test_regression_is_scored_by_its_errors(page, fit):
    model = fit(rows=[[1], [2], [4], [5]], labels=[0.5, 1.5, 4.5, 5.5], k=1)
    page.goto(f"./#/models/{model['id']}/quality")
    expect(region(page, "Score").locator("b")).to_have_text(["0.765", "1", "1", "4"])
    expect(region(page, "Score against k")).to_contain_text("0.765, at k = 1")


def test_tuning_shows_progress_and_changes_the_model_only_when_applied(page, api, badly_scaled):
    path = f"/models/{badly_scaled['id']}"
    page.get_by_label("Time limit").select_option(label="5 seconds")
    page.evaluate(
        """() => new MutationObserver(([change]) => window.share = change.target.value)
            .observe(document.querySelector("[aria-label=Tuning]"), { subtree: true, attributeFilter: ["value"] })"""
    )
    page.get_by_label("Objective").select_option(label="AUC")
    press(page, "Tune")
    open_tab(page, "Details")
    open_tab(page, "Quality")
    expect(region(page, "Tuning")).to_contain_text("AUC at version", timeout=30_000)
    expect(region(page, "Tuning")).to_contain_text("After tuning", timeout=30_000)
    assert 0 < page.evaluate("window.share") <= 1
    assert api.get(path).json()["version"] == badly_scaled["version"]
    press(page, "Apply to model")
    expect(page.locator("#announcement")).to_have_text("Applied the tuned settings.")
    assert api.post(f"{path}/evaluate", json={}).json()["accuracy"] > 0.9


def test_tuning_can_be_stopped(page, badly_scaled):
    page.route("**/tune", lambda route: None)
    press(page, "Tune")
    with page.expect_event("requestfailed"):
        press(page, "Stop")
    expect(region(page, "Tuning")).to_contain_text("The model has not changed.")
    expect(page.get_by_role("button", name="Tune", exact=True)).to_be_enabled()


def test_a_threshold_is_picked_on_the_curve_and_gives_the_recall_that_it_promised(page, api, fit):
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, 2))
    labels = np.where(rows[:, 0] + random.normal(size=300) > 2, "bad", "good")
    path = f"/models/{fit(rows=rows.tolist(), labels=labels.tolist(), k=15)['id']}"
    page.goto(f"./#{path}/quality")
    page.get_by_label("Threshold", exact=True).press("Home")
    promise = region(page, "Precision and recall").get_by_text("From there up").text_content()
    open_tab(page, "Explore")
    expect(region(page, "Prediction")).to_contain_text("bad is predicted from 6.7% up")
    open_tab(page, "Quality")
    press(page, "Apply threshold")
    expect(announcement(page)).to_have_text("Applied the threshold.")
    bad = api.post(f"{path}/evaluate", json={}).json()["per_class"][0]
    shown = [float(share) / 100 for share in re.findall(r"([\d.]+)%", promise)]
    assert shown == pytest.approx([bad["recall"], bad["precision"]], abs=5e-4)
    press(page, "Remove threshold")
    expect(region(page, "Precision and recall")).to_contain_text("No threshold is stored")


def test_one_mistake_in_thousands_shows_and_is_corrected_among_the_suspects(page, fit):
    rows = np.concatenate([np.arange(1500), 2000 + np.arange(1500)])[:, None] + 0.5
    labels = ["low"] * 700 + ["high"] + ["low"] * 799 + ["high"] * 1500
    page.goto(f"./#/models/{fit(rows=rows.tolist(), labels=labels)['id']}/quality")
    expect(region(page, "Score").locator("b").first).to_have_text("99.97%")
    expect(region(page, "Suspect rows").locator("tbody th").first).to_have_text("700")
    press(page, "Correct row 700")
    page.get_by_label("Right label").select_option(label="low")
    press(page, "Save")
    expect(region(page, "Score").locator("b").first).to_have_text("100%")


def test_rows_are_scored_by_other_groups_on_request(page, fit):
    rows = [{"size": group + row / 10, "shop": f"s{group}"} for group in range(8) for row in range(4)]
    model = fit(rows=rows, labels=[group % 2 for group in range(8) for _ in range(4)], metadata=["shop"])
    page.goto(f"./#/models/{model['id']}/quality")
    expect(region(page, "Score").locator("b").first).to_have_text("100%")
    page.get_by_text("How rows are scored").click()
    page.get_by_label("Groups").select_option(label="shop")
    expect(region(page, "Score").locator("b").first).to_have_text("0%")


def test_a_failed_evaluation_can_be_tried_again(page, fit, refusals):
    refusals.append(503)
    page.route("**/evaluate?*", lambda route: route.fulfill(status=503), times=1)
    page.goto(f"./#/models/{fit(**FRUIT)['id']}/quality")
    expect(page.get_by_role("alert")).to_contain_text("503")
    press(page, "Evaluate")
    expect(region(page, "Score").locator("b").first).to_have_text("87.5%")


def test_long_class_names_leave_the_confusion_matrix_in_view(page, fit):
    page.set_viewport_size({"width": 390, "height": 700})
    labels = [f"a customer who asks about the state of order number {row % 4}" for row in range(12)]
    page.goto(f"./#/models/{fit(rows=[[row + 0.5] for row in range(12)], labels=labels)['id']}/quality")
    assert page.get_by_label("Confusion", exact=True).evaluate("(box) => box.scrollWidth - box.clientWidth") == 0
