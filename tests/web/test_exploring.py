"""Predicting, seeing why, trying settings and putting rows right."""

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from tests.web.pages import (
    FRUIT,
    MARKUP,
    copied_command,
    neighbor_ids,
    pixel_of,
    plotted,
    press,
    region,
    run,
    settle,
    tint_at,
    type_row,
    typed_row,
    verdict,
)

NEIGHBORS = "Neighbors, k"


@pytest.fixture
def fruit(page, show):
    model = show(**FRUIT)
    page.get_by_label("Across").select_option(label="grams")
    settle(page)
    return model


def test_a_typed_row_gets_its_votes_its_neighbors_values_and_their_shares(page, api, fruit):
    type_row(page, 146, 6.7)
    asked = {"rows": [[146, 6.7]], "explain": True}
    neighbors = api.post(f"/models/{fruit['id']}/predict", json=asked).json()["explanations"][0]["neighbors"]
    expect(verdict(page)).to_have_text(MARKUP)
    expect(page.get_by_label("Votes").locator("li")).to_have_text([f"{MARKUP}2 of 366.7%", "lemon1 of 333.3%"])
    expect(neighbor_ids(page)).to_have_text(["7", "0", "1"])
    expect(page.locator(".neighbors .share")).to_have_text(
        [f"{row['features'][name]}{share:.0%}" for row in neighbors for name, share in row["contributions"].items()]
    )
    assert [(point["x"], point["y"]) for point in plotted(page)["neighbors"]] == [(145, 6.8), (150, 7), (160, 7.4)]
    expect(page.locator("main img, main b:text-is('width')")).to_have_count(0)


def test_clicking_a_row_or_a_place_predicts_there(page, fruit):
    page.locator(".plot canvas").click(position=pixel_of(page, 110, 5.6))
    expect(verdict(page)).to_have_text("lemon")
    assert typed_row(page) == ["110", "5.6"]
    page.locator(".plot canvas").click(position=pixel_of(page, 175, 7))
    expect(verdict(page)).to_have_text(MARKUP)
    assert [float(value) for value in typed_row(page)] == pytest.approx([175, 7], rel=0.01)


def test_trying_settings_changes_answer_and_regions_but_not_the_model_until_applied(page, api, fruit):
    type_row(page, 146, 6.7)
    expect(neighbor_ids(page)).to_have_text(["7", "0", "1"])
    assert (tint_at(page, 141, 6.9), tint_at(page, 105, 6.1)) == ("blue", "orange")
    page.get_by_label(NEIGHBORS).press("Home")
    page.get_by_label("Distance order, p").press("End")
    expect(verdict(page)).to_have_text("lemon")
    settle(page)
    assert tint_at(page, 141, 6.9) == "orange"
    assert api.get(f"/models/{fruit['id']}").json()["version"] == fruit["version"]
    press(page, "Apply to model")
    expect(page.locator("#announcement")).to_have_text("Applied the settings.")
    stored = api.get(f"/models/{fruit['id']}").json()
    assert (stored["k"], stored["p"], typed_row(page)) == (1, "inf", ["146", "6.7"])


def test_reset_goes_back_to_the_stored_settings(page, fruit):
    page.get_by_label(NEIGHBORS).press("End")
    expect(neighbor_ids(page)).to_have_count(8)
    expect(region(page, "Prediction")).to_contain_text("The vote is tied")
    press(page, "Reset")
    expect(neighbor_ids(page)).to_have_count(3)
    expect(region(page, "Prediction")).not_to_contain_text("tied")
    expect(page.get_by_role("button", name="Apply to model")).to_have_count(0)


def test_an_answer_that_arrives_after_a_newer_one_is_not_shown(page, fruit):
    held = []
    page.route("**/predict?*", lambda route: held.append((route, route.fetch())), times=1)
    page.locator(".plot canvas").click(position=pixel_of(page, 180, 7.9))
    while not held:
        page.wait_for_timeout(10)
    page.locator(".plot canvas").click(position=pixel_of(page, 100, 5.2))
    expect(verdict(page)).to_have_text("lemon")
    held[0][0].fulfill(response=held[0][1])
    page.wait_for_timeout(200)
    expect(neighbor_ids(page)).to_have_text(["4", "5", "6"])


def test_principal_components_place_rows_as_scikit_learn_does_and_can_be_clicked(page, show):
    random = np.random.default_rng(0)
    rows = random.normal(size=(40, 4)) @ random.normal(size=(4, 4)) * [1, 10, 100, 1000]
    show(rows=rows.tolist(), labels=(rows[:, 0] > 0).tolist())
    expect(region(page, "Plot")).to_contain_text("hold the rest of your row fixed: x")
    page.get_by_label("View").select_option(label="Principal components")
    expect(region(page, "Plot")).to_contain_text("fixed: the other components")
    settle(page)
    drawn = np.array([[point["x"], point["y"]] for point in plotted(page)["rows"]])
    expected = PCA(2).fit_transform(scale(rows))
    assert np.sort(abs(drawn), axis=0) == pytest.approx(np.sort(abs(expected), axis=0), abs=1e-6)
    corner = drawn.max(axis=0)
    before = neighbor_ids(page).all_text_contents()
    page.locator(".plot canvas").click(position=pixel_of(page, *corner))
    expect(neighbor_ids(page)).not_to_have_text(before)
    [query] = plotted(page)["query"]
    assert [query["x"], query["y"]] == pytest.approx(corner, abs=0.05)


def test_a_neighbor_is_corrected_in_place_and_another_deleted(page, api, show):
    rows = [{"grams": grams, "crate": f"c{grams}", "trust": 2} for grams, _ in FRUIT["rows"]]
    model = show(rows=rows, labels=FRUIT["labels"], metadata=["crate"], weight_column="trust")
    type_row(page, 146)
    press(page, "Correct row 7")
    page.get_by_label("Right label").select_option(index=0)
    press(page, "Save")
    expect(page.get_by_label("Votes")).to_have_text(f"{MARKUP}3 of 3100%")
    expect(region(page, "Prediction")).to_contain_text("weighted by trust")
    expect(region(page, "Nearest neighbors").locator("thead")).to_contain_text("trust")
    press(page, "Delete row 0")
    press(page.get_by_role("dialog"), "Delete")
    expect(neighbor_ids(page)).to_have_text(["7", "1", "2"])
    stored = api.get(f"/models/{model['id']}/rows").json()["rows"]
    assert [row["id"] for row in stored] == [1, 2, 3, 4, 5, 6, 7]
    assert (stored[-1]["label"], stored[-1]["metadata"]) == (MARKUP, {"crate": "c145", "trust": 2})


def test_integers_past_two_to_the_53_are_not_rounded(page, api, show):
    ids, labels = [2**53 + 1, 2**53, 2**63 - 1, -(2**63)], [2**62, 2**62 + 1, 2**62, 2**62]
    model = show(rows=[[1], [2], [4], [9]], labels=labels, row_ids=ids, task="classification")
    type_row(page, 1)
    press(page, f"Delete row {ids[0]}")
    press(page.get_by_role("dialog"), "Delete")
    expect(neighbor_ids(page)).to_have_text([str(each) for each in ids[1:]])
    press(page, f"Correct row {ids[2]}")
    page.get_by_label("Right label").select_option(label=str(2**62 + 1))
    press(page, "Save")
    expect(verdict(page)).to_have_text(str(2**62 + 1))
    stored = {row["id"]: row["label"] for row in api.get(f"/models/{model['id']}/rows").json()["rows"]}
    assert stored == {ids[1]: 2**62 + 1, ids[2]: 2**62 + 1, ids[3]: 2**62}


def test_a_change_to_a_model_that_someone_else_changed_is_refused(page, api, fruit, refusals):
    refusals.append(412)
    type_row(page, 146, 6.7)
    api.patch(f"/models/{fruit['id']}", json={"k": 2})
    press(page, "Delete row 7")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Your change was not made")
    assert api.get(f"/models/{fruit['id']}").json()["n_rows"] == 8
    press(page.get_by_role("dialog"), "Delete")
    expect(neighbor_ids(page)).to_have_text(["0", "1"])


def test_a_corrected_row_keeps_its_place_among_equals_and_may_start_a_class(page, show):
    show(rows=[["Dream"]] * 5, labels=["a"] * 5, k=1)
    press(page, "Correct row 0")
    page.get_by_label("Right label").select_option(label="A new class…")
    page.get_by_label("New class").fill("b")
    press(page, "Save")
    expect(verdict(page)).to_have_text("b")
    expect(neighbor_ids(page)).to_have_text(["0"])


def test_the_copied_prediction_runs_in_a_shell_with_its_text_intact(page, show, tmp_path):
    show(rows=[{"note": MARKUP}, {"note": "plain"}], labels=["marked", "plain"], k=1)
    type_row(page, MARKUP)
    [nearest] = run(copied_command(page), tmp_path)["explanations"][0]["neighbors"]
    assert (nearest["label"], nearest["distance"]) == ("marked", 0)


def test_the_plot_and_the_edits_work_by_keyboard(page, fruit):
    type_row(page, 150, 7)
    page.get_by_label("Up", exact=True).press("Tab")
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_label("grams", exact=True)).to_have_value("148")
    settle(page)
    page.get_by_role("button", name="Delete row 7").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#announcement")).to_have_text("Deleted row 7.")
    expect(region(page, "Nearest neighbors")).to_be_focused()
    page.get_by_role("button", name="Correct row 1").press("Enter")
    page.get_by_role("button", name="Save").press("Enter")
    expect(page.locator("#announcement")).to_have_text("Corrected row 1.")
    expect(page.get_by_role("button", name="Correct row 1")).to_be_focused()
