"""What a compressed file will expand to, learned without expanding it.

polars does not show the sizes that Parquet and Arrow files declare, and allocates them on trust; a failed allocation
ends the process. pyarrow is no safer: it believed a file that claimed 100 bytes and held 20 MB. So the few fields that
matter are read here, and checked against each other. A damaged file makes these functions raise.
"""

import io
import struct
import zipfile
from typing import Any

from knn_service import work
from knn_service.errors import TooLarge
from knn_service.tables.readers.footers import Flat, Thrift, require

_PARQUET_VALUE_BYTES = {0: 1, 1: 4, 2: 8, 3: 12, 4: 4, 5: 8, 6: 16, 7: 16}  # by physical type
# The kinds of Arrow's messages
_SCHEMA = 1
_DICTIONARY_BATCH = 2
_RECORD_BATCH = 3

_MAX_DEPTH = 64  # polars follows nested types by recursion


def admit(size: int, limit: int) -> None:
    """Claims `size` bytes of memory, unless that is more than an upload may expand to."""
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
    require(data[:4] == data[-4:] == b"PAR1")
    require(footer_size <= len(data) - 12)
    footer = Thrift(data, len(data) - 8 - footer_size).struct()
    _check_parquet_schema(footer[2])
    groups = footer.get(4, [])
    row_counts = [group[3] for group in groups]
    require(footer[3] == sum(row_counts))
    require(all(rows >= 0 for rows in row_counts))
    size = 0
    for group, rows in zip(groups, row_counts, strict=True):
        if rows:
            size += sum(_parquet_column(data, column[3], rows) for column in group[1])
    return size


def _check_parquet_schema(elements: list[dict[int, Any]]) -> None:
    """The tree is listed depth first, each element with its number of children."""
    awaited = [1]
    for element in elements:
        awaited[-1] -= 1
        awaited.append(element.get(5, 0))
        require(0 <= awaited[-1] < len(elements))
        require(len(awaited) <= _MAX_DEPTH)
        while awaited and not awaited[-1]:
            awaited.pop()


def _parquet_column(data: bytes, column: dict[int, Any], rows: int) -> int:
    data_offset = column[9]
    dictionary_offset = column.get(11)
    start = min(offset for offset in (data_offset, dictionary_offset) if offset)
    end = start + column[7]
    require(0 < start <= end <= len(data))
    pages = Thrift(data, start)
    expanded = values = 0
    while pages.at < end:
        page_bytes, page_values = _parquet_page(pages)
        expanded += page_bytes
        values += page_values
    require(pages.at == end)
    require(values == column[5])
    require(values >= rows)
    return int(max(expanded, values * _PARQUET_VALUE_BYTES[column[1]]))


def _parquet_page(pages: Thrift) -> tuple[int, int]:
    """Steps over a page. Gives its expanded size, and how many of the column's values it holds."""
    page = pages.struct()
    expanded = page[2]
    stored = page[3]
    header = page.get(5) or page.get(8) or page.get(7)  # of data in either version, or of a dictionary
    count = header[1] if header else 0
    require(min(expanded, stored, count) >= 0)
    pages.at += stored
    is_dictionary = 7 in page
    if is_dictionary:
        require(count <= 8 * expanded)  # an entry takes at least a bit
        return expanded, 0
    return expanded, count


def of_arrow(data: bytes) -> int:
    """The buffers of every batch, and at least a byte for each value. Field numbers are those of Arrow's schemas."""
    if data.startswith(b"ARROW1"):
        return _arrow_file(data)
    at = total = 0
    while at < len(data):
        size, at = _arrow_message(data, at)
        total += size
    return total


def _arrow_file(data: bytes) -> int:
    """A file, unlike a stream, ends in a footer that lists its dictionaries and batches."""
    require(data.endswith(b"ARROW1"))
    (footer_size,) = struct.unpack("<I", data[-10:-6])
    footer = Flat(data, len(data) - 10 - footer_size).follow()
    require(footer.at > 0)
    _check_arrow_schema(footer.child(1))
    size = 0
    for offset, head_size, body_size in footer.structs(2, "<QI4xQ") + footer.structs(3, "<QI4xQ"):
        require(offset + head_size + body_size <= len(data))
        size += _arrow_message(data, offset)[0]
    return size


def _arrow_message(data: bytes, at: int) -> tuple[int, int]:
    """A message's expanded size, and where the next starts."""
    work.checkpoint()
    if data[at : at + 4] == b"\xff" * 4:  # a marker that old writers leave out
        at += 4
    (length,) = struct.unpack_from("<I", data, at)
    if not length:
        return 0, len(data)
    message = Flat(data, at + 4).follow()
    body = at + 4 + length
    end = body + message.number(3, "<Q")
    kind = message.number(1, "B")
    require(end <= len(data))
    if kind == _SCHEMA:
        _check_arrow_schema(message.child(2))
    if kind == _RECORD_BATCH:
        return _arrow_batch(message.child(2), body, end), end
    if kind == _DICTIONARY_BATCH:
        return _arrow_batch(message.child(2).child(1), body, end), end
    return 0, end


def _check_arrow_schema(schema: Flat) -> None:
    """Fields can share their children, so a small file could describe a tree too large to walk."""
    fields = schema.children(1)
    allowed = len(schema.data) // 8
    for _ in range(_MAX_DEPTH):
        below: list[Flat] = []
        for field in fields:
            below += field.children(5)
            require(len(below) <= allowed)
        fields = below
        allowed -= len(below)
    require(not fields)


def _arrow_batch(batch: Flat, body: int, end: int) -> int:
    size = 0
    for offset, length in batch.structs(2, "<QQ"):
        require(body + offset + length <= end)
        expanded = 0
        if length and batch.field(3):  # a compressed buffer starts with its expanded size
            (expanded,) = struct.unpack_from("<q", batch.data, body + offset)
        size += max(length, expanded)
    rows = batch.number(0, "<Q")
    values = sum(length for length, _ in batch.structs(1, "<QQ"))
    return max(size, rows, values)
