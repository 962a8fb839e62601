"""Formats that are not read, and that would otherwise be refused for one of their cells."""

import re

from knn_service.errors import Fault, Invalid

HEAD_BYTES = 2**16
_ARFF = re.compile(rb"(?i)(?:\s*+%[^\n]*+\n)*+\s*+@relation\s")
_BY_COLUMN = re.compile(rb'\s*\{\s*"(?:[^"\\]|\\.)*+"\s*:\s*\{\s*"\d+"\s*:')
_SPLIT_OR_TABLE = re.compile(rb'\s*\{\s*(?:"columns"\s*:\s*\[\s*["\d]|"schema"\s*:\s*\{\s*"fields")')
_NEXT_OBJECT = re.compile(rb"\}\s*\n\s*\{")


def refuse_other_formats(data: bytes) -> None:
    head = data[:HEAD_BYTES]
    if _ARFF.match(head):
        advice = "save it as CSV, or send the lines after @data with the attributes' names in feature_names"
        raise Invalid(f"The file is ARFF, which is not read; {advice}.", [Fault("file", "ARFF is not read")])
    if (_BY_COLUMN.match(head) or _SPLIT_OR_TABLE.match(head)) and not _NEXT_OBJECT.search(data):
        raise pandas_json()


def pandas_json() -> Invalid:
    advice = 'save a file with to_json(orient="records"), or put those records under "rows" in a JSON body'
    detail = f"This JSON has the layout of pandas' default to_json(), or another that is not by row; {advice}."
    return Invalid(detail, [Fault("file", "expected an object for each row")])
