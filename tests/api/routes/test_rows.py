"""Finding, correcting and deleting training rows."""

import json
import uuid
from datetime import date, timedelta

import numpy as np
import pytest

from tests.api.support import CSV, ok, problem, said
from tests.reference import meets

DAYS = [date(2008, 1, 1) + timedelta(13 * row) for row in range(60)]
SALES = [
    {
        "id": row,
        "area": None if row % 11 == 0 else 50 + 7 * row % 90,
        "rooms": 1 + row % 4,
        "zone": [None, "north", "south"][row % 3],
        "state": ["poor", "fair", "good"][row % 3],
        "sold": DAYS[row].isoformat(),
        "agent": f"agent-{row % 5}",
        "lot": 2**60 + row,
        "price": 1000.5 + row,
    }
    for row in range(60)
]
ROLES = {"label_column": "price", "metadata": ["sold", "agent", "lot"], "ordered": {"state": ["poor", "fair", "good"]}}


@pytest.fixture
def sales(client):
    ok(client.put("/models/m", json={"rows": SALES, **ROLES}), 201)
    return client


def listed(client, **query):
    if "where" in query:
        query["where"] = json.dumps(query["where"])
    return client.get("/models/m/rows", params=query)


def ids(client, **query):
    return [row["id"] for row in ok(listed(client, **query))["rows"]]


def row(client, id_):
    return ok(listed(client, id=id_))["rows"][0]


def edit(client, **body):
    return client.patch("/models/m/rows", json=body)


def fit_dates(client, spell, days=DAYS, **fields):
    lines = "".join(f'{row % 7},"{spell(day)}",{row % 2}\n' for row, day in enumerate(days))
    ok(client.put("/models/m", params={"label_column": "y", **fields}, content=f"x,sold,y\n{lines}", headers=CSV), 201)


@pytest.mark.parametrize(
    "where",
    [
        {"area": {"gt": 64, "lte": 120}},
        {"area": {"not": 57}},
        {"area": {"not": None}, "rooms": [1, 2, 3]},
        {"area": None},
        {"area": {"gt": 100, "lt": 90}},
        {"rooms": {"gte": 1.5}, "zone": {"not": ["north", None]}},
        {"zone": {"not": "north"}, "agent": {"not": "agent-1"}},
        {"sold": {"gte": "2008-06-01", "lt": "2009-01-01"}, "agent": ["agent-1", "agent-2"]},
        {"price": {"lt": 1010.5, "not": 1003.5}},
        {"lot": {"gt": 2**60 + 57}},
        {"lot": [2**60 + 1, 2**60 + 2, 2**60 + 9]},
        {"id": {"gte": 50}, "state": "good"},
    ],
)
def test_where_chooses_the_same_rows_to_list_to_search_and_to_delete(sales, where):
    ok(sales.delete("/models/m/rows?id=4"))
    ok(edit(sales, ids=[7], values={"rooms": 4}))
    expected = [each["id"] for each in SALES if meets(each, where) and each["id"] != 4]
    assert ids(sales, where=where) == expected
    query = {"rows": [[80, 2, "north", "fair"]], "k": 59, "where": where}
    assert sorted(ok(sales.post("/models/m/neighbors", json=query))["ids"][0]) == expected
    ok(sales.patch("/models/m", json={"k": 1}))
    assert ok(sales.post("/models/m/rows/delete", json={"where": where}))["n_deleted"] == len(expected)
    assert ids(sales) == [each for each in range(60) if each not in (4, *expected)]


def test_ordered_categories_compare_by_rank_and_the_label_also_goes_by_label(sales):
    assert ids(sales, where={"state": {"gt": "poor"}, "label": {"lt": 1005}}) == [1, 2, 4]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%b %d, %Y", "%d-%b-%Y 00:00"])
@pytest.mark.parametrize("role", ["metadata", "categorical", "numeric"])
def test_dates_compare_as_dates_however_they_were_spelled(client, spelling, role):
    fit_dates(client, lambda day: day.strftime(spelling), **{role: "sold"})
    ok(client.post("/models/m/rows", json={"rows": [{"x": 1, "sold": "2008-03-02"}], "labels": [1]}))
    early = [place for place, day in enumerate(DAYS) if day < date(2008, 4, 3)]
    assert ids(client, where={"sold": {"lt": "2008-04-03"}}) == [*early, 60]
    assert ids(client, where={"sold": {"lt": date(2008, 4, 3).strftime(spelling)}}) == [*early, 60]
    assert ids(client, where={"sold": DAYS[3].isoformat()}) == [3]


@pytest.mark.parametrize(
    ("spelling", "asked"), [("09:{}", "9:30"), ("{}/1/2024 10:00:00.123456", "30/01/2024 10:00:00.123456")]
)
def test_short_and_long_spellings_match_too(client, spelling, asked):
    fit_dates(client, spelling.format, range(20, 32), metadata="sold")
    assert ids(client, where={"sold": asked}) == [10]


def test_dates_in_no_clear_order_are_refused_unless_the_fit_gave_one(client):
    days = [date(2009, month, 3) for month in range(1, 13)]
    fit_dates(client, lambda day: day.strftime("%d/%m/%Y"), days, metadata="sold")
    assert "day_first" in problem(listed(client, where={"sold": {"lt": "2009-03-01"}}), 422)
    client.delete("/models/m")
    fit_dates(client, lambda day: day.strftime("%d/%m/%Y"), days, metadata="sold", day_first=True)
    assert ids(client, where={"sold": {"lt": "2009-03-01"}}) == [0, 1]


def test_a_stray_among_dates_is_in_no_range_and_is_named_while_it_lives(sales):
    ok(edit(sales, ids=[0], values={"sold": "soon"}))
    query = {"rows": [[80, 2, "north", "fair"]], "where": {"sold": {"lt": "2008-01-20"}}}
    for _ in range(2):
        answer = ok(sales.post("/models/m/neighbors", json=query))
        assert answer["ids"] == [[1]] and '"soon"' in said(answer)
    ok(sales.delete("/models/m/rows?id=0"))
    assert not said(ok(sales.post("/models/m/neighbors", json=query)))


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"sold": {"lt": 2009}}, "a whole date"),
        ({"area": {"lt": "large"}}, "a number"),
        ({"state": {"lt": "new"}}, "one of poor, fair, good"),
        ({"agent": {"lt": "b"}}, "list its values"),
        ({"area": {"le": 3}}, "where.area.le"),
        ({"area": {}}, "where.area"),
        ({"area": {"lt": None}}, "where.area.lt"),
        ({"aera": 3}, "no column 'aera'"),
    ],
)
def test_a_condition_that_cannot_be_read_is_refused(sales, where, cause):
    assert cause in problem(listed(sales, where=where), 422)
    assert cause in problem(sales.post("/models/m/rows/delete", json={"where": where}), 422)


def test_a_value_that_no_row_has_gets_a_warning_and_a_written_comparison_a_hint(sales):
    def warned(where):
        return said(ok(sales.post("/models/m/predict", json={"rows": [[80, 2, "north", "fair"]], "where": where})))

    assert warned({"zone": ["north", "nroth"]}) == "No row has \"nroth\" in 'zone'."
    assert warned({"rooms": "<2009"}).endswith('write {"lt": 2009}.')
    assert not warned({"lot": 2**60 + 3})
    ok(sales.delete("/models/m/rows?id=3"))
    assert "No row has" in warned({"lot": 2**60 + 3})


def test_coverage_says_why_it_takes_no_filter(sales):
    query = {"ids": [1], "coverage": 0.9, "where": {"rooms": 2}}
    assert "would not hold" in problem(sales.post("/models/m/predict", json=query), 422)


def test_an_edit_keeps_the_other_values_and_the_place_among_ties(client):
    rows = [{"x": row % 2, "note": f"n{row}"} for row in range(100)]
    ok(client.put("/models/m", json={"rows": rows, "labels": ["old"] * 100, "metadata": ["note"], "k": 1}), 201)
    assert ok(edit(client, ids=[0], label="new"))["n_changed"] == 1
    assert ok(client.post("/models/m/predict", json={"rows": [[0]]}))["predictions"] == ["new"]
    assert ok(listed(client))["rows"][0] == {"id": 0, "label": "new", "features": {"x": 0}, "metadata": {"note": "n0"}}
    ok(client.put("/models/copy", files={"file": client.get("/models/m/export").content}), 201)
    assert ok(client.get("/models/copy/rows"))["rows"] == ok(listed(client))["rows"]


def test_an_edit_takes_values_of_every_kind_of_column(sales):
    values = {"area": None, "zone": "east", "state": "good", "agent": None, "rooms": 2.5}
    ok(edit(sales, where={"id": [1, 2]}, values=values, label=7))
    assert row(sales, 1) == {
        "id": 1,
        "label": 7,
        "features": {"area": None, "rooms": 2.5, "zone": "east", "state": "good"},
        "metadata": {"sold": "2008-01-14", "agent": None, "lot": 2**60 + 1},
    }


def test_an_edit_takes_a_vector_whole_and_a_weight(client):
    rows = [{"v": [row, 1], "w": 2} for row in range(30)]
    ok(client.put("/models/m", json={"rows": rows, "labels": ["a"] * 30, "weight_column": "w"}), 201)
    ok(edit(client, ids=[1], values={"v": [5, 6]}))
    ok(edit(client, ids=[1], values={"w": 3, "v[0]": 0.5}))
    assert (row(client, 1)["features"], row(client, 1)["metadata"]) == ({"v[0]": 0.5, "v[1]": 6}, {"w": 3})


def test_a_renamed_class_keeps_its_threshold(client):
    ok(client.patch("/models/fruit", json={"threshold": {"label": "lemon", "probability": 0.2}}))
    ok(client.patch("/models/fruit/rows", json={"where": {"label": "lemon"}, "label": "citrus"}))
    described = ok(client.get("/models/fruit"))
    assert [each["label"] for each in described["classes"]] == ["apple", "citrus"]
    assert described["threshold"] == {"label": "citrus", "probability": 0.2}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({"ids": [1, 99], "label": 1}, 404, "no row '99'"),
        ({"ids": [1], "label": "high"}, 422, "labels of the model are numbers"),
        ({"ids": [1], "values": {"area": "large"}}, 422, 'The edit has "large" in column'),
        ({"ids": [1], "values": {"aera": 1}}, 422, "no column 'aera'"),
        ({"ids": [1], "values": {"id": 100}}, 422, "keeps its id"),
        ({"ids": [1]}, 422, "new label, new values"),
        ({"label": 1, "where": {}}, 422, "at least one condition"),
        ({"label": 1, "ids": [1], "where": {"rooms": 1}}, 422, "either by ids or by where"),
    ],
)
def test_a_wrong_edit_changes_nothing(sales, body, status, cause):
    before = ok(listed(sales))
    assert cause in problem(edit(sales, **body), status)
    assert ok(listed(sales)) == before


def test_a_write_that_matches_no_row_keeps_the_version_and_one_at_a_stale_version_is_refused(sales):
    answer = ok(sales.post("/models/m/rows/delete", json={"where": {"agent": "nobody"}}))
    assert (answer["version"], answer["n_deleted"]) == (1, 0) and "nobody" in said(answer)
    problem(sales.patch("/models/m/rows", json={"ids": [1], "label": 1}, headers={"If-Match": '"7"'}), 412)
    problem(sales.post("/models/m/rows/delete", json={"ids": [1]}, headers={"If-Match": '"7"'}), 412)


def test_thousands_of_uuids_are_deleted_at_once(client):
    names = [str(uuid.UUID(int=row)) for row in range(2010)]
    ok(
        client.put("/models/m", json={"rows": [[row % 9] for row in range(2010)], "labels": names, "row_ids": names}),
        201,
    )
    assert ok(client.post("/models/m/rows/delete", json={"ids": names[:2000]}))["n_rows"] == 10
    problem(listed(client, id=names[0]), 404)


def test_a_replaced_row_keeps_the_metadata_that_is_left_out_and_loses_what_is_null(sales):
    features = {"area": 1, "rooms": 1, "zone": "north", "state": "fair", "price": 1.5}
    rows = [features | {"id": 1, "agent": None}, features | {"id": 2, "lot": 5}, features | {"id": 100}]
    ok(sales.post("/models/m/rows", json={"rows": rows}))
    ok(sales.post("/models/m/rows", content="id,area,rooms,zone,state,price,agent\n3,1,1,north,fair,2,\n", headers=CSV))
    assert [list(row(sales, each)["metadata"].values()) for each in (1, 2, 100, 3)] == [
        ["2008-01-14", None, 2**60 + 1],
        ["2008-01-27", "agent-2", 5],
        [None, None, None],
        ["2008-02-09", None, 2**60 + 3],
    ]


def test_the_neighbors_of_a_row_are_those_of_its_values_without_it(sales):
    values = [list(row(sales, each)["features"].values()) for each in (5, 11)]
    by_values = ok(sales.post("/models/m/neighbors", json={"rows": values, "k": 4}))["ids"]
    by_ids = ok(sales.post("/models/m/neighbors", json={"ids": [5, "11"]}))["ids"]
    assert by_ids == [[each for each in found if each != own] for found, own in zip(by_values, (5, 11), strict=True)]
    for route in ("predict", "preview"):
        answer = ok(sales.post(f"/models/m/{route}", json={"ids": [5], "explain": True}))
        assert [each["id"] for each in answer["explanations"][0]["neighbors"]] == by_ids[0]
    problem(sales.post("/models/m/predict", json={"ids": [99]}), 404)
    problem(sales.post("/models/m/predict", json={"ids": [1], "rows": values}), 422)
    assert ok(sales.post("/models/m/predict", json={"ids": [99, 1], "on_error": "null"}))["predictions"][0] is None


@pytest.mark.parametrize("where", [{}, {"rooms": {"lt": 9}}])
@pytest.mark.parametrize("seed", range(3))
def test_paging_shows_each_live_row_once_whatever_is_written_meanwhile(sales, where, seed):
    chance = np.random.default_rng(seed)
    untouched, seen, cursor, deleted = chance.permutation(60).tolist(), [], {}, []
    while not seen or cursor:
        answer = ok(listed(sales, limit=10, where=where, **cursor))
        seen += [each["id"] for each in answer["rows"]]
        cursor = {"cursor": answer["next_cursor"]} if answer["next_cursor"] else {}
        ok(sales.post("/models/m/rows", json={"rows": [SALES[untouched.pop()] for _ in range(3)]}))
        ok(edit(sales, ids=[untouched[-1]], label=1))
        deleted.append(untouched.pop(0))
        ok(sales.post("/models/m/rows/delete", json={"ids": deleted[-1:]}))
    assert [each for each in seen if each not in deleted] == [each for each in range(60) if each not in deleted]


def test_dates_compare_as_dates_beside_other_values_in_a_list(client):
    fit_dates(client, lambda day: day.strftime("%d/%m/%Y"), metadata="sold")
    ok(edit(client, ids=[1], values={"sold": None}))
    ok(edit(client, ids=[2], values={"sold": "soon"}))
    assert ids(client, where={"sold": ["2008-01-01", None, "soon"]}) == [0, 1, 2]
    assert ids(client, where={"sold": {"not": ["2008-01-01", None]}, "id": {"lt": 4}}) == [2, 3]


def test_only_the_live_rows_decide_how_stored_text_is_read(client):
    fit_dates(client, str, ["03/04/2020"] * 199 + ["25/04/2020"], metadata="sold")
    in_april = {"sold": {"gte": "2020-04-01"}}
    assert ok(listed(client, where=in_april))["n_matching"] == 200
    ok(edit(client, ids=[199], values={"sold": "04/25/2020"}))
    assert ids(client, where=in_april) == [199]
    ok(client.delete("/models/m/rows?id=199"))
    problem(listed(client, where=in_april), 422)


def test_a_long_integer_sent_as_text_is_not_rounded(sales):
    assert ids(sales, where={"lot": {"gt": str(2**60 + 57)}}) == [58, 59]


def test_the_warning_about_an_odd_number_goes_with_its_last_row(client):
    rows = [[-99999 if place in (3, 4) else place % 17] for place in range(200)]
    ok(client.put("/models/m", json={"rows": rows, "labels": ["a"] * 200}), 201)
    for id_, is_warned in ((3, True), (4, False)):
        ok(client.delete(f"/models/m/rows?id={id_}"))
        assert ("-99999" in said(ok(client.get("/models/m")))) == is_warned
