import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from knn_service.tables import JsonRows, apply_schema, category_text, shown_category
from knn_service.tables.values.convert import as_text
from knn_service.tables.values.scalars import datetime_seconds, shown_datetime

from tests.tables.reading import features, fit_json

CATEGORY = fit_json([["a"]]).schema
DATE = fit_json([["2024-01-01"]]).schema
SCALARS = [
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text("ae\u0301é1 ") | st.sampled_from(["TRUE", "False"]),
]
ZONES = st.sampled_from([None, datetime.UTC, datetime.timezone(datetime.timedelta(hours=-5, minutes=-30))])
MOMENTS = st.datetimes(timezones=ZONES).map(datetime.datetime.isoformat) | st.dates().map(str) | st.times().map(str)


def column(values, schema):
    """Repeated, because short columns are read value by value."""
    return features(apply_schema(JsonRows([[value] for value in values] * 70), schema, "predict"))["x0"][: len(values)]


WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001)))).translate(dict.fromkeys(range(0x1C, 0x20)))


@settings(derandomize=True, deadline=None)
@given(
    st.one_of(
        st.lists(each, min_size=1, max_size=4) for each in [*SCALARS, st.one_of(SCALARS), SCALARS[1] | SCALARS[2]]
    )
)
def test_one_category_has_the_text_that_a_column_gives_it(values):
    texts = [category_text(value.strip(WHITESPACE) if isinstance(value, str) else value) for value in values]
    assert column([*values, "filled"], CATEGORY)[:-1] == [text or None for text in texts]


@settings(derandomize=True, deadline=None)
@given(st.lists(MOMENTS, min_size=1, max_size=4))
def test_one_date_has_the_seconds_that_a_column_gives_it(texts):
    assert column(texts, DATE) == [datetime_seconds(text) for text in texts]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (1, "integer"),
        (2.5, "number"),
        (1e-7, "number"),
        (True, "boolean"),
        ("1", "text"),
        ("007", "integer"),
        ("x", "boolean"),
    ],
)
def test_a_category_is_shown_as_it_was_uploaded(value, kind):
    assert repr(shown_category(category_text(value), kind)) == repr(value)


def test_dates_are_seconds_since_1970_in_utc():
    assert datetime_seconds("1970-01-02T01:00+01:00") == 86_400
    assert (shown_datetime(86_400), shown_datetime(86_400.5)) == ("1970-01-02", "1970-01-02T00:00:00.500000")
    assert [datetime_seconds(text) for text in ("20240101", "2024-02-30", "2024-W01-1", "")] == [None] * 4


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.floats(-1e16, 1e16) | st.floats(0, 1e-3))
)
def test_a_column_of_numbers_is_spelled_as_each_of_them_is(numbers):
    expected = [None if number is None else category_text(number) for number in numbers]
    assert as_text(pl.Series(numbers, dtype=pl.Float64)).to_list() == expected
