"""The inference protocol's tensors: as JSON, or as bytes after the JSON (the binary tensor extension)."""

import io
import math
import struct
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, Strict, StrictBool

from service import work
from service.api.answers import PLAIN_CELLS, VALUE_BYTES
from service.api.bodies import json_object, validated
from service.api.replies import JSON, OBJECT_OVERHEAD, Reply, encode, encode_in_slices
from service.api.requests import Fields
from service.errors import Invalid, TooLarge, shorten
from service.model import K, Weights
from service.tables import MAX_FEATURES, File, JsonRows, Schema, Source

HEADER_LENGTH = b"inference-header-content-length"
BINARY = b"application/octet-stream"
MAX_JSON_BYTES = 2**23  # it is parsed in one piece, during which no other request moves
CELL_BYTES = 96  # a value as a Python object in a row

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]
Size = Annotated[int, Strict(), Field(ge=0, lt=2**40)]


class Parameters(BaseModel):
    """Clients add parameters of their own, such as `content_type`, which are passed over."""

    binary_data_size: Size | None = Field(None, description="On an input: how many of the bytes after the JSON it has.")
    binary_data: StrictBool | None = Field(None, description="On an output: send it as bytes.")
    binary_data_output: StrictBool = Field(False, description="On the request: send every output as bytes.")
    k: K | None = None
    weights: Weights | None = None


class Input(Fields):
    name: str
    shape: list[Size] = Field(min_length=1, max_length=2)
    datatype: Datatype
    parameters: Parameters = Parameters()
    data: list[Any] | None = Field(None, description="Flat in row-major order, or nested.")


class RequestedOutput(Fields):
    name: str
    parameters: Parameters = Parameters()


class InferRequest(Fields):
    id: str | None = None
    parameters: Parameters = Parameters()
    inputs: Annotated[list[Input], Field(fail_fast=True)] = Field(min_length=1, max_length=MAX_FEATURES)
    outputs: Annotated[list[RequestedOutput], Field(fail_fast=True)] | None = None

    def wanted(self, default: list[str]) -> dict[str, bool]:
        """The outputs, and whether each is to be sent as bytes."""
        named = {output.name: output.parameters.binary_data for output in self.outputs or ()} or dict.fromkeys(default)
        return {
            name: self.parameters.binary_data_output if binary is None else binary for name, binary in named.items()
        }


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class OutputTensor(TensorMetadata):
    data: list[Any]


class InferResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str] = {}
    outputs: list[OutputTensor]


class Output(NamedTuple):
    name: str
    datatype: str
    values: np.ndarray
    binary: bool


def read_request(body: bytes, header_length: bytes | None, schema: Schema) -> tuple[InferRequest, Source]:
    length = _json_length(body, header_length)
    work.reserve(OBJECT_OVERHEAD * length)
    request, rest = validated(InferRequest, _without_nulls(json_object(body[:length]))), memoryview(body)[length:]
    values = []
    for tensor in request.inputs:
        size = tensor.parameters.binary_data_size
        values.append(_from_json(tensor) if size is None else _from_bytes(tensor, rest[:size]))
        rest = rest[size or 0 :]
    if len(rest):
        raise Invalid(f"{len(rest)} bytes follow the last tensor; correct each input's binary_data_size.")
    if len(values) == 1:
        return request, _matrix_rows(request.inputs[0], values[0], len(schema.features))
    return request, _named_rows(request.inputs, values)


def _json_length(body: bytes, header: bytes | None) -> int:
    if header is not None and not (header.isdigit() and len(header) < 19 and int(header) <= len(body)):
        raise Invalid("Inference-Header-Content-Length is not a length within the body; give that of its JSON part.")
    if (length := len(body) if header is None else int(header)) > MAX_JSON_BYTES:
        raise TooLarge(f"The JSON is over {MAX_JSON_BYTES >> 20} MB; send binary tensors, or use /models/ID/predict.")
    return length


def _without_nulls(request: dict[str, Any]) -> dict[str, Any]:
    """MLServer's own request types write `"parameters": null`."""
    listed = (each for each in (request.get("inputs"), request.get("outputs")) if isinstance(each, list))
    for part in (request, *chain.from_iterable(listed)):
        if isinstance(part, dict) and part.get("parameters", {}) is None:
            del part["parameters"]
    return request


def _from_json(tensor: Input) -> list[Any]:
    values = tensor.data or []
    if values and all(type(row) is list and len(row) == tensor.shape[-1] for row in values):
        values = list(chain.from_iterable(values))
    if len(values) != math.prod(tensor.shape):
        raise _mismatch(tensor)
    return values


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
        pieces = (values[part].tolist() for part in work.slices(len(values), PLAIN_CELLS))
        values = [value if value == value else None for value in chain.from_iterable(pieces)]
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
    pieces, tail = [encode(head)[:-1], b',"outputs":['], []
    for output in outputs:
        shown = {"name": output.name, "datatype": output.datatype, "shape": output.values.shape}
        flat = output.values.ravel() if output.datatype == "BYTES" else output.values.astype(_dtype(output.datatype))
        if output.binary:
            tail.append(_to_bytes(flat.ravel()))
            pieces += [encode(shown | {"parameters": {"binary_data_size": len(tail[-1])}}), b","]
        else:
            pieces += [*_to_json(shown, flat.ravel(), limit), b","]
    pieces[-1] = b"]}"
    if not tail:
        return Reply(pieces, JSON)
    return Reply(pieces + tail, BINARY, headers=[(HEADER_LENGTH, b"%d" % sum(map(len, pieces)))])


def _to_json(shown: dict[str, Any], flat: np.ndarray, limit: int) -> list[bytes]:
    return encode_in_slices(shown, lambda part: {"data": flat[part].tolist()}, len(flat), VALUE_BYTES, limit)


def _to_bytes(flat: np.ndarray) -> bytes:
    if flat.dtype != object:
        return flat.tobytes()
    work.reserve(sum(map(len, flat)) + CELL_BYTES * len(flat))
    return b"".join([struct.pack("<I", len(text)) + text for text in map(str.encode, flat)])
