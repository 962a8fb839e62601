"""What a compressed file will expand to, learned without expanding it.

polars does not show the sizes that Parquet and Arrow files declare, and allocates them on trust; a failed allocation
ends the process. So the few fields that matter are read here. A damaged file makes these functions raise.
"""

import io
import struct
import zipfile
from typing import Any

from knn_service import work
from knn_service.errors import TooLarge
from knn_service.tables.readers.footers import Flat, Thrift, require

_PARQUET_VALUE_BYTES = {0: 1, 1: 4, 2: 8, 3: 12, 4: 4, 5: 8, 6: 16, 7: 16}  # by physical type
_SCHEMA, _DICTIONARY_BATCH, _RECORD_BATCH = 1, 2, 3
_MAX_DEPTH = 64  # polars follows nested types by recursion


def admit(size: int, limit: int) -> None:
    if size > limit:
        raise too_large(limit)
    work.reserve(size)


def too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"The data expands to more than the limit of {limit:,} bytes; send fewer rows, or raise --max-body."
    )


def of_zip(data: bytes) -> int:
    """zipfile never gives more of a member than its declared size."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return sum(member.file_size for member in archive.infolist())


def of_parquet(data: bytes) -> int:
    """The larger of each column's pages and its values in memory. Field numbers are those of parquet.thrift."""
    (footer_size,) = struct.unpack("<I", data[-8:-4])
    require(data[:4] == data[-4:] == b"PAR1" and footer_size <= len(data) - 12)
    footer = Thrift(data, len(data) - 8 - footer_size).struct()
    groups = footer.get(4, [])
    _check_parquet_schema(footer[2])
    require(footer[3] == sum(group[3] for group in groups) and all(group[3] >= 0 for group in groups))
    return sum(_parquet_column(data, column[3], group[3]) for group in groups if group[3] for column in group[1])


def _check_parquet_schema(elements: list[dict[int, Any]]) -> None:
    """The tree is listed depth first, each element with its number of children."""
    awaited = [1]
    for element in elements:
        awaited[-1] -= 1
        awaited.append(element.get(5, 0))
        require(0 <= awaited[-1] < len(elements) and len(awaited) <= _MAX_DEPTH)
        while awaited and not awaited[-1]:
            awaited.pop()


def _parquet_column(data: bytes, column: dict[int, Any], rows: int) -> int:
    start = min(offset for offset in (column[9], column.get(11)) if offset)
    pages, end = Thrift(data, start), start + column[7]
    require(0 < start <= end <= len(data))
    expanded = values = 0
    while pages.at < end:
        page = pages.struct()
        count = (page.get(5) or page.get(8) or page.get(7) or {1: 0})[1]
        require(min(page[2], page[3], count) >= 0 and (7 not in page or count <= 8 * page[2]))
        expanded, values = expanded + page[2], values + (0 if 7 in page else count)
        pages.at += page[3]
    require(pages.at == end and values == column[5] >= rows)
    return int(max(expanded, values * _PARQUET_VALUE_BYTES[column[1]]))


def of_arrow(data: bytes) -> int:
    """The buffers of every batch, and at least a byte for each value. Field numbers are those of Arrow's schemas."""
    if data.startswith(b"ARROW1"):
        footer = Flat(data, len(data) - 10 - struct.unpack("<I", data[-10:-6])[0]).follow()
        require(footer.at > 0 and data.endswith(b"ARROW1"))
        _check_arrow_schema(footer.child(1))
        blocks = footer.structs(2, "<QQQ") + footer.structs(3, "<QQQ")
        require(all(offset + (head & 0xFFFFFFFF) + body <= len(data) for offset, head, body in blocks))
        return sum(_arrow_message(data, offset)[0] for offset, _, _ in blocks)
    at = total = 0
    while at < len(data):
        size, at = _arrow_message(data, at)
        total += size
    return total


def _arrow_message(data: bytes, at: int) -> tuple[int, int]:
    """A message's expanded size, and where the next starts."""
    work.checkpoint()
    at += 4 * (data[at : at + 4] == b"\xff" * 4)
    (length,) = struct.unpack_from("<I", data, at)
    if not length:
        return 0, len(data)
    message, body = Flat(data, at + 4).follow(), at + 4 + length
    end, kind = body + message.number(3, "<Q"), message.number(1, "B")
    require(end <= len(data))
    if kind == _SCHEMA:
        _check_arrow_schema(message.child(2))
    if kind not in (_DICTIONARY_BATCH, _RECORD_BATCH):
        return 0, end
    return _arrow_batch(message.child(2) if kind == _RECORD_BATCH else message.child(2).child(1), body, end), end


def _check_arrow_schema(schema: Flat) -> None:
    fields, allowed = schema.children(1), len(schema.data) // 8
    for _ in range(_MAX_DEPTH):
        below: list[Flat] = []
        for field in fields:
            below += field.children(5)
            require(len(below) <= allowed)
        fields, allowed = below, allowed - len(below)
    require(not fields)


def _arrow_batch(batch: Flat, body: int, end: int) -> int:
    size = 0
    for offset, length in batch.structs(2, "<QQ"):
        require(body + offset + length <= end)
        compressed = length and batch.field(3)
        size += max(length, struct.unpack_from("<q", batch.data, body + offset)[0] if compressed else 0)
    return max(size, batch.number(0, "<Q"), sum(length for length, _ in batch.structs(1, "<QQ")))
