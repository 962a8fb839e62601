"""A predictor's result as JSON: a list for each of its columns."""

from typing import Any

from knn_service.api.output.encoding import check_size, encode_in_slices
from knn_service.model import Queries
from knn_service.predict import Predictor, Result
from knn_service.registry import Entry


def head_of(entry: Entry) -> dict[str, Any]:
    """What every answer about a model starts with."""
    return {"model": entry.id, "version": entry.version}


def head_with_warnings(entry: Entry, result: Result) -> dict[str, Any]:
    head = head_of(entry)
    if result.warnings:
        head["warnings"] = result.warnings
    if result.n_warnings > len(result.warnings):
        head["n_warnings"] = result.n_warnings
    return head


def json_answer(entry: Entry, predictor: Predictor, queries: Queries, limit: int) -> list[bytes]:
    check_size(len(queries.points) * predictor.row_text_bytes, limit)
    result = predictor.predict(queries)

    def lists_of(rows: slice) -> dict[str, Any]:
        return {name: column.to_json() for name, column in result.columns(rows).items()}

    row_bytes = predictor.row_text_bytes + entry.model.rows.longest_name
    return encode_in_slices(head_with_warnings(entry, result), lists_of, result.n_rows, row_bytes, limit)
