"""The looks that spare a column its reading never rule out a cell that could be read."""

import random

import polars as pl
import pytest
from knn_service.tables.values import dates, durations, numbers

PIECES = [*"0123456789", "12", "05", "000", "2024", "2024-01-31", "10:30", "1/2/", "1.2.", " days", "PT", "Jan", "May "]
PIECES += [*"-+.,:/ eETZHMS$€%()<'\u2212\u00a0", "Q1", "pm", "th ", "Mon ", "inf", "NaN", "Infinity", "f", "x"]


@pytest.fixture(scope="module")
def texts():
    chance = random.Random(0)
    return pl.Series(sorted({"".join(chance.choices(PIECES, k=chance.randint(1, 5))) for _ in range(200_000)}))


@pytest.mark.parametrize(
    ("read", "may_be_one"),
    [
        (lambda texts: numbers.written_numbers(texts, "."), lambda text: not numbers.is_word(text)),
        (lambda texts: numbers.written_numbers(texts, ","), lambda text: not numbers.is_word(text)),
        (lambda texts: dates.spelled_seconds(texts, day_first=True), dates.may_be_date),
        (durations.duration_seconds, durations.may_be_duration),
    ],
    ids=["dots", "commas", "dates", "durations"],
)
def test_what_is_read_passes_the_look_and_categories_do_not(texts, read, may_be_one):
    readable = texts.filter(read(texts).is_not_null())
    assert len(readable) > 150
    assert [text for text in readable if not may_be_one(text)] == []
    assert not any(map(may_be_one, ["A11", "10-19", "60+", "<30", "size 2", "red"]))
