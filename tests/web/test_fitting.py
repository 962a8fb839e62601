"""From a file to a model, and the list of models."""

import io
import re

import numpy as np
import polars as pl
import xlsxwriter
from playwright.sync_api import expect

from tests.web.pages import (
    FRUIT,
    MARKUP,
    choose,
    copied_command,
    drop,
    in_both_browsers,
    neighbor_ids,
    open_tab,
    press,
    region,
    run,
    settle,
    verdict,
)

LABEL = "@kind; <i>it's</i>"
TABLE = pl.DataFrame(
    {"grams": [150, 160, 170, 100, 110, 120], LABEL: [MARKUP] * 3 + ["lemon"] * 3, "crate": [1, 2, 3, 1, 2, 3]}
).write_csv()


def test_one_click_leads_from_the_example_to_an_explained_prediction(page, api, tmp_path, refusals):
    refusals.append(412)
    page.goto("./")
    press(page, "Try the penguins example")
    settle(page)
    assert run(copied_command(page), tmp_path)["n_rows"] == 344
    expect(page.get_by_role("heading", level=1)).to_have_text("penguins")
    expect(region(page, "Nearest neighbors").locator("tbody tr:not(.query)")).to_have_count(7)
    page.get_by_role("link", name="Models").click()
    press(page, "Try the penguins example")
    settle(page)
    assert api.get("/models/penguins").json()["n_rows"] == 344


def test_a_dropped_file_shows_its_columns_and_is_fitted_as_chosen(page, api):
    page.goto("./")
    drop(page.locator(".drop-zone"), "my crop.csv", TABLE)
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
    settle(page)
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


def test_a_refusal_names_the_control_that_puts_it_right(page, refusals):
    refusals.append(404)
    choose(page, "ages.csv", b"size,age\n" + b"".join(b"%.1f,%d\n" % (row / 2, 100 + row) for row in range(30)))
    page.get_by_label("Distance").select_option(label="Plain: all features alike")
    press(page, "Fit model")
    expect(page.get_by_role("alert")).to_contain_text("choose the “Task”")
    page.get_by_label("Task").select_option(label="Regression")
    press(page, "Fit model")
    expect(region(page, "Predicted age")).to_contain_text("The mean of 3 neighbors")
    page.go_back()
    press(page, "Fit model")
    expect(page.get_by_role("alert")).to_have_text("There is already a model 'ages'; choose another “Model name”.")
    page.get_by_role("link", name="ages").click()
    settle(page)


def test_a_file_without_a_header_shows_its_lines_and_is_read_again_with_names(page, refusals):
    refusals.append(422)
    choose(page, "bare.csv", b"0.5,c\n1.5,a\n2.5,b\n3.5,a\n")
    expect(page.get_by_role("alert")).to_contain_text("type its “Column names”")
    expect(page.get_by_label("First lines")).to_contain_text("0.5,c\n1.5,a")
    page.get_by_label("Column names, with commas").fill("size, kind")
    press(page, "Read again")
    expect(region(page, "Columns")).to_contain_text("4 rows")
    expect(region(page, "Columns").locator("tbody th")).to_have_text(["size", "kind"])


@in_both_browsers
def test_reading_again_keeps_every_choice_and_fitting_reads_what_is_on_screen(page, api, browser_name):
    choose(page, "twice.csv", b"size,size,crate,grade\n1,9,1,1\n2,-1,2,2\n3,7,1,3\n4,6,2,1\n")
    page.get_by_label("Model name").fill(browser_name)
    page.get_by_label("Task").select_option(label="Regression")
    page.get_by_label("Use crate as").select_option(label="Category")
    page.get_by_text("How the file is read").click()
    page.get_by_label("Column names, with commas").fill("length, width, crate, grade")
    press(page, "Read again")
    expect(region(page, "Columns").locator("tbody th")).to_have_text(["length", "width", "crate", "grade"])
    page.get_by_label("Missing markers, with commas").fill("-1")
    press(page, "Fit model")
    settle(page)
    model = api.get(f"/models/{browser_name}").json()
    assert (model["task"], model["categorical"], model["metric"]) == ("regression", ["crate"], "learned")
    assert (model["n_rows"], [feature["missing"] for feature in model["features"]]) == (4, [0, 1, 0])


@in_both_browsers
def test_a_file_that_was_corrected_on_disk_is_chosen_again(page, tmp_path, refusals):
    refusals.append(422)
    file = tmp_path / "ragged.csv"
    file.write_text("size,kind\n1,a\n2,b,extra\n3,a\n4,b\n")
    page.goto("./")
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("Line 3")
    file.write_text("size,kind\n1,a\n2,b\n3,a\n4,b\n")
    press(page, "Read again")
    expect(page.get_by_role("alert")).to_contain_text("has changed on disk")
    page.get_by_label("Choose a file").set_input_files(file)
    expect(region(page, "Columns")).to_contain_text("4 rows")
    page.evaluate("history.back()")
    expect(page.get_by_role("button", name="Try the penguins example")).to_be_visible()


def test_a_sheet_and_the_order_of_dates_are_chosen(page, api):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        pl.DataFrame({"size": [1, 2, 3], "kind": list("aba")}).write_excel(book, "Plain")
        pl.DataFrame({"day": ["01/02/2024", "03/04/2024", "05/06/2024"], "kind": list("aba")}).write_excel(
            book, "Dated"
        )
    choose(page, "book.xlsx", file.getvalue())
    page.get_by_label("Sheet").select_option(label="Dated")
    expect(region(page, "Columns")).to_contain_text("Choose the “Order of dates”")
    page.get_by_label("Order of dates").select_option(label="Day first")
    page.get_by_label("Choose a file").set_input_files({"name": "book.xlsx", "mimeType": "", "buffer": file.getvalue()})
    press(page, "Fit model")
    settle(page)
    assert api.get("/models/book/rows").json()["rows"][0]["features"] == {"day": "2024-02-01"}


def test_a_model_is_exported_and_imported_with_no_choice_but_its_name(page, show):
    model = show(**FRUIT, k=5)
    with page.expect_download() as download:
        press(page, "Export")
    assert download.value.suggested_filename == f"{model['id']}.parquet"
    choose(page, "exported.parquet", download.value.path().read_bytes())
    expect(page.get_by_label("Model name")).to_be_visible()
    expect(page.get_by_role("combobox")).to_have_count(0)
    press(page, "Import model")
    expect(neighbor_ids(page)).to_have_count(5)


def test_prose_is_offered_as_text_and_its_neighbors_are_read_whole(page, api):
    refund = "I was charged twice this month, and nobody has sent the refund that your colleague promised"
    bodies = [refund, "Where is the money for my order", "The app will not start at all", "It crashes on large files"]
    tickets = pl.DataFrame({"body": bodies, "age": [1, 2, 2, 1], "team": ["billing"] * 2 + ["support"] * 2})
    choose(page, "tickets.csv", tickets.write_csv().encode())
    page.get_by_label("Distance").select_option(label="Plain: all features alike")
    press(page, "Fit model")
    settle(page)
    page.get_by_label("body").fill("The app crashes")
    page.get_by_label("body").press("Enter")
    expect(verdict(page)).to_have_text("support")
    page.get_by_label("body").fill("a refund was promised")
    press(page, "Predict")
    nearest = region(page, "Nearest neighbors").locator(".text").first
    expect(nearest).to_contain_text(refund)
    expect(nearest).to_contain_text(re.compile("shared words: .*refund"))
    open_tab(page, "Details")
    expect(region(page, "Features")).to_contain_text("text, by n-grams")


def test_a_model_is_found_among_many(page, fit):
    for number in range(110):
        fit(**FRUIT, id=f"shop-{number:03}")
    page.goto("./")
    page.get_by_label("Find a model").fill("SHOP-109")
    expect(page.locator(".models b")).to_have_text(["shop-109"])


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
    expect(region(page, "Warnings")).to_contain_text("'<u>crate</u>_id' is named like an id")


def test_details_name_the_label_and_every_weight_and_do_not_warn_of_the_users_choices(page, show):
    weights = {f"f{place}": place + 2 for place in range(6)}
    rows = [dict.fromkeys(weights, size) | {"crate": "a", "junk": 1, "kind": size > 2} for size in (1.5, 2.5, 4.5)]
    show(rows=rows, label_column="kind", metadata=["crate"], ignore=["junk"], feature_weights=weights)
    open_tab(page, "Details")
    expect(region(page, "Settings")).to_contain_text("Labelkind")
    expect(region(page, "Features").locator("td:last-child")).to_have_text(list("234567"))
    expect(page.locator(".caution, .warnings")).to_have_count(0)


def test_a_model_is_deleted_only_after_a_question(page, api, show):
    model = show(**FRUIT)
    press(page, "Delete model")
    press(page, "Cancel")
    assert api.get(f"/models/{model['id']}").status_code == 200
    press(page, "Delete model")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.locator(".drop-zone")).to_be_visible()
    assert api.get(f"/models/{model['id']}").status_code == 404


def test_an_unknown_model_is_named(page, refusals):
    refusals.append(404)
    page.goto("./#/models/nothing")
    expect(page.get_by_role("alert")).to_have_text("There is no model 'nothing'.")
