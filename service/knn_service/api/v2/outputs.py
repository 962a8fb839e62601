"""Output tensors: in the JSON, or as bytes after it (the binary tensor extension)."""

import struct
from typing import Any, NamedTuple

import numpy as np

from knn_service import work
from knn_service.api.output.encoding import Reply, encode, encode_in_slices
from knn_service.api.v2.tensors import CELL_BYTES, HEADER_LENGTH, dtype_of
from knn_service.media_types import BINARY
from knn_service.predict import VALUE_BYTES


class Output(NamedTuple):
    """One tensor of an answer, and whether the caller wants it as bytes."""

    name: str
    datatype: str
    values: np.ndarray
    binary: bool


def write_response(head: dict[str, Any], outputs: list[Output], limit: int) -> Reply:
    parts = [encode(head)[:-1], b',"outputs":[']
    binary_parts = []
    for output in outputs:
        shown = {"name": output.name, "datatype": output.datatype, "shape": output.values.shape}
        flat = output.values.ravel()
        if output.datatype != "BYTES":
            flat = flat.astype(dtype_of(output.datatype))
        if output.binary:
            binary_parts.append(_to_bytes(flat))
            parts += [encode(shown | {"parameters": {"binary_data_size": len(binary_parts[-1])}}), b","]
        else:
            parts += [*_to_json(shown, flat, limit), b","]
    parts[-1] = b"]}"
    if not binary_parts:
        return Reply(parts)
    return Reply(parts + binary_parts, BINARY, headers=[(HEADER_LENGTH, b"%d" % sum(map(len, parts)))])


def _to_json(shown: dict[str, Any], flat: np.ndarray, limit: int) -> list[bytes]:
    return encode_in_slices(shown, lambda part: {"data": flat[part].tolist()}, len(flat), VALUE_BYTES, limit)


def _to_bytes(flat: np.ndarray) -> bytes:
    if flat.dtype != object:
        return flat.tobytes()
    work.reserve(sum(map(len, flat)) + CELL_BYTES * len(flat))
    return b"".join([struct.pack("<I", len(text)) + text for text in map(str.encode, flat)])
