"""The inference protocol's tensors: as JSON, or as bytes after the JSON (the binary tensor extension)."""

import io
import math
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from knn_service import work
from knn_service.api.input.bodies import SMALL_BYTES, json_object
from knn_service.api.output.encoding import JSON, OBJECT_OVERHEAD, Reply, encode, encode_in_slices
from knn_service.api.output.json import PLAIN_CELLS, VALUE_BYTES
from knn_service.api.v2.schemas import InferRequest, Input
from knn_service.errors import Invalid, TooLarge, shorten
from knn_service.tables import MAX_FEATURES, File, JsonRows, Schema, Source
from knn_service.tables.readers.json.scanner import JsonArray, pieces
from knn_service.validation import validated

HEADER_LENGTH = b"inference-header-content-length"
BINARY = b"application/octet-stream"
MAX_JSON_BYTES = 2**23  # apart from the data; it is parsed in one piece, during which no other request moves
CELL_BYTES = 96  # a value as a Python object in a row
_NUMBERS = {int, float, type(None)}
_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)(\s*+:\s*+\[)?', re.DOTALL)  # and whether it is the key of an array


class Output(NamedTuple):
    name: str
    datatype: str
    values: np.ndarray
    binary: bool


def read_request(body: bytes, header_length: bytes | None, schema: Schema) -> tuple[InferRequest, Source]:
    length = _json_length(body, header_length)
    text, arrays = _split_data(body[:length]) if length > SMALL_BYTES else (body[:length], [])
    work.reserve(OBJECT_OVERHEAD * len(text))
    request, rest = validated(InferRequest, _without_nulls(json_object(text))), memoryview(body)[length:]
    values = []
    for tensor in request.inputs:
        size, data = tensor.parameters.binary_data_size, tensor.data or []
        data = arrays[data[0]] if arrays and data else data
        values.append(_from_json(tensor, data) if size is None else _from_bytes(tensor, rest[:size]))
        rest = rest[size or 0 :]
    if len(rest):
        raise Invalid(f"{len(rest)} bytes follow the last tensor; correct each input's binary_data_size.")
    if len(values) == 1:
        return request, _matrix_rows(request.inputs[0], values[0], len(schema.features))
    return request, _named_rows(request.inputs, values)


def _json_length(body: bytes, header: bytes | None) -> int:
    if header is not None and not (header.isdigit() and len(header) < 19 and int(header) <= len(body)):
        raise Invalid("Inference-Header-Content-Length is not a length within the body; give that of its JSON part.")
    return len(body) if header is None else int(header)


def _split_data(text: bytes) -> tuple[bytes, list[Any]]:
    """The JSON with `[i]` in place of its i-th `data`, and those arrays unparsed."""
    rest, copied = bytearray(), 0
    arrays: list[Any] = []
    while key := _next_data(text, copied, MAX_JSON_BYTES - len(rest)):
        if len(arrays) == MAX_FEATURES:
            raise Invalid(f"The request has more than {MAX_FEATURES:,} inputs; send one tensor of shape [n, d].")
        rest += text[copied : key.end()] + b"%d]" % len(arrays)
        arrays.append(JsonArray(text, key.end() - 1, "data"))
        copied = arrays[-1].end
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


def _from_json(tensor: Input, data: Sequence[Any]) -> np.ndarray | list[Any]:
    """Many floats become an array a piece at a time. Any other values stay as they were sent, to be judged by row."""
    count, parts = math.prod(tensor.shape), []
    for piece in pieces(data):
        nested = all(type(row) is list and len(row) == tensor.shape[-1] for row in piece)
        values: Any = list(chain.from_iterable(piece)) if nested else piece
        if count > PLAIN_CELLS and tensor.datatype.startswith("FP") and set(map(type, values)) <= _NUMBERS:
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
    if len(data) != count * _dtype(tensor.datatype).itemsize:
        raise _mismatch(tensor)
    return np.frombuffer(data, _dtype(tensor.datatype))


def _dtype(datatype: str) -> np.dtype:
    return np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")


def _texts(tensor: Input, data: memoryview, count: int) -> list[str]:
    """Each is four bytes of length, then UTF-8."""
    if 4 * count > len(data):
        raise _mismatch(tensor)
    work.reserve(CELL_BYTES * count + len(data))
    texts, at = [], 0
    try:
        for _ in range(count):
            start, at = at + 4, at + 4 + struct.unpack_from("<I", data, at)[0]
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
    work.reserve(values.nbytes)
    file = io.BytesIO()
    np.save(file, values.reshape(-1, width), allow_pickle=False)
    return File(file.getvalue(), "application/x-npy", max_bytes=2 * file.tell())


def _named_rows(inputs: list[Input], values: list[Any]) -> Source:
    """An input of shape [n, m] is a list-valued column."""
    widths = [math.prod(tensor.shape[1:]) for tensor in inputs]
    columns = [_cells(each, None if width == 1 else width) for each, width in zip(values, widths, strict=True)]
    names = [tensor.name for tensor in inputs]
    if len(set(names)) < len(names) or len(set(map(len, columns))) > 1:
        raise Invalid("The inputs repeat a name or differ in length; send one for each feature, with a value per row.")
    return JsonRows([dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)])


def write_response(head: dict[str, Any], outputs: list[Output], limit: int) -> Reply:
    parts, tail = [encode(head)[:-1], b',"outputs":['], []
    for output in outputs:
        shown = {"name": output.name, "datatype": output.datatype, "shape": output.values.shape}
        flat = output.values.ravel() if output.datatype == "BYTES" else output.values.astype(_dtype(output.datatype))
        if output.binary:
            tail.append(_to_bytes(flat.ravel()))
            parts += [encode(shown | {"parameters": {"binary_data_size": len(tail[-1])}}), b","]
        else:
            parts += [*_to_json(shown, flat.ravel(), limit), b","]
    parts[-1] = b"]}"
    if not tail:
        return Reply(parts, JSON)
    return Reply(parts + tail, BINARY, headers=[(HEADER_LENGTH, b"%d" % sum(map(len, parts)))])


def _to_json(shown: dict[str, Any], flat: np.ndarray, limit: int) -> list[bytes]:
    return encode_in_slices(shown, lambda part: {"data": flat[part].tolist()}, len(flat), VALUE_BYTES, limit)


def _to_bytes(flat: np.ndarray) -> bytes:
    if flat.dtype != object:
        return flat.tobytes()
    work.reserve(sum(map(len, flat)) + CELL_BYTES * len(flat))
    return b"".join([struct.pack("<I", len(text)) + text for text in map(str.encode, flat)])
