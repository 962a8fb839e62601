"""From a file to a model, and the list of models."""

import io

import numpy as np
import polars as pl
from playwright.sync_api import expect

from tests.web.pages import FRUIT, MARKUP, copied_command, neighbor_ids, press, region, run, settle, verdict

LABEL = "@kind; <i>it's</i>"
NO_LABEL = "None: an exported model, or an npz with y"
TABLE = pl.DataFrame(
    {"grams": [150, 160, 170, 100, 110, 120], LABEL: [MARKUP] * 3 + ["lemon"] * 3, "crate": [1, 2, 3, 1, 2, 3]}
).write_csv()


def choose(page, name, data):
    page.goto("./")
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": data})


def test_one_click_leads_from_the_example_to_an_explained_prediction(page, api):
    page.goto("./")
    press(page, "Try the penguins example")
    settle(page)
    expect(page.get_by_role("heading", level=1)).to_have_text("penguins")
    expect(region(page, "Nearest neighbors").locator("tbody tr:not(.query)")).to_have_count(7)
    page.get_by_role("link", name="Models").click()
    press(page, "Try the penguins example")
    settle(page)
    assert api.get("/models/penguins").json()["n_rows"] == 344


def test_a_dropped_file_shows_its_columns_and_is_fitted_as_chosen(page, api):
    page.goto("./")
    dropped = page.evaluate_handle(
        "(text) => { const data = new DataTransfer(); data.items.add(new File([text], 'my crop.csv')); return data }",
        TABLE,
    )
    page.locator(".drop-zone").dispatch_event("drop", {"dataTransfer": dropped})
    expect(region(page, "Columns").locator("tbody th")).to_have_text(["grams", LABEL, "crate"])
    expect(region(page, "Columns")).to_contain_text("150, 160, 170")
    page.get_by_label("Column to predict").select_option(label=LABEL)
    page.get_by_label("Use crate as").select_option(label="Category")
    held = []
    page.route("**/models", lambda route: held.append(route), times=1)
    press(page, "Fit model")
    expect(page.get_by_role("progressbar")).to_be_visible()
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(verdict(page)).to_have_text(MARKUP)
    model = api.get("/models/my-crop").json()
    assert (model["label_column"], model["categorical"]) == (LABEL, ["crate"])


def test_the_copied_command_fits_the_same_model_whatever_the_names_hold(page, api, tmp_path):
    name = 'it\'s "a"; $x,y.csv'
    (tmp_path / name).write_text(TABLE)
    choose(page, name, TABLE.encode())
    page.get_by_label("Column to predict").select_option(label=LABEL)
    page.get_by_label("Model name").fill("copied")
    press(page, "Fit model")
    settle(page)
    fitted = api.get("/models/copied").json()
    api.delete("/models/copied")
    again = run(copied_command(page), tmp_path)
    assert (again["features"], again["classes"]) == (fitted["features"], fitted["classes"])


def test_a_refusal_is_shown_in_the_words_of_the_api_and_can_be_put_right(page, refusals):
    refusals.append(422)
    choose(page, "ages.csv", b"size,age\n" + b"".join(b"%.1f,%d\n" % (row / 2, 100 + row) for row in range(30)))
    press(page, "Fit model")
    expect(page.get_by_role("alert")).to_contain_text("set task to classification or regression")
    page.get_by_label("Task").select_option(label="Regression")
    press(page, "Fit model")
    expect(region(page, "Predicted age")).to_contain_text("The mean of 3 neighbors")


def test_a_file_without_a_header_is_read_again_with_names(page, refusals):
    refusals.append(422)
    choose(page, "bare.csv", b"0.5,c\n1.5,a\n2.5,b\n3.5,a\n")
    expect(page.get_by_role("alert")).to_contain_text("feature_names")
    page.get_by_label("Column names, with commas").fill("size, kind")
    press(page, "Read again")
    expect(region(page, "Columns")).to_contain_text("4 rows")
    expect(region(page, "Columns").locator("tbody th")).to_have_text(["size", "kind"])


def test_an_exported_model_is_imported_with_no_label_chosen(page, api, fit):
    export = api.get(f"/models/{fit(**FRUIT, k=5)['id']}/export").content
    choose(page, "exported.parquet", export)
    page.get_by_label("Column to predict").select_option(label=NO_LABEL)
    press(page, "Fit model")
    expect(neighbor_ids(page)).to_have_count(5)


def test_numpy_arrays_bring_their_own_labels(page):
    file = io.BytesIO()
    np.savez(file, X=np.array(FRUIT["rows"]), y=np.array([1] * 8))
    choose(page, "arrays.npz", file.getvalue())
    press(page, "Fit model")
    expect(verdict(page)).to_have_text("1")


def test_a_listed_model_shows_its_features_classes_and_warnings(page, fit):
    rows = [{"grams": grams, "<u>crate</u>_id": 7} for grams, _ in FRUIT["rows"]]
    model = fit(rows=rows, labels=FRUIT["labels"])
    page.goto("./")
    page.get_by_role("link", name=model["id"]).click()
    page.get_by_role("link", name="Details").click()
    expect(region(page, "Features").locator("tbody th")).to_have_text(["grams"])
    expect(region(page, "Classes").locator("li")).to_have_text([f"{MARKUP}450%", "lemon450%"])
    expect(region(page, "Warnings")).to_contain_text(model["warnings"][0]["msg"])


def test_a_model_is_deleted_only_after_a_question(page, api, show):
    model = show(**FRUIT)
    press(page, "Delete model")
    press(page, "Cancel")
    assert api.get(f"/models/{model['id']}").status_code == 200
    press(page, "Delete model")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.locator(".drop-zone")).to_be_visible()
    assert api.get(f"/models/{model['id']}").status_code == 404


def test_an_unknown_model_gets_the_sentence_of_the_api(page, api, refusals):
    refusals.append(404)
    page.goto("./#/models/nothing")
    expect(page.get_by_role("alert")).to_have_text(api.get("/models/nothing").json()["detail"])
