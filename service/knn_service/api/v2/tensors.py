"""Input tensors: in the JSON, or as bytes after it (the binary tensor extension)."""

import math
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from knn_service import work
from knn_service.api.input.json_body import SMALL_BYTES, json_object
from knn_service.api.output.encoding import OBJECT_OVERHEAD
from knn_service.api.v2.schemas import InferRequest, Input
from knn_service.errors import Invalid, TooLarge, shorten
from knn_service.tables import MAX_FEATURES, InMemory, JsonRows, Schema, Source
from knn_service.tables.readers.json.scanner import JsonArray, pieces
from knn_service.validation import validated

HEADER_LENGTH = b"inference-header-content-length"
PLAIN_CELLS = 4096  # up to so many values are kept as Python objects
MAX_JSON_BYTES = 2**23  # apart from the data; it is parsed in one piece, during which no other request moves
CELL_BYTES = 96  # a value as a Python object in a row
_NUMBERS = {int, float, type(None)}
_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)(\s*+:\s*+\[)?', re.DOTALL)  # and whether it is the key of an array


def read_request(body: bytes, header_length: bytes | None, schema: Schema) -> tuple[InferRequest, Source]:
    length = _json_length(body, header_length)
    text, arrays = _split_data(body[:length]) if length > SMALL_BYTES else (body[:length], [])
    work.reserve(OBJECT_OVERHEAD * len(text))
    request = validated(InferRequest, _without_nulls(json_object(text)))
    values = _values(request.inputs, arrays, memoryview(body)[length:])
    if len(values) == 1:
        return request, _matrix_rows(request.inputs[0], values[0], len(schema.features))
    return request, _named_rows(request.inputs, values, schema)


def _values(inputs: list[Input], arrays: list[JsonArray], binary: memoryview) -> list[Any]:
    """Each input's values, flat: from its own `data`, from the array that stands for, or from the bytes."""
    values: list[Any] = []
    are_many = sum(math.prod(tensor.shape) for tensor in inputs) > PLAIN_CELLS
    for tensor in inputs:
        size = tensor.parameters.binary_data_size
        if size is not None:
            values.append(_from_bytes(tensor, binary[:size]))
            binary = binary[size:]
        elif arrays and tensor.data:
            values.append(_from_json(tensor, arrays[tensor.data[0]], are_many))
        else:
            values.append(_from_json(tensor, tensor.data or [], are_many))
    if len(binary):
        raise Invalid(f"{len(binary)} bytes follow the last tensor; correct each input's binary_data_size.")
    return values


def _json_length(body: bytes, header: bytes | None) -> int:
    if header is not None and not (header.isdigit() and len(header) < 19 and int(header) <= len(body)):
        raise Invalid("Inference-Header-Content-Length is not a length within the body; give that of its JSON part.")
    return len(body) if header is None else int(header)


def _split_data(text: bytes) -> tuple[bytes, list[Any]]:
    """The JSON with `[i]` in place of its i-th `data`, and those arrays unparsed."""
    rest = bytearray()
    copied = 0
    arrays: list[Any] = []
    key = _next_data(text, copied, MAX_JSON_BYTES)
    while key:
        if len(arrays) == MAX_FEATURES:
            raise Invalid(f"The request has more than {MAX_FEATURES:,} inputs; send one tensor of shape [n, d].")
        rest += text[copied : key.end()] + b"%d]" % len(arrays)
        arrays.append(JsonArray(text, key.end() - 1, "data"))
        copied = arrays[-1].end
        key = _next_data(text, copied, MAX_JSON_BYTES - len(rest))
    if len(rest) + len(text) - copied > MAX_JSON_BYTES:
        raise TooLarge(f"Apart from its tensors' data the JSON is over {MAX_JSON_BYTES >> 20} MB; send less of it.")
    return bytes(rest) + text[copied:], arrays


def _next_data(text: bytes, start: int, within: int) -> re.Match[bytes] | None:
    keys = (each for each in _STRING.finditer(text, start, start + within) if each[2] and len(each[1]) < 30)
    return next((key for key in keys if json_object(b"{%b:0}" % key[1]) == {"data": 0}), None)


def _without_nulls(request: dict[str, Any]) -> dict[str, Any]:
    """MLServer's own request types write `"parameters": null`."""
    listed = (each for each in (request.get("inputs"), request.get("outputs")) if isinstance(each, list))
    for part in (request, *chain.from_iterable(listed)):
        if isinstance(part, dict) and part.get("parameters", {}) is None:
            del part["parameters"]
    return request


def _from_json(tensor: Input, data: Sequence[Any], are_many: bool) -> np.ndarray | list[Any]:
    """Many floats become an array a piece at a time. Any other values stay as they were sent, to be judged by row."""
    count = math.prod(tensor.shape)
    parts = []
    for piece in pieces(data):
        nested = all(type(row) is list and len(row) == tensor.shape[-1] for row in piece)
        values: Any = list(chain.from_iterable(piece)) if nested else piece
        if are_many and tensor.datatype.startswith("FP") and set(map(type, values)) <= _NUMBERS:
            with suppress(OverflowError):
                values = np.array(values, np.float64)
        work.reserve(len(values) * (16 if isinstance(values, np.ndarray) else CELL_BYTES))
        parts.append(values)
    if sum(map(len, parts)) != count:
        raise _mismatch(tensor)
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(_cells(part, None) if isinstance(part, np.ndarray) else part for part in parts))


def _from_bytes(tensor: Input, data: memoryview) -> np.ndarray | list[str]:
    count = math.prod(tensor.shape)
    if tensor.datatype == "BYTES":
        return _texts(tensor, data, count)
    if len(data) != count * dtype_of(tensor.datatype).itemsize:
        raise _mismatch(tensor)
    return np.frombuffer(data, dtype_of(tensor.datatype))


def dtype_of(datatype: str) -> np.dtype:
    return np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")


def _texts(tensor: Input, data: memoryview, count: int) -> list[str]:
    """Each is four bytes of length, then UTF-8."""
    if 4 * count > len(data):
        raise _mismatch(tensor)
    work.reserve(CELL_BYTES * count + len(data))
    texts = []
    at = 0
    try:
        for _ in range(count):
            start = at + 4
            at = start + struct.unpack_from("<I", data, at)[0]
            texts.append(str(data[start:at], "utf-8"))
    except struct.error:
        raise _mismatch(tensor) from None
    except UnicodeDecodeError:
        raise Invalid(f"Value {len(texts)} of input '{shorten(tensor.name)}' is not UTF-8; encode it so.") from None
    if at != len(data):
        raise _mismatch(tensor)
    return texts


def _mismatch(tensor: Input) -> Invalid:
    expected = f"{math.prod(tensor.shape)} {tensor.datatype} values of shape {tensor.shape}"
    return Invalid(f"Input '{shorten(tensor.name)}' does not hold the {expected}; correct its data or its shape.")


def _cells(values: Any, width: int | None) -> list[Any]:
    """Python values, in rows if there is a width. In a binary tensor, NaN is how a missing value is written."""
    work.reserve(CELL_BYTES * len(values))
    if isinstance(values, np.ndarray):
        parts = (values[part].tolist() for part in work.slices(len(values), PLAIN_CELLS))
        values = [value if value == value else None for value in chain.from_iterable(parts)]
    return values if width is None else [values[start : start + width] for start in range(0, len(values), width or 1)]


def _matrix_rows(tensor: Input, values: Any, n_features: int) -> Source:
    """A tensor of one dimension is a row, unless the model has one feature."""
    width = 1 if len(tensor.shape) == n_features == 1 else tensor.shape[-1]
    if isinstance(values, list) or len(values) <= PLAIN_CELLS:
        return JsonRows(_cells(values, width))
    return InMemory(values.reshape(-1, width))


def _named_rows(inputs: list[Input], values: list[Any], schema: Schema) -> Source:
    """An input of shape [n, m] is a list-valued column."""
    widths = [math.prod(tensor.shape[1:]) for tensor in inputs]
    names = [tensor.name for tensor in inputs]
    lengths = {len(each) // (width or 1) for each, width in zip(values, widths, strict=True)}
    if len(set(names)) < len(names) or len(lengths) > 1:
        raise Invalid("The inputs repeat a name or differ in length; send one for each feature, with a value per row.")
    are_floats = all(isinstance(each, np.ndarray) and each.dtype.kind == "f" for each in values)
    is_matrix = are_floats and set(widths) == {1} and set(schema.names) <= set(names)
    if is_matrix and len(values) * len(values[0]) > PLAIN_CELLS:
        return InMemory(np.column_stack(values), feature_names=names)
    columns = [_cells(each, None if width == 1 else width) for each, width in zip(values, widths, strict=True)]
    return JsonRows([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)])
