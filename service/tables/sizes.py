"""What a compressed file will expand to, learned without expanding it.

polars does not show the sizes that Parquet and Arrow files declare, and allocates them on trust; a failed allocation
ends the process. So the few fields that matter are read here. A damaged file makes these functions raise.
"""

import io
import struct
import zipfile
from typing import Any

from service import work
from service.errors import TooLarge

_PARQUET_VALUE_BYTES = {0: 1, 1: 4, 2: 8, 3: 12, 4: 4, 5: 8, 6: 16, 7: 16}  # by physical type
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3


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
    _require(data[:4] == data[-4:] == b"PAR1" and footer_size <= len(data) - 12)
    footer = _Thrift(data, len(data) - 8 - footer_size).struct()
    groups = footer.get(4, [])
    _require(all(0 <= element.get(5, 0) < len(footer[2]) for element in footer[2]))
    _require(footer[3] == sum(group[3] for group in groups) and all(group[3] >= 0 for group in groups))
    return sum(_parquet_column(data, column[3], group[3]) for group in groups if group[3] for column in group[1])


def _parquet_column(data: bytes, column: dict[int, Any], rows: int) -> int:
    start = min(offset for offset in (column[9], column.get(11)) if offset)
    pages, end = _Thrift(data, start), start + column[7]
    _require(0 < start <= end <= len(data))
    expanded = values = 0
    while pages.at < end:
        page = pages.struct()
        count = (page.get(5) or page.get(8) or page.get(7) or {1: 0})[1]
        _require(min(page[2], page[3], count) >= 0 and (7 not in page or count <= 8 * page[2]))
        expanded, values = expanded + page[2], values + (0 if 7 in page else count)
        pages.at += page[3]
    _require(pages.at == end and values == column[5] >= rows)
    return int(max(expanded, values * _PARQUET_VALUE_BYTES[column[1]]))


def of_arrow(data: bytes) -> int:
    """The buffers of every batch, and at least a byte for each value. Field numbers are those of Arrow's schemas."""
    if data.startswith(b"ARROW1"):
        footer = _Flat(data, len(data) - 10 - struct.unpack("<I", data[-10:-6])[0]).follow()
        _require(footer.at > 0 and data.endswith(b"ARROW1"))
        blocks = footer.structs(2, "<QQQ") + footer.structs(3, "<QQQ")
        _require(all(offset + (head & 0xFFFFFFFF) + body <= len(data) for offset, head, body in blocks))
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
    message, body = _Flat(data, at + 4).follow(), at + 4 + length
    end, kind = body + message.number(3, "<Q"), message.number(1, "B")
    _require(end <= len(data))
    if kind not in (_DICTIONARY_BATCH, _RECORD_BATCH):
        return 0, end
    return _arrow_batch(message.child(2) if kind == _RECORD_BATCH else message.child(2).child(1), body, end), end


def _arrow_batch(batch: "_Flat", body: int, end: int) -> int:
    size = 0
    for offset, length in batch.structs(2, "<QQ"):
        _require(body + offset + length <= end)
        compressed = length and batch.field(3)
        size += max(length, struct.unpack_from("<q", batch.data, body + offset)[0] if compressed else 0)
    return max(size, batch.number(0, "<Q"), sum(length for length, _ in batch.structs(1, "<QQ")))


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("the file contradicts itself")


class _Thrift:
    """Thrift's compact protocol: integers, lists and structs by field number, and everything else skipped."""

    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def struct(self) -> dict[int, Any]:
        fields, number = {}, 0
        while head := self._byte():
            number = number + (head >> 4) if head >> 4 else self._value(4)
            fields[number] = None if head & 15 in (1, 2) else self._value(head & 15)
        return fields

    def _value(self, kind: int) -> Any:
        if kind in (4, 5, 6):
            zigzag = self._unsigned()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind in (9, 10):
            head = self._byte()
            count = self._unsigned() if head >> 4 == 15 else head >> 4
            _require(count <= len(self.data) - self.at)
            return [self._value(head & 15) for _ in range(count)]
        if kind == 12:
            return self.struct()
        skipped = self._unsigned() if kind == 8 else {1: 1, 2: 1, 3: 1, 7: 8}[kind]
        self.at += skipped
        return None

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 127) << shift
            if byte < 128:
                break
        return value

    def _byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]


class _Flat:
    """A place in a FlatBuffer."""

    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def follow(self) -> "_Flat":
        return _Flat(self.data, self.at + self._read("<I", self.at))

    def field(self, number: int) -> int:
        """Where a table's field is, or 0 if it is absent."""
        index = self.at - self._read("<i", self.at)
        offset = self._read("<H", index + 4 + 2 * number) if 4 + 2 * number < self._read("<H", index) else 0
        return offset and self.at + offset

    def number(self, field: int, code: str) -> int:
        return (at := self.field(field)) and self._read(code, at)

    def child(self, field: int) -> "_Flat":
        return _Flat(self.data, self.field(field)).follow()

    def structs(self, field: int, code: str) -> list[tuple[int, ...]]:
        if not self.field(field):
            return []
        start = self.child(field).at + 4
        end = start + struct.calcsize(code) * self._read("<I", start - 4)
        _require(end <= len(self.data))
        return list(struct.iter_unpack(code, self.data[start:end]))

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self.data, at)[0])
