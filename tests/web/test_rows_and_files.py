"""Finding rows, and predicting a file."""

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.web.pages import copied_command, drop, in_both_browsers, neighbor_ids, open_tab, press, region, typed_row

SALES = [
    {"size": row + 0.5, "town": "Ely" if row % 2 else "Rye", "year": 2000 + row, "kind": "big" if row > 29 else "small"}
    for row in range(60)
]


@pytest.fixture
def sales(show):
    return show(rows=SALES, label_column="kind", metadata=["year"])


def condition(page, column, test, value):
    page.get_by_label("Column", exact=True).last.select_option(label=column)
    page.get_by_label("Test").last.select_option(label=test)
    page.get_by_label("Value").last.fill(value)


@in_both_browsers
def test_rows_are_paged_filtered_deleted_and_explained(page, sales):
    found = region(page, "Rows").locator("tbody th")
    open_tab(page, "Rows")
    expect(found).to_have_count(25)
    press(page, "Show more")
    expect(found).to_have_count(50)
    condition(page, "year", "is below", "2006")
    press(page, "Add a condition")
    condition(page, "town", "is not", "Rye")
    press(page, "Find")
    expect(found).to_have_text(["1", "3", "5"])
    press(page, "Delete row 3")
    press(page.get_by_role("dialog"), "Delete")
    expect(found).to_have_text(["1", "5"])
    press(page, "Explain row 5")
    expect(neighbor_ids(page).first).to_have_text("5")
    assert typed_row(page) == ["5.5", "Ely"]


@pytest.mark.parametrize(("column", "value", "row"), [("id", "41", 41), ("size", "7.5", 7), ("year", "2009", 9)])
def test_a_row_is_found_by_a_typed_number(page, sales, column, value, row):
    open_tab(page, "Rows")
    condition(page, column, "is", value)
    press(page, "Find")
    expect(region(page, "Rows").locator("tbody th")).to_have_text([str(row)])


def test_a_dropped_file_comes_back_with_its_own_columns_and_predictions(page, sales):
    with page.expect_download() as download:
        drop(region(page, "Plot"), "new.csv", "order,town,size\n007,Ely,2\n008,Rye,oops\n009,Rye,55\n")
    answer = pl.read_csv(download.value.path(), infer_schema=False)
    assert download.value.suggested_filename == "new-predicted.csv"
    assert answer.select("order", "prediction").rows() == [("007", "small"), ("008", None), ("009", "big")]
    assert "oops" in answer["warning"][1]
    expect(page.get_by_label("First lines").first).to_contain_text("007,Ely,2,small")
    assert copied_command(page).endswith("-o ./new-predicted.csv")


def test_the_next_file_is_read_afresh_and_its_earlier_predictions_are_replaced(page, sales, refusals):
    refusals.append(422)
    drop(region(page, "Plot"), "bare.csv", "2,Ely\n55,Rye\n")
    page.get_by_label("Column names, with commas").fill("size, town")
    with page.expect_download():
        press(page, "Read again")
    with page.expect_download() as download:
        drop(region(page, "Predictions"), "next.csv", "town,size,notes,prediction\nEly,55,,stale\n")
    answer = pl.read_csv(download.value.path(), infer_schema=False)
    assert answer[:, :4].rows() == [("Ely", "55", None, "big")]


def test_a_date_stands_for_its_whole_day(page, show):
    show(rows=[{"at": f"2024-01-0{day}T10:30:00"} for day in (4, 5, 6)], labels=list("abc"))
    open_tab(page, "Rows")
    condition(page, "at", "is", "2024-01-05")
    press(page, "Find")
    expect(region(page, "Rows").locator("tbody th")).to_have_text(["1"])
