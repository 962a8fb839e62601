"""Scores, diagnostics and tuning."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.pages import FRUIT, MARKUP, press, region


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
    expect(region(page, "Confusion matrix").locator("tbody th")).to_have_text([MARKUP, "lemon"])
    expect(region(page, "Confusion matrix").locator("td")).to_have_text(["4", "0", "100%", "1", "3", "75%"])
    drawn = page.locator(".curve canvas").evaluate("(canvas) => Chart.getChart(canvas).data.datasets[0].data")
    assert drawn == [{"x": each["k"], "y": each["score"]} for each in evaluation["scores_by_k"]]
    expect(region(page, "Diagnostics").locator("li")).to_have_text(api.get(f"{path}/diagnostics").json()["advice"])


def test_regression_is_scored_by_its_errors(page, fit):
    model = fit(rows=[[1], [2], [4], [5]], labels=[0.5, 1.5, 4.5, 5.5], k=1)
    page.goto(f"./#/models/{model['id']}/quality")
    expect(region(page, "Score").locator("b")).to_have_text(["0.7647", "1", "1", "4"])
    expect(region(page, "Score against k")).to_contain_text("0.765, at k = 1")


def test_tuning_shows_progress_and_changes_the_model_only_when_applied(page, api, badly_scaled):
    path = f"/models/{badly_scaled['id']}"
    page.get_by_label("Time limit").select_option(label="5 seconds")
    page.evaluate(
        """() => new MutationObserver(([change]) => window.share = change.target.value)
            .observe(document.body, { subtree: true, attributeFilter: ["value"] })"""
    )
    press(page, "Tune")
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
