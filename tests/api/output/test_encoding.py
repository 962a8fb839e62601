import pytest
from knn_service.api.output.encoding import preferred
from knn_service.media_types import CSV, JSON, PARQUET


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        (None, JSON),
        (b"*/*", JSON),
        (b"text/html", JSON),
        (b"nonsense", JSON),
        (b"text/html, image/gif, *; q=.2, */*; q=.2", JSON),
        (b"text/csv;q=0", JSON),
        (b"application/json, text/csv", JSON),
        (b"text/csv, application/json", CSV),
        (b"*/*, Text/CSV; charset=utf-8", CSV),
        (b"text/csv;q=0.5, application/vnd.apache.parquet", PARQUET),
    ],
)
def test_the_answer_has_the_type_that_accept_ranks_highest_and_names_first(accept, chosen):
    assert preferred(accept, (CSV, PARQUET)) == chosen
