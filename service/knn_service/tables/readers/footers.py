"""Just enough of the two encodings in which Parquet and Arrow files describe themselves."""

import struct
from typing import Any


def require(condition: bool) -> None:
    if not condition:
        raise ValueError("the file contradicts itself")


class Thrift:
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
            require(count <= len(self.data) - self.at)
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


class Flat:
    """A place in a FlatBuffer."""

    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at

    def follow(self) -> "Flat":
        return Flat(self.data, self.at + self._read("<I", self.at))

    def field(self, number: int) -> int:
        """Where a table's field is, or 0 if it is absent."""
        index = self.at - self._read("<i", self.at)
        offset = self._read("<H", index + 4 + 2 * number) if 4 + 2 * number < self._read("<H", index) else 0
        return offset and self.at + offset

    def number(self, field: int, code: str) -> int:
        return (at := self.field(field)) and self._read(code, at)

    def child(self, field: int) -> "Flat":
        return Flat(self.data, self.field(field)).follow()

    def children(self, field: int) -> list["Flat"]:
        offsets = self.structs(field, "<I")
        start = self.child(field).at + 4 if offsets else 0
        return [Flat(self.data, start + 4 * place + offset) for place, (offset,) in enumerate(offsets)]

    def structs(self, field: int, code: str) -> list[tuple[int, ...]]:
        if not self.field(field):
            return []
        start = self.child(field).at + 4
        end = start + struct.calcsize(code) * self._read("<I", start - 4)
        require(end <= len(self.data))
        return list(struct.iter_unpack(code, self.data[start:end]))

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self.data, at)[0])
